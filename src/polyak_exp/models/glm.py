"""The generalized linear model y = (x·θ*)^p + noise, with the least-squares loss."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from polyak_exp.compiled.jit import Indices, Kernel, Matrix, Tiles, Vector, borrow, compiled, vector_at
from polyak_exp.compiled.sparse import is_sparse
from polyak_exp.compiled.tiles import aligned, columns_of
from polyak_exp.compiled.vectors import dot, fill, rescale
from polyak_exp.core.link_problem import Link, LinkLoss
from polyak_exp.core.options import Sigma
from polyak_exp.core.problem import Failures, Problem
from polyak_exp.models import population
from polyak_exp.models.moments import count_monomials, gather, monomials, polynomial
from polyak_exp.models.streamed import StreamedFamily

BLOCK = 256
MAX_MOMENTS = 2000  # gathering this many costs about as much as 300 direct passes


class Moments(NamedTuple):
    """The loss as a polynomial in θ − centre. About the centre it does not cancel, however small the noise."""

    table: Indices
    coefficients: Vector
    centre: Vector
    offset: Vector
    work: Matrix
    p: int


@compiled(vectorized=True)
def _gather_moments(
    columns: Matrix, target: Vector, centre: Vector, binomials: Vector, table: Indices, work: Tiles, sums: Vector
) -> None:
    """With a = x·centre and z = x·(θ − centre), the residual is Σ bₖzᵏ, and its square gives the weights."""
    p = binomials.size - 1
    terms, weights, products = work[0], work[1], work[2]
    fitted, residual = terms[p + 1], terms[0]
    fill(products[0], 1.0)
    for first in range(0, target.size, BLOCK):
        count = min(BLOCK, target.size - first)
        fill(fitted, 0.0)
        for variable in range(centre.size):
            column, weight = columns[variable][first : first + count], centre[variable]
            for index in range(count):
                fitted[index] += column[index] * weight
        fill(terms[p], -1.0)
        for degree in range(p - 1, -1, -1):
            lower, upper, ratio = terms[degree], terms[degree + 1], binomials[degree] / binomials[degree + 1]
            for index in range(count):
                lower[index] = upper[index] * fitted[index] * ratio
        observed = target[first : first + count]
        for index in range(count):
            residual[index] += observed[index]
        for degree in range(2 * p + 1):
            combined = weights[degree]
            fill(combined, 0.0)
            for left in range(max(0, degree - p), degree // 2 + 1):
                one, other, share = terms[left], terms[degree - left], 0.5 if 2 * left == degree else 1.0
                for index in range(count):
                    combined[index] += share * one[index] * other[index]
        gather(columns, first, count, weights, table, products, sums)


@compiled
def moment_kernel(table: int, point: int, slope: int) -> float:
    data = borrow(table, Moments)
    theta, gradient = vector_at(point, data.centre.size), vector_at(slope, data.centre.size)
    sign = -1.0 if data.p % 2 == 0 and dot(theta, data.centre) < 0 else 1.0
    moved = 0.0
    for index in range(theta.size):
        data.offset[index] = sign * theta[index] - data.centre[index]
        gradient[index] = 0.0
        moved += abs(theta[index])
    loss = polynomial(data.table, data.coefficients, data.offset, gradient, data.work)
    # From p = 2 on the origin is stationary, and rounding in the expansion must not hide that.
    rescale(gradient, sign if moved != 0 or data.p == 1 else 0.0)
    return loss


@functools.cache
def _link(p: int) -> Link:
    return Link(lambda z, y: (z**p - y) ** 2 / 2, "glm")


@dataclass
class GeneralizedLinear(StreamedFamily):
    """Generalized linear model: y = (x·θ*)^p + N(0, sigma²), fitted by least squares.

    Without `sigma`, samples are drawn with 1, and the noise of given data is estimated from its residuals.
    """

    p: Annotated[int, Ge(1), Le(50)] = 2
    sigma: Sigma | None = None
    uses_target, sparse_from = True, 0

    def __post_init__(self) -> None:
        self.symmetric = self.p % 2 == 0
        self.noise_unit, self.estimates_noise = (self.sigma or 1.0) ** 2, self.sigma is None
        self.noise_length = (self.sigma or 1.0) ** (1 / self.p)
        self.restarts = 0 if self.p <= 2 else 7  # from p = 3 on, one start often misses the lowest minimum

    def draw_rows(self, rng: np.random.Generator, n: int, theta_star: Vector) -> tuple[Matrix, Vector]:
        values = rng.standard_normal((theta_star.size + 1, n))
        columns, target = values[:-1], values[-1]
        target *= self.sigma or 1.0
        if theta_star.any():
            signal = theta_star @ columns
            target += math.prod([signal] * (self.p - 1), start=signal)  # np.power is ten times slower
        return columns.T, target

    def uses_moments(self, n: int, dimension: int) -> bool:
        # At a high degree the expanded form cancels away from its centre.
        return (
            self.takes_shortcuts
            and self.p <= 6
            and count_monomials(dimension, 2 * self.p) <= min(MAX_MOMENTS, n * dimension / 8)
        )

    def absorb(self, chunks: Iterable[Any], n: int, centre: Vector) -> Problem:
        dimension = centre.size
        if self.uses_moments(n, dimension):
            table, multinomials = monomials(dimension, 2 * self.p)
            binomials = np.array([math.comb(self.p, k) for k in range(self.p + 1)], np.float64)
            sums, work = np.zeros(len(table)), aligned(3, 2 * self.p + 1, BLOCK)
            for features, target in chunks:
                subtotal = np.zeros_like(sums)  # summing in two levels keeps rounding small at n = 1e8
                _gather_moments(columns_of(features), target, centre, binomials, table, work, subtotal)
                sums += subtotal
            spare = np.empty(dimension), np.empty((2, len(table)))
            moments = Moments(table, sums * multinomials / n, centre, *spare, self.p)
            return Problem.from_kernel(moment_kernel, moments, dimension, lower_bound=0.0, has_shortcut=True)
        features, target, first = np.empty((n, dimension)), np.empty(n), 0
        for rows, values in chunks:
            features[first : first + len(rows)], target[first : first + len(rows)] = rows, values
            first += len(rows)
        return LinkLoss(_link(self.p), features, target).problem(lower_bound=0.0)

    def problem(self, data: Any, centre: Vector) -> Problem:
        if is_sparse(data[0]):
            return LinkLoss(_link(self.p), *data).problem(lower_bound=0.0)
        return super().problem(data, centre)

    def population(self, centre: Vector) -> Problem:
        return population.problem(population.GLM, centre, 1.0, self.p)

    def batches(self, data: Any, n: int, dimension: int, failures: Failures) -> Kernel:
        return LinkLoss(_link(self.p), *data).batches()

    def noise_radius(self, n: int, dimension: int) -> float:
        moment = math.prod(range(1, 2 * self.p, 2))
        return (self.noise_unit * dimension / n / moment) ** (1 / (2 * self.p))

    def memory(self, n: int, dimension: int, given: bool) -> float:
        own = 1e7 if self.uses_moments(n, dimension) else 16.0 * n * (dimension + 1)
        return own + super().memory(n, dimension, given)
