"""The figures of the posterior report, each with its plotted data and its caption."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nsray.inference.results import Posterior
from nsray.io.stored import storage
from nsray.observations.base import Observation
from nsray.reports.escaping import encode_csv
from nsray.reports.page import render_figure
from nsray.reports.posterior_figures.bands import draw_band, has_favored_twins
from nsray.reports.posterior_figures.marginals import (
    DEFAULT_QUANTITIES,
    draw_corner,
    draw_histograms,
)
from nsray.reports.posterior_figures.mass_radius import draw_mass_radius
from nsray.reports.posterior_figures.observation_contours import MAX_NAMED_SOURCES, describe_sources
from nsray.reports.posterior_figures.priors import PANEL_COUNT, draw_priors
from nsray.reports.posterior_figures.style import (
    COLUMN_WIDTH,
    DOUBLE_COLUMN_WIDTH,
    FigureData,
    concatenate_tables,
    create_journal_figure,
    format_percent,
)

BAND_CAPTIONS = {
    "tidal_deformability": "The tidal deformability against mass.",
    "moment_of_inertia": "The moment of inertia against mass.",
    "pressure_at_density": "The pressure against baryon density.",
    "pressure": "The pressure against energy density.",
    "sound_speed_squared": "The speed of sound. A first-order transition counts as c_s = 0.",
    "trace_anomaly": "The trace anomaly.",
}


class ReportFigure(NamedTuple):
    """A figure of the report.

    Attributes
    ----------
    figure : Figure
        The finished figure.
    data : dict of str to ndarray
        The plotted data, as columns of equal length.
    caption : str
        Caption, without a figure number.
    """

    figure: Figure
    data: FigureData
    caption: str

    def write(self, stem: str) -> None:
        """Write the figure as PDF and its data as CSV.

        Parameters
        ----------
        stem : str
            Path of both files, without the suffix.
        """
        storage.write_bytes(f"{stem}.pdf", render_figure(self.figure, "pdf"))
        columns = {name: values.tolist() for name, values in self.data.items()}
        storage.write_bytes(f"{stem}.csv", encode_csv(columns))


def _create_mass_radius_axes(observations: Sequence[Observation]) -> tuple[Figure, Axes]:
    return (
        create_journal_figure(DOUBLE_COLUMN_WIDTH, 5.2)
        if len(observations) > MAX_NAMED_SOURCES
        else create_journal_figure(COLUMN_WIDTH, 3.4)
    )


def build_mass_radius_figure(posterior: Posterior, level: float) -> ReportFigure:
    """Build the mass-radius diagram with the observations.

    Parameters
    ----------
    posterior : Posterior
        Result of `infer`.
    level : float
        Credible level, between 0 and 1.

    Returns
    -------
    ReportFigure
        The figure, its data and its caption.
    """
    figure, axes = _create_mass_radius_axes(posterior.observations)
    data = draw_mass_radius(axes, posterior, level)
    bands = f"The median radius at each mass, and its central {format_percent(level)}"
    if has_favored_twins(posterior.draws):
        bands += ", on the first or only branch and on the second branch of twins"
    caption = f"{bands}. A band is paler where fewer than half of its curves reach, and ends at 5%."
    return ReportFigure(figure, data, f"{caption} {describe_sources(posterior.observations)}")


def build_band_figure(posterior: Posterior, quantity: str, level: float) -> ReportFigure:
    """Build the figure of one credible band.

    Parameters
    ----------
    posterior : Posterior
        Result of `infer`.
    quantity : str
        A key of `BAND_CAPTIONS`.
    level : float
        Credible level, between 0 and 1.

    Returns
    -------
    ReportFigure
        The figure, its data and its caption.

    Raises
    ------
    InputError
        If the curves of `posterior` do not provide `quantity`.
    """
    figure, axes = create_journal_figure()
    return ReportFigure(
        figure, draw_band(axes, posterior, quantity, level), BAND_CAPTIONS[quantity]
    )


def build_before_after_figure(
    posterior: Posterior, before: Posterior, level: float
) -> ReportFigure:
    """Build the mass-radius diagram and the R(1.4) histogram before and after the last input.

    Parameters
    ----------
    posterior, before : Posterior
        The posteriors with and without that input.
    level : float
        Credible level, between 0 and 1.

    Returns
    -------
    ReportFigure
        The figure, its data and its caption.

    Raises
    ------
    InputError
        If R(1.4) is constant, or defined in too few draws.
    """
    figure, (mass_radius_axes, histogram_axes) = create_journal_figure(
        DOUBLE_COLUMN_WIDTH, 3.0, 2, gridspec_kw={"wspace": 0.2}
    )
    tables = (
        draw_mass_radius(mass_radius_axes, posterior, level, before=before),
        draw_histograms(
            histogram_axes, {"Before": before.draws, "After": posterior.draws}, "radius_1_4"
        ),
    )
    caption = "Left: the radius at each mass, with the last input's sources. Right: R(1.4)."
    return ReportFigure(figure, concatenate_tables(tables), caption)


def build_twins_figure(posterior: Posterior, level: float) -> ReportFigure:
    """Build the figure of both branches and of the phase transition, conditioned on twin stars.

    Parameters
    ----------
    posterior : Posterior
        Result of `infer`, with draws of the "twins" hypothesis.
    level : float
        Credible level, between 0 and 1.

    Returns
    -------
    ReportFigure
        The figure, its data and its caption.

    Raises
    ------
    InputError
        If a plotted quantity is constant, or defined in too few draws.
    """
    result = posterior.hypotheses["twins"]
    assert result.draws
    names = ["transition_mass"]
    if result.draws.parts[0].curves.has_eos:
        names.append("density_jump")
    grid = {"wspace": 0.3, "width_ratios": [1.75] + [1] * len(names)}
    figure, (mass_radius_axes, *row) = create_journal_figure(
        DOUBLE_COLUMN_WIDTH, 2.9, 1 + len(names), gridspec_kw=grid
    )
    tables = [draw_mass_radius(mass_radius_axes, posterior, level, "twins", sources=False)]
    for axes, name in zip(row, names, strict=True):
        tables.append(
            draw_histograms(axes, {"Prior": result.prior, "Posterior": result.draws}, name)
        )
    caption = (
        "The two branches, and the transition between them. All assume twins, whose probability "
        f"is {posterior.probability('twins'):.2g}."
    )
    return ReportFigure(figure, concatenate_tables(tables), caption)


def build_corner_figure(posterior: Posterior, level: float) -> ReportFigure:
    """Build the corner plot of R(1.4), M_max and, if the curves provide it, Λ(1.4).

    Parameters
    ----------
    posterior : Posterior
        Result of `infer`.
    level : float
        Credible level, between 0 and 1.

    Returns
    -------
    ReportFigure
        The figure, its data and its caption.

    Raises
    ------
    InputError
        If a plotted quantity is constant, or defined in too few draws.
    """
    curves = posterior.draws.parts[0].curves
    has_deformability = curves.has_column("tidal_deformability")
    figure = Figure(figsize=(COLUMN_WIDTH, COLUMN_WIDTH))
    names = [name for name in DEFAULT_QUANTITIES if has_deformability or "tidal" not in name]
    data = draw_corner(figure, posterior, names, level, labelpad=0.06)
    figure.subplots_adjust(left=0.16, bottom=0.16, right=0.98, top=0.92, wspace=0.15, hspace=0.15)
    return ReportFigure(figure, data, "The main results, each pair together.")


def build_priors_figure(posteriors: Mapping[str, Posterior], level: float) -> ReportFigure:
    """Build the comparison of the results under several priors.

    Parameters
    ----------
    posteriors : mapping of str to Posterior
        Posteriors by prior name.
    level : float
        Credible level, between 0 and 1.

    Returns
    -------
    ReportFigure
        The figure, its data and its caption.
    """
    left_margin = min(0.2 + 0.07 * max(map(len, posteriors)), 2.5)
    height = 0.75 + 0.25 * len(posteriors)
    figure, row = create_journal_figure(
        DOUBLE_COLUMN_WIDTH, height, PANEL_COUNT, left_margin, gridspec_kw={"wspace": 0.1}
    )
    figure.subplots_adjust(top=1 - 0.22 / height)
    caption = (
        f"Medians and central {format_percent(level)} intervals under each prior, its evidence Z, "
        "and its Bayes factors for twins and for a transition. A triangle is a bound."
    )
    return ReportFigure(figure, draw_priors(row, posteriors, level), caption)
