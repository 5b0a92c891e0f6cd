"""Reading manifest.json, and telling a damaged one from someone else's."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from polyak_exp.config.expectations import Expectation, Panel, Source
from polyak_exp.errors import InputError
from polyak_exp.results.layout import MANIFEST, STORE, TOOL, require_known_format
from polyak_exp.results.migrations import upgrade_manifest


class _Part(BaseModel, defer_build=True):
    """Building one takes longer than refusing a config, so it waits for its first use."""


class _Config(_Part):
    trace: bool | Literal["all"]
    source: Source = Source()


class _Tuning(_Part):
    by: str
    columns: dict[str, bool]


class _Manifest(_Part):
    """What a reader may rely on, once an earlier format has been upgraded."""

    format_version: int
    name: str
    title: str
    config: _Config
    versions: dict[str, Any]
    runs: int
    metrics: list[dict[str, str | bool]]
    bounded: bool
    timing: bool = False
    tuning: _Tuning | None = None
    notes: list[str] = []
    random: bool
    estimators: list[str]
    cases: list[dict[str, Any]]
    optimizers: dict[str, str]
    axes: list[list[str]]
    text_columns: list[str]
    constants: dict[str, float | bool]
    expectations: list[Expectation]
    panels: list[Panel]
    plugin_sources: dict[str, str] = {}
    checksums: dict[str, str] = {}


def signed_manifest(folder: Path) -> dict[str, Any] | None:
    """The manifest, unchecked, if it says that this tool wrote it. A newer format is refused."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    if not (isinstance(manifest, dict) and manifest.get("tool") == TOOL):
        return None
    if isinstance(version := manifest.get("format_version"), int):
        require_known_format(folder, version)
    return manifest


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path}: {reason}. Run its config again to mend the folder; stored runs are reused")


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = signed_manifest(folder)
    if manifest is None and (folder / STORE).is_file():
        raise damaged(folder / MANIFEST, f"is missing, damaged or not from {TOOL}")
    if manifest is None:
        raise InputError(f"{folder}: not a results folder, since it has no readable {MANIFEST} from {TOOL}")
    try:
        manifest = upgrade_manifest(manifest)
        _Manifest.model_validate(manifest, strict=True)
    except (LookupError, TypeError, AttributeError):
        raise damaged(folder / MANIFEST, "is damaged") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise damaged(folder / MANIFEST, f"is damaged ({place}: {first['msg']})") from None
    return manifest
