"""A run as an optimizer sees it: `evaluate` a point while `run.active`. Each function here also works compiled."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from polyak_exp.compiled.batch import BATCH
from polyak_exp.compiled.jit import (
    Matrix,
    Vector,
    View,
    address,
    call,
    compiled,
    compiled_as,
    compiled_for_each_keyword,
    record_at,
    state_of,
    vector_at,
)
from polyak_exp.compiled.vectors import assign
from polyak_exp.core.clock import ask_python, start_clock, stop_clock
from polyak_exp.core.escape import give_up
from polyak_exp.core.metric import RESERVED
from polyak_exp.core.problem import Failures
from polyak_exp.core.state import GIVE_UP, LAST, LOAD_BATCHES, LOAD_EM, LOAD_HESSIAN, RECORD, STATE, State
from polyak_exp.errors import PolyakError

STUCK = "the optimizer went on calling evaluate after the run had stopped; let its exception end the loop"
GRACE_SECONDS = 0.25  # for a loop that catches that exception, but comes to an end by itself
GRACE_CALLS = 1_000_000  # the same in a compiled loop, which has no clock
RECORDED_NAMES: list[str] = []  # compiled code knows a name by its place here
_compiled_so_far: set[Callable[..., Any]] = set()


class RunFinished(Exception):
    """Raised by `evaluate` after the run has stopped, which ends a loop that never looks at `run.active`."""


class Stuck(BaseException):
    """Raised in its place once that has been caught for too long. `except Exception` lets it through."""


class Host(Protocol):
    """What a run needs of whoever drives it."""

    lock: Any  # kernels share their scratch space, so an optimizer's threads must take turns
    failures: Failures
    late_calls: list[float]  # when each call after the end was made

    def show(self, name: str) -> Any: ...

    def check_limits(self, run: "Run") -> None: ...


class Run(View):
    """What an optimizer may know. It is read-only."""

    __slots__ = ("_host",)
    _dtype, _exposed = STATE, ("active", "iteration", "n", "lower_bound", "optimum")
    _record: State
    _host: Host

    def __init__(self, state: State, host: Host) -> None:
        View.__init__(self, state)
        object.__setattr__(self, "_host", host)

    @property
    def active(self) -> bool:
        """False once the run has stopped."""
        state = self._record
        if state.looked_at == (iteration := state.iteration):  # no evaluation has checked them since the last look
            self._host.check_limits(self)
        state.looked_at = iteration
        return state.active

    @property
    def iteration(self) -> int:
        """Of the last evaluation. The start point is 0."""
        return self._record.iteration

    @property
    def n(self) -> int:
        """The number of rows that the method trains on; 0 for a loss that has none."""
        return self._record.n

    @property
    def lower_bound(self) -> float:
        return self._record.lower_bound

    @property
    def optimum(self) -> float:
        """f*, or NaN unless the optimizer says that it needs "optimum"."""
        return self._record.optimum

    @property
    def data(self) -> Any:
        return self._host.show("data")

    @property
    def model(self) -> Any:
        return self._host.show("model")


@compiled(fused=True)
def require_active(state: State) -> None:
    if not state.active:
        state.late_calls += 1
        if state.late_calls > GRACE_CALLS:
            call(state.hook, GIVE_UP, address(state), 0)
        raise RunFinished


@compiled(fused=True)
def evaluate_into(run: Run, theta: Vector, gradient: Vector) -> float:
    """`evaluate` without allocation or checks, for the built-in loops."""
    state = state_of(run)
    require_active(state)
    return call(state.observer, address(state), address(theta), address(gradient))


@compiled
def evaluate_rows_into(run: Run, theta: Vector, gradient: Vector) -> float:
    """The same on the rows that the state's `Batch` names."""
    state = state_of(run)
    require_active(state)
    if state.iterate_is_default:
        state.iterate = LAST
    state.batched = state.used_batches = True
    loss = call(state.observer, address(state), address(theta), address(gradient))
    state.batched = False
    return loss


@compiled(allocates=True)
def _own_copy(state: State, theta: Vector) -> Vector:
    """Contiguous, in float64, and out of the optimizer's reach."""
    if theta.ndim != 1 or theta.size != state.dimension:
        raise ValueError("the point must be a vector as long as the start point")
    point = np.empty(theta.size)
    assign(point, theta)
    return point


@compiled(allocates=True)
def _evaluate(run: Run, theta: Vector) -> tuple[float, Vector]:
    point = _own_copy(state_of(run), theta)
    gradient = np.empty(point.size)
    return evaluate_into(run, point, gradient), gradient


@compiled(allocates=True)
def _evaluate_batch(run: Run, theta: Vector, rows: np.ndarray) -> tuple[float, Vector]:
    state = state_of(run)
    require_active(state)
    point, chosen = _own_copy(state, theta), np.empty(rows.size, np.int64)
    if not state.batch_kernel:
        ask_python(state, LOAD_BATCHES)
        require_active(state)
    if rows.ndim != 1 or rows.size == 0 or rows.itemsize == 1:
        raise ValueError("rows must be a vector of at least one row number")
    for index in range(rows.size):
        if not 0 <= rows[index] < state.n or rows[index] % 1:
            raise ValueError("rows must be whole numbers from 0 to run.n - 1")
        chosen[index] = rows[index]
    batch, gradient = record_at(state.batch, BATCH), np.empty(point.size)
    batch.rows, batch.size, batch.known = address(chosen), chosen.size, chosen.size
    loss = evaluate_rows_into(run, point, gradient)
    batch.size = chosen.size  # naming `chosen` keeps it alive until here
    return loss, gradient


@compiled(allocates=True)
def _hessian(run: Run, theta: Vector) -> Matrix:
    state = state_of(run)
    point = _own_copy(state, theta)
    if not state.closed and not state.hessian_kernel:
        ask_python(state, LOAD_HESSIAN)
    if state.closed or not state.hessian_kernel:
        raise RunFinished
    start_clock(state)
    matrix = np.empty((point.size, point.size))
    _call_on(state.hessian_kernel, state.hessian_data, point, matrix)
    return matrix


@compiled
def _call_on(kernel: int, data: int, first: np.ndarray, second: np.ndarray) -> None:
    """As arguments, the arrays outlive the call. Numba would free a local one as soon as its address was taken."""
    call(kernel, data, address(first), address(second))


@compiled
def keep_estimate(run: Run, point: Vector) -> None:
    """`set_estimate` without allocation or checks."""
    state = state_of(run)
    # After the end, an earlier estimate stands: the answer that met the stopping rule is the one to report.
    if state.active or (not state.closed and (state.estimated_late or not state.estimated)):
        if not state.estimated:
            state.estimated, state.estimated_late, state.best_score = True, not state.active, math.inf
        if state.iterate_is_default:
            state.iterate = LAST
        assign(vector_at(state.estimate, point.size), point)
        state.unmeasured, state.estimated_at = True, state.iteration


@compiled(allocates=True)
def _set_estimate(run: Run, theta: Vector) -> None:
    start_clock(state_of(run))
    keep_estimate(run, _own_copy(state_of(run), theta))


@compiled
def _record_one(run: Run, name: int, value: float) -> None:
    state = state_of(run)
    if state.traces and not state.closed and state.journaled_at == state.iteration:
        state.recorded_name, state.recorded_value = name, value
        ask_python(state, RECORD)


@compiled
def em_update(run: Run, theta: Vector, gradient: Vector) -> None:
    """Replace θ by the model's EM update of it. The gradient is the one at θ."""
    state = state_of(run)
    if not state.em_kernel:
        ask_python(state, LOAD_EM)
    if state.em_kernel:
        _call_on(state.em_kernel, state.em_data, theta, gradient)


def _name_number(name: str) -> int:
    if name not in RECORDED_NAMES:
        if not name.isidentifier() or name.lower() in RESERVED:
            raise PolyakError(f"record cannot use the name '{name}', which is taken or is not a plain word")
        RECORDED_NAMES.append(name)
    return RECORDED_NAMES.index(name)


@compiled
def set_clock(run: Run, ticking: bool) -> None:
    if ticking:
        start_clock(state_of(run))
    else:
        stop_clock(state_of(run))


def _compile_off_the_clock(function: Callable[..., Any], run: Run, *arguments: Any) -> None:
    """A first call compiles. On a run that is over, it does nothing else."""
    set_clock(run, False)
    with contextlib.suppress(RunFinished, ValueError):
        function(Run(State.blank(active=False, closed=True), run._host), *arguments)
    _compiled_so_far.add(function)
    set_clock(run, True)


def from_python(function: Callable[..., Any], run: Run, *arguments: Any) -> Any:
    if not isinstance(run, Run):
        raise TypeError("the first argument must be the run")
    with run._host.lock:
        if function not in _compiled_so_far and run._record.ticking:
            _compile_off_the_clock(function, run, *arguments)
        try:
            return function(run, *arguments)
        finally:
            run._host.failures.raise_first()


def _vector(theta: Any) -> Vector:
    point = np.array(theta, np.float64, order="C")
    return point if point.ndim == 1 else np.empty(0)


def _end_a_loop_that_goes_on(run: Run) -> None:
    if not isinstance(run, Run) or run._record.active:
        return
    calls = run._host.late_calls
    calls.append(time.monotonic())
    if len(calls) < 3 or calls[-1] < calls[0] + GRACE_SECONDS:
        del calls[3:]
        raise RunFinished
    if len(calls) > 20:
        give_up(STUCK)
    raise Stuck(STUCK)


@compiled_as(_evaluate)
def evaluate(run: Run, theta: Vector) -> tuple[float, Vector]:
    """The loss and a new gradient array at `theta`. This counts an iteration, records it and may stop the run."""
    _end_a_loop_that_goes_on(run)
    return from_python(_evaluate, run, _vector(theta))


@compiled_as(_evaluate_batch)
def evaluate_batch(run: Run, theta: Vector, rows: Any) -> tuple[float, Vector]:
    """The mean loss and gradient on those rows. It is one iteration, and len(rows)/n of an epoch."""
    _end_a_loop_that_goes_on(run)
    chosen = np.array(range(run.n)[rows] if isinstance(rows, slice) else rows, ndmin=1)
    if chosen.dtype == bool and chosen.size == run.n:
        chosen = np.flatnonzero(chosen)
    if chosen.ndim != 1 or chosen.dtype.kind not in "iu":
        raise ValueError("rows must be a vector of at least one row number")
    return from_python(_evaluate_batch, run, _vector(theta), chosen.astype(np.int64))


@compiled_as(_hessian)
def hessian(run: Run, theta: Vector) -> Matrix:
    """The loss's matrix of second derivatives at `theta`. It is not an iteration."""
    return from_python(_hessian, run, _vector(theta))


@compiled_as(_set_estimate)
def set_estimate(run: Run, theta: Vector) -> None:
    """Name the method's answer so far. From the next evaluation on, traces, metrics and the row describe it."""
    from_python(_set_estimate, run, _vector(theta))


@compiled_for_each_keyword(_record_one, _name_number)
def record(run: Run, **values: float) -> None:
    """The method's own numbers for the last evaluated iteration, as columns of traces.csv."""
    for name, value in values.items():
        number, value = _name_number(name), float(value)
        if run._record.traces:
            from_python(_record_one, run, number, value)
