"""A family of losses, one for each data set: a model as the runner sees it, whether built in or the user's."""

import copy
import dataclasses
import math
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from polyak_exp.compiled.jit import Kernel, Vector
from polyak_exp.compiled.sparse import is_sparse
from polyak_exp.compiled.vectors import random_direction
from polyak_exp.core.metric import ESTIMATION, Metric
from polyak_exp.core.problem import Failures, Problem, batch_kernel
from polyak_exp.core.rows import Examples, take_rows
from polyak_exp.errors import InputError

MAX_HESSIAN = 10_000
# What a method or a stopping rule can need, in the words of a refusal. A family provides some of them.
NEEDS = {
    "loss": "a model with a loss",
    "optimum": "a loss whose minimum is attained, which a classifier on separable data has only with l2",
    "lower_bound": "a model with a known lower_bound on its loss",
    "bounded": "a model with a known lower_bound on its loss",  # which a classifier is, though it may never get there
    "rows": "a loss that is a mean over rows of data, for its minibatches",
    "hessian": f"at most {MAX_HESSIAN:,} parameters, for its Hessian",
    "em": "a mixture model, or one that defines em_step or em_matrix",
    "classifier": "a classifier without l2: linear_classifier or two_layer",
    "separable": "a classifier without l2: linear_classifier or two_layer",
    "exp_loss": "a classifier with loss: exp",
    "truth": "a theta_star",
    "sample": "a sample of finite size n",
}


class Facts(NamedTuple):
    """What a family finds out about given data, before any run."""

    values: dict[str, Any] = {}  # noqa: RUF012 - never changed
    lacks: dict[str, str] = {}  # noqa: RUF012 - from a need that this data cannot meet to the refusal
    note: str = ""


class Family:
    metrics: tuple[Metric, ...] = ESTIMATION
    default_rule = "excess_loss"
    default_iterate = "best"
    compiled = True  # whether runs release the GIL, and so can share a process

    derived = False  # whether its derivatives are the tool's own, of a user's loss

    # Its parameters.
    takes_truth = True
    symmetric = False  # whether θ and −θ give the same loss, so that distances are to the nearer of ±θ*
    noise_unit = 1.0  # the loss target is noise_unit/n
    noise_length: float | None = 1.0  # the unit of the default start's distance from θ*; None starts at 0
    restarts = 0  # extra random starts for the reference solver, if the loss has poor local minima

    # Its data.
    uses_target: bool | None = None  # whether a data file must, or must not, name a target column
    takes_labels = False  # whether that column holds classes, which become ±1
    preprocess: str | None = "none"  # of a file by default; None leaves it as it is, once it is seen to be centred
    estimates_noise = False  # whether, on given data, the noise unit is the residual variance 2f*
    sparse_from: float = math.inf  # the number of cells from which sparse rows stay sparse
    takes_shortcuts = True
    streams = False  # whether `draw` makes a problem without ever holding the sample

    # What only a user's model has. Each is None where it is not defined.
    truth: Callable[[np.random.Generator], np.ndarray] | None = None
    start: Callable[[np.random.Generator, Any], Vector] | None = None
    distance: Callable[[np.ndarray, Any], float] | None = None
    measure: Callable[[np.ndarray, Any], dict[str, float]] | None = None

    def provides(self) -> set[str]:
        """The keys of NEEDS that it meets; and "sampler", "population", "closed_form" or "noiseless" if it is so."""
        return {"loss", "optimum", "sampler"}

    def suited_to(self, whole: Callable[[], Facts] | None, wishes: set[str]) -> "Family":
        """What it is on a config's data. `whole` examines a file, and `wishes` are the needs that the config shows."""
        return self

    def default_theta_star(self) -> list[float] | None:
        """θ* where the options already fix the dimension."""
        return None

    def parameters(self, features: int) -> int | None:
        """How many there are on data with this many columns; None if that is up to the config."""
        return features

    def memory(self, n: int, dimension: int, given: bool) -> float:
        """About how many bytes one problem needs, on given data or on its own sample."""
        return (56.0 if given else 24.0) * n * (dimension + 1)

    def sample(self, rng: np.random.Generator, n: int, theta_star: Any) -> Any:
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, n: int, theta_star: Vector, tick: Callable[[], None]) -> Problem:
        """If it `streams`, the loss of the same sample. A long draw calls `tick`, which raises if it is cancelled."""
        raise NotImplementedError

    def as_kept(self, features: Any) -> Any:
        return features.toarray() if is_sparse(features) and math.prod(features.shape) < self.sparse_from else features

    def accept(self, rows: Any) -> Any:
        """A file's or a generator's `(features, target)` or `Examples`, in the form that `problem` takes."""
        if not isinstance(rows, Examples):
            return self.as_kept(rows[0]), rows[1]
        if (rows.counts != 1).any():
            raise InputError("the data has repeated rows, which this model cannot take")
        return rows.features if rows.scale == 1 else rows.features * rows.scale, rows.labels

    def examine(self, data: Any) -> Facts:
        return Facts()

    def problem(self, data: Any, centre: Vector) -> Problem:
        """The loss of `data`. A kernel may expand about `centre` to avoid cancellation; the values do not change."""
        raise NotImplementedError

    def direct(self, data: Any, centre: Vector) -> Problem:
        """The same loss with no shortcut."""
        plain = copy.copy(self)
        plain.takes_shortcuts = False
        return plain.problem(data, centre)

    def population(self, centre: Vector) -> Problem:
        """The loss that has no sample."""
        return self.problem(None, centre)

    def batches(self, data: Any, n: int, dimension: int, failures: Failures) -> Kernel:
        """A kernel that takes a `Batch`. This one builds a small problem for each."""

        def loss(rows: np.ndarray, theta: Vector) -> Any:
            return self.problem(take_rows(data, rows, n), theta)(theta)

        return batch_kernel(loss, dimension, failures)

    def starts(self, rng: np.random.Generator, n: int, centre: Vector, start: Vector) -> Iterable[Vector]:
        """Where the reference solver starts."""
        reach = float(np.linalg.norm(start - centre)) or 1.0
        others = (centre + reach * random_direction(rng, start.size) for _ in range(self.restarts))
        return [centre, start, *others]

    def expected_error(self, n: int, centre: Vector) -> float | None:
        """About how far the minimizer is from θ*, if the solver needs no start but θ* on its own sample. Else None."""
        return None

    def shown(self) -> Any:
        """What an optimizer sees as `run.model`: the options, and a loss like that of a user's model."""

        def loss(theta: Any, data: Any) -> tuple[float, Vector]:
            return self.problem(self.accept(data), np.array(theta, np.float64))(theta)

        options: dict[str, Any] = dataclasses.asdict(self) if dataclasses.is_dataclass(self) else {}
        members = {"loss": loss, "sample": self.sample, "symmetric": self.symmetric, "noise_unit": self.noise_unit}
        return types.SimpleNamespace(**members | options)
