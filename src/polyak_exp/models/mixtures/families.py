"""The symmetric two-component mixtures of Gaussians and of linear regressions, with their negative log-likelihoods."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyak_exp.calculus.tracing import record
from polyak_exp.compiled.elementary import LN2
from polyak_exp.compiled.jit import Kernel, Matrix, Vector, address, compiled, entry_address, lend
from polyak_exp.compiled.tiles import aligned, columns_of
from polyak_exp.compiled.vectors import random_direction
from polyak_exp.core import em
from polyak_exp.core.link_problem import Link, LinkLoss
from polyak_exp.core.options import Sigma
from polyak_exp.core.problem import Failures, Problem
from polyak_exp.core.row_problem import RowLoss
from polyak_exp.math import softplus, where
from polyak_exp.models import population
from polyak_exp.models.mixtures import rows, series
from polyak_exp.models.mixtures.kernel import Mixture, Series, mixture_kernel, near_origin
from polyak_exp.models.streamed import StreamedFamily

MOST_TRACED = 1000  # dimensions
ENOUGH = 100  # rows for each dimension
CLEAR = 10  # noise radii from the origin


def random_signs(rng: np.random.Generator, n: int) -> Vector:
    return np.copysign(1.0, rng.random(n) - 0.5)


@compiled
def _add_signal(columns: Matrix, sigma: float, theta_star: Vector, uniform: Vector) -> None:
    for variable in range(theta_star.size):
        column = columns[variable]
        for index in range(uniform.size):
            column[index] = column[index] * sigma + theta_star[variable] * math.copysign(1.0, uniform[index] - 0.5)


def _empty_series(dimension: int) -> Series:
    table, factors = series.layout(dimension)
    terms, size = series.TERMS[dimension], len(table)
    spare = np.empty((2, size)), aligned(dimension, 256), aligned(dimension, dimension, 256), aligned(terms + 1, 256)
    return Series(table, factors, np.full(size, math.nan), *spare, np.full(1, math.nan), terms)


@dataclass
class SymmetricMixture(StreamedFamily):
    sigma: Sigma = 1.0
    symmetric = True

    def __post_init__(self) -> None:
        self.noise_length = self.sigma

    def absorb(self, chunks: Iterable[Any], n: int, centre: Vector) -> Problem:
        dimension, precision = centre.size, self.sigma**-2
        tiles = rows.room_for(n, dimension)
        curvature = np.zeros((dimension, dimension)) if self.uses_target else np.array([[float(n)]])
        sums, work, first = np.zeros(dimension + 2), np.empty((3, rows.BLOCK)), 0
        for features, target in chunks:
            columns = columns_of(features)
            rows.store(tiles, first, columns, target if self.uses_target else sums[:0], centre, precision, sums, work)
            if self.uses_target:
                curvature += _gram(columns)
            first += len(features)
        drift, (squares, largest) = sums[:-2], sums[-2:].tolist()
        curvature *= precision / n
        drift *= precision / n
        floor = self._floor(dimension)
        fit = floor + squares * precision / (2 * n)
        pull = curvature @ centre if self.uses_target else precision * centre
        shortcut = self.takes_shortcuts and dimension in series.TERMS and n >= series.MIN_ROWS
        moments = _empty_series(dimension) if shortcut else None
        table = lend(moments) if moments else None
        far, near = rows.passes(tiles, n)
        fields = Mixture(
            tiles,
            curvature,
            centre,
            drift,
            np.empty(dimension),
            level=fit + LN2,
            origin=fit + float(drift.dot(centre) + pull.dot(centre) / 2),
            largest=math.sqrt(largest) * precision,
            n=n,
            series=address(table) if moments else 0,
            near=entry_address(near_origin),
            softplus=far.function,
            softplus_table=far.data,
            logcosh=near.function,
            logcosh_table=near.data,
        )
        problem = Problem(
            Kernel.of(mixture_kernel, fields, moments, table, far, near), dimension, floor, has_shortcut=shortcut
        )
        if self.uses_target:
            problem.em = lambda: em.by_matrix(curvature, dimension)
        else:
            problem.em = lambda: em.by_scale(1 / precision, dimension)
        return problem

    def _floor(self, dimension: int) -> float:
        """The normal density's constant."""
        return (1 if self.uses_target else dimension) * math.log(2 * math.pi * self.sigma**2) / 2

    def population(self, centre: Vector) -> Problem:
        problem = population.problem(population.MLR if self.uses_target else population.GMM, centre, self.sigma)
        problem.em = lambda: em.by_matrix(self.sigma**-2, centre.size)
        return problem

    def batches(self, data: Any, n: int, dimension: int, failures: Failures) -> Kernel:
        precision, level = self.sigma**-2, self._floor(dimension) + LN2

        def loss(fitted: Any, observed: Any) -> Any:
            """Measured from the nearer component, so that a strong signal does not cancel."""
            overlap = (fitted * observed).sum()
            side = where(overlap < 0, -1, 1)
            return (
                level
                + precision / 2 * ((fitted - side * observed) ** 2).sum()
                - softplus(-2 * precision * side * overlap)
            )

        if self.uses_target:
            return LinkLoss(Link(loss, "mlr"), *data).batches()
        if dimension > MOST_TRACED:
            return super().batches(data, n, dimension, failures)
        return RowLoss(record(loss, "gmm", dimension, [(dimension,)]), data[:1]).batches()

    def provides(self) -> set[str]:
        return super().provides() | {"em"}

    def noise_radius(self, n: int, dimension: int) -> float:
        return self.sigma * (dimension / n) ** 0.25 / 2

    def starts(self, rng: np.random.Generator, n: int, centre: Vector, start: Vector) -> Iterable[Vector]:
        """A small sample can have a lower minimum in any direction. Gaussians in the plane hardly ever do."""
        first, *near = super().starts(rng, n, centre, start)
        if n >= ENOUGH * centre.size or not (self.uses_target or centre.size > 2):
            return [first, *near]
        radius = math.hypot(*centre) + self.sigma / 2
        return [first, *(radius * random_direction(rng, centre.size) for _ in range(6)), *near]

    def expected_error(self, n: int, centre: Vector) -> float | None:
        """In units of σ, the curvature at ‖θ‖ = t is about t² until it levels off, and sampling moves it by 2√(d/n)."""
        if n < ENOUGH * centre.size or math.hypot(*centre) < CLEAR * self.noise_radius(n, centre.size):
            return None
        return self.sigma * math.sqrt(centre.size / n)

    def memory(self, n: int, dimension: int, given: bool) -> float:
        own = 8.0 * dimension * (n + 512 + (4 * dimension if self.uses_target else 0))
        return own + super().memory(n, dimension, given)


def _gram(columns: Matrix) -> Matrix:
    """BLAS is slow on a matrix of very few rows."""
    if len(columns) > 4:
        return columns @ columns.T
    return np.array([columns @ column for column in columns])


class GaussianMixture(SymmetricMixture):
    """Gaussian mixture: x = ±θ* + N(0, sigma²·I)."""

    uses_target = False
    preprocess = None

    def draw_rows(self, rng: np.random.Generator, n: int, theta_star: Vector) -> tuple[Matrix, None]:
        columns = rng.standard_normal((theta_star.size, n))
        if np.count_nonzero(theta_star):
            _add_signal(columns, float(self.sigma), np.array(theta_star, np.float64), rng.random(n))
        elif self.sigma != 1:
            columns *= self.sigma
        return columns.T, None


class MixedRegression(SymmetricMixture):
    """Mixed linear regression: y = ±x·θ* + N(0, sigma²)."""

    uses_target = True

    def draw_rows(self, rng: np.random.Generator, n: int, theta_star: Vector) -> tuple[Matrix, Vector]:
        values = rng.standard_normal((theta_star.size + 1, n))
        columns, target = values[:-1], values[-1]
        target *= self.sigma
        if np.count_nonzero(theta_star):
            target += random_signs(rng, n) * (theta_star @ columns)
        return columns.T, target
