"""Named quantities of many equations of state, and user-defined likelihoods of them."""

from abc import ABCMeta, abstractmethod
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import Ensemble
from nsray.errors import InputError
from nsray.observations.base import Observation
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.quantities import QUANTITIES
from nsray.stellar.branches import CurveSet
from nsray.stellar.observables import compute_curve_values


class Quantities:
    """Vectorised access to the properties of many equations of state.

    Each quantity of `nsray.quantities` is an attribute, in its unit there. That of a star is a
    function of the mass in M☉, as in ``radius(1.4)``. That of an equation of state is a function of
    baryon densities in fm⁻³, as in ``pressure(0.32)``. That of a curve is an array, as in
    ``max_mass``. A value is NaN where there is no such star or density.

    Each result has one value per equation of state. Of twin stars, the less dense one is used.
    Properties of matter raise `InputError` for imported curves, which have no tables.

    Parameters
    ----------
    segments : CurveSegments
        The curves to evaluate.
    observation_name : str
        Label in error messages.
    """

    def __init__(self, segments: CurveSegments, observation_name: str) -> None:
        self._curves, self._observation_name = segments.curves, observation_name
        self.missing = np.zeros(len(self), bool)  # True where any returned value was NaN

    def __len__(self) -> int:
        return len(self._curves)

    def __getattr__(self, name: str) -> Any:
        if name in QUANTITIES["nuclear"]:
            return self.nuclear(name)
        if quantity := QUANTITIES["curve"].get(name):
            return self._record_missing(compute_curve_values(quantity, self._curves))
        if quantity := QUANTITIES["star"].get(name):
            return lambda mass: self._record_missing(
                compute_curve_values(quantity, self._curves, mass)
            )
        if quantity := QUANTITIES["eos"].get(name):
            return lambda density: self._record_missing(
                compute_curve_values(quantity, self.solved, density)
            )
        raise AttributeError(f"'Quantities' object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        registered = (
            QUANTITIES["curve"] | QUANTITIES["nuclear"] | QUANTITIES["star"] | QUANTITIES["eos"]
        )
        return [*super().__dir__(), *registered]

    def nuclear(self, name: str) -> FloatArray:
        """Return a parameter of nuclear matter at saturation.

        Parameters
        ----------
        name : str
            "symmetry_energy" (J), "symmetry_slope" (L) or "incompressibility" (K).

        Returns
        -------
        ndarray, shape (curve_count,)
            In MeV.

        Raises
        ------
        InputError
            If `name` is unknown, or the equations of state do not define it.
        """
        if name not in QUANTITIES["nuclear"]:
            names = ", ".join(sorted(QUANTITIES["nuclear"]))
            raise InputError(f"{self._observation_name}: {name!r} is none of {names}.")
        if name not in self.ensemble.nuclear:
            raise InputError(
                f"{self._observation_name} needs the {name}, which these equations of state do "
                "not state. Use the prior metamodel or mean-field, or leave it out."
            )
        return self._record_missing(self.ensemble.nuclear[name])

    @property
    def solved(self) -> CurveSet:
        """The solver's curves, including their tables. Raises `InputError` for imported curves."""
        if not self._curves.has_eos:
            raise InputError(
                f"{self._observation_name} needs tables of matter, but these are curves of stars."
            )
        return self._curves

    @property
    def ensemble(self) -> Ensemble:
        """The equations of state. Raises `InputError` for imported curves."""
        return self.solved.ensemble

    def _record_missing(self, values: FloatArray) -> FloatArray:
        self.missing |= np.isnan(values).any(axis=tuple(range(1, values.ndim)))
        return values.copy()  # The curves cache some arrays, and a caller may modify the result.


class _ValidateOnConstruction(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        likelihood = super().__call__(*args, **kwargs)
        likelihood.name = str(getattr(likelihood, "name", cls.__name__))
        likelihood.compare(_build_validation_segments())
        return likelihood


class Likelihood(Observation, metaclass=_ValidateOnConstruction):
    """Base class of user-defined likelihoods. A subclass implements `log_likelihood`.

    Each instance is evaluated on a small ensemble at construction, so that an invalid
    implementation raises `InputError` immediately.
    """

    kind = "your own likelihood"

    @abstractmethod
    def log_likelihood(self, quantities: Quantities) -> ArrayLike:
        """Compute the log-likelihood of each equation of state.

        Parameters
        ----------
        quantities : Quantities
            The equations of state.

        Returns
        -------
        array_like, shape (len(quantities),)
            −inf excludes an equation of state, and so does NaN where a requested quantity is NaN.
        """

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Evaluate and validate `log_likelihood`. The misfit is 0 where it is finite, else ∞.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit, as in `Observation.compare`.

        Raises
        ------
        InputError
            If `log_likelihood` raises, returns an invalid shape or type, returns +inf, or returns
            NaN from finite quantities.
        """
        quantities = Quantities(segments, self.name)
        try:
            with np.errstate(divide="ignore", invalid="ignore"):
                log_values = np.asarray(self.log_likelihood(quantities))
        except InputError:
            raise
        except Exception as error:
            quantity_names = ", ".join(name for name in dir(quantities) if not name.startswith("_"))
            raise InputError(
                f"{self.name}: log_likelihood raised {type(error).__name__}: {error}. The "
                f"quantities are {quantity_names}, and each is an array."
            ) from error
        if log_values.shape != (len(quantities),) or log_values.dtype.kind not in "fi":
            raise InputError(
                f"{self.name}: log_likelihood must return one number for each of the "
                f"{len(quantities)} equations of state, not {log_values.dtype} of shape "
                f"{log_values.shape}."
            )
        if (invalid := (log_values == np.inf) | (np.isnan(log_values) & ~quantities.missing)).any():
            raise InputError(
                f"{self.name}: log_likelihood returned {log_values[invalid][0]} from finite "
                "quantities. Return −inf to rule an equation of state out."
            )
        log_values = np.fmax(log_values, -np.inf)
        return np.array(
            [log_values, np.where(log_values > -np.inf, 0.0, np.inf)]
        )  # The peak is unknown.


@cache
def _build_validation_segments() -> CurveSegments:
    """Build curves with every quantity; their count, 37, is unlikely to match a user's array."""
    from nsray.eos.priors import MetamodelPrior
    from nsray.stellar.solver import solve

    curves = solve(MetamodelPrior().sample(100, seed=0), 1e-3)
    return CurveSegments.from_curves(curves[np.flatnonzero(curves.max_mass > 1)[:37]], min_mass=1.0)
