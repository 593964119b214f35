"""The architecture and training settings of the network of Chatterjee et al."""

from typing import ClassVar, Literal

from pydantic import Field

from nsray.config import Settings
from nsray.models.training.recipes import BaseRecipe
from nsray.simulation.ensembles import EnsembleSettings
from nsray.simulation.mock_sets import MockSettings


class DenseShape(Settings):
    """The architecture of a multilayer perceptron.

    Parameters
    ----------
    layers, width : int, default 3 and 40
        The number and the size of the hidden layers.
    activation : {"mish", "relu", "gelu", "selu", "softmax", "swish"}, default "mish"
    """

    layers: int = Field(3, ge=1, le=16)
    width: int = Field(40, ge=1, le=4096)
    activation: Literal["mish", "relu", "gelu", "selu", "softmax", "swish"] = "mish"


class SoundSpeedRecipe(BaseRecipe):
    """The network of Chatterjee et al., from stars to the speed of sound.

    Parameters
    ----------
    data : str
        The name of a mock dataset of the six-segment `sound_speed` prior.
    network : DenseShape
    """

    framework: ClassVar[str] = "tensorflow"
    kind: Literal["sound_speed"] = "sound_speed"
    data: str
    network: DenseShape = DenseShape()

    @property
    def mocks(self) -> tuple[str, ...]:
        """The name of its one mock dataset."""
        return (self.data,)

    def validate_mock_data(self, mocks: MockSettings, ensemble: EnsembleSettings) -> None:
        """Raise `ValueError` unless `ensemble` has the six-segment ``sound_speed`` prior."""
        if len(getattr(ensemble.prior, "densities", ())) != 6:
            raise ValueError("needs the six-segment sound_speed prior")


RECIPE_CLASS = SoundSpeedRecipe
