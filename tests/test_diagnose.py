import numpy as np
import pytest

import polyak_exp
from tests.helpers import GMM, cli


@pytest.mark.parametrize(
    ("config", "overrides", "alpha", "gamma"),
    [
        ("gmm_low_snr", {}, 2, 1),
        ("mlr_low_snr", {}, 2, 1),
        ("mlr_low_snr", {"theta_star": [0] * 5}, 2, 1),
        ("glm_low_snr", {}, 2, 1),
        ("glm_low_snr", {"model.p": 3}, 4, 2),
        ("glm_low_snr", {"model.p": 4, "model.sigma": 1}, 6, 3),
        ("glm_strong_snr", {}, 0, 0),
        ("gmm_strong_snr", {}, 0, 0),
        ("mlr_strong_snr", {}, 0, 0),
        ("unequal_mixture", {}, 0, 0),
        ("unequal_mixture", {"model.weight": 0.5}, 2, 1),
        ("glm_low_snr", {"model": {"name": "polynomial", "p": 3, "q": 2}}, 4, 3),
    ],
)
def test_known_exponents_are_recovered(config, overrides, alpha, gamma):
    (row,) = polyak_exp.diagnose(config, overrides=overrides).table.itertuples()
    assert (row.alpha, row.gamma) == pytest.approx((alpha, gamma), abs=0.15) and not row.notes
    slope = 1 / (2 * (alpha + 1 - gamma))
    assert (row.radius_slope, row.fixed_step_slope) == pytest.approx((-slope, alpha * slope), abs=0.03)


class Tilted(polyak_exp.Model):
    """Quadratic along the diagonal and quartic across it, so that every axis looks quadratic."""

    def __init__(self, offset=0.0):
        self.offset = offset

    def sample(self, rng, n, theta_star):
        return self.offset + rng.standard_normal() / n**0.5

    def loss(self, theta, noise):
        along, across = theta[0] + theta[1], theta[0] - theta[1]
        return along**2 + noise * along + across**4, 2 * along + noise + 4 * across**3 * np.array([1, -1])


@pytest.mark.parametrize(
    ("config", "options", "note"),
    [
        ("power_sum", {}, "depend on the direction: alpha runs from 0.00 to 2.00"),
        (GMM | {"model": Tilted, "optimizers": "gd"}, {}, "curved along some and flat along others"),
        (GMM | {"model": {"name": Tilted, "offset": 1}, "optimizers": "gd"}, {}, "not the population minimizer"),
        ("mlr_low_snr", {"n": 5, "seeds": 4}, "Sampling noise hides"),
    ],
)
def test_it_says_when_the_theorem_does_not_apply(config, options, note):
    diagnosis = polyak_exp.diagnose(config, **options)
    assert note in str(diagnosis) and diagnosis.table.radius_slope.isna().all() and len(diagnosis.figure().axes) == 2


def test_the_command_prints_and_draws(tmp_path):
    done = cli("diagnose", "gmm_low_snr")
    assert done.returncode == 0 and "predicted radius: slope -0.250" in done.stdout
    assert (tmp_path / "results/gmm_low_snr/diagnosis.pdf").exists() and cli("diagnose", "theorem_2_2").returncode == 2
