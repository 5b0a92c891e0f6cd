"""The slope fit on anyone's table."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from polyak_exp.analysis.curves import Curve
from polyak_exp.analysis.findings import Finding
from polyak_exp.analysis.slopes import fit_independent, fit_over_seeds
from polyak_exp.errors import InputError
from polyak_exp.inputs.tables import Table, read_table
from polyak_exp.inputs.text import fold
from polyak_exp.results.folder import unprotect

MAX_GROUPS = 1000


def _fit_group(label: str, table: Table, x: str, y: str) -> tuple[Curve, Finding]:
    xs, ys = table.numbers(x), table.numbers(y)
    if not (xs > 0).all():
        raise InputError(
            f"{table.path}: row {table.frame.index[xs.argmin()]}, column '{x}': a log axis needs positive numbers"
        )
    positions, point = np.unique(xs, return_inverse=True)
    groups = pd.Series(ys).groupby(point)
    curve = Curve(label, {}, positions, np.empty((0, positions.size)))
    curve.means, curve.errors, curve.counts = (
        values.to_numpy(float) for values in (groups.mean(), groups.sem(), groups.size())
    )
    finding = Finding(label, y, x, points=positions.size, seeds=int(curve.counts.min()), runs=xs.size)
    if positions.size < 2 or not (curve.means > 0).all():
        finding.reason = f"a slope needs more than one value of {x}" if positions.size < 2 else "a mean is not positive"
        return curve, finding
    line = fit_independent(np.log(positions), curve.means, curve.errors, curve.counts)
    if "seed" in map(fold, table.names):
        seed, seeds = pd.factorize(table.frame[table.position("seed")], sort=True, use_na_sentinel=False)
        if len(seeds) > 1 and xs.size == len(seeds) * positions.size:
            values = np.full((len(seeds), positions.size), np.nan)
            values[seed, point] = ys
            line = line if np.isnan(values).any() else fit_over_seeds(np.log(positions), values)
    finding.slope, finding.low, finding.high = line
    return curve, finding


def fit_measurements(
    source: Path | pd.DataFrame, x: str, y: str, by: str | None, decimal: str | None
) -> list[tuple[Curve, Finding]]:
    """One fit for each value of `by`. Rows that share an x are averaged first."""
    if isinstance(source, pd.DataFrame):
        frame = source.set_axis(range(source.shape[1]), axis=1).reset_index(drop=True)
        table = Table(Path("table"), frame, list(map(str, source.columns)), ".")
    else:
        table = read_table(source, [x, y, *filter(None, [by])], decimal)
    codes, labels = table.classes(by) if by else (np.zeros(len(table.frame), int), {"": y})
    if len(labels) > MAX_GROUPS:
        raise InputError(f"{table.path}: column '{by}' has {len(labels):,} values, past the limit of {MAX_GROUPS:,}")
    parts = [(unprotect(label), table.frame[codes == code]) for code, label in enumerate(labels.values())]
    # A group with no y at all, such as the minimizer's iteration counts, has nothing to fit.
    measured = [(label, frame) for label, frame in parts if frame[table.position(y)].notna().any()] or parts
    return [_fit_group(label, dataclasses.replace(table, frame=frame), x, y) for label, frame in measured]
