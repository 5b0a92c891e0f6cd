"""Turning a mixture's sample into the flipped rows u, and the derived code that passes over them."""

import functools
import math
from typing import Any

import numpy as np

from polyak_exp.calculus.program import GRADIENT, code_of, kernel_of
from polyak_exp.calculus.tracing import Traced, record
from polyak_exp.compiled.batch import on_first
from polyak_exp.compiled.jit import Kernel, Matrix, Tiles, Vector, compiled
from polyak_exp.compiled.tiles import aligned, place
from polyak_exp.compiled.vectors import fill, rescale
from polyak_exp.core.link_problem import NARROW, Link, LinkLoss
from polyak_exp.core.row_problem import blank_tiles
from polyak_exp.math import logcosh, softplus

BLOCK = 256  # rows, which stay in the first cache from their first reading to their last


@compiled(vectorized=True)
def _summarize(
    columns: Matrix, first: int, target: Vector, centre: Vector, factors: Vector, spare: Matrix, drift: Vector
) -> tuple[float, float]:
    """Flip a block of rows to the centre's side. An empty target means the Gaussian mixture.

    It sets u = factor·x, adds to the drift, and returns the sum of squared residuals and the largest ‖u‖².
    """
    work, lengths = spare[0][: factors.size], spare[1][: factors.size]
    fill(work, 0.0)
    fill(lengths, 0.0)
    for variable in range(centre.size):
        column, weight = columns[variable][first:], centre[variable]
        for index in range(work.size):
            work[index] += column[index] * weight
            lengths[index] += column[index] * column[index]
    squares = 0.0
    if target.size:
        for index in range(work.size):
            factors[index] = math.copysign(target[index], work[index])
            work[index] = _difference(factors[index], work[index])
            squares += work[index] * work[index]
    else:
        for index in range(work.size):
            factors[index] = math.copysign(1.0, work[index])
    for variable in range(centre.size):
        column, total, weight = columns[variable][first:], 0.0, centre[variable]
        if target.size:
            for index in range(work.size):
                total += work[index] * column[index]
        else:
            for index in range(work.size):
                residual = _difference(factors[index] * column[index], weight)
                total += residual
                squares += residual * residual
        drift[variable] += total
    # Non-negative floats sort as their bits do, and only the integer maximum vectorizes.
    largest = np.int64(0)
    for index in range(work.size):
        largest = max(largest, np.float64(factors[index] * factors[index] * lengths[index]).view(np.int64))
    return squares, np.int64(largest).view(np.float64)


@compiled(fused=True)
def _difference(first: float, second: float) -> float:
    """A subtraction that the vectorized caller cannot move outside its sum, where it would cancel."""
    return first - second


@compiled
def store(
    tiles: Tiles, first: int, columns: Matrix, target: Vector, centre: Vector, scale: float, sums: Vector, work: Matrix
) -> None:
    """Put a chunk's scale·u at row `first`. `sums` gathers the drift, the squared residuals and the largest ‖u‖²."""
    for start in range(0, columns.shape[1], BLOCK):
        count = min(BLOCK, columns.shape[1] - start)
        factors = work[0][:count]
        squares, longest = _summarize(columns, start, target[start:], centre, factors, work[1:], sums)
        sums[-2], sums[-1] = sums[-2] + squares, max(sums[-1], longest)
        rescale(factors, scale)
        place(tiles, first + start, 0, columns.T[start : start + count], factors)


def room_for(n: int, dimension: int) -> Tiles:
    """Wide rows lie one after another, which is a tile of one lane each."""
    return blank_tiles(n, dimension) if dimension <= NARROW else aligned(n, dimension, 1)


@functools.cache
def _link(function: Any) -> Link:
    return Link(lambda z, _: function(z), "mixture")


@functools.cache
def _narrow(function: Any, dimension: int) -> Traced:
    return record(lambda theta, u: function(u @ theta), "mixture", dimension, [(dimension,)])


def passes(tiles: Tiles, n: int) -> list[Kernel]:
    """For the means of softplus(u·θ) and of log cosh(u·θ)."""
    if tiles.shape[1] <= NARROW:
        far = on_first(kernel_of(_narrow(softplus, tiles.shape[1]), GRADIENT, tiles), n)
        # Neither has numbers of its own, so they can share their data.
        return [far, Kernel(code_of(_narrow(logcosh, tiles.shape[1]).recording, GRADIENT), *far[1:])]
    losses = (LinkLoss(_link(function), tiles[:, :, 0], np.zeros(len(tiles))) for function in (softplus, logcosh))
    return [loss.problem().kernel for loss in losses]
