"""The simulation stage through Ray: two workers beside one, and ten times the size."""

import tempfile
import time
from typing import Any

import psutil

from nsray.cluster.config import Study
from nsray.cluster.runtime import connect
from nsray.cluster.stages.simulation import simulate
from nsray.cluster.tasks import run_ray_tasks
from nsray.config import read_settings


def time_simulation(study: Study) -> tuple[float, float]:
    """Seconds, and the most memory in MB that the driver or a worker held."""
    peak, driver = 0, psutil.Process()
    processes = [
        driver,
        *(p for p in driver.children(recursive=True) if p.name().startswith("ray::")),
    ]

    def record_peak_memory(*_: Any) -> None:
        nonlocal peak
        peak = max(peak, *(p.memory_info().rss for p in processes if p.is_running()))

    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        simulate(study, out, run_ray_tasks, record_peak_memory)
        return time.perf_counter() - start, peak / 1e6


def scale_study(study: Study, count: int, mocks: bool = True) -> Study:
    ensembles = {k: v.model_copy(update={"count": count}) for k, v in study.ensembles.items()}
    return study.model_copy(update={"ensembles": ensembles, "mocks": study.mocks if mocks else {}})


def run() -> dict[str, Any]:
    paper = read_settings("sound_speed", Study).select_model("paper")
    row: dict[str, Any] = {"peer": "one worker"}
    for workers in (1, 2):
        with connect(cpus=workers):
            time_simulation(
                scale_study(paper, 8000)
            )  # Each worker imports and loads the compiled solver.
            cases = {f"{workers}_workers": paper}
            if workers == 2:
                cases["ten_times"] = scale_study(paper, 400_000)
                cases["million_curves"] = scale_study(paper, 1_000_000, mocks=False)
            for name, study in cases.items():
                row[f"{name}_seconds"], row[f"{name}_peak_mb"] = time_simulation(study)
    return row | {"ratio": row["1_workers_seconds"] / row["2_workers_seconds"]}
