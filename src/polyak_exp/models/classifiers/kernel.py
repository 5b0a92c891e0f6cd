"""One pass over the examples gives the risk, the gradient that the optimizer asks for, and the average's risk."""

import math

from polyak_exp.compiled.jit import Vector, borrow, compiled, record_at, vector_at
from polyak_exp.compiled.vectors import assign, fill, norm, rescale, same
from polyak_exp.models.classifiers.layers import Training, backward, forward
from polyak_exp.models.classifiers.losses import Loss, log_scales, transform, weigh
from polyak_exp.models.classifiers.metrics import PROGRESS, REQUEST, Progress

LOSS, TRANSFORMED, NORMALIZED, HINGE, EXAMPLE_LOSS, EXAMPLE_HINGE = range(6)  # in the order of OBJECTIVES
ROUNDING = 1e-9


@compiled(vectorized=True)
def _mark_mistakes(margins: Vector, counts: Vector, marks: Vector) -> float:
    total = 0.0
    for index in range(margins.size):
        marks[index] = counts[index] if margins[index] <= 0 else 0.0
        total += marks[index]
    return total


@compiled(fused=True)
def _lower(data: Training, least: float, new: float) -> tuple[float, float]:
    """What the sums of ℓ and of |ℓ′| so far are multiplied by when the least margin falls to `new`."""
    if least == math.inf:
        return 0.0, 0.0
    before, after = log_scales(data.loss, data.degree, least), log_scales(data.loss, data.degree, new)
    return math.exp(before[0] - after[0]), math.exp(before[1] - after[1])


@compiled
def _batch_pass(table: int, run: Progress, theta: Vector, gradient: Vector, with_average: bool) -> float:
    data = borrow(table, Training)
    margins, marks, average = data.work[0], data.work[2], vector_at(run.average, theta.size)
    loss, spare = Loss(data.loss, data.degree, data.single != 0), data.work[3]
    least = least_average = math.inf
    risk = risk_average = mass = wrong = 0.0
    for tile in range(data.tiles.shape[0]):
        counts = data.counts[tile]
        if with_average:
            new = forward(table, tile, average)
            if new < least_average:
                risk_average, least_average = risk_average * _lower(data, least_average, new)[0], new
            risk_average += weigh(loss, least_average, False, margins, counts, spare)[0]
        new = forward(table, tile, theta)
        if new < least:
            risk_factor, slope_factor = _lower(data, least, new)
            risk, mass, least = risk * risk_factor, mass * slope_factor, new
            run.witness = tile
            if run.objective != HINGE:
                rescale(gradient, slope_factor)
        if new <= 0 and (run.objective == HINGE or run.with_mistakes):
            wrong += _mark_mistakes(margins, counts, marks)
        subtotal, submass = weigh(loss, least, run.objective < HINGE, margins, counts, spare)
        risk, mass = risk + subtotal, mass + submass
        if run.objective < HINGE or (new <= 0 and run.objective == HINGE):
            backward(table, tile, marks if run.objective == HINGE else margins, gradient)

    risk_scale, slope_scale = log_scales(data.loss, data.degree, least)
    run.log_risk, run.least_margin, run.misclassified = math.log(risk / data.total) + risk_scale, least, wrong
    run.unseparated = 0.0 if least > 0 else 1.0
    if with_average:
        average_scale = log_scales(data.loss, data.degree, least_average)[0]
        run.log_risk_average = math.log(risk_average / data.total) + average_scale
        run.unseparated_average = 0.0 if least_average > 0 else 1.0
    if run.objective == LOSS or run.attained:
        run.loss = math.exp(run.log_risk)
    if run.with_gradient_norm and run.objective < HINGE:
        run.gradient_norm = norm(gradient) * data.scale / data.total * math.exp(slope_scale)
    if run.objective == LOSS:
        rescale(gradient, -data.scale / data.total * math.exp(slope_scale))
        return run.loss
    if run.objective >= HINGE:
        rescale(gradient, -data.scale / wrong if wrong else 0.0)
        return wrong / data.total
    phi, height = transform(data.loss, data.degree, least, risk / data.total)
    rescale(gradient, -data.gain * data.scale / (mass if run.objective == NORMALIZED else data.total * height))
    return phi


@compiled
def _next_example(table: int, run: Progress, theta: Vector, gradient: Vector) -> float:
    """The loss and gradient of the next example alone."""
    data = borrow(table, Training)
    margins, marks = data.work[0], data.work[2]
    tile, lane = run.cursor // margins.size, run.cursor % margins.size
    forward(table, tile, theta)
    margin = margins[lane]
    run.mistakes += run.pending_mistakes  # the last example's mistake has now been acted on
    run.pending_mistakes = 1.0 if margin <= 0 else 0.0
    value, slope = max(-margin, 0.0), run.pending_mistakes
    fill(marks, 0.0)
    if run.objective != EXAMPLE_HINGE:
        loss, marks[lane] = Loss(data.loss, data.degree, True), 1.0
        value, slope = weigh(loss, margin, True, margins[lane : lane + 1], marks[lane : lane + 1], data.work[3])
        risk_scale, slope_scale = log_scales(data.loss, data.degree, margin)
        value, slope = value * math.exp(risk_scale), slope * math.exp(slope_scale)
    marks[lane] = -slope * data.scale
    if slope != 0:
        backward(table, tile, marks, gradient)
    run.repeats += 1
    if run.repeats >= data.counts[tile, lane]:
        run.repeats, run.cursor = 0.0, (run.cursor + 1) % data.rows
    return value


@compiled
def _needs_full_pass(table: int, run: Progress, theta: Vector) -> bool:
    """Whether an online step must look at all rows. One tile that still holds a mistake shows that it need not."""
    if run.with_average or run.passes == 0:
        return True
    moved = not same(theta, vector_at(run.last, theta.size))
    if not moved or run.with_risk:
        return moved
    return run.least_margin <= 0 and forward(table, run.witness, theta) > 0


@compiled
def _follow_risk(run: Progress, theta: Vector) -> None:
    assign(vector_at(run.last, theta.size), theta)
    run.passes += 1
    if run.log_risk < run.log_risk_best:
        run.log_risk_best = run.log_risk
    run.lesser_log_risk = run.log_risk if run.log_risk < run.log_risk_average else run.log_risk_average
    run.rise = (run.log_risk - run.previous_log_risk) / max(1.0, abs(run.log_risk))
    run.previous_log_risk = run.log_risk
    if not run.rise <= ROUNDING:
        run.rose = 1.0
    if run.objective < EXAMPLE_LOSS:
        run.mistakes = run.misclassified


@compiled
def classifier_kernel(place: int, point: int, slope: int) -> float:
    request = record_at(place, REQUEST)
    run = record_at(request.progress, PROGRESS)
    theta, gradient = vector_at(point, run.dimension), vector_at(slope, run.dimension)
    fill(gradient, 0.0)
    online, value = run.objective >= EXAMPLE_LOSS, 0.0
    if not online or (
        request.gauges and _needs_full_pass(run.table, run, theta)
    ):  # one call: each is compiled as a copy
        value = _batch_pass(run.table, run, theta, gradient, run.finishing or (run.with_average and request.gauges))
    if request.gauges:
        _follow_risk(run, theta)
    return _next_example(run.table, run, theta, gradient) if online and request.asks else value
