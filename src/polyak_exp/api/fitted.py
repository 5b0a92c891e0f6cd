"""What every kind of result shares: its fits as tables, and its figure."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from polyak_exp.analysis import export
from polyak_exp.analysis.findings import Finding, findings_table
from polyak_exp.results.folder import claim, write_csv, write_text
from polyak_exp.results.layout import FITS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from polyak_exp.plotting.figures import Style


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    write_csv(path, list(frame.columns), frame.to_numpy(object).tolist())


class Fitted:
    """Fits, in each of the forms that they are shown in."""

    findings: list[Finding]

    @property
    def fits(self) -> pd.DataFrame:
        """The rows of fits.csv."""
        return findings_table(self.findings)

    def to_markdown(self) -> str:
        return export.markdown_table(export.cells(self.findings))

    def to_latex(self) -> str:
        return export.latex_table(export.cells(self.findings))

    def __str__(self) -> str:
        return export.plain_table(export.cells(self.findings))

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def figure(self, style: "Style" = None) -> "Figure":
        raise NotImplementedError

    def save_figure(self, stem: Path, style: "Style" = None) -> None:
        from polyak_exp.plotting.figures import save, styled

        with styled(style):
            save(self.figure(style), stem)

    def _write_fits(self, folder: Path) -> None:
        claim([folder / name for name in FITS])
        write_frame(folder / "fits.csv", self.fits)
        write_text(folder / "fits.md", self.to_markdown())
        write_text(folder / "fits.tex", self.to_latex())
