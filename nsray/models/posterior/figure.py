"""The `nsray score` figure of a neural posterior."""

from typing import Any

from matplotlib.figure import Figure

from nsray.models.base import Model
from nsray.reports.posterior_figures.bands import draw_band
from nsray.reports.posterior_figures.mass_radius import draw_mass_radius
from nsray.reports.posterior_figures.style import (
    DOUBLE_COLUMN_WIDTH,
    create_journal_figure,
    journal_style,
)


def build_figure(model: Model, observations: Any) -> Figure:
    """Plot the 90% credible bands of the radius, the pressure and c_s² in three panels.

    Parameters
    ----------
    model : Model
        A neural posterior.
    observations : Stars or sequence of Observation
        One set of observations.

    Returns
    -------
    Figure

    Raises
    ------
    InputError
        If `model` rejects `observations`.
    """
    approximation = model.score(observations)
    with journal_style():
        figure, axes = create_journal_figure(
            1.5 * DOUBLE_COLUMN_WIDTH, 3.4, 3, gridspec_kw={"wspace": 0.25}
        )
        draw_mass_radius(axes[0], approximation)
        draw_band(axes[1], approximation, "pressure_at_density")
        draw_band(axes[2], approximation, "sound_speed_squared")
    return figure
