"""Separable data sets. A generator takes `rng` if it is random, `n` if it has a sample size, and its options."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from polyak_exp.core.options import Fraction
from polyak_exp.core.rows import Examples

Depth = Annotated[int, Ge(1), Le(800)]  # 2^depth copies must leave room in a float for the smallest weight


def _positive(rows: Any, counts: Any = 1.0, scale: float = 1.0) -> Examples:
    features = np.array(rows, np.float64)
    return Examples(features, np.ones(len(features)), counts * np.ones(len(features)), scale)


def _compact(generator: Any) -> Any:
    """Mark one that stores repeated rows once, so that n costs nothing."""
    generator.compact = True
    return generator


def random_separable(
    rng: np.random.Generator, n: int, margin: Fraction = 0.1, dimension: Annotated[int, Ge(1), Le(10**6)] = 2
) -> Examples:
    """n points in the unit ball with random labels, at least `margin` from a random hyperplane through 0."""
    normal = rng.standard_normal(dimension)
    normal /= np.linalg.norm(normal)
    points = rng.standard_normal((n, dimension))
    points *= (rng.random(n) ** (1 / dimension) / np.sqrt(np.einsum("ij,ij->i", points, points)))[:, None]
    # Push each uniform point out of the slab, and shrink the rest of it to stay in the ball.
    before = points @ normal
    labels = np.copysign(1.0, before)
    after = labels * margin + (1 - margin) * before
    shrink = np.sqrt((1 - after**2) / np.maximum(1 - before**2, 1e-300))
    points *= shrink[:, None]
    points += np.outer(after - shrink * before, normal)
    return Examples(points, labels, np.ones(n))


@_compact
def lopsided(n: int, margin: Fraction = 0.1) -> Examples:
    """n − 1 copies of (γ, r) and one (γ, −r), where r = √(1 − γ²)."""
    side = math.sqrt(1 - margin**2)
    return _positive([[margin, side], [margin, -side]], np.array([float(n - 1), 1.0]))


def two_point(margin: Fraction = 0.1, tilt: Annotated[float, Ge(0), Le(1)] = 0.5) -> Examples:
    """(γ, r) and (γ, −tilt·r). Theorem 2.2 prints tilt 1."""
    side = math.sqrt(1 - margin**2)
    return _positive([[margin, side], [margin, -tilt * side]])


def halving_chain(depth: Depth = 8) -> Examples:
    """Theorem 3.2's hard data: 2^(k−j) copies of (2eⱼ − eⱼ₊₁)/√5 for j = 1..k, and one eₖ₊₁/√5."""
    rows = 2 * np.eye(depth + 1) - np.eye(depth + 1, k=1)
    rows[-1, -1] = 1
    return _positive(rows, np.append(np.ldexp(1.0, np.arange(depth - 1, -1, -1)), 1.0), 1 / math.sqrt(5))


def difference_chain(depth: Depth = 8) -> Examples:
    """Theorem C.1's hard data: (eⱼ₊₁ − eⱼ)/√2 for j = 1..k."""
    return _positive(np.eye(depth, depth + 1, k=1) - np.eye(depth, depth + 1), scale=1 / math.sqrt(2))


def basis(depth: Annotated[int, Ge(1), Le(4000)] = 8) -> Examples:
    """Theorem 3.4's hard data: the k unit vectors."""
    return _positive(np.eye(depth))


GENERATORS: dict[str, Callable[..., Examples]] = {
    function.__name__: function
    for function in (random_separable, lopsided, two_point, halving_chain, difference_chain, basis)
}
