"""The state of one training worker, and the epoch loop that all frameworks share."""

import io
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from nsray.errors import InputError
from nsray.models.training.recipes import Schedule

MAX_CHECKPOINT_COUNT = 30  # For one training
VALIDATION_SET_COUNT = 20_480

History = list[dict[str, float]]


class DivergenceError(InputError):
    """The loss is no longer finite."""


class Learner(Protocol):
    """A network with its optimiser and its data."""

    def train(self, epoch: int, rng: np.random.Generator) -> float:
        """Train epoch number `epoch` (from 0), shuffling with `rng`; return its mean loss."""

    def validate(self) -> float:
        """Return the mean loss on the validation split."""

    def get_state(self) -> list[np.ndarray]:
        """Return the weights and the optimizer state."""

    def restore(self, state: list[np.ndarray]) -> None:
        """Load a `state` that `get_state` returned."""


@dataclass
class Session:
    """One worker of a training.

    Parameters
    ----------
    seed : int, default 0
        The study's seed.
    rank, workers : int, default 0 and 1
        The index of this worker, and the number of workers.
    threads : int, default 1
        The number of CPU threads that the framework may use.
    gpu : bool, default False
        Whether to train on the visible GPU.
    cuda_graphs : bool
        Whether a torch step on a GPU is replayed as a CUDA graph.
    checkpoint : bytes, optional
        A checkpoint to resume from.
    report : callable, optional
        Called with the history and the content of each checkpoint.
    history : list of dict
        The `epoch`, `train_loss` and `validation_loss` of each completed epoch.
    """

    seed: int = 0
    rank: int = 0
    workers: int = 1
    threads: int = 1
    gpu: bool = False
    cuda_graphs: bool = False
    checkpoint: bytes | None = None
    report: Callable[[History, bytes], None] = lambda history, checkpoint: None
    history: History = field(default_factory=list)

    def derive_weight_seed(self, schedule: Schedule) -> int:
        """Return the seed of the initial weights under `schedule`, equal on all workers."""
        return int(np.random.default_rng([self.seed, schedule.seed]).integers(2**31))

    def split_epoch(self, schedule: Schedule, set_count: int) -> tuple[int, int]:
        """Divide an epoch into batches.

        Parameters
        ----------
        schedule : Schedule
            Gives the batch size of all workers together.
        set_count : int
            The number of training sets in an epoch.

        Returns
        -------
        step_count, batch_size : int
            The number of steps in an epoch, and this worker's sets in each.
        """
        batch_size = min(schedule.batch_size, set_count) // self.workers
        return set_count // (batch_size * self.workers), batch_size

    def run(self, learner: Learner, schedule: Schedule) -> None:
        """Train the epochs that the checkpoint has not completed.

        Parameters
        ----------
        learner : Learner
            The network to train, in place.
        schedule : Schedule
            Gives the number of epochs.

        Raises
        ------
        DivergenceError
            If a loss is not finite.
        """
        if self.checkpoint:
            history, *state = np.load(io.BytesIO(self.checkpoint), allow_pickle=False).values()
            self.history = json.loads(history.item())
            learner.restore(state)
        print(f"Worker {self.rank} starts after epoch {len(self.history)}")
        checkpoint_interval = math.ceil(schedule.epochs / MAX_CHECKPOINT_COUNT)
        for epoch in range(len(self.history), schedule.epochs):
            # Seeded by the epoch, so that a resumed training is the undisturbed one.
            rng = np.random.default_rng([self.seed, schedule.seed, epoch, self.rank])
            losses = {
                "train_loss": learner.train(epoch, rng),
                "validation_loss": learner.validate(),
            }
            if not all(map(math.isfinite, losses.values())):
                raise DivergenceError(
                    f"Training diverged in epoch {epoch + 1}: lower the learning_rate."
                )
            self.history.append({"epoch": epoch + 1, **losses})
            if (epoch + 1) % checkpoint_interval == 0 or epoch + 1 == schedule.epochs:
                buffer = io.BytesIO()
                np.savez(buffer, json.dumps(self.history), *learner.get_state())
                self.report(self.history, buffer.getvalue())


def thin_sets(sets: np.ndarray) -> np.ndarray:
    """Take evenly spaced sets, enough to monitor the loss.

    Parameters
    ----------
    sets : ndarray, shape (set_count, ...)

    Returns
    -------
    ndarray
        A view of all sets, or of 1 to 2 times `VALIDATION_SET_COUNT` of them.
    """
    return sets[:: max(len(sets) // VALIDATION_SET_COUNT, 1)]
