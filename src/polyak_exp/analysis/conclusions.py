"""Everything that is concluded from one results folder."""

import numpy as np
import pandas as pd

from polyak_exp.analysis.assembly import curves
from polyak_exp.analysis.curves import Curve, axes_of, narrow
from polyak_exp.analysis.findings import Finding
from polyak_exp.analysis.inequalities import judge_runs, judge_statistic
from polyak_exp.analysis.verdicts import fit_curve, judge_curve
from polyak_exp.config.expectations import ITERATION, Expectation, Panel, Selection, quantile_of
from polyak_exp.core.state import STATUSES
from polyak_exp.inputs.formulas import formula
from polyak_exp.results.tables import ResultTables
from polyak_exp.theorems import BOUNDS

QUANTILES = (0.1, 0.5, 0.9)
Series = list[tuple[Curve, list[Finding]]]  # a panel's curves, each with the findings about it


def summarize(saved: ResultTables) -> pd.DataFrame:
    """Per optimizer and grid point: means, Monte Carlo standard errors, quantiles and the count of each status."""
    metrics = ["iterations", *(name for name, metric in saved.metrics.items() if metric.in_runs and metric.summarized)]
    runs, point = saved.runs, saved.runs.groupby(saved.keys, sort=False, dropna=False).ngroup().to_numpy()
    groups = pd.DataFrame(runs[metrics].to_numpy(float)).groupby(point)
    quantiles = groups.quantile(np.array(QUANTILES)).to_numpy().reshape(-1, len(QUANTILES), len(metrics))
    statistics = np.dstack([groups.mean(), groups.sem(), quantiles.transpose(0, 2, 1)]).reshape(len(quantiles), -1)
    names = ["mean", "se", *(f"q{round(100 * share)}" for share in QUANTILES)]
    first, sizes = np.unique(point, return_index=True, return_counts=True)[1:]
    codes, counts = pd.Index(STATUSES).get_indexer(pd.Index(runs["status"])), np.zeros((sizes.size, len(STATUSES)), int)
    np.add.at(counts, (point, codes), 1)
    parts = [
        runs[saved.keys].iloc[first].reset_index(drop=True).assign(runs=sizes),
        pd.DataFrame(statistics, columns=[f"{metric}_{name}" for metric in metrics for name in names]),
        pd.DataFrame(counts, columns=STATUSES),
    ]
    return pd.concat(parts, axis=1)


def _run_metrics(saved: ResultTables) -> list[str]:
    """The count, the first headline metric that has values, and the user's own."""
    budgeted = all(case["budgeted"] for case in saved.manifest["cases"])
    counts = ["iterations"] if saved.runs["iterations"].count() and not budgeted else []
    present = [metric for metric in saved.metrics.values() if metric.in_runs and saved.runs[metric.name].count()]
    headlines = [metric for metric in present if metric.headline][:1]
    # A metric on a linear scale has no slope, so it is drawn only where there is no count to draw.
    headlines = [metric for metric in headlines if metric.scale != "linear" or not counts]
    return counts + [metric.name.lower() for metric in (*headlines, *(metric for metric in present if metric.users))]


def _trace_panels(saved: ResultTables) -> list[Panel]:
    assert saved.traces is not None
    bounds = {BOUNDS[item.bound].metric: item.bound for item in saved.expectations if item.bound}
    traced = [metric for metric in saved.metrics.values() if metric.in_traces and saved.traces[metric.name].count()]
    names = sorted(metric.name.lower() for metric in traced if metric.drawn or metric.users or metric.name in bounds)
    # An iteration on a minibatch costs less than one on all the data. A bound is stated in iterations.
    clock = "epoch" if "epoch" in saved.traces else ITERATION
    return [
        Panel(metric=name, against=ITERATION if name in bounds else clock, bound=bounds.get(name)) for name in names
    ]


def default_panels(saved: ResultTables) -> list[Panel]:
    """The main metrics along the first axis that varies, then whatever else is predicted or traced."""
    fitted = [item for item in saved.expectations if item.on_curves or (item.is_limit and item.on_trace)]
    varying = [axis[0] for axis in axes_of(saved) if saved.runs[axis[0]].nunique() > 1]
    numeric = [key for key in varying if key not in saved.worded]
    panels = []
    if "n" in numeric or saved.traces is None:
        against = next(
            (item.against for item in fitted if item.is_fit and not item.on_trace), (numeric or varying or ["n"])[0]
        )
        panels += [Panel(metric=metric, against=against) for metric in _run_metrics(saved)]
    for item in fitted:
        statistic = item.statistic if quantile_of(item.statistic) else None
        panels.append(Panel(metric=item.metric, against=item.against, statistic=statistic, versus=item.versus))
    if saved.traces is not None:
        panels += _trace_panels(saved)
    panels = list({panel.subject: panel for panel in panels}.values())
    if saved.traces is not None and "n" in numeric:  # the traces of every n would fill a panel
        largest = {"n": [pd.to_numeric(saved.runs["n"], errors="coerce").max()]}
        panels = [panel.model_copy(update={"where": largest}) if panel.on_trace else panel for panel in panels]
    return panels or [Panel(metric="finished", against=(varying or ["n"])[0])]


def _unmatched(saved: ResultTables, expectation: Expectation) -> list[str]:
    """The optimizers that `where` leaves no run of, though they are named, or alone have an option that it reads."""
    if not expectation.where:
        return []
    kept = narrow(saved.runs, expectation)
    lacked = [key for key in expectation.where if kept[key].isna().all()]
    meant = expectation.optimizers or saved.runs["optimizer"][saved.runs[lacked].notna().any(axis=1)].unique()
    return sorted(set(meant) - set(kept["optimizer"].unique()))


class Conclusions:
    """The findings of the expectations, then plain fits of the other curves in the figure."""

    def __init__(self, saved: ResultTables) -> None:
        self.saved = saved
        self.findings: list[Finding] = []
        self._about: dict[tuple[object, ...], list[Finding]] = {}
        self._joint: list[tuple[Expectation, Curve, Finding]] = []  # the slopes that a curve along one axis shows
        self._selected: dict[str, list[Curve]] = {}
        for expectation in saved.expectations:
            self.findings += self._judge(expectation)
        self.panels: list[tuple[Panel, Series]] = [
            (panel, [(curve, self._describe(panel, curve)) for curve in self._curves(panel)])
            for panel in saved.panels or default_panels(saved)
        ]

    def _curves(self, item: Selection) -> list[Curve]:
        """Expectations and panels often differ only in their optimizers, so they share one pass over the table."""
        key = repr((item.metric, item.against, item.all_axes, item.where, item.range, item.statistic, item.versus))
        if key not in self._selected:
            self._selected[key] = curves(self.saved, item)
        return [curve for curve in self._selected[key] if curve.optimizer in (item.optimizers or [curve.optimizer])]

    def _findings_about(self, item: Selection, curve: Curve) -> list[Finding]:
        return self._about.setdefault((*item.subject, curve.optimizer, *curve.group.items()), [])

    def _judge(self, expectation: Expectation) -> list[Finding]:
        found = [] if expectation.on_curves else judge_runs(self.saved, expectation)
        for curve in self._curves(expectation) if expectation.on_curves else ():
            if expectation.is_limit:
                found.append(judge_statistic(self.saved, expectation, curve))
            elif not curve.lacks_axis or (expectation.optimizers and not expectation.joint):
                found.append(judge_curve(self.saved, expectation, curve))
                if not expectation.joint:
                    self._findings_about(expectation, curve).append(found[-1])
                elif not formula(expectation.against).names & {n for axis in curve.beside for n in formula(axis).names}:
                    self._joint.append((expectation, curve, found[-1]))
        for label in _unmatched(self.saved, expectation) if found else [""]:
            found.append(Finding(label, expectation.metric or expectation.bound or "", expectation.against))
            found[-1].leave_open("no run matches this expectation")
        return found

    def _describe(self, panel: Panel, curve: Curve) -> list[Finding]:
        """The findings about a drawn curve. One with no prediction gets a plain fit, where a slope means something."""
        found = self._findings_about(panel, curve)
        joint = [
            finding
            for item, whole, finding in self._joint
            if (item.subject, whole.optimizer) == (panel.subject, curve.optimizer)
            and whole.group.items() <= curve.group.items()
        ]
        metric = self.saved.metrics.get(panel.metric or "")
        power_law = (metric is None or metric.power_law) and not (panel.on_trace or curve.is_binary)
        log_log = panel.slopes_by or {panel.x_scale, panel.y_scale} <= {None, "log"}
        if not (found or curve.lacks_axis) and power_law and log_log and panel.against not in self.saved.worded:
            found.append(fit_curve(self.saved, panel, curve))
            self.findings += found if curve.x.size > 1 and not joint else []
        return found + joint
