"""The results folder: what is reused, what is refused, and what is never lost."""

import csv
import io
import json
import resource
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import polyak_exp
from polyak_exp import InputError, Result
from polyak_exp.errors import PACKAGE
from polyak_exp.experiment.trial import stream
from polyak_exp.results.csv_text import csv_text
from polyak_exp.results.folder import locked, protect
from polyak_exp.results.layout import FORMAT_VERSION
from tests.helpers import GMM, ROOT, SEPARABLE, budget, cli, run, save, table_bytes


def computed(folder, config, **options):
    return run(folder, config, **options).manifest["computed_runs"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_files_and_columns_of_the_contract(tmp_path):
    result = run(tmp_path / "out", GMM | {"trace": True, "sweep": {"model.sigma": [2, 1]}}, plot=True)
    headers = {name: text.decode().split("\n")[0] for name, text in table_bytes(result.folder).items()}
    assert headers["runs.csv"].startswith(
        "optimizer,n,seed,model.sigma,status,iterations,radius,min_radius,loss,excess_loss"
    )
    assert headers["traces.csv"] == "optimizer,n,seed,model.sigma,iteration,loss,radius,excess_loss,gradient_norm"
    assert headers["fits.csv"].startswith("optimizer,metric,against,slope,low,high,expected,verdict")
    assert {"figure.png", "figure.pdf", "figure.svg"} < {path.name for path in result.folder.iterdir()}
    assert {"format_version", "config", "versions", "source_hashes", "data_hashes", "wall_time"} < set(result.manifest)
    keys = result.runs[["optimizer", "n", "seed", "model.sigma"]].to_numpy().tolist()
    assert keys == sorted(keys) and len(keys) == 36
    with open(result.folder / "runs.csv") as file:
        assert [float(row["loss"]) for row in csv.DictReader(file)] == result.runs.loss.tolist()
    first = result.runs.query("optimizer == 'em' and n == 200 and `model.sigma` == 1").radius
    assert result.summary.loc[0, ["radius_mean", "radius_se", "radius_q50"]].tolist() == pytest.approx(
        [first.mean(), first.sem(), first.median()]
    )
    assert computed(result.folder, result.manifest["config"]) == 0, "the resolved config is the same experiment"


@pytest.mark.parametrize(
    "config",
    [
        GMM | {"model": "mlr", "n": [300, 20_000], "seeds": 20},
        SEPARABLE | {"seeds": 20, "optimizers": ["sgd", "risk_adaptive"]},
    ],
)
def test_bytes_do_not_depend_on_workers_or_order(tmp_path, config):
    config = config | {"trace": True}
    one = run(tmp_path / "one", config, jobs=1)
    four = run(tmp_path / "four", config | {"optimizers": config["optimizers"][::-1]}, jobs=4)
    run(tmp_path / "parts", config | {"optimizers": config["optimizers"][1:], "seeds": [7, 3]})
    assert table_bytes(one.folder) == table_bytes(four.folder) == table_bytes(run(tmp_path / "parts", config).folder)


def test_distinct_runs_have_distinct_streams():
    keys = [
        (seed, n, purpose) for seed in (0, 5, 2**32, 5 * 2**32) for n in (None, 1, 5, 2**32) for purpose in range(3)
    ]
    assert len({stream(*key).integers(2**63) for key in keys}) == len(keys)


def test_only_missing_runs_are_computed(tmp_path):
    out = tmp_path / "out"
    assert computed(out, GMM) == 18
    assert computed(out, GMM | {"seeds": [3, 2, 1, 0]}) == 6
    assert computed(out, GMM | {"n": [800, 100]}) == 6
    assert computed(out, GMM | {"optimizers": ["gd", "polyak", {"name": "em", "label": "EM"}]}) == 9
    assert computed(out, GMM | {"sweep": {"model.sigma": [1, 2]}}) == 18
    assert computed(out, GMM | {"optimizers": ["gd", "em"], "sweep": {"optimizers.step": [0.01, 0.5]}}) == 9
    assert (
        computed(
            out, GMM | {"title": "New", "expect": {"metric": "radius", "growth": "log"}, "figure": {"metric": "loss"}}
        )
        == 0
    )
    assert computed(out, GMM | {"trace": True}) == 18 and computed(out, GMM) == 0 and not (out / "traces.csv").exists()
    assert computed(out, GMM, fresh=True) == 18 and computed(out, GMM | {"seeds": 4}) == 6
    assert computed(out, SEPARABLE) == 1 and computed(out, SEPARABLE | {"expect": {"bound": "theorem_2_1"}}) == 0


def test_a_changed_config_keeps_the_earlier_tables(tmp_path):
    first = run(tmp_path / "out", GMM)
    run(tmp_path / "out", GMM | {"seeds": 4})
    assert not (tmp_path / "out/earlier").exists()
    run(tmp_path / "out", GMM | {"theta_star": [1, 1]})
    pd.testing.assert_frame_equal(
        Result(tmp_path / "out/earlier/1").runs.query("seed < 3").reset_index(drop=True), first.runs
    )


def test_edited_package_code_recomputes_only_what_it_can_change(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "copy/polyak_exp")
    environment, config = (
        {"PYTHONPATH": str(tmp_path / "copy"), "NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        save(tmp_path / "c.yaml", GMM),
    )
    run(tmp_path / "results/c", config)
    for file, missing in (
        ("plotting/panels.py", 0),
        ("models/glm.py", 0),
        ("optimizers/polyak.py", 9),
        ("compiled/elementary.py", 18),
    ):
        with open(tmp_path / "copy/polyak_exp" / file, "a") as source:
            source.write("EDITED = True\n")
        assert f" {missing} to compute" in cli("run", config, "--dry-run", environment=environment).stdout


@pytest.mark.parametrize("name", ["notes.txt", "runs.csv", "manifest.json", "runs.sqlite", "UNFINISHED"])
def test_someone_elses_folder_is_left_alone(tmp_path, name):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / name).write_text('{"mine": 1}')
    before = snapshot(tmp_path / "theirs")
    for call in (lambda: run("theirs", GMM, fresh=True), lambda: polyak_exp.plot("theirs")):
        with pytest.raises(InputError, match="theirs"):
            call()
    assert snapshot(tmp_path / "theirs") == before


def test_a_second_run_on_one_folder_is_refused(tmp_path):
    out = run(tmp_path / "out", GMM).folder
    before = table_bytes(out)
    with locked(out):
        done = cli("run", save(tmp_path / "c.yaml", GMM | {"seeds": 1}), "--out", out, "--fresh")
    assert done.returncode == 2 and "another polyak-exp" in done.stderr and table_bytes(out) == before


def test_a_newer_format_is_refused_untouched(tmp_path):
    result = run(tmp_path / "out", GMM)
    (result.folder / "manifest.json").write_text(json.dumps(result.manifest | {"format_version": FORMAT_VERSION + 1}))
    before = snapshot(result.folder)
    for call in (
        lambda: run("out", GMM, fresh=True),
        lambda: polyak_exp.plot("out"),
        lambda: polyak_exp.check(["out"]),
        lambda: polyak_exp.report(["out"]),
    ):
        with pytest.raises(InputError, match=f"format {FORMAT_VERSION + 1} by a newer"):
            call()
    assert snapshot(result.folder) == before


@pytest.mark.parametrize("name", ["estimation", "classifier"])
def test_stored_folders_of_format_1_open_whole(tmp_path, name):
    """These folders must never be regenerated: a later format adds a migration and new folders beside them."""
    stored = ROOT / "tests/stored/format_1" / name
    folder = shutil.copytree(stored, tmp_path / name)
    result = polyak_exp.plot(folder)
    assert len(result.runs) == result.manifest["runs"] and len(result.traces) > len(result.runs)
    assert "pass" in set(result.fits.verdict) and "fail" not in set(result.fits.verdict)
    for table in ("fits.csv", "summary.csv"):
        old = pd.read_csv(stored / table).drop(
            columns=["low", "high", "reason", "verdict", "tolerance"], errors="ignore"
        )
        pd.testing.assert_frame_equal(pd.read_csv(folder / table)[old.columns], old, rtol=1e-9)
    assert polyak_exp.report([folder]).exists()
    run(folder, GMM)
    assert (folder / "earlier/1/runs.csv").read_bytes() == (stored / "runs.csv").read_bytes()


def test_the_stored_folder_of_format_2_opens_whole(tmp_path):
    """It has every kind of raw table, and must never be regenerated either."""
    stored = ROOT / "tests/stored/format_2/everything"
    result = polyak_exp.plot(shutil.copytree(stored, tmp_path / "everything"))
    assert result.manifest["format_version"] == 2 and len(result.runs) == result.manifest["runs"] == 24
    assert (result.runs.seconds > 0).all() and len(result.traces) > 24 and len(result.tuning) == 18
    assert result.bounds.violations.equals(pd.read_csv(stored / "bounds.csv").violations) and result.passed
    for table in ("fits.csv", "summary.csv"):
        old = pd.read_csv(stored / table).drop(columns=["low", "high", "reason"], errors="ignore")
        pd.testing.assert_frame_equal(pd.read_csv(result.folder / table)[old.columns], old, rtol=1e-9)
    assert polyak_exp.report([result.folder]).exists()


def test_a_full_disk_keeps_the_runs_that_this_sweep_finished(tmp_path):
    # Slow enough to be saved in many batches, each far smaller than the limit.
    (tmp_path / "rule.py").write_text(
        "import time\nfrom polyak_exp import evaluate\n\n"
        "def slow(run, theta):\n    time.sleep(0.01)\n    evaluate(run, theta)\n"
    )
    config = save(tmp_path / "c.yaml", GMM | {"n": 50, "seeds": 250, "optimizers": "./rule.py:slow"})
    clean = run("clean", config).folder  # which also fills the compile cache
    limit = (clean / "runs.sqlite").stat().st_size * 3 // 4  # no file may grow past this
    done = cli(
        "run", config, "--out", "out", "--jobs", 1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )  # fmt: skip
    assert done.returncode == 1 and "Finished runs are kept" in done.stderr and "free some space" in done.stderr
    with pytest.raises(InputError, match="has not finished"):
        Result("out")
    with closing(sqlite3.connect("out/runs.sqlite")) as store:
        (stored,) = store.execute("SELECT count(*) FROM runs").fetchone()
    assert 0 < stored < 250 and computed("out", config) == 250 - stored
    assert table_bytes(tmp_path / "out") == table_bytes(clean)


def test_check_counts_and_lists_the_allowed_inconclusive_verdicts():
    unfinished = {"metric": "radius", "at_most": 100, "optimizer": "gd"}
    config = GMM | {"optimizers": ["em", {"name": "gd", "step": 1e-9}], "stop": {"max_iterations": 500}}
    passing = unfinished | {"optimizer": "em"}
    assert not run("out", config | {"expect": [passing, unfinished]}).passed
    assert len(polyak_exp.check(["out"])) == 1
    assert run("out", config | {"expect": [passing, unfinished | {"allow": "inconclusive"}]}).passed
    done = cli("check", "out")
    first, listed = done.stdout.splitlines()
    assert done.returncode == 0 and "1 pass and 1 inconclusive" in first and "gd, radius: inconclusive" in listed


def test_freshly_compiled_and_cached_code_give_the_same_bytes(tmp_path):
    sizes = {"n": [200, 20_000], "stop": budget(30)}
    mixed = GMM | sizes | {"optimizers": "polyak", "sweep": {"model.name": ["gmm", "mlr", "glm"]}}
    network = SEPARABLE | sizes | {"model": "two_layer", "sweep": {"model.loss": ["exp", "logistic"]}}
    configs = save(tmp_path / "a.yaml", mixed), save(tmp_path / "b.yaml", network)
    for out in ("fresh", "cached"):
        cli("run", *configs, "--out", out, "--no-plot", environment={"NUMBA_CACHE_DIR": str(tmp_path / "cache")})
    for name in "ab":
        assert table_bytes(tmp_path / "fresh" / name) == table_bytes(tmp_path / "cached" / name) != {}


def test_a_log_gets_no_progress_flood(tmp_path):
    done = cli("run", save(tmp_path / "c.yaml", GMM | {"seeds": 3000}), "--no-plot")
    assert done.returncode == 0 and len(done.stderr.splitlines()) < 8
    assert np.isfinite(Result("results/c").fits.slope).all()


def test_columns_are_written_as_the_csv_module_writes_their_cells():
    rng = np.random.default_rng(0)
    floats = [*(rng.standard_normal(3000) * 10.0 ** rng.integers(-20, 20, 3000)).tolist()]
    floats += np.frombuffer(rng.bytes(8000)).tolist()
    floats += [0.0, -0.0, 1e-4, 1e15, 1e16, 5e-324, 3.0, np.inf, -np.inf, np.nan, None, np.float64(0.1)]
    pools = [floats, [1, -2, 10**30, None], ["a", "", "=1", 'a,"b"\n', 7, None], [1, 1.0, True, [0.5, 2.0], np.nan]]
    rows = [[pool[index % len(pool)] for pool in pools] for index in range(len(floats))]
    wanted = io.StringIO()
    csv.writer(wanted, lineterminator="\n").writerows(map(protect, row) for row in rows)
    assert csv_text(rows) == wanted.getvalue() and csv_text([]) == ""
