"""Local workers. Compiled runs release the GIL, so they use threads. Python-bound work gets processes."""

import collections
import contextlib
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from polyak_exp.config.plugins import Sources
from polyak_exp.experiment.instances import Cancelled
from polyak_exp.experiment.shipping import pack, unpack
from polyak_exp.experiment.tasks import Task, Work, worker_settings
from polyak_exp.results.store import Outcome

INTERVAL = 0.25  # seconds between saves, and about the length of a worker process's batch
CROWDED = 1500  # tasks a second at which even compiled runs mostly wait for the GIL
START_UP = 1.5  # seconds of remaining work that make a new process worth starting
Outcomes = collections.deque[Outcome]


def _drain(queue: collections.deque[Any], most: float = float("inf")) -> list[Any]:
    items: list[Any] = []
    with contextlib.suppress(IndexError):
        while len(items) < most:
            items.append(queue.popleft())
    return items


def _serve(connection: Any) -> None:
    """A worker process. Its messages are (finished runs, whether it wants more tasks)."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    finished, lock = Outcomes(), threading.Lock()

    def report(ready: bool) -> None:
        with lock:
            connection.send((_drain(finished), ready))

    def heartbeat() -> None:
        with contextlib.suppress(OSError):
            while True:
                time.sleep(INTERVAL)
                report(False)
        os._exit(1)  # the parent is gone, even if by SIGKILL

    threading.Thread(target=heartbeat, daemon=True).start()
    with contextlib.suppress(EOFError, OSError), worker_settings():
        work = unpack(connection.recv_bytes())
        while True:
            report(True)
            for task in connection.recv():
                work.perform(task, finished.append)
    os._exit(0)


class _Pool:
    """Each thread takes tasks from one queue, and either runs them or feeds them to its process."""

    def __init__(self, work: Work, tasks: list[Task], jobs: int, sources: Sources) -> None:
        self.jobs, self.threads, self.sources = jobs, jobs, sources
        self.work, self.tasks, self.finished = work, collections.deque(tasks), Outcomes()
        self.processes: list[Any] = []
        self.changed = threading.Event()
        self.failure: BaseException | None = None

    def run_here(self, number: int) -> None:
        try:
            while number < self.threads and not self.work.cancel[0] and (batch := _drain(self.tasks, 1)):
                self.work.perform(batch[0], self.finished.append)
        except Cancelled:
            pass
        except BaseException as error:
            self.failure = error
        self.changed.set()

    def feed(self, connection: Any, parcel: bytes) -> None:
        batch: list[Task] = []
        size, started = 1.0, 0.0
        try:
            with connection:
                connection.send_bytes(parcel)
                while True:
                    outcomes, ready = connection.recv()
                    self.finished.extend(outcomes)
                    if ready:
                        if batch:
                            size = min(4 * size, len(batch) * INTERVAL / (time.perf_counter() - started))
                        # Batches shrink towards the end, so that the workers finish together.
                        batch = _drain(self.tasks, max(1, min(size, len(self.tasks) / (2 * self.jobs))))
                        if not batch:
                            break
                        started = time.perf_counter()
                        connection.send(batch)
        except (EOFError, OSError):
            self.tasks.extend(batch)  # the process died; the others take over its tasks
        self.changed.set()

    def use_processes(self) -> None:
        """Replace all threads but one. That one works on, so a short sweep is over before the processes are up."""
        if self.threads > 1:
            self.threads = 1
            with contextlib.suppress(TypeError, pickle.PicklingError):  # what cannot be sent still runs here
                parcel = pack(self.work, self.sources)
                for _ in range(self.jobs - 1):
                    self._start_process(parcel)

    def _start_process(self, parcel: bytes) -> None:
        from loky.backend import get_context  # unlike multiprocessing, it does not rerun the user's script

        context = get_context("loky")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        process.start()
        theirs.close()
        self.processes.append(process)
        threading.Thread(target=self.feed, args=(ours, parcel), daemon=True).start()

    def start_thread(self, number: int) -> threading.Thread:
        thread = threading.Thread(target=self.run_here, args=(number,), daemon=True)
        thread.start()
        return thread


def run_locally(
    work: Work, tasks: list[Task], jobs: int, sources: Sources, keep: Callable[[list[Outcome]], int]
) -> None:
    """Run the tasks. `keep` takes finished runs, also on an interruption, and returns how many are still missing."""
    pool = _Pool(work, tasks, min(jobs, len(tasks)), sources)
    try:
        if not work.compiled:
            pool.use_processes()
        with worker_settings():
            threads = [pool.start_thread(number) for number in range(pool.threads)]
            waiting = len(tasks)
            while keep(_drain(pool.finished)):
                if pool.failure:
                    raise pool.failure
                if pool.tasks and not any(thread.is_alive() for thread in threads):
                    threads = [pool.start_thread(0)]
                pool.changed.wait(INTERVAL)
                pool.changed.clear()
                done, waiting = waiting - len(pool.tasks), len(pool.tasks)
                if done > CROWDED * INTERVAL and waiting * INTERVAL > done * START_UP:
                    pool.use_processes()
    except KeyboardInterrupt:
        work.cancel[0] = 1
        keep(_drain(pool.finished))
        raise
    finally:
        work.cancel[0] = 1
        for process in pool.processes:
            process.terminate()
            process.join()
