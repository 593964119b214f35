"""A permutation-invariant encoder of sets of observations."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nsray.models.posterior import layout
from nsray.models.posterior.baseline_regression import (
    KNOTS,
    PIVOT_MASS,
    BaselineFit,
    BaselineRegression,
    compute_log_tidal_deformability,
)
from nsray.models.posterior.recipe import PosteriorShape
from nsray.observations.measured.summaries import MERGER, PULSAR, RADIUS
from nsray.observations.measured.universal_relations import TYPICAL_RADIUS
from nsray.units import SOLAR_MASS_KM

# M☉; centers and half-width of the pooling bins
MASS_BINS, BIN_WIDTH = np.arange(10, 25, 2) / 10, 0.2
# Trial values of M_max, in M☉ above the heaviest star
MAX_MASS_MARGINS = (-0.15, -0.05, 0.0, 0.04, 0.1, 0.2, 0.4)
ROW_FEATURE_COUNT, BINNED_FEATURE_COUNT = 16, 12
SET_FEATURE_COUNT = (
    3 * len(layout.MASSES) + len(KNOTS) + 2 * len(MASS_BINS) + len(MAX_MASS_MARGINS) + 5
)


class Encoding(NamedTuple):
    """The embedding of each set, with baseline estimates of some quantities.

    Attributes
    ----------
    features : Tensor, shape (set_count, feature_count)
        The embedding.
    centres, scales : Tensor, shape (set_count, mass_count + 2)
        Location and scale of the radii (km), ln Λ(1.4) and M_max (M☉), in layout order.
    """

    features: Tensor
    centres: Tensor
    scales: Tensor


def apply_symlog(values: Tensor) -> Tensor:
    """Apply sign(x) ln(1 + |x|), which is linear near zero and logarithmic far from it.

    Parameters
    ----------
    values : Tensor
        Inputs x.

    Returns
    -------
    Tensor
        The transformed values.
    """
    return values.sign() * (values.abs() + 1).log()


class SetEncoder(nn.Module):
    """Embeds each observation, and pools the embeddings globally and in mass bins.

    Parameters
    ----------
    shape : PosteriorShape
        Architecture, of which `encoder_width` is used.
    """

    bins: Tensor
    margins: Tensor

    def __init__(self, shape: PosteriorShape) -> None:
        super().__init__()
        width = shape.encoder_width
        # The names of submodules are stored keys of checkpoints.
        self.sketch = BaselineRegression()
        self.each = nn.Sequential(
            nn.Linear(ROW_FEATURE_COUNT, width), nn.SiLU(), nn.Linear(width, width)
        )
        self.register_buffer("bins", torch.tensor(MASS_BINS, dtype=torch.float32)[:, None])
        self.register_buffer("margins", torch.tensor(MAX_MASS_MARGINS)[:, None])
        self.size = SET_FEATURE_COUNT + len(MASS_BINS) * BINNED_FEATURE_COUNT + 2 * width

    def forward(self, rows: Tensor, baseline: BaselineFit) -> Encoding:
        """Encode sets of observations.

        Parameters
        ----------
        rows : Tensor, shape (set_count, observation_count, 8)
            Observations, with the fields of `GaussianSummary`.
        baseline : BaselineFit
            The baseline fit of `rows`.

        Returns
        -------
        Encoding
            Embeddings of length `size`, and the baseline estimates.
        """
        kind, _, mass_error, _, _, correlation, ratio, ratio_error = rows.unbind(-1)
        star, pulsar, merger = ((kind == code).float() for code in (RADIUS, PULSAR, MERGER))
        # Mass of the star, or of a merger's primary, and its uncertainty
        asymmetry = merger * (1 - ratio.clamp(0.4, 1.0))
        primary_mass = baseline.mass * (1 + 0.5 * asymmetry + 0.55 * asymmetry**2)
        primary_error = mass_error + 0.65 * ratio_error * baseline.mass + 0.003
        max_mass_bound = (primary_mass - primary_error).amax(1, keepdim=True)
        mass_excess = primary_mass[:, None] - max_mass_bound[..., None] - self.margins
        excess = mass_excess / primary_error[:, None]
        penalties = ((1.7 * excess).clamp(-15, 30).exp() + 1).log().sum(2)

        inverse_error = baseline.precision.sqrt()
        z_scores = baseline.residual * inverse_error
        total_precision = baseline.precision.sum(1, keepdim=True) + 0.1
        row_features = [
            pulsar, merger, (baseline.mass - 1.6) / 0.4, (primary_mass - max_mass_bound) * 3,
            apply_symlog(excess[:, 2]),
            (mass_error + 0.01).log() + 2.5, (inverse_error + 0.1).log() - 0.5, correlation,
            apply_symlog(z_scores), apply_symlog(z_scores**2),
            apply_symlog(baseline.residual * 3), apply_symlog(baseline.slope),
            (baseline.fitted - TYPICAL_RADIUS) / 2, asymmetry * 5, ratio_error * 10,
            (baseline.precision / total_precision + 0.002).log() / 2 + 1.5,
        ]  # fmt: skip
        embeddings = self.each(torch.stack(row_features, -1))

        clamped_mass = baseline.mass.clamp(*MASS_BINS[[0, -1]].tolist())
        bin_weights = (1 - (clamped_mass[:, None] - self.bins).abs() / BIN_WIDTH).relu()
        weights = bin_weights * (inverse_error + 0.2)[:, None]
        binned = (
            weights @ embeddings[..., :BINNED_FEATURE_COUNT] / (weights.sum(2, keepdim=True) + 0.5)
        )
        bin_precision = bin_weights @ torch.stack(
            [star * baseline.precision, merger * baseline.precision], -1
        )
        counts = torch.stack([star, pulsar, merger], -1).sum(1)
        pivot_radius = baseline.radius[:, layout.JOINT_ROWS["radius_1_4"], None]
        set_features = [
            (baseline.initial_radius - TYPICAL_RADIUS) / 1.5,
            apply_symlog((baseline.radius - pivot_radius) * 3),
            baseline.radius_std.log() + 1, apply_symlog(baseline.slope_changes * 3),
            (bin_precision.flatten(1) + 1).log() / 2,
            (penalties + 0.1).log() / 2, (max_mass_bound - 1.8) * 3,
            (pivot_radius - TYPICAL_RADIUS) / 1.5,
            (counts + 1).log() / 1.5, binned.flatten(1), embeddings.mean(1), embeddings.amax(1),
        ]  # fmt: skip
        log_lambda, log_derivative = compute_log_tidal_deformability(
            PIVOT_MASS, pivot_radius.clamp(6, 20)
        )
        pivot_std = baseline.radius_std[:, layout.JOINT_ROWS["radius_1_4"], None]
        tidal_std = pivot_std * log_derivative + 0.005
        return Encoding(
            torch.cat(set_features, 1),
            torch.cat([baseline.radius, log_lambda, max_mass_bound], 1),
            torch.cat([baseline.radius_std, tidal_std, torch.full_like(max_mass_bound, 0.2)], 1),
        )


def compute_ood_statistics(baseline: BaselineFit) -> Tensor:
    """Compute the out-of-distribution statistics of each set.

    Parameters
    ----------
    baseline : BaselineFit
        The baseline fit.

    Returns
    -------
    Tensor, shape (set_count, 5)
        `layout.OOD_STATISTICS`, signed so that larger values are more atypical.
    """
    shrinkage = baseline.precision / (baseline.precision + 1)
    offset = (baseline.fitted - TYPICAL_RADIUS) * shrinkage
    squares = (baseline.residual**2 * baseline.precision).clamp(max=16) - baseline.precision.sign()
    statistics = [
        (-offset).amax(1),
        offset.amax(1),
        (baseline.mass * SOLAR_MASS_KM / baseline.fitted * shrinkage).amax(1),
        (baseline.slope * shrinkage).amax(1),
        squares.sum(1) / (baseline.precision.sign().sum(1) + 3),
    ]
    return torch.stack(statistics, 1)
