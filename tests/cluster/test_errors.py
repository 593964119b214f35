"""The error types of storage, Ray and MLflow failures. No test here starts Ray."""

import errno
import pickle
from contextlib import nullcontext

import pytest
from ray.exceptions import RayTaskError
from ray.train import WorkerGroupError

from nsray.cluster import capacity, runtime, workspace
from nsray.cluster.tracking import load_registered_model, open_mlflow_client
from nsray.errors import ClusterError, FileFormatError, InputError, StorageError, TrackingError


def wrap_task_error(cause):
    return RayTaskError("task", "traceback", cause, "worker", 1, "127.0.0.1").as_instanceof_cause()


def wrap_train_error(cause):
    return WorkerGroupError("Training failed.", {0: cause})


@pytest.mark.parametrize("wrap", [wrap_task_error, wrap_train_error])
@pytest.mark.parametrize(
    ("cause", "expected_type", "message"),
    [
        (FileFormatError("Damaged.", path="a"), FileFormatError, "Damaged."),
        (StorageError("Disk full."), StorageError, "Disk full."),
        (OSError(errno.ENOSPC, "No space"), StorageError, "Cannot access output: No space."),
        (OSError(errno.EACCES, "Denied", "a"), InputError, "Cannot access a: Denied."),
    ],
)
def test_worker_error_reaches_caller_with_its_type(
    monkeypatch, wrap, cause, expected_type, message
):
    monkeypatch.setattr(runtime, "connect", nullcontext)
    monkeypatch.setattr(capacity.ray, "nodes", lambda: [{"Alive": True, "Resources": {"CPU": 1}}])
    monkeypatch.setattr(workspace, "_check_nodes", lambda *_: None)
    with pytest.raises(expected_type) as raised, workspace.connect_cluster("output"):
        raise wrap(pickle.loads(pickle.dumps(cause)))
    assert (type(raised.value), str(raised.value)) == (expected_type, message)


def test_startup_failure_is_cluster_error():
    with pytest.raises(ClusterError, match="try again"), runtime.report_startup_failure("Failed"):
        raise TimeoutError


def test_store_failure_is_tracking_error_and_unknown_model_is_input_error(tmp_path, monkeypatch):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    with (
        pytest.raises(TrackingError, match="MLflow store failed"),
        open_mlflow_client(uri) as client,
    ):
        client.get_run("missing")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    for model_uri in ("models:/missing@current", "models:/missing/1"):
        with pytest.raises(InputError, match=f"Cannot load {model_uri}"):
            load_registered_model(model_uri)
