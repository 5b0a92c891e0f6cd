"""The command line. Each command imports what it needs, so that `--help` and errors are quick."""

import gc
import io
import os
import signal
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from polyak_exp.errors import InputError, PolyakError

if TYPE_CHECKING:
    from polyak_exp.api.result import Result

app = typer.Typer(
    help="Measure the convergence rates of optimizers and check them against theory.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Folders = Annotated[list[Path], Argument(metavar="DIR", help="Results folders.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=YAML", help="Change a dotted key. Repeatable.")]
Style = Annotated[
    list[str] | None, Option(help="A Matplotlib style name or file, or no-letters or no-titles. Repeatable.")
]
NoPlot = Annotated[bool, Option("--no-plot", help="Do not draw the figure.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to write. By default a folder in results/.")]


def _show(result: "Result") -> None:
    statuses = ", ".join(f"{count:,} {status}" for status, count in result.runs["status"].value_counts().items())
    print(f"\n{result.title}: {statuses}")
    if result.findings:
        print(result)
    if len(result.runs) <= 12 and "estimate" in result.runs and "loss" in result.runs:
        for row in result.runs.itertuples():
            estimate = textwrap.shorten(str(row.estimate), 1000, placeholder=" ...] (all of it is in runs.csv)")
            print(f"{row.optimizer}, seed {row.seed}: loss {row.loss:.8g}, estimate {estimate}")
    elif not result.findings:
        means = [column for column in result.summary if column.endswith("_mean")][:2]
        print(result.summary[[*result.conclusions.saved.keys, *means]].to_string(index=False, max_rows=40, na_rep=""))
    for (label, message), runs in list(result.errors.groupby(["optimizer", "message"], sort=False))[:20]:
        which = "; ".join(f"n={row.n}, seed={row.seed}" for row in runs.head(5).itertuples())
        more = "; ..." if len(runs) > 5 else ""
        print(f"error in {len(runs)} runs of {label} ({which}{more}): {message}", file=sys.stderr)
    for note in result.notes:
        print(f"Note: {note}")
    print(f"Results are in {result.folder}", flush=True)


@app.command()
def run(
    configs: Annotated[list[str], Argument(metavar="CONFIG", help="YAML files, or names of bundled configs.")],
    out: Out = None,
    overrides: Overrides = None,
    jobs: Annotated[int | None, Option(help="How many workers. By default one a core.")] = None,
    no_plot: NoPlot = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the config and count the runs.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Discard the stored runs first.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    style: Style = None,
) -> None:
    """Sweep, write the CSVs, fit, draw and print the verdicts."""
    from polyak_exp.experiment.workers.startup import start_early

    start_early(configs)
    from polyak_exp.api.running import forecast, run_all
    from polyak_exp.config.loader import parse_overrides

    changes, failed = parse_overrides(overrides or []), False
    if dry_run:
        for item in forecast(
            configs, out=out, overrides=changes, jobs=jobs, fresh=fresh, local=not scheduler, plot=not no_plot
        ):
            print(item)
        return
    for result in run_all(
        configs, out=out, overrides=changes, jobs=jobs, plot=not no_plot, fresh=fresh, scheduler=scheduler, style=style
    ):
        _show(result)
        failed |= not result.errors.empty
    raise typer.Exit(int(failed))


@app.command()
def plot(
    folders: Folders,
    combine: Annotated[Path | None, Option(metavar="STEM", help="Write one figure and table for all folders.")] = None,
    columns: Annotated[int | None, Option(min=1, help="Panels in a row of the combined figure.")] = None,
    style: Style = None,
) -> None:
    """Refit and redraw from the saved CSVs."""
    from polyak_exp.api import reviewing

    if combine:
        reviewing.Combined(folders, columns).write(combine, style)
        print(f"Wrote {combine} as PNG, PDF and SVG, and its table as Markdown and LaTeX")
    for folder in [] if combine else folders:
        _show(reviewing.plot(folder, style=style))


@app.command()
def check(
    folders: Folders,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Also compare the slopes with these.")] = None,
    record: Annotated[Path | None, Option(metavar="FILE", help="If all pass, write the slopes as a baseline.")] = None,
    slopes_only: Annotated[
        bool, Option("--slopes-only", help="Leave out the verdicts, for runs too small to settle them.")
    ] = False,
) -> None:
    """Exit 0 only if every expectation passes, or is inconclusive and allowed to be."""
    from polyak_exp.api import reviewing

    results = [reviewing.Result(folder) for folder in folders]
    problems = reviewing.check(results, baseline=baseline, record=record, slopes_only=slopes_only)
    slopes = f"The slopes {'match the baseline' if baseline else 'are recorded'}. No verdict was checked."
    print("\n".join(problems) or (slopes if slopes_only else reviewing.tally(results, compared=bool(baseline))))
    raise typer.Exit(int(bool(problems)))


@app.command()
def report(
    folders: Folders,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="By default report.html, in or beside the folders.")
    ] = None,
    style: Style = None,
) -> None:
    """Write one self-contained HTML page."""
    from polyak_exp.api import reviewing

    print(f"Wrote {reviewing.report(folders, out, style=style)}")


@app.command()
def diagnose(
    config: Annotated[str, Argument(metavar="CONFIG", help="A YAML file, or the name of a bundled config.")],
    out: Out = None,
    overrides: Overrides = None,
    n: Annotated[int, Option(help="The size of each data set.")] = 20_000,
    seeds: Annotated[int, Option(help="How many data sets.")] = 32,
    no_plot: NoPlot = False,
    style: Style = None,
) -> None:
    """Estimate a model's alpha and gamma, and predict its rates."""
    from polyak_exp.api import diagnosing
    from polyak_exp.config.loader import parse_overrides

    diagnosis = diagnosing.diagnose(config, overrides=parse_overrides(overrides or []), n=n, seeds=seeds)
    print(diagnosis)
    diagnosis.write(folder := out or Path("results", diagnosis.name), not no_plot, style)
    print(f"The diagnosis is in {folder}")


@app.command()
def fit(
    table: Annotated[Path, Argument(metavar="TABLE", help="A CSV or Parquet file of measurements.")],
    x: Annotated[list[str], Option(metavar="COLUMN", help="A column or a formula. Repeat it for a joint fit.")],
    y: Annotated[str, Option(metavar="COLUMN", help="A column or a formula.")],
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Fit each value of this column separately. Repeatable.")
    ] = None,
    span: Annotated[
        tuple[float, float] | None, Option("--range", metavar="LOW HIGH", help="The part of the first axis to fit.")
    ] = None,
    statistic: Annotated[str | None, Option(help="mean, median, or a percentile such as q90.")] = None,
    slope: Annotated[list[str] | None, Option(metavar="NUMBER", help="Judge this slope. One for each --x.")] = None,
    slope_at_least: Annotated[list[str] | None, Option(metavar="NUMBER", help="Judge one side of it.")] = None,
    slope_at_most: Annotated[list[str] | None, Option(metavar="NUMBER", help="Judge the other.")] = None,
    tolerance: Annotated[list[str] | None, Option(metavar="NUMBER", help="Of a slope or of growth.")] = None,
    growth: Annotated[str | None, Option(metavar="log|geometric", help="Judge this kind of growth or decay.")] = None,
    power: Annotated[float | None, Option(help="With --growth log, the power of the logarithm.")] = None,
    missing: Annotated[str, Option(metavar="refuse|drop", help="What to do with rows that lack a value.")] = "refuse",
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns, if that is unclear.")
    ] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if the file leaves it open.")] = None,
    encoding: Annotated[str | None, Option(help="The code page, if not Unicode or Windows-1252.")] = None,
    out: Out = None,
    no_plot: NoPlot = False,
    style: Style = None,
) -> None:
    """Fit and plot log-log slopes in any table. With a claim, exit 0 only if it passes."""
    from polyak_exp.api import fitting
    from polyak_exp.inputs.text import UNPACKERS

    result = fitting.fit(
        table,
        x,
        y,
        by,
        range=span,
        statistic=statistic,
        slope=slope or None,
        slope_at_least=slope_at_least or None,
        slope_at_most=slope_at_most or None,
        tolerance=tolerance or None,
        growth=growth,
        power=power,
        missing=missing,
        header=header,
        decimal=decimal,
        encoding=encoding,
    )
    unpacked = table.with_suffix("") if table.suffix.lower() in UNPACKERS else table
    print(str(result).replace("optimizer", f"{'series':<9}", 1))
    result.write(folder := out or Path("results", f"{unpacked.stem}_fit"), not no_plot, style)
    print(f"Results are in {folder}")
    raise typer.Exit(int(not all(finding.accepted for finding in result.findings)))


@app.command("list")
def list_components(
    schema: Annotated[bool, Option("--schema", help="Print the JSON Schema of a config instead.")] = False,
) -> None:
    """Show the components with their options, and the bundled configs."""
    if schema:
        import json

        from polyak_exp.config.schema import config_schema

        print(json.dumps(config_schema(), indent=1, ensure_ascii=False))
    else:
        from polyak_exp.config.catalogue import catalogue

        print(catalogue())


@app.command()
def init(
    name: Annotated[Path, Argument(help="Writes NAME.yaml, and NAME.py for a plug-in.")] = Path("experiment"),
    kind: Annotated[str | None, Option(help="config (the default), optimizer, model or data.")] = None,
) -> None:
    """Write a commented starter config, or a plug-in with its config."""
    from polyak_exp.config.starters import KINDS, write_starter

    kind = kind or (str(name) if str(name) in KINDS else "optimizer" if name.suffix == ".py" else "config")
    files = write_starter(name.with_name(f"my_{name}") if str(name) in KINDS else name, kind)
    print(f"Wrote {' and '.join(map(str, files))}. Run it with: polyak-exp run {files[0]}")


def main() -> None:
    """Exit 0 on success, 1 on a failure, 2 on bad input and 130 when interrupted."""
    signals = []

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(500_000)  # above what the big imports leave behind, or they would wait for the collector
    try:
        app()
    except (PolyakError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if signals:  # whichever error a library turned the interruption into
            print("\nInterrupted. Finished runs are kept: run again, without --fresh, to resume.", file=sys.stderr)
            sys.stderr.flush()
            os._exit(130)  # a thread may still be compiling
        gc.freeze()  # nothing is gained by collecting at exit
