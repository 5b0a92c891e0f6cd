"""The problem of a loss that is written for one row. Rows lie in tiles, which the derived code passes over."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polyak_exp.calculus.program import CHOSEN, CURVATURE, GRADIENT, direction_of, kernel_of, lanes
from polyak_exp.calculus.tracing import Traced, with_ridge
from polyak_exp.compiled.batch import on_first
from polyak_exp.compiled.jit import Kernel, Matrix, Tiles, Vector, address, borrow, call, compiled, vector_at
from polyak_exp.compiled.tiles import aligned, place
from polyak_exp.compiled.vectors import fill
from polyak_exp.core.problem import Problem

CHUNK_VALUES = 2**17  # laid out at a time, so that an array which has to be converted is never held twice


class Products(NamedTuple):
    """A kernel of the Hessian times `direction`."""

    code: int
    data: int
    direction: Vector


@compiled
def _hessian_kernel(table: int, point: int, result: int) -> float:
    products = borrow(table, Products)
    size = products.direction.size
    matrix = vector_at(result, size * size)
    for row in range(size):
        fill(products.direction, 0.0)
        products.direction[row] = 1.0
        call(products.code, products.data, point, address(matrix[row * size :]))
        for column in range(row):
            matrix[column * size + row] = matrix[row * size + column]
    return 0.0


def blank_tiles(n: int, columns: int) -> Tiles:
    """Room for n rows. What the derived code makes of the last tile's spare lanes is left out."""
    tiles = aligned(-(-n // lanes()), columns, lanes())
    tiles[-1] = 0
    return tiles


def tiled(parts: Sequence[Matrix]) -> Tiles:
    tiles, start = blank_tiles(len(parts[0]), sum(part.shape[1] for part in parts)), 0
    count = lanes() * math.ceil(CHUNK_VALUES / tiles[0].size)
    for part in parts:
        for first in range(0, len(part), count):
            place(tiles, first, start, np.require(part[first : first + count], np.float64, ["C", "W"]), np.empty(0))
        start += part.shape[1]
    return tiles


class RowLoss:
    """A traced loss of θ and a row, on arrays that have the rows along their first axis."""

    def __init__(self, traced: Traced, arrays: Sequence[np.ndarray], l2: float = 0.0) -> None:
        chooses = any(step[0] == "where" for step in traced.recording.steps)
        if chooses and not all(np.isfinite(array).all() for array in arrays):
            traced = traced._replace(recording=traced.recording._replace(finite=False))
        self._traced, self._l2 = with_ridge(traced, l2) if l2 else traced, l2
        self._parts = [array.reshape(len(array), math.prod(array.shape[1:])) for array in arrays]
        self._n, self._size = len(arrays[0]), traced.recording.parameters

    def batches(self) -> Kernel:
        rows = self._parts[0] if len(self._parts) == 1 else np.hstack(self._parts)
        return kernel_of(self._traced, CHOSEN, np.require(rows, np.float64, ["C", "W"]))

    def _hessian(self, tiles: Tiles) -> Kernel:
        kernel = kernel_of(self._traced, CURVATURE, tiles)
        whole = on_first(kernel, self._n)
        return Kernel.of(_hessian_kernel, Products(*whole[:2], direction_of(kernel, self._size)), whole)

    def problem(self, **facts: Any) -> Problem:
        tiles = tiled(self._parts)
        kernel = on_first(kernel_of(self._traced, GRADIENT, tiles), self._n)
        return Problem(kernel, self._size, hessian=lambda: self._hessian(tiles), ridge=self._l2, **facts)
