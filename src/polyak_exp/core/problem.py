"""A problem is the loss of one data set, ready for compiled loops. There is one kind, for every model."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyak_exp.compiled.batch import Batch
from polyak_exp.compiled.jit import Kernel, Record, Vector, address, call, compiled, integers_at, vector_at
from polyak_exp.errors import PolyakError


@compiled
def _call_kernel(kernel: int, data: int, theta: Vector, gradient: Vector) -> float:
    return call(kernel, data, address(theta), address(gradient))


def checked_array(value: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """A user's result as new float64 numbers. Nothing of theirs reaches a raw address any other way."""
    try:
        if np.iscomplexobj(value) or value is None:
            raise TypeError
        array = np.array(value, np.float64, order="C")
    except (TypeError, ValueError):
        raise PolyakError(f"{what} must be real numbers of shape {shape}, not {type(value).__name__}") from None
    if array.shape != shape and not (array.size == 1 == math.prod(shape)):
        raise PolyakError(f"{what} must have shape {shape}, not {array.shape}")
    return array.reshape(shape)


class Failures:
    """An exception cannot cross compiled frames, so it waits here."""

    first: BaseException | None = None

    def kernel(self, function: Callable[[int, int, int], float], spoil: Callable[[int, int], object] | None) -> Kernel:
        """A kernel in Python. If it raises, `spoil` fills its output with NaN, which ends the run."""

        def guarded(data: int, first: int, second: int) -> float:
            try:
                return function(data, first, second)
            except BaseException as error:
                self.first = self.first or error
                if spoil:
                    spoil(first, second)
                return math.nan

        return Kernel.in_python(guarded)

    def raise_first(self) -> None:
        if failure := self.first:
            self.first = None
            raise failure


@dataclass(eq=False)
class Oracle:
    """A problem during one run. `ask` is what the method gets, and `gauge` what the experimenter measures."""

    ask: Kernel
    gauge: Kernel
    fused: Kernel  # both at one point, in one pass
    readings: Record | None = None  # the model's own metrics, which `gauge` keeps up to date
    level: str = "loss"  # the metric that says which iterate is best
    rows: int | None = None  # how many `ask` reads, if not all
    reads_average: bool = False  # whether its readings need the averaged iterate
    takes_average: bool = False  # whether they are all that is to be measured of it

    def finish(self, sparsely: bool) -> dict[str, Any]:
        """The model's own columns of the row. `sparsely` says that not every iterate was measured."""
        return {}


@dataclass(eq=False)
class Problem:
    """A kernel `(data, theta, gradient) -> loss`, and whatever else the model knows of this data set."""

    kernel: Kernel
    dimension: int
    lower_bound: float = -math.inf
    solution: Vector | None = None  # the minimizer, where it has a closed form
    optimum: float | None = None  # f*, where it is known
    hessian: Callable[[], Kernel] | None = None  # builds (data, theta, matrix)
    em: Callable[[], Kernel] | None = None  # builds (data, theta, gradient), which updates theta in place
    has_shortcut: bool = False  # whether the kernel can answer from moments, without reading the rows
    ridge: float = 0.0  # the l2 of a penalty l2·‖θ‖²/2 that the loss includes
    failures: Failures = field(default_factory=Failures)

    @classmethod
    def from_kernel(cls, kernel: Callable[..., float], fields: Any, dimension: int, **facts: Any) -> "Problem":
        """A problem on a compiled kernel that borrows `fields`."""
        return cls(Kernel.of(kernel, fields), dimension, **facts)

    @classmethod
    def from_function(cls, function: Callable[[Vector], Any], dimension: int, **facts: Any) -> "Problem":
        """A problem on a Python function that returns the loss and its gradient."""
        failures = Failures()
        return cls(
            loss_kernel(lambda data, theta: function(theta), dimension, failures), dimension, failures=failures, **facts
        )

    def oracle(self, objective: str, wanted: Collection[str], average: Vector) -> Oracle:
        """For a method that asks for `objective`, while the metrics `wanted` are read at every iteration."""
        return Oracle(self.kernel, self.kernel, self.kernel)

    def through(self, kernel: Kernel, theta: Any, shape: tuple[int, ...] | None = None) -> tuple[float, np.ndarray]:
        """What one of its kernels returns and writes at θ, outside any run."""
        point, result = np.array(theta, np.float64, order="C"), np.empty(shape or self.dimension)
        if point.shape != (self.dimension,):
            raise PolyakError(f"the model has {self.dimension} parameters, not {point.shape}")
        value = _call_kernel(kernel.function, kernel.data, point, result.reshape(-1))
        self.failures.raise_first()
        return value, result

    def __call__(self, theta: Any) -> tuple[float, Vector]:
        """The loss and gradient."""
        return self.through(self.kernel, theta)


def loss_kernel(function: Callable[[int, Vector], Any], dimension: int, failures: Failures) -> Kernel:
    """A kernel for a Python function of the kernel's data and θ, which returns the loss and its gradient."""
    wrong = f"the model's loss must return (value, gradient of length {dimension})"

    def kernel(data: int, theta: int, gradient: int) -> float:
        result = function(data, vector_at(theta, dimension).copy())
        if not (isinstance(result, tuple | list) and len(result) == 2 and np.shape(result[1]) == (dimension,)):
            raise PolyakError(wrong)
        np.copyto(vector_at(gradient, dimension), result[1])
        return float(result[0])

    return failures.kernel(kernel, lambda _, gradient: vector_at(gradient, dimension).fill(math.nan))


def batch_kernel(function: Callable[[np.ndarray, Vector], Any], dimension: int, failures: Failures) -> Kernel:
    """The same for a function of the chosen rows and θ."""

    def on_rows(request: int, theta: Vector) -> Any:
        batch = Batch.from_address(request)
        return function(integers_at(batch.rows, batch.size).copy(), theta)

    return loss_kernel(on_rows, dimension, failures)
