"""One run of an optimizer on a trial: its state, and the Python that its compiled loop can call on."""

import math
import threading
from typing import Any

import numpy as np

from polyak_exp.compiled.batch import Batch
from polyak_exp.compiled.jit import Kernel, address
from polyak_exp.config.components import Component
from polyak_exp.core import state as states
from polyak_exp.core.bound import Circumstances
from polyak_exp.core.clock import at_the_cost_of, seconds_so_far, system_clock
from polyak_exp.core.escape import give_up
from polyak_exp.core.metric import SECONDS, trace_columns
from polyak_exp.core.observer import settle
from polyak_exp.core.problem import checked_array
from polyak_exp.core.rows import ReadOnly, read_only
from polyak_exp.core.run import RECORDED_NAMES, STUCK, Run, set_clock, set_estimate
from polyak_exp.errors import InputError, PolyakError
from polyak_exp.experiment.groundwork import Groundwork, hessian_of
from polyak_exp.experiment.journal import BoundCheck, Columns, Journal
from polyak_exp.experiment.trial import OPTIMIZER, stream

MOST_SHUFFLED = 10**9  # rows
OVERRUN_FACTOR, OVERRUN_SECONDS = 10, 60  # past max_seconds, so that a long step or import is not taken for a hang
TOO_LATE = "set_estimate was first called after the run had stopped, so the rule never saw it; call it inside the loop"
_running: dict[int, "Supervisor"] = {}  # by the address of the state


def _hook(request: int, state: int, _: int) -> float:
    if supervisor := _running.get(state):
        try:
            supervisor.answer(request)
        except BaseException as error:  # it cannot cross compiled frames
            supervisor.failures.first = supervisor.failures.first or error
            supervisor.state.active = False
    return 0.0


_HOOK = Kernel.in_python(_hook)


def end_overrun() -> None:
    """A worker process calls this from another thread, for a loop that never gives the run a chance to stop it."""
    for supervisor in list(_running.values()):
        if seconds_so_far(supervisor.state) > OVERRUN_FACTOR * supervisor.state.max_seconds + OVERRUN_SECONDS:
            give_up("the optimizer went on far past max_seconds without calling evaluate or reading run.active")


class Supervisor:
    def __init__(
        self, groundwork: Groundwork, method: Component, trace: bool | str, timed: bool, start_radius: float | None
    ) -> None:
        self._groundwork, self._trial, self._trace = groundwork, groundwork.trial, trace
        trial, problem = groundwork.trial, groundwork.trial.problems[0]
        self.state = state = groundwork.template.copy()
        state.hook = _HOOK.function
        self.failures, self.journal = problem.failures, None
        self.checks: dict[str, BoundCheck] = {}
        self.lock = threading.RLock()
        self.late_calls: list[float] = []
        self._clocked: Kernel | None = None
        self._shown = False  # whether the method has read the data or the model
        groundwork.vectors[0], groundwork.vectors[1] = trial.start, 0.0
        if "optimum" in method.target.needs:
            if lacking := trial.facts.lacks.get("optimum"):
                raise InputError(lacking)
            state.optimum = groundwork.scales.optimum
        if trial.scenario.bounds:
            self._find_bounds(method, math.nan if start_radius is None else start_radius)

        self._watched = watched = self._metric_to_watch()
        written = trace_columns(trial.family.metrics) if trace else []
        for check in self.checks.values():
            written += [name for name in (check.bound.metric, check.bound.unless) if name not in ("", "iteration")]
        wanted = {*written, watched, "loss" if state.iterate == states.BEST else ""}
        self.oracle = oracle = problem.oracle(method.target.objective, wanted, groundwork.vectors[1])
        state.ask_kernel, state.ask_data, _ = oracle.ask
        state.gauge_kernel, state.gauge_data, _ = oracle.gauge
        state.fused_kernel, state.fused_data, _ = oracle.fused
        if timed or state.clock_at == 0:
            state.clock_kernel, state.clock_data, _ = system_clock()
            state.unfused = oracle.fused[:2] != oracle.ask[:2]
            # A time limit that only guards against a hang has nothing to be fair to.
            if problem.has_shortcut and (timed or trial.scenario.rule.ends_at_limit):
                self._clocked = at_the_cost_of(groundwork.direct.kernel, oracle.ask, state)
                state.ask_kernel, state.ask_data = state.fused_kernel, state.fused_data = self._clocked[:2]
        state.ask_rows, state.level = oracle.rows or max(state.n, 1), self._place_of(oracle.level)
        state.gauges_average = state.iterate == states.AVERAGE and not oracle.takes_average
        state.averages, state.takes_gradient_norm = (
            state.gauges_average or oracle.reads_average,
            "gradient_norm" in wanted,
        )
        if groundwork.condition:
            state.watched, state.at_most = (
                self._place_of(watched) or state.place("model_metric"),
                groundwork.condition.at_most,
            )
        self._watches_python = state.watched == state.place("model_metric")
        if self._watches_python and not trial.family.measure:
            raise InputError(f"the stopping rule cannot watch '{watched}' during a run")
        if trial.family.measure and (trace or self._watches_python):
            state.keeps_latest, state.measure_at = True, 0
        if trace or self.checks:
            written += ["rows_seen", SECONDS.name] if timed else ["rows_seen"]
            sources = {name: place for name in written if (place := self._place_of(name))}
            self.journal = Journal(state, sources, trace, list(self.checks.values()))

    def _find_bounds(self, method: Component, start_radius: float) -> None:
        trial, source = self._trial, self._trial.scenario.data
        circumstances = Circumstances(
            trial.family,
            method.built_in_name,
            method.options,
            method.target.online,
            source.name if source and source.built_in else "",
            float(trial.size),
            trial.facts.values,
            trial.start,
            start_radius,
        )
        bounds = trial.scenario.bounds
        known = {kind: kind.of(circumstances) for kind in {bound.constants for bound in bounds.values()}}
        for name, bound in bounds.items():
            if (constants := known[bound.constants]) and bound.covers(constants):
                self.checks[name] = BoundCheck(bound, constants)

    def _metric_to_watch(self) -> str:
        """The condition's metric, as it is taken on the iterate that the row will describe."""
        name = self._groundwork.condition.metric if self._groundwork.condition else ""
        for metric in self._trial.family.metrics if self.state.iterate == states.AVERAGE else ():
            if metric.name == name:
                return metric.of_average or name
        return name

    def _place_of(self, metric: str) -> int:
        """The address of a metric that compiled code keeps up to date; otherwise 0."""
        if (readings := self.oracle.readings) and (place := readings.place(metric)):
            return place
        return self.state.place(metric) if metric in states.METRICS else 0

    def answer(self, request: int) -> None:
        state = self.state
        if request == states.MEASURE:
            self._measure()
        elif request == states.GIVE_UP:
            give_up(STUCK)
        elif request == states.LOAD_HESSIAN:
            self._hessian = self._groundwork.kernel(request)
            if self._clocked:
                self._hessian = at_the_cost_of(hessian_of(self._groundwork.direct), self._hessian, state)
            state.hessian_kernel, state.hessian_data, _ = self._hessian
        elif request == states.LOAD_EM:
            state.em_kernel, state.em_data, _ = self._groundwork.kernel(request)
        elif request == states.LOAD_BATCHES:
            kernel = self._groundwork.kernel(request)
            self._batch = Batch.blank(data=kernel.data)
            state.batch_kernel, state.batch = kernel.function, address(self._batch)
        elif request == states.LOAD_ORDER:
            self._load_order()
        elif self.journal and request == states.FLUSH:
            self.journal.flush()
        elif self.journal and request == states.RECORD:
            self.journal.note(max(state.iteration, 0), {RECORDED_NAMES[state.recorded_name]: state.recorded_value})

    def _measure(self) -> None:
        """The model's Python metrics: at recorded iterations, and at all if the stopping rule watches one."""
        state, measure = self.state, self._trial.family.measure
        assert measure
        values = measure(self._groundwork.vectors[2], self._trial.truth)
        if self.journal and self._trace:
            self.journal.note(state.iteration, values)
            state.measure_at = self.journal.next_recorded(state.iteration)
        if self._watches_python:
            by_name = {name.lower(): value for name, value in values.items()}
            if self._watched not in by_name:
                raise InputError(f"the stopping rule watches '{self._watched}', which the model's metrics do not have")
            state.model_metric, state.measure_at = by_name[self._watched], 0

    def _load_order(self) -> None:
        """All methods on a trial get the same minibatches, so that comparisons between them are paired."""
        state, trial = self.state, self._trial
        if state.n > MOST_SHUFFLED:
            raise PolyakError(f"minibatches can be drawn from at most {MOST_SHUFFLED:.0e} rows")
        self.answer(states.LOAD_BATCHES)
        self._order = np.arange(state.n, dtype=np.int64)
        state.order = address(self._order)
        state.shuffle_counter = int(stream(trial.seed, trial.n, OPTIMIZER).integers(2**63))

    def show(self, name: str) -> Any:
        self._shown = True
        return read_only(self._trial.data) if name == "data" else ReadOnly(self._trial.family.shown())

    def check_limits(self, run: Run) -> None:
        """What an evaluation would have checked, for a loop that goes round without one."""
        state = self.state
        with self.lock:
            if state.active and self._trial.cancel[0]:
                state.status, state.active = states.CANCELLED, False
            elif state.active and state.max_seconds < math.inf:
                set_clock(run, False)
                if state.seconds >= state.max_seconds:
                    state.status, state.active, state.out_of_time = states.MAX_ITERATIONS, False, True
                set_clock(run, True)

    def _take_answer(self, run: Run, result: Any) -> None:
        """Measure what the method has named, or returned, since its last evaluation."""
        state, condition = self.state, self._groundwork.condition
        method_decides = self._trial.scenario.rule.ends_at_rest and not condition
        if method_decides and (isinstance(result, list | tuple) or getattr(result, "ndim", 0) > 0):
            set_estimate(run, checked_array(result, (state.dimension,), "the estimate that an optimizer returns"))
        if state.ticking:
            set_clock(run, False)
        if not state.unmeasured or state.status in (states.DIVERGED, states.CANCELLED) or self.failures.first:
            return
        if not (state.estimated_late and condition):
            settle(address(state))
        elif state.iteration > 0:  # a loop that was stopped at its start point had no earlier chance
            raise InputError(TOO_LATE)

    def drive(self, method: Component, options: dict[str, Any]) -> bool:
        """Run the optimizer to its end. Returns whether it returned while the run was still active."""
        state, key = self.state, address(self.state)
        run, _running[key] = Run(state, self), self
        try:
            start = self._trial.start.copy()
            if state.clock_kernel:
                set_clock(run, not method.target.compile)  # a compiled loop starts it, once it has been compiled
            result = method.target.drive(run, start, options)
            with self.lock:
                self._take_answer(run, result)
                if self.checks and (state.hessian_kernel or state.used_batches or self._shown):
                    self.checks = {name: check for name, check in self.checks.items() if not check.bound.first_order}
                return state.active
        finally:
            with self.lock:  # a thread of the optimizer's may still be inside a kernel
                state.active, state.closed = False, True
            del _running[key]
            self._trial.tick()
            for problem in self._trial.problems:
                problem.failures.raise_first()

    def trace(self) -> Columns:
        """Call this after `drive`, also where only bounds are checked."""
        if not self.journal:
            return {}
        if self._trace and self._trial.family.measure and self.state.journaled_at >= 0:
            self.journal.note(
                self.state.journaled_at, self._trial.family.measure(self._groundwork.vectors[2], self._trial.truth)
            )
        columns = self.journal.finish()
        return columns if self._trace else {}
