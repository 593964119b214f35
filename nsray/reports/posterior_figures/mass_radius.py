"""Mass-radius diagrams of a posterior or of individual curves, with the observations."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nsray.compilation.decorators import FloatArray
from nsray.inference.results import Posterior
from nsray.io.observation_builder import as_observations
from nsray.observations.base import Observation
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL
from nsray.reports.escaping import escape_mathtext
from nsray.reports.page import BLUE, MASS_LABEL, ORANGE, PURPLE, RADIUS_LABEL, SKY
from nsray.reports.posterior_figures.bands import (
    Layer,
    PrecomputedBands,
    build_band_layers,
    build_star_layers,
    draw_layers,
    select_draws,
)
from nsray.reports.posterior_figures.label_placement import resample_polyline
from nsray.reports.posterior_figures.observation_contours import (
    Source,
    build_plot_sources,
    collect_contour_points,
    draw_sources,
)
from nsray.reports.posterior_figures.style import (
    FigureData,
    add_legend,
    concatenate_tables,
    truncate_middle,
)
from nsray.stellar.branches import Branches
from nsray.stellar.curves import Curve

_LINE_STYLES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)))
# Each pair of color and line style is unique, and sources use other colors.
_CURVE_STYLES = list(
    zip((BLUE, ORANGE, PURPLE, SKY, ORANGE, BLUE, SKY, PURPLE), 2 * _LINE_STYLES, strict=True)
)


def draw_mass_radius(
    axes: Axes,
    posterior: Posterior | PrecomputedBands,
    level: float = DEFAULT_CREDIBLE_LEVEL,
    hypothesis: str | None = None,
    before: Posterior | None = None,
    sources: bool = True,
) -> FigureData:
    """Draw the credible band of the radius at each mass, over the prior's band.

    If twin stars have a probability above 1/2, each branch has its own band.

    Parameters
    ----------
    axes : Axes
        Axes to draw on: radius (km) along x, mass (M☉) along y.
    posterior : Posterior or PrecomputedBands
        Result of `infer`, or of the neural posterior.
    level : float, default 0.9
        Credible level, between 0 and 1.
    hypothesis : str, optional
        Hypothesis to condition on. By default all are averaged by their evidence.
    before : Posterior, optional
        A posterior to draw instead of the prior. Its observations are not drawn.
    sources : bool, default True
        Whether to draw and label the 68% contours of the observations.

    Returns
    -------
    dict of str to ndarray
        The plotted data, as columns of equal length.

    Raises
    ------
    InputError
        If `level` is invalid, or `posterior` provides no band under `hypothesis`.
    """
    layers, prior = build_band_layers(posterior, "radius", level, hypothesis)
    background = [prior]
    if before:
        before_layers = build_star_layers(select_draws(before, hypothesis)[0], "radius", level)
        background = [Layer("Before", layer.band, "#555555", 0.4, ":") for layer in before_layers]
        layers = [layer._replace(name=layer.name.replace("Posterior", "After")) for layer in layers]
    entries = draw_layers(axes, [*background, *layers], level, vertical=True)
    framed_layers = layers + background if before else layers
    mass, _, low, high, _ = np.hstack([layer.band for layer in framed_layers])
    radii = np.linspace(low, high, 5)
    data_points = np.column_stack([radii.ravel(), np.tile(mass, len(radii))])
    observations = (
        as_observations(posterior.observations) if sources and posterior.observations else []
    )
    plotted_sources = build_plot_sources(observations, before.observations if before else ())
    _finalize_axes(
        axes, data_points[np.isfinite(data_points).all(axis=1)], plotted_sources, entries
    )
    bands = [layer.to_columns("mass", "radius", level) for layer in (*layers, *background)]
    return concatenate_tables(
        [*bands, *(rows for source in plotted_sources for rows in source.to_columns())]
    )


def draw_curves(
    axes: Axes, curves: Mapping[str, Curve | Branches], observations: Sequence[Observation] = ()
) -> FigureData:
    """Draw the stable branches of mass-radius curves, with the observations.

    Parameters
    ----------
    axes : Axes
        Axes to draw on: radius (km) along x, mass (M☉) along y.
    curves : mapping of str to Curve or Branches
        Curves by name. The first eight appear in the legend, and the rest are gray.
    observations : sequence of Observation, optional
        Observations to draw as 68% contours.

    Returns
    -------
    dict of str to ndarray
        The plotted data, as columns of equal length.
    """
    sources = build_plot_sources(observations)
    min_mass = np.min(collect_contour_points(sources)[:, 1] - 0.1, initial=0.8)
    lines = {name: _extract_polylines(curve, min_mass) for name, curve in curves.items()}
    entries: dict[str, Any] = {}
    if unlabeled_lines := [
        line for branches in islice(lines.values(), len(_CURVE_STYLES), None) for line in branches
    ]:
        others = LineCollection(unlabeled_lines, colors="0.82", linewidths=0.3, zorder=0.5)
        entries[f"{len(lines) - len(_CURVE_STYLES):,} more"] = axes.add_collection(others)
    labeled_entries: dict[str, Any] = {}
    for (name, branches), (color, linestyle) in zip(lines.items(), _CURVE_STYLES, strict=False):
        collection = LineCollection(
            branches, colors=color, linestyles=[linestyle], linewidths=1.4, zorder=3
        )
        label = escape_mathtext(truncate_middle(name, 40))
        while label in labeled_entries:  # Distinct names can be equal after truncation.
            label += " "
        labeled_entries[label] = axes.add_collection(collection)
    resampled = [
        resample_polyline(line, 200)
        for branches in islice(lines.values(), len(_CURVE_STYLES))
        for line in branches
    ]
    _finalize_axes(axes, np.vstack([[12.0, 1.4], *resampled]), sources, labeled_entries | entries)
    rows = [
        {"series": name, "mass": line[:, 1], "radius": line[:, 0], "branch": number}
        for name, branches in lines.items()
        for number, line in enumerate(branches, 1)
    ]
    return concatenate_tables(
        [*rows, *(rows for source in sources for rows in source.to_columns())]
    )


def _extract_polylines(curve: Curve | Branches, min_mass: float) -> list[FloatArray]:
    table = curve.table
    lines = []
    for radius, mass in zip(table.radius, table.mass, strict=True):
        if mass[-1] > min_mass:
            clipped_mass = np.unique(np.maximum(mass, min_mass))
            lines.append(np.column_stack([np.interp(clipped_mass, mass, radius), clipped_mass]))
    return lines


def _finalize_axes(
    axes: Axes, data_points: FloatArray, sources: list[Source], entries: dict[str, Any]
) -> None:
    """Fit the limits to `data_points` and `sources`, below the legend, and draw the sources."""
    points = np.vstack([data_points, collect_contour_points(sources)])
    (left, bottom), (right, top) = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = max(0.14 * (right - left), 1.0)
    for column_count in (2, 1):
        legend = add_legend(
            axes, entries, loc="upper center", ncols=column_count, columnspacing=1.2
        )
        if (box := legend.get_window_extent()).width < axes.bbox.width:
            break
    # Fraction of the axes' height below the legend
    usable_fraction = max((box.y0 - axes.bbox.y0) / axes.bbox.height - 0.02, 0.5)
    if bottom < data_points[:, 1].min():
        bottom -= 0.05
    axes.set(xlabel=RADIUS_LABEL, ylabel=MASS_LABEL)
    axes.set(
        xlim=(left - margin, right + margin),
        ylim=(bottom, bottom + (top - bottom) / usable_fraction),
    )
    draw_sources(axes, sources, data_points)
