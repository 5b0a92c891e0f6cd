"""More workers, more seeds, more rows and longer traces."""

import sys

from polyak_exp.config.bundled import bundled
from tests.benchmarks.timing import process, sweep

GMM = {"model": "gmm", "theta_star": [0, 0], "n": 50_000, "seeds": 1000, "optimizers": ["em", "adaptive_polyak"]}
PLUGIN = GMM | {
    "model": f"{bundled()['unequal_mixture'].with_suffix('.py')}:UnequalMixture",
    "optimizers": ["em", "polyak"],
}
GLM = {"model": {"name": "glm", "sigma": 0.1}, "theta_star": [0, 0], "optimizers": ["polyak"], "n": 10**8, "seeds": 4}
DRAW = """
import numpy as np
rng, block = np.random.Generator(np.random.SFC64(0)), np.empty(100_000)
for _ in range(4 * 3000): rng.standard_normal(out=block)
"""


def tenfold(title, small, large):
    (short, little), (long, much) = (sweep("scaling", config) for config in (small, large))
    print(
        f"ten times the {title}: {long / short:.1f}× the time ({short:.1f} to {long:.1f} s), "
        f"{little:.0f} to {much:.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    for title, config in (("built-in", GMM | {"seeds": 10_000}), ("plug-in", PLUGIN | {"seeds": 5000})):
        sweep("scaling", config | {"seeds": 1})
        one, two = (sweep("scaling", config, "--jobs", jobs)[0] for jobs in (1, 2))
        print(f"two workers against one, {title}: {one / two:.2f}× ({one:.1f} to {two:.1f} s)", flush=True)
    sweep("scaling", GLM | {"n": 1000})
    seconds, memory = sweep("scaling", GLM, "--jobs", 1)
    drawing, _ = process(sys.executable, "-c", DRAW)
    print(f"glm at n = 1e8: {memory:.0f} MB, and {seconds / drawing:.2f}× the time NumPy takes to draw the data")
    tenfold("seeds", GMM, GMM | {"seeds": 10_000})
    rows = GMM | {"theta_star": [1, 1], "optimizers": ["polyak"], "seeds": 40}
    tenfold("rows", rows | {"n": 10**6}, rows | {"n": 10**7})
    traced = GLM | {
        "n": 1000,
        "seeds": 10,
        "optimizers": ["gd"],
        "trace": True,
        "theta_star": [0, 0],
        "model": "polynomial",
    }
    traced |= {"n": "population"}
    tenfold(
        "trace length",
        *(traced | {"stop": {"rule": "budget", "max_iterations": steps}} for steps in (3 * 10**6, 3 * 10**7)),
    )
