"""An ensemble from parameters to curves, beside LALSuite on 500-row tables of the same matter."""

from collections.abc import Callable

import lalsimulation
import numpy as np

import nsray
from benchmarks.timing import time_against_peer
from nsray.units import PER_M2

CURVES, PEER_CURVES = 2000, 20


def prepare_lal_family(energy_density: np.ndarray, pressure: np.ndarray) -> Callable[[], object]:
    """LALSuite's family call. Reading the table is left out of its time."""
    pressure = pressure * (1 + 1e-9 * np.arange(len(pressure)))  # It wants p to rise in a jump too.
    columns = (None, energy_density * PER_M2, pressure * PER_M2, *[None] * 5)
    eos = lalsimulation.SimNeutronStarEOSFromTabulatedData(*columns)
    return lambda: lalsimulation.CreateSimNeutronStarFamily(eos, 1)


def build_energy_density_grid(rows: int) -> np.ndarray:
    crust = np.geomspace(1e-8, 100, rows // 5, endpoint=False)
    return np.append(crust, np.geomspace(100, 2300, rows - len(crust)))


def time_against_lalsuite(prior) -> dict:
    e = build_energy_density_grid(500)
    tables = prior.sample(CURVES, seed=0)[:PEER_CURVES].pressure_at(e)
    families = [prepare_lal_family(e, p) for p in tables]
    times = time_against_peer(
        lambda: nsray.solve(prior.sample(CURVES, seed=0)).max_mass,
        lambda: [family() for family in families],
    )
    nsray_seconds, peer_seconds = (
        times["nsray_seconds"] / CURVES,
        times["peer_seconds"] / PEER_CURVES,
    )
    return {
        "peer": "LALSuite",
        "nsray_seconds_per_curve": nsray_seconds,
        "peer_seconds_per_curve": peer_seconds,
        "ratio": peer_seconds / nsray_seconds,
    }


def run() -> dict:
    return time_against_lalsuite(nsray.SoundSpeedPrior())
