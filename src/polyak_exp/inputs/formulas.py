"""Arithmetic on named values, such as `4 * abs(stop.log_target) / data.margin^2`. No code is ever run."""

import ast
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

MAX_LENGTH = 300
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ln": np.log, "log": np.log, "log2": np.log2, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs,
    "ceil": np.ceil, "floor": np.floor,
}  # fmt: skip
Values = Mapping[str, Any]


class Formula:
    """A parsed formula. `names` are the dotted names that it reads."""

    def __init__(self, text: str) -> None:
        self.text, self.names = text, set[str]()
        try:
            if len(text) > MAX_LENGTH:
                raise ValueError
            tree = ast.parse(text.strip().replace("^", "**").replace("−", "-"), mode="eval")
            self._evaluate = self._build(tree.body)
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            allowed = f"numbers, names, + - * / ^ and {', '.join(FUNCTIONS)}"
            raise ValueError(f"'{text[:60]}' is not a formula of {allowed}, in {MAX_LENGTH} characters") from None

    def _build(self, node: ast.expr) -> Callable[[Values], Any]:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                number = float(value)
                return lambda values: number
            case ast.Name() | ast.Attribute() if all(part.isidentifier() for part in ast.unparse(node).split(".")):
                name = ast.unparse(node).lower()
                self.names.add(name)
                return lambda values: np.asarray(values[name], np.float64)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                function, operands = _OPERATORS[type(operator)], [left, right]
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                function, operands = _OPERATORS[type(operator)], [operand]
            case ast.Call(ast.Name(name), [operand], []) if name in FUNCTIONS:
                function, operands = FUNCTIONS[name], [operand]
            case _:
                raise ValueError
        parts = [self._build(operand) for operand in operands]
        return lambda values: function(*(part(values) for part in parts))

    def __call__(self, values: Values) -> Any:
        with np.errstate(all="ignore"):
            return self._evaluate(values)


@functools.lru_cache(maxsize=1024)
def formula(text: str | float) -> Formula:
    return Formula(str(text))
