"""The reference solver, which supplies f* and the `minimizer` rows.

It is L-BFGS, compiled because SciPy's driver holds the GIL for longer than a whole `glm` run takes.
"""

import math
from collections.abc import Iterable

import numpy as np

from polyak_exp.core.jit import Matrix, Vector, address, call, compiled, vector_at
from polyak_exp.core.problem import Problem
from polyak_exp.core.vectors import assign, descend, dot, norm, rescale

MEMORY = 10
MAX_STEPS = 2000


@compiled
def _direction(gradient: Vector, moves: Matrix, changes: Matrix, steps: int, weights: Vector, out: Vector) -> None:
    """The inverse-Hessian estimate times the gradient, by the two-loop recursion."""
    assign(out, gradient)
    oldest = max(0, steps - MEMORY)
    for step in range(steps - 1, oldest - 1, -1):
        slot = step % MEMORY
        weights[slot] = dot(moves[slot], out) / dot(moves[slot], changes[slot])
        descend(out, weights[slot], changes[slot])
    slot = (steps - 1) % MEMORY
    rescale(out, dot(moves[slot], changes[slot]) / dot(changes[slot], changes[slot]))
    for step in range(oldest, steps):
        slot = step % MEMORY
        descend(out, dot(changes[slot], out) / dot(moves[slot], changes[slot]) - weights[slot], moves[slot])


@compiled
def _measure(kernel: int, data: int, units: Vector, scaled: Vector, theta: Vector, gradient: Vector) -> float:
    """The loss and gradient in the solver's coordinates, which are θ/units."""
    for index in range(theta.size):
        theta[index] = scaled[index] * units[index]
    loss = call(kernel, data, address(theta), address(gradient))
    for index in range(theta.size):
        gradient[index] *= units[index]
    return loss


@compiled
def _minimize(
    kernel: int,
    data: int,
    cancel: int,
    theta: Vector,
    units: Vector,
    reach: float,
    precision: float,
    work: Matrix,
    moves: Matrix,
    changes: Matrix,
    weights: Vector,
) -> float:
    """Descend from `theta`, in place, until a step promises less than `precision`. `reach` is the first step."""
    gradient, direction, trial, trial_gradient = work[0], work[1], work[2], work[3]
    loss = _measure(kernel, data, units, theta, work[4], gradient)
    if not norm(gradient) > 0:
        return loss
    assign(direction, gradient)
    rescale(direction, reach / norm(gradient))
    for steps in range(MAX_STEPS):
        promise = dot(gradient, direction)
        rounding = 1e-15 * abs(loss)
        if steps > 0 and not promise > precision + rounding:
            break
        # Bracket a step that meets the weak Wolfe conditions, which keep the estimate positive definite.
        low, high, length, found = 0.0, math.inf, 1.0, False
        trial_loss = loss
        for _ in range(60):
            assign(trial, theta)
            descend(trial, length, direction)
            trial_loss = _measure(kernel, data, units, trial, work[4], trial_gradient)
            if not trial_loss <= loss - 1e-4 * length * promise + rounding:
                high = length
            elif dot(trial_gradient, direction) > 0.9 * promise:
                low = length
            else:
                found = True
                break
            if vector_at(cancel, 1)[0] or (high < math.inf and high * promise <= rounding):
                break
            if high == math.inf:
                length *= 4
            elif low > 0:
                length = (low + high) / 2
            else:
                parabola = length * promise / (2 * (trial_loss - loss + length * promise))
                length *= parabola if parabola > 0.01 else 0.01
        if not found or vector_at(cancel, 1)[0]:
            break
        slot = steps % MEMORY
        for index in range(theta.size):
            moves[slot, index] = trial[index] - theta[index]
            changes[slot, index] = trial_gradient[index] - gradient[index]
        assign(theta, trial)
        assign(gradient, trial_gradient)
        loss = trial_loss
        _direction(gradient, moves, changes, steps + 1, weights, direction)
    return loss


def solve(
    problem: Problem, starts: Iterable[Vector], units: Vector, reach: float, precision: float, cancel: Vector
) -> Vector:
    """The lowest minimum found from any start. A later start must win by more than `precision`.

    `units` are the typical sizes of θ's coordinates, as powers of two so that scaling by them is exact.
    """
    best, lowest = None, math.inf
    for start in starts:
        theta = start / units
        space = np.empty((5 + 2 * MEMORY, theta.size))
        history = space[:5], space[5 : 5 + MEMORY], space[5 + MEMORY :], np.empty(MEMORY)
        loss = _minimize(problem.kernel, problem.data, address(cancel), theta, units, reach, precision, *history)
        problem.raise_failure()
        if best is None or loss < lowest - precision:
            best, lowest = theta, loss if math.isfinite(loss) else math.inf
    assert best is not None
    return best * units
