"""Reading anyone's table for `fit`: its series, its axes as formulas, and the runs of a table of traces."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyak_exp.analysis.curves import group_text
from polyak_exp.errors import InputError
from polyak_exp.inputs.cells import dropped_note
from polyak_exp.inputs.formulas import formula
from polyak_exp.inputs.table_files import read_table
from polyak_exp.inputs.tables import Hints, Table
from polyak_exp.inputs.text import fold
from polyak_exp.results.endings import BROKE_DOWN, BROKEN
from polyak_exp.results.folder import unprotect

MAX_GROUPS = 1000
CUT_SHORT = ("max_iterations", "broke down", *BROKEN)


class TraceLayout(NamedTuple):
    """How a tool writes down its runs' progress."""

    method: str
    seed: str
    counter: str
    clocks: tuple[str, ...]
    keys: tuple[str, ...] | None  # what else tells runs apart; None for the columns before the counter


LAYOUTS = (
    TraceLayout("optimizer", "seed", "iteration", ("epoch", "seconds"), None),
    TraceLayout("solver_name", "idx_rep", "stop_val", ("time",), ("dataset_name", "data_name", "objective_name")),
)


class Measurements(NamedTuple):
    """`rows` has the axes as columns 0, 1, ..., then `y`, `series`, `doubtful` and perhaps `seed` and `status`."""

    rows: pd.DataFrame
    labels: list[str]  # of the series
    is_trace: bool
    pooled: pd.DataFrame  # the columns that a single axis reads, if it reads several
    notes: list[str]
    cut_short: dict[int, str]  # in words, for each series that has such runs


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except ImportError:
        raise InputError(f"{path}: Parquet needs pyarrow; `pip install pyarrow`, or save the table as CSV") from None
    except (OSError, ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {getattr(error, 'strerror', None) or error}") from None


def _names_in(text: str) -> set[str]:
    """The columns that this reads if it is a formula. A heading such as `time (s)` is not one."""
    try:
        return formula(text).names
    except ValueError:
        return set()


def _table(source: Path | pd.DataFrame, hints: Hints) -> Table:
    if isinstance(source, Path) and source.suffix.lower() != ".parquet":
        table = read_table(source, hints)
        # The names help to find the header, and a formula's are those inside it.
        unknown = {text for text in hints.wanted if fold(text) not in map(fold, table.names)}
        if all(_names_in(text) <= set(map(fold, table.names)) for text in unknown):
            return table
        wanted = [name for text in hints.wanted for name in (text in unknown and sorted(_names_in(text))) or [text]]
        return read_table(source, dataclasses.replace(hints, wanted=wanted))
    if hints.header is not None or hints.encoding:
        raise InputError("`header` and `encoding` are for text files, not data frames or Parquet")
    path, frame = (source, _read_parquet(source)) if isinstance(source, Path) else (Path("table"), source)
    if frame.empty:
        raise InputError(f"{path}: has no rows")
    numbered = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    return Table(path, numbered, list(map(str, frame.columns)), hints, hints.decimal or ".")


def _columns(table: Table, text: str) -> dict[str, int]:
    """Those that an axis reads. A column of that very name comes before a formula."""
    names = [text] if fold(text) in map(fold, table.names) else sorted(_names_in(text)) or [text]
    return {name: table.position(name) for name in names}


def _layout(table: Table, axes: list[str]) -> TraceLayout | None:
    names, read = set(map(fold, table.names)), set(map(fold, _columns(table, axes[0])))
    for layout in LAYOUTS:
        if len(axes) == 1 and {layout.seed, layout.counter} <= names and read & {layout.counter, *layout.clocks}:
            return layout
    return None


def _run_keys(table: Table, layout: TraceLayout) -> list[int]:
    """The columns that tell one curve of a table of traces from another."""
    names = list(map(fold, table.names))
    keys = [position for position, name in enumerate(names) if name in (layout.keys or ())]
    if layout.keys is None and names[0] == layout.method:
        keys = [position for position in range(table.position(layout.counter)) if names[position] != layout.seed]
    methods = [position for position, name in enumerate(names) if name == layout.method]
    return methods + [key for key in keys if table.frame[key].nunique() > 1 and key not in methods]


def _sweep_keys(table: Table, read: list[int]) -> list[int]:
    """The columns that tell one curve of a runs.csv from another, where the axes read these."""
    names = list(map(fold, table.names))
    if names[:3] != ["optimizer", "n", "seed"] or "status" not in names:
        return []
    swept = [1, *range(3, names.index("status"))]
    if not (along := [key for key in swept if key in read]):  # there is no telling which key moves a measured axis
        return [0]
    # A key that is paired with the axis moves along it.
    points = table.frame.groupby(along)
    return [0, *(key for key in swept if key not in along and points[key].nunique().max() > 1)]


def _with_blanks_named(table: Table, by: list[int]) -> Table:
    """An empty cell is a value of its own, such as that of an optimizer that lacks a swept option."""
    frame = table.frame.copy(deep=False)
    for column, blank in zip(by, table.gaps(by, marks={""}).T, strict=True):
        if blank.any() and not blank.all():
            frame[column] = frame[column].astype(object).mask(blank, f"no {table.names[column]}")
    return dataclasses.replace(table, frame=frame)


def _statuses(table: Table) -> pd.Series:
    statuses = table.frame[table.position("status")].astype(object)
    if "message" not in map(fold, table.names):
        return statuses
    return statuses.mask(table.frame[table.position("message")].astype(str).str.startswith(BROKE_DOWN), "broke down")


def _cut_short(statuses: pd.Series) -> str:
    counts = statuses[statuses.isin(CUT_SHORT)].value_counts().sort_index()
    kinds = ", ".join(f"{count} {status}" for status, count in counts.items())
    return f"{counts.sum()} of {len(statuses)} runs were cut short ({kinds})" if kinds else ""


def _series(table: Table, by: list[int], keys: list[int], default: str) -> tuple[np.ndarray, list[str]]:
    """Each row's series as an index, and their labels: one for each combination of these columns' values."""
    if not by + keys:
        return np.zeros(len(table.frame), int), [default]
    classes = [table.classes(column, as_text=True) for column in by]
    columns = [(codes, list(map(unprotect, shown.values()))) for codes, shown in classes]
    for key in keys:
        codes, values = pd.factorize(table.frame[key], use_na_sentinel=False)
        words = [
            unprotect(value) if isinstance(value, str) else group_text({table.names[key]: value}) for value in values
        ]
        columns.append((codes, words))
    codes, combinations = pd.MultiIndex.from_arrays([codes for codes, _ in columns]).factorize()
    if len(combinations) > MAX_GROUPS:
        names = " with ".join(f"'{table.names[column]}'" for column in by + keys)
        raise InputError(
            f"{table.path}: column {names} has {len(combinations):,} values, past the limit of {MAX_GROUPS:,}"
        )
    parts = ([words[code] for (_, words), code in zip(columns, row, strict=True)] for row in combinations)
    return codes, [", ".join(filter(None, words)) for words in parts]


def _numbers(table: Table, position: int) -> pd.Series:
    """A column with its infinities, and NaN for a missing value."""
    column = table.frame[position]
    if column.dtype.kind in "biuf":
        return column.astype(float)
    infinite = column.isin(["inf", "-inf", "Inf", "-Inf", np.inf, -np.inf]).to_numpy()
    finite = table.rows(~(infinite | table.gaps([position])[:, 0]))
    values = pd.Series(finite.numbers([position])[:, 0] if len(finite.frame) else [], finite.frame.index, float)
    return pd.concat([values, column[infinite].astype(float)]).reindex(column.index)


def _axis(table: Table, text: str) -> pd.Series:
    values = {name: _numbers(table, position) for name, position in _columns(table, text).items()}
    return values[text] if text in values else pd.Series(formula(text)(values), table.frame.index)


def read_measurements(source: Path | pd.DataFrame, axes: list[str], y: str, hints: Hints, drop: bool) -> Measurements:
    table = _table(source, hints)
    read = {text: list(_columns(table, text).values()) for text in (*axes, y)}
    expected, layout, notes = len(table.frame), _layout(table, axes), []
    by = list(dict.fromkeys(map(table.position, hints.labels)))
    if drop:
        table = table.complete(by, drop, marks={""})
    keys = _run_keys(table, layout) if layout else _sweep_keys(table, [key for text in axes for key in read[text]])
    named = _with_blanks_named(table, by).complete(by, drop, marks={""})
    codes, labels = _series(named, by, [key for key in keys if key not in by], y)
    series = pd.Series(codes, table.frame.index)

    # A series with no value at all, such as the minimizer's iteration counts, has nothing to fit.
    for text, columns in reversed(read.items()):
        if not (gaps := table.gaps(columns).any(axis=1)).any():
            continue
        codes = series[table.frame.index].to_numpy()
        measured = np.isin(codes, codes[~gaps])
        if measured.any() and not measured.all():
            unmeasured = ", ".join(f"'{labels[code]}'" for code in np.unique(codes[~measured]))
            notes.append(f"left out, with no value of {text}: {unmeasured}")
            table, expected = table.rows(measured), expected - int((~measured).sum())
    # A trace has gaps where a metric was not taken, and where a run had diverged.
    complete = table.complete(list(dict.fromkeys(sum(read.values(), list[int]()))), drop or layout is not None)
    if len(complete.frame) < expected:
        notes.append(dropped_note(expected - len(complete.frame)))

    rows = pd.DataFrame({index: _axis(complete, text) for index, text in enumerate(axes)})
    rows = rows.assign(y=_axis(complete, y), series=series[rows.index])
    rows["doubtful"] = ~np.isfinite(rows["y"])
    names = list(map(fold, table.names))
    if (seed := layout.seed if layout else "seed") in names:
        seeds = pd.Series(pd.factorize(table.frame[table.position(seed)], sort=True)[0], table.frame.index)
        rows["seed"] = seeds
        if layout:  # a run whose last row has no value has diverged
            steps = _numbers(table, table.position(layout.counter))
            lost = steps == steps.groupby([series[steps.index], seeds]).transform("max")
            rows["doubtful"] |= rows["series"].isin(series[steps.index][lost & ~steps.index.isin(rows.index)])
    cut_short = {}
    if "status" in names:  # as in runs.csv
        rows["status"] = (statuses := _statuses(table))[rows.index]
        texts = statuses.groupby(series[statuses.index]).agg(_cut_short)
        cut_short = texts[texts != ""].to_dict()
        rows["doubtful"] |= rows["series"].isin(cut_short)
    # Several runs under one seed are repeats, and not one trace.
    is_trace = layout is not None and not rows[["series", "seed"]].assign(step=steps).duplicated().any()
    parts = _columns(table, axes[0]) if len(axes) == 1 < len(read[axes[0]]) and not is_trace else {}
    pooled = pd.DataFrame({name: _numbers(complete, position) for name, position in parts.items()}, rows.index)
    if "seed" in rows and not is_trace and rows[["series", "seed", *range(len(axes))]].join(pooled).duplicated().any():
        notes.append(f"a seed repeats at one value of {' and '.join(axes)}; to fit those rows apart, use --by")
    return Measurements(rows, labels, is_trace, pooled, notes, cut_short)
