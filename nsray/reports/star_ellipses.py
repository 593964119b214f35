"""Measured stars in the mass-radius plane, with their error ellipses."""

import numpy as np
from matplotlib.axes import Axes

from nsray.observations.measured.stars import Stars
from nsray.reports.page import BLUE, MASS_LABEL, RADIUS_LABEL


def draw_star_ellipses(axes: Axes, stars: Stars) -> None:
    """Draw stars with their 1σ ellipses, and add the axis labels and the legend.

    Parameters
    ----------
    axes : Axes
        Axes to draw on: radius (km) along x, mass (M☉) along y.
    stars : Stars
        One set of stars. A tidal measurement is drawn at the radius that its Λ implies.
    """
    angle = np.linspace(0, 2 * np.pi, 61)[:, None]
    for mask, color, marker, label in (
        (~stars.tidal, "black", ".", "stars, with 1σ ellipses"),
        (stars.tidal, BLUE, "D", "radii that Λ implies"),
    ):
        if not mask.any():
            continue
        mass, radius, mass_error, radius_error, correlation = stars.equivalent_radii[mask, :5].T
        x = radius + radius_error * np.cos(angle)
        y = mass + mass_error * np.cos(angle - np.arccos(correlation))
        axes.plot(x, y, color=color, linewidth=0.6, alpha=0.4)
        axes.plot(radius, mass, marker, color=color, markersize=4, label=label)
    axes.set(xlabel=RADIUS_LABEL, ylabel=MASS_LABEL)
    axes.legend(fontsize="small")
