"""The population lemmas of Ren et al. (arXiv 2110.07810), on their example r^2p/(2p), whose constants are known."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from polyak_exp.core.bound import Bound, Circumstances
from polyak_exp.core.family import Family
from polyak_exp.models.analytic import Polynomial


def applies_to(family: Family, sampled: bool) -> bool:
    return isinstance(family, Polynomial) and not sampled


class Constants(NamedTuple):
    alpha: float  # 2p − 2
    eta: float
    start_radius: float
    method: str = ""

    @classmethod
    def of(cls, run: Circumstances) -> Self:
        assert isinstance(run.family, Polynomial)
        return cls(2.0 * run.family.p - 2, run.options.get("step", float("nan")), run.start_radius, run.method)

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        return cls(row["alpha"], row["eta"], row["start_radius"])

    def columns(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "eta": self.eta}

    def burn_in(self, slow_start: bool) -> None:
        return None

    @property
    def kappa(self) -> float:
        """Lemma 1's factor, with c₁ = α + 1 and c₂^(α+2) = (α + 2)^(α+1)."""
        return (1 - 1 / (2 * (self.alpha + 1) * (self.alpha + 2))) ** 0.5


BOUNDS = {
    "polyak_lemma_1": Bound(
        Constants,
        "r ≤ κ^t·r₀, with κ² = 1 − 1/(2(α + 1)(α + 2))",
        lambda constants: constants.method == "polyak",
        "radius",
        lambda constants, t: constants.kappa**t * constants.start_radius,
        relative=True,
    ),
    # The lemma leaves its constant open. Each step raises r^−α by at least αη, as long as it does not pass θ*.
    "polyak_lemma_4": Bound(
        Constants,
        "for η·r₀^α ≤ 1, r ≤ (αηt)^(−1/α)",
        lambda constants: constants.method == "gd" and constants.eta * constants.start_radius**constants.alpha <= 1,
        "radius",
        lambda constants, t: 1 / (constants.alpha * constants.eta * t) ** (1 / constants.alpha),
        relative=True,
    ),
}
