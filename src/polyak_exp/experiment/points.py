"""One optimizer at one grid point: the hashes of its runs, and its lines in the tables."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from polyak_exp.config.grids import Size
from polyak_exp.config.plan import Arm, Tuning
from polyak_exp.experiment.runner import judged
from polyak_exp.experiment.tabulate import Entry
from polyak_exp.experiment.tuning import NO_WINNER, Contest
from polyak_exp.results.store import RunId

Rows = dict[RunId, dict[str, Any]]
_NO_RUN: RunId = ("", "", 0)


class Point(NamedTuple):
    arm: Arm
    n: Size
    keys: list[str]  # one for each candidate; once it is decided, the winner's alone, if there is one
    contest: Contest | None = None

    def decided(self, trials: Rows, tuning: Tuning) -> "Point":
        scenario = self.arm.setting.scenario
        rows = [[judged(trials[key, str(self.n), seed], scenario) for seed in tuning.seeds] for key in self.keys]
        contest = Contest(self.arm, rows, tuning)
        return self._replace(keys=[] if contest.winner is None else [self.keys[contest.winner]], contest=contest)

    def _entries(self, seeds: list[int], runs: list[RunId], rows: Iterable[dict[str, Any]]) -> list[Entry]:
        label, swept, losses = self.arm.label, self.arm.swept, self.arm.setting.scenario.losses_at(self.n, seeds)
        entries = []
        for seed, run, row, loss in zip(seeds, runs, rows, losses, strict=True):
            n = row["n"] if self.n is None else self.n
            keys = label, float(n) if isinstance(n, int) and n >= 2**63 else n, seed, *swept
            entries.append(Entry(keys, run, row, loss))
        return entries

    def entries(self, seeds: list[int], rows: Rows) -> list[Entry]:
        """For runs.csv."""
        contest, size, scenario = self.contest, str(self.n), self.arm.setting.scenario
        if contest and contest.winner is None:
            row = {"status": "error", "message": NO_WINNER, "n": contest.rows[0][0].get("n")}
            return self._entries(seeds, [_NO_RUN] * len(seeds), [row] * len(seeds))
        runs = [(self.keys[0], size, seed) for seed in seeds]
        found = [judged(rows[run], scenario) for run in runs]
        if contest and contest.winner is not None:
            found = [row | self.arm.candidates[contest.winner].values for row in found]
        return self._entries(seeds, runs, found)

    def trials(self) -> list[Entry]:
        """For tuning.csv."""
        trials = list(self.contest.trials()) if self.contest else []
        return self._entries([seed for seed, _ in trials], [_NO_RUN] * len(trials), (row for _, row in trials))
