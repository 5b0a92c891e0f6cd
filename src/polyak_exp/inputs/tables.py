"""Tables as people and spreadsheets save them. This finds the layout; csv, pandas and scikit-learn do the parsing."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from polyak_exp.errors import InputError, suggest
from polyak_exp.inputs.cells import decimal_mark, is_number, parse_cell
from polyak_exp.inputs.text import fold, read_text

MAX_BYTES = 2_000_000_000
MAX_CELLS = 500_000_000
SAMPLE_ROWS = 200
SEPARATORS = "\t;|, "  # in order of preference, since a comma or a space can also sit inside a number
COMMENT = re.compile(r"(?m)^#[# ]([^\r\n]*)")
TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
Rows = list[tuple[int, list[str]]]  # each with its line number


@dataclass
class Table:
    """Columns by name. The frame's index holds line numbers, for messages."""

    path: Path
    frame: pd.DataFrame
    names: list[str]  # empty for a column without a heading, such as a saved row index
    decimal: str | None = None
    target: str | None = None  # where the format itself has one

    def position(self, name: str) -> int:
        matches = [index for index, known in enumerate(self.names) if known == name]
        matches = matches or [index for index, known in enumerate(self.names) if fold(known) == fold(name)]
        if len(matches) > 1:
            raise InputError(f"{self.path}: {len(matches)} columns are named '{name}'")
        if not matches:
            raise InputError(f"{self.path}: no column is named '{name}'; {suggest(name, filter(None, self.names))}")
        return matches[0]

    def _refuse(self, line: object, name: str, problem: str) -> NoReturn:
        raise InputError(f"{self.path}: row {line}, column '{name}': {problem}")

    def _filled(self, name: str) -> pd.Series:
        column = self.frame[self.position(name)]
        if (empty := column.isna()).any():
            self._refuse(empty.idxmax(), name, "the cell is empty")
        return column

    def numbers(self, name: str) -> np.ndarray:
        """A column of finite numbers."""
        column = self._filled(name)
        if not pd.api.types.is_numeric_dtype(column):
            column = column.astype(str)
            cells = column.unique().tolist()
            mark = self.decimal or decimal_mark(cells)
            values = {cell: parse_cell(cell, mark or ".") for cell in cells}
            for cell, value in values.items():
                if value is None:
                    self._refuse((column == cell).idxmax(), name, f"'{cell}' is not a number")
                if not mark and value != parse_cell(cell, ","):
                    problem = (
                        f"'{cell}' could have a decimal mark or a thousands separator; set `decimal` to '.' or ','"
                    )
                    self._refuse((column == cell).idxmax(), name, problem)
            column = column.map(values)
        numbers = column.to_numpy(np.float64)
        if not (finite := np.isfinite(numbers)).all():
            self._refuse(column.index[finite.argmin()], name, "the number is not finite")
        return numbers

    def class_key(self, label: object) -> str:
        """What spellings of one class share: 1, +1 and 1.0, or Yes and yes."""
        number = parse_cell(str(label), self.decimal or ".")
        return fold(label) if number is None else repr(number + 0.0).removesuffix(".0")

    def classes(self, name: str) -> tuple[np.ndarray, dict[str, str]]:
        """Each row's class as an index, and the classes in that order, from key to first spelling."""
        codes, spellings = pd.factorize(self._filled(name))
        keys = [
            self.class_key(str(label).replace(".", self.decimal or ".") if isinstance(label, float) else label)
            for label in spellings
        ]
        shown: dict[str, str] = {}
        for key, label in zip(keys, spellings, strict=True):
            shown.setdefault(key, label.strip() if isinstance(label, str) else key)
        order = {key: index for index, key in enumerate(shown)}
        return np.array([order[key] for key in keys])[codes], shown


def _sample(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return list(itertools.islice(((line, row) for line, row in rows if any(row)), SAMPLE_ROWS))


def _width(rows: Rows) -> tuple[int, int]:
    """The usual number of cells in a row, and how many rows have it."""
    return max(Counter(len(row) for _, row in rows).items(), key=lambda item: item[::-1], default=(0, 0))


def _separator(head: str) -> str:
    if declared := re.match(r"sep=(.)\r?\n", head):
        return declared[1]
    shapes = {separator: _width(_sample(head, separator)) for separator in SEPARATORS}
    rows = len(_sample(head, "\t"))
    # A tab never splits a single column; the others must split most rows alike.
    scores = {key: count if width > 1 and 2 * count > rows - 4 else 0 for key, (width, count) in shapes.items()}
    if any(scores[separator] for separator in SEPARATORS[:-1]):
        scores[" "] = 0
    return max(SEPARATORS, key=lambda separator: scores[separator])


def _header(path: Path, rows: Rows, wanted: Sequence[str]) -> tuple[int, list[str]]:
    """The line that the data follows, and the column names. Rows above the header are titles."""
    width = _width(rows)[0]
    if wanted:
        for line, row in rows:
            if set(map(fold, wanted)) <= set(map(fold, row)) and not all(map(is_number, row)):
                return line, row
    filled = max(sum(map(bool, row)) for _, row in rows if len(row) == width)
    # A saved index leaves the first heading empty.
    full = (
        index for index, (_, row) in enumerate(rows) if sum(map(bool, row[1:])) >= filled - 1 and any(row[-filled:])
    )
    index = next(full)
    while (
        width == 1
        and index + 1 < len(rows)
        and not is_number(rows[index + 1][1][0])
        and rows[index + 1][0] > rows[index][0] + 1
    ):
        index += 1  # in a single column, only a blank row sets a title apart
    line, row = rows[index]
    if not any(map(is_number, row)) or [cell for cell in row if cell] == [str(k) for k in range(sum(map(bool, row)))]:
        return line, row
    if index > 0:
        raise InputError(
            f"{path}: row {line} has {len(row)} cells, but no header row above it names as many. "
            "Add one; or, if this is one column with decimal commas, set `decimal` to ','"
        )
    return line - 1, [str(number + 1) for number in range(len(row))]


def _read_delimited(path: Path, text: str, wanted: Sequence[str], decimal: str | None) -> Table:
    # Comments are blanked, so that rows keep their numbers. "#N/A" and "#1" are cells, not comments.
    comments = COMMENT.findall(text, 0, 2_000_000)
    text = COMMENT.sub("", text) if "#" in text else text
    head = text[:2_000_000]
    separator = _separator(head)
    if separator == "," == decimal and '"' not in head:
        separator = "\t"
    rows = _sample(head, separator)
    if not rows:
        raise InputError(f"{path}: the file has no rows")
    skip, names = _header(path, rows, wanted)
    if skip < rows[0][0]:  # NumPy saves its header as a comment
        names = next((row for _, row in _sample("\n".join(comments), separator)[-1:] if len(row) == len(names)), names)
    body = [row for line, row in rows if line > skip]
    if not body:
        raise InputError(f"{path}: the file has a header but no rows of data")
    decimal = decimal or decimal_mark(cell for row in body for cell in row[:50])
    sure = decimal is not None or separator in ", "
    names += [""] * (max(map(len, body)) - len(names))
    frame = pd.read_csv(
        io.StringIO(text, newline=None),
        sep=separator,
        header=None,
        names=range(len(names)),
        skiprows=skip,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        decimal=decimal or ".",
        dtype=None if sure else str,
    )
    frame.index += skip + 1
    frame = frame.dropna(how="all")
    for position, cell in frame.iloc[-1].items():
        if fold(cell).rstrip(":") in TOTALS and (frame[position] == cell).sum() == 1:
            raise InputError(f"{path}: row {frame.index[-1]} looks like a summary ('{cell}') and not data; remove it")
    for position, name in enumerate(names[1:], 1):
        if not name and (extra := frame[position].notna()).any():
            raise InputError(f"{path}: row {extra.idxmax()} has a value in column {position + 1}, which has no heading")
    return Table(path, frame, names, decimal)


def _read_libsvm(path: Path, text: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    # Columns keep the file's own indices as their names, whether those start at 0 or at 1.
    features, labels = load_svmlight_file(io.BytesIO(text.replace("\r", "\n").encode()), zero_based=True)
    first = 0 if re.search(r"\s0:", re.sub("#.*", "", text)) else 1
    if features.shape[0] * features.shape[1] > MAX_CELLS:
        raise InputError(f"{path}: more than the limit of {MAX_CELLS:,} cells once zeros are filled in")
    frame = pd.DataFrame(np.column_stack([features[:, first:].toarray(), labels]))
    frame.index += 1
    return Table(path, frame, [*map(str, range(first, features.shape[1])), "label"], ".", target="label")


def read_table(path: Path, wanted: Sequence[str] = (), decimal: str | None = None) -> Table:
    """Read a CSV or LIBSVM file. `wanted` names columns that must exist, which helps to find the header."""
    text = read_text(path, MAX_BYTES)
    try:
        if re.search(r"(?m)^[+-]?[\d.]+([ \t]+(qid|\d+):[-+.\deE]+)+[ \t]*(#.*)?\r?$", text[:2_000_000]):
            return _read_libsvm(path, text)
        return _read_delimited(path, text, wanted, decimal)
    except (ValueError, OverflowError, csv.Error) as error:
        raise InputError(f"{path}: {str(error).strip()}") from None
