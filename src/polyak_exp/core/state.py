"""The record of one run. Compiled and plain Python code share it, so they share all bookkeeping."""

import math

from polyak_exp.compiled.jit import Record, dtype_of

STATUSES = ("converged", "max_iterations", "stationary", "diverged", "error")
CONVERGED, MAX_ITERATIONS, STATIONARY, DIVERGED, ERROR = range(5)
CANCELLED = -1

ITERATES = ("best", "last", "average")
BEST, LAST, AVERAGE = range(3)

# What compiled code can ask of Python, through `State.hook`.
FLUSH, MEASURE, RECORD, LOAD_HESSIAN, LOAD_BATCHES, LOAD_ORDER, LOAD_EM, GIVE_UP = range(8)

# Those that the state holds.
METRICS = ("loss", "radius", "min_radius", "gradient_norm", "rows_seen", "patience_left", "seconds")
JOURNAL_ROWS = 4096
NEVER = 2**63 - 1


class State(Record):
    """An int that is named after a kernel, its data or a vector is an address, and 0 if there is none."""

    # The stopwatch. The system's clock writes its reading at the state's own address, so those two come first.
    clock_seconds: int
    clock_nanoseconds: int
    clock_kernel: int
    clock_data: int
    ticking: bool
    started_at: int
    seconds: float

    # What an optimizer may read.
    active: bool = True
    iteration: int = -1
    n: int
    lower_bound: float
    optimum: float = math.nan

    # What it may ask. The last three kernels are loaded when they are first needed.
    dimension: int
    observer: int
    ask_kernel: int
    ask_data: int
    ask_rows: float  # how many rows one call reads
    hessian_kernel: int
    hessian_data: int
    em_kernel: int
    em_data: int
    batch_kernel: int
    batch: int  # a Batch
    batched: bool  # whether the present call is on a minibatch
    order: int  # this epoch's row numbers, where the runner chooses the minibatches
    rows_left: int
    shuffle_counter: int

    # How the experimenter measures. `fused` does the work of `ask` and `gauge` at one point in one pass.
    gauge_kernel: int
    gauge_data: int
    fused_kernel: int
    fused_data: int
    unfused: bool  # whether to do without that, so that the clock can stand while `gauge` works
    distance_kernel: int
    truth: int
    symmetric: bool
    takes_gradient_norm: bool
    scratch: int

    # The metrics of the latest measured iteration.
    loss: float = math.nan
    radius: float = math.nan
    min_radius: float = math.inf
    gradient_norm: float = math.nan
    rows_seen: float
    model_metric: float = math.nan  # one that is written in Python, where the stopping rule watches it
    level: int  # the address of the loss, or of the metric that stands for it

    # The method's answer.
    iterate: int
    iterate_is_default: bool
    estimate: int
    estimated: bool  # whether the method has called set_estimate
    estimated_at: int  # the iteration after which it last did
    estimated_late: bool  # whether its first call came after the end
    unmeasured: bool  # whether the answer has changed since it was last measured
    average: int
    averages: bool
    gauges_average: bool
    latest: int  # a copy of the point that was last measured or asked about, where Python will need it
    keeps_latest: bool
    kept: int  # the answer that the row will describe
    kept_loss: float = math.nan
    kept_radius: float = math.nan
    best_score: float = math.inf

    # When to stop.
    watched: int  # the address of a metric
    at_most: float
    max_iterations: int
    max_rows: float = math.inf
    max_seconds: float = math.inf
    cancel: int
    status: int
    out_of_time: bool
    looked_at: int = -2  # the iteration at which Python last read `active`
    last_rows: float
    used_batches: bool
    due_iteration: int  # on minibatches, the full loss is next taken at this iteration or after this many rows
    due_rows: float
    judge_at: int  # where nothing reads it, it is only taken each time the run has doubled

    # The held-out share.
    holdout_kernel: int
    holdout_data: int
    patience: int
    min_gain: float
    improved_score: float = math.inf
    improved_at: int
    patience_left: float = math.inf

    # The loss's course, which tells a run that has failed from one that has finished.
    start_loss: float = math.nan
    lowest_loss: float = math.nan
    peak_loss: float = math.nan
    peak_at: int
    below_start_at: int

    # Recording.
    journal: int
    journal_rows: int
    journal_sources: int  # the addresses of the metrics in its columns
    journal_width: int
    journaled_at: int = -1
    measures_all: bool
    traces: bool
    hook: int
    measure_at: int = NEVER
    clock_at: int = NEVER
    recorded_name: int
    recorded_value: float

    # After the end.
    late_calls: int
    closed: bool


STATE = dtype_of(State)
