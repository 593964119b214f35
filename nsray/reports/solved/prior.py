"""Summary, table and figure of the solved draws of a prior."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.io.stored import storage
from nsray.quantities import MEASURED_QUANTITIES, get_quantity
from nsray.reports.escaping import escape_mathtext
from nsray.reports.solved.curve import write_table
from nsray.stellar.curves import Curves
from nsray.stellar.observables import compute_curve_values

MAX_MASS_THRESHOLD = 2.0  # M☉
_STELLAR_QUANTITIES = [
    quantity
    for quantity in MEASURED_QUANTITIES
    if quantity.domain == "star" and quantity.name != "mass"
]
_MAX_PLOTTED_DRAWS = 200


def _compute_quantities(
    curves: Curves, masses: Iterable[float]
) -> dict[tuple[str, float | None], FloatArray]:
    """Return one value per draw by (name, mass): of the less dense twin, or NaN without a star."""
    quantities: dict[tuple[str, float | None], FloatArray] = {("max_mass", None): curves.max_mass}
    for mass in masses:
        for quantity in _STELLAR_QUANTITIES:
            quantities[quantity.name, mass] = np.where(
                curves.failure == "", compute_curve_values(quantity, curves, mass), np.nan
            )
    return quantities


def _summarize_values(values: FloatArray) -> dict[str, float] | None:
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95]).tolist()
    return {"median": median, "low": low, "high": high, "draws": len(values)}


def summarize_draws(curves: Curves, masses: Iterable[float]) -> dict[str, Any]:
    """Summarize draws by medians and central 90% intervals.

    Parameters
    ----------
    curves : Curves
        Solved draws of a prior.
    masses : iterable of float
        Masses in M☉ at which to evaluate the radius, Λ and the moment of inertia.

    Returns
    -------
    dict
        JSON values. Each of its "quantities" is summarized over all draws ("all") and over those
        whose maximum mass reaches `MAX_MASS_THRESHOLD` ("heavy").
    """
    reaches_threshold = curves.max_mass >= MAX_MASS_THRESHOLD
    return {
        "draws": len(curves),
        "failures": dict(Counter(curves.failure[curves.failure != ""].tolist())),
        "share_heavy": float(reaches_threshold.mean()),
        "share_with_twins": float((curves.has_twins() & (curves.failure == "")).mean()),
        "quantities": [
            {
                "name": name,
                "mass": mass,
                "all": _summarize_values(values),
                "heavy": _summarize_values(values[reaches_threshold]),
            }
            for (name, mass), values in _compute_quantities(curves, masses).items()
        ],
    }


def write_draws(curves: Curves, masses: Iterable[float], location: storage.Location) -> None:
    """Write the parameters and derived quantities of the draws, one draw per row.

    Parameters
    ----------
    curves : Curves
        Solved draws of a prior.
    masses : iterable of float
        Masses in M☉ at which to evaluate the radius, Λ and the moment of inertia.
    location : str or path-like
        A .csv or .parquet file.

    Raises
    ------
    InputError
        If `location` has another suffix.
    """
    columns = dict(curves.ensemble.parameters) | dict(curves.ensemble.nuclear)
    for (name, mass), values in _compute_quantities(curves, masses).items():
        columns[name if mass is None else f"{name}_{mass:g}".replace(".", "_")] = values
    write_table(columns | {"branches": curves.branch_count}, location)


def plot_draws(curves: Curves, location: storage.Location) -> None:
    """Plot mass against radius, Λ against mass, and pressure against baryon density.

    Parameters
    ----------
    curves : Curves
        Solved draws of a prior. The first 200 that have a maximum mass are plotted.
    location : str or path-like
        A .png, .pdf or .svg file.

    Raises
    ------
    InputError
        If `location` has another suffix.
    """
    from nsray.reports import page

    plotted = curves[np.flatnonzero(curves.failure == "")[:_MAX_PLOTTED_DRAWS]]
    figure, (radius_axes, tidal_axes, pressure_axes) = page.create_panels(3)
    figure.suptitle(f"{len(plotted)} draws of the {escape_mathtext(curves.ensemble.name)} prior")
    density = np.geomspace(0.08, 2, 120)
    for reaches_threshold, color, prefix in (
        (False, page.GREY, "Below"),
        (True, page.BLUE, "Reaching"),
    ):
        subset = plotted[(plotted.max_mass >= MAX_MASS_THRESHOLD) == reaches_threshold]
        rows = subset.sample_branches(64, 0.5)
        style = {"color": color, "linewidth": 0.5, "alpha": 0.5}
        radius_axes.plot(rows.radius.T, rows.mass.T, **style)
        radius_axes.plot([], [], color=color, label=rf"{prefix} {MAX_MASS_THRESHOLD:g} $M_\odot$")
        tidal_axes.semilogy(rows.mass.T, rows.tidal_deformability.T, **style)
        is_reached = density <= subset.densest_centres.density[:, None]
        pressure = np.where(is_reached, subset.ensemble.pressure_at_density(density), np.nan)
        pressure_axes.loglog(density, pressure.T, **style)
    radius_axes.legend(frameon=False)
    radius_axes.set(xlabel=page.RADIUS_LABEL, ylabel=page.MASS_LABEL)
    tidal_axes.set(xlabel=page.MASS_LABEL, ylabel=get_quantity("tidal_deformability").axis_label)
    pressure_axes.set(
        xlabel=get_quantity("density").title_label, ylabel=get_quantity("pressure").title_label
    )
    pressure_axes.set_xticks([0.1, 0.2, 0.5, 1, 2], ["0.1", "0.2", "0.5", "1", "2"])
    pressure_axes.set_title(
        "Up to the centre of the densest star", fontsize="small", color=page.GREY
    )
    page.save_figure(figure, location)
