"""The cost of a run that does almost nothing, against benchopt."""

import pandas as pd

from tests.benchmarks.timing import SCRATCH, TOOL, process, sweep

BENCHOPT = {
    "objective.py": """
from benchopt import BaseObjective
class Objective(BaseObjective):
    name = "quartic"
    def set_data(self, start): self.start = start
    def get_objective(self): return dict(start=self.start)
    def evaluate_result(self, theta): return dict(value=float((theta**4).sum()))
    def get_one_result(self): return dict(theta=self.start)
""",
    "datasets/point.py": """
import numpy as np
from benchopt import BaseDataset
class Dataset(BaseDataset):
    name = "point"
    def get_data(self): return dict(start=np.array([0.3, 0.4]))
""",
    "solvers/gd.py": """
from benchopt import BaseSolver
class Solver(BaseSolver):
    name = "gd"
    sampling_strategy = "run_once"
    def set_objective(self, start): self.start = start
    def run(self, _):
        self.theta = self.start
        for _ in range(3): self.theta = self.theta - 0.01 * 4 * self.theta**3
    def get_result(self): return dict(theta=self.theta)
""",
}
CONFIG = {
    "model": {"name": "power_sum", "powers": [4, 4]},
    "init": {"theta": [0.3, 0.4]},
    "optimizers": ["gd"],
    "stop": {"rule": "budget", "max_iterations": 3},
}

if __name__ == "__main__":
    folder = SCRATCH / "quartic"
    for name, text in BENCHOPT.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    command = (
        TOOL.with_name("benchopt"),
        "run",
        folder,
        "--no-plot",
        "--no-display",
        "--output",
        "out",
        "--n-repetitions",
    )
    first, many = (process(*command, count)[0] for count in (1, 2001))
    theirs = (many - first) / 2000  # its start-up is left out; ours is not

    sweep("tiny", CONFIG)
    ours = sweep("tiny", CONFIG | {"seeds": 100_000})[0] / 100_000
    answer = pd.read_csv(SCRATCH / "tiny/runs.csv").loss
    assert abs(answer - pd.read_parquet(folder / "outputs/out.parquet").objective_value[0]).max() < 1e-15
    print(f"100,000 tiny runs: {ours * 1e6:.0f} µs a run; benchopt {theirs * 1e6:.0f} µs; {theirs / ours:.0f}×")
    sampled = {"model": "gmm", "theta_star": [0, 0], "n": 20, "optimizers": ["em", "polyak"], "seeds": 50_000}
    sweep("tiny", sampled | {"seeds": 1})  # warms the compile cache
    ours = sweep("tiny", sampled)[0] / 100_000
    print(f"the same, each pair on its own sample and solve: {ours * 1e6:.0f} µs a run; {theirs / ours:.0f}×")
