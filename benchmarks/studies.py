"""A study and a sweep as a command and as a job, beside what Ray and MLflow alone take to start."""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

from benchmarks.commands import time_command
from benchmarks.serve import find_free_port
from nsray.cluster import runtime
from nsray.cluster.config import Study
from nsray.cluster.stages.study import run_study

FLOOR = """
import sys, mlflow
from nsray.cluster.runtime import connect
mlflow.MlflowClient(f"sqlite:///{sys.argv[1]}").create_experiment("floor")
with connect():
    import ray
    ray.get(ray.remote(lambda: 0).remote())
"""


def build_study_config(curves: int) -> dict[str, Any]:
    """Simulation and its report, with no model."""
    mocks = {"ensemble": "curves", "stars": 12, "sets": 40, "noise": {"kind": "table1"}}
    ensemble = {"prior": {"kind": "sound_speed"}, "count": curves}
    return {"ensembles": {"curves": ensemble}, "mocks": {"sets": mocks}}


def run() -> dict[str, Any]:
    model = {"kind": "sound_speed", "data": "sets", "training": {"epochs": 10}}
    sweep = build_study_config(2000) | {
        "models": {"net": model},
        "sweep": {"space": {"training.seed": [0, 1]}},
    }
    cases = {
        "small": build_study_config(20_000),
        "large": build_study_config(200_000),
        "sweep": sweep,
    }
    row = {}
    with (
        tempfile.TemporaryDirectory() as name,
        runtime.override_environment(runtime.QUIET_ENVIRONMENT),
    ):
        directory = Path(name)
        for case, config in cases.items():
            (directory / f"{case}.yaml").write_text(yaml.safe_dump(config))

        def time_case(case: str, out: str, *arguments: object) -> float:
            return time_command(
                *arguments, directory / f"{case}.yaml", "--out", directory / out / case, rounds=1
            )

        floor = time_command("-c", FLOOR, directory / "floor.db", rounds=1)
        for case in cases:
            arguments = ("-m", "nsray", "tune" if case == "sweep" else "run")
            row[f"command_{case}"] = time_case(case, "command", *arguments)
            row[f"command_{case}_again"] = time_case(case, "command", *arguments)
        with runtime.create_private_home() as home, runtime.override_environment({"HOME": home}):
            import ray

            with ray.init("local", dashboard_port=(port := find_free_port())):
                submit = ("-m", "ray.scripts.scripts", "job", "submit", "--working-dir", ".")
                python = (*submit, "--address", f"http://127.0.0.1:{port}", "--", sys.executable)
                row["job_floor"] = time_command(
                    *python, "-c", FLOOR, directory / "job.db", rounds=1
                )
                for case in cases:
                    entry = "jobs.sweep" if case == "sweep" else "jobs.study"
                    row[f"job_{case}"] = time_case(case, "job", *python, "-m", entry)
                for case in ("small", "large"):
                    start = time.perf_counter()
                    run_study(Study(**cases[case]), directory / "python" / case)
                    row[f"python_{case}"] = time.perf_counter() - start
    peer = {"peer": "Ray and an MLflow store, started bare", "peer_seconds": floor}
    return peer | {"ratio": floor / row["command_small"]} | row
