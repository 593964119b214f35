"""Scalar quantities of an equation of state by name: their labels and their values per draw."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.inference.draws import Draws, HypothesisDraws
from nsray.quantities import describe_unknown_quantity, get_quantity
from nsray.reports.escaping import escape_mathtext
from nsray.reports.posterior_figures.style import FigureData
from nsray.stellar.branches import CurveSet
from nsray.stellar.observables import compute_curve_values, compute_twin_values

QuantitySelection = Iterable[str] | Mapping[str, str | Callable[[CurveSet], FloatArray]]


class PlotVariable(NamedTuple):
    """A registered quantity, a prior parameter or a user's function, as one axis of a plot.

    Attributes
    ----------
    name : str
        Column name.
    symbol, label : str
        Matplotlib text, without and with the unit.
    evaluate : callable
        Maps a `HypothesisDraws` to one value per draw, or to shape (2, draw_count) for the least
        dense and the densest twin.
    """

    name: str
    symbol: str
    label: str
    evaluate: Callable[[HypothesisDraws], Any]


def resolve_quantities(selection: QuantitySelection, draws: Draws) -> list[PlotVariable]:
    """Resolve names and functions to quantities.

    Parameters
    ----------
    selection : str, iterable of str, or mapping
        Names, or a mapping from a label to a name or to a function of the curves.
    draws : Draws
        Draws whose prior parameters are valid names too.

    Returns
    -------
    list of PlotVariable

    Raises
    ------
    InputError
        If a name is unknown.
    """
    if not isinstance(selection, Mapping):
        return [
            _resolve_name(name, draws)
            for name in ([selection] if isinstance(selection, str) else selection)
        ]
    return [
        PlotVariable(
            label,
            label,
            label,
            _resolve_name(source, draws).evaluate
            if isinstance(source, str)
            else _apply_to_curves(source),
        )
        for label, source in selection.items()
    ]


def _apply_to_curves(function: Callable[[Any], Any]) -> Callable[[HypothesisDraws], Any]:
    return lambda part: function(part.curves)


def _resolve_name(name: str, draws: Draws) -> PlotVariable:
    parameters = dict.fromkeys(
        parameter for part in draws.parts for parameter in part.model.parameter_names
    )
    try:
        quantity = get_quantity(name)
    except InputError:
        quantity = None
    if quantity and (
        quantity.domain in ("curve", "nuclear")
        or (quantity.coordinate is not None and name not in parameters)
    ):
        compute = compute_twin_values if quantity.domain == "star" else compute_curve_values
        return PlotVariable(
            name,
            f"${quantity.latex}$",
            quantity.symbol_label,
            lambda part: compute(quantity, part.curves, quantity.coordinate),
        )
    if name not in parameters:
        raise InputError(describe_unknown_quantity(name, parameters))
    label = escape_mathtext(name)
    return PlotVariable(
        name,
        label,
        label,
        lambda part: part.model.compute_parameters(part.points).get(name, np.nan),
    )


def tabulate_quantities(draws: Draws, quantities: list[PlotVariable]) -> FigureData:
    """Evaluate quantities for every draw in which all of them are finite.

    A draw whose twins differ gives two rows, each with half of its weight.

    Parameters
    ----------
    draws : Draws
        Weighted draws.
    quantities : list of PlotVariable
        Quantities to evaluate.

    Returns
    -------
    dict of str to ndarray
        One column per quantity, then "weight", which is not renormalized.
    """
    columns = [
        np.hstack(
            [
                np.broadcast_to(quantity.evaluate(part), (2, len(part.weights)))
                for part in draws.parts
            ]
        )
        for quantity in quantities
    ]
    least_dense, densest = np.stack(columns, axis=2).astype(float)
    has_twins = (least_dense != densest).any(axis=1)
    rows = np.vstack([least_dense, densest[has_twins]])
    weights = np.append(draws.weights / (1 + has_twins), draws.weights[has_twins] / 2)
    is_finite = np.isfinite(rows).all(axis=1)
    names = [quantity.name for quantity in quantities]
    return dict(zip(names, rows[is_finite].T, strict=True)) | {"weight": weights[is_finite]}
