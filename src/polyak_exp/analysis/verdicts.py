"""Fitting a curve, and deciding whether it bears out a predicted slope, rate or kind of growth."""

import math

import numpy as np

from polyak_exp.analysis.curves import Curve, evaluate, group_text, number_text, shortened
from polyak_exp.analysis.findings import Finding
from polyak_exp.analysis.slopes import fit_over_seeds, misfit
from polyak_exp.config.expectations import Expectation, Selection
from polyak_exp.core.jit import Vector
from polyak_exp.results.saved import Saved

LOG_SLOPE = 0.3  # ln n has a log-log slope near 0.1 on a usual grid, ln² n near 0.2, and √n has 0.5
MAX_UNFINISHED = 0.01


def _usable(curve: Curve, selection: Selection, linear_axis: bool) -> np.ndarray:
    """The points to fit. A trace is fitted only as far as all its runs go, or the slowest would set the slope."""
    if not selection.on_trace:
        return np.ones(curve.x.size, bool)
    return (curve.counts == len(curve.values)) & (linear_axis | (curve.x > 0))


def _obstacle(x: Vector, means: Vector, linear_axis: bool) -> str:
    if not (np.isfinite(x).all() and (linear_axis or (x > 0).all())):
        return "the axis has a value that is not a positive number"
    if not np.isfinite(means).all():
        return "a grid point has no finite value"
    if not (means > 0).all():
        return "a mean is zero or negative, so it has no logarithm"
    return "" if np.unique(x).size > 1 else "a slope needs at least three grid points"


def fit_curve(saved: Saved, selection: Selection, curve: Curve, kind: str = "slope") -> Finding:
    """The fit alone, with no verdict."""
    rate = kind == "rate"
    usable = _usable(curve, selection, rate)
    span = "{} from {} to {}".format(selection.against, *map(number_text, selection.range)) if selection.range else ""
    along = {
        key: "|".join(map(number_text, values)) for key, values in selection.where.items() if key not in curve.group
    }
    along = {key: values for key, values in along.items() if saved.runs[key].nunique() > 1}
    finding = Finding(
        curve.optimizer,
        selection.metric or "",
        selection.against,
        kind=kind,
        group=", ".join(filter(None, (group_text(shortened(saved, curve.group) | along), span))),
        points=np.unique(curve.x[usable]).size,
        seeds=len(curve.values),
        runs=len(curve.runs),
        unfinished=int((~curve.runs["finished"]).sum()),
    )
    x = curve.x[usable]
    finding.reason = _obstacle(x, curve.means[usable], rate)
    if not finding.reason:
        line = fit_over_seeds(x if rate else np.log(x), curve.values[:, usable], saved.manifest["random"])
        finding.slope, finding.low, finding.high = (math.exp(min(value, 700)) for value in line) if rate else line
    if finding.unfinished:
        statuses = curve.runs["status"][~curve.runs["finished"]].value_counts().sort_index()
        counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
        note = f"{finding.unfinished} of {finding.runs} runs did not meet the stopping rule ({counts})"
        finding.reason = "; ".join(filter(None, (finding.reason, note)))
    return finding


def _more_seeds(finding: Finding, edges: list[float]) -> str:
    """The interval narrows as 1/√seeds until it clears the nearest edge."""
    gap = min(abs(finding.slope - edge) for edge in edges)
    needed = finding.seeds * ((finding.high - finding.low) / 2 / gap) ** 2 if gap else math.inf
    advice = f"about {max(finding.seeds + 1, math.ceil(1.2 * needed)):,} seeds would settle it"
    return f"the interval reaches across {min(edges, key=lambda edge: abs(finding.slope - edge)):.3g}; " + (
        advice if needed < 1e6 else "the slope is too near it for more seeds to help"
    )


def _judge_growth(finding: Finding, x: Vector, means: Vector) -> None:
    if finding.kind == "rate":
        edge, rival = 1.0, "a power law fits the means better than a geometric decay"
        fits_better = misfit(x[x > 0], np.log(means[x > 0])) < misfit(np.log(x[x > 0]), np.log(means[x > 0]))
    else:
        edge, rival = LOG_SLOPE, "a + b·√n fits the means better than a + b·ln n"
        fits_better = np.ptp(means) <= 1e-12 * means[0] or misfit(np.log(x), means) < misfit(np.sqrt(x), means)
    if finding.low > edge:
        finding.decide(False, f"the interval lies above {edge}")
    elif not finding.high < edge:
        finding.leave_open(_more_seeds(finding, [edge]))
    elif fits_better:
        finding.decide(True, finding.reason)
    else:
        finding.leave_open(rival)


def judge_curve(saved: Saved, expectation: Expectation, curve: Curve) -> Finding:
    rate = expectation.rate is not None or expectation.growth == "geometric"
    finding = fit_curve(saved, expectation, curve, "rate" if rate else "slope")
    finding.expected_to_fail, finding.claim = expectation.fails, expectation.claim
    predicted = np.zeros(1)
    if expectation.tolerance is not None:
        predicted = evaluate(expectation.rate if rate else expectation.slope, curve.runs, saved)
        finding.tolerance = expectation.tolerance
    finding.expected = expectation.growth or (float(predicted[0]) if predicted.size else math.nan)

    if math.isnan(finding.slope) or finding.unfinished > MAX_UNFINISHED * finding.runs:
        finding.leave_open(finding.reason)
    elif finding.points < 3:
        finding.leave_open("a slope needs at least three grid points")
    elif not (predicted == predicted[0]).all():
        finding.leave_open("the predicted value is not one number along this axis")
    elif not math.isfinite(finding.high):
        finding.leave_open(
            "an interval needs at least 2 seeds"
            if finding.seeds < 2
            else "some resamples have a mean of zero; add seeds"
        )
    elif expectation.growth:
        usable = _usable(curve, expectation, rate)
        _judge_growth(finding, curve.x[usable], curve.means[usable])
    else:
        low, high = predicted[0] - finding.tolerance, predicted[0] + finding.tolerance
        if low <= finding.low and finding.high <= high:
            finding.decide(True, finding.reason)
        elif finding.high < low or finding.low > high:
            finding.decide(False, f"the interval lies outside [{low:.3g}, {high:.3g}]")
        else:
            finding.leave_open(_more_seeds(finding, [low, high]))
    return finding
