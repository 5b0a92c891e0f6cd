"""The compiled losses of the three statistical models, against plain formulas."""

import copy
import json

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyak_exp.compiled.elementary import exp_negative, log1p_positive
from polyak_exp.compiled.normals import Generator
from polyak_exp.compiled.vectors import norm
from polyak_exp.models import MODELS
from tests.helpers import REFERENCE, numerical_gradient


def plain(name, options, data, theta):
    """The losses as the paper writes them, and their gradients."""
    (x, y), sigma = data, options["sigma"]
    if name == "glm":
        p = options["p"]
        residual = (x @ theta) ** p - y
        return np.mean(residual**2) / 2, p * x.T @ (residual * (x @ theta) ** (p - 1)) / len(x)
    if name == "gmm":
        near, far = (((x - sign * theta) ** 2).sum(axis=1) for sign in (1, -1))
        constant, gradient = len(theta), theta - np.tanh(x @ theta / sigma**2) @ x / len(x)
    else:
        near, far = ((y - sign * x @ theta) ** 2 for sign in (1, -1))
        constant, gradient = 1, (x @ theta - y * np.tanh(y * (x @ theta) / sigma**2)) @ x / len(x)
    mixed = np.logaddexp(-near / (2 * sigma**2), -far / (2 * sigma**2)) - np.log(2)
    return constant * np.log(2 * np.pi * sigma**2) / 2 - mixed.mean(), gradient / sigma**2


def build(name, options, n, truth, seed=0):
    model = MODELS[name](**options)
    data = model.sample(np.random.default_rng(seed), n, truth)
    return model.problem(data, truth), data


VARIANTS = [("gmm", {}), ("mlr", {}), *(("glm", {"p": p}) for p in (2, 3, 4, 7))]


@given(st.floats(0, 708))
def test_exp_is_accurate_to_the_last_places(x):
    assert exp_negative(x) == pytest.approx(float(mpmath.exp(-x)), rel=5e-16, abs=0)


@given(st.floats(1e-300, 1e300))
def test_log1p_is_accurate_to_the_last_places(x):
    assert log1p_positive(x) == pytest.approx(float(mpmath.log1p(x)), rel=7e-16, abs=0)


def test_the_ends_of_exp_and_log1p():
    assert [exp_negative(x) for x in (0.0, 709.0, 1e300, np.inf)] == [1, 0, 0, 0]
    assert np.isnan([exp_negative(np.nan), log1p_positive(np.nan)]).all()


def test_norms_neither_underflow_nor_overflow():
    for scale in (1e-300, 1.0, 1e300):
        assert norm(np.array([3.0, 4.0]) * scale) == pytest.approx(5 * scale, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.standard_normal((3, 500_000)),
        lambda rng: rng.standard_normal(np.int32(5000)),
        lambda rng: rng.standard_normal(size=[5000], dtype=np.float32),
        lambda rng: rng.standard_normal(5000, out=np.empty(5000)),
        lambda rng: rng.standard_normal(),
        lambda rng: rng.normal(size=(2500, 2)),
        lambda rng: rng.normal(3, 0.25, 5000),
        lambda rng: rng.normal([1, 2], 2, (5000, 2)),
        lambda rng: rng.multivariate_normal([0, 1], np.eye(2), 5000),
        lambda rng: copy.deepcopy(rng).normal(size=5000),
    ],
)
def test_compiled_normals_are_numpys_own(draw):
    ours, numpy = (kind(np.random.SFC64(3)) for kind in (Generator, np.random.Generator))
    found, wanted = np.asarray(draw(ours)), np.asarray(draw(numpy))
    assert found.shape == wanted.shape and found.tobytes() == wanted.tobytes()
    assert ours.random() == numpy.random()
    with pytest.raises(ValueError, match="scale < 0"):
        ours.normal(0, -1, 5000)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
@given(
    dimension=st.sampled_from([1, 2, 3, 4, 5, 7, 20, 45]),
    n=st.sampled_from([1, 3, 17, 512, 513, 3000, 40_000]),
    signal=st.sampled_from([0, 0.3, 2]),
    sigma=st.sampled_from([0.3, 1, 4]),
    length=st.sampled_from([1e-6, 0.01, 0.1, 1, 3, 1e4]),
    seed=st.integers(0, 1000),
)
def test_kernels_match_the_plain_formulas(name, options, dimension, n, signal, sigma, length, seed):
    rng, options = np.random.default_rng(seed + 1), options | {"sigma": sigma}
    truth, theta = np.array([[signal], [length]]) * rng.standard_normal((2, dimension)) / dimension**0.5
    problem, data = build(name, options, n, truth, seed)
    (loss, gradient), (expected, slope) = problem(theta), plain(name, options, data, theta)
    scale = max(1, abs(expected), abs(plain(name, options, data, 0 * theta)[0]))
    assert loss == pytest.approx(expected, abs=1e-10 * scale)
    np.testing.assert_allclose(gradient, slope, atol=1e-10 * max(scale, abs(slope).max()), rtol=0)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
@pytest.mark.parametrize("n", [40, 20_000])
def test_gradients_match_finite_differences_and_nan_propagates(name, options, n):
    problem, _ = build(name, options | {"sigma": 0.7}, n, np.array([0.3, -0.2]))
    for theta in np.array([[0.5, 0.1], [-0.4, 0.3], [0.02, 0.01]]):
        np.testing.assert_allclose(
            problem(theta)[1], numerical_gradient(lambda point: problem(point)[0], theta), rtol=1e-6, atol=1e-8
        )
    assert not problem([0, 0])[1].any()
    for bad in (np.nan, np.inf, 1e200):
        assert not np.isfinite(problem([bad, 1])[0])


@pytest.mark.parametrize(("name", "options"), VARIANTS[:3])
@pytest.mark.parametrize(("n", "dimension"), [(100, 2), (20_000, 2), (20_000, 5)])
def test_tiny_gradients_keep_their_relative_accuracy(name, options, n, dimension):
    options, theta = options | {"sigma": 1}, 1e-100 * np.arange(1, dimension + 1)
    problem, data = build(name, options, n, np.zeros(dimension))
    np.testing.assert_allclose(problem(theta)[1], plain(name, options, data, theta)[1], rtol=1e-9)


@pytest.mark.parametrize("name", ["gmm", "mlr"])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_series_is_exact_up_to_its_reach_and_ignores_history(name, dimension):
    options, direction = {"sigma": 1}, np.ones(dimension) / dimension**0.5
    (problem, data), (other, _) = (build(name, options, 30_000, np.zeros(dimension)) for _ in range(2))
    lengths = np.geomspace(0.003, 0.5, 60)
    values = [problem(length * direction) for length in lengths]
    assert np.isfinite(problem.kernel.owned[2].coefficients).all(), "the series was never used"
    for length, (loss, gradient) in list(zip(lengths, values, strict=True))[::-1]:
        expected, slope = plain(name, options, data, length * direction)
        assert abs(loss - expected) < 1e-13 and abs(gradient - slope).max() < 1e-13
        assert other(length * direction)[0] == loss


@pytest.mark.parametrize("name", ["gmm", "mlr", "glm"])
@pytest.mark.parametrize(("sigma", "signal"), [(1e-9, 1), (1, 1e4), (1e6, 1)])
def test_losses_do_not_cancel_near_the_truth(name, sigma, signal):
    truth, unit = signal * np.array([0.6, 0.8]), sigma**2 if name == "glm" else 1
    problem, (x, y) = build(name, {"sigma": sigma}, 200, truth)
    theta = truth + 0.1 * sigma / (signal if name == "glm" else 1) * np.array([1, -2]) * (
        1e-3 if name == "glm" and sigma > 1 else 1
    )
    with mpmath.workdps(60):
        point, total = mpmath.matrix(theta.tolist()), 0
        for index, row in enumerate(map(mpmath.matrix, x.tolist())):
            fitted = (row.T * point)[0]
            if name == "glm":
                total += (float(y[index]) - fitted**2) ** 2 / 2
                continue
            squares = [
                mpmath.norm(row - s * point) ** 2 if name == "gmm" else (float(y[index]) - s * fitted) ** 2
                for s in (1, -1)
            ]
            density = sum(mpmath.exp(-square / (2 * sigma**2)) for square in squares) / 2
            total += (2 if name == "gmm" else 1) * mpmath.log(2 * mpmath.pi * sigma**2) / 2 - mpmath.log(density)
        assert problem(theta)[0] == pytest.approx(float(total / 200), abs=1e-6 * unit)


@pytest.mark.parametrize("case", json.loads((REFERENCE / "population.json").read_text())["cases"])
def test_population_losses_match_high_precision_quadrature(case):
    model = MODELS[case["model"]](**{key: case[key] for key in ("sigma", "p") if key in case})
    problem, theta = model.population(np.array(case["theta_star"], float)), np.array(case["theta"])
    assert problem(theta)[0] == pytest.approx(float(case["excess_loss"]), rel=1e-11, abs=0)
    step = 1e-5 * np.linalg.norm(theta - case["theta_star"])
    np.testing.assert_allclose(
        problem(theta)[1], numerical_gradient(lambda point: problem(point)[0], theta, step), rtol=1e-6
    )


@pytest.mark.parametrize("name", ["glm", "gmm", "mlr"])
@pytest.mark.parametrize("truth", [[0.01, 0], [0.3, 0.3], [0.5, 0.5], [6, 6], [1e4, 0]])
def test_population_losses_are_the_limit_of_sample_losses(name, truth):
    truth = np.array(truth, float)
    population, (sample, _) = MODELS[name]().population(truth), build(name, {}, 2_000_000, truth)
    for theta in (truth + np.array([0.7, -0.9]), -truth + np.array([0.1, 1]), np.array([0.5, 2])):
        assert population(theta)[0] == pytest.approx(sample(theta)[0] - sample(truth)[0], rel=0.02)
        np.testing.assert_allclose(population(theta)[1], sample(theta)[1], atol=0.02 * np.linalg.norm(sample(theta)[1]))


@pytest.mark.parametrize(("name", "options"), [("polynomial", {"p": 3, "q": 2}), ("power_sum", {"powers": (2.0, 3.5)})])
def test_the_worked_examples_have_the_right_gradients_and_minimizers(name, options):
    for seed in range(4):
        problem, _ = build(name, options, 50, np.array([1.0, -1.0]), seed)
        theta = np.array([0.4, -0.3])
        measured = numerical_gradient(lambda point, problem=problem: problem(point)[0], theta)
        np.testing.assert_allclose(problem(theta)[1], measured, rtol=1e-7)
        nearby = problem.solution + 0.3 * np.random.default_rng(0).standard_normal((100, 2))
        assert problem.lower_bound <= problem(problem.solution)[0] <= min(problem(point)[0] for point in nearby)
