"""The architecture and training settings of the set classifier."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from nsray.config import Settings
from nsray.models.training.recipes import BaseRecipe
from nsray.simulation.noise_models import AnyNoise

ERROR_BOUNDS = (0.6, 3.5)  # M☉ and km, of the stars that the set classifier takes


class SetShape(Settings):
    """The architecture of the set classifier.

    Parameters
    ----------
    rounds : int, default 3
        The number of message-passing rounds.
    width : int, default 64
        The size of each star's state.
    """

    rounds: int = Field(3, ge=1, le=16)
    width: int = Field(64, ge=4, le=1024)


class ThirdFamilyRecipe(BaseRecipe):
    """A set classifier: one-branch curves against their shifted copies and solved twins.

    Parameters
    ----------
    one_branch : tuple of str
        The names of the one-branch ensembles. The first gives most of the shifted curves.
    shares : tuple of float, optional
        Their relative weights; equal by default.
    kinked : tuple of str, optional
        Those of them that have a phase transition. The others form the smooth null hypothesis.
    twins : str
        The name of the ensemble of twin stars.
    noise : Noise, optional
        The noise model of half of the training sets.
    sets_per_epoch : int, default 250,000
    network : SetShape
    """

    kind: Literal["third_family"] = "third_family"
    one_branch: tuple[str, ...] = Field(min_length=1)
    shares: tuple[PositiveFloat, ...] | None = None
    kinked: tuple[str, ...] = ()
    twins: str
    noise: AnyNoise | None = None
    sets_per_epoch: int = Field(250_000, ge=1000)
    network: SetShape = SetShape()

    @model_validator(mode="after")
    def _validate_ensembles(self) -> Self:
        if self.shares is not None and len(self.shares) != len(self.one_branch):
            raise ValueError("shares needs one number for each ensemble in one_branch")
        if not set(self.kinked) < set(self.one_branch):
            raise ValueError("kinked names some of the ensembles in one_branch, but not all")
        bounds = zip(self.noise.bounds if self.noise else (0, 0), ERROR_BOUNDS, strict=True)
        if any(bound > limit for bound, limit in bounds):
            raise ValueError(
                "noise: the detector takes errors up to {} M☉ and {} km".format(*ERROR_BOUNDS)
            )
        return self

    @property
    def ensembles(self) -> tuple[str, ...]:
        """The names of the one-branch ensembles, and then that of the twins."""
        return (*self.one_branch, self.twins)


RECIPE_CLASS = ThirdFamilyRecipe
