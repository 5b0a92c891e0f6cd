"""Long tables as CSV text. They are made a column at a time, since a call for each cell would take most of the time."""

import csv
import io
from collections.abc import Iterable, Sequence
from types import NoneType
from typing import Any

import numpy as np
from pydantic_core import to_json

from polyak_exp.compiled.jit import Vector
from polyak_exp.results.folder import protect


def float_texts(values: Vector) -> list[str]:
    """Each as `repr` gives it, and NaN as nothing. `to_json` is ten times as fast, but spells exponents otherwise."""
    texts, sizes = to_json(values.tolist()).decode()[1:-1].split(","), np.abs(values)
    others = np.flatnonzero(~((sizes == 0) | ((sizes >= 1e-4) & (sizes < 1e15))))
    for place, value in zip(others.tolist(), values[others].tolist(), strict=True):
        texts[place] = repr(value) if value == value else ""
    return texts[: values.size]


def _cell_text(cell: Any) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow([protect(cell), None])  # an empty cell alone would be quoted
    return text.getvalue()[:-2]


def _column_texts(cells: Sequence[Any]) -> Iterable[str]:
    kinds = set(map(type, cells)) - {NoneType}
    if kinds <= {float, np.float64}:
        return float_texts(np.array(cells, float))
    if kinds == {int}:
        return ["" if cell is None else str(cell) for cell in cells]
    if kinds <= {str, int}:
        return map({cell: _cell_text(cell) for cell in set(cells)}.__getitem__, cells)
    return map(_cell_text, cells)


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    columns = map(_column_texts, zip(*rows, strict=True))
    return "\n".join([*map(",".join, zip(*columns, strict=True)), ""])
