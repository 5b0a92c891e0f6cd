"""Finished runs, in SQLite so that a kill or a full disk never leaves half of one."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from polyak_exp.errors import StorageError
from polyak_exp.results.folder import FORMAT_VERSION, STORE, require_known_format

_TABLES = f"""
    CREATE TABLE IF NOT EXISTS descriptions (key TEXT PRIMARY KEY, description TEXT);
    CREATE TABLE IF NOT EXISTS runs (key TEXT, n TEXT, seed INTEGER, row TEXT, PRIMARY KEY (key, n, seed))
        WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS traces (key TEXT, n TEXT, seed INTEGER, trace BLOB, PRIMARY KEY (key, n, seed));
    PRAGMA user_version = {FORMAT_VERSION};
"""
RunId = tuple[str, str, int]  # the hash of all that defines the run, its n as text, and its seed


class Outcome(NamedTuple):
    run: RunId
    row: dict[str, Any]
    trace: bytes | None = None  # little-endian float64, a row an iteration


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
        query = f"SELECT n, seed, row FROM runs {'JOIN traces USING (key, n, seed)' * traced} WHERE key = ?"
        found = ((key, self._connection.execute(query, [key])) for key in keys)
        return {(key, n, seed): json.loads(row) for key, rows in found for n, seed, row in rows}

    def trace(self, run: RunId) -> bytes:
        found = self._connection.execute(
            "SELECT trace FROM traces WHERE key = ? AND n = ? AND seed = ?", run
        ).fetchone()
        return found[0] if found else b""

    def add(self, outcomes: list[Outcome]) -> None:
        """Store runs in one transaction. A run that raised an error is left out, so that a rerun tries it again."""
        good = [outcome for outcome in outcomes if outcome.row["status"] != "error"]
        with self._connection:
            rows = ((*outcome.run, json.dumps(outcome.row)) for outcome in good)
            self._connection.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", rows)
            traces = ((*outcome.run, outcome.trace) for outcome in good if outcome.trace is not None)
            self._connection.executemany("INSERT OR REPLACE INTO traces VALUES (?, ?, ?, ?)", traces)


@contextlib.contextmanager
def open_store(folder: Path, write: bool = True) -> Iterator[Store]:
    """The folder's store. Without `write`, a missing one reads as empty and is not created."""
    file = folder / STORE
    try:
        with contextlib.closing(sqlite3.connect(file if write or file.exists() else ":memory:")) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            require_known_format(folder, version)
            if not version:
                connection.executescript(f"BEGIN; {_TABLES} COMMIT;")
            yield Store(connection)
    except sqlite3.OperationalError as error:
        raise StorageError(
            f"cannot write {file}: {error}. Finished runs are kept; free some space and run again"
        ) from None
    except sqlite3.DatabaseError as error:
        raise StorageError(f"{file} is damaged ({error}); move it away and run again to recompute") from None
