"""Evaluation of the registered quantities for a set of curves."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.quantities import QUANTITIES, Quantity
from nsray.stellar.branches import CurveSet, StarColumns
from nsray.stellar.curves import Branch
from nsray.stellar.kernels.resampling import COLUMNS


def require_solved_curves(curves: CurveSet) -> CurveSet:
    """Require that `curves` were solved from equations of state.

    Parameters
    ----------
    curves : CurveSet
        The curves of a set of draws.

    Returns
    -------
    CurveSet
        `curves`, unchanged.

    Raises
    ------
    InputError
        If they are imported curves, which have no EOS.
    """
    if not curves.has_eos:
        raise InputError("This prior holds curves alone, and no equations of state.")
    return curves


def compute_star_values(name: str, curves: CurveSet, stars: StarColumns) -> FloatArray:
    """Evaluate a quantity for each of a table of stars.

    Parameters
    ----------
    name : str
        A "star" quantity, or any column of `stars`.
    curves : CurveSet
        The curves that ``stars.curve`` indexes.
    stars : StarColumns
        Stars of those curves.

    Returns
    -------
    ndarray
        With the shape of ``stars.mass``.

    Raises
    ------
    InputError
        If the curves do not provide the quantity.
    """
    quantity = QUANTITIES["star"].get(name)
    if quantity and quantity.compute:
        return quantity.compute(stars)
    if not quantity or name in stars.columns or not curves.has_eos:
        return stars.get_column(name)
    # A property of `Star` needs the equation of state, so it is evaluated for one row at a time.
    values = [
        getattr(Branch(curves.ensemble[int(index)], *map(np.atleast_1d, row)), name)
        for index, *row in zip(stars.curve, *map(stars.get_column, COLUMNS), strict=True)
    ]
    return np.reshape(values, stars.mass.shape)


def compute_twin_values(quantity: Quantity, curves: CurveSet, mass: Any) -> FloatArray:
    """Evaluate a "star" quantity for the least dense and the densest star of one mass.

    Parameters
    ----------
    quantity : Quantity
        The quantity.
    curves : CurveSet
        The curves.
    mass : float
        Gravitational mass in M☉.

    Returns
    -------
    ndarray, shape (2, curve_count)
        The rows are equal without twins, and NaN without a star.
    """
    stars, values = curves.stars_at(mass), np.full((2, len(curves)), np.nan)
    star_values = compute_star_values(quantity.base_name, curves, stars)
    values[0, stars.curve[::-1]] = star_values[::-1]  # The last assignment wins.
    values[1, stars.curve] = star_values
    return values


def compute_curve_values(
    quantity: Quantity, curves: CurveSet, coordinate: ArrayLike | None = None
) -> FloatArray:
    """Evaluate a quantity for each curve. Of twin stars, the less dense one is used.

    Parameters
    ----------
    quantity : Quantity
        Of the domain "star", "eos", "curve" or "nuclear".
    curves : CurveSet
        The curves.
    coordinate : array_like, optional
        The mass in M☉, or the baryon densities in fm⁻³. By default ``quantity.coordinate``.

    Returns
    -------
    ndarray, shape (curve_count,) or (curve_count, density_count)
        In ``quantity.unit``; NaN where a curve has no such star, density or parameter.

    Raises
    ------
    InputError
        If `quantity` needs equations of state or a column that imported curves lack.
    """
    name = quantity.base_name
    argument: Any = quantity.coordinate if coordinate is None else coordinate
    if quantity.domain == "star":
        if name in COLUMNS:
            return curves.value_at(name, argument)
        return compute_twin_values(quantity, curves, argument)[0]
    if quantity.domain == "eos":
        ensemble = require_solved_curves(curves).ensemble
        if quantity.compute:
            return quantity.compute(ensemble, argument)
        return getattr(ensemble, f"{name}_at_density")(argument)
    if quantity.domain == "nuclear":
        nuclear = require_solved_curves(curves).ensemble.nuclear
        return nuclear.get(name, np.full(len(curves), np.nan))
    return quantity.compute(curves) if quantity.compute else getattr(curves, name)
