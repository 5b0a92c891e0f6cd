"""Derived losses, gradients and Hessians against mpmath, which shares nothing with the tracer or the generated code."""

import functools
import math as scalar
import tracemalloc
import types

import mpmath
import numpy as np
import pytest

from polyak_exp import math
from polyak_exp.calculus import program
from polyak_exp.calculus.tracing import record
from polyak_exp.core import row_problem
from polyak_exp.core.row_problem import RowLoss
from tests.helpers import on_rows

EXACT = types.SimpleNamespace(
    **{name: getattr(mpmath, name) for name in ("exp", "log", "log1p", "sqrt", "tanh", "sin", "cos")},
    abs=abs,
    maximum=max,
    minimum=min,
    where=lambda condition, chosen, otherwise: chosen if condition else otherwise,
    softplus=lambda x: mpmath.log1p(mpmath.exp(x)),
    logcosh=lambda x: mpmath.log1p(2 * mpmath.sinh(x / 2) ** 2),
    logsumexp=lambda terms: mpmath.log(sum(map(mpmath.exp, terms))),
)


def derived(loss, theta, rows):
    rows, size = np.asarray(rows, float), len(theta)
    problem = RowLoss(record(loss, "loss", size, [rows.shape[1:]]), [rows]).problem()
    results = *problem(theta), problem.through(problem.hessian(), theta, (size, size))[1]
    if len(rows) <= 8:  # one tile has code of its own, so each test of it is also made a test of the blocks
        for few, many in zip(results, derived(loss, theta, rows.repeat(32, axis=0)), strict=True):
            largest = np.abs(np.nan_to_num(few, posinf=0, neginf=0)).max()
            if largest < 1e306:  # or a sum of 32 overflows, as it does in NumPy
                np.testing.assert_allclose(few, many, rtol=1e-13, atol=1e-14 * largest)
    return results


FORMS = [
    lambda m, a, b: a + b,
    lambda m, a, b: a - 0.7 * b,
    lambda m, a, b: a * b,
    lambda m, a, b: a * b,
    lambda m, a, b: a / (1.5 + b * b),
    lambda m, a, b: -(a**3) / 3,
    lambda m, a, b: (1 + a**2) ** -1.5,
    lambda m, a, b: (2 + m.sin(a)) ** m.tanh(b),
    lambda m, a, b: m.exp(m.cos(a)),
    lambda m, a, b: m.log(0.1 + a * a) * 1.3,
    lambda m, a, b: m.log1p(m.tanh(a) * 0.9),
    lambda m, a, b: m.sqrt(m.abs(a) + 0.2),
    lambda m, a, b: m.maximum(a, 0.3 * b + 0.01),
    lambda m, a, b: m.minimum(a, 0.123),
    lambda m, a, b: m.where((a > 0.05) & (b < 1), a * b, m.softplus(b)),
    lambda m, a, b: m.softplus(a) - b,
    lambda m, a, b: m.logcosh(a) * 2,
    lambda m, a, b: m.logsumexp([a, b, 0.4, a * b]),
]


def random_loss(rng):
    """Six inputs and nine operations, each on earlier values, so that parts are shared and some never see a row."""
    plan = [(FORMS[rng.integers(len(FORMS))], *rng.integers(6 + step, size=2)) for step in range(9)]

    def loss(m, theta, x):
        values = [*theta, *x, x @ theta[:2]]
        for form, first, second in plan:
            values.append(form(m, values[first], values[second]))
        return values[-1] + values[-2] * values[-3] - values[-4] + values[-5] * values[5]

    return loss


@pytest.mark.parametrize("seed", range(30))
def test_random_expressions_agree_with_mpmath(seed):
    rng = np.random.default_rng(seed)
    loss, theta, distinct = random_loss(rng), rng.standard_normal(3), rng.standard_normal((3, 2))
    counts = rng.integers(1, (2, 12, 700)[seed % 3], 3)  # from part of a tile to several blocks
    value, gradient, hessian = derived(
        lambda theta, x: loss(math, theta, x), theta, rng.permutation(distinct.repeat(counts, axis=0))
    )

    def exact(*point):
        rows = (np.array([*map(mpmath.mpf, row)]) for row in distinct)
        return sum(int(c) * loss(EXACT, np.array(point), x) for c, x in zip(counts, rows, strict=True)) / counts.sum()

    with mpmath.workdps(30):
        axes = np.eye(3, dtype=int)
        orders = [0 * axes[0], *axes, *(first + second for first in axes for second in axes)]
        wanted = np.array([float(mpmath.diff(exact, list(theta), order.tolist())) for order in orders])
    assert np.abs(wanted[4:]).max() > 0
    found = np.r_[value, gradient, hessian.ravel()]
    np.testing.assert_allclose(found, wanted, rtol=1e-11, atol=1e-12 * np.abs(wanted).max())
    plain = sum(count * loss(math, theta, row) for count, row in zip(counts, distinct, strict=True)) / counts.sum()
    assert plain == pytest.approx(wanted[0], rel=1e-11)


@pytest.mark.parametrize("seed", range(8))
def test_chosen_rows_and_either_vector_width_agree_with_numpy(seed, monkeypatch):
    # LLVM splits a vector that is wider than the CPU's, so AVX-512's layout can be run anywhere.
    for module in (program, row_problem):
        monkeypatch.setattr(module, "lanes", lambda: (4, 8)[seed % 2])
    monkeypatch.setattr(program, "_loaded", functools.cache(program._loaded.__wrapped__))
    rng = np.random.default_rng(seed)
    loss, theta, rows = random_loss(rng), rng.standard_normal(3), rng.standard_normal((12, 2))
    traced, l2 = record(lambda theta, x: loss(math, theta, x), "loss", 3, [(2,)]), seed // 2 * 0.3

    def plain(theta):
        return np.array([loss(math, theta, row) for row in rows]) + l2 * theta @ theta / 2

    each = np.c_[plain(theta), *((plain(theta + step) - plain(theta - step)) / 2e-6 for step in 1e-6 * np.eye(3))]
    batches = RowLoss(traced, [rows], l2).batches()
    for size in (1, 2, 4, 7, 16, 35, 1100):
        chosen = rng.integers(12, size=size + 5)  # the last five belong to the next batch
        found = np.r_[on_rows(batches, theta, chosen, size)]
        wanted = each[chosen[:size]].mean(axis=0)
        np.testing.assert_allclose(found, wanted, atol=1e-7 * np.abs(each).max())
        whole = RowLoss(traced, [rows[chosen[:size]]], l2).problem()(theta)
        np.testing.assert_allclose(found, np.r_[whole], atol=1e-13 * np.abs(each).max(), rtol=0)


def test_rows_that_need_converting_are_laid_out_without_a_second_copy():
    rows = np.asfortranarray(np.random.default_rng(0).standard_normal((100_003, 20)))
    row_problem.tiled([rows[:9]])
    tracemalloc.start()
    tiles = row_problem.tiled([rows])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * rows.nbytes
    np.testing.assert_array_equal(tiles.transpose(0, 2, 1).reshape(-1, 20)[: len(rows)], rows)


def sigmoid(x):
    return 1 / (1 + mpmath.exp(-x))


STABLE = {
    "logcosh": (math.logcosh, EXACT.logcosh, mpmath.tanh, lambda x: mpmath.sech(x) ** 2),
    "softplus": (math.softplus, EXACT.softplus, sigmoid, lambda x: sigmoid(x) * sigmoid(-x)),
    "logsumexp": (
        lambda x: math.logsumexp([x, 0, x]),
        lambda x: mpmath.log1p(2 * mpmath.exp(x)),
        lambda x: sigmoid(x + mpmath.log(2)),
        lambda x: sigmoid(x + mpmath.log(2)) * sigmoid(-x - mpmath.log(2)),
    ),
    "tanh": (
        math.tanh,
        mpmath.tanh,
        lambda x: mpmath.sech(x) ** 2,
        lambda x: -2 * mpmath.tanh(x) / mpmath.cosh(x) ** 2,
    ),
    "log1p": (
        lambda x: math.log1p(x * x),
        lambda x: mpmath.log1p(x * x),
        lambda x: 2 * x / (1 + x * x),
        lambda x: 2 * (1 - x * x) / (1 + x * x) ** 2,
    ),
}


@pytest.mark.parametrize("name", STABLE)
@pytest.mark.parametrize("n", [1, 1001])
def test_relative_accuracy_holds_from_1e_minus_150_to_1e4(name, n):
    ours, *exact = STABLE[name]
    for size in [*np.logspace(-150, -3, 12), *np.logspace(-2, 4, 38)]:
        for point in (size, -size):
            with mpmath.workdps(40):
                wanted = [float(function(mpmath.mpf(point))) for function in exact]
            value, gradient, hessian = derived(lambda theta, x: ours(theta[0] * x), [point], np.ones(n))
            found = [value, gradient[0], hessian[0, 0], ours(point)]
            np.testing.assert_allclose(found, [*wanted, wanted[0]], rtol=2e-14, atol=1e-305, err_msg=str(point))


SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -1.0, -2.0, 1.0, 5e-324, 1e-310, 1e308, -1e308, 709.7, 710.0, -740.0, -800.0]
NUMPY = {
    **{
        name: (getattr(math, name), getattr(np, name)) for name in ("exp", "log", "log1p", "sqrt", "tanh", "sin", "abs")
    },
    "softplus": (math.softplus, lambda x: np.logaddexp(0, x)),
    "logcosh": (math.logcosh, lambda x: np.logaddexp(x, -x) - np.log(2)),
    "logsumexp": (lambda x: math.logsumexp([x, -np.inf, x]), lambda x: np.logaddexp(x, x)),
    "maximum": (lambda x: math.maximum(x, 1) + math.maximum(-1, x), lambda x: np.maximum(x, 1) + np.maximum(-1, x)),
    "power": (lambda x: x**-1 + x**0.3, lambda x: x**-1 + x**0.3),
    "no rewriting": (lambda x: x - x + 0 * x, lambda x: x - x + 0 * x),
}


@pytest.mark.parametrize("name", NUMPY)
def test_special_values_follow_ieee(name):
    ours, numpy = NUMPY[name]
    for point in np.array(SPECIAL):
        with np.errstate(all="ignore"):
            wanted = numpy(point)
        # A logarithm is taken in one way when it is added up, in another inside a product, and in a third on θ alone.
        for loss in (lambda t, x: ours(t[0] * x), lambda t, x: ours(t[0] * x) * x, lambda t, x: ours(t[0])):
            found = derived(loss, [point], [1.0])[0]
            np.testing.assert_allclose(found, wanted, rtol=1e-14, atol=1e-307 if name[:3] != "exp" else 1e-323)


@pytest.mark.parametrize("row", [0, 200, 1002])
def test_one_bad_row_spoils_the_mean_and_the_padding_does_not(row):
    rows = np.full(1003, 2.0)
    assert derived(lambda t, x: math.log(t[0] * x) + 1 / x, [1.0], rows)[0] == pytest.approx(scalar.log(2) + 0.5, 1e-14)
    for bad, wanted in ((-1.0, np.nan), (0.0, -np.inf)):
        rows[row] = bad
        np.testing.assert_equal(derived(lambda t, x: math.log(t[0] * x), [1.0], rows)[0], wanted)


def test_logarithms_that_cancel_over_a_block_keep_their_accuracy():
    for rows in (np.repeat([1.4, 1 / 1.4], 192), np.repeat([1 / 1.4, 1.4], 192)):
        assert abs(derived(lambda t, x: math.log(t[0] * x), [1.0], rows)[0] - scalar.fsum(np.log(rows)) / 384) < 1e-15


def test_the_branch_that_where_does_not_choose_cannot_spoil_the_gradient():
    def loss(theta, x):
        z = theta[0] * x
        return math.where(z > 0, math.sqrt(z) * math.log(z), z) + math.where(theta[0] < 0, math.log(-theta[0]), 0)

    value, gradient, hessian = derived(loss, [4.0], [1.0, -1.0, 0.0])
    np.testing.assert_allclose(
        3 * np.r_[value, gradient, hessian[0]], [np.log(16) - 4, np.log(2) / 2 - 0.5, -np.log(4) / 32]
    )


def test_missing_values_that_where_leaves_out_stay_out_of_the_derivatives():
    def loss(theta, x):
        return math.where(np.isfinite(x), (x * theta[0]) ** 2, theta[0])

    np.testing.assert_allclose(
        np.hstack([*map(np.ravel, derived(loss, [3.0], [np.nan, 2, np.inf]))]), [14, 26 / 3, 8 / 3]
    )


@pytest.mark.parametrize(
    ("loss", "row"),
    [
        (lambda t, x: math.where(x / 10 > 0.3, t[0], 0), 3),
        (lambda t, x: t[0] * math.sqrt(1 - x / 10), 10),
        (lambda t, x: math.sqrt(x * x - t[0] * t[0]), 0.1),
        (lambda t, x: math.sqrt(x**2 - t[0] ** 2), 0.1),
    ],
)
def test_an_edge_is_met_exactly_where_numpy_meets_it(loss, row):
    assert derived(loss, [0.1], [row])[0] == 0 == loss([0.1], row)


def test_long_sums_can_be_traced():
    def loss(theta, x):
        total = math.logsumexp(np.outer(theta[:70], [x, 2 * x]), axis=0).sum()
        for weight in theta:
            total = total + weight * weight
        return total

    theta = np.linspace(-1, 1, 1100)
    assert RowLoss(record(loss, "loss", 1100, [()]), [np.ones(1)]).problem()(theta)[0] == pytest.approx(loss(theta, 1))


def test_ties_have_the_gradient_of_the_smooth_function():
    def by_hand(theta, x):
        return math.maximum(theta[0] * x, 0) + math.log1p(math.exp(-abs(theta[0] * x)))

    assert derived(by_hand, [0.0], [1.0])[1] == [0.5]
    _, gradient, hessian = derived(lambda theta, x: math.logsumexp(theta * x), [0.0] * 3, [1.0])
    np.testing.assert_allclose([gradient, *hessian], [[1 / 3] * 3, *(np.eye(3) / 3 - 1 / 9)])


def test_numpy_works_on_traced_arrays_as_on_numbers():
    matrix = np.arange(12.0).reshape(3, 4) / 7

    def loss(theta, x):
        hidden = np.tanh(theta.reshape(3, 4) @ x[0] + matrix @ x[1])
        hidden += np.maximum(x[:, :3], 0.1).mean(axis=0)
        chosen = np.where(hidden > 0.2, hidden, np.stack([x[0, 0]] * 3)) * (x[1, :3] < 0)
        rows = math.logsumexp(np.outer(hidden, x[1]), axis=1)
        idioms = hidden.std() + np.clip(theta[0], -0.01, 0.01) + theta.clip(max=0).astype(float).sum().mean()
        own = theta.astype(float)
        own[-1] = 0
        np.clip(own, -0.5, 0.5, out=own)
        idioms += own.sum()
        extra = np.exp(np.array([theta[0], x[0, 0]])).sum() + np.trace(x @ x.T) + theta @ np.concatenate([x[0]] * 3)
        return (
            np.linalg.norm(hidden) + chosen.sum() + hidden.max() + np.dot(rows, rows) + extra + 2 ** theta[1] + idioms
        )

    rng = np.random.default_rng(0)
    theta, rows = rng.standard_normal(12), rng.standard_normal((9, 2, 4))
    assert derived(loss, theta, rows)[0] == pytest.approx(np.mean([loss(theta, row) for row in rows]), rel=1e-13)


def test_machine_code_is_shared_by_option_values_and_processes(monkeypatch):
    def with_scale(scale):
        return derived(lambda theta, x: math.logcosh(scale * theta[0] * x) * x**5, [0.3], [1.0])[0]

    first = with_scale(1.25)
    # As in a new process. Clearing the real cache would free code that other tests still use.
    monkeypatch.setattr(program, "_loaded", functools.cache(program._loaded.__wrapped__))
    monkeypatch.setattr(program, "_build", None)
    assert with_scale(1.25) == first and with_scale(7.0) == pytest.approx(np.log(np.cosh(2.1)), rel=1e-14)
