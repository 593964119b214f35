"""A 100 MB text file of samples, read and fitted, beside NumPy's bare parser on the same file."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import time_against_peer
from nsray.io.observation_reader import read_observation

ROWS = 2_000_000  # Of 50 characters


def run() -> dict:
    samples = np.random.default_rng(0).normal([1.4, 12], [0.1, 1], (ROWS, 2))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "samples.txt")
        np.savetxt(path, samples)
        times = time_against_peer(
            lambda: read_observation(path), lambda: np.loadtxt(path), rounds=2
        )
    return {"peer": "numpy.loadtxt", **times}
