"""Working with finished results: redrawing, combining, checking and reporting."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from polyak_exp.analysis import baseline as baselines
from polyak_exp.analysis.findings import PASS, Finding
from polyak_exp.api.fitted import Fitted
from polyak_exp.api.result import Result
from polyak_exp.errors import InputError
from polyak_exp.results import ledger
from polyak_exp.results.folder import claim, locked, write_text, writing
from polyak_exp.results.layout import LOCK
from polyak_exp.results.manifest import read_manifest
from polyak_exp.results.recognition import BASELINE_HEADER, REPORT_MARK, head

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from polyak_exp.plotting.figures import Style

Source = Result | str | Path


def _open(source: Source) -> Result:
    return source if isinstance(source, Result) else Result(source)


def _require_kind(path: Path, mark: bytes, kind: str) -> None:
    """A name that the user chose may be that of an output of another kind, such as runs.csv."""
    with writing(path):
        if not ledger.is_vacant(path) and not (path.is_file() and mark in head(path)):
            raise InputError(f"{path}: exists and is not {kind}; choose another name")
        ledger.require_replaceable([path])


def plot(folder: str | Path, *, style: "Style" = None) -> Result:
    """Refit a results folder and redraw its figure."""
    read_manifest(Path(folder))  # before the lock, which would leave a file in someone else's folder
    with locked(Path(folder)):
        result = Result(folder)
        result.write(style=style)
    return result


class Combined(Fitted):
    """The panels and the predictions of several results, as one figure and one table."""

    def __init__(self, sources: Sequence[Source], columns: int | None = None) -> None:
        self.results, self.columns = list(map(_open, sources)), columns
        self.findings = [finding for result in self.results for finding in result.findings if finding.verdict]

    def figure(self, style: "Style" = None) -> "Figure":
        from polyak_exp.plotting.figures import compose, styled, views

        with styled(style):
            panels = views(*(result.conclusions for result in self.results), columns=self.columns)
            return compose(panels, "", self.columns)

    def write(self, stem: str | Path, style: "Style" = None) -> None:
        """Write stem.png, .pdf and .svg, and the table as stem.md and .tex."""
        from polyak_exp.plotting.figures import figure_files

        stem = Path(stem).with_suffix("") if Path(stem).suffix in (".png", ".pdf", ".svg") else Path(stem)
        if stem.name in ("", ".."):
            raise InputError(f"{stem}: is a folder; name the files too, as in {stem / 'combined'}")
        if stem.name in ("figure", "fits", "diagnosis") and stem.with_name(LOCK).exists():
            raise InputError(f"{stem}: that name belongs to the results in its folder; choose another")
        markdown, latex = stem.with_name(f"{stem.name}.md"), stem.with_name(f"{stem.name}.tex")
        claim([*figure_files(stem), markdown, latex])
        self.save_figure(stem, style)
        write_text(markdown, self.to_markdown())
        write_text(latex, self.to_latex())


def _verdict_line(result: Result, finding: Finding) -> str:
    what = ", ".join(filter(None, (finding.optimizer, finding.metric, finding.group)))
    return f"{result.name}: {what}: {finding.verdict}: {finding.reason}"


def tally(results: Sequence[Result], compared: bool) -> str:
    """What `check` says when nothing is in the way. `compared` is whether there was a baseline."""
    judged = [(result, finding) for result in results for finding in result.findings if finding.verdict]
    allowed = [_verdict_line(result, finding) for result, finding in judged if finding.verdict != PASS]
    ending = ", and the slopes match the baseline." if compared else "."
    if not allowed:
        return f"All {len(judged)} expectations pass{ending}"
    counts = f"Of {len(judged)} expectations, {len(judged) - len(allowed)} pass"
    return "\n".join([f"{counts} and {len(allowed)} inconclusive are allowed{ending}", *allowed])


def check(
    sources: Sequence[Source],
    *,
    baseline: str | Path | None = None,
    record: str | Path | None = None,
    slopes_only: bool = False,
) -> list[str]:
    """What stands between these results and a clean pass. With nothing in the way, `record` writes a new baseline."""
    if slopes_only and not (baseline or record):
        raise InputError("checking only the slopes needs a baseline to compare with or to record")
    results, problems = list(map(_open, sources)), []
    if record:
        _require_kind(Path(record), BASELINE_HEADER, "a baseline")
    recorded = baselines.read_baseline(Path(baseline)) if baseline else None
    for result in results:
        if not slopes_only:
            problems += [_verdict_line(result, finding) for finding in result.findings if not finding.accepted]
        elif not baselines.fitted(result.findings):
            problems.append(f"{result.name}: there is no slope to check")
        if not result.errors.empty:
            problems.append(f"{result.name}: {len(result.errors)} runs raised an error")
        if recorded is not None:
            problems += baselines.drifts(result.name, result.findings, recorded)
        elif not record and not any(finding.verdict for finding in result.findings):
            problems.append(f"{result.name}: there is nothing to check; add `expect` to its config, or give --baseline")
    if record and not problems:
        baselines.record(Path(record), [(result.name, result.findings) for result in results])
    return problems


def _pictures(result: Result, style: "Style") -> list[bytes]:
    """The folder's own figures, unless they were changed, its runs are newer or another style is asked for."""
    drawers = {"figure.png": result.figure} | ({} if result.tuning is None else {"tuning.png": result.tuning_figure})
    pictures = []
    for name, draw in drawers.items():
        file = result.folder / name
        if not style and ledger.is_ours(file) and file.stat().st_mtime >= (result.folder / "runs.csv").stat().st_mtime:
            pictures.append(file.read_bytes())
        else:
            draw(style).savefig(picture := io.BytesIO(), format="png", dpi=200)
            pictures.append(picture.getvalue())
    return pictures


def report(sources: Sequence[Source], out: str | Path | None = None, *, style: "Style" = None) -> Path:
    """Write one HTML page. By default it goes into the folder of a single result, or beside the first of several."""
    from polyak_exp.plotting.report import render

    results = list(map(_open, sources))
    page = Path(out or (results[0].folder if len(results) == 1 else results[0].folder.parent))
    page = page / "report.html" if page.is_dir() or not page.suffix else page
    _require_kind(page, REPORT_MARK, "a report")
    write_text(page, render([(result.conclusions, _pictures(result, style)) for result in results], page))
    return page
