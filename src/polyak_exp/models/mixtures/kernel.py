"""The loss of both mixtures: a constant + θᵀAθ/2 − mean log cosh(u·θ).

With a strong signal those terms are huge and cancel. So each u is flipped to the side of a centre c, and with
δ = θ − c the same loss is computed as  level − drift·δ + δᵀAδ/2 − mean ln(1 + exp(−2u·θ)),  whose terms are small.
"""

import math
from typing import NamedTuple

from polyak_exp.compiled.jit import Indices, Matrix, Tiles, Vector, address, borrow, call, compiled, vector_at
from polyak_exp.compiled.vectors import dot, fill, norm, rescale
from polyak_exp.models.mixtures import series
from polyak_exp.models.moments import polynomial

TINY = 0.01  # up to this |u·θ|, the form about the centre would lose the gradient's relative accuracy
SERIES = 1.5  # and up to this one, the series may apply


class Series(NamedTuple):
    """Moments of u, gathered when a run first comes near enough to the origin to use them."""

    table: Indices
    factors: Vector
    coefficients: Vector  # NaN first until gathered
    work: Matrix
    block: Matrix
    pairs: Tiles
    products: Matrix
    reach: Vector  # of one element, NaN until computed
    terms: int


class Mixture(NamedTuple):
    tiles: Tiles  # the flipped u
    curvature: Matrix  # A, or a 1 × 1 matrix for a multiple of the identity
    centre: Vector
    drift: Vector
    offset: Vector
    level: float
    origin: float  # the loss at θ = 0
    largest: float  # max ‖u‖
    n: int
    series: int  # the address of a lent Series, or 0
    near: int  # the address of `near_origin`, which takes less time to compile by itself
    softplus: int  # the kernels of the means of softplus(u·θ) and of log cosh(u·θ)
    softplus_table: int
    logcosh: int
    logcosh_table: int


@compiled
def _series_applies(table: int, length: float) -> bool:
    """This depends on θ and the data alone, so that a run's numbers do not depend on the runs before it."""
    data = borrow(table, Mixture)
    if not data.series or not 0 < length * data.largest < SERIES:
        return False
    moments = borrow(data.series, Series)
    if math.isnan(moments.reach[0]):
        moments.reach[0] = series.reach(
            data.tiles, data.n, moments.terms, data.largest, moments.block, moments.products
        )
    return length <= moments.reach[0]


@compiled
def _series_value(table: int, theta: Vector, gradient: Vector) -> float:
    data = borrow(table, Mixture)
    moments = borrow(data.series, Series)
    coefficients = moments.coefficients
    if math.isnan(coefficients[0]):
        spare = moments.block, moments.pairs, moments.products
        series.gather_even(data.tiles, data.largest, moments.table, *spare, coefficients)
        for index in range(coefficients.size):
            coefficients[index] *= moments.factors[index] / data.n
    for index in range(theta.size):
        data.offset[index] = theta[index] * data.largest
    value = polynomial(moments.table, coefficients, data.offset, gradient, moments.work)
    rescale(gradient, data.largest)
    return value


@compiled
def near_origin(table: int, point: int, slope: int) -> float:
    """The mean of log cosh(u·θ), or NaN if θ is too long for it."""
    data = borrow(table, Mixture)
    theta, gradient = vector_at(point, data.centre.size), vector_at(slope, data.centre.size)
    length = norm(theta)
    fill(gradient, 0.0)
    if _series_applies(table, length):
        return _series_value(table, theta, gradient)
    if not length * data.largest <= TINY:
        return math.nan
    return call(data.logcosh, data.logcosh_table, point, slope) if length > 0 else 0.0


@compiled(fused=True)
def mixture_kernel(table: int, point: int, slope: int) -> float:
    data = borrow(table, Mixture)
    theta, gradient = vector_at(point, data.centre.size), vector_at(slope, data.centre.size)
    square = overlap = 0.0
    for index in range(theta.size):
        scaled, data.offset[index] = theta[index] * data.largest, -2 * theta[index]
        square, overlap = square + scaled * scaled, overlap + theta[index] * data.centre[index]
    loss, sign, shift, rate = math.nan, 1.0, 0.0, 1.0
    if square < (SERIES * SERIES if data.series else TINY * TINY):
        loss = data.origin - call(data.near, table, point, slope)
    if math.isnan(loss):
        shift, rate = 1.0, -2.0
        if overlap < 0:
            sign = -1.0
            rescale(data.offset, sign)
        loss = data.level - call(data.softplus, data.softplus_table, address(data.offset), slope)
    is_scalar = data.curvature.shape[0] == 1
    for index in range(0 if is_scalar else theta.size):
        data.offset[index] = sign * theta[index] - shift * data.centre[index]
    for index in range(theta.size):
        offset = sign * theta[index] - shift * data.centre[index]
        pull = data.curvature[0, 0] * offset if is_scalar else dot(data.curvature[index], data.offset)
        loss += (pull / 2 - shift * data.drift[index]) * offset
        gradient[index] = sign * (pull - shift * data.drift[index] - rate * gradient[index])
    return loss
