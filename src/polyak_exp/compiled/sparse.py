"""Sparse rows. Centring would fill them in, so each also has a dense `shift` added, which is stored once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polyak_exp.compiled.jit import Matrix, Positions, Vector, compiled

CHUNK = 2**17  # entries that are worked on at a time, since temporaries for all would outweigh the data


@dataclass(frozen=True, eq=False)
class ShiftedRows:
    """The rows of a SciPy CSR `matrix`, each plus `shift`."""

    matrix: Any
    shift: Vector
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __getitem__(self, rows: Any) -> "ShiftedRows":
        return ShiftedRows(self.matrix[rows], self.shift)

    def __matmul__(self, theta: Vector) -> Vector:
        return self.matrix @ theta + self.shift @ theta

    def toarray(self) -> Matrix:
        return self.matrix.toarray() + self.shift


def is_sparse(features: Any) -> bool:
    return hasattr(features, "toarray")


def shifted(features: Any) -> ShiftedRows:
    if isinstance(features, ShiftedRows):
        return features
    return ShiftedRows(features.tocsr(), np.zeros(features.shape[1]))


def mean_squares(features: Any) -> Vector:
    """Of each column, dense or sparse."""
    if not is_sparse(features):
        return np.einsum("ij,ij->j", features, features) / len(features)
    rows, (n, width) = shifted(features), features.shape
    stored, counts, shift, chunk = np.zeros(width), np.zeros(width), rows.shift, max(CHUNK, width)
    for first in range(0, rows.matrix.nnz, chunk):
        columns, values = rows.matrix.indices[first : first + chunk], rows.matrix.data[first : first + chunk]
        stored += np.bincount(columns, (values + shift[columns]) ** 2, width)
        counts += np.bincount(columns, minlength=width)
    return (stored + (n - counts) * shift**2) / n


def longest_square(features: Any) -> float:
    """The greatest squared length of a row, dense or sparse."""
    if not is_sparse(features):
        return float(np.einsum("ij,ij->i", features, features).max())
    matrix, shift = shifted(features).matrix, shifted(features).shift
    return float((matrix.power(2).sum(axis=1) + 2 * (matrix @ shift)).max() + shift @ shift)


class Sparse(NamedTuple):
    starts: Positions
    columns: Positions
    values: Vector
    shift: Vector  # empty if it is zero


def sparse_fields(features: Any) -> Sparse:
    rows = shifted(features)
    matrix = rows.matrix
    matrix.check_format(full_check=True)  # a column number out of range would be written to
    starts, columns = (
        np.require(part, np.int32, ["C", "W"]).view(np.uint32) for part in (matrix.indptr, matrix.indices)
    )
    shift = np.array(rows.shift if rows.shift.any() else [], np.float64)
    return Sparse(starts, columns, np.require(matrix.data, np.float64, ["C", "W"]), shift)


@compiled(fused=True)
def row_dot(rows: Sparse, row: int, theta: Vector) -> float:
    """Without the shift. Two sums, so that neither waits for the other."""
    even = odd = 0.0
    first, end = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    one, two = np.uint64(1), np.uint64(2)
    while first + one < end:
        even += rows.values[first] * theta[rows.columns[first]]
        odd += rows.values[first + one] * theta[rows.columns[first + one]]
        first += two
    if first < end:
        even += rows.values[first] * theta[rows.columns[first]]
    return even + odd


@compiled(fused=True)
def add_row(rows: Sparse, row: int, weight: float, target: Vector) -> None:
    """Without the shift."""
    for place in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        target[rows.columns[place]] += weight * rows.values[place]
