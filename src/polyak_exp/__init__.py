"""Measure the convergence rates of optimizers and check them against theory. See docs/api.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyak_exp import math
    from polyak_exp.api.diagnosing import Diagnosis, diagnose
    from polyak_exp.api.fitting import TableFit, fit
    from polyak_exp.api.result import Result
    from polyak_exp.api.reviewing import Combined, check, plot, report
    from polyak_exp.api.running import run, run_all
    from polyak_exp.core.method import estimator, optimizer
    from polyak_exp.core.model import Model
    from polyak_exp.core.rows import Examples
    from polyak_exp.core.run import Run, evaluate, evaluate_batch, hessian, record, set_estimate
    from polyak_exp.errors import InputError, PolyakError

__all__ = [
    "Combined", "Diagnosis", "Examples", "InputError", "Model", "PolyakError", "Result", "Run", "TableFit", "check",
    "diagnose", "estimator", "evaluate", "evaluate_batch", "fit", "hessian", "math", "optimizer", "plot", "record",
    "report", "run", "run_all", "set_estimate",
]  # fmt: skip

# Lightest first: a name is imported on first use, so that --help and a plug-in do not wait for pandas.
_MODULES = (
    "errors", "core.rows", "core.run", "core.method", "core.model",
    "api.running", "api.fitting", "api.reviewing", "api.diagnosing",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "math":
        return importlib.import_module(f"{__name__}.math")
    for module in _MODULES if name in __all__ else ():
        if (found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None)) is not None:
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
