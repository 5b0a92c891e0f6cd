"""Running tasks on a Dask cluster. Plug-ins and data travel with the work, so the workers need no shared disk."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

from polyak_exp.config import fingerprints
from polyak_exp.config.plugins import Sources
from polyak_exp.errors import InputError, PolyakError, describe
from polyak_exp.experiment.instances import Cancelled
from polyak_exp.experiment.shipping import pack, unpack
from polyak_exp.experiment.tasks import Task, Work, worker_settings
from polyak_exp.experiment.versions import engine
from polyak_exp.results.store import Outcome

MAX_BATCHES = 1000  # enough to balance a large cluster, and few enough for the scheduler
_lock = threading.Lock()
_settings = contextlib.ExitStack()  # never closed, since the tasks of several sweeps can overlap on a worker
_unpacked: dict[str, Work] = {}  # on a worker
_ended: set[str] = set()


def _version() -> str:
    return fingerprints.digest(engine(True), engine(False), fingerprints.of_components())


def _perform(sweep: str, version: str, parcel: bytes, batch: list[Task]) -> list[Outcome]:
    with _lock:
        if (work := _unpacked.get(sweep)) is None:
            if _version() != version:
                raise PolyakError("a worker has another version of polyak-exp, NumPy or Numba than this machine")
            _settings.enter_context(worker_settings())
            work = _unpacked[sweep] = unpack(parcel)
    if sweep in _ended:  # it ended while this worker was still unpacking
        _forget(sweep)
    outcomes: list[Outcome] = []
    with contextlib.suppress(Cancelled):
        for task in batch:
            work.perform(task, outcomes.append)
    return outcomes


def _forget(sweep: str) -> None:
    """Dask cannot stop a running task, so tell its loop to stop."""
    _ended.add(sweep)
    if work := _unpacked.pop(sweep, None):
        work.cancel[0] = 1


def connect(scheduler: Any) -> Any:
    """A context that yields the client for an address, or else what it was given."""
    if not isinstance(scheduler, str):
        return contextlib.nullcontext(scheduler)
    try:
        from distributed import Client

        return Client(scheduler, timeout=10, set_as_default=False)
    except ImportError:
        raise InputError('--scheduler needs Dask: in the checkout, run pip install ".[cluster]"') from None
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: cannot reach {scheduler}: {error}") from None


def run_on_cluster(
    work: Work, tasks: list[Task], client: Any, sources: Sources, keep: Callable[[list[Outcome]], int]
) -> None:
    """As `workers.run_locally`."""
    sweep, size = uuid.uuid4().hex, -(-len(tasks) // MAX_BATCHES)
    from distributed import as_completed

    futures = []
    try:
        # A task's result is rebuilt when its worker dies; scattered data would be lost.
        parcel = client.submit(bytes, pack(work, sources), pure=False)
        version = _version()
        futures = [
            client.submit(_perform, sweep, version, parcel, tasks[first : first + size], pure=False, priority=-first)
            for first in range(0, len(tasks), size)
        ]
        pending = as_completed(futures, with_results=True, loop=client.loop)
        while not pending.is_empty():
            results = [result for _, result in pending.next_batch(block=False)]
            for result in results:
                if isinstance(result, BaseException):  # a cancelled future
                    raise PolyakError(f"its tasks were cancelled ({result})")
            keep([outcome for result in results for outcome in result])
            time.sleep(0.05)
    except Exception as error:
        raise PolyakError(f"the cluster failed: {describe(error)}. Finished runs are kept") from error
    finally:
        with contextlib.suppress(Exception):
            client.cancel(futures)
            client.run(_forget, sweep, on_error="ignore", callback_timeout=1)
