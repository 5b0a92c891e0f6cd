"""The losses in NumPy, tuned (contiguous columns, vectorized functions only, cache-sized blocks) and plain."""

import numpy as np
from scipy.special import logsumexp

BLOCK = 16384


def mixture(columns, theta):
    """The Gaussian mixture's loss at sigma = 1, without its constant."""
    total, pull = 0.0, np.zeros_like(theta)
    for first in range(0, columns.shape[1], BLOCK):
        block = columns[:, first : first + BLOCK]
        z = theta @ block
        tanh = np.tanh(z)
        total += np.abs(z, out=z).sum()
        pull += block @ tanh
        total -= np.log1p(np.abs(tanh, out=tanh), out=tanh).sum()  # log cosh z = |z| − ln(1 + |tanh z|)
    return theta @ theta / 2 - total / columns.shape[1], theta - pull / columns.shape[1]


def plain_mixture(columns, theta):
    """The same as most scripts would write it."""
    z = theta @ columns
    return theta @ theta / 2 - np.mean(np.logaddexp(z, -z)) + np.log(2), theta - columns @ np.tanh(z) / z.size


def plain_logistic(columns, w):
    margins = w @ columns
    log_risk = logsumexp(np.where(margins > 37, -margins, np.log(np.logaddexp(0, -np.minimum(margins, 37))))) - np.log(
        margins.size
    )
    log_height = log_risk if log_risk < -37 else np.log(-np.expm1(-np.exp(log_risk)))
    return log_risk, -columns @ np.exp(-np.logaddexp(0, margins) - log_height) / margins.size


def logistic(columns, w):
    """ln L and ∇φ of the logistic loss, in the log domain."""
    margins = w @ columns
    shift, risk, pull = max(margins.min(), 0.0), 0.0, np.zeros_like(w)
    for first in range(0, margins.size, BLOCK):
        block = margins[first : first + BLOCK]
        scaled = np.exp(-np.abs(block - shift))
        decay = np.maximum(scaled * np.exp(-shift), 1e-300)
        risk += scaled @ (np.log1p(decay) / decay) - np.minimum(block, 0).sum()
        pull += columns[:, first : first + BLOCK] @ (np.where(block < 0, 1.0, scaled) / (1 + decay))
    log_risk = np.log(risk / margins.size) - shift
    plain = max(np.exp(log_risk), 1e-300)
    return log_risk, -pull / (risk * -np.expm1(-plain) / plain)


def glm(data, theta):
    columns, target = data
    z = theta @ columns
    residual = z * z
    residual -= target
    z *= residual
    return residual @ residual / (2 * z.size), columns @ z * (2 / z.size)


def glm_moments(data, theta):
    """The same loss from E y², E y·xxᵀ and the fourth moments of x."""
    square, second, fourth = data
    outer = (theta[:, None] * theta).reshape(-1)
    quartic = fourth @ outer
    return (square + (quartic - 2 * second) @ outer) / 2, 2 * (quartic - second).reshape(theta.size, -1) @ theta


def descend(loss, data, theta, step, optimum, target, budget):
    """Fixed steps, or Polyak steps if `step` is 0, until the loss reaches the target."""
    for iteration in range(budget + 1):  # noqa: B007
        value, gradient = loss(data, theta)
        if value <= target:
            break
        theta = theta - (step or (value - optimum) / (gradient @ gradient)) * gradient
    return iteration, theta
