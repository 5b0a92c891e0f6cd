"""Running the user's code in a worker process, so that a run which ends that process costs only its own row."""

import contextlib
import importlib
import marshal
import signal
import sys
import threading
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np

from polyak_exp.compiled.jit import Vector
from polyak_exp.config.scenario import Scenario
from polyak_exp.errors import PolyakError
from polyak_exp.experiment.tasks import Task, Workload
from polyak_exp.experiment.trial import Cancelled, Trial
from polyak_exp.experiment.workers.launcher import Process
from polyak_exp.experiment.workers.serving import INTERVAL, News, Server
from polyak_exp.experiment.workers.shipping import pack
from polyak_exp.experiment.workers.startup import CAN_FORK, start_launcher
from polyak_exp.experiment.workers.surroundings import Surroundings
from polyak_exp.plugins.loading import Sources
from polyak_exp.plugins.precision import precisions
from polyak_exp.results.store import Outcome

THREADED_LIBRARIES = ("jax", "torch", "tensorflow")  # a fork of a process that has used one can deadlock
PATIENCE = 10  # seconds to wait for a dead worker's exit code
Emit = Callable[[Outcome], object]
_packing = threading.Lock()


class Died(Exception):
    """A worker process ended. The text says how."""


class NotLoaded(PolyakError):
    """No worker process can take this work."""


def _cause(code: int | None) -> str:
    if code is None:
        return "the run's process was lost"
    if code >= 0:
        return f"the run ended its process with exit code {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    if name == "SIGKILL":
        return "the run's process was killed by SIGKILL, as happens when memory runs out"
    return f"the run ended its process with {name} ({signal.strsignal(-code)})"


def _without(batch: list[Task], count: int) -> list[Task]:
    """What is left of a batch after its first runs."""
    for index, task in enumerate(batch):
        if count < len(task.runs):
            return [task._replace(runs=task.runs[count:]), *batch[index + 1 :]]
        count -= len(task.runs)
    return []


def _size(work: Workload, task: Task) -> Any:
    return Trial(work.scenarios[task.scenario], task.n, task.seed, work.cancel).size


def parcel_of(work: Workload, sources: Sources) -> bytes:
    """`pack`, with the file names that error messages quote. cloudpickle would blank them."""
    from cloudpickle import Pickler

    with _packing:
        table = Pickler.dispatch_table
        Pickler.dispatch_table = ChainMap({CodeType: lambda code: (marshal.loads, (marshal.dumps(code),))}, table)
        try:
            return pack(work, sources)
        finally:
            Pickler.dispatch_table = table


@dataclass
class Cargo:
    """Work on its way to worker processes: as a parcel if it has one, and else in a fork of this process."""

    parcel: bytes | None
    work: Workload | None = None
    precisions: dict[str, Any] = field(default_factory=precisions)

    @classmethod
    def of(cls, work: Workload, sources: Sources) -> "Cargo":
        if CAN_FORK:
            start_launcher()
            for library in ("pandas", "scipy.special"):  # the results need them, and the launcher is loading meanwhile
                importlib.import_module(library)
        try:
            return cls(parcel_of(work, sources), work)
        except Exception:  # an object that cannot be pickled may raise anything
            return cls(None, work)


class Worker:
    """A worker process, started when it is needed and replaced when it dies. One thread uses it at a time."""

    def __init__(self, cargo: Cargo, cancel: Vector) -> None:
        self._cargo, self._cancel = cargo, cancel
        self._process: Process | None = None
        self._promptly = False  # whether each run is reported as it ends, which is slower but shows who died

    def close(self, patience: float = INTERVAL) -> int | None:
        process, self._process = self._process, None
        return process.end(patience) if process else None

    def _call(self, function: Callable[..., Any], *arguments: Any, emit: Emit = id) -> Any:
        assert self._process
        connection = self._process.connection
        with contextlib.suppress(OSError):  # a worker that has died is noticed below
            connection.send((function, arguments))
        while not self._cancel[0]:
            if not connection.poll(INTERVAL / 2):
                continue
            try:
                outcomes, news, value = connection.recv()
            except (EOFError, OSError):
                raise Died(_cause(self.close(PATIENCE))) from None
            for outcome in outcomes:
                emit(outcome)
            match news:
                case News.PRINTED:
                    print(value[1], end="", file=getattr(sys, value[0]), flush=True)
                case News.RETURNED:
                    return value
                case News.RAISED:
                    raise value
                case News.LEAVING:
                    self.close()
                    raise Died(value)
        raise Cancelled

    def start(self) -> None:
        if self._process:
            return
        cargo, reason = self._cargo, "it cannot be pickled"
        if not CAN_FORK:
            raise NotLoaded("plug-ins on a cluster need workers that run Linux or macOS")
        if cargo.parcel:
            for _ in range(2):  # the first may be killed from outside
                self._process = Process(None)
                try:
                    return self._call(Server.load, cargo.parcel, Surroundings.here(), cargo.precisions)
                except (Died, PolyakError) as error:
                    self.close()
                    reason = str(error)
        if cargo.work is None or any(name in sys.modules for name in THREADED_LIBRARIES):
            raise NotLoaded(f"a worker cannot load the work: {reason}")
        cargo.parcel = None
        self._process = Process(cargo.work)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(work, *arguments)` in the worker."""
        self.start()
        return self._call(Server.apply, function, *arguments)

    def perform(self, batch: list[Task], emit: Emit) -> None:
        """Emit every run. One is blamed for a death only if it then also ends a new process, as its first run."""
        count, suspected = 0, False

        def tally(outcome: Outcome) -> None:
            nonlocal count
            count += 1
            emit(outcome)

        while batch:
            self.start()
            count = 0
            try:
                return self._call(Server.perform, batch, self._promptly, emit=tally)
            except Died as death:
                if suspected and not count:
                    tally(self._failure(batch[0], str(death)))
                    suspected = False
                else:
                    suspected = True
                batch, self._promptly = _without(batch, count), True

    def _failure(self, task: Task, message: str) -> Outcome:
        row: dict[str, Any] = {"status": "error", "message": message}
        if task.n is None:  # only the data knows its size
            row["n"] = 0
            with contextlib.suppress(Died, PolyakError):
                row["n"] = self.apply(_size, task)
        return Outcome((task.runs[0], str(task.n), task.seed), row)


def _on_scenario(work: Workload, check: Callable[..., Any], *arguments: Any) -> Any:
    (scenario,) = work.scenarios.values()
    return check(scenario, *arguments)


def check_apart(check: Callable[..., Any], scenario: Scenario, sources: Sources, *arguments: Any) -> Any:
    """`check(case, *arguments)` in a worker. If that ends the process, the runs themselves will report it."""
    worker = Worker(Cargo.of(Workload({scenario.key: scenario}, {}, False), sources), np.zeros(1))
    try:
        return worker.apply(_on_scenario, check, *arguments)
    except Died:
        return None
    except NotLoaded:
        return check(scenario, *arguments)
    finally:
        worker.close()
