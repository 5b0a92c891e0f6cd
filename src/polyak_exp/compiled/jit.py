"""Compilation on first use, so that reading a component's options never imports Numba.

Each primitive here is written in plain Python, and `primitives` gives it its compiled meaning. With NUMBA_DISABLE_JIT=1
nothing is compiled, so a debugger can step through any kernel.
"""

import ctypes
import functools
import math
import os
import struct
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Fields = TypeVar("Fields")
DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

# The metadata is the type that `lend` demands of a field, and that `borrow` gives it.
Vector = Annotated[NDArray[np.float64], "float64", 1]
Matrix = Annotated[NDArray[np.float64], "float64", 2]
Tiles = Annotated[NDArray[np.float64], "float64", 3]
Indices = Annotated[NDArray[np.int64], "int64", 2]
Words = Annotated[NDArray[np.uint64], "uint64", 1]
Positions = Annotated[NDArray[np.uint32], "uint32", 1]

# Loops, the observer and kernels reach each other through this one signature of three addresses. Each is then
# compiled once instead of once per pairing, and any of them can be plain Python.
Callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_Nothing = ctypes.c_char * 0


class Source(NamedTuple):
    """A function's Python text and how to compile it."""

    function: Callable[..., Any]
    vectorized: bool = False
    allocates: bool = False
    fused: bool = False
    cached: bool = True


SOURCES: dict[Callable[..., Any], Source] = {}
FOR_EACH_KEYWORD: dict[Callable[..., Any], tuple[Callable[..., Any], Callable[[str], int]]] = {}
_uncompiled: dict[int, Callable[..., float]] = {}  # by the number that stands in for an address


@overload
def compiled(function: Function, **options: bool) -> Function: ...
@overload
def compiled(**options: bool) -> Callable[[Function], Function]: ...
def compiled(function: Any = None, **options: bool) -> Any:
    """Make a function run compiled, whether Python or other compiled code calls it.

    `vectorized` lets sums be reordered, `allocates` lets it create arrays, and `fused` allows fused
    multiply-adds but no reordering. With either, write x * x for x ** 2: Numba compiles `**` once a process, with
    its first caller's options, so the rounding would depend on the order of compiling.
    """
    if function is None:
        return functools.partial(compiled, **options)
    source = Source(function, **options)
    target: Callable[..., Any] | None = np.errstate(all="ignore")(function) if DISABLED else None

    @functools.wraps(function)
    def wrapper(*arguments: Any) -> Any:
        nonlocal target
        if target is None:
            from polyak_exp.compiled import native

            target = native.entry_point(source)
        return target(*arguments)

    SOURCES[wrapper] = source
    return wrapper


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled function as it was written, which works on anything that has its operators."""
    return SOURCES[function].function


def compiled_as(twin: Callable[..., Any]) -> Callable[[Function], Function]:
    """In compiled code, the decorated Python function stands for `twin`."""

    def declare(function: Function) -> Function:
        SOURCES[function] = SOURCES[twin]
        return function

    return declare


def compiled_for_each_keyword(twin: Callable[..., Any], number: Callable[[str], int]) -> Callable[[Function], Function]:
    """In compiled code, `f(first, **values)` stands for `twin(first, number(name), value)` on each of them."""

    def declare(function: Function) -> Function:
        FOR_EACH_KEYWORD[function] = twin, number
        return function

    return declare


@functools.cache
def entry_address(function: Callable[..., Any]) -> int:
    """The machine address of a compiled function with the `Callback` signature."""
    if DISABLED:
        _uncompiled[id(function)] = function
        return id(function)
    from polyak_exp.compiled import native

    return native.callback_address(SOURCES[function])


class Record(ctypes.Structure):
    """Named numbers that Python and compiled code share. Annotate the fields, and then call `dtype_of` once."""

    _defaults: ClassVar[bytes]
    _offsets: ClassVar[dict[str, int]]

    @classmethod
    def blank(cls, **values: Any) -> Self:
        record = cls.from_buffer_copy(cls._defaults)
        ctypes.Structure.__init__(record, **values)
        return record

    def copy(self) -> Self:
        return type(self).from_buffer_copy(self)

    def place(self, name: str) -> int:
        """The address of a field, or 0 if there is none of that name."""
        return ctypes.addressof(self) + self._offsets[name] if name in self._offsets else 0


_RECORDS: dict[np.dtype, type[Record]] = {}


def dtype_of(kind: type[Record]) -> np.dtype:
    defaults = {name: vars(kind)[name] for name in kind.__annotations__ if name in vars(kind)}
    types: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool}
    kind._fields_ = [(name, types[hint]) for name, hint in kind.__annotations__.items()]
    kind._defaults = bytes(kind(**defaults))
    kind._offsets = {name: getattr(kind, name).offset for name in kind.__annotations__}
    _RECORDS[np.dtype(kind)] = kind
    return np.dtype(kind)


class View:
    """A read-only window on a record. Compiled code can read its `_exposed` fields, and nothing else."""

    __slots__ = ("_address", "_record")
    _dtype: ClassVar[np.dtype]
    _exposed: ClassVar[tuple[str, ...]]
    _address: int
    _record: Any

    def __init__(self, record: Record) -> None:
        object.__setattr__(self, "_record", record)
        object.__setattr__(self, "_address", ctypes.addressof(record))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__.lower()} is read-only, so '{name}' cannot be set")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__.lower()} cannot be copied or sent to another process")


@functools.cache
def _layout(kind: Any) -> list[tuple[np.dtype, int] | None]:
    hints = (getattr(hint, "__metadata__", None) for hint in kind.__annotations__.values())
    return [hint and (np.dtype(hint[0]), hint[1]) for hint in hints]


@functools.cache
def _packer(kind: Any) -> struct.Struct:
    """Four words a field: a number, or an array's address and shape."""
    return struct.Struct("".join(f"{1 + hint[1]}q{8 * (3 - hint[1])}x" if hint else "d24x" for hint in _layout(kind)))


def lend(fields: Any) -> NDArray[np.int64]:
    """Describe a named tuple of arrays and numbers to `borrow`. The caller keeps both alive."""
    kind = fields.__class__
    words: list[Any] = []
    for name, value, wanted in zip(fields._fields, fields, _layout(kind), strict=True):
        if wanted is None:
            words.append(value)
        elif type(value) is np.ndarray and (value.dtype, value.ndim) == wanted and value.flags.carray:
            words += address(value), *value.shape
        else:
            raise TypeError(f"{name} must be a contiguous, writable {wanted[0]} array of {wanted[1]} dimensions")
    return np.frombuffer(bytearray(_packer(kind).pack(*words)), np.int64)


class Kernel(NamedTuple):
    """A `Callback` at an address, and what it gets as its first argument."""

    function: int
    data: int
    owned: Any  # whatever the addresses point into

    @classmethod
    def of(cls, function: Callable[..., float], fields: Any, *owned: Any) -> "Kernel":
        """A compiled function that borrows `fields`."""
        table = lend(fields)
        return cls(entry_address(function), address(table), (fields, table, *owned))

    @classmethod
    def in_python(cls, function: Callable[[int, int, int], float]) -> "Kernel":
        callback = Callback(function)
        return cls(ctypes.c_int64.from_buffer(callback).value, 0, callback)


def address(item: Any) -> int:
    """Where a contiguous array, or a record starts."""
    return ctypes.addressof(_Nothing.from_buffer(item))  # which refuses an array that is strided or read-only


def call(function: int, first: int, second: int, third: int) -> float:
    """Call the `Callback` at an address."""
    return np.float64((_uncompiled.get(function) or Callback(function))(int(first), int(second), int(third)))


def prefetch(location: int) -> None:
    """Ask for the cache line at an address, which need not be valid."""


def _array_at(location: int, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    memory: Any = (ctypes.c_char * (int(math.prod(shape)) * np.dtype(dtype).itemsize)).from_address(int(location))
    return np.frombuffer(memory, dtype)


def vector_at(location: int, size: int) -> Vector:
    """The float64 array at an address."""
    return _array_at(location, (size,), np.float64)


def integers_at(location: int, size: int) -> NDArray[np.int64]:
    return _array_at(location, (size,), np.int64)


def record_at(location: int, dtype: np.dtype) -> Any:
    return _RECORDS[dtype].from_address(int(location))


def state_of(view: View) -> Any:
    """The record behind a view. Unlike `record_at`, it refuses anything else."""
    return view._record


def borrow(table: int, kind: type[Fields]) -> Fields:
    """The named tuple that `lend` described, with no copy and no reference counting."""
    rows, values = integers_at(table, 4 * len(kind.__annotations__)).reshape(-1, 4), list[Any]()
    for row, hint, wanted in zip(rows, kind.__annotations__.values(), _layout(kind), strict=True):  # type: ignore[arg-type]
        if wanted is None:
            number = row.view(np.float64)[0]
            values.append(int(number) if hint is int else number)
        else:
            shape = tuple(row[1 : 1 + wanted[1]])
            values.append(_array_at(row[0], shape, wanted[0]).reshape(shape))
    return kind(*values)
