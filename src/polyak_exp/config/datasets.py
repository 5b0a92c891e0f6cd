"""Data files: which columns they use, how labels map to ±1, and their preprocessing."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from polyak_exp.config.sections import Section
from polyak_exp.core.jit import Matrix, Vector
from polyak_exp.errors import InputError
from polyak_exp.inputs.cells import is_number

if TYPE_CHECKING:
    from polyak_exp.inputs.tables import Table

AFFIRMATIVE = {"yes", "y", "true", "t", "positive", "pos", "+"}


class DataFile(Section):
    """A CSV or LIBSVM file, relative to the config."""

    path: str
    target: str | None = None
    positive: str | list[str] | None = None
    negative: str | list[str] | None = None
    features: str | list[str] | None = None
    preprocess: Literal["standardize", "none"] | None = None
    decimal: Literal[".", ","] | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """A file's rows as read-only arrays."""

    features: Matrix
    target: Vector | None
    description: str
    code: str  # a hash of the arrays, so that saving the file another way recomputes nothing

    @property
    def identity(self) -> list[str]:
        return [self.code]


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []


def standardize(features: Matrix) -> Matrix:
    """Z-score each column, append a 1 and scale the longest row to length 1."""
    # By the range: the deviation of a constant column can round to just above 0.
    varies = np.ptp(features, axis=0) > 0
    scores = np.where(varies, features - features.mean(axis=0), 0) / np.where(varies, features.std(axis=0), 1)
    rows = np.column_stack([scores, np.ones(len(scores))])
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows).max())


def _labels(table: "Table", target: str, file: DataFile) -> tuple[Vector, str]:
    """+1, −1, or 0 for a row of neither chosen class; and that mapping in words."""
    codes, classes = table.classes(target)

    def spell(keys: list[str]) -> str:
        return ", ".join(f"'{classes[key]}'" for key in keys[:20]) + (", ..." if len(keys) > 20 else "")

    positive, negative = (
        [table.class_key(label) for label in _listed(side)] for side in (file.positive, file.negative)
    )
    for key in positive + negative:
        if key not in classes:
            raise InputError(f"{table.path}: column '{target}' has no class '{key}', only {spell(list(classes))}")
    if not positive:
        rest = [key for key in classes if key not in negative]
        if not negative and len(rest) != 2:
            hint = "name the positive one with `positive`" if len(rest) > 2 else "a classifier needs two"
            raise InputError(f"{table.path}: column '{target}' has the classes {spell(rest)}; {hint}")
        numeric = all(map(is_number, rest))
        positive = (
            rest if negative else [max(rest, key=lambda key: float(key) if numeric else (key in AFFIRMATIVE, key))]
        )
    negative = negative or [key for key in classes if key not in positive]
    if set(positive) & set(negative):
        raise InputError("a class cannot be both positive and negative")
    signs = np.array([float((key in positive) - (key in negative)) for key in classes])
    return signs[codes], f"{spell(positive)} is +1 and {spell(negative) or 'nothing'} is -1"


def read_dataset(file: DataFile, path: Path, classify: bool, uses_target: bool | None) -> Dataset:
    from polyak_exp.inputs.tables import read_table

    table = read_table(path, _listed(file.target) + _listed(file.features), file.decimal)
    target = file.target or table.target
    if target is None and uses_target:
        raise InputError(f"{path}: name the column to predict with `target`, one of {', '.join(table.names[:40])}")
    if not classify and (file.positive or file.negative):
        raise InputError("`positive` and `negative` are for classifiers")
    skipped = None if target is None else table.position(target)
    names = _listed(file.features) or [name for index, name in enumerate(table.names) if name and index != skipped]
    if not names or skipped in [table.position(name) for name in _listed(file.features)]:
        raise InputError(f"{path}: `features` needs at least one column, and cannot include the target")
    try:
        features = np.array([table.numbers(name) for name in names]).T
    except InputError as error:
        raise InputError(f"{error}{'' if file.features else '; to leave a column out, list `features`'}") from None
    values, notes = None, [f"columns {', '.join(names)}" if len(names) <= 6 else f"{len(names)} features"]
    if target is not None and classify:
        labels, mapping = _labels(table, target, file)
        features, values = features[labels != 0], labels[labels != 0]
        notes.append(f"in '{target}', {mapping}")
    elif target is not None and uses_target is not False:
        values = table.numbers(target)
    if (file.preprocess or ("standardize" if classify else "none")) == "standardize":
        features = standardize(features)
    code = hashlib.sha256(str(features.shape).encode())
    for array in (features, values):
        if array is not None:
            code.update(np.ascontiguousarray(array).data)
            array.flags.writeable = False
    return Dataset(features, values, f"{path.name}: {len(features):,} rows; {'; '.join(notes)}", code.hexdigest())
