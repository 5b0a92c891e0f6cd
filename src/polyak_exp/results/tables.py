"""A results folder read back. Analysis and plotting see nothing else."""

from pathlib import Path
from typing import Any

import pandas as pd

from polyak_exp.config.expectations import Expectation, Panel
from polyak_exp.core.metric import SECONDS, Metric
from polyak_exp.errors import InputError
from polyak_exp.inputs.tables import EXACT_FLOATS
from polyak_exp.results.folder import unprotect
from polyak_exp.results.integrity import require_whole
from polyak_exp.results.layout import MANIFEST, TIMINGS, TUNING, UNFINISHED
from polyak_exp.results.manifest import damaged, read_manifest
from polyak_exp.results.migrations import upgrade_tables

TEXT = ("optimizer", "status", "message", "estimate", "bound")


class ResultTables:
    def __init__(self, folder: Path) -> None:
        if (folder / UNFINISHED).exists():
            raise InputError(f"{folder}: its sweep has not finished; run the same command again to complete it")
        self.folder, self.manifest = folder, read_manifest(folder)
        require_whole(folder, self.manifest)
        self.name: str = self.manifest["name"]
        self.title: str = self.manifest["title"]
        self.metrics = {entry["name"]: Metric(**entry) for entry in self.manifest["metrics"]}
        self.constants: dict[str, float] = self.manifest["constants"]
        self.optimizers: dict[str, str] = self.manifest["optimizers"]  # from label to built-in name, in config order
        self.axes: list[list[str]] = self.manifest["axes"]
        self.swept = [key for axis in self.axes for key in axis if key != "n"]
        self.keys = ["optimizer", "n", *self.swept]
        self.expectations = [Expectation.model_validate(item) for item in self.manifest["expectations"]]
        self.panels = [Panel.model_validate(item) for item in self.manifest["panels"]]
        # The columns of the tuned options, and whether each holds text.
        self.tuned: dict[str, bool] = (self.manifest.get("tuning") or {}).get("columns", {})
        self.tuning = self._read(TUNING) if self.tuned else None
        self.runs = self._read("runs.csv")
        if set(self.runs["optimizer"].unique()) != set(self.optimizers):
            raise damaged(folder / MANIFEST, "does not list the optimizers of runs.csv")
        # The axes whose values are words. n is one where it includes "population".
        self.worded = list(self.manifest["text_columns"])
        if not pd.api.types.is_numeric_dtype(self.runs["n"]):
            self.worded.append("n")
        self.traces = self._read("traces.csv") if self.manifest["config"]["trace"] else None
        self.bounds = self._read("bounds.csv") if self.manifest["bounded"] else None
        for table in (self.traces, self.bounds):
            if table is not None and table.empty:  # it has no rows to take its types from
                table[[*self.keys, "seed"]] = self.runs[[*self.keys, "seed"]][:0]
        if self.manifest.get("timing"):
            self._add_times(self._read(TIMINGS))
        self.manifest, self.runs, self.traces = upgrade_tables(self.manifest, self.runs, self.traces)

    def _add_times(self, timings: pd.DataFrame) -> None:
        """It has a line for each line of runs.csv, with no iteration, and each of traces.csv, in their order."""
        whole, seconds = timings["iteration"].isna().to_numpy(), timings[SECONDS.name].to_numpy(float)
        self.runs[SECONDS.name] = seconds[whole]
        if self.traces is not None:
            self.traces[SECONDS.name] = seconds[~whole]

    def _read(self, name: str) -> pd.DataFrame:
        words = [*TEXT, *self.manifest["text_columns"], *(key for key, is_text in self.tuned.items() if is_text)]
        try:
            frame = pd.read_csv(
                self.folder / name,
                dtype=dict.fromkeys([*words, "n"], str),
                keep_default_na=False,
                na_values=[""],
                **EXACT_FLOATS,
            )
            frame[[*self.keys, "seed"]]
            for column in frame.columns.intersection([*words, "n"]):
                codes, texts = pd.factorize(frame[column])  # a trace repeats each key thousands of times
                values = pd.Series([_size(text) if column == "n" else unprotect(text) for text in texts] or [""])
                frame[column] = values.take(codes).set_axis(frame.index).where(codes >= 0)
        except (OSError, ValueError, KeyError) as error:
            raise damaged(self.folder / name, f"cannot be read ({error})") from None
        return frame


def _size(text: str) -> Any:
    if text == "population":
        return text
    return int(text) if text.isdecimal() and len(text) < 19 else float(text)
