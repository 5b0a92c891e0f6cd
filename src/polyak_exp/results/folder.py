"""Owning a results folder, and writing to it so that a kill at any moment leaves whole files."""

import contextlib
import csv
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from polyak_exp.errors import InputError, StorageError

FORMAT_VERSION = 1
TOOL = "polyak-exp"
MANIFEST, STORE, LOCK, UNFINISHED, EARLIER = "manifest.json", "runs.sqlite", ".polyak-exp.lock", "UNFINISHED", "earlier"
RAW_TABLES = ("runs.csv", "traces.csv", "bounds.csv")
DERIVED = ("summary.csv", "fits.csv", "fits.md", "fits.tex", "figure.png", "figure.pdf", "figure.svg")
_RISKY = re.compile(r"'*[=+\-@\t\r]")


def protect(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A missing number is left empty."""
    if isinstance(value, str):
        return "'" + value if _RISKY.match(value) else value
    return None if value != value else value


def unprotect(text: str) -> str:
    return text[1:] if text[:1] == "'" and _RISKY.match(text) else text


@contextlib.contextmanager
def replacing(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """Write a file that appears whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") if binary else partial.open("w", encoding="utf-8", newline="") as file:
            yield file
        os.replace(partial, path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}. Finished runs are kept") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Floats are written in their shortest form that reads back exactly."""
    with replacing(path) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(protect, header))
        writer.writerows(map(protect, row) for row in rows)


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        manifest = None
    if not (isinstance(manifest, dict) and manifest.get("tool") == TOOL):
        raise InputError(f"{folder}: not a results folder, since it has no readable {MANIFEST} from {TOOL}")
    require_known_format(folder, manifest.get("format_version"))
    return manifest


def require_known_format(folder: Path, version: Any) -> None:
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{folder}: written in format {version} by a newer {TOOL}; this one reads up to format {FORMAT_VERSION}. "
            "Upgrade to open it; nothing was changed"
        )


def require_ours(folder: Path) -> None:
    """Refuse a folder that holds someone's other files, or results of a newer format."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, not a folder")
    names = (
        {path.name for path in folder.iterdir()} - {".DS_Store", "Thumbs.db", ".gitkeep"} if folder.exists() else set()
    )
    if MANIFEST in names and (LOCK not in names or b"format_version" in (folder / MANIFEST).read_bytes()):
        read_manifest(folder)
    elif names and LOCK not in names and UNFINISHED not in names and STORE not in names:
        raise InputError(
            f"{folder}: holds other files, which results could overwrite; choose another folder with --out"
        )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder. The system frees the lock however the process ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder}: another {TOOL} is writing here; wait for it or choose another --out") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def keep_earlier(folder: Path, lines: set[str]) -> None:
    """Copy the present tables to `earlier/N/` if the new runs.csv, with these lines, would drop any of their runs."""
    if not ((folder / "runs.csv").exists() and (folder / MANIFEST).exists()):
        return
    old = (folder / "runs.csv").read_text("utf-8", "replace").split("\n")
    if all(line in lines or ",error," in line for line in old):
        return
    numbers = [int(path.name) for path in (folder / EARLIER).glob("*") if path.name.isdecimal()]
    target = folder / EARLIER / str(max(numbers, default=0) + 1)
    try:
        target.mkdir(parents=True)
        for name in (*RAW_TABLES, MANIFEST):
            if (folder / name).exists():
                shutil.copyfile(folder / name, target / name)
    except OSError as error:
        raise StorageError(f"cannot write {target}: {error.strerror}. Finished runs are kept") from None
