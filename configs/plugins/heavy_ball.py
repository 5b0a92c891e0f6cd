"""Polyak's heavy-ball method as a plug-in."""

import numpy as np

from polyak_exp import evaluate, optimizer


@optimizer(compile=True)  # optional: without this line, the same loop runs as plain Python
def heavy_ball(run, theta, step=0.01, momentum=0.9):
    velocity = np.zeros_like(theta)
    while run.active:
        _, gradient = evaluate(run, theta)
        velocity = momentum * velocity - step * gradient
        theta = theta + velocity
