# Corollary 2 of the Polyak paper gives the radius (d/n)^(1/4). Here n is fixed and the dimension d grows.
title: Gaussian mixture against the dimension
model: {name: gmm, sigma: 1}
theta_star: {norm: 0}
n: 1e5
seeds: 50
init: {radius: [0.5, 1]}
optimizers: [em, polyak, backtracking_polyak, minimizer]
# The paper's loss target is the squared noise level, d/n. A fixed 1/n would ask for more accuracy as d grows.
stop: {rule: excess_loss, tolerance: {formula: theta_star.dimension / 2}, max_iterations: 1e5}
sweep: {theta_star.dimension: [8, 16, 32, 64, 128]}
expect:
  - {metric: radius, against: theta_star.dimension, slope: 1/4, tolerance: 0.06}
figure:
  - {metric: iterations, against: theta_star.dimension}
  - {metric: radius, against: theta_star.dimension}
