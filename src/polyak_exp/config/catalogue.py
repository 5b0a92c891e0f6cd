"""What `list` shows: the components with their options, and the bundled configs."""

import inspect
import re
from typing import Any

from polyak_exp.config.bundled import bundled
from polyak_exp.config.components import BUILT_IN, parameters
from polyak_exp.core.method import Method
from polyak_exp.theorems import BOUNDS

HEADINGS = {"model": "Models", "optimizers": "Optimizers", "data": "Data generators", "stop": "Stopping rules"}


def summary(component: Any) -> str:
    """The first line of a component's docstring."""
    return (inspect.getdoc(component.function if isinstance(component, Method) else component) or "").split("\n")[0]


def catalogue() -> str:
    sections = {}
    for kind, components in BUILT_IN.items():
        lines = []
        for name, target in components.items():
            options = ", ".join(f"{item.name}={item.default}".replace("=None", "") for item in parameters(target))
            lines.append(f"{name}{f' ({options})' * bool(options)}\n      {summary(target)}")
        sections[HEADINGS[kind]] = lines
    sections["Bounds, with s = γ²(t + 1)"] = [f"{name:<26}{bound.statement}" for name, bound in BOUNDS.items()]
    titles = {
        name: re.findall(r"(?m)^title: \"?(.*?)\"?$", path.read_text("utf-8")) for name, path in bundled().items()
    }
    sections["Bundled configs"] = [f"{name:<30}{''.join(title)}" for name, title in titles.items()]
    return "\n\n".join("\n  ".join([heading, *lines]) for heading, lines in sections.items())
