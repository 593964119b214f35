"""Plain functions as Ray tasks."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice
from typing import Any

import ray
from ray import cloudpickle

from nsray.cluster import capacity
from nsray.cluster.workspace import connect_cluster
from nsray.forecasting.trials import Row, Trial, TrialExecutor


@ray.remote
def _run_job(job: Callable[[], Any]) -> Any:
    return job()


def run_ray_tasks(jobs: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """Run functions as Ray tasks. More are queued than can run, so that a cluster autoscales.

    Parameters
    ----------
    jobs : iterable of callable
        Functions without parameters.

    Returns
    -------
    iterator
        Their results, in order of completion.
    """
    pending, running = iter(jobs), list[Any]()
    while True:
        window = 4 * max(capacity.count_worker_slots({"CPU": 1}), 8)
        running += map(_run_job.remote, islice(pending, max(window - len(running), 0)))
        if not running:
            return
        for _ in range(min(window // 4, len(running))):
            (completed,), running = ray.wait(running)
            yield ray.get(completed)


@contextmanager
def open_ray_executor(output_directory: str) -> Iterator[TrialExecutor]:
    """Yield a trial executor that connects to Ray only when it is first called.

    Parameters
    ----------
    output_directory : str
        The directory that every node must reach.
    """
    with ExitStack() as stack:
        connect_once = cache(lambda: stack.enter_context(connect_cluster(output_directory)))

        def execute_trials(trial: Trial, indices: Sequence[int]) -> Iterator[Row]:
            connect_once()
            # As bytes, since Ray deserializes arrays as read-only, and Numba would recompile.
            trial_reference = ray.put(cloudpickle.dumps(trial))
            return run_ray_tasks(partial(_run_trial, trial_reference, index) for index in indices)

        yield execute_trials


def _run_trial(trial_reference: Any, index: int) -> Row:
    return pickle.loads(ray.get(trial_reference))(index)
