"""Marginal distributions of scalar quantities: corner plots and histograms."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.inference.draws import Draws, compute_weighted_quantiles
from nsray.inference.results import Posterior
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL, compute_quantile_levels
from nsray.observations.likelihood.gaussian_mixtures import compute_effective_sample_size
from nsray.reports.page import BLUE
from nsray.reports.posterior_figures.bands import select_draws
from nsray.reports.posterior_figures.quantities import (
    PlotVariable,
    QuantitySelection,
    resolve_quantities,
    tabulate_quantities,
)
from nsray.reports.posterior_figures.style import (
    FigureData,
    add_legend,
    concatenate_tables,
    format_percent,
)

DEFAULT_QUANTITIES = ("radius_1_4", "tidal_deformability_1_4", "max_mass")
MAX_QUANTITIES = 30
_TYPICAL_AXIS_SPAN = 6  # In interquartile ranges; a Gaussian spans 5.


def draw_corner(
    figure: Figure,
    posterior: Posterior,
    quantities: QuantitySelection = DEFAULT_QUANTITIES,
    level: float = DEFAULT_CREDIBLE_LEVEL,
    hypothesis: str | None = None,
    **options: Any,
) -> FigureData:
    """Draw a corner plot. The figure states if some draws lack a quantity and are omitted.

    Parameters
    ----------
    figure : Figure
        An empty figure, or a corner plot of the same size to draw over.
    posterior : Posterior
        Result of `infer`.
    quantities : iterable of str or mapping, optional
        Names of prior parameters or of derived quantities such as "radius_1_4", or a mapping from a
        label to a name or to a function of the curves. By default R(1.4), Λ(1.4) and M_max.
    level : float, default 0.9
        Credible level of the intervals. The contours enclose 50% and `level`.
    hypothesis : str, optional
        Hypothesis to condition on. By default all are averaged by their evidence.
    **options
        Passed to `corner.corner`.

    Returns
    -------
    dict of str to ndarray
        One column per quantity, and "weight".

    Raises
    ------
    InputError
        If `quantities` are not 1 to 30 distinct known quantities, one is constant or defined in too
        few draws, or `level` or `hypothesis` is invalid.
    """
    from corner import corner

    draws = select_draws(posterior, hypothesis)[0]
    resolved = resolve_quantities(quantities, draws)
    if (
        not 1
        <= len({quantity.name for quantity in resolved} - {"weight"})
        == len(resolved)
        <= MAX_QUANTITIES
    ):
        raise InputError(
            f"A corner plot takes 1 to {MAX_QUANTITIES} different quantities, but quantities "
            f"names {[quantity.name for quantity in resolved]}."
        )
    data = tabulate_quantities(draws, resolved)
    *columns, weights = data.values()
    ranges = [_compute_axis_range(quantity, data) for quantity in resolved]
    intervals = [
        compute_weighted_quantiles(column, weights, compute_quantile_levels(level))
        for column in columns
    ]
    bins = [
        _choose_bin_count(column, weights, span)
        for column, span in zip(columns, ranges, strict=True)
    ]
    color, contours = options.pop("color", BLUE), sorted({0.5, level})
    shades = [to_rgba(color, 0.25 * k) for k in range(len(contours) + 1)]
    style: dict[str, Any] = {
        "labels": [quantity.label for quantity in resolved], "range": ranges, "bins": bins,
        "smooth": 1.0, "levels": contours, "max_n_ticks": 3, "quiet": True,
        "plot_datapoints": False, "plot_density": False,
        "fill_contours": True, "no_fill_contours": True,
        "contour_kwargs": {"linewidths": 0.7}, "hist_kwargs": {"linewidth": 1.0},
        "contourf_kwargs": {"colors": shades},
    }  # fmt: skip
    is_new_figure = not figure.axes
    corner(np.transpose(columns), weights=weights, color=color, fig=figure, **style | options)
    for axes, quantity, interval in zip(
        figure.axes[:: len(resolved) + 1], resolved, intervals, strict=True
    ):
        for edge in interval[1:]:
            axes.axvline(edge, color=color, linestyle="--", linewidth=0.6)
        if is_new_figure:
            axes.set_title(
                f"{quantity.symbol} = {_format_interval(*interval)}", fontsize="small", y=1.02
            )
    if is_new_figure:
        lines = [f"Intervals: {format_percent(level)}"]
        if len(resolved) > 1:
            lines.append(f"Contours: {', '.join(map(format_percent, contours))}")
        if (fraction := weights.sum()) < 0.995:
            lines.append(f"Only the {fraction:.0%} of the\nposterior that has all")
        figure.text(0.96, 0.94, "\n".join(lines), ha="right", va="top", size="small", usetex=False)
    return data


def draw_histograms(axes: Axes, draws: Mapping[str, Draws], quantity: str) -> FigureData:
    """Draw the probability density of one quantity under two sets of draws.

    Parameters
    ----------
    axes : Axes
        Axes to draw on.
    draws : mapping of str to Draws
        Exactly two sets by label. The first is drawn in gray, the second in blue.
    quantity : str
        A name that `resolve_quantities` accepts.

    Returns
    -------
    dict of str to ndarray
        The plotted data, as columns of equal length.

    Raises
    ------
    InputError
        If `quantity` is unknown, constant, or defined in too few draws.
    """
    (resolved,) = resolve_quantities([quantity], next(iter(draws.values())))
    tables = {name: tabulate_quantities(sample, [resolved]) for name, sample in draws.items()}
    ranges = [_compute_axis_range(resolved, table) for table in tables.values()]
    entries, rows = {}, []
    styles: list[Any] = [{"color": "0.8", "fill": True}, {"color": BLUE, "linewidth": 1.2}]
    for (name, table), span, style in zip(tables.items(), ranges, styles, strict=True):
        values, weights = table.values()
        bin_count = _choose_bin_count(values, weights, span)
        counts, edges = np.histogram(values, bin_count, span, weights=weights / weights.sum())
        density = counts / np.diff(edges)
        entries[name] = axes.stairs(density, edges, **style)
        bins = {"bin_low": edges[:-1], "bin_high": edges[1:], "probability_density": density}
        rows.append({"series": name, "quantity": quantity, **bins})
    data = concatenate_tables(rows)
    axes.set(
        xlabel=resolved.label, ylabel="Probability density", xlim=(np.min(ranges), np.max(ranges))
    )
    axes.set_ylim(0, 1.25 * data["probability_density"].max())
    axes.set_yticks([])
    add_legend(axes, entries, loc="upper right")
    return data


def _compute_axis_range(quantity: PlotVariable, data: FigureData) -> tuple[float, float]:
    low, high = compute_weighted_quantiles(data[quantity.name], data["weight"], (0.002, 0.998))
    if math.isnan(low):
        raise InputError(f"Too few draws have {' and '.join([*data][:-1])} to draw them.")
    if low == high:
        raise InputError(
            f"{quantity.name} is {low:g} in all these draws, so it has no spread to draw."
        )
    values, margin = data[quantity.name], 0.08 * (high - low)
    return max(low - margin, values.min()), min(high + margin, values.max())


def _choose_bin_count(values: FloatArray, weights: FloatArray, span: tuple[float, float]) -> int:
    """Use more bins if a distant mode (a twin's) widens `span`, to keep the main mode resolved."""
    low, high = compute_weighted_quantiles(values, weights, (0.25, 0.75))
    stretch = np.clip((span[1] - span[0]) / (_TYPICAL_AXIS_SPAN * (high - low) or math.inf), 1, 5)
    return int(stretch * np.clip(compute_effective_sample_size(weights) ** 0.42, 10, 40))


def _format_interval(median: float, low: float, high: float) -> str:
    """Format as mathtext, to two significant digits of the larger error."""
    digits = max(1 - math.floor(math.log10(max(high - median, median - low) or 1)), 0)
    return f"${median:.{digits}f}^{{+{high - median:.{digits}f}}}_{{-{median - low:.{digits}f}}}$"
