"""Any prior, with a first-order transition to a core of constant or linear sound speed."""

from dataclasses import replace
from typing import Annotated, Literal

from numpy.random import Generator
from pydantic import Field

from nsray.compilation.decorators import FloatArray
from nsray.config import Settings
from nsray.eos.equation_of_state import Ensemble
from nsray.eos.families import build_hybrid_knots
from nsray.eos.priors.base import Limits, Parameters, Prior, build_range_validator, scale_to_range
from nsray.eos.priors.registry import PRIOR_CLASSES, AnyPrior
from nsray.eos.priors.sound_speed import SoundSpeedPrior

DensityRange = Annotated[tuple[float, float], build_range_validator(100, 2000)]
JumpRange = Annotated[tuple[float, float], build_range_validator(0, 5)]
SoundSpeedRange = Annotated[tuple[float, float], build_range_validator(0.01, 1)]


class Transition(Settings):
    """Settings of the first-order phase transition that `infer` adds to its prior.

    Parameters
    ----------
    transition_density : tuple of float, default (180, 900)
        Range of the log-uniform onset energy density, in MeV/fm³.
    relative_jump : tuple of float, default (0.05, 1.5)
        Range of the uniform Δε/ε.
    core_cs2 : tuple of float, default (0.2, 1)
        Range of the uniform c_s² of the core.
    linear_core : bool, default True
        As in `HybridPrior`.
    """

    transition_density: DensityRange = (180.0, 900.0)
    relative_jump: JumpRange = (0.05, 1.5)
    core_cs2: SoundSpeedRange = (0.2, 1.0)
    linear_core: bool = True

    def build_prior(self, hadronic: Prior) -> HybridPrior:
        """Add this transition to a prior.

        Parameters
        ----------
        hadronic : Prior
            Prior of the low-density phase.

        Returns
        -------
        HybridPrior
            The prior with these settings.
        """
        return HybridPrior(hadronic=hadronic, **self.model_dump())


class HybridPrior(Prior):
    """A hadronic prior with a first-order phase transition (Alford, Han and Prakash 2013).

    Parameters
    ----------
    hadronic : Prior, str or mapping, default "nodes"
        Prior of the low-density phase.
    transition_density : tuple of float, default (200, 800)
        Range of the log-uniform onset energy density, within 100 to 2000 MeV/fm³.
    relative_jump : tuple of float, default (0.1, 1.5)
        Range of the uniform Δε/ε, within 0 to 5.
    core_cs2 : tuple of float, default (1/3, 1)
        Range of the uniform c_s² of the core, within 0.01 to 1.
    linear_core : bool, default False
        Whether c_s² varies linearly to a second value at three times the core's first density.
    """

    kind: Literal["hybrid"] = "hybrid"
    hadronic: AnyPrior = Field(default_factory=SoundSpeedPrior.continuous)
    transition_density: DensityRange = (200.0, 800.0)
    relative_jump: JumpRange = (0.1, 1.5)
    core_cs2: SoundSpeedRange = (1 / 3, 1.0)
    linear_core: bool = False

    @property
    def _transition_limits(self) -> Limits:
        limits = {
            "transition_density": (99, 2001),
            "relative_jump": (0, 5),
            "core_cs2": (0.01, 1.0),
        }
        return {**limits, "inner_cs2": (0.01, 1.0)} if self.linear_core else {**limits}

    @property
    def limits(self) -> Limits:
        """The ranges of the hadronic parameters, followed by those of the transition."""
        return self.hadronic.limits | self._transition_limits

    def _map_transition(self, cube: FloatArray) -> Parameters:
        low, high = self.transition_density
        density = low * (high / low) ** cube[:, 0]
        jump = scale_to_range(self.relative_jump, cube[:, 1])
        values = density, jump, *scale_to_range(self.core_cs2, cube[:, 2:].T)
        return dict(zip(self._transition_limits, values, strict=True))

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map the hadronic columns, then those of the transition; see `Prior.from_unit_cube`."""
        split = len(self.hadronic.limits)
        return self.hadronic.from_unit_cube(cube[:, :split]) | self._map_transition(cube[:, split:])

    def draw(self, count: int, rng: Generator) -> Parameters:
        """Draw from the hadronic prior's sampler, then the transition; see `Prior.draw`."""
        hadronic = self.hadronic.draw(count, rng)
        return hadronic | self._map_transition(rng.random((count, len(self._transition_limits))))

    def log_weight(self, ensemble: Ensemble) -> FloatArray | None:
        """Return the hadronic log-weights that `matter` stored; see `Prior.log_weight`."""
        return ensemble.log_weights

    def matter(self, parameters: Parameters) -> Ensemble:
        """Build the hadronic members and add their transitions; see `Prior.matter`."""
        hadronic_parameters = {name: parameters[name] for name in self.hadronic.limits}
        hadronic = replace(
            self.hadronic.matter(hadronic_parameters), parameters=hadronic_parameters
        )
        log_weights = self.hadronic.log_weight(hadronic)  # Before adding the transition
        density, cs2 = parameters["transition_density"], parameters["core_cs2"]
        jump, inner_cs2 = parameters["relative_jump"] * density, parameters.get("inner_cs2", cs2)
        knots = build_hybrid_knots(hadronic.knots, density, jump, cs2, inner_cs2)
        return replace(hadronic, knots=knots, members=(), log_weights=log_weights)

    def describe(self) -> str:
        """Return the description of the hadronic prior, followed by that of the transition."""
        return f"{self.hadronic.describe()} {self.describe_transition()}"

    def describe_transition(self) -> str:
        """Return one sentence that states the ranges of the transition."""
        density, jump, cs2 = (
            f"{low:.3g} to {high:.4g}"
            for low, high in (self.transition_density, self.relative_jump, self.core_cs2)
        )
        shape = "linear between two values" if self.linear_core else "constant"
        return (
            f"A first-order transition lies at {density} MeV/fm³ (log-uniform), with Δε/ε from "
            f"{jump}, and above it c_s² is {shape} from {cs2}."
        )


# The package imports this module, so the entry exists before any look-up.
PRIOR_CLASSES["hybrid"] = HybridPrior
