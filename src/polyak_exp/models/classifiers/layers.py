"""From θ to a tile's margins, and from their weights back to the gradient.

Those of sparse rows and of networks are kernels `(table, tile, vector)`, so that only their own models compile them.
"""

from typing import NamedTuple

import numpy as np

from polyak_exp.compiled.jit import Matrix, Tiles, Vector, address, borrow, call, compiled, vector_at
from polyak_exp.compiled.sparse import Sparse, add_row, row_dot
from polyak_exp.compiled.tiles import accumulate, project
from polyak_exp.compiled.vectors import assign, descend, fill, long_dot
from polyak_exp.models.classifiers.activations import activate


class Training(NamedTuple):
    tiles: Tiles  # y·x for a linear model, x for a network. Padding repeats the last row with a count of 0
    labels: Matrix
    counts: Matrix
    signs: Vector  # a network's output weights; empty for a linear model
    slopes: Matrix  # a network's σ′, one row a neuron
    work: Matrix  # its first row holds a tile's margins, and then their weights
    rows: int
    total: float  # of the counts
    single: int  # whether every row counts once
    scale: float
    loss: int
    degree: float
    sparse: int  # the address of a lent Sparse, whose rows stand in for the tiles; or 0
    parameters: int
    forward: int  # the addresses of the two kernels, or 0 for a linear model on tiles
    backward: int
    activation: int
    linear: float
    bend: float
    gain: float  # multiplies the adaptive gradients


@compiled(vectorized=True)
def sparse_forward(table: int, tile: int, point: int) -> float:
    data = borrow(table, Training)
    rows, labels, margins = borrow(data.sparse, Sparse), data.labels[tile], data.work[0]
    theta = vector_at(point, data.parameters)
    offset = long_dot(rows.shift, theta)
    for index in range(margins.size):
        margins[index] = labels[index] * (
            row_dot(rows, min(tile * margins.size + index, data.rows - 1), theta) + offset
        )
    return 0.0


@compiled(vectorized=True)
def sparse_backward(table: int, tile: int, slope: int) -> float:
    data = borrow(table, Training)
    rows, weights, gradient, total = borrow(data.sparse, Sparse), data.work[0], vector_at(slope, data.parameters), 0.0
    for index in range(min(weights.size, data.rows - tile * weights.size)):
        signed = weights[index] * data.labels[tile, index]
        add_row(rows, tile * weights.size + index, signed, gradient)
        total += signed
    descend(gradient[: rows.shift.size], -total, rows.shift)
    return 0.0


@compiled(vectorized=True)
def network_forward(table: int, tile: int, point: int) -> float:
    data = borrow(table, Training)
    theta, margins = vector_at(point, data.parameters), data.work[0]
    dimension, hidden, labels = data.tiles.shape[1], data.work[1], data.labels[tile]
    fill(margins, 0.0)
    for neuron in range(data.signs.size):
        project(data.tiles[tile], theta[neuron * dimension :], data.scale, hidden)
        activate(data.activation, data.linear, data.bend, hidden, data.slopes[neuron])
        weight = data.signs[neuron] / data.signs.size
        for index in range(margins.size):
            margins[index] += weight * labels[index] * hidden[index]
    return 0.0


@compiled(vectorized=True)
def network_backward(table: int, tile: int, slope: int) -> float:
    data = borrow(table, Training)
    gradient, weights = vector_at(slope, data.parameters), data.work[0]
    dimension, chained, labels = data.tiles.shape[1], data.work[1], data.labels[tile]
    for neuron in range(data.signs.size):
        slopes, weight = data.slopes[neuron], data.signs[neuron] / data.signs.size
        for index in range(weights.size):
            chained[index] = weight * labels[index] * slopes[index] * weights[index]
        accumulate(data.tiles[tile], chained, gradient[neuron * dimension :])
    return 0.0


@compiled(vectorized=True)
def forward(table: int, tile: int, theta: Vector) -> float:
    """Fill in a tile's margins and return the least."""
    data = borrow(table, Training)
    margins = data.work[0]
    if data.forward:
        call(data.forward, table, tile, address(theta))
    else:
        project(data.tiles[tile], theta, data.scale, margins)
    # Only the integer minimum vectorizes; flipping the lower bits of negative floats makes them sort as integers.
    least = np.int64(0x7FFFFFFFFFFFFFFF)
    for index in range(margins.size):
        bits = np.float64(margins[index]).view(np.int64)
        least = min(least, bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF))
    return np.int64(least ^ ((least >> 63) & 0x7FFFFFFFFFFFFFFF)).view(np.float64)


@compiled(vectorized=True)
def backward(table: int, tile: int, weights: Vector, gradient: Vector) -> None:
    """Add Σ weight·∇margin, without the rows' scale, for the tile that `forward` saw last."""
    data = borrow(table, Training)
    if not data.backward:
        accumulate(data.tiles[tile], weights, gradient)
        return
    if address(weights) != address(data.work):
        assign(data.work[0], weights)
    call(data.backward, table, tile, address(gradient))
