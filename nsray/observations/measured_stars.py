"""Stars given by values and error bars."""

import math
from typing import Any, ClassVar

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.observations.base import (
    ERROR_FLOORS,
    DensityGrid,
    ErrorBar,
    Measurement,
    Observation,
    require_columns,
    validate_range,
)
from nsray.observations.likelihood.curve_segments import ROW_BY_QUANTITY, CurveSegments
from nsray.observations.likelihood.star_integrals import integrate_error_bars
from nsray.observations.measured.stars import VALID_RANGES
from nsray.observations.measured.summaries import (
    PULSAR,
    RADIUS,
    GaussianSummary,
    GriddedDensity,
    apply_asymmetric_errors,
)


class MeasuredStar(Observation):
    """A star's mass with any of its radius, tidal deformability and moment of inertia.

    Each error is one standard deviation, or a pair (lower, upper), which makes the density a
    two-piece normal.

    Parameters
    ----------
    mass : float
        In M☉.
    mass_error : float or tuple of float, default 0
        In M☉.
    radius, tidal_deformability, moment_of_inertia : float, optional
        In km, dimensionless, and in 1e45 g cm².
    radius_error, tidal_deformability_error, moment_of_inertia_error : optional
        Positive, in the same units. Each is required with its value.
    correlation : float, default 0
        Correlation coefficient of mass and radius. All other pairs are independent.
    name : str, default "star"
        Label in results and error messages.

    Raises
    ------
    InputError
        If a value is out of range, a value or its error is missing, or `correlation` is given
        without `radius`.
    """

    record_type = "star"
    stars_file_columns: ClassVar[tuple[str, ...]] = (
        "mass",
        "radius",
        "tidal_deformability",
        "moment_of_inertia",
        "correlation",
    )

    def __init__(
        self,
        mass: float,
        mass_error: ErrorBar = 0.0,
        *,
        radius: float | None = None,
        radius_error: ErrorBar | None = None,
        tidal_deformability: float | None = None,
        tidal_deformability_error: ErrorBar | None = None,
        moment_of_inertia: float | None = None,
        moment_of_inertia_error: ErrorBar | None = None,
        correlation: float = 0.0,
        name: str = "star",
    ) -> None:
        fields = {
            "mass": (mass, mass_error),
            "radius": (radius, radius_error),
            "tidal_deformability": (tidal_deformability, tidal_deformability_error),
            "moment_of_inertia": (moment_of_inertia, moment_of_inertia_error),
        }
        self.name = name
        self.measurements = {
            field: Measurement.from_field(
                name, field, value, error, allow_zero_error=field == "mass"
            )
            for field, (value, error) in fields.items()
            if field == "mass" or value is not None or error is not None
        }
        rho = validate_range(name, "correlation", correlation, VALID_RANGES["correlation"]).item()
        if rho and radius is None:
            raise InputError(f"{name} has a correlation but no radius.", column="correlation")
        self.correlation = rho
        self._widened = [
            m.widen(ERROR_FLOORS.get(field, 0)) for field, m in self.measurements.items()
        ]
        rows = [ROW_BY_QUANTITY[field] for field in self.measurements]
        values, lows, highs = np.array(self._widened).T
        self._terms = np.column_stack([rows, values, 1 / lows, 1 / highs])
        self._log_height = sum(measurement.log_height for measurement in self._widened)
        if rho:
            self._log_height -= _compute_log_volume_ratio(self._widened[0], self._widened[1], rho)
        self.mass_range = self._widened[0].span
        self.degrees_of_freedom = max(len(rows) - 1, 1)
        self.kind = " and ".join(self.measurements).replace("_", " ")
        self.population = "pulsar" if radius is None else "radius"
        if radius is None and tidal_deformability is not None:
            self.population = "merger" if np.any(mass_error) else ""  # Λ(1.4) is not a star.
        value, *sides = self._widened[0]
        self.measured_masses = [(self.population, value, min(sides))] if self.population else []
        if self.population:
            self.contour_style = "strip" if radius is None else "solid"

    @classmethod
    def from_row(cls, name: str, values: dict[str, Any]) -> Observation:
        """Build the star of a row; only a Λ or a moment of inertia makes mass_error optional."""
        if not values.keys() & {"tidal_deformability", "moment_of_inertia"}:
            radius_columns = ["radius_error"] if "radius" in values else []
            require_columns(name, values, ["mass", "mass_error", *radius_columns])
        return super().from_row(name, values)

    def to_values(self) -> dict[str, Any]:
        """Return the measurements and their correlation."""
        values: dict[str, Any] = {}
        for field, measurement in self.measurements.items():
            values |= measurement.to_arguments(field)
        return values | {"correlation": self.correlation}

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Integrate the density along each curve.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit, as in `Observation.compare`.
        """
        for field in self.measurements:
            segments.require_column(field, self.name)
        result = integrate_error_bars(
            segments.pieces, segments.edges, self._terms, self.correlation
        )
        result[0] += self._log_height
        return result

    def to_network_input(self) -> GaussianSummary | GriddedDensity | None:
        """Return the input of the neural posterior; None if Λ or the moment of inertia is given."""
        mass, radius = self.measurements["mass"], self.measurements.get("radius")
        if self.measurements.keys() - {"mass", "radius"}:
            return None
        if radius is None:
            return apply_asymmetric_errors(
                GaussianSummary(PULSAR, mass.value, mass.low), mass.sides, (0, 0)
            )
        row = GaussianSummary(
            RADIUS, mass.value, mass.low, radius.value, radius.low, self.correlation
        )
        return apply_asymmetric_errors(row, mass.sides, radius.sides)

    def compute_moments(self) -> dict[str, float] | None:
        """Return the measurements by stars-file column; None without a radius or a Λ."""
        if not self.measurements.keys() & {"radius", "tidal_deformability"}:
            return None
        columns = (measured.to_columns(field) for field, measured in self.measurements.items())
        return {k: v for cells in columns for k, v in cells.items()} | {
            "correlation": self.correlation
        }

    def compute_contours(self, level: float) -> list[FloatArray]:
        """Compute the contours, or the strip of a mass; see `Observation.compute_contours`."""
        if self.contour_style != "strip":
            return super().compute_contours(level)
        mass, below, above = self.measurements["mass"]
        return [np.array([[np.nan, mass - below], [np.nan, mass + above]])]

    def tabulate_density(self) -> DensityGrid | None:
        """Tabulate the density if there is a radius; see `Observation.tabulate_density`."""
        if "radius" not in self.measurements:
            return None
        masses, radii = (np.linspace(*measurement.span, 150) for measurement in self._widened[:2])
        x, y = self._widened[0].standardize(masses)[:, None], self._widened[1].standardize(radii)
        chi_squared = x**2 + (y - self.correlation * x) ** 2 / (1 - self.correlation**2)
        return masses, radii, np.exp(-0.5 * chi_squared)


def _compute_log_volume_ratio(first: Measurement, second: Measurement, rho: float) -> float:
    """Compute ln of the correlated density's integral relative to the uncorrelated one's."""
    # A quadrant of a standard bivariate normal has the probability 1/4 ± arcsin(ρ)/2π.
    skews = [
        (measurement.high - measurement.low) / (measurement.high + measurement.low)
        for measurement in (first, second)
    ]
    return math.log(math.sqrt(1 - rho**2) * (1 + 2 / math.pi * math.asin(rho) * math.prod(skews)))


class PulsarMass(MeasuredStar):
    """A mass measurement without a radius. NICER samples already include their star's mass.

    Parameters
    ----------
    mass : float
        In M☉.
    mass_error : float or tuple of float
        One standard deviation in M☉, or a pair (lower, upper).
    name : str, default "pulsar"
        Label in results and error messages.

    Raises
    ------
    InputError
        If `mass` or `mass_error` is out of range.
    """

    stars_file_columns = ("mass",)

    def __init__(self, mass: float, mass_error: ErrorBar, name: str = "pulsar") -> None:
        super().__init__(mass, mass_error, name=name)
        self.kind = "pulsar mass"
        self.mass, low, high = self.measurements["mass"]
        self.mass_error = (low + high) / 2
