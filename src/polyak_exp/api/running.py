"""Running configs. The heavy libraries are imported only once every config has been checked."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyak_exp.config import loader
from polyak_exp.config.loader import Config
from polyak_exp.config.plan import Plan
from polyak_exp.errors import InputError
from polyak_exp.results.layout import CHANGED, raw_tables

if TYPE_CHECKING:
    from polyak_exp.api.result import Result
    from polyak_exp.experiment.sweep import Forecast, Sweep
    from polyak_exp.plotting.figures import Style


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def default_folder(plan: Plan) -> Path:
    name = plan.name if plan.origin != "config" else re.sub(r"\W+", "_", plan.title.lower()).strip("_")[:60]
    return Path("results", name or plan.name)


def _sweeps(
    configs: Sequence[Config],
    out: str | Path | None,
    overrides: Mapping[str, Any] | None,
    jobs: int | None,
    local: bool,
    plot: bool,
    progress: bool,
) -> list["Sweep"]:
    """Check every config before any of them runs."""
    if jobs is not None and jobs < 1:
        raise InputError("--jobs: must be at least 1")
    plans = [loader.load(config, overrides) for config in configs]
    folders = [
        default_folder(plan) if out is None else Path(out, plan.name if len(plans) > 1 else "") for plan in plans
    ]
    if len(set(folders)) < len(folders):
        raise InputError(
            f"two of these configs would write to {max(folders, key=folders.count)}; run them separately with --out"
        )
    from polyak_exp.experiment.sweep import Sweep
    from polyak_exp.results.replacement import require_room

    sweeps = [Sweep(plan, folder, jobs, local) for plan, folder in zip(plans, folders, strict=True)]
    for plan, folder in zip(plans, folders, strict=True):
        require_room(folder, raw_tables(plan.header), plot)
    for plan in plans if progress else ():
        for note in plan.notes:
            say(f"{plan.name}: {note}")
    return sweeps


def forecast(
    configs: Sequence[Config],
    *,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    fresh: bool = False,
    local: bool = True,
    plot: bool = True,
) -> list["Forecast"]:
    """Check configs and count their missing runs, without running or writing anything."""
    return [sweep.forecast(fresh) for sweep in _sweeps(configs, out, overrides, jobs, local, plot, progress=True)]


def run_all(
    configs: Sequence[Config],
    *,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    plot: bool = True,
    fresh: bool = False,
    scheduler: Any = None,
    style: "Style" = None,
    progress: bool = True,
) -> Iterator["Result"]:
    """`run` for several configs, yielding each result as it is done. Each gets its own folder inside `out`."""
    sweeps = _sweeps(configs, out, overrides, jobs, scheduler is None, plot, progress)
    from polyak_exp.experiment.workers.cluster import connect
    from polyak_exp.results.folder import locked

    if style:
        from polyak_exp.plotting.figures import styled

        with styled(style):
            pass  # a wrong style should not surface hours later
    with connect(scheduler) as client:
        while sweeps:
            sweep = sweeps.pop(0)
            with locked(sweep.folder):
                kept = set((sweep.folder / CHANGED).glob("*"))
                sweep.run(fresh, client, say if progress else None)
                for copy in sorted(set((sweep.folder / CHANGED).glob("*")) - kept):
                    say(f"{sweep.plan.name}: a damaged or edited file was rewritten, and is kept as {copy}")
                from polyak_exp.api.result import Result

                result = Result(sweep.folder)
                result.write(plot, style)
            yield result


def run(
    config: Config,
    *,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    plot: bool = True,
    fresh: bool = False,
    scheduler: Any = None,
    style: "Style" = None,
    progress: bool = True,
) -> "Result":
    """Run a config, given as a path, a bundled name or a mapping. Stored runs in `out` are reused unless `fresh`.

    In a mapping, and in `overrides` (dotted key to value), a component can be the object itself. `scheduler` is a Dask
    address or client. `style` is anything that `matplotlib.style.use` takes.
    """
    (result,) = run_all(
        [config],
        out=out,
        overrides=overrides,
        jobs=jobs,
        plot=plot,
        fresh=fresh,
        scheduler=scheduler,
        style=style,
        progress=progress,
    )
    return result
