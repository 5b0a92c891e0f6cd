"""The large-stepsize paper's failing statements, in 120-digit arithmetic that shares no code with the package."""

import pytest
from mpmath import exp, expm1, findroot, log, log1p, matrix, mp, mpf, sqrt

from tests.helpers import run


@pytest.fixture(autouse=True)
def high_precision():
    with mp.workdps(120):
        yield


def logistic(m):
    return log1p(exp(-m))


def logistic_phi(risk):
    return log(expm1(risk))


def polynomial(m):
    return (1 + m) ** -2 if m >= 0 else -4 * m + (1 - m) ** -2


def polynomial_phi(risk):
    return 1 - risk ** mpf(-0.5) if risk <= 1 else findroot(lambda phi: polynomial(-phi) - risk, risk / 4)


def descend(phi, size, step, steps):
    """w − step·∇φ from 0, with the gradient taken by finite differences."""
    path = [matrix(size, 1)]
    for _ in range(steps):
        w, h = path[-1], mpf(10) ** -50
        path.append(w - step * matrix([(phi(w + h * mp.eye(size)[:, j]) - phi(w)) / h for j in range(size)]))
    return path


def lopsided_risk(loss, n):
    gamma = mpf(6) / 10
    return lambda w: (
        ((n - 1) * loss(gamma * w[0] + sqrt(1 - gamma**2) * w[1]) + loss(gamma * w[0] - sqrt(1 - gamma**2) * w[1])) / n
    )


def mean(path):
    return sum(path[1:], path[0]) / len(path)


def test_theorem_2_1_fails_for_the_logistic_loss(tmp_path):
    risk, s = lopsided_risk(logistic, 10), 0.36 * 4
    measured = log(risk(mean(descend(lambda w: logistic_phi(risk(w)), 2, 1000, 3))))
    assert float(measured) == pytest.approx(1.357414, abs=1e-6) and -(s**2 - 1) / (4 * s) * 1000 < -186
    traces = run(tmp_path / "out", "theorem_2_1_logistic").traces.set_index(["optimizer", "iteration"])
    assert traces.log_risk_average["risk_adaptive", 3] == pytest.approx(float(measured), rel=1e-11)


def test_the_logistic_phi_is_not_convex():
    left, middle, right = (logistic_phi((logistic(mpf(m)) + logistic(mpf(4))) / 2) for m in (-4, 0, 4))
    assert middle > (left + right) / 2 + 0.2


def test_theorem_2_2_fails_on_its_printed_data():
    gamma, eta = mpf(5) / 100, 10**5

    def phi(w):
        return log(sum(exp(-gamma * w[0] - side * sqrt(1 - gamma**2) * w[1]) for side in (1, -1)) / 2)

    # The risk falls at every step, by ηγ², and η is free.
    assert [float(phi(w)) for w in descend(phi, 2, eta, 3)] == pytest.approx([0, -250, -500, -750])


def test_theorem_4_1_fails_with_its_printed_step():
    alpha, signs = mpf(9) / 10, (1, -1, 1, -1)
    first = [mpf(sign) / 4 for sign in signs]  # −∇φ at 0, where σ′ = 1 and φ = −f
    log_risk = -sum(sign * max(w, alpha * w) for sign, w in zip(signs, first, strict=True)) / 4
    assert float(log_risk) == pytest.approx(-0.2375) and log_risk > -((2 * alpha) ** 2 - 1) / 8


def test_the_network_theorems_fail_for_the_logistic_loss(tmp_path):
    alpha, gamma, side = mpf(9) / 10, mpf(6) / 10, mpf(8) / 10

    def risk(w):  # four neurons, in two identical pairs
        hidden = [[gamma * w[2 * j] + sign * side * w[2 * j + 1] for j in range(2)] for sign in (1, -1)]
        common, rare = ((max(a, alpha * a) - max(b, alpha * b)) / 2 for a, b in hidden)
        return (99 * logistic(common) + logistic(rare)) / 100

    first = 1000 * matrix([gamma, side * 98 / 100, -gamma, -side * 98 / 100])  # from 0, where σ′ = 1
    path = [first + w for w in descend(lambda w: logistic_phi(risk(first + w)), 4, 2000, 2)]
    s = 0.36 * 4
    assert min(log(risk(w)) for w in path) > 0 > -100 > -((0.9 * s) ** 2 - 1) / (4 * s) * 1000
    traces = run(tmp_path / "out", "theorem_4_1_logistic").traces
    assert traces.log_risk[1:4].tolist() == pytest.approx([float(log(risk(w))) for w in path], rel=1e-11)


def test_theorem_4_3_fails_as_printed_and_as_corrected(tmp_path):
    risk = lopsided_risk(polynomial, 100)
    path, s = descend(lambda w: polynomial_phi(risk(w)), 2, 10**4, 27), mpf(36) / 100 * 28
    assert risk(mean(path[:2])) > 50 > 1e-8 > polynomial(-(mpf(0.72) ** 2 - 10) / (4 * mpf(0.72)) * 10**4)
    assert risk(mean(path)) > 52 > 1e-5 > polynomial((s**2 - 100) / (4 * s) * 10**4)
    bounds = run(tmp_path / "out", "theorem_4_3").bounds.set_index(["bound", "model.loss"]).sort_index()
    assert bounds.value["theorem_4_3_corrected", "polynomial"] == pytest.approx(float(log(risk(mean(path)))), rel=1e-10)
