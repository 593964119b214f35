"""Observing designs on which the set detector is evaluated."""

from typing import Any

import numpy as np
from numpy.random import Generator

from nsray.io.star_files import read_stars
from nsray.models.evaluation.detector_evaluation import PAPER_ERROR_BOUNDS
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mass_models import MassModel, UniformMassModel
from nsray.simulation.noise_models import CampaignNoise
from nsray.simulation.sources import MergerSource, RadiusSource, Source, TidalSource

SET_1, SET_2 = PAPER_ERROR_BOUNDS["Set 1"], PAPER_ERROR_BOUNDS["Set 2"]
# Ranges of σ_M (M☉) and σ_R (km)
ERROR_RANGES: dict[str, tuple[dict[str, float], dict[str, float]]] = {
    "Set 1": ({"high": SET_1[0]}, {"high": SET_1[1]}),
    "Set 2": ({"high": SET_2[0]}, {"high": SET_2[1]}),
    "NICER-like": ({"low": 0.04, "high": 0.15}, {"low": 0.7, "high": 1.3}),
}
PLANNING_COUNTS, PLANNING_GAPS, PLANNING_MASS_ERROR = (
    (5, 10, 15, 25, 50, 100),
    (0.5, 1.0, 2.0),
    0.05,
)
PLANNING_ERRORS = {"radius": (0.05, 0.1, 0.2, 0.35, 0.6, 1.0), "merger": (5, 10, 20, 50, 100, 200)}

Design = list[Source]


class _ClusteredMasses(MassModel):
    def draw(self, truths: InjectedCurves, stars: int, rng: Generator) -> np.ndarray:
        mass = UniformMassModel().draw(truths, stars, rng)
        clustered = rng.normal(1.4, 0.08, mass.shape).clip(1.1, 1.6)
        return np.where(rng.random(mass.shape) < 0.8, clustered, mass)


def simulate_design(design: Design, truths: InjectedCurves, rng: Generator) -> np.ndarray:
    """Simulate one set per true curve.

    Parameters
    ----------
    design : Design
        The sources. Masses are uniform unless a source specifies them.
    truths : Truths
        The true curves.
    rng : Generator
        Random number generator.

    Returns
    -------
    ndarray, shape (set_count, star_count, column_count)
        Sets in the format of `Stars.table`.
    """
    noise = CampaignNoise(sources=design)
    return noise.observe(truths, noise.count, UniformMassModel(), rng)


def build_radius_source(count: int, mass_error: Any, radius_error: Any, **options: Any) -> Source:
    """Build a source of mass and radius measurements.

    Parameters
    ----------
    count : int
        Number of stars.
    mass_error, radius_error : float or dict
        Standard errors in M☉ and km, fixed or as a range with "low" and "high".
    **options : Any
        Further fields of `RadiusSource`.

    Returns
    -------
    Source
        The source.
    """
    return RadiusSource(count=count, mass_error=mass_error, radius_error=radius_error, **options)


def build_merger_source(count: int, error: Any, **options: Any) -> Source:
    """Build a source of binary neutron star mergers.

    Parameters
    ----------
    count : int
        Number of mergers.
    error : float or dict
        Standard error of Λ̃, fixed or as a range with "low" and "high".
    **options : Any
        Further fields of `MergerSource`.

    Returns
    -------
    Source
        The source.
    """
    return MergerSource(count=count, lambda_tilde_error=error, **options)


def build_planning_design(kind: str, count: int, error: float) -> Design:
    """Build the design for one cell of the planning grid.

    Parameters
    ----------
    kind : str
        "radius" or "merger".
    count : int
        Number of observations.
    error : float
        Standard error of the radius (km) or of Λ̃.

    Returns
    -------
    Design
        A single source with uniform masses.
    """
    if kind == "merger":
        return [build_merger_source(count, error, masses=UniformMassModel())]
    return [build_radius_source(count, PLANNING_MASS_ERROR, error)]


def build_false_alarm_designs(include_tidal: bool) -> dict[str, Design]:
    """Build the designs on which false alarm rates are measured.

    Parameters
    ----------
    include_tidal : bool
        Whether to include designs with Λ measurements and mergers.

    Returns
    -------
    dict[str, Design]
        Designs by their label in the report.
    """
    counts = {"Set 1": (5, 15, 40, 100), "Set 2": (5, 15, 100), "NICER-like": (5, 15, 100)}
    designs = {
        f"{count} stars, {name}": [build_radius_source(count, *ERROR_RANGES[name])]
        for name, star_counts in counts.items()
        for count in star_counts
    } | {
        f"{count} stars, Set 1, four in five near 1.4 M☉": [
            build_radius_source(count, *ERROR_RANGES["Set 1"], masses=_ClusteredMasses())
        ]
        for count in (15, 50)
    }
    tidal_source = TidalSource(count=15, mass_error=0.02, tidal_deformability_error=20)
    tidal_designs: dict[str, Design] = {
        "75 mergers near 1.35 M☉, Λ̃ to 10 to 50": [
            build_merger_source(75, {"low": 10, "high": 50})
        ],
        "30 mergers of any mass, Λ̃ to 20": build_planning_design("merger", 30, 20),
        "15 stars, Λ to 20": [tidal_source],
        "8 stars, Set 1, and 20 mergers, Λ̃ to 30": [
            build_radius_source(8, *ERROR_RANGES["Set 1"]),
            build_merger_source(20, 30),
        ],
    }
    return designs | tidal_designs if include_tidal else designs


def build_fixed_error_designs(include_tidal: bool) -> dict[str, Design]:
    """Build the designs on which calibrated p-values and powers are verified.

    Parameters
    ----------
    include_tidal : bool
        Whether to include designs with mergers.

    Returns
    -------
    dict[str, Design]
        Designs by their label in the report.
    """
    designs = {
        "3 stars at 0.1 km": [build_radius_source(3, 0.03, 0.1)],
        "10 exact stars": [build_radius_source(10, 0, 0)],
        "15 stars at 0.2 km": [build_radius_source(15, 0.1, 0.2)],
        "8 at 0.1 km among 22 at 2 km": [
            build_radius_source(8, 0.02, 0.1),
            build_radius_source(22, 0.3, 2),
        ],
        "Table 1's errors": [
            build_radius_source(1, *star[2:4]) for star in read_stars("table1").to_sorted_array()[0]
        ],
        "20 stars at the largest errors": [build_radius_source(20, 0.6, 3.5)],
        "100 stars at 0.5 km": [build_radius_source(100, 0.1, 0.5)],
    }
    tidal_designs = {
        "50 mergers of any mass, Λ̃ to 10": build_planning_design("merger", 50, 10),
        "10 stars at 0.2 km, and 10 mergers, Λ̃ to 200": [
            build_radius_source(10, 0.05, 0.2),
            build_merger_source(10, 200),
        ],
    }
    return designs | tidal_designs if include_tidal else designs
