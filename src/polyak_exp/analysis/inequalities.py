"""Verdicts on claims about every run: a theorem's bound, or a limit on a metric."""

import numpy as np
import pandas as pd

from polyak_exp.analysis.curves import evaluate, group_text, narrow, number_text, selected_runs
from polyak_exp.analysis.findings import Finding
from polyak_exp.config.expectations import Expectation
from polyak_exp.models.bounds import BOUNDS
from polyak_exp.results.saved import Saved


def _which(saved: Saved, row: pd.Series) -> str:
    return group_text({key: row[key] for key in ["n", *saved.swept, "seed"]})


def _bound(saved: Saved, finding: Finding, runs: pd.DataFrame, checks: pd.DataFrame) -> None:
    broken, crashed = checks[checks["violations"] > 0], runs["status"].isin(["error", "diverged"])
    measured = broken[np.isfinite(broken["value"].astype(float))]
    finding.points, finding.unfinished = int(checks["checked"].sum()), int(crashed.sum())
    if len(measured):
        first = measured.loc[measured["iteration"].idxmin()]
        finding.decide(
            False,
            f"violated in {len(broken)} of {len(checks)} runs, first at iteration {first['iteration']:.0f} of "
            f"{_which(saved, first)}: {first['value']:.7g} against a bound of {first['limit']:.7g}",
        )
    elif crashed.any() or len(broken):
        finding.leave_open(f"{max(finding.unfinished, len(broken))} runs diverged or raised an error")
    elif not finding.points:
        finding.leave_open("no iteration of these runs meets the theorem's hypotheses")
    else:
        finding.decide(True, f"iterations checked: {finding.points:,}; runs: {(checks['checked'] > 0).sum()}")


def _limit(saved: Saved, finding: Finding, runs: pd.DataFrame, expectation: Expectation) -> None:
    values = evaluate(expectation.metric, runs, saved)
    low = evaluate("-1e999" if expectation.at_least is None else expectation.at_least, runs, saved)
    high = evaluate("1e999" if expectation.at_most is None else expectation.at_most, runs, saved)
    # A run that was cut short says nothing either way, unless being cut short is the question.
    judged = (runs["status"] != "error" if expectation.metric == "finished" else runs["finished"]).to_numpy()
    judged = judged & ~np.isnan(values) & ~np.isnan(low) & ~np.isnan(high)
    broken = judged & ((values < low) | (values > high))
    finding.points, finding.unfinished = int(judged.sum()), int((~runs["finished"]).sum())
    if broken.any():
        first = broken.argmax()
        example = f"{_which(saved, runs.iloc[first])} has {number_text(values[first])}"
        finding.decide(False, f"violated in {broken.sum()} of {len(runs)} runs; {example}")
    elif not judged.all():
        finding.leave_open(f"{(~judged).sum()} of {len(runs)} runs did not meet the stopping rule or gave no value")
    else:
        span = dict.fromkeys(f"{value:.4g}" for value in (values.min(), values.max()))
        finding.decide(True, f"measured {' to '.join(span)}; runs checked: {len(runs)}")


def _statement(expectation: Expectation) -> str:
    if expectation.bound:
        return BOUNDS[expectation.bound].statement
    low, high = (None if side is None else number_text(side) for side in (expectation.at_least, expectation.at_most))
    return (
        f"exactly {low}"
        if low == high
        else " and ".join(f"{sign} {side}" for sign, side in (("≥", low), ("≤", high)) if side)
    )


def judge_runs(saved: Saved, expectation: Expectation) -> list[Finding]:
    """One finding an optimizer. A bound that names none is checked on those that its theorem covers."""
    runs, findings = selected_runs(saved, expectation), []
    checks = narrow(saved.bounds, expectation) if expectation.bound and saved.bounds is not None else None
    if checks is not None:
        checks = checks[checks["bound"] == expectation.bound]
        if len(checks) and not expectation.optimizers:
            runs = runs[runs["optimizer"].isin(checks["optimizer"]) | (runs["status"] == "error")]
    where = group_text({key: "|".join(map(number_text, values)) for key, values in expectation.where.items()})
    for label, own in runs.groupby("optimizer"):
        finding = Finding(
            str(label),
            expectation.bound or expectation.metric or "",
            "",
            expected=_statement(expectation),
            group=where,
            kind="bound" if expectation.bound else "limit",
            seeds=own["seed"].nunique(),
            runs=len(own),
            expected_to_fail=expectation.fails,
            claim=expectation.claim,
        )
        if checks is None:
            _limit(saved, finding, own, expectation)
        else:
            _bound(saved, finding, own, checks[checks["optimizer"] == label])
        findings.append(finding)
    return findings
