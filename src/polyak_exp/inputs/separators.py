"""How a text table divides into rows and cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

HEAD_CHARACTERS = 2_000_000
SAMPLE_ROWS = 200
SEPARATORS = "\t;|, "  # in order of preference, since a comma or a space can also sit inside a number
# "#N/A", "#1" and "####" are cells, not comments.
COMMENT = r"^#(?: |#++(?![,;|\t]))(?P<comment>.*)"
QUOTED_CELL = r'(?<![^\n,;|\t])"(?:[^"]++|"")*+"(?![^\n,;|\t ])'


class Row(NamedTuple):
    number: int  # as a spreadsheet counts, so a line break in a quoted cell starts no new row
    start: int  # in characters
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def head_of(text: str) -> str:
    """Enough whole lines to tell a file's layout by."""
    end = text.find("\n", HEAD_CHARACTERS)
    return text if end < 0 else text[: end + 1]


def split_comments(text: str) -> tuple[str, list[tuple[int, str]]]:
    """The text with its comments blanked, so that rows keep their numbers; and the comments by where they stood."""
    comments: list[tuple[int, str]] = []
    removed = 0

    def blank(match: re.Match[str]) -> str:
        nonlocal removed
        if match["comment"] is None:
            return match[0]
        comments.append((match.start() - removed, match["comment"]))
        removed += len(match[0])
        return ""

    if "#" not in text or not (text.startswith("#") or "\n#" in text):  # one character is found ten times as fast
        return text, comments
    return re.sub(f"(?m){COMMENT}|{QUOTED_CELL}", blank, text), comments


def sample(head: str, separator: str) -> list[Row]:
    """The first rows that are not blank."""
    stream, start = io.StringIO(head), 0
    rows: list[Row] = []
    for number, cells in enumerate(csv.reader(stream, delimiter=separator, skipinitialspace=True), 1):
        row = Row(number, start, [" ".join(cell.split()) for cell in cells])
        start = stream.tell()
        if row.filled:
            rows.append(row)
        if len(rows) == SAMPLE_ROWS:
            break
    return rows


def commonest(counts: Iterable[int]) -> tuple[int, int]:
    """The most frequent count, the larger on a tie, and how often it occurs."""
    return max(Counter(counts).items(), key=lambda item: item[::-1], default=(0, 0))


def _rows_split_alike(head: str, separator: str) -> int:
    try:
        rows = sample(head, separator)
    except csv.Error:  # under the wrong separator, a wide row is one overlong cell
        return 0
    shapes = [commonest(len(row.cells) for row in rows)]
    if separator == "\t":
        shapes.append(commonest(row.filled for row in rows))
    return max((count for width, count in shapes if width > 1 and 2 * count > len(rows) - 4), default=0)


def find_separator(head: str) -> str:
    """The one that splits most rows alike. A single column gets the tab, which never splits it."""
    scores = {
        separator: _rows_split_alike(head, separator) if separator in head else 0 for separator in SEPARATORS[:-1]
    }
    if not any(scores.values()):
        scores[" "] = _rows_split_alike(head, " ")
    return max(scores, key=lambda separator: scores[separator])


def merge_tabs(text: str) -> str:
    """Runs of tabs as one, if they only line columns up. They do where every row then has as many cells."""
    if "\t\t" not in text and "\n\t" not in text:
        return text
    width = 0
    for line in re.finditer(r"(?m)^[^\S\n]*+\S.*", text):
        cells = sum(1 for cell in line[0].split("\t") if cell.strip())
        if cells != width and width > 1:  # single cells at the top are titles
            return text
        width = cells
    return re.sub(r"(?m)^[ \t]+", "", re.sub(r"\t[ \t]+", "\t", text)) if width > 1 else text
