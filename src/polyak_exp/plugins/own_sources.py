"""Hashes of this package's own code. They follow its imports, and ignore comments, docstrings and layout."""

import ast
import functools
import hashlib
import importlib.util
import sys
from typing import Any, NamedTuple

from polyak_exp.compiled.cache import remembered, sources, sources_digest
from polyak_exp.errors import PACKAGE

EVERYTHING = "*"  # in place of a name: all that a module defines
ALWAYS = ""  # in place of a name: the statements that run for their effect
Reference = tuple[str, str]  # a module and a name in it


class Outline(NamedTuple):
    code: str
    uses: dict[str, set[Reference]]  # by top-level name


def _file(module: str) -> str | None:
    top, *inner = module.split(".")
    if top != PACKAGE.name:
        return None
    files = "/".join([*inner, "__init__.py"]), "/".join(inner) + ".py"
    return next((file for file in files if file in sources(PACKAGE)), None)


def _imports(node: ast.Import | ast.ImportFrom, package: str) -> list[tuple[str, Reference]]:
    """Each name that an import binds, with what it stands for."""
    if isinstance(node, ast.Import):
        return [(alias.asname or alias.name.split(".")[0], (alias.name, EVERYTHING)) for alias in node.names]
    module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
    found = []
    for alias in node.names:
        inner = f"{module}.{alias.name}"
        bound = ALWAYS if alias.name == EVERYTHING else alias.asname or alias.name
        found.append((bound, (inner, EVERYTHING) if _file(inner) else (module, alias.name)))
    return found


def _defines(statement: ast.stmt) -> str:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return ALWAYS


def _is_docstring(node: Any) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Constant


def _flatten(statement: ast.stmt) -> list[Any]:
    """The nodes and values of a statement, with each list's length in its place. One pass is all there is time for."""
    items: list[Any] = [statement]
    for index, item in enumerate(items):
        if isinstance(item, ast.AST):
            items += [getattr(item, field, None) for field in item._fields]
        elif type(item) is list:
            kept = [inner for inner in item if not _is_docstring(inner)]
            items[index] = len(kept)
            items += kept
    return items


@functools.cache
def _outline(module: str) -> Outline:
    file = _file(module)
    if file is None:
        raise ModuleNotFoundError(module)
    package = module if file.endswith("__init__.py") else module.rpartition(".")[0]
    code, uses = hashlib.sha256(), dict[str, set[Reference]]()
    for statement in ast.parse(sources(PACKAGE)[file]).body:
        if _is_docstring(statement):
            continue
        items = _flatten(statement)
        code.update(repr([type(item).__name__ if isinstance(item, ast.AST) else item for item in items]).encode())
        used = uses.setdefault(_defines(statement), set())
        for item in items:
            if type(item) is ast.Name:
                used.add((module, item.id))
            elif type(item) is ast.Import or type(item) is ast.ImportFrom:
                for name, reference in _imports(item, package):
                    if _file(reference[0]):
                        (uses.setdefault(name, set()) if item is statement else used).add(reference)
    return Outline(code.hexdigest(), uses)


def reached(*roots: Reference) -> set[str]:
    """The modules that these definitions use, directly or not. An import that they make no use of is not followed."""
    seen, pending = set(roots), list(roots)
    while pending:
        module, name = pending.pop()
        uses = _outline(module).uses
        names = uses if name == EVERYTHING else (name, ALWAYS)
        new = set[Reference]().union(*(uses.get(inner, ()) for inner in names)) - seen
        seen |= new
        pending += new
    return {module for module, _ in seen}


def _hash(roots: tuple[Reference, ...]) -> bytes:
    for module, name in roots:
        if name != EVERYTHING and name not in _outline(module).uses:
            raise NameError(f"{module} defines no {name}")
    return hashlib.sha256("".join(_outline(module).code for module in sorted(reached(*roots))).encode()).digest()


@functools.cache
def of_references(*roots: Reference) -> str:
    """A hash of the modules that some of this package's top-level names reach. Parsing them is slow, so it is kept."""
    key = hashlib.sha256(repr((roots, sys.version, sources_digest(PACKAGE, ()))).encode()).hexdigest()[:32]
    return remembered(f"reach-{key}", lambda: _hash(roots)).hex()


def of_definitions(*definitions: Any) -> str:
    """The same for functions and classes."""
    return of_references(*((definition.__module__, definition.__name__) for definition in definitions))
