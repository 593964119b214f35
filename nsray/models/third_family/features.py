"""Fixed input features of the set classifier."""

import torch
from torch import Tensor

NEIGHBORHOOD_COUNT = 4  # Lighter stars, heavier stars, stars of similar mass, and all stars
FEATURE_COUNT = 11 + 3 * NEIGHBORHOOD_COUNT


def compute_star_features(table: Tensor) -> tuple[Tensor, Tensor]:
    """Compute each star's features and the weights of its neighborhoods.

    Parameters
    ----------
    table : Tensor, shape (set_count, star_count, 8)
        Sets of stars, including the tidal columns.

    Returns
    -------
    features : Tensor, shape (set_count, star_count, FEATURE_COUNT)
        The star's scaled measurements, and for each neighborhood its offset from the mean and the
        log total weight.
    weights : Tensor, shape (set_count, star_count * NEIGHBORHOOD_COUNT, star_count)
        Normalized precision weights of the stars in each neighborhood.
    """
    columns = table.permute(2, 0, 1).contiguous()
    mass, radius, mass_error, radius_error, correlation, tidal, spread, spread_error = columns
    mass, radius = mass - 1.6, radius - 12
    precision = 1 / (radius_error**2 + 0.5 * mass_error**2 + 0.05**2)
    variance = mass_error**2 + 0.25 * spread**2 + 5e-5
    mass_difference = mass[:, None] - mass[:, :, None]
    pair_variance = variance[:, None] + variance[:, :, None]
    heavier = torch.sigmoid(1.7 * mass_difference * pair_variance.rsqrt())
    pair_variance = pair_variance + 0.15**2
    kernel = pair_variance / (pair_variance + mass_difference * mass_difference)
    weight = precision[:, None].expand_as(kernel)
    local_weight = kernel * weight
    heavier_weight = heavier * local_weight
    weights = torch.stack(
        [
            local_weight - heavier_weight,
            heavier_weight,
            local_weight * kernel * kernel * kernel,
            weight,
        ],
        2,
    ).flatten(1, 2)
    sums = weights @ torch.stack([torch.ones_like(mass), mass, radius], -1)
    totals = sums[..., :1]
    position = torch.stack([mass, radius], -1)[:, :, None]
    offsets = position - (sums[..., 1:] / totals).unflatten(1, (-1, NEIGHBORHOOD_COUNT))
    star_features = [
        mass / 0.4,
        radius / 2,
        (mass_error + 0.01).log() + 2.5,
        (radius_error + 0.03).log() + 1.3,
        mass_error * 5,
        radius_error,
        correlation,
        torch.ones_like(mass).sum(1, keepdim=True).log().expand_as(mass) - 2.7,
        tidal,
        spread * 8,
        spread_error * 12,
    ]
    context_features = [
        _compress_range(6 * offsets).flatten(2),
        (totals.log() / 2 - 2).unflatten(1, (-1, NEIGHBORHOOD_COUNT))[..., 0],
    ]
    return torch.cat(
        [torch.stack(star_features).permute(1, 2, 0), *context_features], -1
    ), weights / totals


def _compress_range(values: Tensor) -> Tensor:
    return values * (1 + values.abs()).rsqrt()
