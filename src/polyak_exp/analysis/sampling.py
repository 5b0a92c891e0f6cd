"""From a saved curve to the numbers that a rule sees, and to the cells of them that are not known."""

import numpy as np
import pandas as pd

from polyak_exp.analysis.curves import Curve, broke, evaluate, number_text, rests_on_unsure_optimum, staying
from polyak_exp.analysis.doubts import Gaps
from polyak_exp.analysis.samples import Sample
from polyak_exp.config.expectations import COSTS, ITERATION, Selection, quantile_of
from polyak_exp.inputs.formulas import formula
from polyak_exp.results.tables import ResultTables

MAX_FILE_SHARE = 0.1  # of a file's rows that a sample may take before the samples stop being independent
MAX_RESAMPLED = 2000  # the points of a trace at which a quantile or a ratio is fitted


def whole_sample(curve: Curve) -> Sample:
    baseline = None if curve.baseline is None else curve.baseline.values
    return Sample(curve.x, curve.values, curve.is_random, quantile_of(curve.statistic), baseline, curve.beside)


def covered(curve: Curve) -> np.ndarray:
    """The points of a trace that all its runs reach, or the slowest would speak for all.

    A quantile can do without a few runs that broke.
    """
    reached = np.ones(curve.x.size, bool)
    for side in curve.sides:
        present = np.isfinite(side.values)
        if quantile_of(curve.statistic) and not broke(side.runs).all():
            present |= side.spread(broke(side.runs)) == 1
        reached &= present.all(axis=0)
    return reached


def fitted_points(curve: Curve, linear_axis: bool) -> np.ndarray:
    if not curve.is_trace:
        return np.arange(curve.x.size)
    points = np.flatnonzero(covered(curve) & (linear_axis | (curve.x > 0)))
    if points.size > MAX_RESAMPLED and not whole_sample(curve).is_mean:
        return points[np.linspace(0, points.size - 1, MAX_RESAMPLED).round().astype(int)]
    return points


def shortfall(saved: ResultTables, selection: Selection, runs: pd.DataFrame) -> str:
    """Says so if runs were stopped while their next iteration would not yet have left the range."""
    if not (selection.on_trace and selection.range):
        return ""
    runs = runs[~(staying(runs) | broke(runs))]
    steps, (low, high) = runs["iterations"], selection.range
    later = {clock: runs[clock] + runs[clock] / steps.clip(lower=1) for clock in ("epoch", "seconds") if clock in runs}
    last = evaluate(selection.against, runs.assign(**{ITERATION: steps}), saved)
    following = evaluate(selection.against, runs.assign(**later, **{ITERATION: steps + 1}), saved)
    goal = np.where(following < last, low, high)  # an axis such as 1/iteration runs backwards
    short = np.isfinite(goal) & np.where(following < last, following >= low, following <= high)
    if not short.any():
        return ""
    first = np.where(short, np.abs(goal - last), -1).argmax()
    return (
        f"{short.sum()} runs of {runs['optimizer'].iloc[first]} were stopped short of {selection.against} = "
        f"{number_text(goal[first])}, from {number_text(last[first])} on; run them longer or narrow `range`"
    )


def _unfinished(runs: pd.DataFrame) -> str:
    if runs["finished"].all():
        return ""
    statuses = runs["status"][~runs["finished"]].value_counts().sort_index()
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    return f"{statuses.sum()} of {len(runs)} runs did not meet the stopping rule ({counts})"


def _joined(curve: Curve, texts: list[str]) -> str:
    """What is said of a curve, and of its baseline."""
    prefixes = ["", f"of {curve.sides[-1].optimizer}, "]
    return "; ".join(prefix + text for prefix, text in zip(prefixes, texts, strict=False) if text)


def unfinished_text(curve: Curve) -> str:
    return _joined(curve, [_unfinished(side.runs) for side in curve.sides])


def _unsure_text(unsure: pd.Series) -> str:
    return f"f* is not certain in {unsure.sum()} of {len(unsure)} runs" if unsure.any() else ""


def _own_gaps(selection: Selection, curve: Curve, points: np.ndarray) -> Gaps:
    names, runs = formula(selection.metric or 0).names, curve.runs
    if curve.is_trace:
        cut_short = broke(runs)
    else:  # whether a run finished is known for every run that did not raise an error
        cut_short = runs["status"] == "error" if names == {"finished"} else ~runs["finished"]
    unsure = rests_on_unsure_optimum(runs, names)
    valueless = (np.isnan(curve.values) & (curve.spread(~cut_short) == 1))[:, points]
    reasons = [
        _unfinished(runs) if cut_short.any() else "",
        _unsure_text(unsure),
        f"{valueless.sum()} of {len(runs)} runs gave no value" if valueless.any() else "",
    ]
    cells = (curve.spread(cut_short | unsure) == 1)[:, points] | valueless
    unbounded = bool(names & {*COSTS, "mistakes"}) and bool(cut_short.any())
    # Only a bare count is known to be too low. In a formula it could pull either way.
    is_floor = selection.metric in {*COSTS, "mistakes"} and not curve.is_trace
    capped = (curve.spread(runs["status"] == "max_iterations") == 1)[:, points] & cells & is_floor
    return Gaps(cells, capped, unbounded, "; ".join(filter(None, reasons)))


def gaps_of(selection: Selection, curve: Curve, points: np.ndarray) -> Gaps:
    own, *baseline = sides = [_own_gaps(selection, side, points) for side in curve.sides]
    return own._replace(reason=_joined(curve, [side.reason for side in sides]), baseline=next(iter(baseline), None))


def _own_flaw(selection: Selection, curve: Curve) -> str:
    runs = curve.runs
    if curve.is_trace:
        if broke(runs).all() or (broke(runs).any() and not quantile_of(curve.statistic)):
            return _unfinished(runs)
        if unsure := _unsure_text(rests_on_unsure_optimum(runs, formula(selection.metric or 0).names)):
            return unsure
    if (from_file := runs[runs["file_rows"] > 0]).empty:
        return ""
    shares = from_file["n"] / from_file["file_rows"]
    if shares.max() > MAX_FILE_SHARE and shares.min() < 1:
        rows = from_file["file_rows"][shares.idxmax()]
        overlap = f"samples of {from_file['n'][shares.idxmax()]:,} from {rows:,} rows overlap"
        return f"{overlap}, so the interval would be too narrow; keep n or `range` up to {rows * MAX_FILE_SHARE:,.0f}"
    return ""


def flaw_of(selection: Selection, curve: Curve) -> str:
    """What rules out a verdict on these runs, whatever their values."""
    own, *baseline = (_own_flaw(selection, side) for side in curve.sides)
    return own or _joined(curve, ["", *baseline])
