"""Laying the saved tables out as curves, with a row for each seed and a column for each point."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from polyak_exp.analysis.curves import Curve, axes_of, evaluate, selected_runs, traces_of
from polyak_exp.analysis.pairs import paired, stepped
from polyak_exp.analysis.statistics import statistic
from polyak_exp.compiled.jit import Matrix, Vector
from polyak_exp.config.expectations import CLOCKS, COSTS, ITERATION, Panel, Selection
from polyak_exp.inputs.formulas import formula
from polyak_exp.results.tables import ResultTables


def moving_axes(saved: ResultTables, against: str) -> list[list[str]]:
    """The swept axes that change this formula."""
    names, axes = formula(against).names, axes_of(saved)
    if names & CLOCKS:
        return []
    along = [axis for axis in axes if names & set(axis)]
    if not along and (measured := names & {"n", *(name for name, metric in saved.metrics.items() if metric.of_data)}):
        # These are measured on the data, so they move with its options.
        for prefix in (*(f"data.{name}" for name in sorted(measured - {"n"})), "data", "n"):
            along = along or [axis for axis in axes if any(key.startswith(prefix) for key in axis)]
    return along


def _groups(frame: pd.DataFrame, keys: list[str]) -> Iterator[tuple[tuple[Any, ...], pd.DataFrame]]:
    """A missing value is None, since NaN is not equal to itself."""
    for key, part in frame.groupby(keys, sort=False, dropna=False):
        yield tuple(None if pd.isna(value) else value for value in key), part


def _by_point(part: pd.DataFrame, along: list[str], seeds: np.ndarray) -> tuple[Vector, np.ndarray, np.ndarray]:
    """The positions in ascending order, each cell's row of `part` or −1, and a row for each point."""
    point = part.groupby(along, sort=False, dropna=False).ngroup().to_numpy() if along else np.zeros(len(part), int)
    rows = np.full((len(seeds), point.max(initial=-1) + 1), -1)
    rows[np.searchsorted(seeds, part["seed"]), point] = np.arange(len(part))
    x, first = part["x"].to_numpy(float), np.unique(point, return_index=True)[1]
    positions = x[first]
    if not np.array_equal(positions[point], x, equal_nan=True):  # it is measured, and differs between runs
        spots = part["x"].groupby(point).agg(["min", "max", "mean"]).to_numpy(float)
        positions = np.where(spots[:, 0] == spots[:, 1], spots[:, 0], spots[:, 2])
    order = np.argsort(positions, kind="stable")
    return positions[order], rows[:, order], first[order]


def on_shared_grid(part: pd.DataFrame, seeds: np.ndarray, span: list[float] | None = None) -> tuple[Vector, Matrix]:
    """Traces whose x differ from run to run. The grid is as dense as their own points are, and holds each one's end."""
    part = part.dropna(subset=["x", "y"]).sort_values("x", kind="stable")
    runs = {seed: (run["x"].to_numpy(), run["y"].to_numpy()) for seed, run in part.groupby("seed")}
    grid, longest = np.unique(part["x"]), max((x.size for x, _ in runs.values()), default=0)
    if grid.size > longest + len(seeds):
        thinned = grid[np.linspace(0, grid.size - 1, longest).round().astype(int)]
        grid = np.union1d(thinned, [x[-1] for x, _ in runs.values()])
    if span and grid.size:
        grid = np.union1d(grid, [end for end in span if grid[0] <= end <= grid[-1]])
        grid = grid[(span[0] <= grid) & (grid <= span[1])]
    traces = (runs.get(seed, (grid[:0], grid[:0])) for seed in seeds)
    rows = [stepped(x, y, grid) for x, y in traces]
    return grid, np.array(rows).reshape(len(seeds), grid.size)


def _trace_curve(curve: Curve, part: pd.DataFrame, selection: Selection) -> Curve:
    seeds, before = np.unique(curve.runs["seed"]), None
    if selection.range:
        earlier = part[part["x"] < selection.range[0]].sort_values("x", kind="stable")
        before = earlier.groupby("seed")["y"].last().reindex(seeds).to_numpy(float)
    if formula(selection.against).names & CLOCKS == {ITERATION}:
        part = part[part["x"].between(*selection.range)] if selection.range else part
        x, cells, _ = _by_point(part, [ITERATION], seeds)
        values = np.append(part["y"], np.nan)[cells]
    else:
        x, values = on_shared_grid(part, seeds, selection.range)
    if selection.range and before is not None and not x.size and not np.isnan(before).all():
        x, values = np.array(selection.range[:1], float), np.full((len(seeds), 1), np.nan)  # a place to hold them at
    places = pd.Series(np.arange(len(curve.runs))).groupby(curve.runs["seed"].to_numpy()).first()[seeds]
    rows = np.broadcast_to(places.to_numpy()[:, None], values.shape)
    return dataclasses.replace(curve, x=x, values=values, rows=rows, before=before, is_trace=True)


def _steps_along(saved: ResultTables, points: pd.DataFrame) -> dict[str, np.ndarray]:
    moving = (axis for axis in axes_of(saved) if axis[0] in points)
    steps = {"n" if "n" in axis else axis[0]: points.groupby(axis, dropna=False).ngroup() for axis in moving}
    return {name: step.to_numpy() for name, step in steps.items() if step.nunique() > 1}


def _lacks(saved: ResultTables, runs: pd.DataFrame, axis: str) -> bool:
    """Whether the axis reads an option that this optimizer does not have."""
    return any(runs[key].isna().all() for key in formula(axis).names.intersection(saved.swept))


def _swept_curve(saved: ResultTables, curve: Curve, part: pd.DataFrame, along: list[str], beside: list[str]) -> Curve:
    x, rows, first = _by_point(part, along, np.unique(part["seed"]))
    points, values = part[along].iloc[first].reset_index(drop=True), np.append(part["y"], np.nan)[rows]
    runs = curve.runs if len(part) == len(curve.runs) else curve.runs.loc[part.index]
    axes = _steps_along(saved, points)
    curve = dataclasses.replace(curve, x=x, values=values, runs=runs, rows=rows, points=points, axes=axes)
    for axis in beside:
        if not _lacks(saved, runs, axis):
            curve.beside[axis] = statistic(curve.spread(pd.Series(evaluate(axis, runs, saved))))
    return curve


def _is_binary(saved: ResultTables, selection: Selection, values: pd.Series) -> bool:
    """Counts and distances can also happen to be all 0 and 1."""
    others = COSTS | {name.lower() for name, metric in saved.metrics.items() if metric.scale == "log"}
    return not formula(selection.metric or 0).names & others and bool(values.dropna().isin([0, 1]).all())


def curves(saved: ResultTables, selection: Selection) -> list[Curve]:
    """Those of every optimizer, in the config's order and then in the order of the other axes."""
    selection = selection.model_copy(update={"optimizer": None})
    along = list(dict.fromkeys(key for text in selection.all_axes for axis in moving_axes(saved, text) for key in axis))
    beside = [axis for axis in selection.all_axes if axis != selection.against]
    others = [key for axis in axes_of(saved) for key in axis if key not in along and saved.runs[key].nunique() > 1]
    runs, keys = selected_runs(saved, selection), ["optimizer", *others]
    frame = runs
    if selection.on_trace:
        frame, along = traces_of(saved, selection, runs), [ITERATION]
    if isinstance(selection, Panel) and selection.against in saved.worded:
        x = np.where(frame[selection.against].isna(), np.nan, pd.factorize(frame[selection.against])[0])
    else:
        x = evaluate(selection.against, frame, saved)
    frame = frame[list(dict.fromkeys([*keys, *along, "seed"]))].assign(x=x, y=evaluate(selection.metric, frame, saved))
    is_binary = not selection.on_trace and _is_binary(saved, selection, frame["y"])
    is_timed = "seconds" in formula(selection.metric or 0).names | formula(selection.against).names
    if selection.range and not selection.on_trace:
        ranged = selection.all_axes[0]
        lacking = runs[list(formula(ranged).names.intersection(saved.swept))].isna().any(axis=1)
        positions = frame["x"] if ranged == selection.against else pd.Series(evaluate(ranged, runs, saved), runs.index)
        frame = frame[positions.between(*selection.range) | lacking]
    parts, result = dict(_groups(frame, keys)), []
    for key, own in _groups(runs, keys):
        group = {name: value for name, value in zip(others, key[1:], strict=True) if value is not None}
        curve = Curve(key[0], group, np.empty(0), np.empty((0, 0)), own, statistic=selection.statistic)
        curve.is_binary, curve.is_random = is_binary, saved.manifest["random"] or is_timed
        curve.lacks_axis = _lacks(saved, own, selection.against)
        part = parts.get(key, frame[:0])
        if selection.on_trace:
            result.append(_trace_curve(curve, part, selection))
        else:
            result.append(_swept_curve(saved, curve, part, along, beside))
    if selection.versus:
        result = paired(result, selection.versus)
    rank = {label: index for index, label in enumerate(saved.optimizers)}
    return sorted(result, key=lambda curve: rank.get(curve.optimizer, len(rank)))
