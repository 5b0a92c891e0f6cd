"""The configs that come with the package."""

from pathlib import Path

from polyak_exp.errors import PACKAGE, InputError, suggest

# A wheel carries the folder inside the package; in a checkout it is at the top level.
FOLDER = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parents[1] / "configs"


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.rglob("*.yaml"))}


def locate(config: str | Path) -> Path:
    """The file that a path or a bundled name stands for."""
    path, known = Path(config).expanduser(), bundled()
    if path.exists() and not path.is_dir():
        return path
    if (name := str(config).lower().removesuffix(".yaml")) in known:
        return known[name]
    raise InputError(f"{config}: no such file, and no bundled config has this name; {suggest(path.stem, known)}")
