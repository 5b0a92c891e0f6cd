"""Reading a text file, and comparing the names in it."""

import unicodedata
from pathlib import Path

from polyak_exp.errors import InputError


def read_text(path: Path, limit: int) -> str:
    """The text of a file as editors and spreadsheets save it: by its byte-order mark, or as UTF-8 or Windows-1252."""
    from bs4 import UnicodeDammit

    try:
        with path.open("rb") as file:
            raw = b"" if (large := path.stat().st_size > limit) else file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    if large or len(raw) > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes")
    text = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path}: not a text file; save it as UTF-8 text, or from a spreadsheet as CSV")
    return text


def fold(name: object) -> str:
    """A name without the differences that people do not see: case, outer spaces and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
