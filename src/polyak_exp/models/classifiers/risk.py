"""A classifier's risk as a problem. Its kernel gives each method its own objective, and measures in the same pass."""

from collections.abc import Collection
from typing import Any

import numpy as np

from polyak_exp.compiled.jit import Kernel, Vector, address, entry_address, lend
from polyak_exp.core.method import OBJECTIVES
from polyak_exp.core.problem import Oracle, Problem
from polyak_exp.models.classifiers.kernel import EXAMPLE_LOSS, HINGE, LOSS, classifier_kernel
from polyak_exp.models.classifiers.layers import Training
from polyak_exp.models.classifiers.metrics import Progress, Request

OF_AVERAGE = {"log_risk_average", "unseparated_average", "lesser_log_risk"}
OF_RISK = {"log_risk", "log_risk_best", "rise", "rose", "loss", "gradient_norm"}


def _kernel(progress: Progress, owned: Any, asks: bool, gauges: bool) -> Kernel:
    request = Request.blank(progress=address(progress), asks=asks, gauges=gauges)
    return Kernel(entry_address(classifier_kernel), address(request), (request, progress, owned))


class RiskOracle(Oracle):
    def __init__(self, problem: "EmpiricalRisk", objective: int, wanted: Collection[str], average: Vector) -> None:
        self._problem, self._last, self._online = problem, np.zeros(problem.dimension), objective >= EXAMPLE_LOSS
        self._progress = progress = Progress.blank(
            table=address(problem.table),
            objective=objective,
            attained=problem.attained,
            dimension=problem.dimension,
            average=address(average),
            last=address(self._last),
            with_average=not OF_AVERAGE.isdisjoint(wanted),
            with_risk=not OF_RISK.isdisjoint(wanted),
            with_gradient_norm="gradient_norm" in wanted,
            with_mistakes="mistakes" in wanted and not self._online,
        )
        owned = problem.kernel, average, self._last
        ask, gauge, fused = (_kernel(progress, owned, *use) for use in ((True, False), (False, True), (True, True)))
        level, rows = "loss" if problem.attained else "log_risk", 1 if self._online else None
        super().__init__(
            ask, gauge, fused, progress, level, rows, reads_average=True, takes_average=not problem.attained
        )

    def finish(self, sparsely: bool) -> dict[str, Any]:
        """One more pass at the last iterate, for the average's risk and the number of misclassified rows."""
        progress = self._progress
        progress.objective, progress.finishing = HINGE, True
        self._problem.through(self.ask, self._last)
        row: dict[str, Any] = {"log_risk": progress.log_risk, "log_risk_average": progress.log_risk_average}
        row["mistakes"] = int(progress.mistakes if self._online else progress.misclassified)
        if self._problem.attained and self._online and not progress.with_risk:  # it was not taken along the way
            row["loss"] = progress.loss
        if not (self._online or sparsely):  # these need the risk at every step
            row |= {"log_risk_best": progress.log_risk_best, "monotone": 1 - int(progress.rose)}
        return row


class EmpiricalRisk(Problem):
    attained = False  # whether it has a minimum, and so is measured by its loss and not by the logarithm

    def __init__(self, training: Training, dimension: int, owned: Any) -> None:
        self.table = lend(training)
        progress = Progress.blank(table=address(self.table), objective=LOSS, dimension=dimension)
        super().__init__(
            _kernel(progress, (training, self.table, owned), asks=True, gauges=False), dimension, lower_bound=0.0
        )

    def oracle(self, objective: str, wanted: Collection[str], average: Vector) -> Oracle:
        return RiskOracle(self, OBJECTIVES.index(objective), wanted, average)
