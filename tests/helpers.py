import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import polyak_exp
from polyak_exp.compiled.batch import Batch
from polyak_exp.compiled.jit import address, call

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
TOOL = str(Path(sys.executable).with_name("polyak-exp"))
GMM = {"model": "gmm", "theta_star": [0, 0], "n": [200, 400, 800], "seeds": 3, "optimizers": ["em", "polyak"]}
SEPARABLE = {"model": "linear_classifier", "data": "random_separable", "n": 30, "optimizers": "risk_adaptive"}


def run(out, config, **options):
    return polyak_exp.run(config, out=out, **{"plot": False, "progress": False, "jobs": 1} | options)


def budget(steps):
    return {"rule": "budget", "max_iterations": steps}


def save(path, config):
    path.write_text(json.dumps(config))
    return path


def cli(*arguments, cwd=None, environment=None, **options):
    """The installed command. Whatever happens, it must not show a traceback."""
    done = subprocess.run(
        [TOOL, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        timeout=300,
        env=os.environ | (environment or {}),
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def table_bytes(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.csv"))}


def numerical_gradient(function, theta, step=1e-6):
    return np.array(
        [(function(theta + step * axis) - function(theta - step * axis)) / (2 * step) for axis in np.eye(len(theta))]
    )


def on_rows(kernel, theta, rows, size=None):
    """The loss and gradient from a minibatch kernel, on the first `size` of these rows."""
    batch, gradient = Batch.blank(data=kernel.data, rows=address(rows), known=rows.size), np.empty(theta.size)
    batch.size = size or rows.size
    return call(kernel.function, address(batch), address(theta), address(gradient)), gradient
