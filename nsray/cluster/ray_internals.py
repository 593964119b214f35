"""Every use of a Ray API that is not public, each with the reason that no public one suffices.

Imports are deferred, since the `serve` extra lacks Ray Train's dependencies. Raise the pin on Ray
in pyproject.toml only when tests/cluster/test_ray_internals.py passes.
"""

from typing import Any


def restrict_ray_to_loopback() -> None:
    """Make the next `ray.init` of this process listen on loopback.

    Ray reads `RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER` only at its first import, which may precede
    nsray's, and it replaces a loopback node address with the machine's external one.
    """
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def get_serve_host() -> str | None:
    """Return the address on which the running Serve instance accepts HTTP requests.

    A replica needs it to refuse to start without a token. Only the dashboard's REST API reports
    it, and a cluster need not run a dashboard.

    Returns
    -------
    str or None
        The `host` of Serve's `http_options`.
    """
    from ray.serve.context import _get_global_client

    return _get_global_client().http_config.host


def has_autoscaler_v2() -> bool:
    """Return whether the cluster runs version 2 of the autoscaler, which no public API reports.

    Returns
    -------
    bool
        False for a fixed cluster, and for version 1, which does not report infeasible requests.
    """
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    return is_autoscaler_v2(fetch_from_server=True)


def is_placement_group_infeasible(group_id: str) -> bool:
    """Return whether the autoscaler has no node type for a placement group.

    The public APIs report such a group as pending, like one whose nodes are still booting.

    Parameters
    ----------
    group_id : str
        The placement group's ID in hexadecimal.

    Returns
    -------
    bool
        True once the autoscaler has rejected the group.
    """
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    status = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())
    requests = status.autoscaling_state.infeasible_gang_resource_requests
    return any(group_id in request.details for request in requests)


def create_trainer(train_loop: Any, **options: Any) -> Any:
    """Create a Ray Train trainer whose `backend_config` may be empty.

    The public `TorchTrainer` and `TensorflowTrainer` set up a process group even for one worker,
    which listens on every interface without a token. Ray exports their base class only in its
    Train V1 form.

    Parameters
    ----------
    train_loop : callable
        The function that each worker runs.
    **options
        `backend_config`, `scaling_config` and `run_config`.

    Returns
    -------
    DataParallelTrainer
        A trainer, to `fit`.
    """
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    return DataParallelTrainer(train_loop, **options)
