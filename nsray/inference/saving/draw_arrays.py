"""Draws as named arrays. The EOS tables are stored, so loading needs no code of the prior."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import Ensemble
from nsray.inference.draws import HypothesisDraws
from nsray.inference.hypotheses import SOLVER_TOLERANCE, Inference, InferenceModel
from nsray.observations.base import Observation
from nsray.stellar.branches import Branches, CurveSet
from nsray.stellar.solver import DEFAULT_TOLERANCE, solve

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class _StoredModel(InferenceModel):
    """A model that looks up the stored parameters of its points."""

    points: FloatArray = field(default_factory=lambda: np.empty((0, 1)))
    stored: Arrays = field(default_factory=dict)

    @property
    def parameter_names(self) -> list[str]:
        """Names of the stored parameters."""
        return list(self.stored)

    def compute_parameters(self, points: FloatArray) -> dict[str, FloatArray]:
        """Look up the parameters of stored points by their first coordinate."""
        order = self.points[:, 0].argsort()
        rows = order[np.searchsorted(self.points[order, 0], points[:, 0])]
        return {name: values[rows] for name, values in self.stored.items()}


def serialize_draws(part: HypothesisDraws) -> dict[str, np.ndarray]:
    """Convert the draws of one hypothesis to arrays.

    Parameters
    ----------
    part : HypothesisDraws
        The draws.

    Returns
    -------
    dict of str to ndarray
        Points, weights, parameters, and the EOS tables or else the imported curves.
    """
    parameters = part.model.compute_parameters(part.points)
    arrays = {"points": part.points, "weights": part.weights}
    arrays |= {f"parameters/{name}": parameters[name] for name in part.model.parameter_names}
    if not part.curves.has_eos:
        table = part.curves.table
        stars = {f"stars/{name}": values for name, values in table.columns.items()}
        return arrays | stars | {"curve": table.curve, "ids": table.ids}
    ensemble = part.curves.ensemble
    arrays |= {f"nuclear/{name}": values for name, values in ensemble.nuclear.items()}
    return arrays | {"knots": ensemble.knots, "rest_mass_ratio": np.array(ensemble.rest_mass_ratio)}


def deserialize_draws(
    arrays: Arrays, hypothesis: str, settings: Inference, observations: list[Observation]
) -> HypothesisDraws:
    """Rebuild the draws of one hypothesis, solving any stored EOS tables.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        From `serialize_draws`.
    hypothesis : str
        The name of the hypothesis.
    settings, observations
        Those of the posterior.

    Returns
    -------
    HypothesisDraws
        The draws.

    Raises
    ------
    KeyError, ValueError
        If an array is missing or malformed.
    """
    is_fixed, parameters = settings.prior.is_finite_set, select_group(arrays, "parameters")
    curves: CurveSet
    if "knots" in arrays:
        knots = np.ascontiguousarray(arrays["knots"], float)
        if knots.ndim != 3 or knots.shape[1] < 2 or knots.shape[2] != 3:
            raise ValueError(f"knots has shape {knots.shape}, expected (draws, at least 2, 3)")
        ensemble = Ensemble(
            knots,
            settings.prior.family,
            parameters,
            rest_mass_ratio=arrays["rest_mass_ratio"][()],
            nuclear=select_group(arrays, "nuclear"),
        )
        curves = solve(
            ensemble, DEFAULT_TOLERANCE if is_fixed else SOLVER_TOLERANCE
        ).accept_truncated_tables()
    else:
        curves = Branches(arrays["curve"], select_group(arrays, "stars"), arrays["ids"])
    hybrid, points = hypothesis != "smooth" and not is_fixed, arrays["points"]
    model = _StoredModel(settings, hybrid, observations, points, parameters)
    return HypothesisDraws(hypothesis, model, points, curves, arrays["weights"])


def select_group(arrays: Arrays, group: str) -> dict[str, np.ndarray]:
    """Select the arrays whose keys start with ``group/``.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        Arrays with slash-separated keys.
    group : str
        The prefix, without its slash.

    Returns
    -------
    dict of str to ndarray
        With the prefix removed from the keys.
    """
    prefix = f"{group}/"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
