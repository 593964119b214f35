"""Local Gaussian approximation of a likelihood of arbitrary shape.

Only the region that the posterior's curves pass through matters. The log likelihood is therefore
fitted with a parabola, weighted by a Gaussian window around the radius expected at that mass.
"""

import numpy as np

from nsray.observations.measured.summaries import MERGER, GaussianSummary, GriddedDensity
from nsray.observations.measured.universal_relations import EQUAL_MASS_FACTOR, estimate_radius
from nsray.simulation.random_campaigns import LAMBDA_ERROR_RANGE, MAX_RADIUS_ERROR

MAX_CENTER_OFFSET = 2.5  # From the window to the Gaussian's center, in standard deviations


def compute_star_mass(row: GaussianSummary) -> float:
    """Compute the stellar mass that an observation refers to.

    Parameters
    ----------
    row : GaussianSummary
        The observation.

    Returns
    -------
    float
        Mass in M☉; for a merger, the component mass of an equal-mass binary.
    """
    return row.mass * EQUAL_MASS_FACTOR if row.kind == MERGER else row.mass


def fit_gaussian(
    likelihood: GriddedDensity, radius: float, width: float
) -> tuple[GaussianSummary, float]:
    """Fit a Gaussian to a gridded likelihood within a radius window.

    Parameters
    ----------
    likelihood : GriddedDensity
        Likelihood on a grid of mass and radius, or of mass ratio and Λ̃.
    radius, width : float
        Center and standard deviation of the window, in km.

    Returns
    -------
    row : GaussianSummary
        The equivalent Gaussian measurement.
    misfit : float
        Weighted RMS residual of ln L.
    """
    base_row, coordinates, values, density = likelihood
    is_merger = base_row.kind == MERGER
    radii = estimate_radius(np.array(compute_star_mass(base_row)), values) if is_merger else values
    cells = density * np.gradient(coordinates + 1e-9 * np.arange(len(coordinates)))[:, None]
    profile = cells.sum(axis=0) + 1e-300
    steps = np.gradient(radii)
    width = max(width, 2 * np.median(steps))
    log_weights = np.log(profile * steps + 1e-300) - 0.5 * ((radii - radius) / width) ** 2
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()

    centre = weights @ values
    offsets, log_profile = values - centre, np.log(profile)
    variance = weights @ offsets**2
    curvature = -2 * np.polyfit(offsets, log_profile, 2, w=np.sqrt(weights))[0]
    # A monotonic likelihood is fitted as the tail of a Gaussian, with its offset limited to the
    # training range.
    min_curvature = (weights @ (offsets * log_profile) / variance / MAX_CENTER_OFFSET) ** 2
    curvature = max(
        curvature, min_curvature, (LAMBDA_ERROR_RANGE[1] if is_merger else MAX_RADIUS_ERROR) ** -2
    )
    linear_part = log_profile + 0.5 * curvature * offsets**2
    slope = weights @ (offsets * linear_part) / variance
    misfit = float(np.cov(linear_part - slope * offsets, aweights=weights, ddof=0)) ** 0.5
    value, error = centre + slope / curvature, curvature**-0.5

    # Linear regression of the mass, or the mass ratio, on the value
    joint = cells / profile * weights
    mean_coordinate = coordinates @ joint.sum(axis=1)
    trend = (coordinates - mean_coordinate) @ joint @ offsets / variance
    scatter = np.sqrt(
        (joint * (coordinates[:, None] - mean_coordinate - trend * offsets) ** 2).sum()
    )
    if is_merger:
        return GaussianSummary(
            MERGER, base_row.mass, base_row.mass_error, value, error, 0.0, mean_coordinate, scatter
        ), misfit
    mass, mass_error = mean_coordinate + trend * (value - centre), np.hypot(scatter, trend * error)
    return GaussianSummary(
        base_row.kind, mass, mass_error, value, error, trend * error / mass_error
    ), misfit
