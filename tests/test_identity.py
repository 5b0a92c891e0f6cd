"""A stored run is reused only when its identity is certain."""

import contextlib
import functools
import importlib
import itertools
import os
import random
import shutil
import sqlite3
import sys
import tempfile
import tracemalloc
import types
from pathlib import Path

import mpmath
import numpy as np
import pytest

from polyak_exp import evaluate
from polyak_exp.compiled import cache
from polyak_exp.compiled.cache import checked_out
from polyak_exp.config import loader
from polyak_exp.errors import PACKAGE, InputError, is_library
from polyak_exp.experiment.tasks import Workload
from polyak_exp.experiment.workers.shipping import pack, unpack
from polyak_exp.plugins import own_sources, precision, reads
from polyak_exp.plugins.copies import Copies
from polyak_exp.plugins.fingerprints import is_users, of_object
from polyak_exp.plugins.importer import importable
from tests.helpers import GMM, SEPARABLE, budget, run, table_bytes

TINY = {"model": "gmm", "theta_star": [2, 1], "n": 50, "seeds": 2, "stop": budget(4)}
LOOP = """\
import os, sqlite3, sys, importlib.util
from pathlib import Path
import numpy as np
from polyak_exp import evaluate
{top}
def mine(run, theta):
    {inside}
    while run.active:
        theta = theta - float(step) * evaluate(run, theta)[1]
"""


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(str(text))


def plugin(inside, top="", name="rule.py"):
    write(name, LOOP.format(top=top, inside=inside))
    return f"{name}:mine"


def sweep(optimizers, out="out", **changes):
    """How many runs were computed, and each optimizer's radii."""
    result = run(out, TINY | {"optimizers": optimizers} | changes)
    assert result.errors.empty, result.errors.message.tolist()
    return result.manifest["computed_runs"], result.runs.groupby("optimizer").radius.apply(list).to_dict()


def labelled(**optimizers):
    return [{"name": name, "label": label} for label, name in optimizers.items()]


@pytest.fixture(scope="module")
def gd(tmp_path_factory):
    """The radii of the built-in gradient descent, by step."""
    return functools.cache(lambda step: sweep({"name": "gd", "step": step}, tmp_path_factory.mktemp("gd"))[1]["gd"])


@pytest.fixture
def session(tmp_path, monkeypatch):
    """Imports a module as a notebook would, and forgets it afterwards."""
    names = []

    def load(name, text, folder="session"):
        write(f"{folder}/{name}.py", text)
        monkeypatch.syspath_prepend(tmp_path / folder)
        names.append(name)
        return importlib.import_module(name)

    yield load
    for name in names:
        sys.modules.pop(name, None)


FACTORY = """\
from polyak_exp import evaluate
def make_gd(step):
    def loop(run, theta):
        while run.active:
            theta = theta - step * evaluate(run, theta)[1]
    return loop
def make_reader(name):
    def loop(run, theta):
        with open(name) as file:
            make_gd(float(file.read()))(run, theta)
    return loop
"""


@pytest.mark.parametrize("folder", ["site-packages", "dist-packages", "target"])
def test_closures_from_an_installed_package_each_have_their_own_runs(session, gd, folder):
    write("target/factory-1.0.dist-info/RECORD", "factory.py,sha256=a,1\n")
    write("target/factory-1.0.dist-info/METADATA", "Name: factory\n")
    factory = session("factory", FACTORY, folder)
    assert is_library(factory.__file__) and not is_library(os.path.abspath("target/mine.py"))
    for computed in (4, 0):
        both = labelled(a=factory.make_gd(0.9), b=factory.make_gd(0.05))
        assert sweep(both) == (computed, {"a": gd(0.9), "b": gd(0.05)})


def test_a_file_that_an_installed_optimizer_reads_counts(session, gd):
    reader = session("factory", FACTORY, "site-packages").make_reader("step.txt")
    for step, computed in ((0.5, 2), (0.5, 0), (0.25, 2)):
        write("step.txt", step)
        assert sweep(reader) == (computed, {"loop": gd(step)})


def test_a_library_reinstalled_under_the_same_version_is_another(session):
    def install(name, content, requires=""):
        shutil.rmtree(f"site-packages/{name}-1.0.dist-info", ignore_errors=True)
        write(f"site-packages/{name}-1.0.dist-info/RECORD", f"{name}.py,sha256={content},1\n")
        write(f"site-packages/{name}-1.0.dist-info/METADATA", f"Name: {name}\n{requires}")
        os.utime("site-packages", ns=(moment := next(clock), moment))
        return of_object(factory.make_gd)

    clock, factory = itertools.count(1), session("factory", FACTORY, "site-packages")
    install("needed", "a")
    first = install("factory", "a", "Requires-Dist: Needed>=1\n")
    assert first == install("unrelated", "a")
    assert len({first, install("needed", "b"), install("factory", "b", "Requires-Dist: Needed>=1\n")}) == 3


def test_what_cannot_be_seen_into_is_never_shared_or_reused(gd):
    def make(step):
        steps = (step for _ in itertools.count())

        def loop(run, theta):
            while run.active:
                theta = theta - next(steps) * evaluate(run, theta)[1]

        return loop

    for _ in range(2):
        assert sweep(labelled(a=make(0.9), b=make(0.05))) == (4, {"a": gd(0.9), "b": gd(0.05)})
    assert "never reused" in loader.load(TINY | {"optimizers": make(1)}).notes[0]
    assert not loader.load(TINY | {"optimizers": plugin("step = 1")}).notes


def test_a_compiled_function_follows_a_global(session):
    text = LOOP.format(
        top="from polyak_exp import optimizer\nSTEP = 0.5\n@optimizer(compile=True)", inside="step = STEP"
    )
    notebook = session("notebook", text)
    config = {"model": "gmm", "theta_star": [2, 1], "n": 1000}
    counts = []
    for notebook.STEP in (0.5, 0.05):
        runs = run("out", config | {"optimizers": [notebook.mine, {"name": "gd", "step": notebook.STEP}]}).runs
        counts.append(runs.iterations.tolist())
    assert counts == [[5, 5], [57, 57]]


@pytest.mark.parametrize(
    ("top", "inside", "module"),
    [
        ("", "import settings; step = settings.STEP", "settings.py"),
        ("import settings", "step = settings.STEP", "settings.py"),
        ("", "import tools.settings; step = tools.settings.STEP", "tools/settings.py"),
        ("sys.path.append(str(Path(__file__).parent / 'lib'))", "from settings import STEP as step", "lib/settings.py"),
    ],
)
def test_two_folders_each_keep_their_own_modules(gd, top, inside, module):
    both = labelled(a=plugin(inside, top, "a/opt.py"), b=plugin(inside, top, "b/opt.py"))
    write(f"a/{module}", "STEP = 0.5")
    for step, computed in ((0.25, 4), (0.25, 0), (0.75, 2)):
        write(f"b/{module}", f"STEP = {step}")
        assert sweep(both) == (computed, {"a": gd(0.5), "b": gd(step)})


BY_PATH = "spec = importlib.util.spec_from_file_location('helper', 'lib/helper.py')"


@pytest.mark.parametrize(
    ("top", "inside"),
    [
        ("sys.path.insert(0, 'lib'); import helper", "step = helper.STEP"),
        ("sys.path.insert(0, '.'); from lib import helper", "step = helper.STEP"),
        ("sys.path.insert(0, 'lib')", "step = importlib.import_module('hel' + 'per').STEP"),
        ("", "sys.path.insert(0, 'lib'); import helper; sys.path.pop(0); step = helper.STEP"),
        (
            BY_PATH,
            "helper = importlib.util.module_from_spec(spec); spec.loader.exec_module(helper); step = helper.STEP",
        ),
    ],
)
def test_a_helper_counts_however_it_is_imported(gd, top, inside):
    name = plugin(inside, top, "plugins/rule.py")
    for text, step, computed in (("STEP = 0.5", 0.5, 2), ("STEP = 0.5  # half", 0.5, 0), ("STEP = 0.25", 0.25, 2)):
        write("lib/helper.py", text)
        assert sweep(name) == (computed, {"mine": gd(step)})


def test_a_notebooks_function_sees_the_sessions_module_or_else_the_file(session, gd):
    notebook = session("notebook", LOOP.format(top="", inside="from knobs import STEP as step"))
    for step, computed in ((0.5, 2), (0.5, 0), (0.25, 2)):
        write("session/knobs.py", f"STEP = {step}")
        assert sweep(notebook.mine) == (computed, {"mine": gd(step)})
    session("knobs", "STEP = 0.25").STEP = 0.75
    assert sweep(notebook.mine) == (2, {"mine": gd(0.75)})


def test_an_environment_variable_counts(gd, monkeypatch):
    name = plugin("step = os.environ['MY_STEP']")
    for variable, step, computed in (("MY_STEP", 0.5, 2), ("OTHER", 0.5, 0), ("MY_STEP", 0.25, 2)):
        monkeypatch.setenv(variable, str(step))
        assert sweep(name) == (computed, {"mine": gd(step)})


def with_attribute(value):
    def function(): ...

    function.step = value
    return function


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class Decorator:
    def __init__(self, value):
        self.value, self.__wrapped__ = value, write

    def __get__(self, instance, owner): ...


class Items(list):
    def __init__(self, value):
        self.value = value


def filled_cache(value):
    values = [value]
    function = functools.cache(lambda: values.pop())
    function()
    return function


@pytest.mark.parametrize(
    "holding",
    [
        with_attribute,
        Slotted,
        Decorator,
        Items,
        filled_cache,
        lambda value: functools.partial(write, with_attribute(value)),
        lambda value: types.SimpleNamespace(inner=lambda: value),
        lambda value: np.ma.array([1, 2], mask=[value == 1, False]),
        lambda value: np.vectorize(lambda x: x * value),
        lambda value: contextlib.contextmanager(lambda: (yield value)),
        lambda value: type("Made", (), {"__step__": value}),
        lambda value: np.random.default_rng(value).normal,
    ],
)
def test_a_value_counts_wherever_an_object_keeps_it(holding):
    assert of_object(holding(1)) == of_object(holding(1)) != of_object(holding(2))


def save_database(step):
    with contextlib.closing(sqlite3.connect("step.db")) as connection, connection:
        connection.executescript(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {step}")


def save_text(step):
    write("step.txt", step)


def save_if_small(step):
    if step < 0.5:
        write("steps/small", "")


def save_many(step):
    for index in range(50):
        write(f"steps/{index}", step if index == 49 else 0)


READERS = {
    "open": ("", "step = Path('step.txt').read_text()", save_text),
    "numpy": ("", "step = np.load('step.npy')", lambda step: np.save("step.npy", step)),
    "pandas": ("", "import pandas; step = pandas.read_csv('step.txt', header=None)[0][0]", save_text),
    "sqlite": (
        "from contextlib import closing",
        "with closing(sqlite3.connect('file:step.db?mode=ro', uri=True)) as c: (step,), = c.execute('SELECT * FROM t')",
        save_database,
    ),
    "cached": ("import functools\nread = functools.cache(lambda: np.loadtxt('step.txt'))", "step = read()", save_text),
    "thread": (
        "from concurrent.futures import ThreadPoolExecutor",
        "with ThreadPoolExecutor() as pool: step = pool.submit(np.loadtxt, 'step.txt').result()",
        save_text,
    ),
    "missing": (
        "from contextlib import suppress",
        "step = 0.5\n    with suppress(OSError), open('steps/small'): step = 0.25",
        save_if_small,
    ),
    "exists": ("", "step = 0.25 if Path('steps/small').exists() else 0.5", save_if_small),
    "glob": ("import glob", "step = 0.25 if glob.glob('steps/*') else 0.5", save_if_small),
    "many": ("", "step = sum(float(Path(f'steps/{i}').read_text()) for i in range(50))", save_many),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_file_that_is_read_during_a_run_counts(gd, reader):
    top, inside, save = READERS[reader]
    name = plugin(inside, top)
    save(0.5)
    assert [sweep([name, "em"])[0] for _ in range(2)] == [4, 0]
    save(0.25)
    computed, radii = sweep([name, "em"])
    assert (computed, radii["mine"]) == (2, gd(0.25))


def test_an_hdf5_file_counts(gd):
    h5py = pytest.importorskip("h5py")
    name = plugin("import h5py\n    with h5py.File('step.h5') as file: step = file['step'][()]")
    for step in (0.5, 0.25):
        with h5py.File("step.h5", "w") as file:
            file["step"] = step
        assert [sweep(name) for _ in range(2)] == [(2, {"mine": gd(step)}), (0, {"mine": gd(step)})]


def test_a_run_that_starts_a_program_is_not_reused(gd):
    name = plugin("import subprocess; step = subprocess.check_output(['cat', 'step.txt'])")
    for step in (0.5, 0.25):
        save_text(step)
        assert sweep(name) == (2, {"mine": gd(step)})


def test_a_library_that_opens_files_unseen_is_not_trusted(session):
    session("netCDF4", "", "site-packages"), session("harmless", "", "site-packages")
    for library, notes in (("netCDF4", 1), ("harmless", 0)):
        assert len(loader.load(TINY | {"optimizers": plugin(f"import {library}")}).notes) == notes


def test_a_worker_gets_the_settings_that_a_plugin_makes_in_a_library(session, gd):
    session("tunable", "STEP = 0.5", "site-packages")
    assert sweep(plugin("step = tunable.STEP", "import tunable; tunable.STEP = 0.25"))[1] == {"mine": gd(0.25)}


def test_a_plugin_that_holds_a_lock_can_be_sent():
    plan = loader.load(
        TINY | {"optimizers": plugin("with lock: step = 1", "import threading; lock = threading.Lock()")}
    )
    part = plan.settings[0].optimizers[0]
    with importable(plan.sources):
        arrived = unpack(pack(Workload({}, {"key": part}, False), plan.sources)).optimizers["key"]
        assert arrived.target.function.__globals__["lock"] is not part.target.function.__globals__["lock"]


def test_files_that_a_run_only_writes_do_not_count():
    name = plugin(
        "step = 0.5; np.save('last.npy', theta); np.load('last.npy')\n"
        "    with open('log.txt', 'a') as file: print(theta, file=file)\n"
        "    with tempfile.TemporaryDirectory() as folder: Path(folder, 'x').write_text('1')",
        "import tempfile",
    )
    assert sweep(name)[0] == 2 and len(Path("log.txt").read_text().splitlines()) == 2
    write("log.txt", ""), write("last.npy", "")
    assert sweep(name)[0] == 0


def test_a_trace_from_before_an_edit_is_not_reused():
    config = TINY | {"optimizers": plugin("step = Path('step.txt').read_text()")}
    for step, trace in ((0.5, True), (0.25, False), (0.25, True)):
        save_text(step)
        result = run("out", config | {"trace": trace})
    assert table_bytes(result.folder) == table_bytes(run("fresh", config | {"trace": True}).folder)


def test_each_run_gets_its_own_options(gd):
    write(
        "parts.py",
        "import numpy as np\nfrom polyak_exp import Model, evaluate\n"
        "def mine(run, theta, plan={'steps': [0.1]}):\n"
        "    step = plan['steps'].pop()\n"
        "    while run.active:\n"
        "        theta = theta - step * evaluate(run, theta)[1]\n"
        "def rows(n, values=[]):\n"
        "    return np.full((n, 2), values.pop())\n"
        "class Mean(Model):\n"
        "    def __init__(self, values=[]):\n"
        "        self.values = values\n"
        "    def sample(self, rng, n, theta_star):\n"
        "        return theta_star + self.values.pop()\n"
        "    def loss(self, theta, data):\n"
        "        return (theta - data) @ (theta - data) / 2, theta - data\n",
    )
    assert sweep({"name": "parts.py:mine", "plan": {"steps": ["0.25", "1/2"]}})[1] == {"mine": gd(0.5)}
    assert sweep("parts.py:mine")[1] == {"mine": gd(0.1)}
    radii = sweep("minimizer", data={"name": "parts.py:rows", "values": [5, 3]})[1]["minimizer"]
    assert radii == pytest.approx([5**0.5] * 2)
    radii = sweep("minimizer", model={"name": "parts.py:Mean", "values": [3] * 6}, seeds=8)[1]["minimizer"]
    assert radii == pytest.approx([18**0.5] * 8)


PROJECT = {
    "model.py": """\
import numpy as np
from polyak_exp import Model
import shared
class Mean(Model):
    weight = {attribute}
    def __init__(self):
        self.ridge = np.loadtxt("ridge.txt")
    def sample(self, rng, n, theta_star):
        return theta_star + shared.remembered("noise.txt") * rng.standard_normal((n, 2))
    def loss(self, theta, data):
        centre = (data[0] if isinstance(data, tuple) else data).mean(axis=0) + np.loadtxt("shift.txt")
        scale = self.weight + self.ridge
        return scale * (theta - centre) @ (theta - centre) / 2, scale * (theta - centre)
def rows(rng, n):
    return shared.GLOBAL + np.loadtxt("spread.txt") * rng.standard_normal((n, 2))
""",
    "shared.py": """\
import numpy as np
GLOBAL = {shared}
_kept = dict()
def remembered(name):
    if name not in _kept:
        _kept[name] = float(np.loadtxt(name))
    return _kept[name]
""",
    "rule.py": """\
import sys
from polyak_exp import evaluate
import shared
sys.path.append("lib")
def make(factor):
    def mine(run, theta, default={default}):
        from deep import inner
        step = factor * default * mine.extra * inner.scale() * shared.remembered("step.txt") * {literal}
        while run.active:
            theta = theta - step * evaluate(run, theta)[1]
    mine.extra = {function_attribute}
    return mine
mine = make({closure})
""",
    "lib/deep/__init__.py": "BASE = {package}\n",
    "lib/deep/inner.py": "from . import BASE\ndef scale():\n    return BASE * {helper}\n",
    **{f"{name}.txt": f"{{{name}}}" for name in ("ridge", "noise", "shift", "spread", "step")},
}
IN_FILES = "attribute shared default literal function_attribute closure package helper ridge noise shift spread step"
KNOBS = [*IN_FILES.split(), "captured", "notebook_global"]


@pytest.mark.parametrize("seed", [0, 1])
def test_after_random_edits_reused_runs_equal_fresh_ones(session, seed):
    rng, values = random.Random(seed), dict.fromkeys(KNOBS, 0.9)
    top = "GLOBAL = 1\ndef make(captured):\n    return lambda run, theta: mine(run, theta, captured)"
    notebook = session(
        "notebook", LOOP.format(top=top, inside="step *= GLOBAL").replace("theta):\n", "theta, step):\n")
    )
    data = {"data": "model.py:rows"} if seed else {}

    def tables(folder, **options):
        for name, text in PROJECT.items():
            comment = f"# {rng.random()}\n" * rng.randrange(3) if name.endswith(".py") else ""
            write(name, comment + text.format(**values))
        notebook.GLOBAL = values["notebook_global"]
        optimizers = labelled(file="rule.py:mine", object=notebook.make(values["captured"]), built_in="gd")
        result = run(folder, TINY | data | {"model": "model.py:Mean", "optimizers": optimizers}, **options)
        assert result.errors.empty, result.errors.message.tolist()
        return table_bytes(result.folder)["runs.csv"], result.manifest["computed_runs"]

    before = tables("out")[0]
    unused = {"noise"} if data else {"shared", "spread"}
    for knob in rng.sample(KNOBS, len(KNOBS)):
        values[knob] = round(rng.uniform(0.5, 0.89), 3)
        after = tables("out")[0]
        assert after == tables("fresh", fresh=True)[0], knob
        assert (after == before) == (knob in unused), knob
        if rng.random() < 0.4:
            assert tables("out") == (after, 0), f"only comments changed after {knob}"
        before = after


def test_only_the_runs_that_a_theorem_is_about_depend_on_it():
    from polyak_exp.experiment.runner import Runner

    mixture, classifier = (loader.load(config).settings[0].scenario for config in (GMM, SEPARABLE))
    for definition in (Runner, type(mixture.family)):
        assert "polyak_exp.theorems.separable" not in own_sources.reached((definition.__module__, definition.__name__))
    assert (mixture.papers, classifier.papers) == ((), ("polyak_exp.theorems.separable",))
    assert mixture.description["theorems"] != classifier.description["theorems"]


def test_own_sources_follow_every_kind_of_import(tmp_path, monkeypatch):
    files = {
        "deep/root.py": '"""Text."""\nfrom . import (\n    near,\n)\nfrom .. import unused\nfrom ..other import name\n'
        "def root():\n    '''Text.'''\n    import polyak_exp.lazy\n    return near, name\n",
        "other/__init__.py": "from .inner import name\nfrom .sibling import else_\n",
        **dict.fromkeys(["deep/near.py", "unused.py", "lazy.py", "other/inner.py", "other/sibling.py"], "name = 1\n"),
    }

    def code(edited="", old="", new=""):
        for name, text in files.items():
            write(f"polyak_exp/{name}", text.replace(old, new) if name == edited else text)
        for function in caches:
            function.cache_clear()
        return own_sources.of_references(("polyak_exp.deep.root", "root"))

    monkeypatch.setattr(own_sources, "PACKAGE", tmp_path / PACKAGE.name)
    caches = []
    for name in ("sources", "sources_digest", "_outline", "of_references"):
        caches.append(functools.cache(getattr(own_sources, name).__wrapped__))
        monkeypatch.setattr(own_sources, name, caches[-1])
    monkeypatch.setattr(cache, "sources", own_sources.sources)
    first = code()
    counts = [name for name in files if code(name, "name = 1", "name = 2") != first]
    assert counts == ["deep/near.py", "lazy.py", "other/inner.py"]
    assert code("deep/root.py", "Text.", "Other.") == code("lazy.py", "1", "(1)  # a comment") == first
    assert code("deep/root.py", "near, name", "name, near") != first


def test_a_librarys_precision_counts(gd):
    name = plugin("import mpmath; step = mpmath.mp.prec / 100")
    for bits, computed in ((53, 4), (53, 0), (25, 2), (25, 0), (53, 2)):
        with mpmath.workprec(bits):
            found, radii = sweep([name, "em"])
        assert (found, radii["mine"]) == (computed, gd(bits / 100))


def test_importing_a_library_changes_no_precision(monkeypatch):
    found = []
    for variable, loaded in (("0", None), ("0", False), ("1", False), ("0", True), ("1", None), ("1", True)):
        monkeypatch.setenv("JAX_ENABLE_X64", variable)
        jax = types.SimpleNamespace(config=types.SimpleNamespace(jax_enable_x64=loaded))
        monkeypatch.setitem(sys.modules, "jax", None if loaded is None else jax)
        found.append(precision.in_force())
    assert found == [found[0]] * 3 + [found[3]] * 3 and found[0] != found[3]


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_a_file_in_shared_memory_counts_and_a_device_does_not(gd):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        name = plugin(f"step = Path('{folder}/step').read_text() + Path(os.devnull).read_text()")
        for step, computed in ((0.5, 2), (0.5, 0), (0.25, 2)):
            write(f"{folder}/step", step)
            assert sweep(name) == (computed, {"mine": gd(step)})


def test_the_compile_cache_is_not_stamped(monkeypatch, tmp_path):
    monkeypatch.setattr(reads, "cache_folder", lambda: tmp_path / "cache")
    write("cache/entry/code.nbc", "code"), write("cache.txt", "")
    with (watch := reads.Reads()).watching():
        with checked_out(tmp_path / "cache/entry"):
            assert [path.read_text() for path in (tmp_path / "cache").rglob("*.nbc")] == ["code"]
        assert not watch.stamps
        Path("cache.txt").read_text()
    assert f"file:{tmp_path}/cache.txt" in watch.stamps


@pytest.mark.parametrize(
    "module",
    [
        "importlib.import_module('knobs')",
        "__import__('knobs')",
        "sys.modules['knobs']",
        "load('knobs')",
        "importlib.import_module('KNOBS'.lower())",
    ],
)
def test_a_sessions_module_counts_when_a_call_imports_it(session, gd, monkeypatch, module):
    for name, loaded in list(sys.modules.items()):  # a notebook has not loaded this test suite
        if loaded and is_users(loaded) and name != "__main__":
            monkeypatch.delitem(sys.modules, name)
    knobs = session("knobs", "STEP = 0.5")
    notebook = session("notebook", LOOP.format(top="load = importlib.import_module", inside=f"step = {module}.STEP"))
    for knobs.STEP, computed in ((0.5, 2), (0.5, 0), (0.25, 2)):
        assert sweep(notebook.mine) == (computed, {"mine": gd(knobs.STEP)})


def test_a_computed_import_of_another_plugins_helper_counts(gd):
    first = plugin("step = importlib.import_module('HELPER'.lower()).STEP", name="first.py")
    both = labelled(a=first, b=plugin("step = helper.STEP", "import helper"))
    for step, computed in ((0.5, 4), (0.5, 0), (0.25, 4)):
        write("helper.py", f"STEP = {step}")
        assert sweep(both) == (computed, {"a": gd(step), "b": gd(step)})


@pytest.mark.parametrize(
    ("inside", "after_another"),
    [
        ("step = os.environ.get('my_step'.upper(), 0.5)", 0),
        ("step = os.getenv(key := 'my_step'.upper(), '0.5'); os.environ[key] = step", 0),
        ("os.environ['MINE'] = '1'; step = os.environ['MINE'] and os.environ.get('my_step'.upper(), 0.5)", 0),
        ("step = os.environ.copy().get('my_step'.upper(), 0.5)", 2),
    ],
)
def test_a_variable_counts_however_it_is_read(gd, monkeypatch, inside, after_another):
    name = plugin(inside)
    assert [sweep(name) for _ in range(2)] == [(2, {"mine": gd(0.5)}), (0, {"mine": gd(0.5)})]
    monkeypatch.setenv("OTHER", "1")
    assert sweep(name)[0] == after_another
    monkeypatch.setenv("MY_STEP", "0.25")
    assert sweep(name) == (2, {"mine": gd(0.25)})


KEEPERS = """\
import functools, threading
import numpy as np
from polyak_exp import Model
UNSET = object()
class Plain(Model):
    def sample(self, rng, n, theta_star):
        return theta_star + rng.standard_normal((n, 2))
    def loss(self, theta, data):
        return (theta - self.mean(data)) @ (theta - self.mean(data)) / 2, theta - self.mean(data)
    def mean(self, data):
        return data.mean(axis=0)
class Keeper(Plain):
    def __init__(self):
        with open("built.txt", "a") as file:
            file.write("x")
        self.kept, self.nested, self.large = UNSET, {"inner": [[]]}, np.zeros((200_000, 3))[:, :2]
        self.closure = lambda: self.kept
        self.cached = functools.cache(self.sum)
    def sum(self):
        return self.closure() + self.nested["inner"][0][0] + self.large[-1]
    def mean(self, data):
        if self.kept is UNSET:
            self.kept = data.mean(axis=0) / 4
            self.nested["inner"][0].append(self.kept)
            self.large[-1] += 2 * self.kept
        return self.cached()
class Locked(Keeper):
    def __init__(self):
        super().__init__()
        self.lock, self.wrapper = threading.Lock(), Wrapper()
class Wrapper:
    def __init__(self):
        self.inner = []
    def __getattr__(self, name):
        return getattr(self.inner, name)
"""


@pytest.mark.parametrize("form", ["file", "instance", "unpicklable"])
def test_each_trial_gets_its_own_model_which_is_built_once(session, form):
    notebook = session("keepers", KEEPERS)
    model = (
        "session/keepers.py:Keeper" if form == "file" else notebook.Keeper() if form == "instance" else notebook.Locked
    )
    right = sweep("minimizer", model=notebook.Plain, seeds=4)[1]["minimizer"]
    assert len(set(right)) == 4
    assert sweep("minimizer", model=model, seeds=4)[1]["minimizer"] == pytest.approx(right)
    assert Path("built.txt").read_text() == "x"


def test_copies_of_a_large_array_take_no_memory_and_never_run_out():
    copies = Copies(types.SimpleNamespace(table=np.ones((1000, 1001))[:, 1:]))
    copies.take().table[0, 0] = 5
    tracemalloc.start()
    try:
        kept = [copies.take() for _ in range(2000)]
        assert tracemalloc.get_traced_memory()[1] < kept[0].table.nbytes
    finally:
        tracemalloc.stop()
    assert {item.table[0, 0] for item in kept} == {1}


def test_a_model_with_a_librarys_callable_serves_on_until_it_changes():
    copies = Copies(types.SimpleNamespace(function=np.poly1d([1, 2]), large=np.zeros(200_000), small=[]))
    for change in (lambda model: model.small.append(1), lambda model: model.large.fill(1)):
        model = copies.take()
        assert copies.take() is model
        change(model)
        assert not copies.take().small and not copies.take().large.any()


def test_a_model_that_draws_from_its_own_generator_is_refused(session):
    text = "class Own(Plain):\n    def __init__(self):\n        self.rng = np.random.default_rng(0)\n"
    text += "    def sample(self, rng, n, theta_star):\n        return super().sample(self.rng, n, theta_star)\n"
    with pytest.raises(InputError, match="two results for one seed"):
        sweep("minimizer", model=session("keepers", KEEPERS + text).Own)
