"""The config before validation: one spelling for each shape, dotted keys, and formulas."""

import copy
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from polyak_exp.config.components import BUILT_IN, Components, display_name, parameters
from polyak_exp.config.sections import at, show
from polyak_exp.errors import InputError, suggest
from polyak_exp.inputs.formulas import formula
from polyak_exp.inputs.numbers import tidy, typed
from polyak_exp.inputs.yaml_text import MAX_DEPTH, MAX_NODES

KEYS = (
    "title",
    "model",
    "theta_star",
    "n",
    "seeds",
    "init",
    "data",
    "optimizers",
    "stop",
    "sweep",
    "trace",
    "expect",
    "figure",
)
SWEEPABLE = ("model", "theta_star", "n", "init", "data", "optimizers", "stop")
Tree = dict[str, Any]


def plain(root: Any) -> Any:
    """A copy in lists, dicts with lower-case keys and Python numbers. Components passed as objects stay as they are."""
    remaining = MAX_NODES

    def convert(value: Any, depth: int) -> Any:
        nonlocal remaining
        remaining -= 1
        if depth > MAX_DEPTH or remaining < 0:
            raise InputError(f"past the limit of {MAX_NODES:,} values or of {MAX_DEPTH} levels")
        if isinstance(value, Mapping):
            return {str(key).strip().lower(): convert(item, depth + 1) for key, item in value.items()}
        if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
            return value.item()
        if isinstance(value, list | tuple | range | np.ndarray):
            return [convert(item, depth + 1) for item in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return convert(root, 0)


def normalize(tree: Any) -> Tree:
    """Write every component as a mapping and `optimizers` as a list, in place."""
    if not isinstance(tree, dict):
        raise InputError(f"a config is a mapping with keys such as model and optimizers, not {show(tree)}")
    for key, value in list(tree.items()):
        if key not in KEYS:
            raise InputError(f"{key}: unknown key; {suggest(key, KEYS)}")
        if value is None and key != "seeds":  # a forgotten count must not become a single seed
            del tree[key]
        elif key == "optimizers":
            items = value if isinstance(value, list) else [value]
            tree[key] = [item if isinstance(item, dict) else {"name": item} for item in items]
        elif key in BUILT_IN and not isinstance(value, dict):
            tree[key] = {"rule" if key == "stop" else "name": value}
    return tree


def labels(tree: Tree) -> list[str]:
    return [str(item.get("label", display_name(item.get("name")))) for item in tree.get("optimizers", [])]


def _takes(components: Components, kind: str, name: Any) -> set[str]:
    return {item.name.lower() for item in parameters(components.find(kind, name)[0])}


def _optimizers_at(tree: Tree, steps: list[str], components: Components) -> tuple[list[Tree], list[str]]:
    """`optimizers.LABEL.option` picks by label, name or position; `optimizers.option` picks all that have it."""
    items = tree.get("optimizers", [])
    if len(steps) == 1:
        chosen = [item for item in items if steps[0] in _takes(components, "optimizers", item.get("name"))]
        if not chosen:
            raise ValueError(f"no optimizer in this config has the option '{steps[0]}'")
        return chosen, steps
    wanted = ".".join(steps[:-1])
    for names in (labels(tree), [display_name(item.get("name")) for item in items], map(str, range(len(items)))):
        if chosen := [item for item, name in zip(items, names, strict=True) if name.lower() == wanted]:
            return chosen, steps[-1:]
    raise ValueError(f"no optimizer is called '{wanted}'; {suggest(wanted, labels(tree))}")


def assign(tree: Tree, key: str, value: Any, components: Components) -> None:
    """Set a dotted key, in place."""
    steps, kind = key.lower().split("."), key.lower().split(".")[0]
    nodes: list[Any] = [tree]
    with at(key):
        if kind == "optimizers" and steps[1:]:
            nodes, steps = _optimizers_at(tree, steps[1:], components)
        elif kind == "sweep" and steps[1:]:
            steps = [*steps[: (depth := 2 if steps[1] == "paired" else 1)], *filter(None, [".".join(steps[depth:])])]
        for node in nodes:
            for depth, step in enumerate(steps, 1):
                slot: Any = step
                if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
                    slot = int(step)
                elif not isinstance(node, dict):
                    raise ValueError(f"{show(node)} has no '{step}'")
                if depth < len(steps):
                    node = node[slot] if isinstance(node, list) else node.setdefault(slot, {})
            if kind in BUILT_IN and slot in ("name", "rule") and slot in node:
                # Another component takes over the options that it shares with the old one, and no others.
                for option in _takes(components, kind, node[slot]) - _takes(components, kind, value):
                    node.pop(option, None)
            node[slot] = plain(value)
    normalize(tree)


def _leaves(node: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """The container, slot and dotted key of every scalar and formula."""
    for slot, value in node.items() if isinstance(node, dict) else enumerate(node):
        inner = f"{path}.{slot}".lstrip(".")
        if isinstance(value, list) or (isinstance(value, dict) and set(value) != {"formula"}):
            yield from _leaves(value, inner)
        else:
            yield node, slot, inner


def constants(tree: Tree) -> dict[str, float]:
    """The numbers that describe a run, by dotted key."""
    result = {}
    for node, slot, key in _leaves({key: tree[key] for key in SWEEPABLE if key in tree and key != "optimizers"}, ""):
        try:
            value = typed(node[slot])
        except ValueError:
            continue  # validation reports it, if it is meant as a number
        if isinstance(value, int | float):
            result[key] = value
    return result


def formula_names(tree: Tree) -> set[str]:
    """The names that the config's `{formula: ...}` values read."""
    names = set[str]()
    for node, slot, key in _leaves({key: tree[key] for key in SWEEPABLE if key in tree}, ""):
        if isinstance(node[slot], dict):
            with at(key):
                names |= formula(str(node[slot]["formula"])).names or {""}
    return names


def with_formulas(tree: Tree, swept: dict[str, Any]) -> Tree:
    """A copy of the tree with each `{formula: ...}` replaced by its value."""
    result = {key: plain(tree[key]) for key in SWEEPABLE if key in tree}
    values = constants(tree) | {key: value for key, value in swept.items() if isinstance(value, int | float)}
    for node, slot, key in list(_leaves(result, "")):
        if isinstance(node[slot], dict):
            with at(key):
                parsed = formula(str(node[slot]["formula"]))
                for name in sorted(parsed.names - set(values)):
                    raise ValueError(f"'{name}' is not a number given in this config; {suggest(name, values)}")
                node[slot] = tidy(float(parsed(values)))
    return result


def variant(tree: Tree, swept: dict[str, Any], components: Components) -> Tree:
    """A copy of the tree with one combination of swept values in place."""
    result = {
        key: plain(tree[key]) if any(name.startswith(key) for name in swept) else copy.copy(tree[key])
        for key in SWEEPABLE
        if key in tree
    }
    for key, value in swept.items():
        if key.split(".")[0] not in SWEEPABLE:
            raise InputError(f"sweep.{key}: cannot be swept; {suggest(key.split('.')[0], SWEEPABLE)}")
        if isinstance(value, dict) and not key.startswith("optimizers"):
            value = {name: item for name, item in value.items() if name != "label"}
        assign(result, key, value, components)
    return result
