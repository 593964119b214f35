"""Sets a second, with p-values or intervals, on one core, beside stock nflows's bare density."""

from typing import Any

import numpy as np
import torch

import nsray
from benchmarks.timing import time_against_peer
from nsray.models.flow.network import StarFlow
from nsray.models.flow.recipe import FlowShape

SETS = 5000


def run() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    stock = StarFlow(FlowShape(), torch.tensor([1.5, 12.0] * 15), torch.ones(30)).eval()
    row: dict[str, Any] = {"peer": "stock nflows"}
    for name, count in (
        ("flow-set1-n15", 15),
        ("sound-speed", 15),
        ("third-family", 15),
        ("third-family", 100),
    ):
        mass, radius, *errors = rng.uniform((1, 12, 0, 0), (2, 12.5, 0.1, 0.2), (count, SETS, 4)).T
        stars, model = nsray.Stars(mass, radius, *errors), nsray.load_model(name)
        table, first = torch.tensor(stars.to_sorted_array()[..., :2]).float().flatten(1), stars[0]
        with torch.no_grad():
            if name.startswith("flow"):
                row["ratio"] = time_against_peer(
                    lambda m=model, s=stars: m.score(s), lambda t=table: stock.log_prob(t)
                )["ratio"]
        times = time_against_peer(
            lambda m=model, s=stars: m.score(s), lambda m=model, s=first: m.score(s), 3
        )
        row[f"{name}_{count}_sets_per_second"] = SETS / times["nsray_seconds"]
        row[f"{name}_{count}_one_set_ms"] = 1e3 * times["peer_seconds"]
    return row
