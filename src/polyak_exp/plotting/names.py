"""What methods, keys, formulas and numbers are called in a figure."""

import math
import re
from typing import Any

from polyak_exp.results.tables import ResultTables

# From built-in name to the name in the papers.
METHODS = {
    "gd": "Fixed-step GD", "em": "EM", "polyak": "Polyak", "adaptive_polyak": "Adaptive Polyak (Algorithm 1)",
    "backtracking_polyak": "Backtracking Polyak", "alternating_polyak": "Alternating GD and Polyak",
    "stochastic_polyak": "Stochastic Polyak", "minimizer": "Exact minimizer", "normalized_gd": "Normalized GD",
    "exponential_gd": "Exponential-step GD", "adagrad": "AdaGrad", "adam": "Adam", "lbfgs": "L-BFGS", "sgd": "SGD",
    "newton": "Newton", "cubic_newton": "Cubic Newton", "nesterov": "Nesterov", "momentum": "Heavy ball",
    "risk_adaptive": "Adaptive-step GD", "derivative_adaptive": "Derivative-normalized GD",
    "dual_momentum": "Dual momentum", "batch_perceptron": "Batch Perceptron", "perceptron": "Perceptron",
}  # fmt: skip
# The swept values that are identifiers, by their key.
VALUES = {
    "model.name": {"glm": "Generalized linear model", "gmm": "Gaussian mixture", "mlr": "Mixed linear regression"},
    "model.loss": {
        "exp": "exponential loss", "logistic": "logistic loss", "polynomial": "polynomial loss",
        "semicircle": "semicircle loss",
    },
    "model.activation": {"leaky_relu": "leaky ReLU", "relu": "ReLU", "gelu": "GELU", "silu": "SiLU"},
    "model.as_printed": {"true": "as printed", "false": "mended"},
}  # fmt: skip
AXES = {
    "exp(log_risk)": "risk", "n": "sample size n", "theta_star.dimension": "dimension d", "seconds": "time (seconds)",
    "stop.max_iterations": "budget T", "finished": "share of runs that finished", "ln(n)": "ln n",
}  # fmt: skip
SYMBOLS = {
    "margin": "γ", "eta": "η", "sigma": "σ", "stop.target": "ε", "abs(stop.log_target)": "ln(1/ε)",
    "theta_star.norm": "‖θ*‖", "dimension": "d", "stop.max_iterations": "T", "iteration": "t",
}  # fmt: skip
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def number_name(value: float) -> str:
    if value == 0 or 0.001 <= abs(value) < 1e4 or not math.isfinite(value):
        return f"{value:.6g}".replace("-", "−")
    digits, exponent = f"{abs(value):.2e}".split("e")
    factor = "" if float(digits) == 1 else f"{float(digits):g}×"
    return f"{'−' * bool(value < 0)}{factor}10{str(int(exponent)).translate(_RAISED)}"


def power_name(value: float) -> str:
    if abs(value) in (0, 1, 10):
        return number_name(value)
    return f"{'−' * bool(value < 0)}10{str(round(math.log10(abs(value)))).translate(_RAISED)}"


def method_names(saved: ResultTables) -> dict[str, str]:
    """From label to name. A label that the user gave stays as it is."""
    given = {str(item.get("label")) for item in saved.manifest["config"].get("optimizers", ())}
    names = {
        label: METHODS.get(label, label) if label == built_in and label not in given else label
        for label, built_in in saved.optimizers.items()
    }
    return {label: name if list(names.values()).count(name) == 1 else label for label, name in names.items()}


def short_name(key: str) -> str:
    """A key or a formula in the papers' symbols."""
    if key in SYMBOLS:
        return SYMBOLS[key]
    return re.sub(
        r"[a-z_][\w.]*", lambda found: SYMBOLS.get(found[0]) or SYMBOLS.get(last := found[0].split(".")[-1], last), key
    )


def axis_name(key: str) -> str:
    return AXES.get(key) or (key if key == "iteration" else short_name(key))


def value_name(key: str, value: Any) -> str:
    return VALUES.get(key, {}).get(value, value) if isinstance(value, str) else number_name(value)


def is_blank(value: Any) -> bool:
    """A swept option is blank for the optimizers that do not have it."""
    return value is None or value != value


def group_label(group: dict[str, Any]) -> str:
    names = {key: value_name(key, value) for key, value in group.items() if not is_blank(value)}
    return ", ".join(
        name
        if isinstance(group[key], str) and key != "n" and name not in ("true", "false")
        else f"{short_name(key)} = {name}"
        for key, name in names.items()
    )
