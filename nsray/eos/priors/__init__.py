"""Priors over equations of state, one module for each family. None cuts on the maximum mass."""

from nsray.eos.priors.agnostic import AgnosticPrior
from nsray.eos.priors.base import Prior
from nsray.eos.priors.hybrid import HybridPrior, Transition
from nsray.eos.priors.mean_field import MeanFieldPrior
from nsray.eos.priors.metamodel import MetamodelPrior
from nsray.eos.priors.polytrope import PolytropePrior
from nsray.eos.priors.registry import AnyPrior
from nsray.eos.priors.sound_speed import SoundSpeedPrior
from nsray.eos.priors.spectral import SpectralPrior

__all__ = [
    "AgnosticPrior",
    "AnyPrior",
    "HybridPrior",
    "MeanFieldPrior",
    "MetamodelPrior",
    "PolytropePrior",
    "Prior",
    "SoundSpeedPrior",
    "SpectralPrior",
    "Transition",
]
