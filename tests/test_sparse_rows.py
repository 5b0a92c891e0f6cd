"""Sparse links against SciPy's products, on matrices that span several blocks and panels."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from polyak_exp import math
from polyak_exp.compiled.sparse import CHUNK, ShiftedRows, mean_squares
from polyak_exp.compiled.strips import SIDE
from polyak_exp.core.link_problem import Link, LinkLoss
from tests.helpers import on_rows

LINK = Link(lambda z, y: math.softplus(-y * z), "loss")


def test_mean_squares_over_several_chunks():
    rng = np.random.default_rng(0)
    rows = ShiftedRows(sparse.random(3000, 200, 0.5, "csr", random_state=rng), rng.standard_normal(200))
    assert rows.matrix.nnz > 2 * CHUNK
    np.testing.assert_allclose(mean_squares(rows), (rows.toarray() ** 2).mean(axis=0), rtol=1e-12)


def test_the_hessian_of_a_single_row():
    problem = LinkLoss(LINK, sparse.coo_array([[1.0, 0.0, 2.0]]), np.ones(1)).problem()
    found = problem.through(problem.hessian(), np.zeros(3), (3, 3))[1]
    np.testing.assert_allclose(found, np.outer([1, 0, 2], [1, 0, 2]) / 4)


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(
    ("n", "width", "longest"),
    [
        (1, 1, 2),
        (5, 3, 0),
        (SIDE, SIDE, 9),
        (SIDE + 1, SIDE + 1, 3),
        (2 * SIDE + 77, 20 * SIDE + 5, 40),
        (9, 9000, 7000),
    ],
)
def test_whole_and_chosen_rows_agree_with_scipy(n, width, longest, ordered):
    rng = np.random.default_rng(n)
    starts = np.r_[0, rng.integers(longest + 1, size=n).cumsum()]  # with empty rows, and columns that repeat
    matrix = sparse.csr_matrix(
        (rng.standard_normal(starts[-1]), rng.integers(width, size=starts[-1]), starts), (n, width)
    )
    if ordered:
        matrix.sum_duplicates()
    shift, theta = rng.standard_normal((2, width)) / 30 * [[ordered], [1]]
    labels = rng.choice([-1.0, 1.0], n)
    loss = LinkLoss(LINK, ShiftedRows(matrix, shift), labels, 0.01)

    def wanted(rows):
        margins = labels[rows] * (matrix[rows] @ theta + shift @ theta)
        weights = -labels[rows] * expit(-margins) / rows.size
        gradient = matrix[rows].T @ weights + weights.sum() * shift + 0.01 * theta
        return np.r_[np.logaddexp(0, -margins).mean() + 0.005 * theta @ theta, gradient]

    problem = loss.problem()
    problem(np.full(width, np.nan))  # must leave nothing behind
    np.testing.assert_allclose(np.r_[problem(theta)], wanted(np.arange(n)), rtol=1e-11, atol=1e-14)
    for size in (1, min(SIDE + 3, 10 * n)):
        rows = rng.integers(n, size=size)
        np.testing.assert_allclose(np.r_[on_rows(loss.batches(), theta, rows)], wanted(rows), rtol=1e-11, atol=1e-14)
