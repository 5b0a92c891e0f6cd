"""The reference solver, which supplies f* and the `minimizer` rows, and says when it cannot vouch for them."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from polyak_exp.compiled.jit import Vector
from polyak_exp.compiled.vectors import random_direction
from polyak_exp.core.landscape import ROUNDING, Landscape
from polyak_exp.core.problem import Problem
from polyak_exp.core.solver import Descent, Sizes, descend_from

CONFIRMATIONS = 4  # starts that must reach the lowest loss, once there is any doubt of it
STARTS_A_MINIMUM = 8  # the more minima have turned up, the more are likely to be left
MOST_STARTS = 64

NOT_FINITE = "the loss is not finite at any start"
STALLED = "the reference solver did not converge"
UNATTAINED = "the loss levels off towards infinity, so it may have no minimizer"
UNCONFIRMED = "the loss has many local minima, and too few starts reached the lowest one found"


class Optimum(NamedTuple):
    point: Vector
    loss: float
    tolerance: float  # a loss that is lower by no more than this does not refute it
    doubt: str = ""  # why it is not certain
    first_loss: float = math.nan  # at the first start

    @property
    def certain(self) -> bool:
        return not self.doubt


def lowest(descents: list[Descent], sizes: Sizes) -> Descent:
    """A later start must win by a difference that matters, so that ties go to the first."""
    best = descents[0]
    for descent in descents[1:]:
        if descent.loss < best.loss - min(sizes.precision, 1e-9 * abs(descent.loss)):
            best = descent
    return best


def _tolerance(descents: list[Descent], loss: float, sizes: Sizes) -> float:
    """How near two losses must be to count as one: near against the precision, and against the loss's own scale."""
    drops = [] if sizes.exact else sorted(descent.first_loss - loss for descent in descents if descent.moved)
    own = 1e-6 * abs(loss) + 1e-13 * drops[len(drops) // 2] if drops else math.inf
    return min(1e3 * sizes.precision, own) + ROUNDING * abs(loss)


def _meet(descents: list[Descent], units: Vector) -> bool:
    """Whether descents from different starts ended at one point, up to the signs of its coordinates.

    One that stalls, or runs off to infinity, keeps some of its distance from the others.
    """
    starts, ends = np.array([descent[:2] for descent in descents]).transpose(1, 0, 2)
    # Of many coordinates, some are bound to start close together.
    spread = np.ptp(starts, axis=0) / units
    near = 1e-3 * units * np.maximum(spread, np.median(spread) if spread.size > 20 else 0.0)
    return bool((np.abs(np.abs(ends) - np.abs(ends[0])) < near).all())


def _is_confined(descent: Descent, best: Descent) -> bool:
    """A symmetry can hold some coordinates at exactly 0, as it does from θ* = 0. Such a descent ends at a saddle."""
    return bool(((descent.start == 0) & (descent.point == 0) & (best.point != 0)).any()) and descent.loss > best.loss


def _unanimous(descents: list[Descent], sizes: Sizes) -> Optimum | None:
    """The common case, which costs no evaluation: every descent converged, and to the same minimum."""
    best, moved = lowest(descents, sizes), [descent for descent in descents if descent.moved]
    tolerance = _tolerance(descents, best.loss, sizes)
    if not sizes.exact:
        moved = [descent for descent in moved if not _is_confined(descent, best)]
    level = all(descent.loss - best.loss + descent.promise <= tolerance for descent in moved)
    if moved and level and (sizes.exact or _meet(moved, sizes.units)):
        return Optimum(best.point, best.loss, tolerance)
    return None


def _further_starts(descents: list[Descent], sizes: Sizes) -> Iterator[Vector]:
    """Around each given start and the best point so far, in turn by the known sizes and by the point's own."""
    rng, given = np.random.default_rng(0), [descent.start for descent in descents]
    for count in itertools.count():
        centre = given[count // 4 % len(given)] if count % 4 < 2 else lowest(descents, sizes).point
        move = 2 ** rng.uniform(1, 4) * sizes.reach * sizes.units * random_direction(rng, centre.size)
        if count % 2:
            yield np.where(centre == 0, move, centre * np.exp(rng.uniform(0.1, 1) * rng.standard_normal(centre.size)))
        else:
            yield centre + move


class _Search:
    """More starts, each followed to its end, and a look around the lowest point."""

    def __init__(self, problem: Problem, descents: list[Descent], sizes: Sizes, cancel: Vector) -> None:
        self.problem, self.descents, self.sizes, self.cancel = problem, descents, sizes, cancel
        self.starts = _further_starts(descents, sizes)

    def _landscape(self, loss: float) -> Landscape:
        return Landscape(self.problem, self.sizes, _tolerance(self.descents, loss, self.sizes), self.cancel)

    def _descend(self, start: Vector) -> Descent:
        try:
            return descend_from(self.problem, start, self.sizes, self.cancel)
        except (ArithmeticError, ValueError):  # the model never promised a loss this far out
            return Descent(start, start, math.inf, math.inf, math.inf)

    def _believed(self, descent: Descent) -> bool:
        return self.sizes.exact and descent.promise <= _tolerance([], descent.loss, self.sizes)

    def _finish(self, descent: Descent) -> Descent:
        if descent.loss == math.inf or self._believed(descent):
            return descent
        refined = self._landscape(descent.loss).refine(descent)
        if refined.loss < descent.loss - abs(refined.loss):  # the tolerance has shrunk with the loss
            refined = self._landscape(refined.loss).refine(refined)
        return refined

    def _tally(self) -> tuple[int, int]:
        """How many starts reached the lowest loss, and at how many different losses the descents ended."""
        best, moved = lowest(self.descents, self.sizes), [descent for descent in self.descents if descent.moved]
        tolerance = _tolerance(self.descents, best.loss, self.sizes)
        reached = {descent.start.tobytes() for descent in moved if descent.loss <= best.loss + tolerance}
        return len(reached), 1 + int((np.diff(sorted(descent.loss for descent in moved)) > tolerance).sum())

    def _wants_more(self) -> bool:
        reached, minima = self._tally()
        if self.cancel[0] or len(self.descents) >= MOST_STARTS:
            return False
        return reached < CONFIRMATIONS or (minima > 1 and len(self.descents) < STARTS_A_MINIMUM * minima)

    def _doubt(self) -> str:
        """Judge the lowest point, moving on from it while a lower one turns up nearby."""
        for _ in range(10):
            best = lowest(self.descents, self.sizes)
            if best.loss == math.inf:
                return NOT_FINITE
            if self._believed(best):
                return ""
            landscape = self._landscape(best.loss)
            if not best.promise <= landscape.tolerance:
                return STALLED
            lower, levels_off = landscape.survey(best)
            if lower is None:
                return UNATTAINED if levels_off else ""
            self.descents.append(self._finish(self._descend(lower)))
        return STALLED

    def run(self) -> Optimum:
        descents, sizes = self.descents, self.sizes
        if not sizes.exact:
            given = [descent for descent in descents if descent.moved]
            # A stationary θ* leaves one descent, and a second is the cheapest check of it.
            descents.append(self._descend(next(self.starts)))
            if found := _unanimous(descents, sizes):
                return found
            # On a badly scaled loss, the quick descent's first step can leave the start's basin, so SciPy starts there.
            descents += [descent._replace(point=descent.start, loss=descent.first_loss) for descent in given]
        descents[:] = [self._finish(descent) for descent in descents]
        while self._wants_more():
            descents.append(self._finish(self._descend(next(self.starts))))
        doubt = self._doubt() or (UNCONFIRMED if self._tally()[0] < CONFIRMATIONS else "")
        best = lowest(descents, sizes)
        if doubt == NOT_FINITE:  # an infinite f* would put every loss within the target
            return Optimum(best.point, math.nan, 0.0, doubt)
        return Optimum(best.point, best.loss, _tolerance(descents, best.loss, sizes), doubt)


def closed_form(problem: Problem, precision: float) -> Optimum:
    assert problem.solution is not None
    loss = problem(problem.solution)[0]
    return Optimum(problem.solution, loss, 1e3 * precision + ROUNDING * abs(loss))


def find_optimum(problem: Problem, starts: Iterable[Vector], sizes: Sizes, cancel: Vector) -> Optimum:
    """The lowest minimum from these starts, and from more if they leave a doubt. It depends on its arguments alone."""
    descents = [descend_from(problem, start, sizes, cancel) for start in starts]
    first_loss = descents[0].first_loss
    if not (found := _unanimous(descents, sizes)):
        with np.errstate(all="ignore"):
            found = _Search(problem, descents, sizes, cancel).run()
    return found._replace(first_loss=first_loss)
