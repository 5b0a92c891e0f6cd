"""Rows stored as tiles of shape (dimension, width), so that a kernel finishes each tile while it is in cache."""

import math

import numpy as np

from polyak_exp.core.jit import Matrix, Tiles, Vector, address, compiled

LANES = 32  # a width that is a multiple of this leaves the vector loops no scalar tail
MAX_WIDTH = 512  # the mixture kernel multiplies this many factors of up to 2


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
    """The widest tile that stays in a fast cache between the forward and the backward pass."""
    return MAX_WIDTH if dimension <= 8 else 256 if dimension <= 16 else 128 if dimension <= 32 else 64


def columns_of(features: Matrix) -> Matrix:
    """The transpose, contiguous and writable, which is the one array type that the kernels are compiled for."""
    return np.require(features.T, np.float64, "CW")


@compiled(vectorized=True)
def place(tiles: Tiles, first: int, columns: Matrix, factors: Vector) -> None:
    """Store factors[i] times row i of a chunk as row `first + i`."""
    width, done = tiles.shape[2], 0
    while done < factors.size:
        tile, lane = (first + done) // width, (first + done) % width
        count = min(width - lane, factors.size - done)
        scales = factors[done : done + count]
        for column in range(columns.shape[0]):
            source, target = columns[column][done : done + count], tiles[tile, column][lane : lane + count]
            for index in range(count):
                target[index] = source[index] * scales[index]
        done += count


@compiled(vectorized=True)
def project(tile: Matrix, theta: Vector, scale: float, out: Vector) -> None:
    """out = scale·(θᵀ tile). The scale comes last, so that integer rows cancel exactly."""
    dimension = tile.shape[0]
    done = 2 - dimension % 2
    last = scale if done == dimension else 1.0
    a, b, first, second = tile[0], tile[done - 1], theta[0], theta[1] if done == 2 else 0.0
    for index in range(out.size):
        out[index] = _rounded_product(a[index] * first + b[index] * second, last)
    for column in range(done, dimension, 2):
        last = scale if column + 2 == dimension else 1.0
        a, b, first, second = tile[column], tile[column + 1], theta[column], theta[column + 1]
        for index in range(out.size):
            out[index] = _rounded_product(out[index] + a[index] * first + b[index] * second, last)


@compiled
def _rounded_product(value: float, scale: float) -> float:
    """A product that the caller can neither distribute nor fuse with a sum, so that mirrored rows cancel exactly."""
    return value * scale


@compiled(vectorized=True)
def accumulate(tile: Matrix, weights: Vector, gradient: Vector) -> None:
    """gradient += tile·weights."""
    dimension = tile.shape[0]
    for column in range(0, dimension, 2):
        other = min(column + 1, dimension - 1)
        a, b, first, second = tile[column], tile[other], 0.0, 0.0
        for index in range(weights.size):
            first += _rounded_product(a[index], weights[index])
            second += _rounded_product(b[index], weights[index])
        gradient[column] += first
        if other != column:
            gradient[other] += second
