"""One row of fits.csv."""

import math
from dataclasses import astuple, dataclass, fields

import pandas as pd

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"


@dataclass
class Finding:
    optimizer: str
    metric: str
    against: str
    # For the kind "rate", the factor by which the metric changes per unit of the axis. For a limit on a statistic or a
    # ratio, its value at the point that comes nearest to breaking it.
    slope: float = math.nan
    low: float = math.nan
    high: float = math.nan
    expected: float | str = ""
    verdict: str = ""  # empty where nothing was predicted
    kind: str = "slope"
    group: str = ""
    tolerance: float = math.nan
    points: int = 0
    seeds: int = 0
    runs: int = 0
    unfinished: int = 0
    expected_to_fail: bool = False
    reason: str = ""
    claim: str = ""
    power: float = math.nan  # for a kind of growth, the exponent λ of the fit a + b·(x^λ − 1)/λ
    power_low: float = math.nan
    power_high: float = math.nan
    allow: str = ""
    excludes: str = ""  # in words, what a pass of a kind of growth rules out

    @property
    def accepted(self) -> bool:
        """Whether `check` lets it through."""
        return self.verdict in ("", PASS, self.allow)

    @property
    def is_extreme_rate(self) -> bool:
        """Too far from 1 for three decimals, as a factor per second can be."""
        return self.kind == "rate" and (self.slope < 0.01 or self.slope > 1000)

    @property
    def key(self) -> tuple[str, ...]:
        return self.optimizer, self.metric, self.against, self.kind, self.group

    def decide(self, holds: bool, reason: str = "") -> None:
        """Record a definite answer. A claim that is expected to fail passes when it does."""
        self.verdict = PASS if holds != self.expected_to_fail else FAIL
        prefix = ("expected to fail, but it holds" if holds else "fails as expected") if self.expected_to_fail else ""
        self.reason = ": ".join(filter(None, (prefix, reason)))

    def leave_open(self, reason: str) -> None:
        self.verdict, self.reason = INCONCLUSIVE, reason


COLUMNS = [field.name for field in fields(Finding)]


def findings_table(findings: list[Finding]) -> pd.DataFrame:
    """In an order that does not depend on the config's order of optimizers."""
    ordered = sorted(findings, key=lambda finding: finding.key[:3])
    return pd.DataFrame([astuple(finding) for finding in ordered], columns=COLUMNS)
