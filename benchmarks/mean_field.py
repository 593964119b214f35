"""Mean-field models drawn, tabulated and solved, beside LALSuite solving the finished tables."""

import nsray
from benchmarks.solver import time_against_lalsuite

PAPER_ENSEMBLE = 25_287


def run() -> dict:
    prior = nsray.MeanFieldPrior()
    row = time_against_lalsuite(prior)
    accepted = float((nsray.solve(prior.sample(10_000, seed=1)).max_mass >= 2).mean())
    seconds = PAPER_ENSEMBLE / accepted * row["nsray_seconds_per_curve"]
    return row | {"share_above_2_solar_masses": accepted, "core_seconds_for_25287": seconds}
