"""Rows stored as tiles of shape (dimension, width), so that a kernel finishes each tile while it is in cache."""

import math

import numpy as np

from polyak_exp.compiled.jit import Matrix, Tiles, Vector, address, compiled, vector_at
from polyak_exp.compiled.vectors import fetch, fill

LANES = 32  # a width that is a multiple of this leaves the vector loops no scalar tail
MAX_WIDTH = 512
AHEAD = 2048  # bytes


def aligned(*shape: int) -> np.ndarray:
    """An empty array that starts on a cache line; a wide load that straddles two costs double."""
    size = math.prod(shape)
    block = np.empty(size + 8)
    offset = -address(block) % 64 // 8
    return block[offset : offset + size].reshape(shape)


def empty_tiles(n: int, dimension: int, widest: int = MAX_WIDTH) -> Tiles:
    """Room for n rows. The padding after the last row is zero."""
    count = -(-n // widest)
    width = n if n < LANES // 2 else -(-n // (count * LANES)) * LANES
    tiles = aligned(-(-n // width), dimension, width)
    tiles[-1] = 0
    return tiles


def width_for(dimension: int) -> int:
    """Narrow enough to stay in cache between the two passes, and wide enough to amortize the sums over lanes."""
    return MAX_WIDTH if dimension <= 8 else 256


def columns_of(features: Matrix) -> Matrix:
    """The transpose, contiguous and writable, which is the one array type that the kernels are compiled for."""
    return np.array(features.T, np.float64, order="C", copy=None if features.flags.writeable else True)


@compiled
def place(tiles: Tiles, first: int, start: int, rows: Matrix, factors: Vector) -> None:
    """Store rows, times their factors if there are any, from row `first` and column `start` on."""
    lanes, index = tiles.shape[2], 0
    tile, lane = first // lanes, first % lanes
    while index < len(rows):
        cells = vector_at(address(tiles[tile, start:]) + 8 * lane, rows.shape[1] * lanes)
        fetch(address(cells) + AHEAD, 4 * rows.shape[1])
        count = 4 if min(lanes - lane, len(rows) - index) >= 4 else 1
        if count == 4:  # written out, since a loop this short would spend its time on starting
            a, b, c, d = rows[index], rows[index + 1], rows[index + 2], rows[index + 3]
            p = q = r = s = 1.0
            if factors.size:
                p, q, r, s = factors[index], factors[index + 1], factors[index + 2], factors[index + 3]
            for column in range(rows.shape[1]):
                cell = vector_at(address(cells) + 8 * column * lanes, 4)
                cell[0], cell[1], cell[2], cell[3] = a[column] * p, b[column] * q, c[column] * r, d[column] * s
        else:
            for column in range(rows.shape[1]):
                cells[np.uint64(column * lanes)] = rows[index, column] * (factors[index] if factors.size else 1.0)
        index, lane = index + count, lane + count
        if lane == lanes:
            tile, lane = tile + 1, 0


@compiled
def _rounded_product(value: float, scale: float) -> float:
    """A product that the caller can neither distribute nor fuse with a sum, so that mirrored rows cancel exactly."""
    return value * scale


# The two passes take four columns at a time. Past the last column they repeat it, and discard its share.


@compiled(vectorized=True)
def project(tile: Matrix, theta: Vector, scale: float, out: Vector) -> None:
    """out = scale·(θᵀ tile). The scale comes last, so that integer rows cancel exactly."""
    last = tile.shape[0] - 1
    if last < 2:
        a, b, p, q = tile[0], tile[last], theta[0], theta[1] if last else 0.0
        for index in range(out.size):
            out[index] = _rounded_product(a[index] * p + b[index] * q, scale)
        return
    fill(out, 0.0)
    for first in range(0, last + 1, 4):
        a, b, c, d = tile[first], tile[min(first + 1, last)], tile[min(first + 2, last)], tile[min(first + 3, last)]
        p, q = theta[first], theta[first + 1] if first + 1 <= last else 0.0
        r, s = theta[first + 2] if first + 2 <= last else 0.0, theta[first + 3] if first + 3 <= last else 0.0
        factor = scale if first + 4 > last else 1.0
        for index in range(out.size):
            out[index] = _rounded_product(
                out[index] + a[index] * p + b[index] * q + c[index] * r + d[index] * s, factor
            )


@compiled(vectorized=True)
def accumulate(tile: Matrix, weights: Vector, gradient: Vector) -> None:
    """gradient += tile·weights."""
    last = tile.shape[0] - 1
    for first in range(0, last + 1, 4):
        a, b, c, d = tile[first], tile[min(first + 1, last)], tile[min(first + 2, last)], tile[min(first + 3, last)]
        p = q = r = s = 0.0
        if last - first < 2:
            for index in range(weights.size):
                p += _rounded_product(a[index], weights[index])
                q += _rounded_product(b[index], weights[index])
        else:
            for index in range(weights.size):
                p += a[index] * weights[index]
                q += b[index] * weights[index]
                r += c[index] * weights[index]
                s += d[index] * weights[index]
        totals = p, q, r, s
        for offset in range(min(4, last + 1 - first)):
            gradient[first + offset] += totals[offset]
