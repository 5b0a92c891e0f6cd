"""What was predicted, as labelled guide lines; and what was fitted, in a column beside the curves' ends."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from polyak_exp.analysis.conclusions import Series
from polyak_exp.analysis.curves import Curve
from polyak_exp.analysis.export import extreme_text, fraction_text
from polyak_exp.analysis.findings import FAIL, PASS, Finding
from polyak_exp.compiled.jit import Matrix, Vector
from polyak_exp.plotting.legends import Legend, note
from polyak_exp.plotting.names import short_name
from polyak_exp.plotting.strokes import line_of
from polyak_exp.plotting.style import DOTTED, GUIDE, Mark
from polyak_exp.plotting.text import as_text, font_size

PREDICTED = note("predicted", linestyle=DOTTED, **GUIDE)
EXPONENT = "λ"
MAX_FITS = 10  # more would not fit beside a panel
SPOTS = np.linspace(0.22, 0.82, 21)  # where a guide's label may stand, as shares of the panel's width
LABEL_ROOM, FLAT = 0.14, 0.4  # as shares of its height


class Guide(NamedTuple):
    label: str
    x: Vector
    y: Vector
    is_above: bool

    def rise(self, axes: Axes) -> float:
        """Its slope on the page, with the panel as a unit square."""
        across, up = np.diff(_in_axes(axes, self.x[[0, -1]], self.y[[0, -1]]), axis=0)[0]
        return up / across


def _is_log(finding: Finding) -> bool:
    return str(finding.expected).startswith("log")


def _slope(expected: float | str) -> float:
    """A predicted slope, or the edge of a prediction with one side. NaN for any other."""
    if isinstance(expected, float):
        return expected
    sign, *words = expected.split() or [""]
    return float(Fraction(words[0])) if sign in ("≤", "≥") and "and" not in words else math.nan


def _power_label(against: str, slope: float) -> str:
    symbol, power = short_name(against), fraction_text(slope)
    if slope == 0:
        return "constant"
    if len(symbol.removeprefix("1/") if slope > 0 else symbol) > 1:
        return f"slope {power}".replace("-", "−")
    if slope == 0.5 and len(symbol) == 1:
        return rf"$\sqrt{{{symbol}}}$"
    return f"∝ ${symbol}$" if slope == 1 else f"${symbol}^{{{power}}}$"


def _log_label(against: str, power: float) -> str:
    symbol = short_name(against)
    return r"$\log" + f"^{{{power:g}}}" * (power != 1) + (rf"\,{symbol}$" if len(symbol) == 1 else "$")


def _usable(curve: Curve) -> tuple[Vector, Vector]:
    """The points that a guide follows. A trace shows its rate only towards its end."""
    line = line_of(curve)
    kept = (curve.x > 0) & (line > 0) & np.isfinite(curve.x)
    if curve.is_trace and kept.any():
        kept &= curve.x >= curve.x[kept][-1] / 30
    return curve.x[kept], line[kept]


def _guide(against: str, expected: float | str, curves: list[Curve], gap: float) -> Guide | None:
    """The predicted shape, a factor of `gap` above or below the curves that are predicted to follow it."""
    points = [(x, y) for x, y in map(_usable, curves) if np.unique(x).size > 1]
    if not points:
        return None
    grid = np.geomspace(min(x[0] for x, _ in points), max(x[-1] for x, _ in points), 30)
    outermost: Any = max if gap > 1 else min
    if math.isfinite(slope := _slope(expected)):
        one_sided = f"slope {str(expected)[0]} {fraction_text(slope)}".replace("-", "−")
        label = _power_label(against, slope) if slope == expected else one_sided
        level = outermost(np.concatenate([np.log(y) - slope * np.log(x) for x, y in points]))
        return Guide(label, grid, gap * np.exp(level + slope * np.log(grid)), gap > 1)
    # A logarithm's offset is free, so it comes from the nearest curve.
    power = float(str(expected).partition("^")[2] or 1)
    x, y = outermost(points, key=lambda pair: pair[1][-1])
    rise, offset = np.polyfit(np.log(x), y ** (1 / power), 1)
    if rise <= 1e-9 * abs(offset) or offset + rise * math.log(grid[0]) <= 0:
        return None
    level = outermost(y / (offset + rise * np.log(x)) ** power)
    return Guide(_log_label(against, power), grid, gap * level * (offset + rise * np.log(grid)) ** power, gap > 1)


def _in_axes(axes: Axes, x: Any, y: Any) -> Matrix:
    return (axes.transScale + axes.transLimits).transform(np.column_stack([x, y]))


def _heights(axes: Axes, x: Any, y: Any) -> Vector:
    """A line at each of SPOTS, as a share of the panel's height."""
    across, up = _in_axes(axes, x, y).T
    return np.interp(SPOTS, across, up, left=np.nan, right=np.nan) if across.size else SPOTS * np.nan


def _room(axes: Axes, guide: Guide) -> Vector:
    """For a label at each spot, up to what it needs."""
    own = _heights(axes, guide.x, guide.y)
    others = [_heights(axes, *line.get_data()) for line in axes.lines if line.get_transform() is axes.transData]
    beyond = (np.array(others) - own) * (1 if guide.is_above else -1)
    room = np.where((beyond > -0.02) & (beyond != 0), np.minimum(beyond, LABEL_ROOM), LABEL_ROOM).min(axis=0)
    room = np.lib.stride_tricks.sliding_window_view(np.pad(room, 3, mode="edge"), 7).min(axis=1)
    return np.where(np.isfinite(own), room, -1)


def draw_guides(axes: Axes, against: str, series: Series) -> list[Guide]:
    """On log-log axes, each on the side that has more room. Their labels wait until the limits are final."""
    wanted: dict[float | str, list[Curve]] = {}
    for curve, findings in series:
        for finding in findings:
            has_shape = math.isfinite(_slope(finding.expected)) or _is_log(finding)
            if finding.kind == "slope" and math.isfinite(finding.slope) and has_shape:
                wanted.setdefault(finding.expected, []).append(curve)
    gap, guides = (axes.get_ylim()[1] / axes.get_ylim()[0]) ** 0.045, []
    for expected, curves in wanted.items():
        if sides := list(filter(None, (_guide(against, expected, curves, factor) for factor in (gap, 1 / gap)))):
            guide = max(sides, key=lambda side: _room(axes, side).max() + 0.02 * side.is_above)
            axes.plot(guide.x, guide.y, linestyle=DOTTED, **GUIDE)
            if abs(guide.rise(axes)) < FLAT:  # its label lies wholly beyond it
                axes.update_datalim(np.column_stack([guide.x, guide.y * gap ** (1.5 if guide.is_above else -1.5)]))
            guides.append(guide)
    return guides


def label_guides(axes: Axes, guides: list[Guide]) -> None:
    """Each beside its line, where the other lines leave most room."""
    for guide in guides:
        own = _heights(axes, guide.x, guide.y)
        if not (visible := (own > 0) & (own < 1)).any():
            continue
        best = np.argmax(np.where(visible, _room(axes, guide) - 0.02 * np.abs(SPOTS - SPOTS[visible].mean()), -np.inf))
        lean = guide.rise(axes) * (1 if guide.is_above else -1)
        axes.annotate(
            as_text(guide.label),
            (SPOTS[best], own[best]),
            (0, 1.5 if guide.is_above else -2),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="center" if abs(lean) < FLAT / 2 else "right" if lean > 0 else "left",
            va="bottom" if guide.is_above else "top",
            color="0.15",
        ).set_in_layout(False)


def fit_of(curve: Curve, findings: list[Finding]) -> tuple[str, str] | None:
    """What was fitted, and its value. A fit through unfinished runs is shown only if it was good for a verdict."""
    found = findings[0] if findings else None
    if (
        found is None
        or not math.isfinite(found.slope)
        or (curve.unfinished.any() and found.verdict not in (PASS, FAIL))
    ):
        return None
    kind, (value, low, high) = found.kind, (found.slope, found.low, found.high)
    if _is_log(found) and math.isfinite(found.power):  # a logarithm's slope says little
        kind, (value, low, high) = EXPONENT, (found.power, found.power_low, found.power_high)
    if found.is_extreme_rate:
        return kind, extreme_text(value)
    digits = 3 if kind == "rate" else 2
    width = f" ± {max(high - value, value - low, 10**-digits):.{digits}f}" if high - low > 1e-9 else ""
    return kind, f"{round(value, digits) + 0.0:.{digits}f}{width}".replace("-", "−")


def _rising(values: Vector) -> Vector:
    """Isotonic regression, by its min-max formula. Importing SciPy's takes longer than drawing the figure."""
    places = range(values.size)
    return np.array(
        [max(min(values[low : high + 1].mean() for high in places[at:]) for low in places[: at + 1]) for at in places]
    )


def _spread(wanted: Vector, gap: float, top: float) -> Vector:
    """Heights near the wanted ones, in the same order and a gap apart, from 0 to the top."""
    order, steps = np.argsort(wanted, kind="stable"), gap * np.arange(wanted.size)
    heights = np.empty(wanted.size)
    heights[order] = np.minimum(_rising(wanted[order] - steps).clip(gap / 2), top - steps[-1]) + steps
    return heights


def draw_fits(axes: Axes, series: Series, styles: list[Mark]) -> Legend:
    """Call this once the limits are final."""
    fits = [
        (curve, mark, fit) for (curve, found), mark in zip(series, styles, strict=True) if (fit := fit_of(curve, found))
    ]
    if not 0 < len(fits) <= MAX_FITS:
        return []
    figure = axes.get_figure(root=True)
    assert figure is not None
    points = 0.95 * font_size("legend.fontsize")
    gap = min(1.25 * points / 72 * figure.dpi / axes.bbox.height, 1 / (len(fits) + 1))
    ends = [_in_axes(axes, curve.x, line_of(curve))[:, 1] for curve, _, _ in fits]
    wanted = np.array([np.append(0, end[np.isfinite(end)])[-1] for end in ends]).clip(0, 1)
    heights, kinds = _spread(wanted, gap, 1 - 1.5 * gap), list(dict.fromkeys(kind for _, _, (kind, _) in fits))
    signs, words = (offset_copy(axes.transAxes, figure, x=x, units="points") for x in (0.8 * points, 1.5 * points))
    heading = "slope" if "slope" in kinds else kinds[0]
    title = heading
    if heading == "slope" and not axes.get_xscale() == axes.get_yscale() == "log":
        title = "log-log slope"  # and not that of the line as it is drawn
    axes.text(1, heights.max() + gap, as_text(title), transform=words, size=points, va="center_baseline", color="0.3")
    for height, (_, mark, (kind, value)) in zip(heights, fits, strict=True):
        axes.plot([1], [height], transform=signs, clip_on=False, scalex=False, scaley=False, **mark.style)
        text = value if kind == heading else f"{kind} = {value}"
        axes.text(1, height, as_text(text), transform=words, size=points, va="center_baseline")
    return [note(f"{EXPONENT}: growth exponent, 0 for a logarithm")] * (EXPONENT in kinds)
