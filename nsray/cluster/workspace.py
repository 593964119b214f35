"""Set up the output directory, the Ray cluster and the MLflow store of a study or sweep."""

import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from nsray.cluster import capacity, runtime
from nsray.cluster.completion_marker import CompletionMarker
from nsray.cluster.config import Study
from nsray.cluster.tracking import (
    STORE_FILE,
    Tracker,
    get_tracking_uri,
    open_mlflow_client,
    parse_sqlite_path,
)
from nsray.errors import InputError, NsrayError
from nsray.io.stored import datasets, storage
from nsray.io.stored.output_directory import OutputDirectory, WorkPaths


@contextmanager
def open_workspace(
    study: Study, output_directory: storage.Location, job: str, files: list[str], work: WorkPaths
) -> Iterator[tuple[OutputDirectory, Tracker, CompletionMarker]]:
    """Lock the output directory, open the MLflow store and connect to Ray.

    Parameters
    ----------
    study : Study
    output_directory : str or Path
    job : {"run", "tune"}
    files, work
        As for `OutputDirectory`. The datasets, the marker and the default store are added.

    Returns
    -------
    context manager
        It yields the `OutputDirectory`, the `Tracker` and the `CompletionMarker`.
    """
    location, names = resolve_output_directory(output_directory), study.ensembles | study.mocks
    marker = CompletionMarker.from_study(study, location, job)
    work = dict(work) | {
        f"datasets/{study.compute_dataset_directory(name)}": datasets.DATASET_FILES
        for name in names
    }
    work[marker.name] = ()
    if not get_tracking_uri(study.tracking):
        work[STORE_FILE] = ()
    with (
        OutputDirectory(location, files, work, job, study.name) as directory,
        open_mlflow_client(marker.store) as client,
    ):
        tracker = Tracker(client, study.name, location)
        with connect_cluster(location, marker.store):
            yield directory, tracker, marker


def resolve_output_directory(output_directory: storage.Location) -> str:
    """Resolve an output directory that must outlive this process.

    Parameters
    ----------
    output_directory : str or Path

    Returns
    -------
    str
        An absolute path or a URI.

    Raises
    ------
    InputError
        If the path is relative in a Ray job, whose working directory is temporary.
    """
    if (
        runtime.is_ray_job()
        and not storage.is_remote(output_directory)
        and not Path(output_directory).is_absolute()
    ):
        raise InputError(
            f"A job's working directory is temporary, so --out must be absolute, "
            f"unlike {output_directory}."
        )
    return storage.normalize_location(output_directory)


@contextmanager
def connect_cluster(output_directory: str, store: str | None = None) -> Iterator[None]:
    """Connect to Ray, and re-raise a worker's `NsrayError` with its original type and message.

    Parameters
    ----------
    output_directory : str
        Every node must reach it.
    store : str, optional
        An MLflow tracking URI that every node must reach.

    Raises
    ------
    InputError
        If a node cannot reach one of them.
    ClusterError
        If Ray or a requested node does not start.
    """
    with runtime.connect():
        try:
            capacity.require_workers({"CPU": 1}, 1)  # A head may have none, and no worker yet.
            _check_nodes(output_directory, store)
            yield
        except Exception as error:
            cause = _find_worker_error(error)
            if isinstance(cause, OSError):
                raise storage.convert_os_error(
                    cause, "access", cause.filename or output_directory
                ) from error
            if cause is not None:
                raise cause from error
            raise


def _find_worker_error(error: object) -> NsrayError | OSError | None:
    """Return the innermost `NsrayError` or `OSError` that Ray's exceptions wrap, if any."""
    causes = (
        getattr(error, "cause", None),
        getattr(error, "controller_failure", None),
        *getattr(error, "worker_failures", {}).values(),
    )
    for cause in filter(None, causes):
        innermost = _find_worker_error(cause) or cause
        if isinstance(innermost, NsrayError | OSError):
            return innermost
    return None


def _check_nodes(output_directory: str, store: str | None) -> None:
    marker = f"{output_directory}/.probe-{uuid.uuid4().hex}"
    storage.write_bytes(marker, b"nsray")
    try:
        nodes = [node for node in ray.nodes() if node["Alive"]]
        for node in nodes if len(nodes) > 1 else []:
            # Soft, since Ray still lists a node for some seconds after it has died.
            strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            if unreachable := ray.get(
                _probe_node.options(scheduling_strategy=strategy).remote(marker, store)
            ):
                raise InputError(
                    f"The node {node['NodeManagerHostname']} cannot reach {unreachable}. "
                    "On several nodes, use a shared directory or S3, and an MLflow server."
                )
    finally:
        storage.delete(marker)


@ray.remote(num_cpus=0)
def _probe_node(marker: str, store: str | None) -> str | None:
    """Return the location that this node cannot reach, if any."""
    if storage.read_bytes(marker) is None:
        return marker.rpartition("/")[0]
    try:
        if store and (file := parse_sqlite_path(store)):
            file.stat()
        elif store and store.startswith("http"):
            urllib.request.urlopen(f"{store.rstrip('/')}/health", timeout=10).close()
    except urllib.error.HTTPError:
        return None  # The server responded, if only to request authentication.
    except OSError:
        return "the MLflow store"
    return None
