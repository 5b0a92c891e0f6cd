"""Expressions as a graph in which equal expressions are one node.

Only rewrites that keep NaN and infinities are made, so x − x and 0·x stay as they are.
"""

import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# When a node is computed: once from θ, for each row, or once from the means over rows.
BEFORE, ROW, AFTER = range(3)
AS_WRITTEN = "as written"  # the detail of a product that must be rounded by itself
CONDITIONS = ("<", "<=", "==", "!=", "and_", "or_", "not_")
_FOLDED: dict[str, Any] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg}


class Node:
    """`detail` is what its operation needs beside its arguments: a literal's value, an input's place, or a rule."""

    __slots__ = ("__weakref__", "arguments", "detail", "operation", "stage")

    def __init__(self, operation: str, arguments: tuple["Node", ...], detail: Any, stage: int) -> None:
        self.operation, self.arguments, self.detail, self.stage = operation, arguments, detail, stage

    def is_literal(self, value: float) -> bool:
        return self.operation == "literal" and self.detail == value

    def __add__(self, other: "Value") -> "Node":
        other = lift(other)
        if self.is_literal(0) or other.is_literal(0):
            return other if self.is_literal(0) else self
        return node("add", self, other)

    def __sub__(self, other: "Value") -> "Node":
        other = lift(other)
        if self.is_literal(0) or other.is_literal(0):
            return -other if self.is_literal(0) else self
        return node("sub", self, other)

    def __mul__(self, other: "Value") -> "Node":
        other = lift(other)
        for factor, rest in ((self, other), (other, self)):
            if factor.is_literal(1) or factor.is_literal(-1):
                return rest if factor.detail > 0 else -rest
        return node("mul", self, other)

    def __truediv__(self, other: "Value") -> "Node":
        other = lift(other)
        if self.stage == ROW and other.stage == BEFORE:
            return self * (1 / other)
        return node("div", self, other)

    def __neg__(self) -> "Node":
        return self.arguments[0] if self.operation == "neg" else node("neg", self)

    def __radd__(self, other: float) -> "Node":
        return lift(other) + self

    def __rsub__(self, other: float) -> "Node":
        return lift(other) - self

    def __rmul__(self, other: float) -> "Node":
        return lift(other) * self

    def __rtruediv__(self, other: float) -> "Node":
        return lift(other) / self

    def __lt__(self, other: "Value") -> "Node":
        return node("<", self, other)

    def __gt__(self, other: "Value") -> "Node":
        return node("<", other, self)


Value = Node | float
Partials = Callable[..., Sequence[Value]]  # of a result and its inputs
_nodes = weakref.WeakValueDictionary[Any, Node]()


def node(operation: str, *values: Value, detail: Any = None, stage: int = BEFORE) -> Node:
    arguments = tuple(map(lift, values))
    if operation in _FOLDED and all(argument.operation == "literal" for argument in arguments):
        return lift(_FOLDED[operation](*(argument.detail for argument in arguments)))
    stage = max([stage, *(argument.stage for argument in arguments)])
    return _nodes.setdefault((operation, detail, *map(id, arguments)), Node(operation, arguments, detail, stage))


def lift(value: Value) -> Node:
    return value if isinstance(value, Node) else node("literal", detail=float(value) + 0.0)


def parameter(place: int) -> Node:
    return node("parameter", detail=place)


def given(place: int) -> Node:
    """Any other number that is the same for every row."""
    return node("given", detail=place)


def column(place: int) -> Node:
    return node("column", detail=place, stage=ROW)


def where(condition: Node, chosen: Value, otherwise: Value) -> Node:
    return node("where", condition, chosen, otherwise)


def defined(value: Node, partials: Partials, *inputs: Node) -> Node:
    """`value`, with its derivatives by `inputs` stated, where those of its formula would be wrong or would cancel."""
    return node("defined", value, *inputs, detail=partials)


def mean(value: Node) -> Node:
    """Over the rows. A factor or a term that they all share is taken out."""
    outer: list[Node] = []
    while value.operation in ("neg", "mul", "add") and sum(part.stage == ROW for part in value.arguments) == 1:
        outer.append(value)
        value = next(part for part in value.arguments if part.stage == ROW)
    result = node("mean", value, stage=AFTER) if value.stage == ROW else value
    for item in reversed(outer):
        result = node(item.operation, *(result if part.stage == ROW else part for part in item.arguments))
    return result


def in_order(roots: Iterable[Node], below: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Each node after those below it. The order depends on the structure alone, and so does the rounding."""
    seen: set[Node] = set()
    result: list[Node] = []
    stack: list[tuple[Node | None, Any]] = [(None, iter(roots))]
    while stack:
        parent, children = stack[-1]
        child = next(itertools.filterfalse(seen.__contains__, children), None)
        if child is not None:
            seen.add(child)
            stack.append((child, iter(below(child))))
            continue
        stack.pop()
        if parent is not None:
            result.append(parent)
    return result
