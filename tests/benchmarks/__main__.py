"""Runs the sections named on the command line, or all of them, each in a process of its own."""

import compileall
import os
import platform
import subprocess
import sys

from polyak_exp.errors import PACKAGE

SECTIONS = ("kernels", "sweeps", "derived", "own_sweeps", "overhead", "stochastic", "scaling", "commands")

compileall.compile_dir(PACKAGE, quiet=1)  # as pip does for an installed copy, and has done for the peers
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}.")
for section in sys.argv[1:] or SECTIONS:
    print(f"\n== {section}", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{section}"], check=True)
