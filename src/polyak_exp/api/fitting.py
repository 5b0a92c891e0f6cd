"""Slopes in anyone's table."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from polyak_exp.analysis.columns import read_measurements
from polyak_exp.analysis.measurements import Fits, fit_measurements
from polyak_exp.api.fitted import Fitted
from polyak_exp.config.expectations import SLOPES, Expectation, Panel, Selection, parse_expectations
from polyak_exp.errors import InputError
from polyak_exp.inputs.tables import Hints
from polyak_exp.results.folder import MANIFEST, STORE, locked, require_ours

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from polyak_exp.plotting.figures import Style

PerAxis = float | str | Sequence[float | str | None] | None


class TableFit(Fitted):
    """Log-log slopes of a table's measurements."""

    def __init__(self, axes: list[Fits], notes: list[str]) -> None:
        self._axes, self.notes = axes, notes
        self.findings = [finding for series in zip(*axes, strict=True) for _, finding in series]

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self.notes])

    def _repr_markdown_(self) -> str:
        return "\n\n".join([self.to_markdown(), *self.notes])

    def figure(self, style: "Style" = None) -> "Figure":
        from polyak_exp.plotting.figures import compose, styled
        from polyak_exp.plotting.panels import View
        from polyak_exp.plotting.style import marks

        palette, views = marks({finding.optimizer: finding.optimizer for finding in self.findings}), []
        for fits in self._axes:
            curve, first = fits[0]
            panel = Panel(
                metric="y",
                against="x",
                statistic=curve.statistic,
                x_label=first.against,
                y_label=first.metric,
                x_scale="linear" if first.kind == "rate" else None,
            )
            title = first.group if len(self._axes) > 1 else ""
            views.append(View(panel, [(curve, [finding]) for curve, finding in fits], palette, title))
        with styled(style):
            return compose(views)

    def write(self, folder: Path, plot: bool = True, style: "Style" = None) -> None:
        """Write fits.csv, fits.md, fits.tex and the figure."""
        require_ours(folder)
        if (folder / STORE).exists() or (folder / MANIFEST).exists():
            raise InputError(
                f"{folder}: holds the results of a sweep, whose fits would be overwritten; choose another --out"
            )
        with locked(folder):
            self._write_fits(folder)
            if plot:
                self.save_figure(folder / "figure", style)


def _names(given: Any) -> list[str]:
    return [str(name) for name in ([given] if isinstance(given, str | int) else given or [])]


def _claims(axes: list[str], y: str, options: dict[str, Any]) -> list[Expectation]:
    """One for each axis, checked as a config's are. A heading need not be a formula, so it is put in afterwards."""
    given = {
        key: list(value) if isinstance(value, tuple) else value for key, value in options.items() if value is not None
    }
    if len(set(axes)) < len(axes) or not axes:
        raise InputError("--x: give one axis, or several different ones")
    if isinstance(given.get("tolerance"), list) and len(given["tolerance"]) == 1:
        given["tolerance"] = given["tolerance"][0]
    try:
        if given.keys() <= {"range", "statistic"}:
            claims = [Expectation.model_construct(**Selection.parse(given, "").model_dump())] * len(axes)
        elif not given.keys() & {*SLOPES, "growth"}:
            raise InputError(f"{min(given.keys() - {'range', 'statistic'})}: belongs to a slope or to growth")
        else:
            claims = parse_expectations(given | {"metric": "y", "against": [f"x{k}" for k, _ in enumerate(axes)]}, "")
    except InputError as error:
        raise InputError(str(error).lstrip(".: ")) from None
    for claim in claims:
        if any(isinstance(getattr(claim, key), str) for key in SLOPES):
            raise InputError("a slope is a number, such as -0.5 or -1/2")
        if claim.range and not claim.range[0] <= claim.range[1]:
            raise InputError("range: is LOW HIGH, with LOW ≤ HIGH")
    joint = axes if len(axes) > 1 else []
    updates = ({"metric": y, "against": axis, "joint": joint} for axis in axes)
    return [claim.model_copy(update=update) for claim, update in zip(claims, updates, strict=True)]


def fit(
    table: str | Path | pd.DataFrame,
    x: str | Sequence[str],
    y: str,
    by: str | Sequence[str] | None = None,
    *,
    range: Sequence[float] | None = None,
    statistic: str | None = None,
    slope: PerAxis = None,
    slope_at_least: PerAxis = None,
    slope_at_most: PerAxis = None,
    tolerance: PerAxis = None,
    growth: str | None = None,
    power: float | None = None,
    missing: str = "refuse",
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> TableFit:
    """Fit the slope of ln(mean y) against ln x in a file or a data frame, for each combination of `by`.

    `x` and `y` are columns or formulas of columns, and several `x` make a joint fit. The keys from `range` to `power`
    are those of an expectation.
    """
    if decimal not in (None, ".", ","):
        raise InputError("--decimal: is '.' or ','")
    if missing not in ("refuse", "drop"):
        raise InputError("--missing: is 'refuse' or 'drop'")
    if header not in (None, True, False):
        raise InputError("header: is True or False")
    axes, labels, y = _names(x), _names(by), str(y)
    claim = {"slope": slope, "slope_at_least": slope_at_least, "slope_at_most": slope_at_most, "tolerance": tolerance}
    claims = _claims(axes, y, claim | {"growth": growth, "power": power, "range": range, "statistic": statistic})
    hints = Hints([*axes, y, *labels], labels, decimal, None if header is None else bool(header), encoding, flags=True)
    source = table if isinstance(table, pd.DataFrame) else Path(table)
    return TableFit(*fit_measurements(read_measurements(source, axes, y, hints, drop=missing == "drop"), claims))
