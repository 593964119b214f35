"""Goodness of fit, and whether a failure to fit is due to the data or to the prior."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from nsray.compilation.decorators import FloatArray
from nsray.inference.hypotheses import InferenceModel
from nsray.observations.base import Observation
from nsray.observations.measured.consistency import NoFit, find_outlier, format_contradiction
from nsray.observations.measured.measured_fields import MASS_RADIUS_FIELDS
from nsray.observations.measured.summaries import (
    RADIUS,
    GaussianSummary,
    GriddedDensity,
    compute_moments,
)

MIN_FIT_P_VALUE = 1e-4  # A best fit with a smaller p-value raises `NoFit`.


class BestFit(NamedTuple):
    """The best-fitting curve of a hypothesis.

    Attributes
    ----------
    p_value : float
        See `compute_p_values`.
    misfits : ndarray, shape (observation_count,)
        The χ² of each observation.
    """

    p_value: float
    misfits: FloatArray


def compute_p_values(misfits: FloatArray, observations: Sequence[Observation]) -> FloatArray:
    """Compute the goodness of fit of each curve.

    Fitted parameters do not reduce the degrees of freedom, so the test is conservative.

    Parameters
    ----------
    misfits : ndarray, shape (observation_count, curve_count)
        χ² values.
    observations : sequence of Observation
        They supply the degrees of freedom.

    Returns
    -------
    ndarray, shape (curve_count,)
        The smaller of the total χ²'s p-value and the Bonferroni-corrected worst single p-value.
    """
    misfits, degrees_of_freedom = (
        np.maximum(misfits, 0),
        np.array([[observation.degrees_of_freedom] for observation in observations]),
    )
    worst_single = len(degrees_of_freedom) * chdtrc(degrees_of_freedom, misfits).min(axis=0)
    return np.minimum(chdtrc(degrees_of_freedom.sum(), misfits.sum(axis=0)), worst_single)


def find_best_fit(model: InferenceModel, points: FloatArray) -> BestFit:
    """Find the point with the highest p-value, breaking ties by total χ².

    Parameters
    ----------
    model : InferenceModel
        The prior and the observations.
    points : ndarray, shape (point_count, parameter_count)
        The candidates.

    Returns
    -------
    BestFit
        The p-value and misfits of that point.
    """
    misfits = np.maximum(model.compare(model.solve_curves(points), points)[1], 0)
    p_value = compute_p_values(misfits, model.observations)
    best_index = np.lexsort([misfits.sum(axis=0), -p_value])[0]
    return BestFit(float(p_value[best_index]), misfits[:, best_index])


def build_no_fit_error(fits: Sequence[BestFit], observations: Sequence[Observation]) -> NoFit:
    """Build the error for observations that no hypothesis fits.

    Parameters
    ----------
    fits : sequence of BestFit
        The best fit of each hypothesis.
    observations : sequence of Observation
        The data.

    Returns
    -------
    NoFit
        It names an outlier if the radii are mutually inconsistent, and otherwise the worst misfit.
    """
    if outlier := _find_outlier_observation(
        [observation for observation in observations if observation.population == "radius"]
    ):
        return NoFit(format_contradiction(outlier.name))
    message = "No fit: no equation of state in the prior reaches all of these observations."
    if fits:
        misfits = min((fit.misfits for fit in fits), key=np.sum)
        message += (
            f" The best has χ² = {misfits.sum():.0f} for {len(misfits)} of them, and misses "
            f"{observations[int(misfits.argmax())].name} by {math.sqrt(misfits.max()):.1f}σ."
        )
    return NoFit(
        f"{message} The radii do not contradict their neighbours, so try a wider prior, and check "
        "that the errors are not too small."
    )


def _find_outlier_observation(stars: Sequence[Observation]) -> Observation | None:
    grids = [(star, grid) for star in stars if (grid := star.tabulate_density())]
    if not grids:
        return None
    rows = [
        compute_moments(GriddedDensity(GaussianSummary(RADIUS, 0, 0), *grid)) or {}
        for _, grid in grids
    ]
    columns = [np.array([row[field] for row in rows]) for field in MASS_RADIUS_FIELDS[:4]]
    return grids[index][0] if (index := find_outlier(*columns)[0]) >= 0 else None
