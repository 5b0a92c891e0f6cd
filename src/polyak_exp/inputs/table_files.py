"""Tables as people and spreadsheets save them. csv, pandas and scikit-learn do the parsing."""

import csv
import io
import re
from pathlib import Path

import pandas as pd

from polyak_exp.errors import InputError
from polyak_exp.inputs.cells import decimal_mark
from polyak_exp.inputs.headers import find_layout
from polyak_exp.inputs.libsvm import is_libsvm, read_libsvm
from polyak_exp.inputs.separators import Row, commonest, find_separator, head_of, merge_tabs, sample, split_comments
from polyak_exp.inputs.tables import EXACT_FLOATS, Hints, Table, check_size
from polyak_exp.inputs.text import fold, read_text

MAX_BYTES = 2_000_000_000
TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def _separator(text: str, hints: Hints) -> tuple[str, str]:
    """The separator, and the text without the line by which Excel declares one."""
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text):
        return declared[1], text[declared.end() :]
    head = head_of(text)
    separator = find_separator(head)
    if separator == "," == hints.decimal and '"' not in head:
        return (" " if re.search(r"\d +[-+\d]\d*,", head) else "\t"), text
    return separator, text


def _numbered(body: list[Row]) -> list[str]:
    """The names 1, 2, ... for a table with no header. Columns that are empty throughout get none."""
    width = commonest(len(row.cells) for row in body)[0]
    used = sorted({position for row in body for position, cell in enumerate(row.cells[:width]) if cell})
    numbers = {position: str(number) for number, position in enumerate(used, 1)}
    return [numbers.get(position, "") for position in range(width)]


def _check_shape(frame: pd.DataFrame, names: list[str], separator: str) -> None:
    for position, cell in frame.iloc[-1].items():
        if fold(cell).rstrip(":") in TOTALS and (frame[position] == cell).sum() == 1:
            raise ValueError(f"row {frame.index[-1]} looks like a summary ('{cell}') and not data; remove it")
    named = [position for position, name in enumerate(names) if name]
    for position, name in enumerate(names[1:], 1):
        if not name and (extra := frame[position].notna()).any():
            raise ValueError(f"row {extra.idxmax()} has a value in column {position + 1}, which has no heading")
    if separator == " " and named and (short := frame[named[-1]].isna()).any():
        raise ValueError(f"row {short.idxmax()} lacks a cell, and spaces do not show which; write NA in its place")


def _read_delimited(path: Path, text: str, hints: Hints) -> Table:
    text, comments = split_comments(text)
    separator, text = _separator(text, hints)
    if separator == "\t":
        text = merge_tabs(text)
    head = head_of(text)
    rows = sample(head, separator)
    if not rows:
        raise ValueError("the file has no rows")
    opening = "\n".join(comment for start, comment in comments if start <= rows[0].start)
    comment = [cell for row in sample(opening, separator)[-1:] for cell in row.cells]
    names, body = find_layout(rows, head, comment, hints)
    if not body:
        raise ValueError("the file has a header but no rows of data")
    names = names or _numbered(body)
    names += [""] * (max(len(row.cells) for row in body) - len(names))
    check_size(text.count("\n", body[0].start), len(names))

    labels = {position for position, name in enumerate(names) if fold(name) in map(fold, hints.labels)}
    cells = (cell for row in body for position, cell in enumerate(row.cells[:50]) if position not in labels)
    decimal = hints.decimal or decimal_mark(cells)
    sure = decimal is not None or separator in ", "
    # Blank lines stand in for the rows above the data, so that the parser's own messages count rows as ours do.
    skipped = body[0].number - 1
    frame = pd.read_csv(
        io.BytesIO(b"\n" * skipped + memoryview(text.encode())[len(text[: body[0].start].encode()) :]),
        sep=separator,
        header=None,
        names=range(len(names)),
        skiprows=skipped,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        decimal=decimal or ".",
        dtype=dict.fromkeys(labels, str) if sure else str,
        **EXACT_FLOATS,
    )
    frame.index += body[0].number
    frame = frame.dropna(how="all")
    _check_shape(frame, names, separator)
    return Table(path, frame, names, hints, decimal, prefers_point=separator == "\t")


def read_table(path: Path, hints: Hints) -> Table:
    """Read a CSV or LIBSVM file, which may be compressed."""
    text = read_text(path, MAX_BYTES, hints.encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.removesuffix("\x1a")  # the end-of-file mark of DOS tools
    try:
        head = head_of(text)
        if not hints.header and is_libsvm(head):
            return read_libsvm(path, text, head, hints)
        return _read_delimited(path, text, hints)
    except (ValueError, OverflowError, csv.Error) as error:
        raise InputError(f"{path}: {str(error).strip()}") from None
