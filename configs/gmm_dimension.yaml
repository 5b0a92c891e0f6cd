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
  - {metric: radius, against: theta_star.dimension, optimizer: [em, minimizer], slope: 1/4, tolerance: 0.06}
  # The corollary is an upper bound. At small d the Polyak methods overshoot towards 0 and stop well inside it, which
  # makes their slopes steeper than 1/4: about 0.31 for polyak and 0.37 with backtracking. The right panel shows it.
  - {metric: radius, at_most: 2 * (theta_star.dimension / n)^(1/4)}
  - {metric: radius, against: theta_star.dimension, optimizer: backtracking_polyak, slope: 1/4, tolerance: 0.06, fails: true}
figure:
  - {metric: radius, against: theta_star.dimension}
  - metric: radius / (theta_star.dimension / n)^(1/4)
    against: theta_star.dimension
    y_scale: linear
    y_label: distance to θ* over $(d/n)^{1/4}$
