"""A robust least-squares baseline for R(M), to which the network learns a correction.

The baseline is piecewise linear, R = 12 km + Σ c_k φ_k(M), with a Gaussian prior on each c_k. It is
fitted by iteratively reweighted least squares: the prior of a large slope change widens, outliers
are downweighted, mass errors are projected through the slope, and a merger's Λ̃ is converted to a
radius by linearizing a universal relation.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nsray.models.posterior import layout
from nsray.observations.measured.summaries import MERGER, PULSAR
from nsray.observations.measured.universal_relations import (
    A0,
    A1,
    A2,
    EQUAL_MASS_FACTOR,
    TYPICAL_RADIUS,
)
from nsray.units import SOLAR_MASS_KM

PIVOT_MASS = 1.4  # M☉
KNOTS = np.arange(10, 25) / 10  # M☉
ITERATION_COUNT = 3
# Prior standard deviations of the intercept (km), and of the slope and its changes (km/M☉)
INTERCEPT_STD, SLOPE_STD, INITIAL_HINGE_STD, MIN_HINGE_STD = 1.6, 1.5, 0.6, 0.25
MIN_RADIUS_ERROR = 0.02  # km


class BaselineFit(NamedTuple):
    """The baseline fit of each set. Radii are in km, and slopes in km/M☉.

    Attributes
    ----------
    initial_radius, radius : Tensor, shape (set_count, mass_count)
        Radii at `layout.MASSES` after the first and the last iteration.
    radius_std : Tensor, shape (set_count, mass_count)
        Standard deviation of `radius`.
    slope_changes : Tensor, shape (set_count, knot_count)
        Coefficients of the hinge functions at `KNOTS`.
    mass : Tensor, shape (set_count, observation_count)
        Mass in M☉; for a merger, the component mass of an equal-mass binary.
    fitted, slope, residual : Tensor, shape (set_count, observation_count)
        Fitted radius, dR/dM and radius residual at each observation.
    precision : Tensor, shape (set_count, observation_count)
        Inverse variance of `residual`; zero for a pulsar mass.
    """

    initial_radius: Tensor
    radius: Tensor
    radius_std: Tensor
    slope_changes: Tensor
    mass: Tensor
    fitted: Tensor
    slope: Tensor
    residual: Tensor
    precision: Tensor


def compute_log_tidal_deformability(mass: Tensor | float, radius: Tensor) -> tuple[Tensor, Tensor]:
    """Invert the universal relation C = A0 + A1 ln Λ + A2 (ln Λ)².

    Parameters
    ----------
    mass : Tensor or float
        Mass in M☉.
    radius : Tensor
        Radius in km. The compactness C is clamped to [0.05, 0.34].

    Returns
    -------
    log_tidal : Tensor
        ln Λ.
    log_derivative : Tensor
        d ln Λ / dR, in km⁻¹.
    """
    compactness = (mass * SOLAR_MASS_KM / radius).clamp(0.05, 0.34)
    root = (A1**2 - 4 * A2 * (A0 - compactness)).sqrt()
    return (-A1 - root) / (2 * A2), compactness / (radius * root)


def invert_matrices(matrix: Tensor) -> Tensor:
    """Invert matrices by Goodnight's sweep operator, since ONNX has no linear solver.

    Parameters
    ----------
    matrix : Tensor, shape (size, size, set_count)
        Symmetric positive definite matrices.

    Returns
    -------
    Tensor, shape (size, size, set_count)
        Their inverses.
    """
    size = matrix.shape[0]
    identity = torch.eye(size, device=matrix.device)[..., None]
    scale = (matrix * identity).sum(0).rsqrt()
    scale = scale * scale[:, None]
    matrix = matrix * scale
    for k in range(size):
        column = matrix[k] - identity[k]
        matrix = matrix.addcmul(column, (column / -matrix[k, k].clamp(min=1e-6))[:, None])
    return (2 * identity - matrix) * scale


class BaselineRegression(nn.Module):
    """The baseline regression, as a module without trainable parameters."""

    knots: Tensor
    sides: Tensor
    grid: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("knots", torch.tensor(KNOTS, dtype=torch.float32)[:, None])
        self.register_buffer("sides", torch.where(self.knots > PIVOT_MASS - 0.01, 1.0, -1.0))
        masses = torch.tensor(layout.MASSES, dtype=torch.float32)
        self.register_buffer("grid", self.evaluate_basis(masses[None])[0])

    def evaluate_basis(self, mass: Tensor) -> Tensor:
        """Evaluate the basis: a constant, a line, and hinges that open away from the pivot.

        Parameters
        ----------
        mass : Tensor, shape (set_count, star_count)
            Masses in M☉.

        Returns
        -------
        Tensor, shape (set_count, function_count, star_count)
            The values φ_k(M).
        """
        mass = mass[:, None]
        hinges = ((mass - self.knots) * self.sides).relu()
        return torch.cat([torch.ones_like(mass), mass - PIVOT_MASS, hinges], 1)

    def forward(self, rows: Tensor) -> BaselineFit:
        """Fit the baseline to each set.

        Parameters
        ----------
        rows : Tensor, shape (set_count, observation_count, 8)
            Observations, with the fields of `GaussianSummary`.

        Returns
        -------
        BaselineFit
            The fit.
        """
        kind, mass, mass_error, value, error, correlation, _, _ = rows.permute(2, 0, 1).contiguous()
        is_merger, has_size = (kind == MERGER).float(), (kind != PULSAR).float()
        mass = (mass * (1 + is_merger * (EQUAL_MASS_FACTOR - 1))).clamp(0.5, 3.0)
        basis = self.evaluate_basis(mass)
        min_variance = MIN_RADIUS_ERROR**2 + (0.4 * mass_error) ** 2 + mass_error**4

        def compute_residuals(fitted: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
            """Return each observation's radius residual and its inverse variance."""
            log_lambda, log_derivative = compute_log_tidal_deformability(mass, fitted)
            tidal = log_lambda.exp()
            value_per_km = 1 + is_merger * (tidal * log_derivative - 1)
            residual = (value - fitted - is_merger * (tidal - fitted)) / value_per_km
            radius_error = error / value_per_km
            projected_mass_error = (slope - is_merger * fitted / mass) * mass_error
            variance = (
                radius_error * (radius_error - 2 * correlation * projected_mass_error)
                + projected_mass_error**2
                + min_variance
            )
            return residual * has_size, has_size / variance

        log_lambda = value.maximum(error).clamp(3.0, 1e4).log()
        fitted = TYPICAL_RADIUS + is_merger * (
            mass * SOLAR_MASS_KM / (A0 + (A1 + A2 * log_lambda) * log_lambda) - TYPICAL_RADIUS
        )
        fitted = fitted.clamp(6, 20)
        residual, weights = compute_residuals(fitted, torch.zeros_like(mass))
        ones = torch.ones_like(mass[:, :1])
        variances = ones * torch.full_like(self.knots.T, INITIAL_HINGE_STD**2)
        radii = []
        for _ in range(ITERATION_COUNT):
            prior_variances = torch.cat(
                [ones * INTERCEPT_STD**2, ones * SLOPE_STD**2, variances], 1
            )
            weighted = basis * weights[:, None]
            normal_matrix = (weighted @ basis.transpose(1, 2)).permute(1, 2, 0).contiguous()
            identity = torch.eye(len(normal_matrix), device=rows.device)[..., None]
            covariance = invert_matrices(normal_matrix + identity / prior_variances.T.contiguous())
            right_hand_side = (weighted * (fitted + residual - TYPICAL_RADIUS)[:, None]).sum(2)
            coefficients = (covariance * right_hand_side.T.contiguous()).sum(1).T
            slope_changes = coefficients[:, 2:]
            radii.append(TYPICAL_RADIUS + coefficients @ self.grid)
            fitted = (TYPICAL_RADIUS + (coefficients[:, None] @ basis)[:, 0]).clamp(5, 22)
            hinge_slope = ((slope_changes * self.sides.T)[:, None] @ basis[:, 2:].sign())[:, 0]
            slope = (hinge_slope + coefficients[:, 1:2]).clamp(-12, 4)
            residual, precision = compute_residuals(fitted, slope)
            weights = precision / (1 + (residual**2 * precision - 4).relu() / 6)
            variances = MIN_HINGE_STD**2 + 1.5 * slope_changes**2
        basis_products = (self.grid * self.grid[:, None]).flatten(0, 1)
        radius_std = (covariance.flatten(0, 1).T @ basis_products).clamp(min=1e-5).sqrt()
        return BaselineFit(
            radii[0], radii[-1], radius_std, slope_changes, mass, fitted, slope, residual, precision
        )
