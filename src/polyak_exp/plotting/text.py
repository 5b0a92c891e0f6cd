"""Text that shows in any font and under `text.usetex`, and the numbers on an axis."""

import functools
import itertools
import math
import re
import textwrap
import unicodedata
from typing import Any

from matplotlib import font_manager, rcParams, ticker
from matplotlib.axis import Axis, XAxis

from polyak_exp.analysis import typesetting
from polyak_exp.plotting.names import number_name, power_name

# TeX's own fonts, such as cmr10, keep other glyphs in these places.
_MISPLACED = {
    "_": r"\_", "<": "<", ">": ">", "{": r"\{", "}": r"\}", "|": "|", "\\": r"\backslash", "~": r"\sim", '"': "''",
    "^": r"\wedge",
}  # fmt: skip


@functools.cache
def _characters(file: str) -> set[str]:
    listed = set(map(chr, font_manager.get_font(file).get_charmap()))
    return set(filter(str.isascii, listed)) if is_tex_font() else listed  # cmr10 lists ² and ±, but has ligatures there


def font_characters() -> set[str]:
    """Those of the style's first font."""
    return _characters(font_manager.findfont(font_manager.FontProperties()))


def is_tex_font() -> bool:
    return font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).family_name.startswith("cm")


def font_size(setting: Any) -> float:
    """In points, where a style may say "small"."""
    return font_manager.FontProperties(size=rcParams[setting]).get_size_in_points()


def _for_tex(text: str) -> str:
    """LaTeX stops at a character outside its Latin set, so that is shown by its code."""

    def known(character: str) -> bool:
        parts = unicodedata.normalize("NFD", character)  # a letter and its accents, of which LaTeX lacks the ogonek
        return character in "‘’“”°§ßøØæÆœŒłŁ" or (parts[0].isascii() and character < "ſ" and "\u0328" not in parts)

    return "".join(c if known(c) else f"U+{ord(c):04X}" for c in typesetting.latex_text(text))


def as_text(text: str) -> str:
    """Valid $...$ maths is rendered, and so is a symbol that the font lacks. The rest is shown as it is."""
    if rcParams["text.usetex"]:
        return _for_tex(text)
    # Plain Unicode draws several times faster than maths.
    complete = set(text) - {"\n"} <= font_characters()
    parts = list(typesetting.pieces(text) if complete else typesetting.with_symbols(text))
    if is_tex_font():
        parts = [
            (True, _MISPLACED[part]) if not is_maths and part in _MISPLACED else (is_maths, part)
            for is_maths, piece in parts
            for part in ([piece] if is_maths else piece)
        ]
    result = ""
    for is_maths, run in itertools.groupby(parts, lambda part: part[0]):
        texts = [piece for _, piece in run]
        if is_maths:  # the braces keep a sign from being spaced as an operator
            result = re.sub(r"\\$", r"\\ ", result)
            result += "$" + "".join(f"{{{typesetting.for_matplotlib(piece)}}}" for piece in texts) + "$"
        else:
            result += "".join(texts).replace("$", r"\$")
    return result


def wrapped(text: str, inches: float, points: float) -> str:
    """`as_text`, in lines of about this width."""
    kept = re.sub(r"\$[^$]*\$| [−+] ", lambda found: found[0].replace(" ", "\0"), text)  # no line ends inside these
    width = max(12, round(inches * 72 / (0.53 * points)))
    return as_text(textwrap.fill(kept, width, break_long_words="$" not in text).replace("\0", " "))


def _symlog_ticks(axis: Axis, low: float, high: float) -> list[float]:
    """0 and evenly spread powers of ten. Matplotlib's own crowd around 0."""
    first = round(math.log10(getattr(axis.get_transform(), "linthresh", 1)))
    spans = [max(0, math.log10(side) - first + 1) if side > 0 else 0 for side in (-low, high)]
    step = max(1, math.ceil(sum(spans) / 7))
    powers = [10.0 ** (first + count) for count in range(step - 1, math.ceil(max(spans)), step)]
    return sorted([0.0, *powers, *(-power for power in powers)])


def label_ticks(axis: Axis) -> None:
    """Label a log axis at 1, 2 and 5 where it spans few decades, so that it always has numbers."""
    if axis.get_scale() == "linear":
        return
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high) - math.log10(low) if axis.get_scale() == "log" else math.inf
    few = 1.9 if isinstance(axis, XAxis) else 2.3
    if decades < 0.9:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=3))
    elif decades < few:
        crowded = isinstance(axis, XAxis) and decades > 1.1 and not 0.001 <= low < high < 2e4
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if crowded else (1, 2, 5)))
    elif axis.get_scale() == "symlog":
        axis.set_major_locator(ticker.FixedLocator(_symlog_ticks(axis, low, high)))

    @functools.cache  # Matplotlib asks again each time that it measures or draws
    def label(value: float, _: Any) -> str:
        return as_text(number_name(value) if decades < few else power_name(value))

    axis.set_major_formatter(label)
    axis.set_minor_locator(ticker.NullLocator())  # each tick is an artist, and they dominate the drawing time
