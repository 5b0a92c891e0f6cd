"""A user's own model on one core: row losses and minibatches against JAX, and links against scikit-learn."""

import os
import time

if hasattr(os, "sched_setaffinity"):  # before any library starts its threads
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse, stats
from sklearn._loss import HalfBinomialLoss
from sklearn.linear_model._linear_loss import LinearModelLoss

from polyak_exp import math
from polyak_exp.calculus import program
from polyak_exp.calculus.tracing import record
from polyak_exp.compiled.batch import Batch
from polyak_exp.compiled.jit import address, call, compiled
from polyak_exp.compiled.vectors import descend
from polyak_exp.config.loader import load
from polyak_exp.core.link_problem import Link, LinkLoss
from polyak_exp.core.row_problem import RowLoss
from polyak_exp.experiment.runner import Runner
from polyak_exp.experiment.tasks import worker_settings
from polyak_exp.experiment.trial import Trial
from tests.benchmarks import losses
from tests.benchmarks.timing import fastest


def prepared(loss, size, columns, n, method, steps):
    """One run, ready to be timed; and its data and start. It is told f*, so that it solves nothing."""
    start = np.random.default_rng(1).standard_normal(size) / 3
    model = {"name": type("Own", (losses.Traced,), {"optimum": -1e9}), "form": loss.__name__, "columns": columns}
    config = {"model": model, "n": n, "init": {"theta": start}, "optimizers": method}
    setting = load(config | {"stop": {"rule": "budget", "max_iterations": steps, "iterate": "last"}}).settings[0]
    runner = Runner(Trial(setting.scenario, n, 0, np.zeros(1)))
    return lambda: runner.run(setting.optimizers[0], False)[0], runner.trial.data, start


def row_loss(loss, size, columns, n):
    steps = max(10, 1_000_000 // n)
    ours, data, start = prepared(loss, size, columns, n, {"name": "gd", "step": 1e-3}, steps - 1)

    def peer(axis):
        both, array = losses.mean_and_gradient(loss, axis), jnp.asarray(data.T if axis else data)

        def step(_, state):
            value, gradient = both(state[0], state[2])
            return state[0] - 1e-3 * gradient, value, state[2]

        loop = jax.jit(lambda theta, array: jax.lax.fori_loop(0, steps, step, (theta, 0.0, array))[1])
        return lambda: float(loop(start, array))

    contenders = [ours, peer(0), peer(1)]
    row, *answers = (contender() for contender in contenders)
    np.testing.assert_allclose(answers, row["loss"], rtol=1e-9)
    tool, *peers = fastest(contenders, 3)
    return tool / steps / n, min(peers) / tool


def row_losses():
    sizes, ratios = (700, 20_011, 300_000), []
    print(f"{'row loss':17}parameters  compile s" + "".join(f"{f'n = {n:,}: ns a row':>25}  JAX×" for n in sizes))
    for loss, (size, columns) in losses.LOSSES.items():
        started = time.perf_counter()
        traced = record(lambda theta, x, loss=loss: loss(math, theta, x), "loss", size, [(columns,)])
        program._build(traced.recording, program.GRADIENT)
        compiling = time.perf_counter() - started
        results = [row_loss(loss, size, columns, n) for n in sizes]
        ratios += [ratio for _, ratio in results]
        cells = "".join(f"{seconds * 1e9:25.1f}{ratio:6.1f}" for seconds, ratio in results)
        print(f"{loss.__name__:17}{size:10}{compiling:11.2f}{cells}", flush=True)
    print(f"geometric mean {stats.gmean(ratios):.1f}×, least {min(ratios):.1f}×\n")


def epochs(loss, batch, n=102_400):
    """Each shuffles the rows for each of four epochs. The tool also takes the full loss four times."""
    size, columns = losses.LOSSES[loss]
    ours, data, start = prepared(loss, size, columns, n, {"name": "sgd", "step": 1e-4, "batch": batch}, 4 * n // batch)
    both, array, rng = losses.mean_and_gradient(loss, 0), jnp.asarray(data), np.random.default_rng(0)

    @jax.jit
    def epoch(theta, array, order):
        return jax.lax.scan(lambda theta, rows: (theta - 1e-4 * both(theta, array[rows])[1], None), theta, order)[0]

    def peer():
        theta = start
        for _ in range(4):  # NumPy's shuffle is far faster than JAX's own
            theta = epoch(theta, array, rng.permutation(n).reshape(-1, batch))
        return np.asarray(theta)

    np.testing.assert_allclose(ours()["loss"], both(peer(), array)[0], rtol=0.02)  # their orders differ
    tool, theirs = fastest([ours, peer], 3)
    return tool / 4 / n, theirs / tool


@compiled(cached=False)
def _bare_steps(code, request, theta, gradient, count):
    for _ in range(count):
        call(code, request, address(theta), address(gradient))
        descend(theta, 1e-9, gradient)


def chain(loss, count=200_000):
    """A step on one row that is in cache, with no order and no bookkeeping. Each waits for the θ of the one before."""
    (size, columns), rng, first = losses.LOSSES[loss], np.random.default_rng(1), np.zeros(1, np.int64)
    traced = record(lambda theta, x: loss(math, theta, x), "loss", size, [(columns,)])
    kernel = RowLoss(traced, [rng.standard_normal((1, columns))]).batches()
    batch, theta = Batch.blank(data=kernel.data, rows=address(first), size=1, known=1), rng.standard_normal(size) / 3
    return fastest([lambda: _bare_steps(kernel.function, address(batch), theta, np.empty(size), count)])[0] / count


def minibatches():
    batches, ratios = (1, 32, 512), []
    columns = "".join(f"{f'batch {batch}: ns a row':>21}  JAX×" for batch in batches)
    print(f"{'minibatches':17}{columns}  a bare step at batch 1: ns  JAX×")
    for loss in losses.LOSSES:
        results, bare = [epochs(loss, batch) for batch in batches], chain(loss)
        ratios.append([ratio for _, ratio in results])
        cells = "".join(f"{seconds * 1e9:21.1f}{ratio:6.1f}" for seconds, ratio in results)
        print(f"{loss.__name__:17}{cells}{bare * 1e9:28.1f}{np.prod(results[0]) / bare:6.1f}", flush=True)
    print(f"{'geometric mean':17}" + "".join(f"{mean:27.1f}" for mean in stats.gmean(ratios)))


def link(n, dimension, filled):
    rng = np.random.default_rng(0)
    features = (
        sparse.random(n, dimension, filled, "csr", random_state=rng) if filled < 1 else rng.random((n, dimension))
    )
    labels, theta = np.sign(rng.standard_normal(n)), rng.standard_normal(dimension) / 10
    ours = LinkLoss(Link(lambda z, y: math.softplus(-y * z), "loss"), features, labels, 0.01).problem()
    theirs, classes = LinearModelLoss(HalfBinomialLoss(), fit_intercept=False), (labels + 1) / 2
    contenders = [
        lambda: ours(theta),
        lambda: theirs.loss_gradient(theta, features, classes, l2_reg_strength=0.01),
        lambda: features @ theta,
    ]
    np.testing.assert_allclose(np.r_[contenders[0]()], np.r_[contenders[1]()], rtol=1e-7, atol=1e-13)
    tool, peer, product = fastest(contenders, 15)
    print(f"{n:9,}{dimension:8,}{filled:9.2%}{tool * 1e3:8.2f}{peer / tool:15.1f}{tool / product:17.1f}", flush=True)


if __name__ == "__main__":
    with worker_settings():
        row_losses()
        minibatches()
        print("\nlink:   n       d   filled      ms  scikit-learn×  times X·θ alone")
        for shape in [
            (700, 1000, 1),
            (30_000, 1000, 1),
            (30_000, 100, 1),
            (20_242, 47_236, 0.0015),
            (10**5, 3000, 0.01),
        ]:
            link(*shape)
