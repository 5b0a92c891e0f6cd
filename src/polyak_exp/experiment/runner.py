"""From a method and a trial to a row of runs.csv and its trace. There is one kind of run, for every model."""

import contextlib
import copy
import math
import time
from typing import Any

import numpy as np

from polyak_exp.config.components import Component
from polyak_exp.config.scenario import Scenario
from polyak_exp.core import state as states
from polyak_exp.core.lazy import lazy
from polyak_exp.core.method import Optimizer
from polyak_exp.core.metric import EPOCH, SECONDS, trace_columns
from polyak_exp.core.problem import checked_array
from polyak_exp.core.state import State
from polyak_exp.core.stopping import Scales
from polyak_exp.errors import InputError
from polyak_exp.experiment.groundwork import Groundwork
from polyak_exp.experiment.journal import Columns
from polyak_exp.experiment.supervisor import Supervisor
from polyak_exp.experiment.trial import OPTIMIZER, Trial, stream
from polyak_exp.experiment.yardstick import Row, Yardstick
from polyak_exp.results.endings import BROKE_DOWN

# In a stored row, beside its columns.
OWN, TRACE_COLUMNS, BOUNDS, RANDOM = "model metrics", "trace columns", "bounds", "is random"
PACE = "epochs an iteration"  # where that is fixed, and is not 1
MISSED = "misses the rule"  # of an estimate: how it does
NOT_FINITE = "the point, its loss or its gradient is not finite"
WARM_UP_STEPS = 3


def cells_of(row: Row, epochs: bool) -> Row:
    """A stored row by column. Beside a method on minibatches, the others have epochs too."""
    if epochs and EPOCH.name not in row and "iterations" in row:
        row = row | {EPOCH.name: row["iterations"] * row.get(PACE, 1.0)}
    return row | row[OWN] if OWN in row else row


def judged(row: Row, scenario: Scenario) -> Row:
    """An estimator is held only to a rule that the config names. Its stored row serves either way."""
    if MISSED not in row or not scenario.rule_is_named:
        return row
    return row | {"status": "stationary", "message": "; ".join(filter(None, (row[MISSED], row.get("message"))))}


def _global_draws() -> Any:
    return np.random.get_state()[1][0], np.random.get_state()[2]  # type: ignore[index]


class Runner:
    def __init__(self, trial: Trial) -> None:
        self.trial, scenario = trial, trial.scenario
        facts = trial.facts.values
        self._shared: Row = {metric.name: facts[metric.name] for metric in trial.family.metrics if metric.of_data}
        self.yardstick = (
            Yardstick(trial) if "optimum" in scenario.provides and "optimum" not in trial.facts.lacks else None
        )
        self.start_radius = trial.radius(trial.start) if trial.problems else None
        if self.start_radius is not None:
            self._shared["start_radius"] = self.start_radius
        if trial.random:
            self._shared[RANDOM] = True
        # Where there is no θ* to compare it with, or the data is the user's, the estimate is itself of interest.
        given = scenario.data and (scenario.data.size or trial.family.takes_truth)
        self._shows_estimate = bool(given) or (trial.family.takes_truth and trial.truth is None)

    @property
    def _scales(self) -> Scales:
        return self.yardstick.scales if self.yardstick else Scales(self.trial.size or 1, 1.0, math.nan, math.nan)

    @lazy
    def _groundwork(self) -> Groundwork:
        return Groundwork(self.trial, self._scales)

    def _options(self, method: Component) -> dict[str, Any]:
        if method.target.takes_rng:
            return method.options | {"rng": stream(self.trial.seed, self.trial.n, OPTIMIZER)}
        return method.options

    def warm_up(self, method: Component) -> None:
        """A few steps that are thrown away, so that no timed run has to import, compile or load anything."""
        with contextlib.suppress(Exception):  # the run itself reports it
            if method.target.iterates:
                supervisor = Supervisor(self._groundwork, method, False, True, self.start_radius)
                supervisor.state.max_iterations = min(supervisor.state.max_iterations, WARM_UP_STEPS)
                supervisor.state.clock_at = states.NEVER  # only a loop that takes no steps runs out of time
                supervisor.drive(method, self._options(method))
            else:
                self._estimate(method, False)

    def run(self, method: Component, trace: bool | str, timed: bool = False) -> tuple[Row, bytes | None]:
        before = None if method.built_in else _global_draws()
        row, columns = self._iterate(method, trace, timed) if method.target.iterates else self._estimate(method, timed)
        if before and before != _global_draws():  # or a single seed would be taken for the whole truth
            row[RANDOM] = True
        if not trace:
            return row, None
        row[TRACE_COLUMNS] = list(columns)
        return row, np.column_stack([*columns.values()]).astype("<f8").tobytes() if columns else b""

    def _complete(self, row: Row, estimate: np.ndarray) -> float:
        """Add what is measured on the answer alone. Returns the f* of this row."""
        trial = self.trial
        row |= self._shared
        if self._shows_estimate:
            row["estimate"] = estimate.tolist()
        if trial.family.measure:
            row[OWN] = trial.family.measure(estimate, trial.truth)
        return self.yardstick.complete(row, estimate.ravel()) if self.yardstick and "loss" in row else math.nan

    def _estimate(self, method: Component, timed: bool) -> tuple[Row, Columns]:
        trial, row, seconds = self.trial, Row(status="converged"), math.nan
        if method.target.takes_solution:
            if not self.yardstick:
                raise InputError(trial.facts.lacks["optimum"])
            solution = self.yardstick.solution
            estimate = method.target(solution)
            row |= (self._at_point(estimate) if trial.features else {}) | {"loss": solution.loss}
            row["status"] = "converged" if solution.certain else "stationary"
        else:
            data, options = copy.deepcopy(trial.data), self._options(method)
            started = time.perf_counter()
            result = np.atleast_1d(method.target(data, **options))
            seconds = time.perf_counter() - started
            estimate = checked_array(result, result.shape, f"the result of {method.name}")
            if trial.problems and estimate.size == trial.start.size:
                row |= self._at_point(estimate.ravel())
        if (radius := trial.radius(estimate)) is not None:
            row["radius"] = row["min_radius"] = radius
        elif trial.truth is not None and not trial.family.measure and not method.target.takes_solution:
            raise InputError(f"{method.name} returned {estimate.size} numbers, but θ* has {trial.truth.size}")
        if not (np.isfinite(estimate).all() and math.isfinite(row.get("loss", 0))):
            row |= {"status": "diverged", "message": "the estimate or its loss is not finite"}
        if timed:
            row[SECONDS.name] = seconds
        self._complete(row, estimate)
        if row["status"] == "converged" and not method.target.takes_solution:
            row |= self._against_rule(row, estimate.ravel())
        return row, {}

    def _against_rule(self, row: Row, point: np.ndarray) -> Row:
        rule = self.trial.scenario.rule
        if not (condition := rule.condition(self._scales)):
            return {}
        name, limit = condition
        value = {key.lower(): cell for key, cell in cells_of(row, False).items()}.get(name)
        if value is None and self.trial.problems and point.size == self.trial.start.size:
            value = self._reading(name, point)
        if value is None:  # such as a wait, which only a run has
            return {MISSED: f"the stopping rule watches '{name}', which this estimate lacks"} if rule.watches else {}
        if value <= limit:
            return {}
        return {MISSED: f"the estimate misses the stopping rule: {name} is {value:.7g} against {limit:.7g}"}

    def _reading(self, metric: str, point: np.ndarray) -> float | None:
        """One that a rule can watch, and that no row shows."""
        problem = self.trial.problems[0]
        oracle = problem.oracle("loss", {metric}, point)
        gradient = problem.through(oracle.gauge, point)[1]
        return getattr(oracle.readings, metric, math.hypot(*gradient) if metric == "gradient_norm" else None)

    def _at_point(self, point: np.ndarray) -> Row:
        """The model's metrics of a point that no run led to."""
        problem = self.trial.problems[0]
        oracle = problem.oracle("loss", (), point)
        loss = problem.through(oracle.gauge, point)[0]
        return oracle.finish(sparsely=True) | ({"loss": loss} if self.yardstick else {})

    def _iterate(self, method: Component, trace: bool | str, timed: bool) -> tuple[Row, Columns]:
        supervisor = Supervisor(self._groundwork, method, trace, timed, self.start_radius)
        returned, state = supervisor.drive(method, self._options(method)), supervisor.state
        if state.iteration < 0:
            raise InputError(f"{method.name} returned without calling evaluate(run, theta)")
        row = self._ending(state, method.target.gives_up if returned else "")
        if returned and method.target.breaks_down and not self._at_minimum(state):
            row |= {"status": "stationary", "message": BROKE_DOWN + method.target.gives_up}
        row |= supervisor.oracle.finish(state.used_batches)
        columns = supervisor.trace()
        if self.start_radius is not None:
            row["radius"] = self.start_radius if math.isnan(state.kept_loss) else state.kept_radius
            row["min_radius"] = state.min_radius
        if self.yardstick:
            row.setdefault("loss", state.kept_loss)
            if row["status"] != "diverged":
                row |= self._false_finish(state, self.yardstick.scales)
        if state.used_batches:
            row["epoch"] = state.rows_seen / state.n
        elif state.ask_rows < state.n:
            row[PACE] = state.ask_rows / state.n
        if timed:
            row[SECONDS.name] = state.seconds
        if supervisor.checks:
            row[BOUNDS] = {name: check.result for name, check in supervisor.checks.items()}
        estimate = self._groundwork.vectors[1 if state.iterate == states.AVERAGE and not state.gauges_average else 0]
        optimum = self._complete(row, estimate)
        return row, self._trace(columns, state, optimum) if columns else {}

    def _trace(self, columns: Columns, state: State, optimum: float) -> Columns:
        """The journal's columns, with those that follow from them and without those that only bounds read."""
        declared = {metric.name: metric for metric in self.trial.family.metrics}
        rows_seen = columns.pop("rows_seen")
        if "excess_loss" in trace_columns(self.trial.family.metrics):
            columns["excess_loss"] = np.maximum(columns["loss"] - optimum, 0.0)
        if state.used_batches:
            columns["epoch"] = rows_seen / state.n
        return {name: values for name, values in columns.items() if name not in declared or declared[name].in_traces}

    def _at_minimum(self, state: State) -> bool:
        """To ten digits. A start that is far off must not loosen this."""
        if not self.yardstick:
            return False
        scales = self.yardstick.scales
        size = max(abs(scales.optimum), min(state.start_loss - scales.optimum, 1.0))
        return state.loss - scales.optimum <= 1e-10 * size

    def _ending(self, state: State, gave_up: str) -> Row:
        rule, status, message = self.trial.scenario.rule, state.status, ""
        if gave_up:
            status, message = states.STATIONARY, gave_up
        elif status == states.STATIONARY:
            message = "the gradient is exactly zero"
        elif status == states.DIVERGED:
            message = NOT_FINITE
        elif status == states.MAX_ITERATIONS and state.iteration < state.max_iterations:
            message = "max_seconds was reached" if state.out_of_time else "max_epochs was reached"
        if (status == states.MAX_ITERATIONS and rule.ends_at_limit) or (
            status == states.STATIONARY and rule.ends_at_rest
        ):
            has_reason = state.holdout_kernel or state.out_of_time or gave_up not in ("", Optimizer.gives_up)
            status, message = states.CONVERGED, message if has_reason else ""
        return {"status": states.STATUSES[status], "iterations": state.iteration, "message": message}

    @staticmethod
    def _false_finish(state: State, scales: Scales) -> Row:
        """A budget or a wait also runs out on a method that has blown up, or has never got going."""
        gap, half = state.start_loss - scales.optimum, state.iteration / 2
        # Polyak steps spike and recover, so one high loss is not enough.
        escaping = state.peak_at == state.iteration >= state.below_start_at + 10  # as from a chaotic orbit, late
        climbing = escaping or state.below_start_at <= half < state.peak_at
        if climbing and state.loss - scales.optimum > 10 * max(gap, scales.noise_unit):
            return {"status": "diverged", "message": f"the loss had climbed to {state.loss:.3g} when the run ended"}
        stood_still = gap > 10 * scales.noise_unit / scales.n and state.start_loss - state.lowest_loss < gap / 10
        if state.holdout_kernel and stood_still:
            return {"status": "stationary", "message": "the wait ran out before the loss had left its start value"}
        return {}
