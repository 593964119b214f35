"""Training sets with randomised masses and errors, which cover the patterns of users' data."""

import numpy as np
from numpy.random import Generator

from nsray.observations.measured import universal_relations
from nsray.observations.measured.binaries import (
    UNMEASURED_RATIO_RANGE,
    compute_chirp_mass,
    compute_tidal_weights,
)
from nsray.simulation.campaign import observe_radii, sort_by_mass
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.instruments import draw_mixed_errors
from nsray.simulation.mass_models import MassModel, RandomizedMassModel
from nsray.simulation.sources import add_measurement_noise

# The ranges that the mergers of `simulate_tidal_sets` cover
MERGER_RANGES = {
    "chirp_mass_error": (0.0, 0.2),
    "mass_ratio": (0.5, 1.0),
    "mass_ratio_error": (0.0, 0.3),
}

_DEFAULT_MASSES = RandomizedMassModel()

Range = tuple[float, float]


def simulate_radius_sets(
    truths: InjectedCurves,
    star_count: int,
    bounds: Range,
    rng: Generator,
    masses: MassModel = _DEFAULT_MASSES,
) -> np.ndarray:
    """Simulate sets of masses and radii with the "mixed" instrument.

    Parameters
    ----------
    truths : InjectedCurves
        The true curve of each set.
    star_count : int
        Stars per set.
    bounds : tuple of float
        Maximum errors of a mass (M☉) and a radius (km).
    rng : numpy.random.Generator
        Source of randomness.
    masses : MassModel, default RandomizedMassModel()
        The mass population.

    Returns
    -------
    ndarray, shape (set_count, star_count, 5)
        Mass, radius, their errors and their correlation, sorted by observed mass.
    """
    errors = {"instrument": "mixed", "mass_error": bounds[0], "radius_error": bounds[1]}
    return observe_radii(truths, rng, count=star_count, masses=masses, **errors)


def simulate_tidal_sets(
    truths: InjectedCurves,
    star_count: int,
    bounds: Range,
    rng: Generator,
    masses: MassModel = _DEFAULT_MASSES,
) -> np.ndarray:
    """Simulate sets that mix mergers, single-star Λ and radii in random proportions.

    Parameters
    ----------
    truths : InjectedCurves
        The true curve of each set.
    star_count : int
        Observations per set.
    bounds : tuple of float
        Maximum errors of a mass (M☉) and of a radius or its equivalent in Λ (km).
    rng : numpy.random.Generator
        Source of randomness.
    masses : MassModel, default RandomizedMassModel()
        The mass population.

    Returns
    -------
    ndarray, shape (set_count, star_count, 8)
        The five `MASS_RADIUS_FIELDS` and the tidal columns, sorted by observed mass.
    """
    set_count = len(truths)
    shape, per_set = (set_count, star_count), (set_count, 1)
    tidal = rng.random(shape) < rng.uniform(0, 1.6, per_set)
    merger = rng.random(shape) < rng.uniform(-0.4, 2.2, per_set)
    mass = masses.draw(truths, star_count, rng)
    radius = truths.interpolate("radius", mass, rng.random(shape))
    radii = add_measurement_noise(
        mass, radius, draw_mixed_errors(shape, bounds, rng), rng, np.float32
    )

    has_ratio = merger & (rng.random(shape) < rng.uniform(-1.5, 1.5, per_set))
    min_ratio = np.where(has_ratio, rng.uniform(0.45, 1, per_set), UNMEASURED_RATIO_RANGE[0])
    sqrt_ratio = np.sqrt(np.where(merger, rng.uniform(min_ratio, 1), 1))
    pair = np.array([mass / sqrt_ratio, mass * sqrt_ratio]).clip(truths.min_mass, truths.max_mass)
    ratio, chirp = pair[1] / pair[0], compute_chirp_mass(*pair)
    branch_selectors = rng.random(shape), rng.random(shape)
    true_tidal = sum(
        weight
        * truths.interpolate(
            "tidal_deformability", component_mass, np.where(merger, selector, branch_selectors[0])
        )
        for component_mass, weight, selector in zip(
            pair, compute_tidal_weights(ratio), branch_selectors, strict=True
        )
    )

    # An error of Λ is constant in mass, or falls as a typical Λ does. It never reveals the true Λ.
    mass_error, radius_error, _ = np.moveaxis(draw_mixed_errors(shape, bounds, rng), -1, 0)
    reference_mass = 1.4 + (mass - 1.4) * rng.uniform(-1, 1.5, per_set).clip(0, 1)
    error = radius_error / universal_relations.compute_radius_derivative(
        reference_mass,
        universal_relations.estimate_tidal_deformability(
            reference_mass, universal_relations.TYPICAL_RADIUS
        ),
    )
    mass_error_fraction = np.where(
        merger, rng.uniform(-1, 0.5, per_set), rng.uniform(-1, 2, per_set)
    ).clip(0, 1)
    ratio_error = (
        MERGER_RANGES["mass_ratio_error"][1] * rng.random(per_set) * rng.random(shape) * 1.3
    )
    errors = np.array(
        [
            mass_error_fraction * mass_error / universal_relations.EQUAL_MASS_FACTOR,
            error,
            ratio_error * has_ratio,
        ]
    )
    values = np.array([chirp, true_tidal, np.where(has_ratio | ~merger, ratio, np.nan)])
    rows = universal_relations.convert_merger_rows(
        *(values + errors * rng.standard_normal(errors.shape)), *errors
    )
    return sort_by_mass(
        np.where(
            tidal[..., None], rows.astype(np.float32), universal_relations.pad_tidal_columns(radii)
        )
    )
