"""The linear classifier and the two-layer network of the large-stepsize paper."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le

from polyak_exp.compiled.jit import Kernel, Vector, address, entry_address, lend
from polyak_exp.compiled.sparse import is_sparse, sparse_fields
from polyak_exp.compiled.tiles import aligned, empty_tiles, width_for
from polyak_exp.core.family import Facts, Family
from polyak_exp.core.link_problem import LinkLoss
from polyak_exp.core.metric import ESTIMATION
from polyak_exp.core.options import Fraction
from polyak_exp.core.problem import Failures, Problem
from polyak_exp.core.rows import Examples
from polyak_exp.models.classifiers import layers
from polyak_exp.models.classifiers.activations import SHAPES
from polyak_exp.models.classifiers.links import link_of
from polyak_exp.models.classifiers.losses import LOSSES
from polyak_exp.models.classifiers.margin import longest_row, maximum_margin
from polyak_exp.models.classifiers.metrics import METRICS
from polyak_exp.models.classifiers.risk import EmpiricalRisk

NOT_SEPARABLE = (
    "the data is not separable by a hyperplane through the origin; "
    "to train on it anyway, use stop: {rule: budget, max_iterations: ...} or, on a linear model, {rule: excess_loss}"
)
SEPARABLE = "these rows are separable, so their risk has no minimum; give the model an l2, or draw more rows"
DENSE_CELLS = 5e8  # up to here, sparse rows are filled in, so that their exact margin can be found
# Exact cancellation between rows needs one common scaling, and so one tile. This covers the deepest hard data set.
SINGLE_TILE_ROWS = 1024


@dataclass
class Classifier(Family):
    """The risk mean ℓ(y·x·w), whose minimizer lies at infinity. `degree` belongs to the polynomial loss."""

    loss: Literal["exp", "logistic", "polynomial", "semicircle"] = "logistic"
    degree: Annotated[float, Ge(0.01), Le(1000)] = 2.0

    metrics = METRICS
    default_rule, default_iterate = "separated", "last"
    takes_truth, noise_length = False, None  # its minimizer lies at infinity, and the theorems start at 0
    uses_target, takes_labels, preprocess = True, True, "standardize"

    def provides(self) -> set[str]:
        return {"loss", "classifier", "separable"} | ({"exp_loss"} if self.loss == "exp" else set())

    def memory(self, n: int, dimension: int, given: bool) -> float:
        return 32.0 * n * (dimension + 3)

    def accept(self, rows: Any) -> Examples:
        return rows if isinstance(rows, Examples) else Examples(self.as_kept(rows[0]), rows[1], np.ones(len(rows[1])))

    def examine(self, data: Examples) -> Facts:
        if is_sparse(data.features):  # too large for the margin's solver
            note = "the margin of data this large is not computed, so no theorem covers these runs"
            return Facts({"margin": math.nan, "longest_row": longest_row(data)}, note=note)
        values = {"margin": maximum_margin(data), "longest_row": longest_row(data)}
        if values["margin"]:
            return Facts(values)
        return Facts(values, {"separable": NOT_SEPARABLE}, "the data is not separable, so no theorem covers these runs")

    def problem(self, data: Examples, centre: Vector) -> Problem:
        return self._problem(data, np.empty(0), activation=0, linear=1.0, bend=0.0, gain=1.0)

    def _problem(self, examples: Examples, signs: Vector, **network: Any) -> Problem:
        rows, dimension = examples.features.shape
        sparse = sparse_fields(examples.features) if is_sparse(examples.features) else None
        wide = sparse or rows <= SINGLE_TILE_ROWS
        tiles = empty_tiles(rows, 0 if sparse else dimension, SINGLE_TILE_ROWS if wide else width_for(dimension))
        count, _, width = tiles.shape
        order = np.minimum(np.arange(count * width), rows - 1).reshape(count, width)
        labels, counts = examples.labels[order], aligned(count, width)
        counts[:] = examples.counts[order]
        counts.reshape(-1)[rows:] = 0
        whole, table = rows // width, lend(sparse) if sparse else None
        if not sparse:
            tiles[:whole] = examples.features[: whole * width].reshape(whole, width, dimension).transpose(0, 2, 1)
            tiles[-1] = examples.features[order[-1]].T
        if not signs.size:
            tiles *= labels[:, None, :]
        kernels, parameters = [0, 0], dimension * max(signs.size, 1)
        if sparse:
            kernels = [entry_address(layers.sparse_forward), entry_address(layers.sparse_backward)]
        elif signs.size:
            kernels = [entry_address(layers.network_forward), entry_address(layers.network_backward)]
        fields = layers.Training(
            tiles,
            labels,
            counts,
            signs,
            aligned(signs.size, width),
            aligned(4, width),
            rows,
            float(examples.counts.sum()),
            bool((examples.counts == 1).all()),
            examples.scale,
            LOSSES.index(self.loss),
            self.degree,
            address(table) if sparse else 0,
            parameters,
            *kernels,
            **network,
        )
        return EmpiricalRisk(fields, parameters, (sparse, table))


@dataclass
class LinearClassifier(Classifier):
    """Linear classifier with risk mean ℓ(y·x·w) + l2·‖w‖²/2. `degree` belongs to the polynomial loss."""

    l2: Annotated[float, Ge(0), Le(1e100)] = 0.0

    def __post_init__(self) -> None:
        self.sparse_from = 0 if self.l2 else DENSE_CELLS

    def suited_to(self, whole: Callable[[], Facts] | None, wishes: set[str]) -> Family:
        if self.l2:
            return Regularized(**dataclasses.asdict(self))
        if "separable" in wishes:
            return self
        margin = whole().values["margin"] if whole else math.nan
        attained = bool(wishes & {"optimum", "truth"}) if math.isnan(margin) else margin == 0
        return NotSeparable(**dataclasses.asdict(self)) if attained else self

    def _linked(self, data: Examples) -> LinkLoss | None:
        if (data.counts != 1).any():
            return None
        return LinkLoss(link_of(self.loss, self.degree), data.features, data.labels * data.scale)

    def problem(self, data: Examples, centre: Vector) -> Problem:
        problem = super().problem(data, centre)
        if linked := self._linked(data):
            failures = problem.failures
            problem.hessian = lambda: linked.hessian(failures)
        return problem

    def batches(self, data: Examples, n: int, dimension: int, failures: Failures) -> Kernel:
        linked = self._linked(data)
        return linked.batches() if linked else super().batches(data, n, dimension, failures)


class NotSeparable(LinearClassifier):
    """On such data the risk has a minimum, and all that is measured on other models joins its own metrics."""

    metrics = (*ESTIMATION, *(metric._replace(headline=False, drawn=False) for metric in METRICS))
    default_rule, takes_truth = "excess_loss", True

    def provides(self) -> set[str]:
        return super().provides() | {"optimum", "lower_bound"}

    def examine(self, data: Examples) -> Facts:
        facts = super().examine(data)
        return facts._replace(lacks={"optimum": SEPARABLE}) if facts.values["margin"] > 0 else facts

    def problem(self, data: Examples, centre: Vector) -> Problem:
        problem = super().problem(data, centre)
        assert isinstance(problem, EmpiricalRisk)
        problem.attained = True
        return problem


class Regularized(LinearClassifier):
    """With a penalty it is a regression like any other, and the adaptive steps and their theorems do not apply."""

    metrics, default_rule, takes_truth = ESTIMATION, "excess_loss", True

    def provides(self) -> set[str]:
        return {"loss", "optimum", "lower_bound"}

    def accept(self, rows: Any) -> Any:
        return Family.accept(self, super().accept(rows))

    def examine(self, data: Any) -> Facts:
        return Facts()

    def _penalized(self, data: Any) -> LinkLoss:
        return LinkLoss(link_of(self.loss, self.degree), data[0], data[1], self.l2)

    def problem(self, data: Any, centre: Vector) -> Problem:
        return self._penalized(data).problem(lower_bound=0.0)

    def batches(self, data: Any, n: int, dimension: int, failures: Failures) -> Kernel:
        return self._penalized(data).batches()


@dataclass
class TwoLayer(Classifier):
    """Two-layer network, mean over neurons of ±σ(x·wⱼ), with fixed signs that alternate.

    `alpha` is leaky ReLU's slope below 0 and `c` the linear share of the other activations. The adaptive methods step
    by η·width, as the proof of Theorem 4.1 does; `as_printed` steps by η, as its statement does.
    """

    width: Annotated[int, Ge(1), Le(100_000)] = 4
    activation: Literal["leaky_relu", "relu", "gelu", "softplus", "silu"] = "leaky_relu"
    alpha: Fraction = 0.5
    c: Annotated[Fraction, Ge(0.5)] = 0.75
    as_printed: bool = False

    def _mix(self) -> tuple[float, float]:
        return (self.alpha, 1 - self.alpha) if self.activation == "leaky_relu" else (self.c, (1 - self.c) / 4)

    def constants(self) -> tuple[float, float]:
        """The α and κ of Assumption D.1."""
        (linear, bend), (least_slope, gap) = self._mix(), SHAPES[self.activation]
        return linear + bend * least_slope, bend * gap

    def parameters(self, features: int) -> int:
        return self.width * features

    def memory(self, n: int, dimension: int, given: bool) -> float:
        return super().memory(n, dimension, given) + 8.0 * self.width * (SINGLE_TILE_ROWS + 8 * dimension)

    def problem(self, data: Examples, centre: Vector) -> Problem:
        linear, bend = self._mix()
        return self._problem(
            data,
            np.resize([1.0, -1.0], self.width),
            activation=list(SHAPES).index(self.activation),
            linear=linear,
            bend=bend,
            gain=1.0 if self.as_printed else self.width,
        )
