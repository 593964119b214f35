"""Resumable MLflow runs. Only the driver accesses the tracking store."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from nsray.cluster.runtime import QUIET_ENVIRONMENT, override_environment
from nsray.errors import InputError, TrackingError
from nsray.io.stored import storage
from nsray.models.detector import Detector
from nsray.models.registry import load_model
from nsray.models.serialization import read_model_files
from nsray.models.sound_speed.model import SoundSpeedEstimator
from nsray.models.training.session import History

ALIAS = "current"
STORE_FILE = "mlflow.db"
LOSS_NAMES = ("train_loss", "validation_loss")
CLIENT_ENVIRONMENT = QUIET_ENVIRONMENT | {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "0",
}


def get_tracking_uri(configured: str | None) -> str | None:
    """Return the tracking URI that the user selected.

    Parameters
    ----------
    configured : str or None
        The config's `tracking`, which takes precedence over `MLFLOW_TRACKING_URI`.

    Returns
    -------
    str or None
    """
    return configured or os.environ.get("MLFLOW_TRACKING_URI")


def build_default_tracking_uri(output_directory: str) -> str:
    """Build the URI of the default SQLite store.

    Parameters
    ----------
    output_directory : str
        An absolute path.

    Returns
    -------
    str

    Raises
    ------
    InputError
        If `output_directory` is remote.
    """
    if storage.is_remote(output_directory):
        raise InputError(
            f"{output_directory} cannot hold an SQLite store: set `tracking` to an MLflow server."
        )
    return f"sqlite:///{quote(output_directory)}/{STORE_FILE}"


def parse_sqlite_path(uri: str) -> Path | None:
    """Extract the database path from a tracking URI.

    Parameters
    ----------
    uri : str

    Returns
    -------
    Path or None
        None unless `uri` is an SQLite URI.
    """
    path = uri.removeprefix("sqlite:///")
    return None if path == uri else Path(unquote(path.partition("?")[0]))


@contextmanager
def open_mlflow_client(uri: str) -> Iterator[Any]:
    """Yield an `MlflowClient` with telemetry disabled.

    Parameters
    ----------
    uri : str
        The tracking and registry URI.

    Raises
    ------
    TrackingError
        If MLflow or its database fails within the `with` block.
    """
    with override_environment(CLIENT_ENVIRONMENT):
        from mlflow import MlflowClient, MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            yield MlflowClient(uri, uri)
        except (MlflowException, SQLAlchemyError) as error:
            raise TrackingError(f"The MLflow store failed: {str(error).splitlines()[0]}") from error


def load_registered_model(model_uri: str) -> Detector | SoundSpeedEstimator:
    """Load a registered model from the store in `MLFLOW_TRACKING_URI`.

    Parameters
    ----------
    model_uri : str
        ``models:/NAME@ALIAS`` or ``models:/NAME/VERSION``. The default alias is ``current``.

    Returns
    -------
    Detector or Estimator

    Raises
    ------
    InputError
        If the store or the model does not exist.
    TrackingError
        If the store fails.
    """
    if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
        raise InputError(
            f"{model_uri} needs MLFLOW_TRACKING_URI, such as sqlite:///runs/quick/mlflow.db."
        )
    if (file := parse_sqlite_path(uri)) and not file.is_file():
        raise InputError(f"There is no MLflow store at {uri}.")
    with open_mlflow_client(uri) as client, tempfile.TemporaryDirectory() as directory:
        version = _find_model_version(client, model_uri)
        return load_model(client.download_artifacts(version.run_id, "model", directory))


def _find_model_version(client: Any, model_uri: str) -> Any:
    from mlflow import MlflowException

    reference = model_uri.removeprefix("models:/")
    try:
        if "/" in reference:
            return client.get_model_version(*reference.split("/", 1))
        name, _, alias = reference.partition("@")
        return client.get_model_version_by_alias(name, alias or ALIAS)
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise InputError(f"Cannot load {model_uri}: {str(error).splitlines()[0]}") from error
        raise


class Tracker:
    """One MLflow experiment, whose runs are identified by a key so that none is logged twice.

    Parameters
    ----------
    client : MlflowClient
    name : str
        The experiment, which is created if it does not exist.
    output_directory : str
        Holds the artifacts, unless the store is an HTTP server.
    """

    def __init__(self, client: Any, name: str, output_directory: str) -> None:
        self.client = client
        if experiment := client.get_experiment_by_name(name):
            self.experiment = experiment.experiment_id
        else:
            is_server = client.tracking_uri.startswith("http")
            artifact_uri = (
                f"{output_directory}/mlflow"
                if storage.is_remote(output_directory)
                else Path(output_directory, "mlflow").as_uri()
            )
            self.experiment = client.create_experiment(name, None if is_server else artifact_uri)

    def find_runs(self, **tags: str) -> list[Any]:
        """Find the runs that have all of the given tags.

        Parameters
        ----------
        **tags : str

        Returns
        -------
        list of mlflow.entities.Run
        """
        query = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
        return self.client.search_runs([self.experiment], query, max_results=50_000)

    def open(self, name: str, key: str, config: Mapping[str, Any], **tags: str) -> Any:
        """Return the run with a key, and create it if it does not exist.

        Parameters
        ----------
        name, key : str
            The display name and the unique key.
        config : mapping
            Logged as the run's parameters.
        **tags : str
            Further tags of a new run.

        Returns
        -------
        mlflow.entities.Run
        """
        from mlflow.entities import Param

        matches = self.find_runs(key=key)
        run = (
            matches[0]
            if matches
            else self.client.create_run(self.experiment, None, tags | {"key": key}, name)
        )
        if not run.data.params:
            params = [Param(path, str(value)) for path, value in flatten_config(config).items()]
            self.client.log_batch(run.info.run_id, params=params)
        return run

    def log_history(self, run_id: str, history: History) -> None:
        """Log the losses of the epochs that are not yet logged.

        Parameters
        ----------
        run_id : str
        history : list of dict
            One row for each epoch, from the first.
        """
        from mlflow.entities import Metric

        logged, now = self.client.get_run(run_id).data.metrics.get("epoch", 0), _get_timestamp_ms()
        metrics = [
            Metric(name, row[name], now, int(row["epoch"]))
            for row in history[int(logged) :]
            for name in (*LOSS_NAMES, "epoch")
        ]
        for start in range(0, len(metrics), 999):  # Whole epochs, so that `epoch` marks them done.
            self.client.log_batch(run_id, metrics=metrics[start : start + 999])

    def log_metrics(self, run_id: str, values: Mapping[str, float]) -> None:
        """Log the metrics that differ from their logged values.

        Parameters
        ----------
        run_id : str
        values : mapping of str to float
        """
        from mlflow.entities import Metric

        logged = self.client.get_run(run_id).data.metrics
        changed = [
            Metric(k, v, _get_timestamp_ms(), 0) for k, v in values.items() if logged.get(k) != v
        ]
        self.client.log_batch(run_id, metrics=changed)

    def register(self, run: Any, name: str, directory: str) -> None:
        """Register a run's model, once, and point the alias ``current`` to that version.

        Parameters
        ----------
        run : mlflow.entities.Run
        name : str
            The registered model's name.
        directory : str
            The saved model.
        """
        from mlflow import models, pyfunc

        client, run_id = self.client, run.info.run_id
        versions = client.search_model_versions(f"run_id = '{run_id}'")
        if not versions:
            with tempfile.TemporaryDirectory() as staging_directory:
                for file, content in read_model_files(directory).items():
                    Path(staging_directory, file).write_bytes(content)
                description = models.Model(artifact_path="model", run_id=run_id)
                pyfunc.add_to_model(description, "nsray.cluster.pyfunc").save(
                    f"{staging_directory}/MLmodel"
                )
                client.log_artifacts(run_id, staging_directory, "model")
            if not client.search_registered_models(f"name = '{name}'"):
                client.create_registered_model(name)
            versions = [client.create_model_version(name, f"{run.info.artifact_uri}/model", run_id)]
        client.set_registered_model_alias(name, ALIAS, versions[0].version)

    def close(self, run_id: str, status: str = "FINISHED") -> None:
        """Terminate a run.

        Parameters
        ----------
        run_id : str
        status : {"FINISHED", "FAILED", "KILLED"}, default "FINISHED"
        """
        if self.client.get_run(run_id).info.status != status:
            self.client.set_terminated(run_id, status)


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested mappings into one with dotted keys.

    Parameters
    ----------
    config : mapping
    prefix : str, default ""
        Prepended to every key.

    Returns
    -------
    dict
    """
    flat: dict[str, Any] = {}
    for key, value in config.items():
        is_nested = isinstance(value, Mapping)
        flat |= flatten_config(value, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
    return flat


def _get_timestamp_ms() -> int:
    return int(1000 * time.time())
