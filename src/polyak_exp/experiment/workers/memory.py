"""How much memory a sweep may use, and how many workers fit in it."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from polyak_exp.config.plan import Plan
from polyak_exp.errors import InputError

RUN_BYTES = 1500  # a row while the tables are written
PROCESS_BYTES = 2e8  # an idle worker process


class Controller(NamedTuple):
    """Where one version of cgroups keeps its memory figures."""

    mount: str
    limit: str
    usage: str
    prefix: str  # of the lines in memory.stat that count the groups below too


VERSION_1 = Controller("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
VERSION_2 = Controller("sys/fs/cgroup", "memory.max", "memory.current", "")


def _room(folder: Path, controller: Controller) -> int:
    """A group's limit less its use. Cached files are not use, since the kernel drops them when it needs the room."""
    limit, used = int((folder / controller.limit).read_text()), 0
    with contextlib.suppress(OSError):
        used = int((folder / controller.usage).read_text())
        figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        used -= sum(int(figures.get(controller.prefix + name, 0)) for name in ("active_file", "inactive_file"))
    return max(0, limit - max(0, used))


def cgroup_rooms(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each limit on this process, from its own group up to the top."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, names, path in (line.split(":", 2) for line in memberships):
        if names and "memory" not in names.split(","):
            continue
        controller, group = VERSION_1 if names else VERSION_2, Path(path.lstrip("/"))
        # A container may be told the host's path, and have its own group mounted at the top.
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # no such group, or the limit "max"
                yield _room(root / controller.mount / folder, controller)


def available_memory() -> float:
    """The free memory, or what is left to this container or batch job if that is less."""
    import psutil

    return float(min([psutil.virtual_memory().available, *cgroup_rooms()]))


def return_freed_memory() -> None:
    """glibc keeps what was freed while a file was parsed, where the workers' threads cannot reuse it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def affordable_jobs(plan: Plan, jobs: int | None) -> int:
    """As many of the wanted workers as fit in memory. Refuses a plan whose largest run does not fit alone."""
    holds_rows = plan.timing or any(method.target.batched for method in plan.methods)
    largest = [(setting.scenario, setting.sizes[-1]) for setting in plan.settings]
    need, n = max(((scenario.memory(n, holds_rows), n) for scenario, n in largest), key=lambda pair: pair[0])
    available = 0.9 * available_memory() - RUN_BYTES * plan.runs
    if available < 0:
        raise InputError(
            f"{plan.origin}: seeds: the tables of {plan.runs:,} runs would not fit in the available memory"
        )
    if need > available:
        raise InputError(
            f"{plan.origin}: n: one run at n = {n} needs about {need / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available"
        )
    if jobs is None:
        from loky import cpu_count  # it respects affinity and container limits

        jobs = cpu_count()
    return max(1, min(jobs, int(available // (need + PROCESS_BYTES))))
