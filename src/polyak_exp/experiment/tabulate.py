"""Writing a finished sweep as runs.csv, traces.csv, bounds.csv and the manifest."""

import json
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyak_exp.config.expectations import ITERATION
from polyak_exp.config.plan import Plan
from polyak_exp.core.metric import EPOCH, SECONDS, Metric, trace_columns
from polyak_exp.experiment.facts import plan_facts
from polyak_exp.experiment.journal import BOUND_COLUMNS
from polyak_exp.experiment.runner import BOUNDS, OWN, PACE, RANDOM, TRACE_COLUMNS, cells_of
from polyak_exp.experiment.tuning import TRIAL_COLUMNS
from polyak_exp.experiment.versions import engine, packages
from polyak_exp.experiment.yardstick import LOWERED, OPTIMUM, against_lowest
from polyak_exp.results import folder as files
from polyak_exp.results.csv_text import csv_text, float_texts
from polyak_exp.results.layout import FORMAT_VERSION, MANIFEST, TIMINGS, TOOL, TUNING, checksum, raw_tables
from polyak_exp.results.replacement import make_way
from polyak_exp.results.store import RunId, Store

CHUNK = 500  # rows, which stay in cache while their columns are written


class Entry(NamedTuple):
    keys: tuple[Any, ...]  # optimizer, n, seed and the swept values
    run: RunId
    row: dict[str, Any]
    loss: Hashable  # the same for runs on one loss: one model on one data set


def _order(entry: Entry) -> tuple[Any, ...]:
    label, n, seed, *swept = entry.keys
    if not swept:
        return label, isinstance(n, str), n, seed
    return label, isinstance(n, str), n, seed, *((isinstance(value, str), value) for value in swept)


def _with_lowest_optima(entries: list[Entry]) -> list[Entry]:
    """A run that refutes f* does so for all runs on its loss."""
    lowest: dict[Hashable, dict[str, Any]] = {}
    disputed = set()
    for _, _, row, loss in entries:
        if OPTIMUM in row and (own := row[OPTIMUM][0]) != (least := lowest.setdefault(loss, row)[OPTIMUM][0]):
            disputed.add(loss)
            if own < least:
                lowest[loss] = row
    if not disputed:
        return entries
    return [
        entry._replace(row=against_lowest(entry.row, lowest[entry.loss]))
        if entry.loss in disputed and OPTIMUM in entry.row
        else entry
        for entry in entries
    ]


def _metrics(plan: Plan, entries: list[Entry]) -> list[Metric]:
    """Those that the models declare, then those that the runs turned out to have."""
    rows = [entry.row for entry in entries]
    known = [metric for metric in plan.metrics if metric.in_runs or metric.in_traces]
    if EPOCH not in known and any(EPOCH.name in row for row in rows):
        known.append(EPOCH)
    measured = dict.fromkeys(name for row in rows for name in row.get(OWN, ()))
    traced = dict.fromkeys(name for row in rows for name in row.get(TRACE_COLUMNS, ()) if plan.trace)
    taken = {ITERATION, SECONDS.name, *(metric.name for metric in known)}
    names = [name for name in measured | traced if name not in taken]
    return known + [Metric(name, in_runs=name in measured, in_traces=name in traced, users=True) for name in names]


def _runs_text(entries: list[Entry], names: list[str], epochs: bool) -> Iterator[str]:
    for first in range(0, len(entries), CHUNK):
        rows = ((entry.keys, cells_of(entry.row, epochs)) for entry in entries[first : first + CHUNK])
        yield csv_text([(*keys, *map(row.get, names)) for keys, row in rows])


def _trace_text(entries: list[Entry], store: Store, names: list[str]) -> Iterator[str]:
    for entry in entries:
        if stored := entry.row.get(TRACE_COLUMNS):
            keys = csv_text([entry.keys])[:-1]
            trace = dict(
                zip(stored, np.frombuffer(store.trace(entry.run), "<f8").reshape(-1, len(stored)).T, strict=True)
            )
            if LOWERED in entry.row and "excess_loss" in trace:
                trace["excess_loss"] = np.maximum(trace["loss"] - entry.row[LOWERED], 0.0)
            trace.setdefault(EPOCH.name, trace[ITERATION] * entry.row.get(PACE, 1.0))
            steps = trace[ITERATION].astype(np.int64).tolist()
            columns = [float_texts(trace[name]) if name in trace else [""] * len(steps) for name in names]
            lines = map(",".join, zip(map(str, steps), *columns, strict=True))
            yield "".join([f"{keys},{line}\n" for line in lines])


def _write_timings(path: Path, keys: list[str], entries: list[Entry], store: Store, traced: bool) -> None:
    """Each whole run, with no iteration; and then each line of traces.csv."""
    with files.replacing(path) as file:
        file.write(csv_text([[*keys, ITERATION, SECONDS.name]]))
        file.write(csv_text((*entry.keys, None, entry.row.get(SECONDS.name)) for entry in entries))
        if traced:
            file.writelines(_trace_text(entries, store, [SECONDS.name]))


def _write_tuning(path: Path, keys: list[str], tuned: list[str], trials: list[Entry]) -> None:
    names = [*tuned, *TRIAL_COLUMNS]
    rows = ((*entry.keys, *map(entry.row.get, names)) for entry in sorted(trials, key=_order))
    files.write_csv(path, [*keys, *names], rows)


def _write_bounds(path: Path, keys: list[str], entries: list[Entry]) -> None:
    checks = [(entry.keys, name, check) for entry in entries for name, check in entry.row.get(BOUNDS, {}).items()]
    names = list(dict.fromkeys([*BOUND_COLUMNS, *(name for _, _, check in checks for name in check)]))
    files.write_csv(
        path, [*keys, "bound", *names], ((*run, name, *map(check.get, names)) for run, name, check in checks)
    )


def _manifest(plan: Plan, metrics: list[Metric], entries: list[Entry], facts: dict[str, Any]) -> dict[str, Any]:
    scenarios = [setting.scenario for setting in plan.settings]
    hashes = [scenario.data.hashes() for scenario in scenarios if scenario.data]
    sources = {part.name: part.code for part in (*plan.methods, *(scenario.model for scenario in scenarios))}
    random = any(method.target.random for method in plan.methods) or any(RANDOM in entry.row for entry in entries)
    return {
        "tool": TOOL,
        "format_version": FORMAT_VERSION,
        "name": plan.name,
        "title": plan.title,
        **plan.header,
        "versions": packages(),
        "source_hashes": {"engine": engine()}
        | sources
        | {name: code for found, _ in hashes for name, code in found.items()},
        "data_hashes": {name: code for _, found in hashes for name, code in found.items()},
        "plugin_sources": plan.sources.texts(),
        **facts,
        # What analysis needs, so that it never has to load the config's code or data.
        "metrics": [metric._asdict() for metric in metrics],
        "random": random or any(setting.scenario.is_random(setting.sizes[0]) for setting in plan.settings),
        "optimizers": {method.label: method.built_in_name for method in plan.methods},
        "estimators": sorted({method.label for method in plan.methods if not method.target.iterates}),
        "cases": plan_facts(plan),
        "axes": plan.axes,
        "text_columns": plan.text_keys,
        "constants": plan.constants,
        "expectations": [item.model_dump(exclude_defaults=True) for item in plan.expectations],
        "panels": [item.model_dump(exclude_defaults=True) for item in plan.panels],
    }


def write_tables(
    folder: Path, plan: Plan, entries: list[Entry], trials: list[Entry], store: Store, facts: dict[str, Any]
) -> None:
    entries = _with_lowest_optima(sorted(entries, key=_order))
    keys, metrics = ["optimizer", "n", "seed", *plan.swept_keys], _metrics(plan, entries)
    repeatable, epochs = [metric for metric in metrics if metric != SECONDS], EPOCH in metrics
    estimates = ["estimate"] if any("estimate" in entry.row for entry in entries) else []
    values = dict.fromkeys([*plan.tuned_keys, *(metric.name for metric in repeatable if metric.in_runs)])
    measured = ["status", "iterations", *values, *estimates, "message"]
    text = "".join([csv_text([keys + measured]), *_runs_text(entries, measured, epochs)])
    tables = raw_tables(plan.header)
    make_way(folder, tables, set(text.split("\n")))
    files.write_text(folder / "runs.csv", text)
    if plan.trace:
        with files.replacing(folder / "traces.csv") as file:
            file.write(csv_text([[*keys, ITERATION, *trace_columns(repeatable)]]))
            file.writelines(_trace_text(entries, store, trace_columns(repeatable)))
    if plan.timing:
        _write_timings(folder / TIMINGS, keys, entries, store, bool(plan.trace))
    if plan.tuning:
        _write_tuning(folder / TUNING, keys, list(plan.tuned_keys), trials)
    if plan.bounds:
        _write_bounds(folder / "bounds.csv", keys, entries)
    manifest = _manifest(
        plan, metrics, entries, facts | {"checksums": {name: checksum(folder / name) for name in tables}}
    )
    files.write_text(folder / MANIFEST, json.dumps(manifest, indent=1, ensure_ascii=False) + "\n")
