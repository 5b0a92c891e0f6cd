"""A sweep: find which runs are missing, run them, and write the tables."""

import contextlib
import dataclasses
import functools
import gc
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyak_exp.config.components import Component
from polyak_exp.config.grids import Size
from polyak_exp.config.plan import Plan
from polyak_exp.config.scenario import Scenario
from polyak_exp.core.method import forget_users_loops
from polyak_exp.core.metric import SECONDS
from polyak_exp.experiment.points import Point, Rows
from polyak_exp.experiment.preflight import check_scenarios
from polyak_exp.experiment.tabulate import write_tables
from polyak_exp.experiment.tasks import READ, TRACED, Task, Workload
from polyak_exp.experiment.tuning import warnings_of
from polyak_exp.experiment.versions import engine
from polyak_exp.experiment.workers.cluster import run_on_cluster
from polyak_exp.experiment.workers.memory import affordable_jobs, return_freed_memory
from polyak_exp.experiment.workers.pool import run_locally
from polyak_exp.plugins import fingerprints, importer, stamps
from polyak_exp.plugins.reads import Reads
from polyak_exp.results import folder as files
from polyak_exp.results.store import Outcome, Store, open_store

LOG_SECONDS = 60  # between progress lines, where standard error is not a terminal
LOG_LINE = "{desc}: {n:,} of {total:,} runs, about {remaining} left\n"


class Forecast(NamedTuple):
    """What a sweep would do."""

    plan: Plan
    folder: Path
    missing: int
    jobs: int

    def __str__(self) -> str:
        plan = self.plan
        points = sum(len(setting.sizes) for setting in plan.settings)
        shape = f"{points:,} grid points, {len(plan.seeds):,} seeds; {', '.join(plan.labels)}"
        workers = f"{self.jobs} workers" if self.jobs else "the cluster"
        title = f"{plan.name}: {plan.runs:,} runs ({shape})" + (
            f" and {plan.trials:,} tuning trials" if plan.tuning else ""
        )
        return f"{title}\n  {self.missing:,} to compute on {workers}, into {self.folder}"


def _tasks(points: list[Point], seeds: list[int], stored: Rows) -> list[Task]:
    groups: dict[tuple[str, Size], dict[str, None]] = defaultdict(dict)
    for point in points:
        groups[point.arm.setting.scenario.key, point.n].update(dict.fromkeys(point.keys))
    # Seed by seed, so that the time estimate is sound after the first; largest first, so that the end is short.
    order = sorted(groups, key=lambda group: -group[1] if isinstance(group[1], int) else 0)
    wanted = [(scenario, n, str(n), tuple(groups[scenario, n])) for scenario, n in order]
    return [
        Task(scenario, n, seed, missing)
        for seed in seeds
        for scenario, n, size, keys in wanted
        if (missing := tuple(key for key in keys if (key, size, seed) not in stored) if stored else keys)
    ]


def _count(tasks: list[Task]) -> int:
    return sum(len(task.runs) for task in tasks)


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Rows hold no cycles, and the collector would spend a quarter of the time on looking for some."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Sweep:
    """Building one makes every check that can refuse it, and writes nothing."""

    def __init__(self, plan: Plan, folder: Path, jobs: int | None, local: bool) -> None:
        self.plan, self.folder = plan, folder
        files.require_ours(folder)
        if any(setting.scenario.data and setting.scenario.data.size for setting in plan.settings):
            return_freed_memory()
        self.jobs = affordable_jobs(plan, jobs) if local else 0
        reads = Reads(file for file, _ in plan.sources.files.values())
        # The user's code can keep what it reads during the checks.
        built_in = all(setting.scenario.built_in for setting in plan.settings)
        with importer.importable(plan.sources), contextlib.nullcontext() if built_in else reads.watching():
            check_scenarios(plan)
        self._work = Workload({}, {}, plan.trace, reads=reads, timing=plan.timing)
        self._descriptions: dict[str, Any] = {}
        self._points: list[Point] = []
        for arm in plan.arms:
            keys = [self._enter(arm.setting.scenario, candidate.method) for candidate in arm.candidates]
            self._points += [Point(arm, n, keys) for n in arm.setting.sizes]
        self._tuned = [point for point in self._points if point.arm.is_tuned]

    def _enter(self, scenario: Scenario, method: Component) -> str:
        """The hash that these runs are filed under."""
        key = fingerprints.digest(engine(), scenario.key, method.identity)
        self._work.scenarios[scenario.key], self._work.optimizers[key] = scenario, method
        self._descriptions[key] = {"optimizer": [method.name, *method.identity[1:]], **scenario.description}
        return key

    @_uncollected()
    def _reusable(self, store: Store, trace: bool | str) -> Rows:
        """The stored runs that have what is asked for, and whose files are as they read them."""
        current = functools.cache(stamps.take)

        def holds(row: dict[str, Any]) -> bool:
            if trace and row.get(TRACED) != trace:  # the stored trace is of another kind, or run
                return False
            return all(stamp != stamps.NEVER and stamp == current(key) for key, stamp in row.get(READ, {}).items())

        rows = store.rows(self._descriptions, bool(trace))
        if self.plan.timing:
            rows = {run: row for run, row in rows.items() if SECONDS.name in row}
        return {run: row for run, row in rows.items() if (READ not in row and not trace) or holds(row)}

    def forecast(self, fresh: bool) -> Forecast:
        plan, trials = self.plan, Rows()
        with open_store(self.folder, write=False) as store:
            rows = {} if fresh else self._reusable(store, plan.trace)
            if plan.tuning and not fresh:
                trials = self._reusable(store, False)
        seeds = plan.tuning.seeds if plan.tuning else []
        # Until its trials have run, nobody knows which runs a point will need.
        open_points = [point for point in self._tuned if _tasks([point], seeds, trials)]
        waiting = set(map(id, open_points))
        known = [point for point in self._points if id(point) not in waiting]
        tasks = _tasks(open_points, seeds, trials) + _tasks(self._decided(known, trials), plan.seeds, rows)
        return Forecast(plan, self.folder, _count(tasks) + len(open_points) * len(plan.seeds), self.jobs)

    def _decided(self, points: list[Point], trials: Rows) -> list[Point]:
        tuning = self.plan.tuning
        return [point.decided(trials, tuning) if tuning and point.arm.is_tuned else point for point in points]

    def _compute(
        self, tasks: list[Task], trace: bool | str, store: Store, rows: Rows, client: Any, progress: bool
    ) -> None:
        from tqdm import tqdm

        total, work = _count(tasks), dataclasses.replace(self._work, trace=trace, cancel=np.zeros(1))
        goal, live = len(rows) + total, sys.stderr.isatty() or "ipykernel" in sys.modules
        pause = 0.2 if live else LOG_SECONDS
        with tqdm(
            total=total,
            desc=self.plan.name,
            unit="run",
            smoothing=0,
            miniters=0,
            mininterval=pause,
            maxinterval=pause,
            delay=pause,
            leave=False,
            bar_format=None if live else LOG_LINE,
            disable=not progress,
        ) as bar:

            def keep(outcomes: list[Outcome]) -> int:
                store.add(outcomes)
                before = len(rows)
                rows.update((outcome.run, outcome.row) for outcome in outcomes)
                bar.update(len(rows) - before)
                return goal - len(rows)

            forget_users_loops()
            self._work.reads.begin(self.plan.sources)
            if client is None:
                run_locally(work, tasks, self.jobs, self.plan.sources, keep)
            else:
                run_on_cluster(work, tasks, client, self.plan.sources, keep)

    def run(self, fresh: bool, client: Any, say: Callable[[str], object] | None) -> None:
        """Complete the sweep and write its tables. The caller holds the folder's lock."""
        plan, started, computed = self.plan, time.perf_counter(), 0

        def complete(points: list[Point], seeds: list[int], trace: bool | str, what: str) -> Rows:
            nonlocal computed
            rows = self._reusable(store, trace)
            tasks = _tasks(points, seeds, rows)
            computed += _count(tasks)
            if say:
                say(f"{plan.name}: {what}, {_count(tasks):,} to compute")
            if tasks:
                self._compute(tasks, trace, store, rows, client, progress=say is not None)
            return rows

        with open_store(self.folder) as store, importer.importable(plan.sources):
            files.write_text(self.folder / files.UNFINISHED, "Run the same command again to finish this sweep.\n")
            if fresh:
                store.clear()
            store.describe(self._descriptions)
            points = self._points
            if plan.tuning:
                trials = complete(self._tuned, plan.tuning.seeds, False, f"{plan.trials:,} tuning trials")
                points = self._decided(points, trials)
            rows = complete(points, plan.seeds, plan.trace, f"{plan.runs:,} runs")
            facts = {
                "runs": plan.runs,
                "computed_runs": computed,
                "wall_time": round(time.perf_counter() - started, 3),
                "notes": warnings_of([point.contest for point in points if point.contest]),
            }
            with _uncollected():
                entries = [entry for point in points for entry in point.entries(plan.seeds, rows)]
                tried = [entry for point in points for entry in point.trials()]
                write_tables(self.folder, plan, entries, tried, store, facts)
                del entries, rows
        (self.folder / files.UNFINISHED).unlink()
