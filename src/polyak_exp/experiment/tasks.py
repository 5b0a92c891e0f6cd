"""A task is one data set with the optimizers that still have to run on it. Any worker can run any task."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from polyak_exp.config.cases import Case
from polyak_exp.config.components import Part
from polyak_exp.config.grids import Size
from polyak_exp.core.jit import Vector
from polyak_exp.errors import describe
from polyak_exp.experiment.classification import ClassifierInstance
from polyak_exp.experiment.estimation import EstimationInstance
from polyak_exp.results.store import Outcome


class Task(NamedTuple):
    case: str
    n: Size
    seed: int
    runs: tuple[str, ...]


@dataclass
class Work:
    """What the hashes in tasks stand for."""

    cases: dict[str, Case]
    optimizers: dict[str, Part]
    trace: bool
    cancel: Vector = field(default_factory=lambda: np.zeros(1))  # compiled loops watch this

    @property
    def compiled(self) -> bool:
        """Whether every run spends its time outside the GIL."""
        models = all(case.model.target.compiled and case.model.built_in for case in self.cases.values())
        generators = all(case.data.built_in for case in self.cases.values() if isinstance(case.data, Part))
        return models and generators and all(part.target.compile for part in self.optimizers.values())

    def perform(self, task: Task, emit: Callable[[Outcome], object]) -> None:
        """Emit each run as it finishes. An error ends that run alone."""
        case, size = self.cases[task.case], str(task.n)
        instance: ClassifierInstance | EstimationInstance | None = None
        failure = ""
        try:
            instance = (ClassifierInstance if case.classifies else EstimationInstance)(
                case, task.n, task.seed, self.cancel
            )
            instance.prepare()
        except (Exception, SystemExit) as error:
            failure = describe(error)
        for key in task.runs:
            row: dict[str, Any] = {"status": "error", "message": failure}
            trace = None
            if instance and not failure:
                try:
                    row, trace = instance.run(self.optimizers[key], self.trace)
                except (Exception, SystemExit) as error:
                    row["message"] = describe(error)
            if task.n is None:
                row["n"] = instance.size if instance else 0
            emit(Outcome((key, size, task.seed), row, trace))
        if instance:
            instance.release()


@contextlib.contextmanager
def worker_settings() -> Iterator[None]:
    """One BLAS thread, since more would change the order of sums and so the last bits of a result."""
    import scipy.linalg  # noqa: F401 - it has its own BLAS, which must be loaded to be limited
    from threadpoolctl import threadpool_limits

    # Freeing one large block teaches glibc to keep smaller ones, instead of faulting in fresh pages for every array.
    np.empty(4_000_000)
    with threadpool_limits(1):
        yield
