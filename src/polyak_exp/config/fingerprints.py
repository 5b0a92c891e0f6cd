"""Hashes of everything that can change a run, and of nothing else. A stored run is reused while its hash stands."""

import functools
import hashlib
import inspect
import json
import pickle
import re
import sys
import types
import uuid
from typing import Any

import numpy as np

from polyak_exp.core.optimizer import Optimizer
from polyak_exp.errors import PACKAGE, is_library


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=of_object).encode()).hexdigest()[:32]


@functools.cache
def of_modules(*modules: str) -> str:
    """Modules of this package, such as "models.glm", with the kernels and loops that they import."""
    texts: dict[str, bytes] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        file = PACKAGE.joinpath(*name.split(".")).with_suffix(".py")
        if name not in texts and file.is_file():
            texts[name] = file.read_bytes()
            imports = re.findall(
                r"from polyak_exp\.((?:core|models|optimizers)[\w.]*) import (.*)", texts[name].decode()
            )
            for module, names in imports:
                pending += [module, *(f"{module}.{inner.strip()}" for inner in names.split(","))]
    return hashlib.sha256(b"".join(texts[name] for name in sorted(texts))).hexdigest()


def of_components() -> str:
    """All built-in models and optimizers."""
    return of_modules("models.__init__", "optimizers.__init__")


def is_users(module: Any) -> bool:
    """Whether a module is the user's own code. A notebook or a prompt has no file."""
    file = getattr(module, "__file__", None)
    if isinstance(file, str):
        return file.endswith(".py") and not is_library(file)
    return module is None or getattr(module, "__name__", "") == "__main__"


def _names(code: types.CodeType) -> list[str]:
    inner = (name for value in code.co_consts if isinstance(value, types.CodeType) for name in _names(value))
    return [*code.co_names, *inner]


def _parts(value: Any) -> Any:
    """What a value consists of: text or bytes, or further values."""
    if isinstance(value, str | bytes | int | float | complex | None):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, dict):
        return [item for pair in value.items() for item in pair]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(of_object, value))
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, types.ModuleType):
        if not is_users(value):
            return f"{value.__name__} {getattr(sys.modules.get(value.__name__.split('.')[0]), '__version__', '')}"
        return [item for name, item in vars(value).items() if not name.startswith("__")]
    if isinstance(value, Optimizer):
        return [value.function, value.needs, value.objective, value.compile, value.gives_up]
    if isinstance(value, types.FunctionType | type) and not is_users(module := sys.modules.get(value.__module__)):
        return [module, value.__qualname__]
    if isinstance(value, types.FunctionType):
        used = [value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__]
        cells = inspect.getclosurevars(value).nonlocals
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used, cells, vars(value).get("__wrapped__")]
    if isinstance(value, type):
        members = {
            key: item for key, item in vars(value).items() if not key.startswith(("__", "_abc")) or callable(item)
        }
        return [value.__bases__, members]
    if isinstance(value, property | functools.cached_property | functools.partial | types.MethodType):
        return [getattr(value, name, None) for name in ("fget", "func", "args", "keywords", "__func__", "__self__")]
    if hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):  # static methods, caches, Numba functions
        return [value.__wrapped__]
    if is_users(sys.modules.get(type(value).__module__)) and hasattr(value, "__dict__"):
        return [type(value), vars(value)]
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    except Exception:
        return uuid.uuid4().hex  # what cannot be seen into is taken to have changed


def of_object(root: Any) -> str:
    """A user's function, class or object: its bytecode, and the values and helpers that it refers to."""
    result, seen = hashlib.sha256(), dict[int, tuple[int, Any]]()
    pending = [root]
    while pending:
        value = pending.pop()
        if id(value) in seen:
            result.update(b"@%d" % seen[id(value)][0])
            continue
        parts = _parts(value)
        if isinstance(parts, str):
            result.update(parts.encode(errors="backslashreplace") + b"\0")
        else:
            if not isinstance(value, tuple):  # whether equal tuples are one object is up to the compiler
                seen[id(value)] = (len(seen), value)
            result.update(b"%s%d" % (type(value).__name__.encode(), len(parts)))
            pending += parts
    return result.hexdigest()
