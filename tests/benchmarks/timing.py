"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TOOL = Path(sys.executable).with_name("polyak-exp")
_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)


def fastest(functions, rounds=5):
    """The best time of each function. They take turns, so that a busy moment hits all of them alike."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def process(*command, expect=0, **environment):
    """The seconds and the peak megabytes of a whole process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        assert child.returncode == expect, log.read().decode()
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def write_config(name, config):
    path = SCRATCH / f"{name}.yaml"
    path.write_text(json.dumps(config))
    return path


def sweep(name, config, *options, **environment):
    """Time a fresh `run`, with its tables and fits but no figure, since the peers draw none."""
    command = TOOL, "run", write_config(name, config), "--out", SCRATCH / name, "--fresh", "--no-plot", *options
    return process(*command, **environment)
