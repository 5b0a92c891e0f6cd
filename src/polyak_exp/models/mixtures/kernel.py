"""The loss of both mixtures: a constant + θᵀAθ/2 − mean log cosh(u·θ).

With a strong signal those terms are huge and cancel. So each u is flipped to the side of a centre c, and with
δ = θ − c the same loss is computed as  level − drift·δ + δᵀAδ/2 − mean ln(1 + exp(−2u·θ)),  whose terms are small.
"""

import math
from typing import NamedTuple

from polyak_exp.compiled.jit import Indices, Matrix, Tiles, Vector, address, borrow, call, compiled, vector_at
from polyak_exp.compiled.vectors import assign, dot, fill, norm, rescale
from polyak_exp.models.mixtures import series
from polyak_exp.models.moments import polynomial

TINY = 0.01  # up to this |u·θ|, the form about the centre would lose the gradient's relative accuracy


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
    softplus: int  # the kernels of the means of softplus(u·θ) and of log cosh(u·θ)
    softplus_table: int
    logcosh: int
    logcosh_table: int


@compiled
def _series_applies(table: int, length: float) -> bool:
    """This depends on θ and the data alone, so that a run's numbers do not depend on the runs before it."""
    data = borrow(table, Mixture)
    if not data.series or not 0 < length * data.largest < 1.5:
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
def mixture_kernel(table: int, point: int, slope: int) -> float:
    data = borrow(table, Mixture)
    theta, gradient = vector_at(point, data.centre.size), vector_at(slope, data.centre.size)
    length, sign, shift = norm(theta), 1.0, 0.0
    fill(gradient, 0.0)
    if _series_applies(table, length):
        loss = data.origin - _series_value(table, theta, gradient)
    elif length * data.largest <= TINY:
        loss = data.origin - (call(data.logcosh, data.logcosh_table, point, slope) if length > 0 else 0.0)
    else:
        sign, shift = -1.0 if dot(theta, data.centre) < 0 else 1.0, 1.0
        assign(data.offset, theta)
        rescale(data.offset, -2 * sign)
        loss = data.level - call(data.softplus, data.softplus_table, address(data.offset), slope)
        rescale(gradient, -2.0)
    for index in range(theta.size):
        data.offset[index] = sign * theta[index] - shift * data.centre[index]
    for index in range(theta.size):
        is_scalar = data.curvature.shape[0] == 1
        pull = data.curvature[0, 0] * data.offset[index] if is_scalar else dot(data.curvature[index], data.offset)
        loss += (pull / 2 - shift * data.drift[index]) * data.offset[index]
        gradient[index] = sign * (pull - shift * data.drift[index] - gradient[index])
    return loss
