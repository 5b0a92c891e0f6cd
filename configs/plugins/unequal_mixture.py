"""A model as a plug-in: weight·N(θ, I) + (1 − weight)·N(−θ, I), with the weight known."""

import numpy as np

from polyak_exp import Model


class UnequalMixture(Model):
    lower_bound = 0.0

    def __init__(self, weight=0.8):
        self.weight = weight

    def sample(self, rng, n, theta_star):
        signs = np.where(rng.random(n) < self.weight, 1.0, -1.0)
        return signs[:, None] * theta_star + rng.standard_normal((n, theta_star.size))

    def loss(self, theta, data):
        """The negative log-likelihood, up to a constant, and its gradient."""
        score = data @ theta + np.log(self.weight / (1 - self.weight)) / 2
        log_cosh = np.abs(score) + np.log1p(np.exp(-2 * np.abs(score)))
        value = (np.vdot(data, data) / len(data) + theta @ theta) / 2 - log_cosh.mean()
        return value - np.log(self.weight * (1 - self.weight)) / 2, theta - np.tanh(score) @ data / len(data)

    def em_matrix(self, data):
        return np.eye(data.shape[1])
