"""LIBSVM files: a label, then index:value pairs. scikit-learn does the parsing."""

import io
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyak_exp.inputs.tables import MAX_CELLS, Hints, Table, check_size

SAMPLE_LINES = 200
MOST_FILLED = 0.1  # above this share, dense rows are as fast
LINE = re.compile(r"[+-]?[\d.]++(?:[eE][+-]?\d++)?(?:[ \t]++(?:qid|\d++):[^\s:,;|]++)*+")
TIMES_OF_DAY = re.compile(r"\S+(?:\t+\d\d?:[0-5]\d)+")
DATA_LINE = re.compile(r"(?m)^[ \t]*+[^#\s]")


def _sample(head: str) -> list[str]:
    lines = (line[0].partition("#")[0].strip() for line in re.finditer(".+", head))
    return list(itertools.islice(filter(None, lines), SAMPLE_LINES))


def is_libsvm(head: str) -> bool:
    lines = _sample(head)
    if not lines or not LINE.fullmatch(lines[0]):
        return False
    return any(":" in line and LINE.fullmatch(line) and not TIMES_OF_DAY.fullmatch(line) for line in lines)


@dataclass
class SparseTable(Table):
    """Its numbers are all finite. The frame has only the first column and the labels, which are the last."""

    matrix: Any = None

    def complete(self, positions: Sequence[int], drop: bool, marks: Collection[str] = ()) -> Table:
        return self

    def numbers(self, positions: Sequence[int]) -> Any:
        if list(positions) == [self.matrix.shape[1]]:
            return self.frame[list(positions)].to_numpy(copy=True)
        rows = self.matrix if len(self.frame) == self.matrix.shape[0] else self.matrix[self.frame.index.to_numpy() - 1]
        return rows if list(positions) == list(range(rows.shape[1])) else rows[:, positions]


def read_libsvm(path: Path, text: str, head: str, hints: Hints) -> Table:
    if hints.decimal == ",":
        raise ValueError("a LIBSVM file has decimal points, so `decimal` cannot be ','")
    # The first lines bound the width from below, which refuses most oversized files before they are parsed.
    width = max(map(int, re.findall(r"\s(\d+):", " ".join(_sample(head)))), default=0)
    check_size(sum(1 for _ in DATA_LINE.finditer(text)) if hints.sparse_from == np.inf else 1, width)

    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    try:
        features, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"starts as a LIBSVM file, but does not go on as one: {error}") from None
    # Columns keep the file's own indices as their names, whether those start at 0 or at 1.
    first = 0 if (features.indices == 0).any() else 1
    features, (rows, width) = features[:, first:], features.shape
    names, cells = [*map(str, range(first, width)), "label"], rows * (width - first)
    finite = np.isfinite(features.data).all() and np.isfinite(labels).all()
    if finite and hints.sparse_from <= cells and features.nnz < MOST_FILLED * cells:
        check_size(1, features.shape[1])
        frame = pd.DataFrame({0: features[:, 0].toarray()[:, 0], features.shape[1]: labels}, range(1, rows + 1))
        return SparseTable(path, frame, names, hints, ".", target="label", matrix=csr_array(features))
    if not finite and cells > MAX_CELLS:
        raise ValueError("has a value that is not finite")
    check_size(*features.shape)
    frame = pd.DataFrame(np.column_stack([features.toarray(), labels]), range(1, rows + 1), copy=False)
    return Table(path, frame, names, hints, ".", target="label")
