"""Loading `./file.py:object`.

The user's sources are read once and imported from memory. So the code that runs is the code that was hashed, even if
it is edited during a sweep, and it can be sent to workers that share no disk.
"""

import ast
import contextlib
import hashlib
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from polyak_exp.errors import InputError, describe, is_library, suggest

Sources = dict[str, tuple[str, bytes]]  # from module name to file name and text


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.sources: Sources = {}
        self.displaced: dict[str, ModuleType | None] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in self.sources:
            return None
        file = Path(self.sources[name][0])
        spec = importlib.machinery.ModuleSpec(name, self, origin=str(file))
        spec.has_location = True
        if file.name == "__init__.py":
            spec.submodule_search_locations = [str(file.parent)]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        file, text = self.sources[module.__name__]
        exec(compile(text, file, "exec"), vars(module))


_importer = _Importer()


def install(sources: Sources) -> None:
    """Make `sources` importable, in place of any earlier versions of them."""
    for name in sources:
        _importer.displaced.setdefault(name, sys.modules.pop(name, None))
    _importer.sources = sources
    if _importer not in sys.meta_path:
        sys.meta_path.insert(0, _importer)


@contextlib.contextmanager
def importable(sources: Sources) -> Iterator[None]:
    """Install sources for a while. Afterwards a notebook has its own modules back, and reloads them from disk."""
    install(sources)
    try:
        yield
    finally:
        for name, module in _importer.displaced.items():
            sys.modules.pop(name, None)
            sys.modules.update({name: module} if module else {})
        _importer.sources, _importer.displaced = {}, {}


def _locate(name: str, folder: Path) -> Path | None:
    """The file of a module that belongs to the user: beside the plug-in, or elsewhere outside the libraries."""
    top, *rest = name.split(".")
    if top in sys.stdlib_module_names or top == "polyak_exp":
        return None
    base = folder / top
    if not (base.with_suffix(".py").is_file() or (base / "__init__.py").is_file()):
        finders = (finder for finder in sys.meta_path if finder is not _importer)
        spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
        if spec and spec.origin:
            if is_library(spec.origin) or not spec.origin.endswith(".py"):
                return None
            base = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin).with_suffix("")
    base = base.joinpath(*rest)
    for file in (base / "__init__.py", base.with_suffix(".py")):
        if file.is_file():
            return file
    return base / "__init__.py" if base.is_dir() else None


def _gather(name: str, file: Path, folder: Path, sources: Sources, digest: Any) -> None:
    """Add a module and the user's modules that it imports, also inside functions."""
    sources[name] = (str(file), file.read_bytes() if file.exists() else b"")
    try:
        tree = ast.parse(sources[name][1], str(file))
    except (SyntaxError, ValueError) as error:
        raise InputError(
            f"{file.name}, line {getattr(error, 'lineno', 1)}: {type(error).__name__}: {error.args[0]}"
        ) from None
    digest.update(ast.dump(tree).encode())  # comments and layout cannot change a run
    package = name.split(".")[: None if file.name == "__init__.py" else -1]
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        prefix: list[str] = []
        if isinstance(node, ast.ImportFrom):
            prefix = (package[: len(package) + 1 - node.level] if node.level else []) + (node.module or "").split(".")
        for alias in node.names:
            parts = [part for part in prefix + alias.name.split(".") if part.isidentifier()]
            for inner in (".".join(parts[: length + 1]) for length in range(len(parts))):
                if inner not in sources and (found := _locate(inner, folder)):
                    _gather(inner, found, folder, sources, digest)


@dataclass
class Plugins:
    """The plug-in files of one config."""

    locate: Callable[[str], Path]
    sources: Sources = field(default_factory=dict)
    _loaded: dict[Path, tuple[ModuleType, str]] = field(default_factory=dict)

    def load(self, reference: str) -> tuple[Any, str]:
        """The object that `file.py:object` names, and a hash of the user's sources that it can reach."""
        name, _, attribute = reference.rpartition(":")
        if not name.endswith(".py"):
            raise InputError(f"name a plug-in as ./file.py:object, not '{reference}'")
        file = self.locate(name).resolve()
        if file not in self._loaded:
            if not file.is_file():
                raise InputError(f"there is no file {file}")
            sources: Sources = {}
            digest, module = hashlib.sha256(), f"_polyak_plugin_{file.stem.replace('.', '_')}"
            _gather(module, file, file.parent, sources, digest)
            self.sources |= sources
            install(sources)
            try:
                self._loaded[file] = importlib.import_module(module), digest.hexdigest()
            except (Exception, SystemExit) as error:
                raise InputError(describe(error)) from None
            finally:
                _importer.sources = self.sources
        loaded, code = self._loaded[file]
        if not hasattr(loaded, attribute):
            public = [key for key, value in vars(loaded).items() if callable(value) and not key.startswith("_")]
            raise InputError(f"{file.name} defines no '{attribute}'; {suggest(attribute, public)}")
        return getattr(loaded, attribute), code
