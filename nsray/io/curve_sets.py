"""Conversion of a user's tables, curves, ensembles and names to a `CurveSet`."""

import os

from nsray.eos.equation_of_state import Ensemble, EquationOfState
from nsray.errors import InputError
from nsray.io.eos_files import read_eos_or_curves
from nsray.stellar.branches import Branches, CurveSet
from nsray.stellar.curves import Curve
from nsray.stellar.solver import solve

InMemoryCurves = EquationOfState | Ensemble | Curve | CurveSet
CurveSetLike = str | os.PathLike[str] | InMemoryCurves


def load_curve_set(source: CurveSetLike) -> CurveSet:
    """Convert any description of curves to a curve set, reading and solving it if necessary.

    Parameters
    ----------
    source : str, path-like, EquationOfState, Ensemble, Curve or CurveSet
        A built-in name, a file of one table or of curves, or an object in memory.

    Returns
    -------
    CurveSet
        One curve for each equation of state or imported curve.

    Raises
    ------
    InputError
        If `source` is unreadable or has another type.
    """
    match source:
        case str() | os.PathLike():
            return load_curve_set(read_eos_or_curves(source))
        case EquationOfState():
            return solve(source).curve_set
        case Ensemble():
            return solve(source)
        case Curve():
            return source.curve_set
        case CurveSet():
            return source
    raise InputError(f"Expected a table, a curve or a name, not a {type(source).__name__}.")


def split_members(source: InMemoryCurves) -> list[tuple[str, EquationOfState | Branches]]:
    """Split `source` into named members without solving, so that tables can be solved in batches.

    Parameters
    ----------
    source : EquationOfState, Ensemble, Curve or CurveSet
        One member or many.

    Returns
    -------
    list of (str, EquationOfState or Branches)
        Each equation of state under its name, or each imported curve as "curve 1", "curve 2", ….
    """
    match source:
        case EquationOfState():
            return [(source.name, source)]
        case Ensemble():
            return [(eos.name, eos) for eos in source]
    curves = load_curve_set(source)
    if curves.has_eos:
        return split_members(curves.ensemble)
    return [(f"curve {index + 1}", curves.table[[index]]) for index in range(len(curves))]
