"""A scenario is everything about a run but its optimizer, n and seed."""

import functools
import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from polyak_exp.compiled.jit import Vector
from polyak_exp.config.components import Component
from polyak_exp.config.grids import POPULATION, Size
from polyak_exp.core.bound import Bound
from polyak_exp.core.family import MAX_HESSIAN, NEEDS, Family
from polyak_exp.core.model import family_of
from polyak_exp.core.options import Count, Positive
from polyak_exp.core.stopping import Rule
from polyak_exp.data.sources import Source
from polyak_exp.errors import InputError
from polyak_exp.inputs.sections import Section
from polyak_exp.plugins import fingerprints

MAX_DIMENSION = 10**6
Coordinate = Annotated[float, Field(ge=-1e100, le=1e100)]
Length = Annotated[float, Field(ge=0, le=1e100)]


class Signal(Section):
    """θ* along the diagonal, so that its dimension or its norm can be swept."""

    dimension: Annotated[int, Field(ge=1, le=MAX_DIMENSION)]
    norm: Length = 0.0


class Limits(Section):
    """The keys of `stop` that every rule takes."""

    max_iterations: Count = 1_000_000
    max_epochs: Positive | None = None
    max_seconds: Positive | None = None
    iterate: Literal["best", "last", "average"] | None = None


class Init(Section):
    """A fixed start, or θ* plus a uniform direction times a uniform length."""

    radius: Length | Annotated[list[Length], Field(min_length=2, max_length=2)] | None = None
    theta: list[Coordinate] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.radius is None) == (self.theta is None):
            raise ValueError("give either radius or theta")
        if isinstance(self.radius, list) and self.radius[0] > self.radius[1]:
            raise ValueError("radius is [low, high], with low ≤ high")
        return self

    def require_length(self, size: int) -> None:
        if self.theta is not None and len(self.theta) != size:
            raise InputError(f"init.theta: has length {len(self.theta)}, but the model has {size} parameters")


@dataclass(frozen=True, eq=False)
class Scenario:
    model: Component
    theta_star: Vector | None
    init: Init | None  # None leaves the start to the model
    data: Source | None  # None for the model's own sample, or for no data at all
    stop: Component
    limits: Limits
    bounds: dict[str, Bound]  # the theorems about this model
    papers: tuple[str, ...]  # the modules that state them
    rule_is_named: bool = False  # whether the config gives the rule, or one of its options

    @functools.cached_property
    def family(self) -> Family:
        return family_of(self.model.target)

    def fresh_family(self) -> Family:
        """One that no earlier trial can have changed."""
        model = self.model.renewed()
        return self.family if model is self.model else family_of(model.target)

    @property
    def rule(self) -> Rule:
        return self.stop.target

    @property
    def iterate(self) -> str:
        return self.limits.iterate or self.rule.default_iterate or self.family.default_iterate

    @property
    def built_in(self) -> bool:
        """Whether none of the user's code makes the data or the loss."""
        return self.model.built_in and (self.data is None or self.data.built_in)

    @functools.cached_property
    def provides(self) -> set[str]:
        return self.family.provides() | (set() if self.theta_star is None else {"truth"})

    @functools.cached_property
    def description(self) -> dict[str, Any]:
        """What a stored run is filed under."""
        return {
            "model": self.model.identity,
            "theta_star": None if self.theta_star is None else self.theta_star.tolist(),
            "init": self.init and self.init.model_dump(),
            "data": self.data and self.data.identity,
            "stop": [*self.stop.identity, self.limits.model_dump()],
            "theorems": fingerprints.of_theorems(self.papers),
        }

    @functools.cached_property
    def key(self) -> str:
        return fingerprints.digest(self.description)

    @functools.cached_property
    def _loss_key(self) -> str:
        held_out = self.description["stop"] if len(self.rule.split(2)) > 1 else None
        return fingerprints.digest([self.description[part] for part in ("model", "theta_star", "data")], held_out)

    @functools.cached_property
    def _draws_anyway(self) -> bool:
        """Whether the seed can change the loss even where no rows are sampled."""
        own_truth = self.theta_star is None and self.family.truth
        return bool(own_truth or (self.data and not self.data.built_in) or len(self.rule.split(2)) > 1)

    def losses_at(self, n: Size, seeds: list[int]) -> list[tuple[str, Size, int | None]]:
        """They are equal for runs that minimize the same function, whatever their start and their stopping rule."""
        drawn = self.data.is_random(n) if self.data else self.is_sampled(n)
        key, seeded = self._loss_key, drawn or self._draws_anyway
        return [(key, n, seed if seeded else None) for seed in seeds]

    def is_sampled(self, n: Size) -> bool:
        return n != POPULATION and "noiseless" not in self.provides

    def is_random(self, n: Size) -> bool:
        """Whether the seed matters, as far as the config shows."""
        drawn = self.data.is_random(n) if self.data else self.is_sampled(n)
        return drawn or bool(self.init and self.init.radius) or len(self.rule.split(2)) > 1

    def rows(self, n: Size) -> int:
        """How many rows a run really holds or draws."""
        compact = (self.data and self.data.compact) or "closed_form" in self.provides
        return n if isinstance(n, int) and not compact else 0

    @property
    def dimension(self) -> int:
        """As far as it is known without running the user's code; otherwise 2."""
        if self.data and (self.data.size or self.theta_star is None):
            return self.data.options.get("dimension") or self.data.dimension or 2
        return 2 if self.theta_star is None else self.theta_star.size

    def memory(self, n: Size, holds_rows: bool = False) -> float:
        """`holds_rows` says that a sample is needed whole, even if the model could stream it."""
        dimension = self.dimension
        # Sparse rows cost what dense ones of their length would; the solver keeps some thirty vectors.
        stored = math.ceil(dimension * self.data.filled) if self.data else dimension
        return (
            self.family.memory(self.rows(n), stored, holds_rows or bool(self.data or self.limits.max_seconds))
            + 250.0 * dimension
        )

    def require(self, needs: set[str] | frozenset[str], n: Size, who: str) -> None:
        """Refuse a method or a rule that this scenario cannot serve."""
        follows = {
            "sample": self.is_sampled(n),
            "rows": self.is_sampled(n) and "closed_form" not in self.provides,
            "hessian": "hessian" in needs and (self.family.parameters(self.dimension) or self.dimension) <= MAX_HESSIAN,
            "bounded": bool(self.provides & {"lower_bound", "classifier"}),
        }
        if missing := {need for need in needs - self.provides if not follows.get(need)}:
            raise InputError(f"{who} needs {NEEDS[min(missing)]}, so it cannot run on {self.model.name} in this config")
