"""The RMF coupling distribution as a smooth map from the unit cube and an importance weight.

The coupling limits narrow the ranges of K and Λ as m* increases. The map follows that dependence,
with constants fitted to make the weights uniform. They affect the efficiency of the sampler, not
its result.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from nsray.compilation.decorators import FloatArray
from nsray.eos.mean_field import compute_saturation_properties
from nsray.eos.priors.mean_field_sampling import (
    COUPLING_BOUNDS,
    COUPLING_LIMITS,
    SATURATION_MOMENTS,
    as_models,
    compute_couplings_and_weights,
    compute_neutron_likelihood,
)

# The difference between the maximum m*/m and its value is log-normal.
_MAX_EFFECTIVE_MASS, _LOG_GAP, _GAP_SPREAD = 0.81, -2.94, 0.76


def _compute_conditional_moments(
    mass_score: FloatArray, xi: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the mean and width of K and of probit Λ, where m* has normal score −`mass_score`."""
    return (
        254.2 - 676 * xi,
        np.exp(3.02 + 0.58 * mass_score),
        0.54 - 0.37 * mass_score,
        np.exp(-0.21 - 0.11 * mass_score),
    )


def transform_unit_cube(cube: FloatArray) -> FloatArray:
    """Map points of the unit cube to RMF couplings.

    Parameters
    ----------
    cube : ndarray, shape (draw_count, parameter_count)
        Points of the unit cube.

    Returns
    -------
    ndarray, shape (draw_count, 7)
        Couplings. Points outside `COUPLING_LIMITS` are clipped to the boundary and have zero
        weight.
    """
    scores = ndtri(cube).clip(-8, 8)
    properties = np.empty_like(cube)
    properties[:, [0, 1, 2, 4]] = (
        SATURATION_MOMENTS[0] + SATURATION_MOMENTS[1] * scores[:, [0, 1, 2, 4]]
    )
    properties[:, 3] = (_MAX_EFFECTIVE_MASS - np.exp(_LOG_GAP + _GAP_SPREAD * scores[:, 3])).clip(
        0.1
    )
    properties[:, 5] = COUPLING_LIMITS["xi"][1] * cube[:, 5]
    k_mean, k_width, mixing_mean, mixing_width = _compute_conditional_moments(
        scores[:, 3], properties[:, 5]
    )
    properties[:, 2] = k_mean + k_width * scores[:, 2]
    properties[:, 6] = COUPLING_LIMITS["mixing"][1] * ndtr(
        mixing_mean + mixing_width * scores[:, 6]
    )
    couplings, weights = compute_couplings_and_weights(properties)
    couplings[weights == 0, 0] = COUPLING_BOUNDS[0, 0]
    return np.nan_to_num(couplings).clip(*COUPLING_BOUNDS)


def compute_log_weights(couplings: FloatArray) -> FloatArray:
    """Compute the log-ratio of the target density to that of `transform_unit_cube`.

    Parameters
    ----------
    couplings : ndarray, shape (draw_count, 7)
        Columns as in `COUPLING_LIMITS`.

    Returns
    -------
    ndarray, shape (draw_count,)
        Log-weights from −∞ to 0.
    """
    properties = np.hstack(
        [compute_saturation_properties(as_models(couplings))[:, :5], couplings[:, 5:]]
    )
    _, _, incompressibility, mass, _, xi, mixing = properties.T
    with np.errstate(all="ignore"):
        log_gap, probit = (
            np.log(_MAX_EFFECTIVE_MASS - mass),
            ndtri(mixing / COUPLING_LIMITS["mixing"][1]),
        )
        mass_score = (log_gap - _LOG_GAP) / _GAP_SPREAD
        k_mean, k_width, mixing_mean, mixing_width = _compute_conditional_moments(mass_score, xi)
        scores = [
            mass_score,
            (incompressibility - k_mean) / k_width,
            (probit - mixing_mean) / mixing_width,
        ]
        log_proposal = (
            -0.5 * np.square(scores).sum(axis=0) - log_gap - np.log(k_width * mixing_width)
        )
        log_target = np.log(
            compute_couplings_and_weights(properties)[1] * compute_neutron_likelihood(couplings)
        )
        log_target -= 0.5 * (
            ((incompressibility - SATURATION_MOMENTS[0, 2]) / SATURATION_MOMENTS[1, 2]) ** 2
            + probit**2
        )
        # The clip affects under 1e-4 of the distribution.
        log_ratios = np.minimum(log_target - log_proposal, 0.0)
    return np.where(
        (couplings[:, 0] > COUPLING_BOUNDS[0, 0]) & ~np.isnan(log_ratios), log_ratios, -np.inf
    )
