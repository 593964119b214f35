"""Single tables of 2,000 rows, from arrays to branches, beside LALSuite on the same rows."""

import nsray
from benchmarks.solver import build_energy_density_grid, prepare_lal_family
from benchmarks.timing import time_against_peer

TABLES = 10


def run() -> dict:
    e = build_energy_density_grid(2000)
    tables = nsray.SoundSpeedPrior.continuous().sample(TABLES, seed=0).pressure_at(e)
    families = [prepare_lal_family(e, p) for p in tables]
    times = time_against_peer(
        lambda: [nsray.solve(nsray.tabulated_eos(e, p)).branches for p in tables],
        lambda: [family() for family in families],
    )
    return {
        "peer": "LALSuite",
        "nsray_seconds_per_curve": times["nsray_seconds"] / TABLES,
        "peer_seconds_per_curve": times["peer_seconds"] / TABLES,
        "ratio": times["ratio"],
    }
