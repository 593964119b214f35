"""Independent sound speeds at fixed densities."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import model_validator

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import Ensemble
from nsray.eos.families import MAX_ENERGY_DENSITY, build_sound_speed_knots
from nsray.eos.priors.base import Limits, Parameters, Prior, build_range_validator, scale_to_range
from nsray.references import HEBELER_2013
from nsray.units import SATURATION_ENERGY_DENSITY


class SoundSpeedPrior(Prior):
    """A crust, the chiral EFT band up to 1.1 n₀, and then independent uniform values of c_s².

    The defaults are the prior of Chatterjee, Sudhakaran and Mallick (arXiv:2302.13648).

    Parameters
    ----------
    densities : tuple of float, default 375 to 1500 in steps of 225
        Increasing energy densities in MeV/fm³: the ends of the segments, or the nodes.
    reading : {"segments", "nodes"}, default "segments"
        Whether c_s² is constant on segments, or linear between nodes.
    cs2_range : tuple of float, default (0, 1)
        Range of each c_s².
    chiral : {"edges", "band"}, default "edges"
        Either edge of the chiral band with equal probability, or uniform between the edges.
    conformal_extension : bool, default False
        Whether to continue through random nodes at 25 ε₀ and 55 ε₀ to c_s² = 1/3 at 90 ε₀, instead
        of keeping the last c_s².
    """

    references = (HEBELER_2013,)

    kind: Literal["sound_speed"] = "sound_speed"
    densities: tuple[float, ...] = (375.0, 600.0, 825.0, 1050.0, 1275.0, 1500.0)
    reading: Literal["segments", "nodes"] = "segments"
    cs2_range: Annotated[tuple[float, float], build_range_validator(0, 1)] = (0.0, 1.0)
    chiral: Literal["edges", "band"] = "edges"
    conformal_extension: bool = False

    @model_validator(mode="after")
    def _check_densities(self) -> Self:
        top = 25 * SATURATION_ENERGY_DENSITY if self.conformal_extension else MAX_ENERGY_DENSITY
        if not 0 < len(self.densities) <= 100 or (np.diff([175, *self.densities, top]) <= 0).any():
            raise ValueError(
                f"densities must be 1 to 100 rising values from 175 to {top:g} MeV/fm³"
            )
        return self

    @classmethod
    def continuous(cls) -> Self:
        """Return the prior named "nodes", whose c_s² is linear between seven nodes."""
        densities = (250.0, 350.0, 500.0, 700.0, 1000.0, 1400.0, 2000.0)
        return cls(densities=densities, reading="nodes", cs2_range=(0.01, 1.0), chiral="band")

    @property
    def limits(self) -> Limits:
        """The ranges of the chiral stiffness and of each c_s²."""
        names = [f"cs2_{i + 1}" for i in range(len(self.densities))]
        names += ["cs2_at_25", "cs2_at_55"] if self.conformal_extension else []
        return dict.fromkeys(["stiffness", *names], (0.0, 1.0))

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map to a stiffness and uniform values of c_s²; see `Prior.from_unit_cube`."""
        stiffness = np.round(cube[:, 0]) if self.chiral == "edges" else cube[:, 0]
        values = [stiffness, *scale_to_range(self.cs2_range, cube[:, 1:].T)]
        return dict(zip(self.limits, values, strict=True))

    def matter(self, parameters: Parameters) -> Ensemble:
        """Build the crust, the chiral band and the segments; see `Prior.matter`."""
        stiffness, *cs2 = (parameters[name] for name in self.limits)
        ends, last = list(self.densities), cs2[-1]
        if self.conformal_extension:
            ends += [25 * SATURATION_ENERGY_DENSITY, 55 * SATURATION_ENERGY_DENSITY]
            last = np.full_like(last, 1 / 3)
        constant_count = len(self.densities) if self.reading == "segments" else 0
        values = np.column_stack([*cs2, last])
        return Ensemble(
            build_sound_speed_knots(stiffness, [*ends, MAX_ENERGY_DENSITY], values, constant_count)
        )

    def describe(self) -> str:
        """Return one sentence that states the prior and its settings."""
        count = len(self.densities)
        shape = f"linear between {count} nodes"
        if self.reading == "segments":
            shape = f"constant on {count} segments"
        return (
            f"The chiral EFT band, then c_s² from {self.cs2_range[0]:g} to {self.cs2_range[1]:g}, "
            f"{shape} up to {self.densities[-1]:g} MeV/fm³."
        )
