"""The two worked examples of the Polyak paper, whose exponents α and γ can be set at will."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Gt, Le, MinLen

from polyak_exp.compiled.jit import Vector, borrow, compiled, vector_at
from polyak_exp.core.family import Family
from polyak_exp.core.problem import Problem

Power = Annotated[int, Gt(0), Le(50)]


class Radial(NamedTuple):
    truth: Vector
    noise: float
    p: int
    q: int


class Powers(NamedTuple):
    truth: Vector
    powers: Vector


@compiled
def radial_kernel(table: int, point: int, slope: int) -> float:
    data = borrow(table, Radial)
    theta, gradient = vector_at(point, data.truth.size), vector_at(slope, data.truth.size)
    square = 0.0
    for index in range(theta.size):
        square += (theta[index] - data.truth[index]) * (theta[index] - data.truth[index])
    signal, noise = square ** (data.p - 1), data.noise * square ** (data.q - 1)
    for index in range(theta.size):
        gradient[index] = (signal - noise) * (theta[index] - data.truth[index])
    return square * (signal / (2 * data.p) - noise / (2 * data.q))


@compiled
def powers_kernel(table: int, point: int, slope: int) -> float:
    data = borrow(table, Powers)
    theta, gradient = vector_at(point, data.truth.size), vector_at(slope, data.truth.size)
    loss = 0.0
    for index in range(theta.size):
        offset = theta[index] - data.truth[index]
        lower = abs(offset) ** (data.powers[index] - 1)
        gradient[index] = math.copysign(data.powers[index] * lower, offset)
        loss += lower * abs(offset)
    return loss


class Example(Family):
    """A loss in closed form, which cannot take a data file."""

    def provides(self) -> set[str]:
        return super().provides() | {"lower_bound", "closed_form", "population"}

    def memory(self, n: int, dimension: int, given: bool) -> float:
        return 0.0


@dataclass
class Polynomial(Example):
    """Section 2.1's example: r^2p/(2p) − ω·√(d/n)·r^2q/(2q), with r = ‖θ − θ*‖ and ω ~ N(0, 1)."""

    p: Power = 2
    q: Power = 1

    def __post_init__(self) -> None:
        if self.p <= self.q:
            raise ValueError("p must be greater than q")

    def sample(self, rng: np.random.Generator, n: int, theta_star: Vector) -> tuple[float, float]:
        return rng.standard_normal(), math.sqrt(theta_star.size / n)

    def problem(self, data: tuple[float, float], centre: Vector) -> Problem:
        omega, scale = data
        power = 1 / (2 * (self.p - self.q))
        solution = centre.copy()
        solution[0] += max(omega * scale, 0.0) ** power
        # The minimum for a noise one standard deviation larger, so that the bound does not give f* away.
        bound = ((abs(omega) + 1) * scale) ** (2 * self.p * power) * (1 / self.p - 1 / self.q) / 2
        fields = Radial(centre, omega * scale, self.p, self.q)
        return Problem.from_kernel(radial_kernel, fields, centre.size, lower_bound=bound, solution=solution)

    def population(self, centre: Vector) -> Problem:
        return self.problem((0.0, 0.0), centre)


@dataclass
class PowerSum(Example):
    """Appendix C's example: Σ |θᵢ − θ*ᵢ|^powersᵢ. It has no noise, so n plays no part."""

    powers: Annotated[tuple[Annotated[float, Gt(1), Le(100)], ...], MinLen(1)] = (2.0, 4.0)

    def default_theta_star(self) -> list[float]:
        return [0.0] * len(self.powers)

    def sample(self, rng: np.random.Generator, n: int, theta_star: Vector) -> None:
        return None

    def problem(self, data: None, centre: Vector) -> Problem:
        if centre.shape != (len(self.powers),):
            raise ValueError(f"power_sum has {len(self.powers)} parameters")
        fields = Powers(centre, np.array(self.powers, np.float64))
        return Problem.from_kernel(powers_kernel, fields, centre.size, lower_bound=0.0, solution=centre)

    def provides(self) -> set[str]:
        return super().provides() | {"noiseless"}
