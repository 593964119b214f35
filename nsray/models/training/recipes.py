"""The training settings that every model kind has. No framework is imported here."""

import math
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from nsray.config import Settings

if TYPE_CHECKING:
    from nsray.simulation.ensembles import EnsembleSettings
    from nsray.simulation.mock_sets import MockSettings


class Schedule(Settings):
    """How a network is optimized.

    Parameters
    ----------
    epochs : int
    batch_size : int, default 1024
        The sets of one step, summed over all workers.
    optimizer : {"adam", "amsgrad", "muon", "nadam", "rmsprop", "sgd"}, default "adam"
    learning_rate : float, default 0.001
        The constant rate, or the scale of the one-cycle schedule.
    one_cycle : bool, default False
        Whether the rate rises linearly over the first tenth, and then decays as cos².
    max_gradient_norm : float, optional
        The norm at which the gradient is clipped.
    seed : int, default 0
        Combined with the study's seed.
    """

    epochs: int = Field(ge=1, le=100_000)
    batch_size: int = Field(1024, ge=8)
    optimizer: Literal["adam", "amsgrad", "muon", "nadam", "rmsprop", "sgd"] = "adam"
    learning_rate: float = Field(1e-3, gt=0)
    one_cycle: bool = False
    max_gradient_norm: float | None = Field(None, gt=0)
    seed: int = Field(0, ge=0)

    def compute_learning_rate(self, progress: float) -> float:
        """Return the learning rate at `progress`, which runs from 0 to 1 over the training."""
        if not self.one_cycle:
            return self.learning_rate
        return self.learning_rate * min(
            0.04 + 9.6 * progress, math.cos(math.pi / 2 * progress) ** 2
        )


class BaseRecipe(Settings):
    """The settings that every model kind has.

    Parameters
    ----------
    kind : str
        The name of the model kind.
    training : Schedule
    calibration_sets : int, default 500,000
        The sets drawn from the calibration split's curves after training.
    """

    framework: ClassVar[str] = "torch"
    kind: str
    training: Schedule
    calibration_sets: int = Field(500_000, ge=20_000, le=20_000_000)

    @property
    def mocks(self) -> tuple[str, ...]:
        """The names of the mock datasets that the training reads."""
        return ()

    @property
    def ensembles(self) -> tuple[str, ...]:
        """The names of the ensembles that the training draws its own sets from."""
        return ()

    def validate_mock_data(self, mocks: MockSettings, ensemble: EnsembleSettings) -> None:
        """Validate a dataset named in `mocks`. By default, every dataset is valid.

        Parameters
        ----------
        mocks : MockSettings
            The study's settings of that dataset.
        ensemble : EnsembleSettings
            The settings of the ensemble that it is drawn from.

        Raises
        ------
        ValueError
            If the model cannot be trained on it.
        """
