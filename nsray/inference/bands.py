"""Credible bands of stellar properties against mass, and of the EOS against density."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.inference.draws import Draws, compute_weighted_quantiles
from nsray.observations.intervals import MIN_BAND_FRACTION, Band, compute_quantile_levels
from nsray.quantities import QUANTITIES, Quantity, get_quantity
from nsray.stellar.branches import Branches, CurveSet
from nsray.stellar.observables import (
    compute_curve_values,
    compute_star_values,
    require_solved_curves,
)

_MASS_POINT_COUNT, _BRANCH_POINT_COUNT = 50, 32
_EOS_GRIDS = {"density": np.geomspace(0.08, 1.6, 60), "energy_density": np.geomspace(100, 2000, 60)}

BranchSelection = Literal["all", "first", "second"]


def _cache_per_draws[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache the results of `function` for the lifetime of its first argument."""
    caches: WeakKeyDictionary[Draws, dict[Any, Any]] = WeakKeyDictionary()

    @wraps(function)
    def cached_function(draws: Draws, *arguments: Any) -> Any:
        cache = caches.setdefault(draws, {})
        if arguments not in cache:
            cache[arguments] = function(draws, *arguments)
        return cache[arguments]

    return cast(Function, cached_function)


def list_bands() -> dict[str, tuple[Quantity, Quantity]]:
    """List the credible bands of the registered quantities.

    A "star" quantity has a band against mass. An "eos" quantity has one against baryon density,
    named with the suffix "_at_density", and one against energy density if it can be computed there.

    Returns
    -------
    dict of str to (Quantity, Quantity)
        The quantity and the abscissa of each band, by its name.
    """
    mass, density, energy_density = map(get_quantity, ("mass", "density", "energy_density"))
    bands = {
        name: (quantity, mass)
        for name, quantity in QUANTITIES["star"].items()
        if quantity is not mass
    }
    for name, quantity in QUANTITIES["eos"].items():
        if quantity is not density:
            bands[f"{name}_at_density"] = quantity, density
        if quantity.compute_at_energy_density:
            bands[name] = quantity, energy_density
    return bands


def compute_band(draws: Draws, quantity: str, level: float) -> Band:
    """Compute the credible band of an EOS or stellar quantity.

    Parameters
    ----------
    draws : Draws
        Prior or posterior draws.
    quantity : str
        See `Posterior.band`.
    level : float
        The credible level, between 0 and 1.

    Returns
    -------
    Band
        The median and central interval at each grid point.
    """
    if (axes := list_bands().get(quantity)) and axes[0].domain == "eos":
        return _compute_eos_band(draws, axes[0], axes[1].name, level)
    return compute_stellar_band(draws, quantity, "all", level)


@_cache_per_draws
def _compute_eos_band(draws: Draws, quantity: Quantity, abscissa: str, level: float, /) -> Band:
    x = _EOS_GRIDS[abscissa]

    def compute_values(curves: CurveSet) -> FloatArray:
        if abscissa == "energy_density" and quantity.compute_at_energy_density:
            return quantity.compute_at_energy_density(require_solved_curves(curves).ensemble, x)
        return compute_curve_values(quantity, curves, x)

    values = draws.evaluate(compute_values).T
    return _build_band(x, values, np.isfinite(values) * draws.weights, level)


@_cache_per_draws
def compute_stellar_band(
    draws: Draws, column: str, branch: BranchSelection, level: float, /
) -> Band:
    """Compute the credible band of a stellar property against mass.

    Branches that contain the same mass split their curve's weight, as in `Draws.stars_at`.

    Parameters
    ----------
    draws : Draws
        Prior or posterior draws.
    column : str
        The stellar property, such as "radius".
    branch : {"all", "first", "second"}
        All branches, the first or only one, or the second branch of twins.
    level : float
        The credible level, between 0 and 1.

    Returns
    -------
    Band
        With `x` in M☉.

    Raises
    ------
    InputError
        If the selected branches have too few effective samples.
    """
    part_tables, table, is_second = _sample_branches(draws)
    rows = np.flatnonzero(
        np.full(len(is_second), branch == "all") | (is_second == (branch == "second"))
    )
    curve, mass, weights = table.curve[rows], table.mass[rows], draws.weights
    starts = np.flatnonzero(np.diff(curve, prepend=-1))
    curve_weights = weights[curve[starts]]
    min_masses = compute_weighted_quantiles(
        np.minimum.reduceat(mass[:, 0], starts), curve_weights, (MIN_BAND_FRACTION, 0.5)
    )
    max_masses = compute_weighted_quantiles(
        np.maximum.reduceat(mass[:, -1], starts), curve_weights, (0.5, 1 - MIN_BAND_FRACTION)
    )
    mass_limits = np.maximum([*min_masses, *max_masses], draws.parts[0].model.min_mass) + np.repeat(
        [1e-9, 0], 2
    )
    if np.isnan(mass_limits).any():
        raise InputError(f"Too few effective samples for a credible band of {column}.")
    x = np.union1d(np.linspace(mass_limits[0], mass_limits[-1], _MASS_POINT_COUNT), mass_limits)

    star_values = np.vstack(
        [
            compute_star_values(column, part.curves, stars)
            for part, stars in zip(draws.parts, part_tables, strict=True)
        ]
    )
    branch_indices = np.arange(len(rows))  # Treat every branch as a separate curve.
    separate_branches = Branches(
        branch_indices, {"mass": mass, column: star_values[rows]}, branch_indices
    )
    values = separate_branches.interpolate_column(
        column, branch_indices, np.tile(x, (len(rows), 1))
    ).T
    has_star = np.isfinite(values)
    branch_counts = np.add.reduceat(has_star, starts, axis=1).repeat(
        np.diff([*starts, len(rows)]), axis=1
    )
    return _build_band(x, values, has_star * weights[curve] / np.maximum(branch_counts, 1), level)


@_cache_per_draws
def _sample_branches(draws: Draws, /) -> tuple[list[Branches], Branches, NDArray[np.bool_]]:
    """Return the sampled branches of each part, all of them, and a mask of second branches."""
    model = draws.parts[0].model
    min_transition_mass = model.settings.min_transition_mass
    tables = [
        part.curves.sample_branches(_BRANCH_POINT_COUNT, min(model.min_mass, min_transition_mass))
        for part in draws.parts
    ]
    table = Branches.concatenate(tables)
    ends_before = np.append(0, np.cumsum(table.mass[:, -1] > min_transition_mass))
    return tables, table, ends_before[:-1] > ends_before[table.offsets[table.curve]]


def _build_band(x: FloatArray, values: FloatArray, weights: FloatArray, level: float) -> Band:
    levels, total_weight = compute_quantile_levels(level), weights.sum(axis=1)
    rows = np.array(
        [compute_weighted_quantiles(*row, levels) for row in zip(values, weights, strict=True)]
    )
    rows[total_weight < 0.8 * MIN_BAND_FRACTION * total_weight.max()] = (
        np.nan
    )  # The 0.8 keeps the end points.
    median, low, high = rows.T
    return Band(x, median, low, high, np.minimum(total_weight, 1.0))
