# Run this with: polyak-exp run {name}.yaml
# `polyak-exp list` shows every model, optimizer and stopping rule with its options.
title: {title}
model: {model}
theta_star: [0, 0]                        # its length is the dimension
{data}n: {{from: 1000, to: 100000, points: 9}}    # sample sizes, on a log scale
seeds: 50                                 # each (seed, n) has its own data and start point
init: {{radius: [0.5, 1]}}                  # start at a random distance from theta_star
optimizers: {optimizers}
stop: {{rule: excess_loss, max_iterations: 1e5}}
expect:                                   # predictions, each of which gets a verdict
{expect}
