"""Numbers in a config."""

import math
import re
from typing import Any

_DIGITS = r"\d+(?:_\d+)*"
_DECIMAL = rf"[+-]?(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][+-]?\d+)?"
NUMBER = re.compile(rf"({_DECIMAL})(?:\s*(/|\^|\*\*)\s*({_DECIMAL}))?", re.ASCII)
_SPACED = re.compile(r"[+-]?\d{1,3}(?:\s\d{3})+")
_TRAPS = {
    r"[+-]?0\d+": "has a leading zero; write ten as 10, and ten thousand as 10000, 10_000 or 1e4, never 10,000",
    r"[+-]?\d+(:\d+)+": "is not a number; write a range as {from: 1, to: 10, step: 1} and a ratio as 1/10",
    r"[+-]?\d+(,\d+)+(\.\d+)?": "has a comma; write 0.5 for a half, 10_000 for ten thousand and [1, 2] for a list",
    r"(?i)[+-]?\.?(nan|inf|infinity)": "is not a finite number",
}


def tidy(value: float) -> int | float:
    """A whole float as an int, so that 1e3 and 1000 are the same value everywhere."""
    if not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    return int(value) if value == int(value) and abs(value) < 2**63 else value


def parse_number(text: str) -> int | float | None:
    """The value of `1e-3`, `100_000`, `-1/4` or `10^5`; None for other text; ValueError for a likely slip."""
    plain = text.strip().replace("−", "-")
    for pattern, hint in _TRAPS.items():
        if re.fullmatch(pattern, plain):
            raise ValueError(f"'{text}' {hint}")
    match = NUMBER.fullmatch("".join(plain.split()) if _SPACED.fullmatch(plain) else plain)
    if not match:
        return None
    first, operator, second = match.groups()
    if not operator and first.isdigit() and len(first) < 300:
        return int(first)
    try:
        if operator == "/":
            return tidy(float(first) / float(second))
        return tidy(math.copysign(math.pow(abs(float(first)), float(second or 1)), float(first)))
    except (ArithmeticError, ValueError):
        raise ValueError(f"'{text}' is not a finite number") from None


def typed(value: Any) -> Any:
    """`value` with every text that spells a number or a truth value replaced by it, also inside lists."""
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, float):
        return tidy(value)
    if isinstance(value, str):
        number = parse_number(value)
        return {"true": True, "false": False}.get(value.lower(), value) if number is None else number
    return value
