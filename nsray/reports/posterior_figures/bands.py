"""Credible bands of stellar properties against mass, and of the EOS against density."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from nsray.errors import InputError
from nsray.inference.bands import (
    BranchSelection,
    compute_band,
    compute_stellar_band,
    list_bands,
)
from nsray.inference.draws import Draws
from nsray.inference.results import Posterior
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL, Band
from nsray.observations.measured_stars import MeasuredStar
from nsray.quantities import Quantity
from nsray.reports.page import BLUE, GREY, MASS_LABEL
from nsray.reports.posterior_figures.style import (
    FigureData,
    add_legend,
    concatenate_tables,
    format_percent,
)
from nsray.stellar.observables import require_solved_curves

_AMBER = "#D18A00"
_LEGEND_LOCATIONS = {  # By default "upper left"
    "tidal_deformability": "lower left",
    "moment_of_inertia": "lower right",
    "trace_anomaly": "lower left",
}


@runtime_checkable
class PrecomputedBands(Protocol):
    """A posterior that provides credible bands without draws, such as a neural approximation."""

    @property
    def observations(self) -> Sequence[Any]:
        """The observations that the posterior is conditioned on."""

    def band(self, quantity: str, level: float, prior: bool, /) -> Band:
        """Return the band of `quantity` at credible level `level`; of the prior if `prior`."""

    def compute_max_central_density(self, quantity: str, /) -> float:
        """Return the median central density of the densest stable star.

        `quantity` is "density" (fm⁻³) or "energy_density" (MeV/fm³).
        """


class Layer(NamedTuple):
    """A credible band and its style. Opacity, hatching and line style identify it in grayscale.

    Attributes
    ----------
    name : str
        Label in the legend and in the "series" column.
    band : Band
        The median and the interval at each abscissa.
    color : str
        Matplotlib color.
    opacity : float
        Alpha of the fill.
    linestyle : str
        Style of the median. If empty, the band is drawn as a background without a median.
    hatch : str or None
        Matplotlib hatch pattern.
    """

    name: str
    band: Band
    color: str = BLUE
    opacity: float = 0.5
    linestyle: str = "-"
    hatch: str | None = None

    def draw(self, axes: Axes, vertical: bool) -> Any:
        """Draw the band, lighter where its fraction of draws is below half of the maximum.

        Parameters
        ----------
        axes : Axes
            Axes to draw on.
        vertical : bool
            Whether the band's abscissa runs along the y axis.

        Returns
        -------
        Artist or tuple of Artist
            The legend handle.
        """
        x, median, low, high, fraction = self.band
        fill = partial(axes.fill_betweenx if vertical else axes.fill_between, x, low, high)
        if not self.linestyle:
            return fill(facecolor=(self.color, self.opacity), edgecolor="0.7", linewidth=0.4)
        is_majority = fraction >= 0.499 * fraction.max()
        fill(facecolor=(self.color, 0.4 * self.opacity), linewidth=0)
        fill = partial(fill, where=is_majority, linewidth=0)
        artists = [fill(facecolor=(self.color, 0.6 * self.opacity))]
        if self.hatch:  # A separate fill, because PDF drops the hatching of a translucent one.
            artists.append(fill(facecolor="none", edgecolor=self.color, hatch=self.hatch))
        line = (
            (median[is_majority], x[is_majority])
            if vertical
            else (x[is_majority], median[is_majority])
        )
        return *artists, *axes.plot(*line, color=self.color, linestyle=self.linestyle)

    def to_columns(self, x_name: str, y_name: str, level: float) -> dict[str, Any]:
        """Convert the band to columns for `concatenate_tables`.

        Parameters
        ----------
        x_name, y_name : str
            Column names of the abscissa and the median.
        level : float
            Credible level of the band.

        Returns
        -------
        dict
            Arrays, and the scalars "series" and "level".
        """
        names = (x_name, y_name, f"{y_name}_low", f"{y_name}_high", "share")
        return {"series": self.name, **dict(zip(names, self.band, strict=True)), "level": level}


def _build_prior_layer(band: Band) -> Layer:
    return Layer("Prior", band, GREY, 0.12, "")


def select_draws(posterior: Posterior, hypothesis: str | None) -> tuple[Draws, Draws]:
    """Select the posterior and prior draws of one hypothesis, or of their average.

    Parameters
    ----------
    posterior : Posterior
        Result of `infer`.
    hypothesis : str or None
        Name of the hypothesis, or None for the average.

    Returns
    -------
    posterior_draws, prior_draws : Draws

    Raises
    ------
    InputError
        If `posterior` has no draws of `hypothesis`.
    """
    if hypothesis is None:
        return posterior.draws, posterior.prior
    sampled = {name: result for name, result in posterior.hypotheses.items() if result.draws}
    if (selected := sampled.get(hypothesis)) is None or selected.draws is None:
        raise InputError(f"This posterior has draws of {', '.join(sampled)}, not {hypothesis!r}.")
    return selected.draws, selected.prior


def has_favored_twins(draws: Draws) -> bool:
    """Return whether twin stars have a probability above 1/2.

    Parameters
    ----------
    draws : Draws
        Weighted draws of any hypotheses.

    Returns
    -------
    bool
    """
    twin_weight = sum(part.weights.sum() for part in draws.parts if part.hypothesis == "twins")
    return bool(twin_weight > 0.5)


def build_star_layers(draws: Draws, column: str, level: float) -> list[Layer]:
    """Compute the band of a stellar property against mass; one per branch if twins are favored.

    Parameters
    ----------
    draws : Draws
        Weighted draws.
    column : str
        Stellar property, such as "radius".
    level : float
        Credible level, between 0 and 1.

    Returns
    -------
    list of Layer
    """

    def compute_band(branch: BranchSelection) -> Band:
        return compute_stellar_band(draws, column, branch, level)

    if not has_favored_twins(draws):
        return [Layer("Posterior", compute_band("all"))]
    second = Layer("Second branch", compute_band("second"), _AMBER, 0.35, "--", "//////")
    return [Layer("First branch", compute_band("first")), second]


def build_band_layers(
    posterior: Posterior | PrecomputedBands, quantity: str, level: float, hypothesis: str | None
) -> tuple[list[Layer], Layer]:
    """Compute the posterior and prior bands of a quantity.

    Parameters
    ----------
    posterior : Posterior or PrecomputedBands
        Result of `infer`, or of the neural posterior.
    quantity : str
        "radius", or a quantity of `draw_band`.
    level : float
        Credible level, between 0 and 1.
    hypothesis : str or None
        Hypothesis to condition on, or None for the average.

    Returns
    -------
    layers : list of Layer
        The posterior's band, or one per branch.
    prior_layer : Layer
        The prior's band.

    Raises
    ------
    InputError
        If `posterior` provides no such band under `hypothesis`.
    """
    if isinstance(posterior, PrecomputedBands):
        if hypothesis:
            raise InputError(
                f"hypothesis={hypothesis!r} is not supported: the neural posterior's bands are of "
                "all hypotheses together."
            )
        band, prior_band = (posterior.band(quantity, level, prior) for prior in (False, True))
        return [Layer("Approximation", band)], _build_prior_layer(prior_band)
    draws, prior = select_draws(posterior, hypothesis)
    if list_bands()[quantity][0].domain == "star":
        layers = build_star_layers(draws, quantity, level)
    else:
        layers = [Layer("Posterior", compute_band(draws, quantity, level))]
    return layers, _build_prior_layer(compute_band(prior, quantity, level))


def draw_layers(
    axes: Axes, layers: list[Layer], level: float, vertical: bool = False
) -> dict[str, Any]:
    """Draw bands in order.

    Parameters
    ----------
    axes : Axes
        Axes to draw on.
    layers : list of Layer
        Bands, from back to front.
    level : float
        Credible level, for the legend.
    vertical : bool, default False
        Whether the bands' abscissa runs along the y axis.

    Returns
    -------
    dict
        Legend handles by label.
    """
    return {
        f"{layer.name}, {format_percent(level)}": layer.draw(axes, vertical) for layer in layers
    }


def draw_band(
    axes: Axes,
    posterior: Posterior | PrecomputedBands,
    quantity: str,
    level: float = DEFAULT_CREDIBLE_LEVEL,
    hypothesis: str | None = None,
) -> FigureData:
    """Draw the median and the central credible band of a quantity, over the prior's band.

    Parameters
    ----------
    axes : Axes
        Axes to draw on.
    posterior : Posterior or PrecomputedBands
        Result of `infer`, or of the neural posterior.
    quantity : str
        Against mass (M☉): "tidal_deformability" or "moment_of_inertia" (10⁴⁵ g cm²). Against baryon
        density (fm⁻³): "pressure_at_density" (MeV/fm³). Against energy density (MeV/fm³):
        "pressure" (MeV/fm³), "sound_speed_squared" (c²) or "trace_anomaly" (1/3 − p/ε). Any
        other name of `list_bands` but "radius" is valid too.
    level : float, default 0.9
        Credible level, between 0 and 1.
    hypothesis : str, optional
        Hypothesis to condition on. By default all are averaged by their evidence.

    Returns
    -------
    dict of str to ndarray
        The plotted data, as columns of equal length.

    Raises
    ------
    InputError
        If `quantity` or `level` is invalid, or `posterior` provides no such band under
        `hypothesis`.
    """
    bands = list_bands()
    del bands["radius"]  # `draw_mass_radius` draws it, with the mass along y.
    if quantity not in bands:
        raise InputError(f"There is no band of {quantity!r}, only of {', '.join(bands)}.")
    ordinate, abscissa = bands[quantity]
    layers, prior_layer = build_band_layers(posterior, quantity, level, hypothesis)
    entries = draw_layers(axes, [prior_layer, *layers], level)
    x, _, low, high, _ = np.hstack([layer.band for layer in layers])
    axes.set(ylabel=ordinate.axis_label, xlim=(x.min(), x.max()))
    low, high = np.nanmin(low), np.nanmax(high)
    if ordinate.is_logarithmic:
        axes.set(yscale="log", ylim=(low / 1.5, high * 2))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.12 * (high - low))
    if isinstance(posterior, PrecomputedBands):
        entries |= _annotate_eos_axes(
            axes, abscissa, ordinate, posterior.compute_max_central_density(abscissa.name)
        )
    elif abscissa.name == "mass":
        entries |= _annotate_stellar_axes(axes, posterior, quantity)
    else:
        draws = select_draws(posterior, hypothesis)[0]
        central_density = draws.compute_interval(
            lambda curves: getattr(require_solved_curves(curves).densest_centres, abscissa.name)
        )
        entries |= _annotate_eos_axes(axes, abscissa, ordinate, central_density.median)
    add_legend(axes, entries, loc=_LEGEND_LOCATIONS.get(quantity, "upper left"))
    return concatenate_tables(
        layer.to_columns(abscissa.name, quantity, level) for layer in (*layers, prior_layer)
    )


def _annotate_eos_axes(
    axes: Axes, abscissa: Quantity, ordinate: Quantity, central_density: float
) -> dict[str, Any]:
    tick_scale = 0.001 if abscissa.name == "density" else 1
    ticks = tick_scale * np.array([100, 200, 500, 1000, 2000])
    ticks = ticks[ticks <= axes.get_xlim()[1] * 1.001]
    axes.set(xscale="log", xlabel=abscissa.axis_label)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())
    style: dict[str, Any] = {"color": "black", "linewidth": 0.7}
    entries = {"Densest star": axes.axvline(central_density, linestyle=":", **style)}
    if ordinate.conformal_limit is not None:
        entries["Conformal"] = axes.axhline(ordinate.conformal_limit, linestyle="--", **style)
    return entries


def _annotate_stellar_axes(axes: Axes, posterior: Posterior, column: str) -> dict[str, Any]:
    axes.set_xlabel(MASS_LABEL)
    stars = [
        observation.measurements
        for observation in posterior.observations
        if isinstance(observation, MeasuredStar)
    ]
    if not (measured := [(star["mass"], star[column]) for star in stars if column in star]):
        return {}
    (mass, *mass_error), (value, *error) = np.transpose(measured, (1, 2, 0))
    bars = axes.errorbar(mass, value, error, mass_error, "ko", markersize=2.5, linewidth=0.7)
    return {r"Measured, $1\sigma$": bars}
