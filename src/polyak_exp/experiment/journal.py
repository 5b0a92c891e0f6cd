"""Reading a run's journal in bulk: the thinned trace, and the theorems at every iteration."""

import math
from typing import Any

import numpy as np

from polyak_exp.compiled.jit import Matrix, Vector, address
from polyak_exp.core.bound import Bound, Constants
from polyak_exp.core.state import JOURNAL_ROWS, NEVER, State

# A thinned trace keeps the first iteration at or after each of these: all up to 1,000, then 100 a decade.
MARKS = np.concatenate([np.arange(1000.0), np.round(np.logspace(3, 18, 1501))])
ROUNDING = 1e-9  # a bound is violated when passed by more than this share of max(1, |bound|)
BOUND_COLUMNS = ("checked", "violations", "iteration", "value", "limit")
Columns = dict[str, Vector]


class BoundCheck:
    """It keeps the first violation, or else the tightest iteration."""

    def __init__(self, bound: Bound, constants: Constants) -> None:
        self.bound, self._constants, self._tightest = bound, constants, -math.inf
        self.result: dict[str, Any] = dict.fromkeys(BOUND_COLUMNS) | {"checked": 0, "violations": 0}
        self.result |= constants.columns()

    def read(self, columns: Columns) -> None:
        bound, result = self.bound, self.result
        t, value = columns["iteration"], columns[bound.metric]
        if bound.unless or t[0] < 1:
            covered = (t >= 1) & (columns[bound.unless] == 0 if bound.unless else True)
            t, value = t[covered], value[covered]
        if not t.size:
            return
        limit = bound.limit(self._constants, t)
        unit = np.minimum(np.maximum(np.abs(limit), 1e-300 if bound.relative else 1), 1e300)
        excess = (limit - value if bound.lower else value - limit) / unit
        index, violations = excess.argmax(), 0
        if not excess[index] <= ROUNDING:  # NaN is the greatest, and counts against the bound
            violated = ~(excess <= ROUNDING)
            index, violations = violated.argmax(), int(violated.sum())
        if not result["violations"] and not excess[index] < self._tightest:
            self._tightest = excess[index]
            there = limit[index] if isinstance(limit, np.ndarray) and limit.ndim else limit
            result |= {"iteration": int(t[index]), "value": float(value[index]), "limit": float(there)}
        result["checked"] += t.size
        result["violations"] += violations


class Journal:
    """`sources` has the address of each metric that compiled code is to write down."""

    def __init__(self, state: State, sources: dict[str, int], trace: bool | str, checks: list[BoundCheck]) -> None:
        self._state, self._trace, self._checks = state, trace, checks
        self._names, self._sources = ["iteration", *sources], np.array([*sources.values()], np.int64)
        self._rows = np.empty((JOURNAL_ROWS, len(self._names)))
        self._kept: list[Matrix] = []
        self._last = self._rows[:0]  # the latest row, if thinning has left it out
        self._mark = 0
        self._notes: dict[int, dict[str, float]] = {}  # by iteration, the values that come from Python
        self._unread: list[int] = []  # the noted iterations that thinning has yet to see
        state.journal, state.journal_sources = address(self._rows), address(self._sources)
        state.journal_width, state.traces, state.measures_all = len(sources), bool(trace), trace == "all"

    def next_recorded(self, iteration: int) -> int:
        if self._trace == "all" or iteration < 1000:
            return iteration + 1
        place = np.searchsorted(MARKS, iteration, side="right")
        return int(MARKS[place]) if place < MARKS.size else NEVER

    def note(self, iteration: int, values: dict[str, float]) -> None:
        if iteration not in self._notes:
            self._unread.append(iteration)
        self._notes.setdefault(iteration, {}).update(values)

    def flush(self) -> None:
        rows, self._state.journal_rows = self._rows[: self._state.journal_rows], 0
        if not len(rows):
            return
        with np.errstate(all="ignore"):
            for check in self._checks:
                check.read(dict(zip(self._names, rows.T, strict=True)))
        if self._trace == "all":
            self._kept.append(rows.copy())
        elif self._trace:
            steps = rows[:, 0]
            passed = int(MARKS.searchsorted(steps[-1], side="right"))
            kept = list(dict.fromkeys(steps.searchsorted(MARKS[self._mark : passed]).tolist()))
            self._kept.append(rows[kept])
            self._mark, self._last = passed, rows[:0] if len(rows) - 1 in kept[-1:] else rows[-1:].copy()
            if self._unread:
                for iteration in set(self._unread).intersection(np.delete(steps, [*kept, -1]).tolist()):
                    del self._notes[iteration]
            self._unread.clear()

    def finish(self) -> Columns:
        """The trace, which always ends with the last iteration."""
        self.flush()
        rows = np.concatenate([*self._kept, self._last])
        columns = dict(zip(self._names, rows.T, strict=True))
        notes = [self._notes.get(iteration, {}) for iteration in rows[:, 0].astype(int).tolist()] if self._notes else []
        for name in dict.fromkeys(name for note in notes for name in note):
            if name in columns:
                raise ValueError(f"'{name}' is already a metric of this model, so it cannot be recorded")
            columns[name] = np.array([note.get(name, math.nan) for note in notes])
        return columns
