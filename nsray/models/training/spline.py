"""The rational-quadratic spline of Durkan et al. (2019), without branches or gathers.

It takes the parameters of nflows's spline with linear tails, but with the batch on the last
axis, so that every operation runs along contiguous memory.
"""

import math

import torch
from torch import Tensor

MIN_BIN_VALUE = 1e-3  # nflows's minimum relative bin width and height, and its minimum slope
UNIT_SLOPE = math.log(math.expm1(1 - MIN_BIN_VALUE))


def apply_spline(
    inputs: Tensor, parameters: Tensor, bound: float, inverse: bool = False
) -> tuple[Tensor, Tensor]:
    """Apply the spline elementwise.

    Within a bin from (x₀, y₀) of width w, height h, mean slope s = h/w and end slopes a and b,

        y = y₀ + h (s θ² + a θ(1 − θ)) / (s + (a + b − 2s) θ(1 − θ)),   θ = (x − x₀)/w.

    Parameters
    ----------
    inputs : Tensor
        Values x, or y if `inverse`.
    parameters : Tensor, shape (3 * bin_count - 1, *inputs.shape)
        Unnormalized widths, heights and interior slopes.
    bound : float
        The map is the identity outside ±`bound`.
    inverse : bool, default False
        Whether to apply the inverse map.

    Returns
    -------
    tuple of Tensor
        The outputs and their log derivatives, each with the shape of `inputs`.
    """
    clamped = inputs.clamp(-bound, bound)
    x0, y0, w, h, a, b = _select_bin(clamped, parameters, bound, inverse)
    s = h / w
    slope_excess = a + b - 2 * s
    if inverse:
        rise = clamped - y0
        linear = h * a - rise * slope_excess
        discriminant = linear**2 + 4 * (h * s - linear) * s * rise
        theta = (2 * s * rise / (linear + discriminant.clamp(min=0).sqrt())).clamp(0, 1)
    else:
        theta = ((clamped - x0) / w).clamp(0, 1)
    theta_product = theta * (1 - theta)
    scale = 1 / (s + slope_excess * theta_product)
    log_slope = (
        (s * scale) ** 2 * (b * theta**2 + 2 * s * theta_product + a * (1 - theta) ** 2)
    ).log()
    if inverse:
        return x0 + theta * w + (inputs - clamped), -log_slope
    return y0 + h * (s * theta**2 + a * theta_product) * scale + (inputs - clamped), log_slope


def softplus(inputs: Tensor) -> Tensor:
    """Compute ln(1 + eˣ) without the log1p that dominates the time of torch's softplus.

    Parameters
    ----------
    inputs : Tensor
        Values x.

    Returns
    -------
    Tensor
        Equal to torch's result within an absolute 10⁻⁷ in float32.
    """
    value = inputs.detach()
    capped = value.clamp(max=20) + (inputs - value)  # This form needs no mask in the gradient.
    return (1 + capped.exp()).log() + (value - 20).relu()


def _select_bin(
    inputs: Tensor, parameters: Tensor, bound: float, inverse: bool
) -> tuple[Tensor, ...]:
    """Select x₀, y₀, w, h, a and b of the bin that contains each input, using masks."""
    # The softmax is normalized after selection, so that its gradient is one pass over the bins.
    bin_count = (parameters.shape[0] + 1) // 3
    *logits, slopes = parameters.movedim(0, -2).split([bin_count, bin_count, bin_count - 1], -2)
    widths, heights = ((logit - logit.detach().amax(-2, keepdim=True)).exp() for logit in logits)
    min_size, free_range = 2 * bound * MIN_BIN_VALUE, 2 * bound * (1 - MIN_BIN_VALUE * bin_count)
    width_scale, height_scale = free_range / widths.sum(-2), free_range / heights.sum(-2)
    sizes, size_scale = (heights, height_scale) if inverse else (widths, width_scale)
    edge, index = -bound - inputs.detach(), torch.zeros_like(inputs)
    for size in sizes.detach().unbind(-2)[:-1]:
        edge = edge + (size * size_scale.detach() + min_size)
        index = index + (edge <= 0).to(inputs.dtype)
    offset = index[..., None, :] - torch.arange(bin_count, device=inputs.device)[:, None]
    is_below, is_current = (offset > 0).to(inputs.dtype), (offset == 0).to(inputs.dtype)
    slopes = slopes - UNIT_SLOPE  # The boundary knots, which no mask selects, then have unit slope.
    start = index * min_size - bound
    return (
        (widths * is_below).sum(-2) * width_scale + start,
        (heights * is_below).sum(-2) * height_scale + start,
        (widths * is_current).sum(-2) * width_scale + min_size,
        (heights * is_current).sum(-2) * height_scale + min_size,
        softplus((slopes * is_current[..., 1:, :]).sum(-2) + UNIT_SLOPE) + MIN_BIN_VALUE,
        softplus((slopes * is_current[..., :-1, :]).sum(-2) + UNIT_SLOPE) + MIN_BIN_VALUE,
    )
