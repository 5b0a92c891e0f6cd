"""Numbers in table cells, where a comma or a point can be either the decimal mark or a thousands separator."""

import re
from collections.abc import Iterable

from polyak_exp.inputs.text import fold

NO_LABEL = {"", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "\\n", "#n/a", "#null!", "#value!", "#ref!"}
# These can be the names of classes, so they mark a gap only among numbers.
NO_NUMBER = NO_LABEL | {"none", "missing", ".", "..", "-", "--", "–", "—", "-nan", "#div/0!", "#num!"}
_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "'": "", "’": "", "_": "", " ": "", "\xa0": "", "\u202f": "", "\u2009": ""}
)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_GROUPED = re.compile(r"\d[ '’\xa0\u202f\u2009](?!\d{3}(?!\d))")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?%?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _bare(text: str) -> str:
    """Without the signs, spaces and digits of other conventions."""
    text = text.strip().translate(_FULL_WIDTH)
    if _GROUPED.search(text.removesuffix("%").rstrip()):  # "1 2" is two numbers, not twelve
        return ""
    if text[:1] + text[-1:] == "()":  # an accountant's minus sign
        text = "-" + text[1:-1]
    return text.translate(_SYMBOLS)


def parse_cell(text: str, decimal: str) -> float | None:
    """The number in a cell under the given decimal mark, or None."""
    if text.strip("0123456789.,eE+-"):
        text = _bare(text)
    if not _PATTERNS[decimal].fullmatch(text):
        return None
    plain = text.replace("," if decimal == "." else ".", "").replace(",", ".")
    return float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)


def is_number(text: str) -> bool:
    return any(parse_cell(text, decimal) is not None for decimal in ".,")


def is_word(text: str) -> bool:
    """Whether a cell holds something other than a number or a mark for a missing one."""
    return not is_number(text) and fold(text) not in NO_NUMBER


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells prove, or None if every number reads both ways."""
    votes = sum((parse_cell(cell, ".") is not None) - (parse_cell(cell, ",") is not None) for cell in cells)
    return "." if votes > 0 else "," if votes < 0 else None


def dropped_note(count: int) -> str:
    return f"{count:,} {'row' if count == 1 else 'rows'} with missing values dropped"
