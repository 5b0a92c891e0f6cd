"""One HTML page that opens offline, arranged by paper and claim."""

import base64
import dataclasses
import itertools
import os
import struct
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import yaml

from polyak_exp.analysis.conclusions import Conclusions
from polyak_exp.analysis.export import cells
from polyak_exp.core.state import STATUSES
from polyak_exp.plotting import claims
from polyak_exp.results.layout import ANALYSES, FIGURES, MANIFEST, RAW_TABLES

ROOM = 3_000_000  # bytes of raw tables in one page, which must still fit in an email
Part = dict[str, Any]
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("polyak_exp"), autoescape=True, trim_blocks=True)


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _tables(folder: Path) -> list[Path]:
    return [folder / name for name in RAW_TABLES if (folder / name).is_file()]


def _carried(studies: list[Conclusions]) -> set[Path]:
    """The files that travel inside the page: every summary and fit, and the raw tables from the smallest up."""
    folders = [study.saved.folder for study in studies]
    carried, room = {folder / name for folder in folders for name in ANALYSES}, ROOM
    for file in sorted((file for folder in folders for file in _tables(folder)), key=lambda file: file.stat().st_size):
        if (room := room - file.stat().st_size) >= 0:
            carried.add(file)
    return carried


def _section(conclusions: Conclusions, pictures: list[bytes], page: Path, carried: set[Path]) -> Part:
    saved, source = conclusions.saved, claims.source_of(conclusions)
    counts = saved.runs.groupby(["optimizer", "status"]).size()
    files = [*_tables(saved.folder), *(saved.folder / name for name in (*ANALYSES, *FIGURES, MANIFEST))]
    files = [file for file in files if file.is_file()]
    # The page judges the claim itself, so a claim that is expected to fail is not negated.
    as_claimed = [
        dataclasses.replace(finding, expected_to_fail=finding.expected_to_fail and source.predicts_failure)
        for finding in conclusions.findings
    ]
    return {
        "name": saved.name,
        "title": saved.title,
        "outcomes": [claims.outcome(finding, source) for finding in conclusions.findings],
        "statements": claims.statements(conclusions),
        "errors": int((saved.runs["status"] == "error").sum()),
        "table": cells(as_claimed),
        "pictures": [(_encoded(picture), *struct.unpack(">II", picture[16:24])) for picture in pictures],
        "statuses": {label: [counts.get((label, status), 0) for status in STATUSES] for label in saved.optimizers},
        "config": yaml.safe_dump(
            saved.manifest["config"], sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
        "manifest": saved.manifest,
        "downloads": {file.name: _encoded(file.read_bytes()) for file in files if file in carried},
        "links": {file.name: quote(Path(os.path.relpath(file, page.parent)).as_posix()) for file in files},
    }


def _claim(name: str, sections: list[Part], number: int) -> Part:
    """Its outcome is the gravest of its findings'."""
    counts = claims.tally(word for section in sections for word in section["outcomes"])
    return {"name": name, "id": f"c{number}", "sections": sections, "counts": counts, "outcome": next(iter(counts), "")}


def render(studies: list[tuple[Conclusions, list[bytes]]], page: Path) -> str:
    """The page for these studies and their PNG figures. Papers and claims come in the order of their first studies."""
    carried, arranged = _carried([conclusions for conclusions, _ in studies]), dict[str, dict[str, list[Part]]]()
    for conclusions, pictures in studies:
        source = claims.source_of(conclusions)
        sections = arranged.setdefault(source.paper, {}).setdefault(source.claim or conclusions.saved.title, [])
        sections.append(_section(conclusions, pictures, page, carried))
    numbers, papers = itertools.count(1), []
    for name in sorted(arranged, key=lambda name: not name):
        own = [_claim(claim, sections, next(numbers)) for claim, sections in arranged[name].items()]
        papers.append({"name": name, "claims": own, "counts": claims.tally(claim["outcome"] for claim in own)})
    return _TEMPLATES.get_template("report.html").render(papers=papers, alone=len(studies) == 1, statuses=STATUSES)
