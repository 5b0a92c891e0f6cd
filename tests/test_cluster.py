"""A real Dask scheduler and two workers, all on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from polyak_exp.config.bundled import FOLDER
from tests.helpers import GMM, TOOL, budget, cli, run, save, table_bytes
from tests.test_interruptions import stored_runs, wait_until

DASK = str(Path(sys.executable).with_name("dask"))
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
RULE = """
import time
from polyak_exp import evaluate

def slow(run, theta):
    import helper
    time.sleep(0.02)
    while run.active:
        theta = theta - helper.STEP * evaluate(run, theta)[1]
"""


@pytest.fixture
def cluster(tmp_path):
    elsewhere, file = tmp_path / "elsewhere", tmp_path / "scheduler.json"
    elsewhere.mkdir()
    options = {
        "cwd": elsewhere,
        "stderr": subprocess.DEVNULL,
        "env": os.environ | {"DASK_TEMPORARY_DIRECTORY": str(elsewhere)},
    }
    processes = [subprocess.Popen([DASK, "scheduler", "--port", "0", "--scheduler-file", file, *LOOPBACK], **options)]
    try:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]

        def add_workers():
            command = [DASK, "worker", address, "--nthreads", "1", "--no-nanny", *LOOPBACK]
            processes.extend(subprocess.Popen(command, **options) for _ in range(2))

        yield address, processes, add_workers
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_sweep_survives_a_killed_worker_and_needs_no_shared_files(tmp_path, cluster):
    address, processes, add_workers = cluster
    home = tmp_path / "home"
    home.mkdir()
    (home / "rule.py").write_text(RULE)
    (home / "helper.py").write_text("STEP = 0.5")
    shutil.copy(FOLDER / "data/iris.csv", home)
    config = {"model": "gmm", "data": {"path": "iris.csv", "target": "species"}, "n": [50, 100, 150], "seeds": 100}
    config = save(home / "c.yaml", config | {"optimizers": ["em", "rule.py:slow"], "trace": True})
    local = run("local", config, jobs=2)

    client = subprocess.Popen([TOOL, "run", config, "--out", "remote", "--scheduler", address, "--no-plot"])
    processes.append(client)
    wait_until((tmp_path / "remote/UNFINISHED").exists)
    shutil.rmtree(home)  # before any worker exists
    add_workers()
    wait_until(lambda: stored_runs(tmp_path / "remote") > 60)
    listening = [
        c.laddr.ip
        for process in processes
        for c in psutil.Process(process.pid).net_connections()
        if c.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}
    processes[-1].kill()
    assert stored_runs(tmp_path / "remote") < 600
    assert client.wait(200) == 0
    assert local.errors.empty and table_bytes(tmp_path / "remote") == table_bytes(local.folder)

    from distributed import Client

    with Client(address) as connection:
        assert table_bytes(run("api", GMM, scheduler=connection).folder) == table_bytes(run("here", GMM).folder)


def test_a_scheduler_that_is_gone_is_bad_input(tmp_path, cluster):
    address, processes, _ = cluster
    processes[0].kill()
    done = cli("run", save(tmp_path / "c.yaml", GMM), "--scheduler", address)
    assert done.returncode == 2 and "cannot reach" in done.stderr and not (tmp_path / "results").exists()


def test_an_interrupted_sweep_frees_its_workers(tmp_path, cluster):
    address, processes, add_workers = cluster
    add_workers()
    endless = {"model": "power_sum", "seeds": 2, "optimizers": {"name": "gd", "step": 1e-12}, "stop": budget(10**13)}
    assert run("warm", endless | {"stop": budget(1)}, scheduler=address).errors.empty
    processes.append(subprocess.Popen([TOOL, "run", save(tmp_path / "c.yaml", endless), "--scheduler", address]))

    from distributed import Client

    with Client(address) as connection:

        def busy():
            return sum(connection.run(lambda dask_worker: len(dask_worker.active_threads)).values())

        wait_until(lambda: busy() and (time.sleep(2) or busy()))
        processes[-1].terminate()
        assert processes[-1].wait(30) == 130
        wait_until(lambda: not busy(), 30)
