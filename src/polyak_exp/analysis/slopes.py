"""Least-squares slopes of log means, with 95% intervals."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from polyak_exp.core.jit import Matrix, Vector

RESAMPLES = 2000
MAX_BLOCKS = 500  # more seeds than this are resampled in blocks, which leaves the variance as it is


class Line(NamedTuple):
    slope: float = math.nan
    low: float = math.nan
    high: float = math.nan


def _weights(x: Vector) -> Vector:
    """The least-squares slope is these weights times y."""
    centred = x - x.mean()
    return centred / (centred * centred).sum()


def _line(x: Vector, y: Vector, variance: float, freedom: float) -> Line:
    slope = float((_weights(x) * (y - y[0])).sum()) + 0.0
    width = float(stdtrit(freedom, 0.975)) * math.sqrt(variance) if variance else 0.0
    return Line(slope, slope - width, slope + width)


def misfit(x: Vector, y: Vector) -> float:
    """The sum of squared residuals about the best straight line."""
    return float(((y - y.mean() - (_weights(x) * y).sum() * (x - x.mean())) ** 2).sum())


@functools.lru_cache(maxsize=4)
def _resamples(blocks: int) -> Matrix:
    """How often each seed is drawn in each resample."""
    draws = np.random.default_rng(0).integers(blocks, size=(RESAMPLES, blocks)) + blocks * np.arange(RESAMPLES)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)


def fit_over_seeds(x: Vector, values: Matrix, random: bool = True) -> Line:
    """The slope of ln(mean over rows) against x. Whole seeds are resampled, since axes can share a seed's data.

    The interval is the bootstrap standard error times Student's t. Percentile intervals are too narrow on few seeds.
    """
    present = np.isfinite(values)
    filled = np.where(present, values, 0.0)
    y = np.log(filled.sum(axis=0) / present.sum(axis=0))
    if len(values) == 1 or (values == values[0]).all():
        return _line(x, y, math.nan if random and len(values) == 1 else 0.0, 1)
    blocks = min(len(values), MAX_BLOCKS)
    edges, draws = np.arange(blocks) * len(values) // blocks, _resamples(blocks)
    sums, counts = np.add.reduceat(filled, edges), np.add.reduceat(present, edges, dtype=float)
    slopes, weights = np.zeros(RESAMPLES), _weights(x)
    with np.errstate(all="ignore"):  # a resample with a mean of zero leaves no interval
        for first in range(0, x.size, 1000):
            span = slice(first, first + 1000)
            slopes += (np.log(draws @ sums[:, span] / (draws @ counts[:, span])) * weights[span]).sum(axis=1)
        # Rounded, so that the table's bytes do not depend on how BLAS orders its sums.
        variance = float(f"{slopes.var(ddof=1) * blocks / (blocks - 1):.6g}")
    return _line(x, y, variance, blocks - 1)


def fit_independent(x: Vector, means: Vector, errors: Vector, counts: Vector) -> Line:
    """The same slope for measurements that share no seeds.

    With repeats at every x, the interval comes from their scatter; otherwise from the scatter about the line.
    """
    y, weights = np.log(means), _weights(x)
    if counts.min() > 1:
        shares = (weights * errors / means) ** 2
        freedom = shares.sum() ** 2 / (shares**2 / (counts - 1)).sum() if shares.any() else 1  # Welch-Satterthwaite
        return _line(x, y, shares.sum(), freedom)
    return _line(x, y, misfit(x, y) / (x.size - 2) * (weights**2).sum() if x.size > 2 else math.nan, x.size - 2)
