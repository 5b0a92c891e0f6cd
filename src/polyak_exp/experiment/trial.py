"""A trial is one data set with its θ* and its start point. All optimizers share it."""

import struct
from typing import Any

import numpy as np

from polyak_exp.compiled.jit import Vector
from polyak_exp.compiled.normals import Generator
from polyak_exp.compiled.vectors import random_direction
from polyak_exp.config.grids import POPULATION, Size
from polyak_exp.config.scenario import Scenario
from polyak_exp.core.family import Facts
from polyak_exp.core.lazy import lazy
from polyak_exp.core.observer import distance
from polyak_exp.core.problem import Problem
from polyak_exp.core.rows import take_rows
from polyak_exp.data.sources import count_of, features_of
from polyak_exp.errors import InputError

DATA, START, OPTIMIZER, TRUTH = range(4)


class Cancelled(BaseException):
    """The sweep was interrupted."""


def stream(seed: int, n: Size, purpose: int) -> np.random.Generator:
    """The key has a fixed length, since SeedSequence treats [5] and [5, 0] alike."""
    size = n % 2**64 if isinstance(n, int) else 0
    key = np.frombuffer(struct.pack("<3Q", seed, size, purpose), "<u4")
    return (Generator if purpose == DATA else np.random.Generator)(np.random.SFC64(key))


def facts_of(scenario: Scenario, n: Size, data: Any) -> Facts:
    """Refuses given data on which the stopping rule could never be met."""
    assert scenario.data
    facts = scenario.data.remembered(scenario.model.name, n, lambda: scenario.family.examine(data))
    if lacking := facts.lacks.keys() & scenario.rule.needs:
        raise InputError(facts.lacks[min(lacking)])
    return facts


class Trial:
    def __init__(self, scenario: Scenario, n: Size, seed: int, cancel: Vector) -> None:
        self.scenario, self.family, self.n, self.seed, self.cancel = scenario, scenario.fresh_family(), n, seed, cancel
        self.size: int = n if isinstance(n, int) else 0  # the data's own, where it fixes one
        self.random = False  # whether the model's own θ* or start depends on the seed
        self.features = 0  # of given data
        self.shares: list[Any] = []  # the rows to train on and any held out, unless they were streamed
        self.problems: list[Problem] = []
        self.truth = None if scenario.theta_star is None else scenario.theta_star.copy()
        if self.truth is None and self.family.truth:
            self.truth = self._drawn(self.family.truth, stream(seed, None, TRUTH))  # the same at every n
        self._draw()
        self._place()
        if "loss" in scenario.provides and not self.problems:
            self.problems = self.problems_about(self.centre)

    def tick(self) -> None:
        if self.cancel[0]:
            raise Cancelled

    @lazy
    def rng(self) -> np.random.Generator:
        """For the start point, and then for the reference solver."""
        return stream(self.seed, self.n, START)

    def _drawn(self, function: Any, rng: np.random.Generator, *arguments: Any) -> Any:
        before = rng.bit_generator.state["state"]["state"].tolist()
        result = function(rng, *arguments)
        self.random |= rng.bit_generator.state["state"]["state"].tolist() != before
        return result

    def _own_truth(self) -> Any:
        return None if self.truth is None else self.truth.copy()

    def _draw(self) -> None:
        source, family, rule = self.scenario.data, self.family, self.scenario.rule
        if self.n == POPULATION:
            self.shares = [None]
            return
        rng = stream(self.seed, self.n, DATA)
        if source:
            rows = source.draw(rng, self.n)
            self.size = self.size if source.compact else count_of(rows)
            self.features, self.shares = features_of(rows).shape[1], [family.accept(rows)]
            if len(counts := rule.split(self.size)) > 1:
                parts = np.split(rng.permutation(self.size), counts[:1])
                self.shares = [take_rows(self.shares[0], part, self.size) for part in parts]
        elif family.streams:
            self.problems = [family.draw(rng, count, self._own_truth(), self.tick) for count in rule.split(self.size)]
        else:
            self.shares = [family.sample(rng, count, self._own_truth()) for count in rule.split(self.size)]

    def _dimension(self, own_start: Vector | None) -> int:
        """The number of parameters, from whatever says the most about it."""
        init, truth, family = self.scenario.init, self.truth, self.family
        if own_start is not None:
            return own_start.size
        if self.features and (fixed := family.parameters(self.features)) is not None:
            if truth is not None and truth.size != fixed:
                raise InputError(f"theta_star has length {truth.size}, but the data has {self.features} features")
            return fixed
        if init and init.theta is not None and (truth is None or family.distance or family.measure):
            return len(init.theta)
        return self.features if truth is None else truth.size

    def _place(self) -> None:
        """Set the start point, and the centre that it and the reference solver's starts lie around."""
        init = self.scenario.init
        own = self._drawn(self.family.start, self.rng, self.data) if self.family.start else None
        dimension = self._dimension(own)
        # A θ* of another shape, such as the matrix of which θ is a factor, is no point of the loss.
        self.truth_is_point = self.truth is not None and self.truth.size == dimension
        if self.truth is not None and self.truth.ndim > 1 and self.family.distance:
            self.truth_is_point = False
        if self.truth is not None and self.truth_is_point:
            self.centre = self.truth.flatten()
        else:
            self.centre = np.zeros(dimension) if own is None else own.copy()
        if init is None:
            self.start = np.zeros(dimension) if own is None else own
        elif init.radius is None:
            init.require_length(dimension)
            self.start = np.array(init.theta, np.float64)
        else:
            low, high = init.radius if isinstance(init.radius, list) else (init.radius, init.radius)
            direction = random_direction(self.rng, dimension)
            self.start = self.centre + direction * (low + (high - low) * self.rng.random())

    def problems_about(self, centre: Vector) -> list[Problem]:
        if self.n == POPULATION:
            return [self.family.population(centre.copy())]
        return [self.family.problem(share, centre.copy()) for share in self.shares]

    @lazy
    def training_rows(self) -> int:
        return self.scenario.rule.split(self.size)[0] if self.size else 0

    @lazy
    def data(self) -> Any:
        """The rows to train on. A sample that was streamed is drawn again."""
        if self.shares:
            return self.shares[0]
        return self.family.sample(stream(self.seed, self.n, DATA), self.training_rows, self._own_truth())

    @lazy
    def facts(self) -> Facts:
        return facts_of(self.scenario, self.n, self.data) if self.scenario.data else Facts()

    def radius(self, point: np.ndarray) -> float | None:
        """None where there is no θ*, or no way to compare the point with it."""
        if self.truth is None:
            return None
        if self.family.distance:
            return self.family.distance(point, self.truth)
        if point.size != self.truth.size:
            return None
        return distance(point.ravel(), self.truth.ravel(), self.family.symmetric)
