"""Mass populations of observed stars.

By default a star's mass has a flat prior that is not renormalised by the maximum mass: a curve is
excluded by a star that is too heavy for it, and gains no likelihood from the absence of heavier
stars.
"""

import math
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import model_validator

from nsray.compilation.decorators import FloatArray
from nsray.config import Settings
from nsray.eos.priors.base import Limits, build_range_validator, scale_to_limits
from nsray.observations.likelihood.curve_segments import DENSITY, MASS, MASS_RISE, CurveSegments
from nsray.observations.measured.mass_distributions import (
    GaussianMassDistribution,
    UniformMassDistribution,
)

_STEPS_PER_WIDTH = 5


class GaussianMasses(Settings):
    """A Gaussian mass population whose parameters are fixed or fitted.

    Parameters
    ----------
    mean : float or tuple of float
        From 0.5 to 3 M☉. A range (low, high) is fitted, with a uniform prior.
    width : float or tuple of float
        Standard deviation, from 0.02 to 2 M☉. A range is fitted likewise.
    """

    mean: Annotated[tuple[float, float], build_range_validator(0.5, 3)]
    width: Annotated[tuple[float, float], build_range_validator(0.02, 2)]

    @model_validator(mode="before")
    @classmethod
    def _convert_to_ranges(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        return {k: (v, v) if isinstance(v, int | float) else v for k, v in values.items()}

    def describe(self) -> str:
        """Return a phrase that describes the population in reports."""
        mean, width = (
            f"{low:g}" if low == high else f"{low:g} to {high:g} (fitted)"
            for low, high in (self.mean, self.width)
        )
        return f"Gaussian, of mean {mean} and width {width} M☉"


MassPrior = GaussianMasses | Literal["flat", "up_to_max_mass"]
_PRIOR_DESCRIPTIONS = {
    "flat": "flat, so that unseen stars say nothing of M_max",
    "up_to_max_mass": "uniform up to M_max",
}
_SOURCE_DESCRIPTIONS = {
    "radius": "stars with radii",
    "pulsar": "radio pulsars",
    "merger": "merging stars",
}


class MassPopulations(Settings):
    """The prior on the masses of each source class.

    Parameters
    ----------
    radius, pulsar, merger : GaussianMasses, "flat" or "up_to_max_mass", default "flat"
        The prior for stars with radii, for radio pulsars and for merging stars. "flat" is 1 per M☉,
        and "up_to_max_mass" is uniform and normalised on each curve.
    """

    radius: MassPrior = "flat"
    pulsar: MassPrior = "flat"
    merger: MassPrior = "flat"

    @property
    def _gaussians(self) -> dict[str, GaussianMasses]:
        return {source: prior for source, prior in self if isinstance(prior, GaussianMasses)}

    @property
    def limits(self) -> Limits:
        """The range in M☉ of each fitted parameter, by name."""
        return {
            f"{source}_masses_{name}": limits
            for source, gaussian in self._gaussians.items()
            for name, limits in gaussian
            if limits[0] < limits[1]
        }

    @property
    def step(self) -> float:
        """The bin width in M☉ that discretises the Gaussians on all curves; ∞ if there is none."""
        widths = [gaussian.width[0] for gaussian in self._gaussians.values()]
        return min(widths, default=math.inf) / _STEPS_PER_WIDTH

    def from_unit_cube(self, cube: FloatArray) -> dict[str, FloatArray]:
        """Map unit-cube coordinates to the fitted parameters.

        Parameters
        ----------
        cube : ndarray, shape (curve_count, len(limits))
            Coordinates from 0 to 1.

        Returns
        -------
        dict of str to ndarray, shape (curve_count,)
            Each parameter in M☉.
        """
        return scale_to_limits(self.limits, cube)

    def weight_segments(
        self, segments: CurveSegments, cube: FloatArray
    ) -> dict[str, CurveSegments]:
        """Apply each source class's mass prior to the segments.

        Parameters
        ----------
        segments : CurveSegments
            Segments with the flat prior, split at multiples of `step`.
        cube : ndarray, shape (curve_count, len(limits))
            Unit-cube coordinates of each curve's fitted parameters.

        Returns
        -------
        dict of str to CurveSegments
            Weighted segments for each source class whose prior is not flat.
        """
        weighted, fitted = {}, self.from_unit_cube(cube)
        for source, population in self:
            if population == "flat":
                continue
            pieces = segments.pieces[:, : segments.edges[-1]].copy()
            curve = np.repeat(np.arange(len(cube)), np.diff(segments.edges))
            if isinstance(population, GaussianMasses):
                mean, width = (
                    fitted.get(f"{source}_masses_{name}", np.full(len(cube), limits[0]))[curve]
                    for name, limits in population
                )
                middle = ((pieces[MASS] + pieces[MASS_RISE] / 2) // self.step + 0.5) * self.step
                pieces[DENSITY] *= GaussianMassDistribution(mean, width).compute_density(middle)
            else:
                # The length of the supported mass range, which excludes gaps between branches
                length = np.bincount(curve, pieces[DENSITY] * pieces[MASS_RISE])[curve]
                pieces[DENSITY] *= UniformMassDistribution(0.0, length).density
            weighted[source] = replace(segments, pieces=pieces)
        return weighted

    def describe(self) -> str:
        """Return a sentence that describes the mass priors in reports."""
        descriptions = {
            _SOURCE_DESCRIPTIONS[source]: prior.describe()
            if isinstance(prior, GaussianMasses)
            else _PRIOR_DESCRIPTIONS[prior]
            for source, prior in self
        }
        if len(set(descriptions.values())) == 1:
            return f"The prior on each star's mass is {descriptions.popitem()[1]}."
        clauses = "; ".join(f"for {source}, {text}" for source, text in descriptions.items())
        return f"Masses: {clauses}."
