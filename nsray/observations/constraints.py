"""Measurements of, and bounds on, a scalar property of an equation of state."""

from abc import abstractmethod
from typing import Annotated, Any, Self, TypedDict, Unpack

import numpy as np
from pydantic import Field, model_validator

from nsray.compilation.decorators import FloatArray
from nsray.config import Settings
from nsray.errors import InputError
from nsray.observations.base import Measurement, Observation, validate_range
from nsray.observations.custom_likelihoods import Quantities
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.quantities import QUANTITIES

NUCLEAR_PARAMETERS_BY_SYMBOL = {
    quantity.symbol: name for name, quantity in QUANTITIES["nuclear"].items()
}

Width = Annotated[float, Field(gt=0)]


class Constraint(Settings):
    """A measured value with its error, or one or two bounds.

    Parameters
    ----------
    value : float, optional
        Measured value. Requires `error`, and excludes `low` and `high`.
    error : float or tuple of float, optional
        One standard deviation, or a pair (lower, upper). With bounds it is their Gaussian
        uncertainty; without it, bounds are sharp.
    low, high : float, optional
        Lower and upper bounds. One is sufficient.

    Raises
    ------
    InputError
        If the combination of fields is invalid, or `low` is not below `high`.
    """

    value: float | None = None
    error: Width | tuple[Width, Width] | None = None
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        has_bounds = self.low is not None or self.high is not None
        if has_bounds == (self.value is not None) or not (has_bounds or self.error):
            raise ValueError("give a value with its error, or else low, high or both")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(f"low must lie below high, but {self.low:g} ≥ {self.high:g}")
        return self

    def __str__(self) -> str:
        low, high = self._sides
        if self.value is not None:
            return f"= {self.value:g}" + (f" ± {low:g}" if low == high else f" +{high:g} −{low:g}")
        bounds = ("≥", self.low, low), ("≤", self.high, high)
        return " and ".join(
            f"{sign} {bound:g}" + (f" ± {width:g}" if width > 0 else "")
            for sign, bound, width in bounds
            if bound is not None
        )

    @property
    def _sides(self) -> tuple[float, float]:
        return self.error if isinstance(self.error, tuple) else (self.error or 0.0,) * 2

    def compare(self, values: FloatArray) -> FloatArray:
        """Evaluate the constraint.

        Parameters
        ----------
        values : ndarray, shape (curve_count,)
            Predicted values. NaN has zero likelihood.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit.
        """
        from scipy.special import log_ndtr

        log_likelihood, log_height = np.where(np.isnan(values), -np.inf, 0.0), 0.0
        if self.value is not None:
            measurement = Measurement(self.value, *self._sides)
            log_likelihood, log_height = (
                -0.5 * measurement.standardize(values) ** 2,
                measurement.log_height,
            )
        for sign, bound, width in zip((1, -1), (self.low, self.high), self._sides, strict=True):
            if bound is not None:
                margin = sign * (values - bound)
                log_likelihood += (
                    log_ndtr(margin / width) if width else np.where(margin < 0, -np.inf, 0)
                )
        log_likelihood = np.fmax(log_likelihood, -np.inf)
        return np.array([log_likelihood + log_height, -2 * log_likelihood])


class ConstraintFields(TypedDict, total=False):
    """The fields of a `Constraint`, as keyword arguments."""

    value: float
    error: float | tuple[float, float]
    low: float
    high: float


class ScalarObservation(Observation):
    """A `Constraint` on one scalar property of each equation of state.

    Parameters
    ----------
    symbol, unit : str
        Symbol and unit of the property, which form the observation's name.
    limits : tuple of float
        Valid range of the value and the bounds.
    **constraint
        The fields of a `Constraint`: `value`, `error`, `low` and `high`.

    Raises
    ------
    InputError
        If the constraint is invalid or outside `limits`.
    """

    def __init__(
        self,
        symbol: str,
        unit: str,
        limits: tuple[float, float],
        **constraint: Unpack[ConstraintFields],
    ) -> None:
        self.constraint = Constraint(**constraint)
        self.name = f"{symbol} {self.constraint} {unit}"
        central_values = self.constraint.model_dump(exclude={"error"}, exclude_none=True)
        validate_range(self.name, "value", [*central_values.values()], limits)

    @abstractmethod
    def compute_values(self, quantities: Quantities) -> FloatArray:
        """Compute the constrained property.

        Parameters
        ----------
        quantities : Quantities
            The equations of state.

        Returns
        -------
        ndarray, shape (curve_count,)
            NaN where the property is undefined.
        """

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Evaluate the constraint on each curve.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit, as in `Observation.compare`.
        """
        return self.constraint.compare(self.compute_values(Quantities(segments, self.name)))

    def to_values(self) -> dict[str, Any]:
        """Return the fields of the constraint."""
        return dict(self.constraint)


class MaxMass(ScalarObservation):
    """A constraint on the maximum mass in M☉, such as ``MaxMass(high=2.3, error=0.1)``.

    Parameters
    ----------
    **constraint
        The fields of a `Constraint`: `value`, `error`, `low` and `high`.

    Raises
    ------
    InputError
        If the constraint is invalid or outside 0.5 to 10 M☉.
    """

    kind, record_type = "maximum mass", "max_mass"

    def __init__(self, **constraint: Unpack[ConstraintFields]) -> None:
        super().__init__("M_max", "M☉", (0.5, 10), **constraint)

    def compute_values(self, quantities: Quantities) -> FloatArray:
        """Return the maximum masses in M☉; see `ScalarObservation.compute_values`."""
        return quantities.max_mass


class Pressure(ScalarObservation):
    """A constraint on the pressure in MeV/fm³, such as ``Pressure(0.32, value=22, error=8)``.

    Parameters
    ----------
    density : float
        Baryon density, from 0.01 to 1.99 fm⁻³.
    **constraint
        The fields of a `Constraint`: `value`, `error`, `low` and `high`.

    Raises
    ------
    InputError
        If `density` is out of range, or the constraint is invalid or outside 0 to 10⁴ MeV/fm³.
    """

    kind, record_type = "pressure at a density", "pressure"

    def __init__(self, density: float, **constraint: Unpack[ConstraintFields]) -> None:
        self.density = validate_range("Pressure", "density in fm⁻³", density, (0.01, 1.99)).item()
        super().__init__(f"p({self.density:g} fm⁻³)", "MeV/fm³", (0, 1e4), **constraint)

    def compute_values(self, quantities: Quantities) -> FloatArray:
        """Return the pressures in MeV/fm³; see `ScalarObservation.compute_values`."""
        return quantities.pressure(self.density)

    def to_values(self) -> dict[str, Any]:
        """Return the density and the fields of the constraint."""
        return {"density": self.density} | super().to_values()


class NuclearParameter(ScalarObservation):
    """A constraint in MeV on J, L or K, such as ``NuclearParameter("L", value=106, error=37)``.

    `compare` raises `InputError` for a prior that does not define the parameter.

    Parameters
    ----------
    parameter : str
        "J", "L" or "K", or "symmetry_energy", "symmetry_slope" or "incompressibility".
    **constraint
        The fields of a `Constraint`: `value`, `error`, `low` and `high`.

    Raises
    ------
    InputError
        If `parameter` is unknown, or the constraint is invalid or outside −100 to 1000 MeV.
    """

    kind, record_type = "nuclear parameter", "nuclear"

    def __init__(self, parameter: str, **constraint: Unpack[ConstraintFields]) -> None:
        symbols = [
            symbol
            for symbol, name in NUCLEAR_PARAMETERS_BY_SYMBOL.items()
            if parameter in (symbol, name)
        ]
        if not symbols:
            raise InputError(f"The nuclear parameters are J, L and K, not {parameter!r}.")
        self.parameter = NUCLEAR_PARAMETERS_BY_SYMBOL[symbols[0]]
        super().__init__(symbols[0], "MeV", (-100, 1000), **constraint)

    def compute_values(self, quantities: Quantities) -> FloatArray:
        """Return the parameter in MeV; see `ScalarObservation.compute_values`."""
        return quantities.nuclear(self.parameter)

    def to_values(self) -> dict[str, Any]:
        """Return the name of the parameter and the fields of the constraint."""
        return {"parameter": self.parameter} | super().to_values()
