"""Mock sources: a mass population, the measured quantities and their errors.

The noise is Gaussian about the true value, with the standard deviation that the row reports.
"""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from nsray.config import Settings
from nsray.io.star_files import read_stars
from nsray.observations.measured.binaries import (
    UNMEASURED_RATIO_RANGE,
    compute_chirp_mass,
    compute_component_masses,
    compute_tidal_weights,
)
from nsray.observations.measured.stars import MASS_RADIUS_FIELDS
from nsray.simulation.error_files import AnyErrorFile
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.instruments import AnyErrorDistribution, draw_mixed_errors, draw_table1_errors
from nsray.simulation.mass_models import AnyMassModel, GaussianMassModel, UniformMassModel

_LARGE_STAR = (3.0, 16.0)  # M☉, km


def add_measurement_noise(
    mass: np.ndarray, radius: np.ndarray, errors: np.ndarray, rng: Generator, dtype: type
) -> np.ndarray:
    """Add correlated Gaussian noise to true masses and radii.

    Parameters
    ----------
    mass, radius : ndarray, shape (set_count, star_count)
        True values in M☉ and km.
    errors : ndarray, shape (set_count, star_count, 2 or 3)
        Mass error, radius error and optionally their correlation.
    rng : numpy.random.Generator
        Source of randomness.
    dtype : type
        Floating-point type of the result.

    Returns
    -------
    ndarray, shape (set_count, star_count, 5)
        Measured mass and radius, their errors and their correlation.
    """
    table: np.ndarray = np.zeros((*mass.shape, 5), dtype)
    table[..., 2 : 2 + errors.shape[-1]] = errors
    mass_error, radius_error, correlation = np.moveaxis(table[..., 2:], -1, 0)
    mass_noise, radius_noise = rng.standard_normal((2, *mass.shape), np.float32)
    radius_noise = correlation * mass_noise + np.sqrt(1 - correlation**2) * radius_noise
    table[..., 0], table[..., 1] = (
        mass + mass_error * mass_noise,
        radius + radius_error * radius_noise,
    )
    return table


class Source(Settings):
    """Base class of groups of identically distributed sources.

    Twin stars of the same mass are equally likely. In subclasses, an error is a number, a
    percentage such as "2%", or the fields of an `ErrorDistribution`.

    Parameters
    ----------
    kind : str
        Selects the subclass.
    count : int
        Number of sources.
    masses : MassModel or dict
        The mass population; by default uniform from 1 M☉ to the maximum mass.
    errors_of : str or path-like, optional
        A stars file whose rows of this kind supply the errors, instead of the error fields.
    error_scale : float, default 1
        Factor on every error.
    """

    columns: ClassVar[tuple[str, ...]]  # Of the table, named as in a stars file
    required_errors: ClassVar[tuple[str, ...]]

    kind: str
    count: int = Field(ge=1)
    masses: AnyMassModel = UniformMassModel()
    errors_of: AnyErrorFile | None = None
    error_scale: float = Field(1.0, gt=0, le=1000)

    @abstractmethod
    def observe(self, truths: InjectedCurves, rng: Generator, dtype: type) -> np.ndarray:
        """Simulate `count` observations of each true curve.

        Parameters
        ----------
        truths : InjectedCurves
            The true curve of each set.
        rng : numpy.random.Generator
            Source of randomness.
        dtype : type
            Floating-point type of the result.

        Returns
        -------
        ndarray, shape (set_count, count, len(columns))
            The second column is NaN where the curve has no star of the sampled mass.
        """

    @model_validator(mode="after")
    def _validate_errors(self) -> Self:
        specified = [name for name in self.columns if getattr(self, name, None)]
        if self._error_provider and specified:
            raise ValueError(f"{self._error_provider} has its own errors, so give none")
        if not self._error_provider and not set(self.required_errors) <= set(specified):
            prefix = "both " if len(self.required_errors) > 1 else ""
            raise ValueError(f"give {prefix}{' and '.join(self.required_errors)}")
        if self.errors_of and not len(self._file_errors):
            raise ValueError(f"{self.errors_of.file} has no row of the kind {self.kind}")
        return self

    @property
    def _error_provider(self) -> str:
        """What supplies the errors instead of the error fields; "" if nothing does."""
        return "a source with errors_of" if self.errors_of else ""

    @property
    def _file_errors(self) -> np.ndarray:
        """The error columns of each row of this kind in `errors_of`; NaN where absent."""
        names = [name for name in self.columns if f"{name}_error" not in self.columns]
        rows = self.errors_of.rows if self.errors_of else ()
        matching_rows = [row for row in rows if set(self.required_errors) <= row.keys()]
        if self.kind == "mass":  # Rows of other kinds also have a mass error.
            matching_rows = [
                row for row in matching_rows if row.keys() <= {"mass_error", "correlation"}
            ]
        return np.array([[row.get(name, np.nan) for name in names] for row in matching_rows])

    def _draw_errors(self, rng: Generator, **true_values: np.ndarray) -> np.ndarray:
        """Sample the errors of `true_values` along a last axis; NaN for one that is not set."""
        shape = next(iter(true_values.values())).shape
        if self.errors_of:  # In random order; a row repeats only after all have been used.
            rows = self._file_errors
            order = rng.random((shape[0], len(rows))).argsort(axis=1)
            return rows[order[:, np.arange(shape[1]) % len(rows)]]
        errors = [(getattr(self, f"{name}_error"), values) for name, values in true_values.items()]
        return np.dstack([e.draw(v, rng) if e else np.full(shape, np.nan) for e, v in errors])

    def _add_noise(
        self, true_values: list[np.ndarray], errors: np.ndarray, rng: Generator
    ) -> np.ndarray:
        errors = errors * self.error_scale
        return np.dstack(
            [np.dstack(true_values) + errors * rng.standard_normal(errors.shape), errors]
        )


class RadiusSource(Source):
    """Stars with a measured mass and radius. See `Source` for the common fields.

    Parameters
    ----------
    instrument : {"plain", "mixed", "table1"}, default "plain"
        "plain" samples each error independently. "mixed" gives each set its own pattern of errors
        and correlations, bounded by the two errors. "table1" uses a real source's errors.
    mass_error, radius_error : ErrorDistribution, optional
        In M☉ and km. Required unless `errors_of` or "table1" supplies them.
    """

    columns, required_errors = MASS_RADIUS_FIELDS, ("mass_error", "radius_error")
    kind: Literal["radius"] = "radius"
    instrument: Literal["plain", "mixed", "table1"] = "plain"
    mass_error: AnyErrorDistribution | None = None
    radius_error: AnyErrorDistribution | None = None

    @model_validator(mode="after")
    def _validate_instrument(self) -> Self:
        if self.errors_of and self.instrument != "plain":
            raise ValueError("give errors_of or an instrument, not both")
        specified = [error for error in (self.mass_error, self.radius_error) if error]
        if self.instrument == "mixed" and any(e.relative or e.low < e.high for e in specified):
            raise ValueError("the mixed instrument takes one number for each error, its bound")
        return self

    @property
    def _error_provider(self) -> str:
        return "the table1 instrument" if self.instrument == "table1" else super()._error_provider

    def observe(self, truths: InjectedCurves, rng: Generator, dtype: type) -> np.ndarray:
        """Simulate masses and radii; see `Source.observe`."""
        mass = self.masses.draw(truths, self.count, rng)
        return self.measure(
            mass, truths.interpolate("radius", mass, rng.random(mass.shape)), rng, dtype
        )

    @property
    def bounds(self) -> np.ndarray:
        """The maximum errors of a mass (M☉) and a radius (km); relative ones at 3 M☉ and 16 km."""
        if self.mass_error and self.radius_error:
            errors = zip((self.mass_error, self.radius_error), _LARGE_STAR, strict=True)
            rows = np.array([[e.high * (size if e.relative else 1) for e, size in errors]])
        else:
            rows = (
                self._file_errors
                if self.errors_of
                else read_stars("table1").to_sorted_array()[0, :, 2:]
            )
        return self.error_scale * rows[:, :2].max(axis=0)

    def measure(
        self, mass: np.ndarray, radius: np.ndarray, rng: Generator, dtype: type
    ) -> np.ndarray:
        """Assign errors to true stars and add noise.

        Parameters
        ----------
        mass, radius : ndarray, shape (set_count, star_count)
            True values in M☉ and km.
        rng : numpy.random.Generator
            Source of randomness.
        dtype : type
            Floating-point type of the result.

        Returns
        -------
        ndarray, shape (set_count, star_count, 5)
            Measured mass and radius, their errors and their correlation.
        """
        errors = self._draw_instrument_errors(mass, radius, rng)
        errors[..., :2] *= self.error_scale
        return add_measurement_noise(mass, radius, errors, rng, dtype)

    def _draw_instrument_errors(
        self, mass: np.ndarray, radius: np.ndarray, rng: Generator
    ) -> np.ndarray:
        if self.instrument == "table1":
            return draw_table1_errors(mass, rng)
        if self.instrument == "mixed" and self.mass_error and self.radius_error:
            return draw_mixed_errors(
                mass.shape, (self.mass_error.high, self.radius_error.high), rng
            )
        errors = self._draw_errors(rng, mass=mass, radius=radius)
        return np.nan_to_num(errors) if self.errors_of else errors


class MassSource(Source):
    """Radio pulsars, with a measured mass only. See `Source` for the common fields.

    Parameters
    ----------
    mass_error : ErrorDistribution, optional
        In M☉. Required without `errors_of`.
    """

    columns, required_errors = ("mass", "mass_error"), ("mass_error",)
    kind: Literal["mass"] = "mass"
    mass_error: AnyErrorDistribution | None = None

    def observe(self, truths: InjectedCurves, rng: Generator, dtype: type) -> np.ndarray:
        """Simulate masses; see `Source.observe`."""
        mass = self.masses.draw(truths, self.count, rng)
        table = self._add_noise([mass], self._draw_errors(rng, mass=mass), rng)
        table[np.isnan(truths.interpolate("radius", mass, np.zeros(mass.shape)))] = np.nan
        return table.astype(dtype)


class _SingleQuantitySource(Source):
    """Stars with the quantity named by `kind`; the mass is exact without a `mass_error`."""

    mass_error: AnyErrorDistribution | None = None

    def observe(self, truths: InjectedCurves, rng: Generator, dtype: type) -> np.ndarray:
        """Simulate masses and the quantity named by `kind`; see `Source.observe`."""
        mass = self.masses.draw(truths, self.count, rng)
        value = truths.interpolate(self.kind, mass, rng.random(mass.shape))
        errors = np.nan_to_num(self._draw_errors(rng, mass=mass, **{self.kind: value}))
        return self._add_noise([mass, value], errors, rng).astype(dtype)


class InertiaSource(_SingleQuantitySource):
    """Pulsars with a measured moment of inertia. See `Source` for the common fields.

    Parameters
    ----------
    mass_error : ErrorDistribution, optional
        In M☉. The mass is exact by default.
    moment_of_inertia_error : ErrorDistribution, optional
        In 1e45 g cm². Required without `errors_of`.
    """

    columns = "mass", "moment_of_inertia", "mass_error", "moment_of_inertia_error"
    required_errors = ("moment_of_inertia_error",)
    kind: Literal["moment_of_inertia"] = "moment_of_inertia"
    moment_of_inertia_error: AnyErrorDistribution | None = None


class TidalSource(_SingleQuantitySource):
    """Single stars with a measured Λ. See `Source` for the common fields.

    Parameters
    ----------
    mass_error : ErrorDistribution, optional
        In M☉. The mass is exact by default.
    tidal_deformability_error : ErrorDistribution, optional
        Required without `errors_of`.
    """

    columns = "mass", "tidal_deformability", "mass_error", "tidal_deformability_error"
    required_errors = ("tidal_deformability_error",)
    kind: Literal["tidal_deformability"] = "tidal_deformability"
    tidal_deformability_error: AnyErrorDistribution | None = None


class MergerSource(Source):
    """Binary neutron star mergers. See `Source` for the common fields.

    Parameters
    ----------
    masses : MassModel or dict
        The population of both stars; by default Gaussian, with mean 1.35 and width 0.1 M☉.
    chirp_mass_error : ErrorDistribution, optional
        In M☉. The source-frame chirp mass is exact by default.
    lambda_tilde_error : ErrorDistribution, optional
        Required without `errors_of`.
    mass_ratio_error : ErrorDistribution, optional
        Without it, a pair from `masses` sets only the chirp mass. The ratio is then uniform from
        0.7 to 1, which is what `infer` assumes of a row without one.
    """

    columns = (
        *("chirp_mass", "lambda_tilde", "mass_ratio"),
        *("chirp_mass_error", "lambda_tilde_error", "mass_ratio_error"),
    )
    required_errors = ("lambda_tilde_error",)
    kind: Literal["merger"] = "merger"
    masses: AnyMassModel = GaussianMassModel(mean=1.35, width=0.1)
    chirp_mass_error: AnyErrorDistribution | None = None
    lambda_tilde_error: AnyErrorDistribution | None = None
    mass_ratio_error: AnyErrorDistribution | None = None

    def observe(self, truths: InjectedCurves, rng: Generator, dtype: type) -> np.ndarray:
        """Simulate chirp masses, Λ̃ and mass ratios; see `Source.observe`."""
        pair = np.array([self.masses.draw(truths, self.count, rng) for _ in range(2)]).clip(0.01)
        chirp, ratio = compute_chirp_mass(*pair), pair.min(axis=0) / pair.max(axis=0)
        # Λ̃ depends on whether the ratio is measured, so a relative error of it is scaled later.
        ones = np.ones(chirp.shape)
        errors = self._draw_errors(rng, chirp_mass=chirp, lambda_tilde=ones, mass_ratio=ratio)
        errors[..., 0] = np.nan_to_num(errors[..., 0])
        unmeasured = rng.uniform(*UNMEASURED_RATIO_RANGE, chirp.shape)
        ratio = np.where(np.isnan(errors[..., 2]), unmeasured, ratio)
        tidal = np.zeros(chirp.shape)
        for mass, weight in zip(
            compute_component_masses(chirp, ratio), compute_tidal_weights(ratio), strict=True
        ):
            tidal += weight * truths.interpolate(
                "tidal_deformability", mass, rng.random(mass.shape)
            )
        if self.lambda_tilde_error and self.lambda_tilde_error.relative:
            errors[..., 1] *= tidal
        return self._add_noise([chirp, tidal, ratio], errors, rng).astype(dtype)


AnySource = Annotated[
    RadiusSource | MassSource | InertiaSource | TidalSource | MergerSource,
    Field(discriminator="kind"),
]
