"""Passes for a loss of z = x·θ alone. They take a block of rows at a time: project, link, add to the gradient."""

from typing import Any, NamedTuple

import numpy as np

from polyak_exp.compiled.batch import BATCH
from polyak_exp.compiled.jit import (
    Matrix,
    Tiles,
    Vector,
    Words,
    address,
    borrow,
    call,
    compiled,
    integers_at,
    record_at,
    vector_at,
)
from polyak_exp.compiled.sparse import Sparse, add_row, row_dot
from polyak_exp.compiled.strips import SIDE, Strips, add_projections, add_rows
from polyak_exp.compiled.vectors import descend, fill, long_dot


class Linear(NamedTuple):
    dense: Matrix  # with no rows if they are sparse
    sparse: Words  # the address of a lent Sparse, or those of a lent Strips for each block
    shift: Vector  # of sparse rows; empty if it is zero
    target: Vector
    weights: Vector  # a block's z, and then its rows' weights in the gradient
    tiles: Tiles  # of z and y, for the link
    link: int  # its code and its Batch
    link_batch: int
    l2: float


@compiled
def _row(chosen: int, place: int) -> int:
    return integers_at(chosen, place + 1)[place] if chosen else place


@compiled
def _four(dense: Matrix, chosen: int, first: int, apart: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Rows that are far apart, so that each of the four goes on through memory in order."""
    a, b = dense[_row(chosen, first)], dense[_row(chosen, first + apart)]
    return a, b, dense[_row(chosen, first + 2 * apart)], dense[_row(chosen, first + 3 * apart)]


@compiled(vectorized=True)
def _project_and_add(rows: Any, theta: Vector, earlier: Any, weights: Vector, gradient: Vector) -> Any:
    """Four rows come from memory while four earlier ones, which are in cache, go into the gradient."""
    (a, b, c, d), (e, f, g, h) = rows, earlier
    p, q, r, s = weights[0], weights[1], weights[2], weights[3]
    first = second = third = fourth = 0.0
    for index in range(theta.size):
        first, second = first + a[index] * theta[index], second + b[index] * theta[index]
        third, fourth = third + c[index] * theta[index], fourth + d[index] * theta[index]
        gradient[index] += p * e[index] + q * f[index] + r * g[index] + s * h[index]
    return first, second, third, fourth


@compiled
def _cell(index: int, lanes: int) -> int:
    """Where a block's row has its z in the link's tiles. Its y is `lanes` further on."""
    return 2 * index - (index & (lanes - 1))


@compiled
def _apply_link(data: Linear, values: Vector, chosen: int, first: int, n: int) -> float:
    """Turn the z of some of n rows into their weights, and return their share of the loss."""
    cells, lanes = vector_at(address(data.tiles), data.tiles.size), data.tiles.shape[2]
    for index in range(values.size):
        cell = _cell(index, lanes)
        cells[np.uint64(cell)] = values[index]
        cells[np.uint64(cell + lanes)] = data.target[np.uint64(_row(chosen, first + index))]
    record_at(data.link_batch, BATCH).size = values.size
    loss = call(data.link, data.link_batch, 0, 0)
    for index in range(values.size):
        values[index] = cells[np.uint64(_cell(index, lanes))] * (1 / n)
    return loss * (values.size / n)


@compiled(vectorized=True)
def _add_ridge(l2: float, theta: Vector, gradient: Vector) -> float:
    """Add l2·θ to the gradient, and return l2·‖θ‖²/2."""
    square = 0.0
    for index in range(theta.size if l2 else 0):
        gradient[index] += l2 * theta[index]
        square += theta[index] * theta[index]
    return l2 * square / 2


@compiled
def dense_kernel(request: int, point: int, slope: int) -> float:
    """A block joins the gradient while the next is projected."""
    batch = record_at(request, BATCH)
    data, chosen, n = borrow(batch.data, Linear), batch.rows, batch.size
    size, block = data.dense.shape[1], data.weights.size
    theta, gradient, values = vector_at(point, size), vector_at(slope, size), data.weights
    fill(gradient, 0.0)
    first, waiting, loss = 0, 0, 0.0
    while first < n or waiting:
        count = max(0, min(block, n - first))
        quarter = min(count, waiting) // 4
        for index in range(quarter):
            rows = _four(data.dense, chosen, first + index, quarter)
            earlier = _four(data.dense, chosen, first - block + index, quarter)
            sums = _project_and_add(rows, theta, earlier, values[index::quarter], gradient)
            for place in range(4):
                values[index + place * quarter] = sums[place]
        for index in range(4 * quarter, max(count, waiting)):
            if index < waiting:
                descend(gradient, -values[index], data.dense[_row(chosen, first - block + index)])
            if index < count:
                values[index] = long_dot(data.dense[_row(chosen, first + index)], theta)
        if count:
            loss += _apply_link(data, values[:count], chosen, first, n)
        first, waiting = first + block, count
    return loss + _add_ridge(data.l2, theta, gradient)


@compiled(vectorized=True)
def _total(values: Vector) -> float:
    total = 0.0
    for index in range(values.size):
        total += values[index]
    return total


@compiled
def sparse_kernel(request: int, point: int, slope: int) -> float:
    """Chosen rows are read one by one, and all rows in strips."""
    batch = record_at(request, BATCH)
    data, chosen, n = borrow(batch.data, Linear), batch.rows, batch.size
    theta, gradient = vector_at(point, data.dense.shape[1]), vector_at(slope, data.dense.shape[1])
    offset, loss, weight = long_dot(data.shift, theta), 0.0, 0.0
    fill(gradient, 0.0)
    for first in range(0, n, SIDE):
        values, table = data.weights[: min(SIDE, n - first)], int(data.sparse[0 if chosen else first // SIDE])
        fill(values, offset)
        if chosen:
            for index in range(values.size):
                values[index] += row_dot(borrow(table, Sparse), _row(chosen, first + index), theta)
        else:
            add_projections(borrow(table, Strips), theta, data.weights)
        loss += _apply_link(data, values, chosen, first, n)
        weight += _total(values)
        if chosen:
            for index in range(values.size):
                add_row(borrow(table, Sparse), _row(chosen, first + index), values[index], gradient)
        else:
            data.weights[SIDE] = 0.0
            add_rows(borrow(table, Strips), data.weights, gradient)
    descend(gradient[: data.shift.size], -weight, data.shift)
    return loss + _add_ridge(data.l2, theta, gradient)
