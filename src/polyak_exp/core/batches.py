"""Minibatches for the methods that have a `batch` option: all rows once an epoch, in a new random order each time."""

import numpy as np

from polyak_exp.compiled.batch import BATCH
from polyak_exp.compiled.jit import Vector, compiled, integers_at, record_at, state_of
from polyak_exp.core.clock import ask_python
from polyak_exp.core.run import Run, evaluate_into, evaluate_rows_into, from_python, require_active
from polyak_exp.core.state import LOAD_ORDER, State


@compiled
def _shuffle(state: State) -> None:
    """Fisher and Yates's shuffle on SplitMix64 (Steele, Lea and Flood), which is short enough to be inlined."""
    order, counter = integers_at(state.order, state.n), np.int64(state.shuffle_counter).view(np.uint64)
    for last in range(state.n - 1, 0, -1):
        counter += np.uint64(0x9E3779B97F4A7C15)
        bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
        other = np.uint64(np.int64(np.int64(bits >> np.uint64(11)) * 2.0**-53 * (last + 1)))  # unsigned never wraps
        order[last], order[other] = order[other], order[last]
    state.shuffle_counter, state.rows_left = int(np.uint64(counter).view(np.int64)), state.n


@compiled
def evaluate_batch_into(run: Run, theta: Vector, gradient: Vector, size: int | None) -> float:
    """`evaluate_into` on the next `size` rows, or on those that the epoch has left. None takes no minibatch."""
    if size is None:
        return evaluate_into(run, theta, gradient)
    state = state_of(run)
    if not state.rows_left:
        if not state.order and state.active:
            ask_python(state, LOAD_ORDER)
        require_active(state)
        _shuffle(state)
    batch = record_at(state.batch, BATCH)
    batch.rows, batch.size = state.order + 8 * (state.n - state.rows_left), min(size, state.rows_left)
    batch.known = state.rows_left
    state.rows_left -= batch.size
    return evaluate_rows_into(run, theta, gradient)


def evaluate_next(run: Run, theta: Vector, size: int | None) -> tuple[float, Vector]:
    """The same for a loop in Python, whose θ is a contiguous float64 vector."""
    gradient = np.empty_like(theta)
    return from_python(evaluate_batch_into, run, theta, gradient, size), gradient
