"""The base class of observations, and validation of measured values."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.measured.stars import VALID_RANGES
from nsray.observations.measured.summaries import GaussianSummary, GriddedDensity, compute_moments
from nsray.references import Reference

MAX_OBSERVATIONS = 2000
SPAN_SIGMAS = 4.0  # Standard deviations beyond which a measured density is neglected
# The accuracy of `CurveSegments` in M☉ and km, added in quadrature to every error bar.
ERROR_FLOORS = {"mass": 1e-4, "radius": 3e-3}

ErrorBar = float | tuple[float, float]  # One standard deviation, or its (lower, upper) sides
DensityGrid = tuple[FloatArray, FloatArray, FloatArray]  # See `Observation.tabulate_density`.

# Limits far above what nsray writes, so that a short record cannot allocate much memory.
MAX_RECORD_TERMS, MAX_RECORD_CELLS = 500, 1_000_000
UNSTORED_TYPE = "code"  # The record type of an observation that cannot be restored

# Defining a subclass registers it under its `record_type` and its `stars_file_columns`.
CLASSES_BY_RECORD_TYPE: dict[str, type[Observation]] = {}
CLASSES_BY_COLUMNS: dict[frozenset[str], type[Observation]] = {}


class Observation(ABC):
    """A measurement with a likelihood. `infer` multiplies the likelihoods of all observations.

    A subclass implements `compare`. The rest is optional:

    - To be stored with a result, it sets `record_type` and implements `to_values`.
    - To be read from a row of a stars file, it sets `stars_file_columns`.
    - To be drawn, it sets `contour_style` and implements `tabulate_density`.
    - To be scored by a neural model, it implements `to_network_input`.

    Attributes
    ----------
    record_type : str
        The unique name under which the class is stored. A subclass that overrides `compare` does
        not inherit it.
    stars_file_columns : tuple of str
        The quantities that `from_row` reads, without their errors. A row selects the class with
        the fewest columns among those that accept it.
    source_type : str
        What such a row describes, for error messages.
    contour_style : {"solid", "dashed", "strip", ""}
        How the observation is drawn in the mass-radius plane; empty if it is not.
    name : str
        Label in results and error messages.
    kind : str
        Description of the type of measurement.
    reading : str
        How the input file was interpreted; empty if there was none.
    reference : Reference or None
        The paper to cite.
    population : {"radius", "pulsar", "merger", ""}
        The source class whose mass prior applies; empty if the observation is not of a star.
    degrees_of_freedom : int
        Degrees of freedom of the misfit.
    mass_range : tuple of float
        Interval in M☉ that contains the mass of the star, or of the lighter star of a binary.
    measured_masses : sequence of (str, float, float)
        Source class, mass and mass error in M☉ of each single star that is measured.
    """

    record_type: ClassVar[str] = UNSTORED_TYPE
    stars_file_columns: ClassVar[tuple[str, ...]] = ()
    source_type: ClassVar[str] = "star"
    contour_style: Literal["solid", "dashed", "strip", ""] = ""
    name: str
    kind = ""
    reading = ""
    reference: Reference | None = None
    population = ""
    degrees_of_freedom = 1
    mass_range = (0.0, math.inf)
    measured_masses: Sequence[tuple[str, float, float]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "record_type" in vars(cls):
            _register_class(CLASSES_BY_RECORD_TYPE, cls.record_type, cls)
        elif cls.compare is not CLASSES_BY_RECORD_TYPE.get(cls.record_type, cls).compare:
            cls.record_type = UNSTORED_TYPE  # The parent's record would restore another likelihood.
        if "stars_file_columns" in vars(cls):
            _register_class(CLASSES_BY_COLUMNS, frozenset(cls.stars_file_columns), cls)

    @abstractmethod
    def compare(self, segments: CurveSegments) -> FloatArray:
        """Evaluate the likelihood on each curve.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Row 0 is the log-likelihood. Row 1 is the misfit, which acts as a χ²: −2 ln of the
            highest measured density on the curve relative to the density's peak.
        """

    @property
    def central_mass_range(self) -> tuple[float, float]:
        """The masses in M☉ within ±2 standard deviations, for a finite `mass_range`."""
        low, high = self.mass_range
        return (3 * low + high) / 4, (low + 3 * high) / 4

    def to_values(self) -> dict[str, Any]:
        """Return the keyword arguments of `from_values`, as JSON values or arrays."""
        return {}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Observation:
        """Restore an observation, by default by passing `values` to the constructor.

        Parameters
        ----------
        values : dict
            The result of `to_values`, with lists for its arrays. It may come from a damaged file.

        Returns
        -------
        Observation
            One with the same likelihood. The caller restores its name, kind and reference.

        Raises
        ------
        LookupError, TypeError, ValueError
            If `values` is incomplete or invalid.
        """
        return cls(**values)

    @classmethod
    def accepts_row(cls, values: Mapping[str, ErrorBar]) -> bool:
        """Test whether the class reads every cell of a row of a stars file.

        Parameters
        ----------
        values : mapping of str to float or tuple of float
            The non-empty cells by column. An asymmetric error is a pair (lower, upper).

        Returns
        -------
        bool
            By default, whether `stars_file_columns` has all of the row's quantities.
        """
        return all(key.removesuffix("_error") in cls.stars_file_columns for key in values)

    @classmethod
    def from_row(cls, name: str, values: dict[str, Any]) -> Observation:
        """Build the observation of a row, by default by passing its cells to the constructor.

        Parameters
        ----------
        name : str
            The name of the source.
        values : dict
            As for `accepts_row`.

        Returns
        -------
        Observation
            The observation.

        Raises
        ------
        InputError
            If a required cell is missing or invalid.
        """
        arguments = values | {"name": name}
        require_columns(name, arguments, _list_required_parameters(cls))
        return cls(**arguments)

    def tabulate_density(self) -> DensityGrid | None:
        """Tabulate the measured density in mass and radius; None if there is none.

        Returns
        -------
        masses : ndarray, shape (mass_count,)
            In M☉.
        radii : ndarray, shape (radius_count,)
            In km.
        density : ndarray, shape (mass_count, radius_count)
            Density on the grid, up to a constant factor.
        """
        return None

    def compute_contours(self, level: float) -> list[FloatArray]:
        """Compute the contours of the highest-density region in the mass-radius plane.

        Parameters
        ----------
        level : float
            The probability inside the contours.

        Returns
        -------
        list of ndarray, shape (point_count, 2)
            Rows of (radius in km, mass in M☉), the contour with most points first. A "strip" has
            the two 1σ limits of the mass, with NaN radii. Empty if there is no density.
        """
        from contourpy import contour_generator

        if (grid := self.tabulate_density()) is None:
            return []
        masses, radii, density = grid
        ordered = np.sort(density, axis=None)
        threshold = ordered[np.searchsorted(ordered.cumsum(), (1 - level) * ordered.sum())]
        # Zero padding closes a contour that reaches the edge of the grid.
        masses, radii = (np.pad(axis, 1, "edge") for axis in (masses, radii))
        generator: Any = contour_generator(radii, masses, np.pad(density, 1))
        return sorted(generator.lines(threshold * (1 - 1e-9)), key=len, reverse=True)

    def to_network_input(self) -> GaussianSummary | GriddedDensity | None:
        """Return the input of the neural posterior, or None if it does not support this kind."""
        return None

    def compute_moments(self) -> dict[str, float] | None:
        """Return the Gaussian summary for a detector by stars-file column; None if unsupported."""
        return compute_moments(self.to_network_input())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def _register_class(registry: dict, key: object, cls: type[Observation]) -> None:
    """Register `cls`, replacing only an earlier definition of itself, as in a notebook."""
    registered = registry.get(key, cls)
    if (registered.__module__, registered.__qualname__) != (cls.__module__, cls.__qualname__):
        raise TypeError(
            f"{cls.__name__} declares {key!r}, which {registered.__name__} already has."
        )
    registry[key] = cls


@cache
def _list_required_parameters(cls: type) -> list[str]:
    parameters = inspect.signature(cls).parameters.values()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


class UnavailableLikelihood(Observation):
    """A placeholder for a user-defined likelihood, whose code is not stored."""

    record_type = UNSTORED_TYPE

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Raise `InputError`, since the likelihood is unavailable."""
        raise InputError(
            f"{self.name} was a likelihood in Python, which cannot be stored. Exclude it, or pass "
            "the original object to nsray.infer instead."
        )


def require_columns(name: str, values: Mapping[str, Any], required: Sequence[str]) -> None:
    """Require a row to have certain cells.

    Parameters
    ----------
    name : str
        Name of the observation, for error messages.
    values : mapping
        The non-empty cells by column.
    required : sequence of str
        The columns that must be among them.

    Raises
    ------
    InputError
        If any is missing.
    """
    if missing := [key for key in required if key not in values]:
        raise InputError(f"{name} has no {' and no '.join(missing)}", column=missing[0])


def to_finite_array(values: ArrayLike) -> FloatArray:
    """Convert stored `values` to an array; raise `ValueError` if one is not finite."""
    if not np.isfinite(array := np.array(values, dtype=float)).all():
        raise ValueError("an array has a non-finite value")
    return array


def validate_range(
    name: str, field: str, values: ArrayLike, limits: tuple[float, float]
) -> FloatArray:
    """Convert `values` to a one-dimensional array and validate their range.

    Parameters
    ----------
    name, field : str
        Names of the observation and of the quantity, for error messages.
    values : array_like
        A number or a sequence of numbers.
    limits : tuple of float
        Inclusive lower and upper limits.

    Returns
    -------
    ndarray, shape (value_count,)
        A copy of `values` as floats.

    Raises
    ------
    InputError
        If `values` is not numeric, has several dimensions, or has NaN or a value outside `limits`.
    """
    try:
        numbers = np.array(values, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: the {field} must be numeric.") from error
    if numbers.ndim > 1:
        raise InputError(
            f"{name}: the {field} must be one-dimensional, not of shape {numbers.shape}."
        )
    if (invalid := ~((limits[0] <= numbers) & (numbers <= limits[1]))).any():
        row = f" in row {invalid.argmax() + 1}" if len(numbers) > 1 else ""
        raise InputError(
            f"{name}: a {field} of {numbers[invalid][0]:g}{row} is out of range; "
            f"it must be {limits[0]:g} to {limits[1]:g}.",
            column=field if field in VALID_RANGES else None,
        )
    return numbers


class Measurement(NamedTuple):
    """A two-piece normal density.

    Attributes
    ----------
    value : float
        The mode.
    low, high : float
        Standard deviations below and above the mode.
    """

    value: float
    low: float
    high: float

    @classmethod
    def from_field(
        cls,
        name: str,
        field: str,
        value: float | None,
        error: ErrorBar | None,
        *,
        allow_zero_error: bool = False,
    ) -> Measurement:
        """Validate a value and its error against the limits of a stars-file column.

        Parameters
        ----------
        name : str
            Name of the observation, for error messages.
        field : str
            The column, such as "radius".
        value : float or None
            Measured value, in the unit of the column.
        error : float, tuple of float or None
            One standard deviation, or a pair (lower, upper).
        allow_zero_error : bool, default False
            Whether the value may be exact.

        Returns
        -------
        Measurement
            The validated measurement.

        Raises
        ------
        InputError
            If `value` or `error` is None, is out of range or has an invalid shape.
        """
        if value is None or error is None:
            missing_column = field if value is None else f"{field}_error"
            raise InputError(f"{name} has no {missing_column}.", column=missing_column)
        values = validate_range(name, field, value, VALID_RANGES[field])
        sides = validate_range(name, f"{field}_error", error, VALID_RANGES[f"{field}_error"])
        if len(values) != 1 or len(sides) not in (1, 2):
            raise InputError(
                f"{name}: give one {field}, with one error or its two sides.", column=field
            )
        if not (allow_zero_error or sides.all()):
            raise InputError(
                f"{name}: a {field}_error of 0 leaves no posterior; give its error.",
                column=f"{field}_error",
            )
        return cls(values.item(), float(sides[0]), float(sides[-1]))

    def widen(self, extra_error: float) -> Measurement:
        """Add an error in quadrature to both sides.

        Parameters
        ----------
        extra_error : float
            Standard deviation, in the unit of `value`.

        Returns
        -------
        Measurement
            The wider measurement.
        """
        return Measurement(
            self.value, math.hypot(self.low, extra_error), math.hypot(self.high, extra_error)
        )

    def to_columns(self, field: str) -> dict[str, float]:
        """Convert to cells of a stars file.

        Parameters
        ----------
        field : str
            The column of the value.

        Returns
        -------
        dict of str to float
            The value and both sides of its error, by column.
        """
        return {field: self.value, f"{field}_error_low": self.low, f"{field}_error_high": self.high}

    def to_arguments(self, field: str) -> dict[str, Any]:
        """Return the constructor arguments `field` and ``{field}_error`` of an observation."""
        return {field: self.value, f"{field}_error": self.sides}

    @property
    def sides(self) -> tuple[float, float]:
        """The lower and upper standard deviations."""
        return self.low, self.high

    @property
    def span(self) -> tuple[float, float]:
        """The non-negative interval within `SPAN_SIGMAS` standard deviations of the mode."""
        return max(self.value - SPAN_SIGMAS * self.low, 0.0), self.value + SPAN_SIGMAS * self.high

    @property
    def log_height(self) -> float:
        """The logarithm of the normalised density at the mode."""
        return -math.log(math.sqrt(math.pi / 2) * (self.low + self.high))

    def standardize(self, values: FloatArray) -> FloatArray:
        """Express values as signed distances from the mode.

        Parameters
        ----------
        values : ndarray
            In the unit of `value`.

        Returns
        -------
        ndarray
            Distances in units of the standard deviation on the respective side.
        """
        return (values - self.value) / np.where(values < self.value, self.low, self.high)
