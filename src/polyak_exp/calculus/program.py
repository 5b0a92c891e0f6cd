"""A recording as machine code for what is wanted of it. The code is kept on disk, for other processes too."""

import functools
import hashlib
import math
import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from polyak_exp.calculus import functions
from polyak_exp.calculus.derivatives import along, derivatives
from polyak_exp.calculus.graph import AS_WRITTEN, CONDITIONS, Node, column, given, lift, mean, node, parameter, where
from polyak_exp.calculus.tracing import INPUTS, Recording, Traced
from polyak_exp.compiled.cache import remembered
from polyak_exp.compiled.jit import Kernel, Vector, address

# What is wanted. All but CHOSEN are of rows in tiles.
GRADIENT = "gradient"  # the mean loss and its gradient
CHOSEN = "chosen"  # the same, of the rows of a matrix that a batch names
CURVATURE = "curvature"  # the Hessian times a direction
SLOPES = "slopes"  # the mean loss; and in place of the first column, each row's derivative by it
BENDS = "bends"  # in place of the first column, each row's second derivative by it

_lock = threading.Lock()
_CHOICES: dict[str, Callable[..., Node]] = {
    "where": where,
    **dict.fromkeys(("logical_and", "bitwise_and"), functools.partial(node, "and_")),
    **dict.fromkeys(("logical_or", "bitwise_or"), functools.partial(node, "or_")),
    **dict.fromkeys(("logical_not", "invert"), functools.partial(node, "not_")),
}
_MEANINGS: dict[str, Callable[..., Node]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "term": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lift,
    "conjugate": lift,
    "isnan": lambda x: node("!=", x, x),
    "isinf": lambda x: node("==", functions.absolute(x), math.inf),
    "isfinite": lambda x: functions.absolute(x) < math.inf,
    "square": lambda x: x * x,
    "less": operator.lt,
    "greater": operator.gt,
    "less_equal": functools.partial(node, "<="),
    "greater_equal": lambda first, second: node("<=", second, first),
    "equal": functools.partial(node, "=="),
    "not_equal": functools.partial(node, "!="),
    "minimum": lambda first, second: -functions.maximum(-first, -second),
    "fabs": functions.absolute,
    "logaddexp": functions.logsumexp,
}


# At an edge, the last bit of an argument decides these. What leads to them is rounded as NumPy would round it.
_EDGED = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "sqrt", "log", "log1p", "power"}
_EDGED |= {"absolute", "fabs", "maximum", "minimum"}
_AS_WRITTEN: dict[str, Callable[..., Node]] = {
    "multiply": functools.partial(node, "mul", detail=AS_WRITTEN),
    "square": lambda x: node("mul", x, x, detail=AS_WRITTEN),
    "divide": functools.partial(node, "div"),
}


def _before_an_edge(recording: Recording) -> set[int]:
    found: set[int] = set()
    for place, (operation, *arguments) in reversed([*enumerate(recording.steps)]):
        if operation not in INPUTS and (operation in _EDGED or place in found):
            found.update(arguments)
    return found


def _number(value: Node) -> Node:
    return where(value, 1, 0) if value.operation in CONDITIONS else value


def _condition(value: Node) -> Node:
    return value if value.operation in CONDITIONS else node("!=", value, 0)


def _replay(recording: Recording) -> Node:
    inputs: dict[str, Callable[[Any], Node]] = {
        "literal": lift,
        "parameter": parameter,
        "number": given,
        "column": column,
    }
    nodes, strict = list[Node](), _before_an_edge(recording)
    for operation, *places in recording.steps:
        if operation in inputs:
            nodes.append(inputs[operation](places[0]))
            continue
        arguments = [nodes[place] for place in places]
        conditions = 0 if operation not in _CHOICES else 1 if operation == "where" else len(arguments)
        meaning = _CHOICES.get(operation) or _MEANINGS.get(operation) or getattr(functions, operation)
        meaning = _AS_WRITTEN.get(operation, meaning) if len(nodes) in strict else meaning
        nodes.append(meaning(*map(_condition, arguments[:conditions]), *map(_number, arguments[conditions:])))
    return nodes[-1]


def _outputs(recording: Recording, wanted: str) -> tuple[list[Node], dict[int, Node]]:
    loss = _replay(recording)
    if wanted in (SLOPES, BENDS):
        (slope,) = derivatives(loss, [column(0)])
        return ([mean(loss)], {0: slope}) if wanted == SLOPES else ([lift(0)], {0: derivatives(slope, [column(0)])[0]})
    theta = [parameter(place) for place in range(recording.parameters)]
    if wanted == CURVATURE:
        slope = along(loss, {item: given(recording.numbers + place) for place, item in enumerate(theta)})
        return [lift(0), *derivatives(slope, theta, recording.finite)], {}
    return [mean(loss), *derivatives(loss, theta, recording.finite)], {}


@functools.cache
def _machine() -> tuple[Any, Callable[[], Any], str]:
    """LLVM, a maker of its targets, and this CPU's description."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    target = binding.Target.from_triple(binding.get_process_triple())
    options = {"cpu": cpu, "features": features, "opt": 2, "codemodel": "jitdefault", "jit": True}
    return binding, lambda: target.create_target_machine(**options), f"{binding.llvm_version_info} {cpu} {features}"


@functools.cache
def lanes() -> int:
    """How many rows a tile has: one vector's worth."""
    return 8 if "+avx512f" in _machine()[2] else 4


def _build(recording: Recording, wanted: str) -> bytes:
    from polyak_exp.calculus.codegen import module_for

    binding, new_target, _ = _machine()
    text = module_for(*_outputs(recording, wanted), recording.columns, lanes(), wanted == CHOSEN)
    return new_target().emit_object(binding.parse_assembly(text))


@functools.cache  # also keeps the machine code alive
def _loaded(recording: Recording, wanted: str) -> tuple[int, Any]:
    from polyak_exp.calculus.codegen import ENTRY

    binding, new_target, machine = _machine()
    name = hashlib.sha256(repr((recording, wanted, machine, lanes())).encode()).hexdigest()[:32]
    code = remembered(f"{wanted}-{name}", lambda: _build(recording, wanted))
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), new_target())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(ENTRY), engine


def code_of(recording: Recording, wanted: str) -> int:
    with _lock:
        return _loaded(recording, wanted)[0]


def kernel_of(traced: Traced, wanted: str, rows: np.ndarray) -> Kernel:
    """One that takes a `Batch` of these rows."""
    table = np.array([0.0, *traced.numbers, *[0.0] * traced.recording.parameters])
    table.view(np.int64)[0] = address(rows)
    return Kernel(code_of(traced.recording, wanted), address(table), (table, rows))


def direction_of(kernel: Kernel, size: int) -> Vector:
    """Where a kernel of CURVATURE reads it."""
    return kernel.owned[0][-size:]
