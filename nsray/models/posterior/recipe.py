"""The architecture and training settings of the neural posterior."""

from typing import Literal, Self

from pydantic import Field, model_validator

from nsray.config import Settings
from nsray.eos.priors import AgnosticPrior, AnyPrior, Transition
from nsray.inference.hypotheses import Inference
from nsray.models.training.recipes import BaseRecipe
from nsray.simulation.random_campaigns import PosteriorTrainingCampaign


class PosteriorShape(Settings):
    """The architecture of the neural posterior.

    Parameters
    ----------
    encoder_width : int, default 32
        The size of each observation's embedding.
    width, blocks : int, default 192 and 3
        The size and the number of the residual blocks.
    bins : int, default 8
        The number of bins of each marginal's spline.
    """

    encoder_width: int = Field(32, ge=16, le=1024)
    width: int = Field(192, ge=8, le=4096)
    blocks: int = Field(3, ge=1, le=32)
    bins: int = Field(8, ge=2, le=64)


class PosteriorRecipe(BaseRecipe):
    """A neural approximation of `infer`, trained on newly drawn curves and random campaigns.

    Parameters
    ----------
    prior : Prior, default agnostic
        One of nsray's sampled priors.
    transition : Transition
        The prior of the first-order phase transition.
    campaign : Campaign, optional
        The campaign of half of the training sets.
    sets_per_epoch : int, default 500,000
    network : PosteriorShape
    """

    kind: Literal["posterior"] = "posterior"
    prior: AnyPrior = Field(default_factory=AgnosticPrior)
    transition: Transition = Field(default_factory=Transition)
    campaign: PosteriorTrainingCampaign | None = None
    sets_per_epoch: int = Field(500_000, ge=1000)
    network: PosteriorShape = PosteriorShape()

    @property
    def inference(self) -> Inference:
        """The settings of the inference that the network approximates."""
        return Inference(prior=self.prior, transition=self.transition)

    @model_validator(mode="after")
    def _validate_prior(self) -> Self:
        if self.inference.prior.is_finite_set:
            raise ValueError("a fixed set needs no network: infer reweights it at once")
        if not type(self.prior).__module__.startswith("nsray."):
            # Its tests and forecasts would then compare it with another prior, in silence.
            raise ValueError("a saved posterior cannot hold your own prior's code; use infer")
        return self


RECIPE_CLASS = PosteriorRecipe
