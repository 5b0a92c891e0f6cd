"""The fits, rules and doubts of a sweep, on anyone's table."""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from polyak_exp.analysis.assembly import on_shared_grid
from polyak_exp.analysis.columns import CUT_SHORT, Measurements
from polyak_exp.analysis.curves import Curve, number_text
from polyak_exp.analysis.doubts import decide
from polyak_exp.analysis.findings import Finding
from polyak_exp.analysis.rules import Judgement, fit_halves, halves_text, no_interval
from polyak_exp.analysis.samples import Sample
from polyak_exp.analysis.slopes import Line, contrast_line
from polyak_exp.analysis.statistics import statistic
from polyak_exp.analysis.verdicts import conclude, measure, qualifiers, rule_for, state
from polyak_exp.compiled.jit import Matrix, Vector
from polyak_exp.config.expectations import SLOPES, Expectation, quantile_of

MAX_CELLS = 20_000_000  # of repeats laid out side by side, past which only their statistic is kept
MAX_POINTS = 2000  # at which a kind of growth, or a quantile, is fitted
BEND = 0.05  # the difference between the halves' slopes that is worth a remark where nothing is claimed
Fits = list[tuple[Curve, Finding]]


@dataclass
class Unpaired(Sample):
    """Measurements that share no seeds. A column holds the repeats at its point, in no order."""

    @property
    def seeds(self) -> int:
        return int((~np.isnan(self.values)).sum(axis=0).min(initial=len(self.values)))

    @property
    def varies(self) -> bool:
        return True

    def contrasts(self, weights: Matrix, position: Vector) -> list[Line]:
        """With repeats at every point, the interval comes from their scatter; otherwise from that about the line."""
        y, counts = np.log(self.levels), (~np.isnan(self.values)).sum(axis=0)
        if self.seeds > 1 and self.quantile is not None:
            return super().contrasts(weights, position)
        if self.seeds > 1:
            shares = weights**2 * statistic((self.values / self.levels - 1) ** 2) / (counts - 1)
            variances = shares.sum(axis=1)
            with np.errstate(all="ignore"):  # Welch and Satterthwaite's
                freedoms = variances**2 / (shares**2 / (counts - 1)).sum(axis=1)
            return [contrast_line(row, y, *spread) for row, *spread in zip(weights, variances, freedoms, strict=True)]
        design = np.column_stack([np.ones(y.size), position - position.mean(), *map(np.log, self.beside.values())])
        residuals, freedom = y - design @ np.linalg.lstsq(design, y, rcond=None)[0], y.size - design.shape[1]
        scatter = residuals @ residuals / freedom if freedom > 0 else math.nan
        return [contrast_line(row, y, scatter * (row @ row), freedom) for row in weights]


class Grid(NamedTuple):
    """One series."""

    points: Matrix  # a row a point and a column an axis
    values: Matrix
    kind: type[Sample]
    steps: pd.DataFrame | None = None  # for each column that the axis pools, each point's step along it
    remark: str = ""

    def at(self, points: np.ndarray) -> "Grid":
        steps = None if self.steps is None else self.steps.iloc[points]
        return self._replace(points=self.points[points], values=self.values[:, points], steps=steps)


def _kind(rows: pd.DataFrame, point: np.ndarray) -> type[Sample]:
    """Seeds are resampled only if each has every point once."""
    seeds = rows["seed"].nunique() if "seed" in rows else 1
    if seeds > 1 and len(rows) == seeds * (point.max() + 1):
        return Unpaired if rows[["seed"]].assign(point=point).duplicated().any() else Sample
    return Unpaired


def _grid(rows: pd.DataFrame, axes: int, pooled: pd.DataFrame, quantile: float | None) -> Grid:
    """Columns that are crossed keep their own points, so that a claim can be judged along each."""
    sizes = pooled.nunique()
    steps = pooled.loc[:, sizes > 1].rank(method="dense")
    crossed = steps.shape[1] > 1 and len(steps.drop_duplicates()) == sizes.prod()
    point = (steps.groupby(list(steps)) if crossed else rows.groupby(list(range(axes)))).ngroup().to_numpy()
    counts, place, kind = np.bincount(point), np.empty_like(point), _kind(rows, point)
    order = np.argsort(point.astype(np.min_scalar_type(counts.size)), kind="stable")  # small integers sort faster
    starts = np.cumsum(counts) - counts
    first, place[order] = order[starts], np.arange(point.size) - np.repeat(starts, counts)
    points, own_steps = rows[list(range(axes))].to_numpy()[first], steps.iloc[first] if crossed else None
    if kind is Sample:
        place = pd.factorize(rows["seed"], sort=True)[0]
    if counts.min() == 1 or (place.max() + 1) * len(points) > MAX_CELLS:
        groups = rows["y"].groupby(point)
        levels = groups.mean() if quantile is None else groups.quantile(quantile)
        return Grid(points, levels.to_numpy()[None], Unpaired, own_steps)
    values = np.full((place.max() + 1, len(points)), np.nan)
    values[place, point] = rows["y"]
    return Grid(points, values, kind, own_steps)


def _trace_grid(rows: pd.DataFrame, span: list[float] | None) -> Grid:
    """As far as all the runs go, or the slowest would set the slope."""
    x, values = on_shared_grid(rows.rename(columns={0: "x"}), np.unique(rows["seed"]), span)
    reached = np.isnan(values).sum(axis=0) == 0
    remark = ""
    if reached.any() and not reached[-1]:
        remark = f"fitted up to {number_text(x[reached][-1])}, where the shortest run ends"
    return Grid(x[reached, None], values[:, reached], Sample if len(values) > 1 else Unpaired, remark=remark)


def _along(grid: Grid, index: int, claim: Expectation) -> tuple[Sample, dict[str, np.ndarray]]:
    """The series in the order of this axis, and the steps along each column that the axis pools."""
    order, quantile = np.argsort(grid.points[:, index], kind="stable"), quantile_of(claim.statistic)
    if order.size > MAX_POINTS and (claim.growth or (quantile is not None and len(grid.values) > 1)):
        grid = grid._replace(steps=None)
        order = order[np.linspace(0, order.size - 1, MAX_POINTS).round().astype(int)]
    grid = grid.at(order)
    beside = {name: grid.points[:, other] for other, name in enumerate(claim.all_axes) if other != index}
    steps = {} if grid.steps is None else {str(name): column.to_numpy() for name, column in grid.steps.items()}
    return grid.kind(grid.points[:, index], grid.values, quantile=quantile, beside=beside), steps


def _bend(sample: Sample) -> str:
    slopes = fit_halves(np.log(sample.x), sample)
    if slopes.bend.excludes_zero and abs(slopes.bend.slope) > BEND:
        return f"the curve is not straight: its slope is {halves_text(slopes.early, slopes.late)}"
    return ""


def _finding(label: str, claim: Expectation, sample: Sample, steps: dict[str, np.ndarray], doubtful: bool) -> Finding:
    finding = Finding(label, claim.metric or "", claim.against, kind=claim.kind, group=", ".join(qualifiers(claim)))
    finding.seeds = sample.seeds
    measure(finding, sample, claim)
    edges = {key: value for key in SLOPES if (value := getattr(claim, key)) is not None}
    if not (edges or claim.growth):
        if finding.points < 2:
            finding.reason = f"a slope needs more than one value of {claim.against} with a positive {claim.metric}"
        elif math.isfinite(finding.slope) and math.isnan(finding.high) and sample.seeds > 1:
            finding.reason = no_interval(sample).reason
        finding.reason = finding.reason or _bend(sample)
        return finding
    rule, finding.expected = rule_for(claim, edges)
    state(finding, claim, rule)
    judgement = decide(rule, sample, axes=steps)
    if doubtful:
        reason = "some runs diverged, were cut short or have no finite value, which could change the verdict"
        judgement = Judgement(None, reason, power=judgement.power)
    conclude(finding, judgement)
    return finding


def _curve(label: str, claim: Expectation, sample: Sample, slopes: dict[str, float]) -> Curve:
    """In a joint fit, each point is moved along the other axes' slopes to the middle of those axes."""
    if sample.beside and np.isfinite(list(slopes.values())).all():
        shifts = sum(slopes[name] * (np.log(axis) - np.log(axis).mean()) for name, axis in sample.beside.items())
        x, point = np.unique(sample.x, return_inverse=True)
        values = pd.DataFrame((sample.values / np.exp(shifts)).T).groupby(point).mean().to_numpy().T
        sample = dataclasses.replace(sample, x=x, values=values)
    return Curve(label, {}, sample.x, sample.values, statistic=claim.statistic)


def _with_statuses(curve: Curve, rows: pd.DataFrame, index: int, claim: Expectation, slopes: list[float]) -> Curve:
    """The curve laid out run by run, so that the figure can mark the runs that were cut short."""
    axes = list(range(len(slopes)))
    rows = rows[rows[0].between(*claim.range)] if claim.range else rows
    rows = rows[(np.isfinite(rows[axes]) & ((rows[axes] > 0) | (claim.kind == "rate"))).all(axis=1)]
    x, point = np.unique(rows[index], return_inverse=True)
    place = rows.groupby(point).cumcount().to_numpy()
    if rows.empty or (place.max() + 1) * x.size > MAX_CELLS:
        return curve
    y = rows["y"].where(np.isfinite(rows["y"]))
    for other in axes if np.isfinite(slopes).all() else ():
        if other != index:
            y = y / np.exp(slopes[other] * (np.log(rows[other]) - np.log(rows[other]).mean()))
    cells = np.full((place.max() + 1, x.size), -1)
    cells[place, point] = np.arange(len(rows))
    runs = rows[["status"]].assign(finished=~rows["status"].isin(CUT_SHORT))
    return dataclasses.replace(curve, x=x, values=np.append(y, np.nan)[cells], runs=runs, rows=cells)


def _positive_grid(data: Measurements, rows: pd.DataFrame, claims: list[Expectation]) -> tuple[Grid, int, int]:
    """One series, the number of its rows that are in the range, and how many of those a log axis cannot take."""
    first, axes = claims[0], list(range(len(claims)))
    quantile = quantile_of(first.statistic)
    inside = rows[0].between(*first.range) if first.range else pd.Series(True, rows.index)
    usable = np.isfinite(rows[[*axes, "y"]]).all(axis=1) & ((first.kind == "rate") | (rows[axes] > 0).all(axis=1))
    if not (kept := inside & usable).any():
        grid = Grid(np.empty((0, len(axes))), np.empty((0, 0)), Sample)
    elif data.is_trace:
        grid = _trace_grid(rows[usable], first.range)
    else:
        grid = _grid(rows[kept], len(axes), data.pooled.loc[rows.index[kept]], quantile)
    # A zero among the repeats belongs in their mean. Only a point whose statistic is not positive has no place.
    positive = statistic(grid.values, quantile) > 0
    if not positive.all():
        kept &= ~pd.MultiIndex.from_frame(rows[axes]).isin(list(map(tuple, grid.points[~positive])))
        grid = grid.at(np.flatnonzero(positive))._replace(steps=None)
    return grid, int(inside.sum()), int((inside & ~kept).sum())


def fit_measurements(data: Measurements, claims: list[Expectation]) -> tuple[list[Fits], list[str]]:
    """For each axis, each series with its finding; and notes on the rows that were left out."""
    result, left_out = [Fits() for _ in claims], 0
    for code, rows in data.rows.groupby("series"):
        grid, size, unusable = _positive_grid(data, rows, claims)
        left_out += unusable
        label, doubtful = data.labels[code], bool(rows["doubtful"].any())
        samples = [_along(grid, index, claim) for index, claim in enumerate(claims)]
        findings = [_finding(label, claim, *along, doubtful) for claim, along in zip(claims, samples, strict=True)]
        slopes = {finding.against: finding.slope for finding in findings}
        cut_short = data.cut_short.get(cast(int, code), "")
        for index, (claim, (sample, _), finding) in enumerate(zip(claims, samples, findings, strict=True)):
            trouble = cut_short or "some runs have no finite value" * (doubtful and not finding.verdict)
            finding.runs = size - unusable
            finding.reason = "; ".join(filter(None, (finding.reason, grid.remark, trouble)))
            curve = _curve(label, claim, sample, slopes)
            if cut_short and not data.is_trace:
                curve = _with_statuses(curve, rows, index, claim, list(slopes.values()))
                finding.unfinished = int(curve.unfinished.sum())
            result[index].append((curve, finding))
    note = f"{left_out:,} {'row' if left_out == 1 else 'rows'} left out: a log axis needs positive, finite numbers"
    return result, [*data.notes, note] if left_out else data.notes
