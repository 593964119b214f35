"""The neural posterior on one core, beside `infer` on the same data."""

from functools import partial
from typing import Any

import numpy as np

import nsray
from benchmarks.timing import time_against_peer

SETS = 2000


def run() -> dict[str, Any]:
    model, observations = nsray.load_model("posterior"), nsray.read_observations("data-2025")
    timings = time_against_peer(
        lambda: _compute_full_result(model, observations),
        lambda: nsray.infer(observations, threads=1),
        3,
    )
    row: dict[str, Any] = {"peer": "nsray.infer", **timings}
    rng = np.random.default_rng(0)
    for count in (10, 100):
        mass, radius = rng.uniform(1, 2, (SETS, count)), rng.normal(12.5, 0.3, (SETS, count))
        stars = nsray.Stars(mass, radius, 0.05, 0.3)
        times = time_against_peer(
            lambda s=stars: model.score(s).radius_1_4,
            partial(_compute_full_result, model, stars[0]),
        )
        row[f"{count}_stars_sets_per_second"] = SETS / times["nsray_seconds"]
        row[f"{count}_stars_one_answer_ms"] = 1e3 * times["peer_seconds"]
    return row


def _compute_full_result(model: Any, observations: Any) -> object:
    approximation = model.score(observations)
    bands = [
        approximation.band(quantity)
        for quantity in ("radius", "pressure_at_density", "sound_speed_squared")
    ]
    return approximation.summary(), approximation.draw(), bands
