"""The problem of a loss of z = x·θ alone, at any dimension, dense or sparse. Only the link is derived code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polyak_exp.calculus.program import BENDS, SLOPES, kernel_of, lanes
from polyak_exp.calculus.tracing import Traced, record
from polyak_exp.compiled.batch import on_first
from polyak_exp.compiled.jit import Kernel, Matrix, Vector, address, call, lend, vector_at
from polyak_exp.compiled.sparse import is_sparse, shifted, sparse_fields
from polyak_exp.compiled.strips import SIDE, strips_of
from polyak_exp.core.link_kernels import Linear, dense_kernel, sparse_kernel
from polyak_exp.core.problem import Failures, Problem
from polyak_exp.core.row_problem import RowLoss, blank_tiles, tiled

NARROW = 36  # up to this many dense columns, a whole pass is faster as a row loss
BLOCK_VALUES = 8192  # two blocks of dense rows stay in cache
BLOCK_ROWS = 192


class Link:
    """`function(z, y)`. It is traced once for each number of features."""

    def __init__(self, function: Callable[[Any, Any], Any], name: str) -> None:
        self._function, self._name, self._as_rows = function, name, dict[int, Traced]()
        self.traced = record(function, name, None, [(), ()])

    def as_row_loss(self, size: int) -> Traced:
        if size not in self._as_rows:
            self._as_rows[size] = record(
                lambda theta, x, y: self._function(x @ theta, y), self._name, size, [(size,), ()]
            )
        return self._as_rows[size]


class LinkLoss:
    def __init__(self, link: Link, features: Any, target: Vector, l2: float = 0.0) -> None:
        self._link, self._features, self._target, self._l2 = link, features, target, l2
        self._n, self._size = features.shape

    def _kernel(self, whole: bool) -> Kernel:
        """It takes a `Batch`: of all rows if it is `whole`, and otherwise of chosen ones."""
        if is_sparse(self._features):
            rows = sparse_fields(self._features)
            spans = (rows.starts[first : first + SIDE + 1] for first in range(0, self._n, SIDE))
            parts = [strips_of(starts, rows.columns, rows.values) for starts in spans] if whole else [rows]
            function, dense, shift, block = sparse_kernel, np.empty((0, self._size)), rows.shift, SIDE + 1
        else:
            function, dense, shift = dense_kernel, np.require(self._features, np.float64, ["C", "W"]), np.empty(0)
            parts, block = [], min(BLOCK_ROWS, math.ceil(BLOCK_VALUES / self._size / lanes()) * lanes())
        tiles, tables = blank_tiles(block, 2), [lend(part) for part in parts]
        tiles[:] = 0
        link = on_first(kernel_of(self._link.traced, SLOPES, tiles), block)
        sparse, target = np.array([*map(address, tables)], np.uint64), np.array(self._target, np.float64, order="C")
        fields = Linear(dense, sparse, shift, target, np.zeros(block), tiles, link.function, link.data, self._l2)
        return Kernel.of(function, fields, link, parts, tables)

    def batches(self) -> Kernel:
        return self._kernel(whole=False)

    def _matrix(self, theta: Vector) -> Matrix:
        """Xᵀ·diag(second derivatives)·X/n + l2·I."""
        rows: Any = shifted(self._features) if is_sparse(self._features) else self._features
        tiles = tiled([(rows @ theta)[:, None], self._target[:, None]])
        link = on_first(kernel_of(self._link.traced, BENDS, tiles), self._n)
        call(link.function, link.data, 0, 0)
        bends = tiles[:, 0].ravel()[: self._n] / self._n
        if is_sparse(rows):
            cross = np.outer(rows.matrix.T @ bends + bends.sum() / 2 * rows.shift, rows.shift)
            matrix = (rows.matrix.T @ rows.matrix.multiply(bends[:, None])).toarray() + cross + cross.T
        else:
            matrix = rows.T @ (rows * bends[:, None])
        return (matrix + matrix.T) / 2 + self._l2 * np.eye(self._size)

    def hessian(self, failures: Failures) -> Kernel:
        size = self._size

        def kernel(_: int, point: int, result: int) -> float:
            with np.errstate(all="ignore"):
                vector_at(result, size * size)[:] = self._matrix(vector_at(point, size)).ravel()
            return 0.0

        return failures.kernel(kernel, lambda _, result: vector_at(result, size * size).fill(math.nan))

    def problem(self, **facts: Any) -> Problem:
        if self._size <= NARROW and not is_sparse(self._features):
            traced = self._link.as_row_loss(self._size)
            return RowLoss(traced, [self._features, self._target], self._l2).problem(**facts)
        whole, failures = on_first(self._kernel(whole=True), self._n), Failures()
        return Problem(
            whole, self._size, hessian=lambda: self.hessian(failures), ridge=self._l2, failures=failures, **facts
        )
