"""Sharing a replica between requests: concurrency limits, batching and timeouts."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from fastapi import HTTPException

from nsray.models.base import Model, ModelResult
from nsray.observations.measured.consistency import find_outlier_row
from nsray.observations.measured.stars import Stars


@dataclass
class ConcurrencyLimiter:
    """Limits concurrent requests on one event loop, and rejects the excess.

    Parameters
    ----------
    available_count : int
        The number of unused slots.
    """

    available_count: int

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Hold a slot for the duration of the context.

        Raises
        ------
        HTTPException
            With status 429, if none is available.
        """
        if not self.available_count:
            raise HTTPException(429, "The service is busy.", {"Retry-After": "1"})
        self.available_count -= 1
        try:
            yield
        finally:
            self.available_count += 1


@dataclass
class RequestBatcher:
    """Batches the sets that arrive in one iteration of the event loop into one model call.

    A lone request is not delayed, and an invalid set fails only its own request.
    """

    pending: dict[tuple[Model, tuple], list[tuple[np.ndarray, asyncio.Future]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    async def score(self, model: Model, stars: Stars) -> ModelResult:
        """Score one set, in a batch with others of the same model and shape.

        Parameters
        ----------
        model : Model
            The model to evaluate.
        stars : Stars
            One set of stars.

        Returns
        -------
        ModelResult
            The result for this set.

        Raises
        ------
        InputError
            If the set is invalid for the model.
        """
        model.validate_stars(stars)
        loop, key = asyncio.get_running_loop(), (model, stars.equivalent_radii.shape)
        if key not in self.pending:
            loop.call_soon(self._flush, key)
        self.pending[key].append((stars.to_sorted_array(), future := loop.create_future()))
        return await future or model.score(stars)  # Raises an error that names the outlier.

    def _flush(self, key: tuple[Model, tuple]) -> None:
        batch = [(table, future) for table, future in self.pending.pop(key) if not future.done()]
        if not batch:
            return
        try:
            tables = np.concatenate([table for table, _ in batch])
            results, outlier_rows = key[0].evaluate(tables), find_outlier_row(tables)
            for index, (_, future) in enumerate(batch):
                future.set_result(results[index] if outlier_rows[index] < 0 else None)
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)


@dataclass
class JobProgress:
    """A job's progress and cancellation state, shared between its threads and the event loop.

    Parameters
    ----------
    timeout : float
        Seconds allowed from `start`.
    stage : str
        The label of the current stage.
    fraction : float
        The completed fraction of that stage.
    is_cancelled : bool
        Whether the client has disconnected.
    deadline : float
        On the `time.monotonic` clock.
    """

    timeout: float
    stage: str = "Waiting for other inferences"
    fraction: float = 0.0
    is_cancelled: bool = False
    deadline: float = math.inf

    def start(self) -> None:
        """Start the timeout and the first stage."""
        self.deadline = time.monotonic() + self.timeout
        self.set_stage("Reading")

    def set_stage(self, stage: str) -> None:
        """Begin a stage.

        Parameters
        ----------
        stage : str
            Its label, which the client displays.
        """
        self.stage, self.fraction = stage, 0.0

    def update_fraction(self, fraction: float) -> None:
        """Record progress, then call `check_cancelled`.

        Parameters
        ----------
        fraction : float
            The completed fraction of the current stage, from 0 to 1.
        """
        self.fraction = round(fraction, 3)
        self.check_cancelled()

    def check_cancelled(self) -> None:
        """Stop the job if it was cancelled or has passed its deadline.

        Raises
        ------
        TimeoutError
            In either case. An `InputError` would only end the run of one prior.
        """
        if self.is_cancelled or time.monotonic() > self.deadline:
            raise TimeoutError(
                f"This takes more than the service's budget of {self.timeout:g} s. "
                "Run it with the nsray command, which has no limit."
            )
