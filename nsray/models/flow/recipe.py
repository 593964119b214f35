"""The architecture and training settings of the flow of Carvalho et al."""

from typing import Literal

from pydantic import Field

from nsray.config import Settings
from nsray.models.training.recipes import BaseRecipe
from nsray.simulation.ensembles import EnsembleSettings
from nsray.simulation.mock_sets import MockSettings


class FlowShape(Settings):
    """The architecture of a coupling spline flow.

    Parameters
    ----------
    couplings : int, default 10
        The number of coupling blocks.
    layers, width : int, default 3 and 15
        The number and the size of each conditioner's hidden layers.
    activation : {"softplus", "relu", "elu", "tanh", "silu"}, default "softplus"
    bins : int, default 8
        The number of bins of each spline.
    tail_bound : float, default 5
        The standardized value beyond which a spline is the identity.
    """

    couplings: int = Field(10, ge=1, le=64)
    layers: int = Field(3, ge=1, le=16)
    width: int = Field(15, ge=1, le=1024)
    activation: Literal["softplus", "relu", "elu", "tanh", "silu"] = "softplus"
    bins: int = Field(8, ge=2, le=64)
    tail_bound: float = Field(5.0, gt=0)


class FlowRecipe(BaseRecipe):
    """The flow of Carvalho et al., which learns the density of one-branch sets.

    Parameters
    ----------
    data : str
        The name of a mock dataset.
    network : FlowShape
    """

    kind: Literal["flow"] = "flow"
    data: str
    network: FlowShape = FlowShape()

    @property
    def mocks(self) -> tuple[str, ...]:
        """The name of its one mock dataset."""
        return (self.data,)

    def validate_mock_data(self, mocks: MockSettings, ensemble: EnsembleSettings) -> None:
        """Raise `ValueError` if `mocks` has the ``table1`` noise model."""
        if mocks.noise.kind == "table1":
            raise ValueError("a flow needs mocks with uniform noise or a campaign")


RECIPE_CLASS = FlowRecipe
