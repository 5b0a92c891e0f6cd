"""Recording what a loss does to one row, by calling it on symbols.

It is recorded afresh for every data set, so it can never be stale. Its numbers are kept apart from its steps, so a loss
whose options change is still compiled only once.
"""

import functools
import math
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from polyak_exp.errors import InputError, is_library

MAX_STEPS = 20_000
Step = tuple[Any, ...]  # an operation, and the places of its arguments among the steps; or an input and its number
INPUTS = ("literal", "number", "parameter", "column")
_EXACT = (0, 1, -1, 2, 0.5)  # numbers that the code can make use of knowing
_BRANCH = (
    "it tests a value in Python, as `if`, `and`, `or`, `min` and `max` do; "
    "write math.where(condition, a, b), `&`, `|` or math.maximum(a, b), with `from polyak_exp import math`, "
    "and make arrays with np.stack, not np.array"
)
_NUMBER = (
    "it needs a value as a plain number; use the functions of polyak_exp.math, and np.stack([...]) "
    "where you would fill an array of floats"
)
_INDEX = "it uses a value as an index, a mask or a count; choose with math.where, and use math.logsumexp for SciPy's"


class Untraceable(InputError):
    """A loss does something that cannot be recorded."""


class Recording(NamedTuple):
    steps: tuple[Step, ...]  # the last is the result
    parameters: int
    numbers: int
    columns: int
    finite: bool = True  # whether the data is


class Traced(NamedTuple):
    recording: Recording
    numbers: list[float]


class Tape:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.numbers: list[float] = []
        self.limit: float = MAX_STEPS

    def add(self, *step: Any) -> "Symbol":
        if len(self.steps) >= self.limit:
            raise Untraceable(f"it takes over {MAX_STEPS:,} operations a row; write it as link_loss, or as loss")
        self.steps.append(step)
        return Symbol(self, len(self.steps) - 1)

    def place(self, value: Any, exact: bool = False) -> int:
        if type(value) is Symbol:
            if value.tape is not self:
                raise Untraceable("it uses a value that it kept from an earlier call")
            return value.place
        if isinstance(value, np.ndarray) and value.size == 1:
            return self.place(value.item(), exact)
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            raise Untraceable(f"it has {type(value).__name__} where one real number is needed")
        if exact or value in _EXACT:
            return self.add("literal", float(value)).place
        self.numbers.append(float(value))
        return self.add("number", len(self.numbers) - 1).place


def apply(operation: str, *values: Any) -> Any:
    """One operation on symbols and numbers, at least one of which is a symbol."""
    tape = next(value.tape for value in values if type(value) is Symbol)
    if operation == "power" and type(values[1]) is not Symbol and values[1] == 2:
        operation, values = "square", values[:1]
    return tape.add(operation, *[tape.place(value, operation == "power") for value in values])


def _is_many(value: Any) -> bool:
    return isinstance(value, np.ndarray | list | tuple)


def is_traced(*values: Any) -> bool:
    return any(type(value) is Symbol or (_is_many(value) and np.asarray(value).dtype == object) for value in values)


def _as_symbols(result: Any) -> Any:
    if not isinstance(result, np.ndarray):
        return result
    return result.view(Symbols) if is_traced(result) else result


def _objects(value: Any) -> np.ndarray:
    return np.asarray(value, object)


def elementwise(operation: str, plain: Callable[..., Any], *values: Any) -> Any:
    """`apply`, broadcast as NumPy does. `plain` takes the elements that hold no symbol."""

    def one(*items: Any) -> Any:
        return apply(operation, *items) if Symbol in map(type, items) else plain(*items)

    if not any(map(_is_many, values)):
        return one(*values)
    return _as_symbols(np.frompyfunc(one, len(values), 1)(*map(_objects, values)))


# By NumPy's names. Each has a meaning in `program`.
UFUNCS = frozenset({
    "add", "subtract", "multiply", "divide", "power", "negative", "positive", "square", "less", "less_equal", "greater",
    "greater_equal", "equal", "not_equal", "bitwise_and", "bitwise_or", "invert", "logical_and", "logical_or",
    "logical_not", "exp", "log", "log1p", "sqrt", "tanh", "sin", "cos", "absolute", "fabs", "maximum", "minimum",
    "logaddexp", "conjugate", "isnan", "isinf", "isfinite",
})  # fmt: skip


def _product(left: np.ndarray, right: np.ndarray) -> Any:
    """Its rounding is NumPy's to choose, and so ours. A long sum is taken in several chains, so that none waits."""
    tape = next((item.tape for array in (left, right) for item in array.flat if type(item) is Symbol), Tape())
    before = len(tape.steps)
    if left.ndim and right.ndim in (1, 2) and left.shape[-1] == len(right) >= 4:
        chains = 3 if len(right) >= 12 else 2
        first, *others = (left[..., start::chains] @ right[start::chains] for start in range(chains))
        result = sum(others, first)
    else:
        result = left @ right
    tape.steps[before:] = [("term", *step[1:]) if step[0] == "multiply" else step for step in tape.steps[before:]]
    return result


def _array_ufunc(self: Any, ufunc: np.ufunc, method: str, *values: Any, out: Any = None, **options: Any) -> Any:
    name = ufunc.__name__
    if name != "matmul" and name not in UFUNCS:
        raise Untraceable(f"np.{name} is not supported; use the functions of polyak_exp.math")
    for ignored in ("dtype", "casting", "subok"):  # every symbol is a float
        options.pop(ignored, None)
    if options.pop("where", True) is not True:
        raise Untraceable(f"np.{name} cannot take `where` here; use math.where")
    if method != "__call__":
        # NumPy adds and multiplies objects itself, but would compare them in Python.
        pairwise = np.frompyfunc(functools.partial(elementwise, name, ufunc), 2, 1, identity=None)
        action = ufunc if name in ("add", "multiply") else pairwise
        result = _as_symbols(getattr(action, method)(*map(_objects, values), **options))
    elif options:
        raise Untraceable(f"np.{name} cannot take `{min(options)}` here")
    elif name == "matmul":
        result = _as_symbols(_product(*map(_objects, values)))
    else:
        result = elementwise(name, ufunc, *values)
    if out is None:
        return result
    out[0][...] = result
    return out[0]


def _array_function(self: Any, function: Any, kinds: Any, values: Any, options: Any) -> Any:
    if function is np.where and len(values) == 3:
        return elementwise("where", np.where, *values)
    if function is np.nan_to_num:  # on objects it would do nothing
        raise Untraceable("np.nan_to_num is not supported; write math.where(np.isnan(x), 0, x)")
    if function is np.clip and len(values) == 3:
        return Symbols.clip(*values, **options)
    return _as_symbols(np.empty(0).__array_function__(function, (np.ndarray,), values, options))


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def method(*values: Any) -> Any:
        values = values[::-1] if reflected else values
        if _is_many(values[0]) or _is_many(values[-1]):
            return elementwise(ufunc.__name__, ufunc, *values)
        return apply(ufunc.__name__, *values)

    return method


def _refusal(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any) -> NoReturn:
        raise Untraceable(reason)

    return refuse


class Symbol:
    """A number that is not known yet."""

    __slots__ = ("place", "tape")
    shape, ndim, size = (), 0, 1

    def __init__(self, tape: Tape, place: int) -> None:
        self.tape, self.place = tape, place

    def sum(self, *_: Any, **__: Any) -> "Symbol":
        return self

    def astype(self, kind: Any) -> "Symbol":
        return self if np.dtype(kind).kind == "f" else _refusal(_INDEX)()

    mean = copy = item = sum
    __array_ufunc__, __array_function__ = _array_ufunc, _array_function
    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __neg__, __pos__, __abs__ = _operator(np.negative), _operator(np.positive), _operator(np.absolute)
    __lt__, __le__, __eq__ = _operator(np.less), _operator(np.less_equal), _operator(np.equal)
    __gt__, __ge__, __ne__ = _operator(np.greater), _operator(np.greater_equal), _operator(np.not_equal)
    __and__ = __rand__ = _operator(np.logical_and)
    __or__ = __ror__ = _operator(np.logical_or)
    __invert__ = _operator(np.logical_not)
    __bool__, __float__ = _refusal(_BRANCH), _refusal(_NUMBER)
    __index__ = __int__ = __hash__ = _refusal(_INDEX)
    # NumPy calls these on the elements of an array that the loss has built itself.
    exp, log, log1p, sqrt = _operator(np.exp), _operator(np.log), _operator(np.log1p), _operator(np.sqrt)
    tanh, sin, cos, conjugate = _operator(np.tanh), _operator(np.sin), _operator(np.cos), _operator(np.positive)


class Symbols(np.ndarray):
    """An array of symbols. Unlike a plain array of objects, it can be compared without asking what is true."""

    __array_ufunc__, __array_function__ = _array_ufunc, _array_function  # type: ignore[assignment]

    def astype(self, kind: Any, **_: Any) -> Any:  # type: ignore[override]
        return self.copy() if np.dtype(kind).kind == "f" else _refusal(_INDEX)()

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:  # type: ignore[override]
        raised = self if min is None else np.maximum(self, min)
        result = np.positive(raised) if max is None else np.minimum(raised, max)
        return result if out is None else np.positive(result, out=out)


def _inputs(tape: Tape, kind: str, first: int, shape: tuple[int, ...]) -> Any:
    array = np.empty(shape, object)
    for index in range(array.size):
        array.flat[index] = tape.add(kind, first + index)
    return array.view(Symbols) if shape else array.item()


def _refused(name: str, function: Any, error: Exception) -> Untraceable:
    """With the last line of the user's own that the error passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_library(frame.filename)]
    if own:
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno}{f': {own[-1].line}' if own[-1].line else ''})"
    else:
        code = getattr(function, "__code__", None)
        place = f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""
    cause = error.__cause__ if isinstance(error.__cause__, Untraceable) else error
    if isinstance(error, IndexError) and "integer" in str(error):
        cause = Untraceable(f"rows are plain arrays with no column names, or {_INDEX}")
    reason = cause if isinstance(cause, Untraceable) else f"{type(error).__name__}: {error}"
    return Untraceable(f"{name} cannot be traced{place}: {reason}")


def with_ridge(traced: Traced, l2: float) -> Traced:
    """The same loss + l2·‖θ‖²/2."""
    recording, tape = traced.recording, Tape()
    tape.steps, tape.numbers, tape.limit = list(recording.steps), list(traced.numbers), math.inf
    loss, theta = Symbol(tape, len(tape.steps) - 1), [Symbol(tape, place) for place in range(recording.parameters)]
    apply("add", loss, l2 / 2 * sum(item * item for item in theta))
    return Traced(recording._replace(steps=tuple(tape.steps), numbers=len(tape.numbers)), tape.numbers)


def record(
    function: Callable[..., Any], name: str, parameters: int | None, shapes: Sequence[tuple[int, ...]]
) -> Traced:
    """Call `function` on θ, unless `parameters` is None, and on one array for each shape."""
    tape, columns = Tape(), 0
    try:
        arguments = [] if parameters is None else [_inputs(tape, "parameter", 0, (parameters,))]
        for shape in shapes:
            arguments.append(_inputs(tape, "column", columns, shape))
            columns += np.size(arguments[-1])
        result = function(*arguments)
        if _is_many(result) and np.size(_objects(result)) != 1:
            raise Untraceable("it must return one number, the row's loss, and no gradient; add up an array with .sum()")
        tape.add("positive", tape.place(result))
    except Exception as error:
        raise _refused(name, function, error) from None
    return Traced(Recording(tuple(tape.steps), parameters or 0, len(tape.numbers), columns), tape.numbers)
