"""Reading a text file, and comparing the names in it."""

import bz2
import gzip
import lzma
import unicodedata
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from polyak_exp.errors import InputError

UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
CHUNK_BYTES = 2**20


def _read_bytes(path: Path, limit: int) -> bytes:
    too_large = f"{path}: larger than the limit of {limit:,} bytes"
    chunks, size = [], 0
    try:
        if (stored := path.stat().st_size) > limit:
            raise InputError(too_large)
        with UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while chunk := file.read(max(stored, CHUNK_BYTES)):
                size += len(chunk)
                if size > limit:
                    raise InputError(f"{too_large} once unpacked")
                chunks.append(chunk)
    except (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    return b"".join(chunks)


def read_text(path: Path, limit: int, encoding: str | None = None) -> str:
    """The text of a file as editors and spreadsheets save it: by its byte-order mark, or as UTF-8 or Windows-1252."""
    from bs4 import UnicodeDammit

    raw = _read_bytes(path, limit)
    if not raw:
        return ""
    text: str | None
    if encoding:
        try:
            text = raw.decode(encoding).removeprefix("\ufeff")
        except (LookupError, ValueError) as error:
            raise InputError(f"{path}: cannot be read with the `encoding` '{encoding}': {error}") from None
    else:
        # Latin-1 takes any bytes, so the library never goes on to whichever detector happens to be installed.
        text = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"{path}: not a text file; save it as UTF-8 text, or from a spreadsheet as CSV. "
            f"Unpack an archive first, unless its name ends in one of {', '.join(UNPACKERS)}"
        )
    return text


def fold(name: object) -> str:
    """A name without the differences that people do not see: case, outer spaces and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
