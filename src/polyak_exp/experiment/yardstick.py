"""A trial's f* and minimizer, and the columns that compare a run with them."""

import math
from typing import Any

import numpy as np

from polyak_exp.compiled.jit import Vector
from polyak_exp.compiled.sparse import mean_squares
from polyak_exp.compiled.vectors import random_direction
from polyak_exp.core.lazy import lazy
from polyak_exp.core.reference import Optimum, closed_form, find_optimum, lowest
from polyak_exp.core.rows import Examples
from polyak_exp.core.solver import Sizes, descend_from
from polyak_exp.core.stopping import Scales
from polyak_exp.data.sources import features_of
from polyak_exp.experiment.trial import Trial

BEATEN = "this run ended below it, so it was solved again from there; more `restarts` may find that minimum at once"
REFUTED = "a lower loss than the model's `optimum` was found"
UNDERCUT = "another run on the same data found a lower one"
OPTIMUM, LOWERED = "f* and its tolerance", "lowered f*"  # in a row, beside its columns
Row = dict[str, Any]


def _doubted(row: Row, doubt: str) -> str:
    return "; ".join(filter(None, (row.get("message"), f"f* is not certain: {doubt}")))


def against_lowest(row: Row, lowest: Row) -> Row:
    """The row, measured against the f* of another on the same data if that refutes its own."""
    (own, tolerance), optimum = row[OPTIMUM], lowest[OPTIMUM][0]
    if not -math.inf < optimum < own - tolerance:
        return row
    changes = {name: lowest.get(name) for name in ("minimizer_radius", "truth_excess")}
    if row["optimum_certain"]:
        changes["message"] = _doubted(row, UNDERCUT)
    return row | changes | {"excess_loss": max(row["loss"] - optimum, 0.0), "optimum_certain": 0, LOWERED: optimum}


class Yardstick:
    def __init__(self, trial: Trial) -> None:
        self._trial, family = trial, trial.family
        n, unit = (trial.size, family.noise_unit) if trial.size else (1, 1.0)
        estimated = bool(trial.features) and family.estimates_noise
        if estimated:  # a floor, which keeps the target within reach on data with no noise
            unit = 1e-18 * trial.problems[0](np.zeros(trial.start.size))[0]
        self._precision = 1e-9 * unit / n
        self.reference = self._reference()
        trial.tick()
        self._truth_loss = self._loss_at_truth() if trial.truth_is_point else math.nan
        unit = max(unit, 2 * self.reference.loss) if estimated else unit
        self.scales = Scales(n, unit, self.reference.loss, self._truth_loss)
        self._controls = self._controls_for(self.reference)

    @lazy
    def _search(self) -> tuple[list[Vector], Sizes]:
        """Where the solver starts, and the scales that it works in."""
        trial, family = self._trial, self._trial.family
        if trial.size and not trial.features and (error := family.expected_error(trial.training_rows, trial.centre)):
            return [trial.centre], Sizes(np.ones(trial.start.size), error, self._precision, exact=True)
        starts = list(family.starts(trial.rng, trial.training_rows, trial.centre, trial.start))
        if family.start:
            starts += [family.start(trial.rng, trial.data) for _ in range(family.restarts)]
            starts = [start for start in starts if start.size == trial.start.size]
        reach, units = math.dist(starts[-1].tolist(), trial.centre.tolist()) / 2 or 1.0, np.ones(trial.start.size)
        if trial.features == units.size:
            # Given data can have any scale, and so can each column. In a regression, a large column has a small weight.
            if isinstance(trial.data, Examples) or trial.data[1] is not None:
                squares = mean_squares(features_of(trial.data)) + 4 * trial.problems[0].ridge
                units = np.ldexp(1.0, -np.frexp(np.sqrt(squares))[1])
            radii = (0.01, 1, 100, 10_000) if family.streams else (1,)
            starts += [radius * units * random_direction(trial.rng, units.size) for radius in radii]
        return starts, Sizes(units, reach, self._precision, exact=family.compiled and not trial.features)

    @lazy
    def solution(self) -> Optimum:
        """The reference solver's answer."""
        trial = self._trial
        if trial.problems[0].solution is not None:
            return closed_form(trial.problems[0], self._precision)
        starts, sizes = self._search
        for _ in range(2 if trial.features and trial.family.streams else 0):
            # Expanded about its minimizer, the loss does not cancel there.
            near = lowest(
                [descend_from(trial.problems[0], start, sizes, trial.cancel) for start in starts], sizes
            ).point
            trial.problems = trial.problems_about(near)
            starts = [near, *starts]
        return find_optimum(trial.problems[0], starts, sizes, trial.cancel)

    def _reference(self) -> Optimum:
        """A model that knows f* is solved only if a verdict will need the minimizer as its control."""
        trial, known = self._trial, self._trial.problems[0].optimum
        if known is None:
            return self.solution
        given = Optimum(np.empty(0), known, 1e3 * self._precision + 1e-12 * abs(known))
        if not (trial.size and trial.truth is not None and trial.scenario.rule.needs_control):
            return given
        if self.solution.loss < known - given.tolerance:
            return self.solution._replace(doubt=REFUTED)
        return given._replace(point=self.solution.point)

    def _loss_at_truth(self) -> float:
        """A solve on the model's own sample has begun there."""
        if not self._trial.features and math.isfinite(self.reference.first_loss):
            return self.reference.first_loss
        return self._trial.problems[0](self._trial.centre)[0]

    def _controls_for(self, reference: Optimum) -> Row:
        controls = Row(optimum_certain=int(reference.certain))
        if reference.point.size and (radius := self._trial.radius(reference.point)) is not None:
            controls["minimizer_radius"] = radius
        if self._trial.truth_is_point:
            controls["truth_excess"] = self._truth_loss - reference.loss
        return controls

    def complete(self, row: Row, estimate: Vector) -> float:
        """Add the excess loss and the controls to a row that has its loss. Returns the f* that they rest on."""
        trial, reference, controls = self._trial, self.reference, self._controls
        if row["loss"] < reference.loss - reference.tolerance:
            # The new f* reaches other rows only in the tables, or a stored row would depend on the runs before it. It
            # stays in doubt, because this run was steered and stopped by the old one.
            again = find_optimum(trial.problems[0], [estimate.copy()], self._search[1], trial.cancel)
            trial.tick()
            cause = BEATEN if trial.problems[0].optimum is None else REFUTED
            reference = again._replace(doubt=reference.doubt or cause)
            controls = self._controls_for(reference)
        row["excess_loss"] = max(row["loss"] - reference.loss, 0.0)
        row |= controls
        row[OPTIMUM] = [reference.loss, reference.tolerance]
        if reference.doubt:
            row["message"] = _doubted(row, reference.doubt)
        return reference.loss
