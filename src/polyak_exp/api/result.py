"""A finished experiment: its tables, verdicts and figure."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from polyak_exp.analysis.conclusions import Conclusions, summarize
from polyak_exp.api.fitted import Fitted, write_frame
from polyak_exp.errors import InputError
from polyak_exp.results.folder import claim
from polyak_exp.results.layout import ANALYSES, DERIVED, TUNING_FIGURES
from polyak_exp.results.tables import ResultTables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from polyak_exp.plotting.figures import Style


class Result(Fitted):
    """Open a results folder. It is refitted from its CSVs, with no simulation and none of the config's code."""

    def __init__(self, folder: str | Path) -> None:
        saved = ResultTables(Path(folder))
        self.folder, self.name, self.title, self.manifest = saved.folder, saved.name, saved.title, saved.manifest
        self.runs: pd.DataFrame = saved.runs
        self.traces: pd.DataFrame | None = saved.traces
        self.bounds: pd.DataFrame | None = saved.bounds
        self.tuning: pd.DataFrame | None = saved.tuning
        self.notes: list[str] = saved.manifest.get("notes", [])  # such as a tuned value at the edge of its grid
        self.conclusions = Conclusions(saved)
        self.findings = self.conclusions.findings

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        return summarize(self.conclusions.saved)

    @property
    def errors(self) -> pd.DataFrame:
        """The runs that raised an error."""
        return self.runs[self.runs["status"] == "error"]

    @property
    def passed(self) -> bool:
        """Whether something was predicted, all of it passed or was allowed to stay open, and no run raised an error."""
        judged = [finding for finding in self.findings if finding.verdict]
        return bool(judged) and all(finding.accepted for finding in judged) and self.errors.empty

    def figure(self, style: "Style" = None) -> "Figure":
        """A new Matplotlib figure, which pyplot does not manage."""
        from polyak_exp.plotting.figures import compose, styled, views

        with styled(style):
            return compose(views(self.conclusions), self.title)

    def tuning_figure(self, style: "Style" = None) -> "Figure":
        """How each tuned optimizer fared with each value of its options."""
        from polyak_exp.plotting.figures import compose, styled
        from polyak_exp.plotting.tuning import sensitivities

        if self.tuning is None:
            raise InputError(f"{self.folder}: nothing was tuned")
        with styled(style):
            return compose(sensitivities(self.conclusions.saved), f"{self.title}: tuning")

    def write(self, plot: bool = True, style: "Style" = None) -> None:
        """Write the summary, the fits and the figure into the folder."""
        drawn = DERIVED if self.tuning is None else (*DERIVED, *TUNING_FIGURES)
        claim([self.folder / name for name in (drawn if plot else ANALYSES)])
        write_frame(self.folder / "summary.csv", self.summary)
        self._write_fits(self.folder)
        if plot:
            self.save_figure(self.folder / "figure", style)
        if plot and self.tuning is not None:
            from polyak_exp.plotting.figures import save, styled

            with styled(style):
                save(self.tuning_figure(style), self.folder / "tuning")

    def __repr__(self) -> str:
        return f"<Result {self.name}: {len(self.runs):,} runs in {self.folder}>"
