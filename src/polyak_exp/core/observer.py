"""What happens inside `evaluate`: ask the model, count, measure the method's answer, and apply the stopping rule."""

import math

from polyak_exp.compiled.batch import BATCH
from polyak_exp.compiled.jit import Vector, address, call, compiled, integers_at, record_at, vector_at
from polyak_exp.compiled.vectors import assign, dot, norm, same, separation
from polyak_exp.core.clock import check_time_limit, start_clock, stop_clock
from polyak_exp.core.state import (
    BEST,
    CANCELLED,
    CONVERGED,
    DIVERGED,
    FLUSH,
    JOURNAL_ROWS,
    MAX_ITERATIONS,
    MEASURE,
    STATE,
    STATIONARY,
    State,
)

SCHEDULE = 1.05  # on minibatches, the full loss is taken each time the run grows by this factor, or by an epoch


@compiled(fused=True)
def distance(theta: Vector, truth: Vector, symmetric: bool) -> float:
    """The distance to θ*, or to the nearer of ±θ* where the model cannot tell them apart."""
    return separation(theta, -1.0 if symmetric and dot(theta, truth) < 0 else 1.0, truth)


@compiled(vectorized=True)
def _inspect(theta: Vector, gradient: Vector) -> tuple[bool, bool]:
    """Whether both vectors are finite, and whether the gradient is exactly zero."""
    poison, flat = 0.0, True
    for index in range(theta.size):
        poison += 0.0 * theta[index] + 0.0 * gradient[index]  # NaN unless both are finite
        flat &= gradient[index] == 0
    return poison == 0, flat


@compiled(vectorized=True)
def _squared_distance(theta: Vector, truth: Vector, symmetric: bool) -> float:
    """Summed in any order, which is several times as fast as `distance` in many dimensions."""
    direct = mirrored = 0.0
    for index in range(theta.size):
        direct += (theta[index] - truth[index]) * (theta[index] - truth[index])
        mirrored += (theta[index] + truth[index]) * (theta[index] + truth[index])
    return min(direct, mirrored) if symmetric else direct


@compiled
def _pass_by(run: State, answer: int) -> None:
    """An answer between two scheduled ones. It may turn out to be the last, or the nearest to θ*."""
    point = vector_at(answer, run.dimension)
    assign(vector_at(run.latest, run.dimension), point)
    run.unmeasured = True
    if run.truth:
        truth = vector_at(run.truth, run.dimension)
        if _squared_distance(point, truth, run.symmetric) <= (1 + 1e-9) * run.min_radius**2 + 1e-280:
            run.min_radius = min(run.min_radius, distance(point, truth, run.symmetric))


@compiled
def _measure(run: State, answer: int, loss: float, slope: int) -> None:
    point = vector_at(answer, run.dimension)
    run.loss, run.unmeasured = loss, False
    run.loss = vector_at(run.level, 1)[0]  # a model that takes it itself may have given the method something else
    if run.truth:
        run.radius = distance(point, vector_at(run.truth, run.dimension), run.symmetric)
    elif run.distance_kernel:
        run.radius = call(run.distance_kernel, 0, answer, 0)
    if run.takes_gradient_norm:
        run.gradient_norm = norm(vector_at(slope, run.dimension))
    if run.keeps_latest:
        assign(vector_at(run.latest, run.dimension), point)
        if run.iteration >= run.measure_at:
            call(run.hook, MEASURE, address(run), 0)


@compiled
def _follow_course(run: State) -> None:
    if run.iteration <= 0:
        run.start_loss = run.lowest_loss = run.peak_loss = run.loss
    if run.loss <= run.start_loss:
        run.below_start_at, run.lowest_loss = run.iteration, min(run.lowest_loss, run.loss)
    elif run.loss > run.peak_loss:
        run.peak_at, run.peak_loss = run.iteration, run.loss


@compiled
def _held_out_loss(run: State, answer: int) -> float:
    loss = call(run.holdout_kernel, run.holdout_data, answer, run.scratch)
    if loss < run.improved_score - run.min_gain:
        run.improved_score, run.improved_at = loss, run.iteration
    # The wait grows with the run, or a method with short steps would be stopped far from θ*.
    run.patience_left = max(run.patience, run.improved_at) - (run.iteration - run.improved_at)
    return loss


@compiled
def _judge(run: State, answer: int, finite: bool, flat: bool) -> None:
    """Keep the answer if the row is to describe it, and end the run if the latest measurement says so."""
    score = vector_at(run.level, 1)[0]
    finite &= math.isfinite(score)
    if run.radius < run.min_radius:
        run.min_radius = run.radius
    _follow_course(run)
    if run.holdout_kernel:
        score = _held_out_loss(run, answer)
    if finite and (run.iterate != BEST or score < run.best_score):
        run.best_score, run.kept_loss, run.kept_radius = score, run.loss, run.radius
        assign(vector_at(run.kept, run.dimension), vector_at(answer, run.dimension))

    if not finite:
        run.status = DIVERGED
    elif run.watched and vector_at(run.watched, 1)[0] <= run.at_most:
        run.status = CONVERGED
    elif flat:
        run.status = STATIONARY
    else:
        return
    run.active = False


@compiled
def _write_journal(run: State) -> None:
    """A full journal goes to Python, which thins the trace and checks bounds in bulk."""
    if run.journal_rows == JOURNAL_ROWS:
        call(run.hook, FLUSH, address(run), 0)
    width = run.journal_width
    row = vector_at(run.journal + 8 * (1 + width) * run.journal_rows, 1 + width)
    sources = integers_at(run.journal_sources, width)
    row[0] = run.iteration
    for index in range(width):
        row[1 + index] = vector_at(sources[index], 1)[0]
    run.journal_rows += 1
    run.journaled_at = run.iteration


@compiled
def _is_due(run: State) -> bool:
    """The schedule of a method on minibatches. It must not depend on the trace, or a row would."""
    if run.iteration < run.due_iteration and run.rows_seen < run.due_rows:
        return False
    run.due_iteration, run.due_rows = int(SCHEDULE * run.iteration) + 1, run.rows_seen + run.n
    return True


@compiled
def _is_judged(run: State) -> bool:
    """Early on, that schedule costs far more than the steps. A run with nothing to watch or choose skips most of it."""
    if run.iteration < run.judge_at and not (run.watched or run.iterate == BEST):
        return False
    run.judge_at = max(2 * run.iteration, int(run.n / run.last_rows))
    return True


@compiled
def observe(state: int, point: int, slope: int) -> float:
    """One iteration. The answer is the point itself, unless the method has an estimate or the mean is asked for."""
    run = record_at(state, STATE)
    theta, gradient = vector_at(point, run.dimension), vector_at(slope, run.dimension)
    start_clock(run)
    run.iteration += 1
    run.rows_seen += run.last_rows
    run.last_rows = record_at(run.batch, BATCH).size if run.batched else run.ask_rows
    answer = run.estimate if run.estimated else point
    if run.averages:
        average, newest = vector_at(run.average, run.dimension), vector_at(answer, run.dimension)
        for index in range(run.dimension):
            average[index] += (newest[index] - average[index]) / (run.iteration + 1)
    measured = run.average if run.gauges_average else answer

    apart = run.batched or measured != point
    if run.batched:
        value = call(run.batch_kernel, run.batch, point, slope)
    elif apart or run.unfused:
        value = call(run.ask_kernel, run.ask_data, point, slope)
    else:
        value = call(run.fused_kernel, run.fused_data, point, slope)
    finite, flat = _inspect(theta, gradient)

    if run.iteration >= run.clock_at:
        check_time_limit(run)
    at_limit = run.iteration >= run.max_iterations or run.rows_seen >= run.max_rows or run.out_of_time
    scheduled = run.batched and _is_due(run)
    due = not run.batched or (scheduled and _is_judged(run)) or at_limit or not finite
    if due or run.measures_all or (scheduled and run.journal != 0):
        stop_clock(run)
        gauged = call(run.gauge_kernel, run.gauge_data, measured, run.scratch) if apart or run.unfused else value
        _measure(run, measured, gauged if apart else value, run.scratch if apart else slope)
        if run.journal:
            _write_journal(run)
    if due:
        # A zero gradient on a few rows, or away from the answer, does not mean that the answer is at rest.
        at_rest = flat and not run.batched and run.ask_rows >= run.n
        _judge(run, measured, finite, at_rest and same(theta, vector_at(measured, run.dimension)))
    else:
        _pass_by(run, measured)

    if vector_at(run.cancel, 1)[0]:
        run.status, run.active = CANCELLED, False
    elif run.active and at_limit:
        run.status, run.active = MAX_ITERATIONS, False
    start_clock(run)
    return value


@compiled
def settle(state: int) -> None:
    """Measure the last answer of a method that has returned: an estimate, or a point between two scheduled ones."""
    run = record_at(state, STATE)
    answer = run.estimate if run.estimated else run.latest
    if run.gauges_average and run.iteration >= 0:
        answer = run.average
    before = vector_at(run.level, 1)[0]
    run.loss = call(run.gauge_kernel, run.gauge_data, answer, run.scratch)
    # A step taken since the last evaluation counts, as it would had the method evaluated it. A run that has ended
    # has no iteration left, so there the estimate takes the last one's place.
    stepped = answer == run.estimate and run.estimated_at == run.iteration and not run.estimated_late
    if run.iteration < 0 or (stepped and vector_at(run.level, 1)[0] != before):
        run.iteration += 1
        run.rows_seen += run.last_rows
    _measure(run, answer, run.loss, run.scratch)
    if run.journal:
        if run.journaled_at == run.iteration:
            run.journal_rows -= 1
        _write_journal(run)
    point = vector_at(answer, run.dimension)
    _judge(run, answer, _inspect(point, point)[0], False)
