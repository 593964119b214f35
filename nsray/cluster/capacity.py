"""The capacity of a Ray cluster, and the device on which each framework trains.

Ray does not report which nodes an autoscaler may start. This module therefore requests the workers,
and waits until their nodes start or the autoscaler declares them infeasible.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence

import ray

from nsray.cluster.config import Resources
from nsray.cluster.ray_internals import has_autoscaler_v2, is_placement_group_infeasible
from nsray.errors import ClusterError, InputError
from nsray.models.training.devices import GPU_PROBES

NODE_TIMEOUT_MINUTES = 20  # For a requested node to boot and pull its image

MAX_AUTO_TRAININGS_PER_GPU = 4

WorkerResources = dict[str, float]  # Its resources, by Ray's names

logger = logging.getLogger(__name__)


def has_autoscaler() -> bool:
    """Return whether the cluster autoscales. Autoscaler v1 reports no infeasibility: False."""
    return has_autoscaler_v2()


def count_worker_slots(worker: WorkerResources) -> int:
    """Count the workers that fit on the live nodes, whether or not these are busy.

    Parameters
    ----------
    worker : dict of str to float
        The resources of one worker.

    Returns
    -------
    int
    """
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    # True division, since 1 // 0.2 is 4 in floating point.
    return sum(int(min(node.get(kind, 0) / worker[kind] for kind in worker)) for node in nodes)


def require_workers(worker: WorkerResources, count: int) -> None:
    """Wait until the cluster can run the workers. Ray itself would wait indefinitely.

    Parameters
    ----------
    worker : dict of str to float
        The resources of one worker.
    count : int
        The number of workers.

    Raises
    ------
    InputError
        If the cluster can never provide them.
    ClusterError
        If the autoscaler's nodes do not start within `NODE_TIMEOUT_MINUTES`.
    """
    if count_worker_slots(worker) >= count:
        return
    amounts = " and ".join(f"{amount} {kind}" for kind, amount in worker.items())
    request = f"{count} worker(s) with {amounts} each"
    if not has_autoscaler():
        raise InputError(
            f"This cluster cannot hold {request}: it has room for {count_worker_slots(worker)}."
        )
    logger.warning("Asking the autoscaler for %s", request)
    group, deadline = (
        ray.util.placement_group([worker] * count),
        time.monotonic() + 60 * NODE_TIMEOUT_MINUTES,
    )
    try:
        while count_worker_slots(worker) < count:
            if is_placement_group_infeasible(group.id.hex()):
                raise InputError(
                    f"This cluster cannot hold {request}: its autoscaler has no such nodes to add."
                )
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"The nodes for {request} did not start in {NODE_TIMEOUT_MINUTES:g} minutes."
                )
            time.sleep(0.5)
    finally:
        ray.util.remove_placement_group(group)


def choose_workers(resources: Resources, frameworks: Sequence[str]) -> dict[str, WorkerResources]:
    """Choose the resources of each framework's workers.

    Parameters
    ----------
    resources : Resources
    frameworks : sequence of str
        The framework of each training or trial that is to run.

    Returns
    -------
    dict of str to Worker
        With a GPU, or a fraction of one, only where the framework can use it.
    """
    workers = {
        framework: _choose_worker(resources, framework) for framework in sorted(set(frameworks))
    }
    if gpu_training_count := sum("GPU" in workers[framework] for framework in frameworks):
        trainings_per_gpu = _count_trainings_per_gpu(resources, gpu_training_count)
        if trainings_per_gpu > 1:
            logger.warning("Up to %d trainings share each GPU.", trainings_per_gpu)
        for worker in workers.values():
            if "GPU" in worker:  # Ray counts resources in units of 1e-4.
                worker["GPU"] = 10_000 // trainings_per_gpu / 10_000
    return workers


def _count_trainings_per_gpu(resources: Resources, training_count: int) -> int:
    if resources.trainings_per_gpu != "auto":
        return resources.trainings_per_gpu
    if resources.workers > 1 or has_autoscaler():
        return 1
    return min(
        math.ceil(training_count / count_worker_slots({"GPU": 1})), MAX_AUTO_TRAININGS_PER_GPU
    )


def _choose_worker(resources: Resources, framework: str) -> WorkerResources:
    cpu_worker: WorkerResources = {"CPU": resources.cpus_per_worker}
    if resources.gpu:
        try:
            require_workers(cpu_worker | {"GPU": 1}, resources.workers)
            if failure := ray.get(_probe_gpu.remote(GPU_PROBES[framework])):
                raise InputError(f"{framework} cannot use the cluster's GPU: {failure}.")
            logger.warning("Training with %s on GPUs, where it passed a trial product.", framework)
            return cpu_worker | {"GPU": 1}
        except (InputError, ClusterError) as error:
            if resources.gpu != "auto":
                raise type(error)(f"resources.gpu is true. {error}") from error
            logger.warning("Training with %s on CPUs. %s", framework, error)
    require_workers(cpu_worker, resources.workers)
    return cpu_worker


@ray.remote(num_cpus=0, num_gpus=1, max_calls=1)  # Its process ends, which frees the GPU's memory.
def _probe_gpu(probe: Callable[[], None]) -> str | None:
    try:
        probe()
    except Exception as error:  # The frameworks raise many types, with multiline messages.
        return (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
    return None
