"""What the runs of one trial share."""

import numpy as np

from polyak_exp.compiled.jit import Kernel, address, entry_address, vector_at
from polyak_exp.core import state as states
from polyak_exp.core.hessian import by_differences
from polyak_exp.core.lazy import lazy
from polyak_exp.core.observer import observe
from polyak_exp.core.problem import Problem
from polyak_exp.core.state import State
from polyak_exp.core.stopping import Scales
from polyak_exp.errors import PolyakError
from polyak_exp.experiment.trial import Trial


def hessian_of(problem: Problem) -> Kernel:
    return problem.hessian() if problem.hessian else by_differences(problem.kernel, problem.dimension)


class Groundwork:
    """A first state to copy, its vectors, and kernels that are built once."""

    def __init__(self, trial: Trial, scales: Scales) -> None:
        self.trial, self.scales = trial, scales
        self.kernels: dict[int, Kernel] = {}
        scenario, problem, dimension = trial.scenario, trial.problems[0], trial.start.size
        self.vectors = np.empty((6, dimension))
        first, limits = address(self.vectors), scenario.limits
        kept, average, latest, estimate, scratch, truth = range(first, first + 48 * dimension, 8 * dimension)
        self.condition = scenario.rule.condition(scales)
        self.template = template = State.blank(
            n=min(trial.training_rows, states.NEVER),
            lower_bound=problem.lower_bound,
            dimension=dimension,
            observer=entry_address(observe),
            cancel=address(trial.cancel),
            kept=kept,
            average=average,
            latest=latest,
            estimate=estimate,
            scratch=scratch,
            iterate=states.ITERATES.index(scenario.iterate),
            iterate_is_default=not (limits.iterate or scenario.rule.default_iterate),
            max_iterations=limits.max_iterations,
            **scenario.rule.fields(scales),
        )
        if limits.max_epochs:
            template.max_rows = limits.max_epochs * max(trial.training_rows, 1)
        if limits.max_seconds:
            template.clock_at, template.max_seconds = 0, limits.max_seconds
        for held in trial.problems[1:]:
            template.holdout_kernel, template.holdout_data = held.kernel.function, held.kernel.data
        if (measure := trial.family.distance) and (theta_star := trial.truth) is not None:
            self._distance = problem.failures.kernel(
                lambda _, point, __: measure(vector_at(point, dimension), theta_star), None
            )
            template.distance_kernel = self._distance.function
        elif trial.truth_is_point:
            self.vectors[5] = trial.centre
            template.truth, template.symmetric = truth, trial.family.symmetric

    @lazy
    def direct(self) -> Problem:
        return self.trial.family.direct(self.trial.data, self.trial.centre.copy())

    def kernel(self, request: int) -> Kernel:
        if request not in self.kernels:
            self.kernels[request] = self._build(request)
        return self.kernels[request]

    def _build(self, request: int) -> Kernel:
        trial, problem = self.trial, self.trial.problems[0]
        if request == states.LOAD_HESSIAN:
            return hessian_of(problem)
        if request == states.LOAD_EM:
            if not problem.em:
                raise PolyakError("this model has no EM update")
            return problem.em()
        if not trial.size or "closed_form" in trial.scenario.provides:
            raise PolyakError("evaluate_batch needs a model with rows of data")
        return trial.family.batches(trial.data, trial.training_rows, problem.dimension, problem.failures)
