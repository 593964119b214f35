"""Whole commands, in wall-clock seconds, beside a Python that only imports NumPy."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np


def time_command(*arguments: object, rounds: int = 3, **variables: str) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def build_eos_table(rows: int) -> np.ndarray:
    """Columns of ε and p."""
    x = np.geomspace(1e-6, 12, rows)
    return np.column_stack([150 * x + 1.5 * x**3, 3 * x**3 + 0.5 * x**1.4])


def run() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for rows in (2000, 20_000):
            header = "energy_density [MeV/fm3],pressure [MeV/fm3]"
            np.savetxt(
                directory / f"eos{rows}.csv", build_eos_table(rows), delimiter=",", header=header
            )
        for count in (40, 100):
            stars = rng.normal((1.5, 0.1, 12, 1), (0.2, 0, 1, 0), (count, 4))
            header = "mass,mass_error,radius,radius_error"
            np.savetxt(directory / f"stars{count}.csv", stars, delimiter=",", header=header)
        commands = {
            "help": ["--help"],
            "solve_2000_rows": ["solve", directory / "eos2000.csv"],
            "solve_20000_rows": ["solve", directory / "eos20000.csv"],
            "solve_by_name": ["solve", "FSU2R"],
            "solve_and_plot": ["solve", "FSU2R", "--plot", directory / "curve.png"],
            "third_family_18_stars": ["score", "third-family", "table1"],
            "third_family_100_stars": ["score", "third-family", directory / "stars100.csv"],
            "sound_speed_18_stars": ["score", "sound-speed", "table1"],
            "sound_speed_100_stars": ["score", "sound-speed", directory / "stars100.csv"],
            "posterior_data_2025": ["score", "posterior", "data-2025"],
            "posterior_100_stars": ["score", "posterior", directory / "stars100.csv"],
            "infer_4_stars": ["infer", "nicer"],
            "infer_data_2025": ["infer", "data-2025"],
            "infer_40_stars": ["infer", directory / "stars40.csv"],
        }
        row = {
            label: time_command("-m", "nsray", *arguments) for label, arguments in commands.items()
        }
        forecast = ["forecast", "strobe-x", "--truth", "posterior", "--repeats"]
        single_round_commands = {  # A second round would find its work done.
            "infer_out": ["infer", "data-2025"],
            "export_100": ["export", directory / "infer_out", "--count", 100],
            "export_5000": ["export", directory / "infer_out", "--count", 5000],
            "forecast_10": [*forecast, 10],
            "forecast_neural_300": [*forecast, 300, "--model", "posterior"],
            "forecast_neural_3000": [*forecast, 3000, "--model", "posterior"],
        }
        for label, arguments in single_round_commands.items():
            row[label] = time_command(
                "-m", "nsray", *arguments, "--out", directory / label, rounds=1
            )
        for label in ("solve_by_name", "infer_data_2025"):
            cache = str(directory / f"cache-{label}")
            row[f"{label}_first_ever"] = time_command(
                "-m", "nsray", *commands[label], rounds=1, NUMBA_CACHE_DIR=cache
            )
    floor = time_command("-c", "import numpy")
    return {"peer": "import numpy", "peer_seconds": floor, "ratio": floor / row["help"], **row}
