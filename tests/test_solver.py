"""The reference solver against SciPy and closed forms, and what a row says of its f*."""

import math

import numpy as np
import pytest
from scipy import optimize, special

from polyak_exp import Model, evaluate
from polyak_exp.compiled.jit import Callback, Kernel
from polyak_exp.compiled.vectors import random_direction
from polyak_exp.config.loader import load
from polyak_exp.core import landscape, reference
from polyak_exp.core.problem import Problem
from polyak_exp.core.reference import find_optimum
from polyak_exp.core.solver import Sizes, descend_from
from polyak_exp.experiment.trial import Trial
from polyak_exp.experiment.yardstick import Yardstick
from tests.helpers import GMM, budget, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the losses overflow far from their minima


def solve(function, *starts, precision=1e-11):
    starts = [np.array(start, float) for start in starts]
    problem, sizes = Problem.from_function(function, starts[0].size), Sizes(np.ones(starts[0].size), 0.5, precision)
    return find_optimum(problem, starts, sizes, np.zeros(1))


def logistic(features, labels, penalty=0.0):
    def loss(theta):
        margins = labels * (features @ theta)
        gradient = -(labels * special.expit(-margins)) @ features / len(labels)
        return np.logaddexp(0, -margins).mean() + penalty * theta @ theta / 2, gradient + penalty * theta

    return loss


class Penalized(Model):
    def loss(self, theta, data):
        return logistic(*data, penalty=0.01)(theta)


def test_logistic_regression_on_raw_columns(tmp_path):
    from sklearn.datasets import load_breast_cancer

    features, target = load_breast_cancer(return_X_y=True)
    config = {"model": Penalized, "data": lambda: (features, 2.0 * target - 1), "optimizers": "minimizer", "seeds": 3}
    runs = run(tmp_path / "out", config).runs
    assert runs.loss.tolist() == pytest.approx([0.128338705] * 3, abs=1e-9)
    assert set(zip(runs.status, runs.optimum_certain, strict=True)) == {("converged", 1)}


# A curve, where it is sampled, its true parameters, a start, and the noise.
REGRESSIONS = {
    "saturation": (lambda b, x: b[0] * (1 - np.exp(-b[1] * x)), (50, 900), [310, 4e-4], [400, 2e-4], 0.1),
    "thermistor": (lambda b, x: b[0] * np.exp(b[1] / (x + b[2])), (40, 130), [7e-3, 5900, 330], [0.02, 4500, 260], 2),
    "rational": (
        lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x**2 + b[4] * x**3),
        (10, 800),
        [1, -0.1, 4e-3, 2e-4, 1e-7],
        [2, -0.2, 6e-3, 1e-4, 3e-7],
        0.05,
    ),
    "three decays": (
        lambda b, x: b[0] * np.exp(-b[1] * x) + b[2] * np.exp(-b[3] * x) + b[4] * np.exp(-b[5] * x),
        (0, 1.5),
        [0.2, 1, 0.9, 3, 1.4, 6],
        [0.4, 0.7, 2, 4, 3, 7],
        1e-6,
    ),
    "power law": (lambda b, x: b[0] * (b[1] + x) ** -b[2], (5, 40), [-2000, 40, 1.1], [-1500, 45, 1], 1e-3),
    "narrow peak": (
        lambda b, x: b[0] * np.exp(-(((x - b[1]) / b[2]) ** 2)),
        (600, 700),
        [3e-4, 652, 6],
        [1e-4, 648, 9],
        1e-6,
    ),
}


def regression(name, scale=1.0):
    """The loss, the start, and the least loss as Levenberg-Marquardt finds it from the true parameters."""
    curve, span, truth, start, noise = REGRESSIONS[name]
    x = np.linspace(*span, 40)
    y = curve(truth, x) + noise * np.random.default_rng(0).standard_normal(x.size)

    def jacobian(b):
        return curve((b[:, None] + 1e-100j * np.eye(b.size))[:, :, None], x).imag.T * 1e100

    def loss(b):
        residuals = curve(b, x) - y
        return scale * residuals @ residuals / 2, scale * residuals @ jacobian(b)

    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "x_scale": "jac", "method": "lm"}
    return loss, start, scale * optimize.least_squares(lambda b: curve(b, x) - y, truth, jacobian, **tight).cost


@pytest.mark.parametrize("scale", [1e-15, 1, 1e9])
@pytest.mark.parametrize("name", REGRESSIONS)
def test_badly_scaled_regressions(name, scale):
    loss, start, least = regression(name, scale)
    found = solve(loss, start, precision=1e-11 * max(1, scale))
    assert found.certain and found.loss == pytest.approx(least, rel=1e-6, abs=0)


def test_a_stall_is_not_certain(monkeypatch):
    loss, start, least = regression("thermistor")
    monkeypatch.setattr(landscape, "ROUNDS", 0)
    monkeypatch.setattr(reference, "MOST_STARTS", 4)

    def one_step(problem, start, sizes, cancel):
        return descend_from(problem, start, sizes._replace(precision=1e300), cancel)

    monkeypatch.setattr(reference, "descend_from", one_step)
    found = solve(loss, start)
    assert found.loss > 1.01 * least and found.doubt == reference.STALLED


@pytest.mark.parametrize(("dimension", "condition"), [(2, 1e10), (12, 1e10), (40, 1e8)])
def test_ill_conditioned_quadratics(dimension, condition):
    rng = np.random.default_rng(0)
    rotation, columns = (
        np.linalg.qr(rng.standard_normal((dimension, dimension)))[0],
        10 ** rng.uniform(-4, 4, dimension),
    )
    root = np.geomspace(1, condition**-0.5, dimension)[:, None] * rotation * columns
    least = np.linalg.solve(root, np.ones(dimension))

    def loss(theta):
        residuals = root @ (theta - least)
        return 3 + residuals @ residuals / 2, residuals @ root

    found = solve(loss, np.zeros(dimension), np.ones(dimension))
    assert found.certain and found.loss == pytest.approx(3, abs=1e-8)


ROWS = np.random.default_rng(0).standard_normal((30, 3))
SIDES = np.sign(ROWS @ [1, -2, 0.5])
WIDE = np.random.default_rng(1).standard_normal((2, 5))


@pytest.mark.parametrize(
    ("loss", "dimension"),
    [
        pytest.param(lambda t: (t[0] + t[1] ** 2, np.array([1, 2 * t[1]])), 2, id="a slope"),
        pytest.param(lambda t: (t[0] ** 2 - t[1] ** 2, 2 * t * [1, -1]), 2, id="a saddle"),
        pytest.param(lambda t: (-np.log1p(t @ t), -2 * t / (1 + t @ t)), 2, id="a slow fall"),
        pytest.param(lambda t: (np.exp(-t[0]), -np.exp(-t)), 1, id="a decay"),
        pytest.param(lambda t: (1 / (1 + t @ t), -2 * t / (1 + t @ t) ** 2), 2, id="a slow decay"),
        pytest.param(lambda t: (1 + np.exp(-t[0]) + t[1] ** 2, np.array([-np.exp(-t[0]), 2 * t[1]])), 2, id="one axis"),
        pytest.param(logistic(ROWS, SIDES), 3, id="separable data"),
        pytest.param(
            logistic(np.array([[1.0, -1], [1, -1], [1, -1], [1, 2]]), np.array([1, 1, -1, 1])), 2, id="partly"
        ),
        pytest.param(lambda t: (math.nan, t), 2, id="no value"),
    ],
)
def test_an_unbounded_or_unattained_minimum_is_not_certain(loss, dimension):
    assert not solve(loss, np.zeros(dimension), np.linspace(0.3, 0.7, dimension)).certain


@pytest.mark.parametrize(
    ("loss", "dimension", "least"),
    [
        pytest.param(lambda t: ((t @ t) ** 2, 4 * (t @ t) * t), 3, 0, id="a quartic"),
        pytest.param(lambda t: (1 + t[0] ** 2 + t[1] ** 8, np.array([2 * t[0], 8 * t[1] ** 7])), 2, 1, id="flatter"),
        pytest.param(lambda t: (((ROWS @ t) ** 4).sum(), 4 * (ROWS @ t) ** 3 @ ROWS), 3, 0, id="a coupled quartic"),
        pytest.param(lambda t: ((t @ t - 1) ** 2, 4 * (t @ t - 1) * t), 3, 0, id="a sphere of minima"),
        pytest.param(lambda t: (((WIDE @ t - 1) ** 2).sum(), 2 * (WIDE @ t - 1) @ WIDE), 5, 0, id="too few rows"),
        pytest.param(lambda t: (2 + (t[0] - 1) ** 2, np.array([2 * (t[0] - 1), 0])), 2, 2, id="an unused parameter"),
        pytest.param(lambda t: (optimize.rosen(t), optimize.rosen_der(t)), 6, 0, id="Rosenbrock"),
        pytest.param(logistic(np.ones((4, 1)), np.array([1, 1, 1, -1])), 1, math.log(4 / 3**0.75), id="mixed labels"),
    ],
)
def test_a_flat_or_repeated_minimum_is_certain(loss, dimension, least):
    found = solve(loss, np.zeros(dimension), np.linspace(0.3, 0.7, dimension))
    assert found.certain and found.loss == pytest.approx(least, abs=1e-9)


def test_an_error_at_a_point_that_only_the_search_chose_is_a_bad_point():
    refused = []

    def loss(theta):
        if abs(theta[0]) > 0.45:
            refused.append(theta)
            raise ValueError("out of range")
        return theta[0] ** 2, 2 * theta * [1, 0]

    found = solve(loss, [0.2, 0], [-0.1, 1])
    assert refused and found.certain and found.loss == pytest.approx(0, abs=1e-12)
    with pytest.raises(ValueError, match="out of range"):
        solve(loss, [2, 0])


def test_a_loss_with_too_many_parameters_for_a_hessian(monkeypatch):
    monkeypatch.setattr(landscape, "MAX_DIMENSION", 2)
    assert solve(logistic(ROWS, SIDES, 0.1), np.zeros(3), np.ones(3)).certain
    assert not solve(logistic(ROWS, SIDES), np.zeros(3), np.ones(3)).certain


def three_gaussians(points):
    """Unit variances in the plane. θ holds the three means and two log odds."""

    def loss(theta):
        logits, offsets = np.append(theta[6:], 0), points - theta[:6].reshape(3, 1, 2)
        weights = special.softmax(logits)
        joint = np.log(weights)[:, None] - (offsets**2).sum(axis=2) / 2
        total = np.logaddexp.reduce(joint)
        shares = np.exp(joint - total) / len(points)
        means = -np.einsum("kn,knd->kd", shares, offsets)
        return -total.mean(), np.append(means, (weights - shares.sum(axis=1))[:2])

    return loss


@pytest.mark.parametrize("seed", range(4))
def test_three_gaussians_with_free_weights(seed):
    rng = np.random.default_rng(seed)
    loss = three_gaussians(rng.standard_normal((200, 2)))
    found = solve(loss, np.zeros(8), 0.3 * rng.standard_normal(8))
    others = [optimize.minimize(loss, rng.standard_normal(8), jac=True, tol=1e-9).fun for _ in range(10)]
    assert found.loss <= np.nanmin(others) + 1e-8


def wells(theta):
    """Minima near −2 and 2. The first is lower, and its basin ends near 0."""
    return (theta[0] ** 2 - 4) ** 2 / 16 + theta[0] / 10, (theta**2 - 4) * theta / 4 + 0.1


def test_starts_that_disagree_bring_more_starts():
    def ripples(theta):
        return theta[0] ** 2 / 10 - np.cos(3 * theta[0]), theta / 5 + 3 * np.sin(3 * theta)

    found = solve(ripples, [4.3], [6.2])
    assert found.certain and found.loss == pytest.approx(-1, abs=1e-10)


def test_a_minimum_that_one_start_alone_finds_is_not_certain():
    def needle(theta):
        dip = np.exp(-(((theta - 7) / 1e-5) ** 2))
        return theta[0] ** 2 / 100 - dip[0], theta / 50 + 2e10 * (theta - 7) * dip

    found = solve(needle, [7 + 1e-6], [1])
    assert (found.doubt, found.loss) == (reference.UNCONFIRMED, pytest.approx(-0.51))


class Wells(Model):
    def sample(self, rng, n, theta_star):
        return None

    def loss(self, theta, data):
        return wells(theta)


def jump(run, theta):
    for point in (theta, np.array([-1.9])):
        evaluate(run, point)


def test_a_run_that_beats_the_reference_puts_every_row_in_doubt_whatever_the_order(tmp_path):
    config = {"model": Wells, "theta_star": [2], "n": 100, "seeds": 1, "init": {"theta": [2.5]}, "stop": budget(1)}
    rows = {}
    for name, methods in {
        "first": [jump, "gd", "minimizer"],
        "last": ["minimizer", "gd", jump],
        "without": ["gd", "minimizer"],
    }.items():
        runs = run(tmp_path / name, config | {"optimizers": methods}).runs.set_index("optimizer")
        rows[name] = sorted((tmp_path / name / "runs.csv").read_text().splitlines())
        if name == "first":
            least = optimize.minimize_scalar(lambda x: wells(np.array([x]))[0], bounds=(-3, -1)).fun
            assert runs.excess_loss["jump"] == pytest.approx(wells(np.array([-1.9]))[0] - least, abs=1e-9)
            assert runs.optimum_certain.to_dict() == {"jump": 0, "gd": 0, "minimizer": 0}
            assert "f* is not certain" in runs.message["jump"]
    assert rows["first"] == rows["last"] and set(runs.optimum_certain) == {1}


class Decay(Wells):
    def loss(self, theta, data):
        return np.exp(-theta[0]), -np.exp(-theta)


def test_every_row_on_a_loss_with_no_minimizer_says_so(tmp_path):
    config = {"model": Decay, "theta_star": [0], "n": 10, "seeds": 1, "optimizers": ["gd", "minimizer"]}
    runs = run(tmp_path / "out", config | {"stop": budget(5)}).runs
    assert runs.optimum_certain.tolist() == [0, 0] and runs.message.str.contains(reference.UNATTAINED).all()
    assert runs.set_index("optimizer").status["minimizer"] != "converged"


@pytest.mark.parametrize("model", ["gmm", "mlr", "glm", {"name": "glm", "p": 3}, "polynomial"])
@pytest.mark.parametrize("theta_star", [[0, 0], [2, 1]])
def test_built_in_models_are_certain_and_no_excess_is_negative(tmp_path, model, theta_star):
    config = GMM | {"model": model, "theta_star": theta_star, "optimizers": ["lbfgs", "polyak"], "stop": budget(200)}
    runs = run(tmp_path / "out", config).runs
    assert set(runs.optimum_certain) == {1} and runs.excess_loss.min() >= 0


@pytest.mark.parametrize("name", ["gmm_low_snr", "glm_strong_snr", "mlr_low_snr", "unequal_mixture"])
def test_certainty_costs_a_well_scaled_model_no_evaluation(name):
    case, calls = load(name).settings[0].scenario, []
    for seed in range(10):
        trial = Trial(case, 1000, seed, np.zeros(1))
        problem, real = trial.problems[0], trial.problems[0].kernel
        counted = Kernel.in_python(lambda *addresses, real=real: calls.append(1) or Callback(real.function)(*addresses))
        problem.kernel = counted._replace(data=real.data)
        starts, sizes = Yardstick(trial)._search
        whole = len(calls)
        calls.clear()
        for start in starts:
            descend_from(problem, start, sizes, trial.cancel)
        assert whole == len(calls) > 1
        calls.clear()


def gaps_of_further_starts(model, dimension, n, radii, seeds):
    """How much lower, in loss targets, eight starts a noise radius from θ* end than the start at θ* does."""
    family = load(GMM | {"model": {"name": model, "sigma": 3}}).settings[0].scenario.family
    rng, reach = np.random.default_rng(0), family.noise_radius(n, dimension)
    centre = radii * reach * random_direction(rng, dimension)
    sizes, gaps = Sizes(np.ones(dimension), reach, 1e-9 / n, exact=True), []
    for _ in range(seeds):
        problem = family.draw(rng, n, centre, lambda: None)
        starts = [centre, *(centre + reach * random_direction(rng, dimension) for _ in range(8))]
        first, *others = (descend_from(problem, start, sizes, np.zeros(1)).loss for start in starts)
        gaps.append(n * (first - min(others)))
    return family.expected_error(n, centre), max(gaps)


@pytest.mark.parametrize("model", ["gmm", "mlr"])
@pytest.mark.parametrize(("dimension", "n"), [(1, 100), (2, 200), (8, 800), (3, 5000)])
def test_one_start_is_used_only_where_more_would_find_nothing(model, dimension, n):
    error, gap = gaps_of_further_starts(model, dimension, n, 10.01, 100)
    assert error and gap < 1e-6
    error, gap = gaps_of_further_starts(model, dimension, n, 0, 100)
    assert error is None and gap > 0.1


@pytest.mark.parametrize("theta_star", [[0, 0], [0.1, 0], [2, 1]])  # stationary, with two starts, and with one
def test_the_excess_at_the_truth_is_of_the_loss_there(theta_star):
    trial = Trial(load(GMM | {"theta_star": theta_star}).settings[0].scenario, 500, 0, np.zeros(1))
    yardstick, row = Yardstick(trial), {"loss": 9.0}
    optimum = yardstick.complete(row, trial.start)
    assert row["truth_excess"] == trial.problems[0](theta_star)[0] - optimum
    assert row["truth_excess"] > 0 or not any(theta_star)  # this sample's minimizer is the origin itself


@pytest.mark.parametrize("change", [{"n": 40}, {"n": 400, "stop": {"rule": "holdout", "share": 0.9}}])
def test_a_mixture_on_few_rows_is_searched_in_all_directions(change):
    setting = load({"model": "mlr", "theta_star": [0.4] * 4, "optimizers": "em"} | change).settings[0]
    rng, missed = np.random.default_rng(0), np.zeros(2, int)
    for seed in range(100):
        trial = Trial(setting.scenario, change["n"], seed, np.zeros(1))
        yardstick = Yardstick(trial)
        starts = [trial.centre, *rng.standard_normal((30, 4))]
        ends = [descend_from(trial.problems[0], start, yardstick._search[1], trial.cancel).loss for start in starts]
        missed += np.array([yardstick.reference.loss, ends[0]]) > min(ends) + 1e-4
    assert missed[0] <= 1 and missed[1] >= 5  # the second is θ* alone
