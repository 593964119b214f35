"""Run independent, resumable trials on any executor. A trial depends only on its index."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib

from nsray.io.stored import storage

Row = dict[str, Any]  # A trial's result, with its "index"
Trial = Callable[[int], Row]
# Runs a trial at each index, and gives the rows in any order.
TrialExecutor = Callable[[Trial, Sequence[int]], Iterator[Row]]
ProgressCallback = Callable[[str, int, int], None]  # A stage's label, completed count and total

TRIAL_FILES = ["?????.json"]


def run_local_trials(
    trial: Trial, indices: Sequence[int], cores: int | None = None
) -> Iterator[Row]:
    """Run trials in local processes.

    Parameters
    ----------
    trial : callable
        Maps an index to its row.
    indices : sequence of int
    cores : int, optional
        The maximum number of processes. Defaults to the CPU count.

    Returns
    -------
    iterator of dict
        The rows, in order of completion.
    """
    count = min(cores or joblib.cpu_count(), len(indices))
    # Without max_nbytes, large arrays would arrive read-only, and Numba would compile again.
    pool = joblib.Parallel(count, return_as="generator_unordered", max_nbytes=None, batch_size=1)
    return pool(map(joblib.delayed(trial), indices))


def run_trials(
    trial: Trial,
    count: int,
    executor: TrialExecutor,
    directory: str | None,
    progress: ProgressCallback,
    label: str,
) -> list[Row]:
    """Run the trials that are not yet stored.

    Parameters
    ----------
    trial : callable
        Maps an index to its row.
    count : int
        The total number of trials.
    executor : callable
        Such as `run_local_trials`.
    directory : str or None
        Stores each row as soon as it is complete.
    progress : callable
        Called with `label`, the completed count and `count`.
    label : str

    Returns
    -------
    list of dict
        The rows, ordered by index.
    """
    paths = [f"{directory}/{index:05}.json" for index in range(count)]
    rows: list[Any] = [storage.read_json(path) if directory else None for path in paths]
    if missing := [index for index, row in enumerate(rows) if row is None]:
        progress(label, count - len(missing), count)
        for completed_count, row in enumerate(executor(trial, missing), count - len(missing) + 1):
            rows[row["index"]] = row
            if directory:
                storage.write_json(paths[row["index"]], row)
            progress(label, completed_count, count)
    return rows
