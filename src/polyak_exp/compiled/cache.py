"""The disk cache of machine code. Numba keeps no checksum and runs whatever it loads, so it never reads this itself.

Each function has an entry: Numba's files for it, and one checksum of them all. Numba works on a private copy that has
passed the checksum. An entry that is damaged, half written or mixed by two writers fails it and is compiled again, so
processes can share the cache without locks.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from polyak_exp.errors import PACKAGE

CHECKSUM = "checksum"
# Listing what is never compiled, and not what is, keeps a new package from being missed.
NEVER_COMPILED = ("analysis", "api", "cli.py", "config", "inputs", "plotting", "plugins", "results")
Files = dict[str, bytes]  # by relative path


def _digest(files: Files) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(files.items()):
        digest.update(os.fsencode(f"{name}\0{len(content)}\0"))
        digest.update(content)
    return digest.hexdigest()


@functools.cache
def sources(package: Path) -> Files:
    """Read once, so that all that is made of them in one process is of the same text."""
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(package) for name in names)
    found = (path for path in paths if path.endswith(".py") and os.path.isfile(path))
    return {path[len(str(package)) + 1 :].replace(os.sep, "/"): Path(path).read_bytes() for path in found}


@functools.cache
def sources_digest(package: Path, skipped: tuple[str, ...] = NEVER_COMPILED) -> str:
    return _digest({name: text for name, text in sources(package).items() if name.split("/")[0] not in skipped})[:16]


@functools.cache
def cache_folder() -> Path:
    """Numba's cache misses edits to a callee in another file, so the folder is named after all compiled sources."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or home) / "polyak-exp" / sources_digest(PACKAGE)


def _read(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.nb[ic]")}


def _write(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _verified(entry: Path) -> Files:
    try:
        files = _read(entry)
        return files if (entry / CHECKSUM).read_bytes() == _digest(files).encode() else {}
    except OSError:
        return {}


@contextlib.contextmanager
def checked_out(entry: Path) -> Iterator[Path]:
    """A private folder with the entry's files if they are whole. What Numba adds to it goes back into the entry."""
    files = _verified(entry)
    with tempfile.TemporaryDirectory(prefix="polyak-exp-", ignore_cleanup_errors=True) as name:
        _write(Path(name), files)
        yield Path(name)
        with contextlib.suppress(OSError):  # a cache that cannot be written is skipped
            if (built := _read(Path(name))) != files:
                shutil.rmtree(entry, ignore_errors=True)
                _write(entry, built | {CHECKSUM: _digest(built).encode()})


def remembered(name: str, build: Callable[[], bytes]) -> bytes:
    """What is slow to make, and does not come from Numba."""
    entry, file = cache_folder() / name, "code.nbc"
    if (code := _verified(entry).get(file)) is None:
        code = build()
        with contextlib.suppress(OSError):
            _write(entry, {file: code, CHECKSUM: _digest({file: code}).encode()})
    return code
