"""Finished runs, in SQLite so that a kill or a full disk never leaves half of one."""

import contextlib
import itertools
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from polyak_exp.errors import InputError, StorageError
from polyak_exp.results.layout import FORMAT_VERSION, LOCK, MANIFEST, STORE, TOOL, require_known_format

NO_LOCKS = (
    "This filesystem seems to have no file locks, like Lustre mounted without `flock`; "
    "choose a folder on another with --out, and copy it back afterwards"
)
_COLUMNS = {
    "descriptions": ["key", "description"],
    "runs": ["key", "n", "seed", "row"],
    "traces": ["key", "n", "seed", "trace"],
}
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS descriptions (key TEXT PRIMARY KEY, description TEXT);
    CREATE TABLE IF NOT EXISTS runs (key TEXT, n TEXT, seed INTEGER, row TEXT, PRIMARY KEY (key, n, seed))
        WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS traces (key TEXT, n TEXT, seed INTEGER, trace BLOB, PRIMARY KEY (key, n, seed));
    PRAGMA user_version = {FORMAT_VERSION};
"""
_encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode
RunId = tuple[str, str, int]  # the hash of all that defines the run, its n as text, and its seed


class Outcome(NamedTuple):
    run: RunId
    row: dict[str, Any]
    trace: bytes | None = None  # little-endian float64, a row an iteration


def _encoded(outcome: Outcome) -> str:
    """SQLite notices damage to its own structure, but not to the bytes of a trace."""
    return _encode(
        outcome.row if outcome.trace is None else outcome.row | {"trace_checksum": zlib.crc32(outcome.trace)}
    )


def _decoded(*texts: str) -> list[dict[str, Any]]:
    """Many at once take half the time, and share their keys."""
    with contextlib.suppress(ValueError, TypeError):
        if len(rows := json.loads(f"[{','.join(texts)}]")) == len(texts):
            return rows
    raise sqlite3.DatabaseError("a run cannot be read")


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def clear(self) -> None:
        self._connection.executescript("BEGIN; DELETE FROM runs; DELETE FROM traces; DELETE FROM descriptions; COMMIT;")

    def describe(self, descriptions: dict[str, Any]) -> None:
        """Say what each hash stands for, so that runs of an earlier config or code can still be read."""
        with self._connection:
            rows = ((key, json.dumps(value, default=repr)) for key, value in descriptions.items())
            self._connection.executemany("INSERT OR IGNORE INTO descriptions VALUES (?, ?)", rows)

    def rows(self, keys: Iterable[str], traced: bool) -> dict[RunId, dict[str, Any]]:
        """The stored runs under these hashes; if `traced`, only those that have a trace."""
        tables = "runs JOIN traces USING (key, n, seed)" if traced else "runs"
        query = f"SELECT n, seed, row FROM {tables} WHERE key = ?"
        result: dict[RunId, dict[str, Any]] = {}
        for key in keys:
            cursor = self._connection.execute(query, [key])
            while found := cursor.fetchmany(1000):
                sizes, seeds, texts = zip(*found, strict=True)
                result.update(zip(zip(itertools.repeat(key), sizes, seeds), _decoded(*texts), strict=True))
        return result

    def trace(self, run: RunId) -> bytes:
        query = "SELECT trace, row FROM traces JOIN runs USING (key, n, seed) WHERE key = ? AND n = ? AND seed = ?"
        trace, row = self._connection.execute(query, run).fetchone() or (b"", "{}")
        if _decoded(row)[0].get("trace_checksum") not in (None, zlib.crc32(trace)):
            raise sqlite3.DatabaseError("a trace does not match its checksum")
        return trace

    def add(self, outcomes: list[Outcome]) -> None:
        """Store runs in one transaction. A run that raised an error is left out, so that a rerun tries it again."""
        good = [outcome for outcome in outcomes if outcome.row["status"] != "error"]
        with self._connection:
            rows = ((*outcome.run, _encoded(outcome)) for outcome in good)
            self._connection.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", rows)
            traces = ((*outcome.run, outcome.trace) for outcome in good if outcome.trace is not None)
            self._connection.executemany("INSERT OR REPLACE INTO traces VALUES (?, ?, ?, ?)", traces)


def _peek(file: Path) -> "contextlib.closing[sqlite3.Connection]":
    """A connection that takes no lock, replays no journal and creates no file."""
    return contextlib.closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True))


def has_store(folder: Path) -> bool:
    """Whether the folder has this tool's store. Another database of that name, or a newer format, is refused."""
    file = folder / STORE
    if not file.exists() or not file.stat().st_size:
        return False
    try:
        with _peek(file) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            columns = {
                table: [column[1] for column in connection.execute(f"PRAGMA table_info({table})")] for table in _COLUMNS
            }
    except sqlite3.Error:
        return False  # damaged, or caught in the middle of a write; opening it tells which
    if columns == _COLUMNS or (folder / LOCK).exists() or (folder / MANIFEST).exists():
        require_known_format(folder, version)
    if columns != _COLUMNS or not version:
        raise InputError(f"{file}: is not a store of {TOOL}, and was left as it is; choose another folder with --out")
    return True


def stored_rows(folder: Path) -> list[dict[str, Any]]:
    """Every stored run, to check tables against. Empty if the store is missing or cannot be read."""
    try:
        with _peek(folder / STORE) as connection:
            return _decoded(*(row for (row,) in connection.execute("SELECT row FROM runs")))
    except sqlite3.Error:
        return []


def _explain(file: Path, error: sqlite3.DatabaseError) -> StorageError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith("SQLITE_IOERR") and name.endswith("LOCK"):
        advice = NO_LOCKS
    elif name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL")):
        # SQLite also reports ENOLCK as busy.
        advice = f"Close any program that has it open. If none has: {NO_LOCKS}"
    elif name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC", "SQLITE_IOERR_TRUNCATE"):
        advice = "The disk or your quota may be full; free some space and run again"
    elif name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        advice = "Check that you may write to it and to its folder"
    elif name.startswith("SQLITE_IOERR"):
        advice = f"The filesystem failed ({name}); run again, or choose a folder on another with --out"
    else:
        return StorageError(f"{file} is damaged ({error}); move it away and run again to recompute")
    return StorageError(f"cannot write {file}: {error}. Finished runs are kept. {advice}")


@contextlib.contextmanager
def open_store(folder: Path, write: bool = True) -> Iterator[Store]:
    """The folder's store. Without `write`, a missing one reads as empty and is not created."""
    file = folder / STORE
    on_disk = has_store(folder) or write or (file.exists() and file.stat().st_size)
    try:
        with contextlib.closing(sqlite3.connect(file if on_disk else ":memory:")) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            require_known_format(folder, version)
            if not version:
                connection.executescript(f"BEGIN; {_TABLES} COMMIT;")
            yield Store(connection)
    except sqlite3.DatabaseError as error:
        raise _explain(file, error) from None
