"""The `solver` benchmark for hybrid stars."""

import nsray
from benchmarks.solver import time_against_lalsuite


def run() -> dict:
    return time_against_lalsuite(nsray.HybridPrior())
