"""Summary, table and figure of one solved equation of state."""

import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nsray.eos.matter.segments import ENERGY
from nsray.errors import InputError
from nsray.io.stored import storage
from nsray.quantities import QUANTITIES, get_quantity
from nsray.reports.escaping import escape_mathtext
from nsray.stellar.curves import Branch, Curve, Star


def _compute_star_fields(stars: Star | Branch) -> dict[str, Any]:
    return {
        name: quantity.compute(stars) if quantity.compute else getattr(stars, name)
        for name, quantity in QUANTITIES["star"].items()
    }


def summarize_curve(curve: Curve, masses: Iterable[float]) -> dict[str, Any]:
    """Summarize the stable branches of a curve and its stars of selected masses.

    Parameters
    ----------
    curve : Curve
        Solved curve.
    masses : iterable of float
        Gravitational masses in M☉. Every stable star of each mass is included.

    Returns
    -------
    dict
        JSON values under "name", "max_mass" (M☉, or None), "branches", "stars" and "notes".
    """
    masses = list(dict.fromkeys(masses))
    stars = {mass: curve.stars_at(mass) for mass in masses}
    missing = [f"No stable star has a mass of {mass:g} M☉." for mass in masses if not stars[mass]]
    return {
        "name": curve.eos.name,
        "max_mass": None if math.isnan(curve.max_mass) else curve.max_mass,
        "branches": [
            {
                "min_mass": branch.min_mass,
                "max_mass": branch.max_mass,
                "radius_at_min_mass": float(branch.radius[0]),
                "radius_at_max_mass": float(branch.radius[-1]),
            }
            for branch in curve.branches
        ],
        "stars": [_compute_star_fields(star) for twins in stars.values() for star in twins],
        "notes": [*curve.eos.notes, *curve.notes, *missing],
    }


def write_curve(curve: Curve, location: storage.Location) -> None:
    """Write the stars of every stable branch, one per row. Branches are numbered from 1.

    Parameters
    ----------
    curve : Curve
        Solved curve.
    location : str or path-like
        A .csv or .parquet file.

    Raises
    ------
    InputError
        If `curve` has no stable stars, or `location` has another suffix.
    """
    if not curve.branches:
        raise InputError(f"{curve.eos.name} has no stable stars to write.")
    sizes = [len(branch.mass) for branch in curve.branches]
    tables = [_compute_star_fields(branch) for branch in curve.branches]
    columns = {"branch": np.repeat(np.arange(1, len(sizes) + 1), sizes)} | {
        name: np.concatenate([table[name] for table in tables]) for name in tables[0]
    }
    write_table(columns, location)


def write_table(columns: dict[str, Any], location: storage.Location) -> None:
    """Write numeric columns as Parquet, or as CSV with 10 significant digits.

    Parameters
    ----------
    columns : dict of str to array_like
        Columns of equal length, by name.
    location : str or path-like
        A .csv or .parquet file.

    Raises
    ------
    InputError
        If `location` has another suffix.
    """
    suffix = Path(location).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(
            f"A table's name must end in .csv or .parquet, but is {location}.", path=location
        )
    content = io.BytesIO()
    if suffix == ".csv":
        rows = np.column_stack(list(columns.values()))
        np.savetxt(content, rows, "%.10g", ",", header=",".join(columns), comments="")
    else:
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table(columns), content)
    storage.write_bytes(location, content.getvalue())


def plot_curve(curve: Curve, masses: Iterable[float], location: storage.Location) -> None:
    """Plot mass against radius, Λ against mass, and c_s² against energy density.

    Parameters
    ----------
    curve : Curve
        Solved curve.
    masses : iterable of float
        Masses in M☉ of the stars to mark.
    location : str or path-like
        A .png, .pdf or .svg file.

    Raises
    ------
    InputError
        If `curve` has no stable stars, or `location` has another suffix.
    """
    from nsray.reports import page

    if not curve.branches:
        raise InputError(f"{curve.eos.name} has no stable stars to draw.")
    figure, (radius_axes, tidal_axes, sound_speed_axes) = page.create_panels(3)
    figure.suptitle(escape_mathtext(curve.eos.name))
    # Omit the lowest masses, whose radius and Λ would dominate the axis ranges.
    min_mass = min(0.5, max(branch.max_mass for branch in curve.branches) / 3)
    for number, branch in enumerate(curve.branches, start=1):
        mask = branch.mass >= min_mass
        color = page.COLORS[(number - 1) % len(page.COLORS)]
        radius_axes.plot(
            branch.radius[mask], branch.mass[mask], color=color, label=f"Branch {number}"
        )
        tidal_axes.semilogy(branch.mass[mask], branch.tidal_deformability[mask], color=color)
        central_densities = branch.central_energy_density[mask]
        if len(central_densities):
            sound_speed_axes.axvspan(
                central_densities[0], central_densities[-1], color=color, alpha=0.12, linewidth=0
            )
    for star in (star for mass in masses for star in curve.stars_at(mass)):
        radius_axes.plot(star.radius, star.mass, "ko", markersize=4)
        tidal_axes.plot(star.mass, star.tidal_deformability, "ko", markersize=4)
    if len(curve.branches) > 1:
        radius_axes.legend(frameon=False)
    radius_axes.set(xlabel=page.RADIUS_LABEL, ylabel=page.MASS_LABEL)
    tidal_axes.set(xlabel=page.MASS_LABEL, ylabel=get_quantity("tidal_deformability").axis_label)

    max_central_density = curve.branches[-1].central_energy_density[-1]
    max_energy_density = min(1.1 * max_central_density, curve.eos.max_energy_density)
    # One slope per table interval: the power laws between knots would give a sawtooth.
    knots = curve.eos.knots[:, ENERGY]
    edges = np.unique(knots[: np.searchsorted(knots, max_energy_density) + 1])
    if len(knots) < 30:  # A parametric EOS, with knots only where its parameters change
        edges = np.linspace(0, max_energy_density, 1000)
    slopes = np.diff(curve.eos.pressure_at(edges)) / np.diff(edges)
    sound_speed_axes.stairs(slopes, edges, baseline=None, color="black", linewidth=1.5)
    for limit, label in ((1 / 3, "conformal"), (1, "causal")):
        sound_speed_axes.axhline(limit, color=page.GREY, linestyle=":", linewidth=1)
        sound_speed_axes.text(0, limit, f" {label}", color=page.GREY, fontsize="small", va="bottom")
    sound_speed_axes.set(
        xlabel=get_quantity("energy_density").title_label,
        ylabel=r"$c_s^2\,/\,c^2$",
        xlim=(0, max_energy_density),
    )
    sound_speed_axes.set_ylim(bottom=0)
    sound_speed_axes.set_title(
        "Shaded: the centres of the stars drawn", fontsize="small", color=page.GREY
    )
    page.save_figure(figure, location)
