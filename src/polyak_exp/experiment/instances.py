"""One data set and start point, shared by all optimizers, and a run of one optimizer on it."""

import math
import weakref
from typing import Any

import numpy as np

from polyak_exp.config.cases import Case
from polyak_exp.config.components import Part
from polyak_exp.config.datasets import Dataset
from polyak_exp.config.grids import POPULATION, Size
from polyak_exp.core import run as runs
from polyak_exp.core.jit import Vector, address, call, compiled, entry_address
from polyak_exp.core.observers import distance, observe_classifier, observe_estimation
from polyak_exp.core.problem import Examples, Problem
from polyak_exp.core.run import State
from polyak_exp.core.solver import solve
from polyak_exp.core.stopping import Budget, Holdout, Scales
from polyak_exp.core.vectors import random_direction
from polyak_exp.errors import InputError
from polyak_exp.experiment.monitor import ClassifierMonitor, Monitor
from polyak_exp.models.bounds import Setup
from polyak_exp.models.classifiers import TwoLayer
from polyak_exp.models.margin import longest_row, maximum_margin

DATA, START, OPTIMIZER = range(3)
Row = dict[str, Any]
_MARGINS: "weakref.WeakKeyDictionary[Dataset, float]" = weakref.WeakKeyDictionary()


class Cancelled(BaseException):
    """The sweep was interrupted."""


def stream(seed: int, n: Size, purpose: int) -> np.random.Generator:
    """The key has a fixed length, since SeedSequence treats [5] and [5, 0] alike."""
    size = n % 2**64 if isinstance(n, int) else 0
    key = np.array([seed, size, purpose], "<u8").view("<u4")
    return np.random.Generator(np.random.SFC64(key))


def _blank_state() -> np.ndarray:
    state = np.zeros(1, runs.STATE)
    for value, names in {
        math.nan: "optimum loss log_risk log_risk_average min_margin min_margin_average",
        math.inf: "best_score min_radius improved_score log_risk_best",
        -math.inf: "loss_target gradient_target radius_target log_risk_target",
        -1: "iteration",
        1: "active",
    }.items():
        for name in names.split():
            state[name] = value
    return state


_BLANK = _blank_state()


def draw_rows(case: Case, rng: np.random.Generator, n: Size) -> Any:
    """From a file or a generator: `(features, target)`, or `Examples`."""
    if isinstance(case.data, Dataset):
        features, target = case.data.features, case.data.target
        if isinstance(n, int) and n < len(features):
            chosen = np.sort(rng.choice(len(features), n, replace=False))
            return features[chosen], None if target is None else target[chosen]
        return features, target
    assert case.data
    supplied = {name: value for name, value in (("rng", rng), ("n", n)) if name in case.generator_takes}
    result = case.data.target(**supplied, **case.data.options)
    if isinstance(result, Examples):
        return result if case.classifies else (result.features * result.scale, result.labels)
    features, target = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    features, target = np.asarray(features, np.float64), None if target is None else np.asarray(target, np.float64)
    lacks_target = case.model.target.uses_target if target is None else target.shape != features.shape[:1]
    if features.ndim != 2 or not features.size or lacks_target:
        raise InputError(f"{case.data.name} must return (features, target), of shapes (n, d) and (n,)")
    if not (np.isfinite(features).all() and (target is None or np.isfinite(target).all())):
        raise InputError(f"{case.data.name} returned a value that is not finite")
    return features, target


class Instance:
    def __init__(self, case: Case, n: Size, seed: int, cancel: Vector) -> None:
        self.case, self.n, self.seed, self.cancel = case, n, seed, cancel
        self.problems: list[Problem] = []
        self.size: Any = n  # the data's own, where it fixes one
        self.start = np.empty(0)
        self._template = _BLANK.copy()

    def tick(self) -> None:
        if self.cancel[0]:
            raise Cancelled

    def _configure(self, observer: Any, **fields: Any) -> None:
        problem = self.problems[0]
        fields |= {
            "observer": entry_address(observer), "kernel": problem.kernel, "data": problem.data,
            "cancel": address(self.cancel), "dimension": self.start.size, "lower_bound": problem.lower_bound,
            "max_iterations": self.case.max_iterations,
        }  # fmt: skip
        state = self._template[0]
        for name, value in fields.items():
            state[name] = value

    def _drive(self, part: Part, state: np.ndarray) -> Row:
        """Run the optimizer, and say how it ended."""
        run, options = state[0], part.options
        if part.target.random:
            options = options | {"rng": stream(self.seed, self.n, OPTIMIZER)}
        try:
            # Plain Python reads fields as attributes only from a record array's rows.
            part.target.drive(run if part.target.compile else state.view(np.recarray)[0], self.start.copy(), options)
        finally:
            gave_up, run["active"] = run["active"], False
        self.tick()
        for problem in self.problems:
            problem.raise_failure()
        if run["iteration"] < 0:
            raise InputError(f"{part.name} returned without calling evaluate(run, theta)")
        status, message = int(run["status"]), ""
        if gave_up:
            status, message = runs.STATIONARY, part.target.gives_up
        elif status == runs.STATIONARY:
            message = "the gradient is exactly zero"
        elif status == runs.DIVERGED:
            message = "the point, its loss or its gradient is not finite"
        rule = self.case.stop.target
        # A method that has come to rest will not improve on the held-out share either.
        if (status == runs.MAX_ITERATIONS and isinstance(rule, Budget)) or (gave_up and isinstance(rule, Holdout)):
            status = runs.CONVERGED
        return {"status": runs.STATUSES[status], "iterations": int(run["iteration"]), "message": message}

    def run(self, part: Part, trace: bool) -> tuple[Row, bytes | None]:
        raise NotImplementedError

    def release(self) -> None:
        for problem in self.problems:
            problem.release()


class EstimationInstance(Instance):
    """A model with a finite minimizer."""

    def __init__(self, case: Case, n: Size, seed: int, cancel: Vector) -> None:
        super().__init__(case, n, seed, cancel)
        self.model, self.truth = case.model.target, None if case.theta_star is None else case.theta_star.copy()
        self._rng, self._shares = stream(seed, n, START), list[Any]()
        data_rng, rule = stream(seed, n, DATA), case.stop.target
        assert case.init
        if case.data:
            features, target = draw_rows(case, data_rng, n)
            self.size, self._shares = len(features), [(features, target)]
            if isinstance(rule, Holdout):
                parts = np.split(data_rng.permutation(self.size), rule.split(self.size)[:1])
                self._shares = [(features[part], None if target is None else target[part]) for part in parts]
            if self.truth is not None and self.truth.size != features.shape[1]:
                raise InputError(
                    f"theta_star has length {self.truth.size}, but the data has {features.shape[1]} features"
                )
            self.centre = np.zeros(features.shape[1]) if self.truth is None else self.truth
            self.problems = [self.model.problem(share, self.centre.copy()) for share in self._shares]
        else:
            assert self.truth is not None
            self.centre = self.truth
            if n == POPULATION:
                self.problems = [self.model.population(self.truth.copy())]
            else:
                counts = rule.split(n) if isinstance(rule, Holdout) else [n]
                self.problems = [self.model.draw(data_rng, count, self.truth.copy(), self.tick) for count in counts]
        self.start = case.init.draw(self._rng, self.centre)

    def _solve(self, precision: float) -> Vector:
        if (known := self.problems[0].solution) is not None:
            return known
        starts = list(self.model.starts(self._rng, self.size, self.centre, self.start))
        reach = math.dist(starts[-1], self.centre) / 2 or 1.0
        if self._shares:
            # Given data can have any scale, so the starts span several.
            starts += [
                self.start,
                *(10.0**power * random_direction(self._rng, self.start.size) for power in range(-2, 5, 2)),
            ]
        solution = solve(self.problems[0], starts, reach, precision, self.cancel)
        for _ in range(2 if self._shares and self.model.compiled else 0):
            # Expanded about its minimizer, the loss does not cancel there.
            self.problems = [self.model.problem(share, solution.copy()) for share in self._shares]
            solution = solve(self.problems[0], [solution], reach, precision, self.cancel)
        return solution

    def prepare(self) -> None:
        """Solve for f* and set the stopping targets."""
        n, unit = (1, 1.0) if self.n == POPULATION else (self.size, self.model.noise_unit)
        self.solution = self._solve(1e-9 * unit / n)
        self.tick()
        problem = self.problems[0]
        self.optimum = problem(self.solution)[0]
        fields = self.case.stop.target.targets(Scales(n, unit, self.optimum, lambda: problem(self.truth)[0]))
        self._scratch = np.empty((2, self.start.size))
        fields |= {"estimate": address(self._scratch), "scratch": address(self._scratch) + 8 * self.start.size}
        if self.truth is not None:
            fields |= {"truth": address(self.truth), "symmetric": self.model.symmetric}
        for held in self.problems[1:]:
            fields |= {"holdout_kernel": held.kernel, "holdout_data": held.data}
        self._configure(observe_estimation, **fields)

    def _row(self, estimate: Vector, loss: float) -> Row:
        row: Row = {"loss": loss, "excess_loss": loss - self.optimum}
        if self.truth is not None:
            row["radius"] = row["min_radius"] = distance(estimate, self.truth, bool(self.model.symmetric))
        if self.case.data:
            row["estimate"] = estimate.tolist()
        return row

    def run(self, part: Part, trace: bool) -> tuple[Row, bytes | None]:
        if part.built_in_name == "minimizer":
            status = "converged" if math.isfinite(self.optimum) else "diverged"
            return {"status": status} | self._row(self.solution, self.optimum), b"" if trace else None
        state = self._template.copy()
        run = state[0]
        self._scratch[0] = self.start
        if "optimum" in part.target.needs:
            run["optimum"] = self.optimum
        if "em" in part.target.needs:
            if np.ndim(matrix := self.problems[0].em_matrix):
                inverse = np.ascontiguousarray(np.linalg.pinv(matrix, hermitian=True))  # singular when n < d
                run["em_inverse"] = address(inverse)
            else:
                run["em_scale"] = 1 / matrix
        monitor = Monitor(run, True) if trace else None
        row = self._drive(part, state) | self._row(self._scratch[0], float(run["loss"]))
        if self.truth is not None:
            row["min_radius"] = float(run["min_radius"])
        return row, monitor.finish() if monitor else None


@compiled
def _measure(run: State, theta: Vector, gradient: Vector) -> None:
    """One uncounted pass at the last iterate, for the average's risk and the number of misclassified rows."""
    run.objective, run.with_average = runs.HINGE, True
    call(run.kernel, address(run), address(theta), address(gradient))


def data_margin(case: Case, examples: Examples) -> float:
    """The maximum margin. Refuses data on which the stopping rule could never be met."""
    if isinstance(case.data, Dataset) and examples.features is case.data.features:
        if case.data not in _MARGINS:
            _MARGINS[case.data] = maximum_margin(examples)
        margin = _MARGINS[case.data]
    else:
        margin = maximum_margin(examples)
    if not margin and not isinstance(case.stop.target, Budget):
        raise InputError(
            "the data is not separable by a hyperplane through the origin; "
            "to train on it anyway, use stop: {rule: budget, max_iterations: ...}"
        )
    return margin


def as_examples(rows: Any) -> Examples:
    examples = rows if isinstance(rows, Examples) else Examples(rows[0], rows[1], np.ones(len(rows[0])))
    if not (np.abs(examples.labels) == 1).all():
        raise InputError("a classifier's labels must be +1 or -1")
    return examples


class ClassifierInstance(Instance):
    def __init__(self, case: Case, n: Size, seed: int, cancel: Vector) -> None:
        super().__init__(case, n, seed, cancel)
        self.examples, self.model = as_examples(draw_rows(case, stream(seed, n, DATA), n)), case.model.target
        self.size = round(math.fsum(self.examples.counts)) if n is None else n
        self.start = np.zeros(self.model.parameters(self.examples.features.shape[1]))
        if case.init:
            self.start = case.init.draw(stream(seed, n, START), self.start)

    def prepare(self) -> None:
        self.margin = data_margin(self.case, self.examples)
        # The theorems assume separable rows in the unit ball and a start at 0.
        self.covered = self.margin > 0 and longest_row(self.examples) <= 1 + 1e-12 and not self.start.any()
        self.problems = [self.model.problem(self.examples)]
        self._configure(observe_classifier, **self.case.stop.target.targets(Scales(self.size, 1.0, 0.0, float)))

    def _setup(self, part: Part, online: bool) -> Setup:
        data = self.case.data.built_in_name if isinstance(self.case.data, Part) else ""
        network = (True, *self.model.constants()) if isinstance(self.model, TwoLayer) else ()
        eta = part.options.get("eta", math.nan)
        return Setup(
            part.built_in_name,
            online,
            eta,
            self.model.loss,
            self.model.degree,
            data,
            self.margin,
            float(self.size),
            *network,
        )

    def run(self, part: Part, trace: bool) -> tuple[Row, bytes | None]:
        state, (last, average, spare) = self._template.copy(), np.zeros((3, self.start.size))
        run, objective = state[0], runs.OBJECTIVES.index(part.target.objective)
        online = objective >= runs.EXAMPLE_LOSS
        monitor = ClassifierMonitor(run, trace, self._setup(part, online) if self.covered else None)
        run["objective"], run["estimate"], run["average"] = objective, address(last), address(average)
        run["with_average"] = trace or run["stop_on_average"] or monitor.needs_average
        row = self._drive(part, state)
        recorded = monitor.finish()
        _measure(run, last, spare)
        row |= {name: float(run[name]) for name in ("log_risk", "log_risk_average", "log_risk_best")}
        mistakes = float(run["mistakes" if online else "misclassified"])
        row |= {
            "margin": self.margin,
            "mistakes": int(mistakes),
            "monotone": int(monitor.monotone),
            "bounds": monitor.checks,
        }
        if isinstance(self.case.data, Dataset):
            row["estimate"] = last.tolist()
        return row, recorded
