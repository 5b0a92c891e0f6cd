"""The versions that a result depends on."""

import functools
import platform
from importlib.metadata import version

from polyak_exp.config import fingerprints


@functools.cache
def packages() -> dict[str, str]:
    names = ("polyak-exp", "numpy", "numba", "scipy", "pandas", "matplotlib")
    return {"python": platform.python_version()} | {name: version(name) for name in names}


@functools.cache
def engine(classifies: bool) -> str:
    """A hash of the code and the libraries that every run of this kind of model passes through."""
    runner = (
        f"experiment.{name}" for name in ("instances", "monitor", "classification" if classifies else "estimation")
    )
    sources = fingerprints.of_modules(*runner, "core.native")
    return fingerprints.digest(sources, [packages()[name] for name in ("numpy", "numba", "scipy")])
