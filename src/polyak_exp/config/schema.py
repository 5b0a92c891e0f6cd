"""The JSON Schema of a config, from the same signatures and sections that validate it."""

from typing import Any

from polyak_exp.config.catalogue import summary
from polyak_exp.config.components import BUILT_IN, options_schema
from polyak_exp.config.expectations import SLOPES, Expectation, Panel, Source
from polyak_exp.config.grids import POPULATION, Span
from polyak_exp.config.scenario import Init, Limits, Signal
from polyak_exp.config.tuning import Tune
from polyak_exp.data.files import DataFile
from polyak_exp.inputs.numbers import NUMBER
from polyak_exp.inputs.sections import Section

Schema = dict[str, Any]
_WRITTEN = {"$ref": "#/$defs/written"}
_PLUGIN = {"type": "string", "pattern": r"\.py:\w+$"}


def _relax(node: Any) -> Any:
    """Wherever a number may stand, so may `1/4` or a formula. YAML reads some labels as numbers."""
    if isinstance(node, list):
        return [_relax(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _relax(value) for key, value in node.items() if not (key == "title" and isinstance(value, str))}
    if node.get("type") in ("number", "integer"):
        return {"anyOf": [node, _WRITTEN]}
    return (
        node | {"type": ["string", "number", "boolean"]}
        if node.get("type") == "string" and "enum" not in node
        else node
    )


def _section(section: type[Section], **extra: Schema) -> Schema:
    schema = _relax(section.model_json_schema())
    return schema | {"properties": extra | schema.get("properties", {})}


def _component(kind: str, key: str = "name", **extra: Schema) -> Schema:
    known = BUILT_IN[kind]
    choices: list[Schema] = [{"const": name, "description": summary(target)} for name, target in known.items()]
    for name, target in known.items():
        section = _section(options_schema(target), **{key: {"const": name}}, **extra)
        for option in section["properties"].keys() - {key, *extra} if kind == "optimizers" else ():
            section["properties"][option] = {"anyOf": [section["properties"][option], {"$ref": "#/$defs/tuned"}]}
        choices.append(section | {"description": summary(target)})
    if kind != "stop":
        choices += [_PLUGIN, {"type": "object", "properties": {"name": _PLUGIN}, "required": ["name"]}]
    return {"anyOf": choices}


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _expectation() -> Schema:
    """A joint fit is written with lists, and stored as one expectation for each axis."""
    schema = _section(Expectation)
    keys = {key: value for key, value in schema["properties"].items() if key != "joint"}
    return schema | {"properties": keys | {key: _one_or_more(keys[key]) for key in ("against", "tolerance", *SLOPES)}}


def config_schema() -> Schema:
    number = _relax({"type": "number"})
    numbers = _one_or_more(number)["anyOf"]
    formula = {"type": "object", "properties": {"formula": {"type": "string"}}, "required": ["formula"]}
    data = _component("data")
    data["anyOf"].append(_section(DataFile) | {"required": []})  # a sweep can supply the path
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "polyak-exp config",
        "type": "object",
        "additionalProperties": False,
        "$defs": {
            "written": {"anyOf": [{"type": "string", "pattern": f"^{NUMBER.pattern}$"}, formula]},
            "tuned": {
                "type": "object",
                "properties": {"tune": {}},
                "required": ["tune"],
                "additionalProperties": False,
            },
            "optimizer": _component("optimizers", label={"type": ["string", "number"]}),
        },
        "properties": {
            "title": {"type": "string"},
            "source": _section(Source),
            "model": _component("model"),
            "theta_star": {"anyOf": [*numbers, _section(Signal) | {"required": []}]},
            "n": {"anyOf": [*numbers, _section(Span), {"const": POPULATION}]},
            "seeds": {"anyOf": [*numbers, _section(Span)]},
            "init": _section(Init),
            "data": data,
            "optimizers": _one_or_more({"$ref": "#/$defs/optimizer"}),
            "stop": _component("stop", "rule", **_section(Limits)["properties"]),
            "sweep": {
                "type": "object",
                "description": "From dotted keys to grids. Those under `paired` move together.",
            },
            "tune": _section(Tune),
            "trace": {"enum": [True, False, "all"]},
            "timing": {"type": "boolean"},
            "expect": _one_or_more(_expectation()),
            "figure": _one_or_more(_section(Panel)),
        },
    }
