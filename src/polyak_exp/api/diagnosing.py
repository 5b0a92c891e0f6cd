"""A model's exponents, and the rates that they predict."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from polyak_exp.analysis.curves import group_text
from polyak_exp.analysis.exponents import Exponents, estimate, explain
from polyak_exp.api.fitted import write_frame
from polyak_exp.config import loader
from polyak_exp.config.loader import Config
from polyak_exp.errors import InputError
from polyak_exp.experiment.probe import probe
from polyak_exp.inputs.sections import at
from polyak_exp.plugins import loading as plugins
from polyak_exp.results.folder import locked, require_ours

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from polyak_exp.plotting.figures import Style


class Diagnosis:
    """The exponents of each model and θ* in a config."""

    def __init__(self, name: str, estimates: list[Exponents]) -> None:
        self.name, self.estimates = name, estimates

    @property
    def table(self) -> pd.DataFrame:
        """`fixed_step_slope` is 0 for logarithmic growth. The slopes are NaN where the theorem predicts nothing."""
        names = ("label", "alpha", "gamma", "radius_slope", "fixed_step_slope")
        rows = [
            {name: getattr(item, name) for name in names} | {"notes": " ".join(item.notes)} for item in self.estimates
        ]
        return pd.DataFrame(rows)

    def __str__(self) -> str:
        return "\n\n".join(map(explain, self.estimates))

    def figure(self, style: "Style" = None) -> "Figure":
        from polyak_exp.plotting.diagnosis import growth_views
        from polyak_exp.plotting.figures import compose, styled

        with styled(style):
            return compose([view for item in self.estimates for view in growth_views(item)], columns=2)

    def write(self, folder: Path, plot: bool = True, style: "Style" = None) -> None:
        """Write diagnosis.csv and the figure."""
        require_ours(folder)
        with locked(folder):
            write_frame(folder / "diagnosis.csv", self.table)
            if plot:
                from polyak_exp.plotting.figures import save, styled

                with styled(style):
                    save(self.figure(style), folder / "diagnosis")


def diagnose(
    config: Config, *, overrides: Mapping[str, Any] | None = None, n: int = 20_000, seeds: int = 32
) -> Diagnosis:
    """Estimate α and γ of a config's model from `seeds` data sets of size `n`."""
    if not (2 <= n <= 10**8 and 4 <= seeds <= 10**4):
        raise InputError("diagnose needs --n from 2 to 1e8 and --seeds from 4 to 1e4")
    plan, estimates = loader.load(config, overrides), {}
    for setting in plan.settings:
        scenario = setting.scenario
        if (key := repr([scenario.description[part] for part in ("model", "theta_star", "data")])) not in estimates:
            swept = {
                name: value for name, value in setting.swept.items() if name.startswith(("model", "theta_star", "data"))
            }
            with at(plan.origin), plugins.importable(plan.sources):
                estimates[key] = estimate(group_text(swept) or plan.title, probe(scenario, n, seeds))
    return Diagnosis(plan.name, list(estimates.values()))
