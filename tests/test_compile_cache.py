"""The cache of machine code: only whole entries reach Numba, however many processes share it."""

import ast
import importlib
import inspect
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from polyak_exp.compiled import jit
from polyak_exp.compiled.cache import NEVER_COMPILED, checked_out, sources_digest
from polyak_exp.errors import PACKAGE

# Two signatures of one function. It prints their answers, and how many of them had to be compiled.
PROGRAM = """
import numpy
from numba.core import event
from polyak_exp.compiled.vectors import norm

with event.install_recorder("numba:compile") as recorder:
    answers = norm(numpy.array([3.0, 4.0])), norm(numpy.array([5.0, 0.0, 12.0])[::2])
started = [item.data["dispatcher"] for _, item in recorder.buffer if item.is_start]
print(*answers, sum(dispatcher.py_func is norm.__wrapped__ for dispatcher in started))
"""
COMPILED, LOADED = "5.0 13.0 2\n", "5.0 13.0 0\n"


def answer(cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "TMPDIR": os.getcwd()}
    return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)


def zero_a_block(content):
    start = len(content) // 8
    return content[:start] + bytes(len(content) // 8) + content[start + len(content) // 8 :]


def test_zeroed_machine_code_is_rebuilt_by_processes_that_share_the_cache(tmp_path):
    cache = tmp_path / "cache"
    assert answer(cache) == COMPILED
    assert answer(cache) == LOADED
    for file in cache.rglob("*.nbc"):
        file.write_bytes(zero_a_block(file.read_bytes()))
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(answer, [cache] * 2))
    assert all(text.startswith("5.0 13.0 ") for text in answers) and set(answers) != {LOADED}
    answer(cache)  # in case the two mixed their entries
    assert answer(cache) == LOADED
    assert [path.name for path in tmp_path.iterdir()] == ["cache"], "no private copy is left behind"


def test_a_cache_that_cannot_be_written_is_skipped(tmp_path):
    (tmp_path / "file").touch()
    assert answer(tmp_path / "file/cache") == COMPILED


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.nb?")}


def fill(entry, content):
    with checked_out(entry) as folder:
        for name in ("f.nbi", "f.1.nbc"):
            (folder / name).write_bytes(content)


@pytest.mark.parametrize("name", ["f.nbi", "f.1.nbc", "checksum"])
@pytest.mark.parametrize("damage", [zero_a_block, lambda content: content[:-1], lambda content: b"", None])
def test_a_damaged_entry_is_withheld_and_then_replaced(tmp_path, name, damage):
    entry = tmp_path / "entry"
    fill(entry, b"machine code")
    if damage:
        (entry / name).write_bytes(damage((entry / name).read_bytes()))
    else:
        (entry / name).unlink()
    with checked_out(entry) as folder:
        assert contents(folder) == {}
        (folder / "f.nbi").write_bytes(b"new")
    with checked_out(entry) as folder:
        assert contents(folder) == {"f.nbi": b"new"}


def test_a_reader_never_gets_a_mix_of_two_writers(tmp_path):
    def visit(number):
        with checked_out(tmp_path / "entry") as folder:
            seen = contents(folder)
        fill(tmp_path / "entry", bytes([number]) * 50_000)
        return seen

    with ThreadPoolExecutor(4) as pool:
        visits = list(pool.map(visit, range(200)))
    assert all(len(seen) == 2 and len(set(seen.values())) == 1 for seen in visits if seen)
    visit(201)
    assert set(visit(202).values()) == {bytes([201]) * 50_000}


@pytest.mark.parametrize(
    ("file", "matters"),
    [
        ("models/deep/inside/kernel.py", True),
        ("new_package/kernel.py", True),
        ("experiment/kernel.py", True),
        ("plotting/colours.py", False),
    ],
)
def test_the_folder_is_named_after_compiled_sources_at_any_depth(tmp_path, file, matters):
    package = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    (package / file).parent.mkdir(parents=True, exist_ok=True)
    digests = set()
    for text in ("STEP = 1", "STEP = 2"):
        (package / file).write_text(text)
        digests.add(sources_digest(shutil.copytree(package, tmp_path / text)))  # each folder is read only once
    assert (len(digests) == 2) == matters


def test_every_compiled_function_is_in_a_hashed_file():
    users = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py") if b"@compiled" in path.read_bytes()}
    assert "core" in users and users.isdisjoint(NEVER_COMPILED)


def test_no_kernel_that_may_fuse_or_reorder_takes_a_power_of_a_variable():
    """Numba compiles `**` once a process, with its first caller's options, so the bits would depend on the order."""
    importlib.import_module("polyak_exp.experiment.sweep")
    loose = [source.function for source in jit.SOURCES.values() if source.vectorized or source.fused]
    nodes = [node for function in loose for node in ast.walk(ast.parse(inspect.getsource(function)))]
    powers = [node for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)]
    assert len(loose) > 20 and all(isinstance(node.left, ast.Constant) for node in powers)
