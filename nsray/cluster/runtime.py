"""Start a private Ray instance on this machine, or connect to an existing cluster."""

import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from nsray.cluster.ray_internals import restrict_ray_to_loopback
from nsray.errors import ClusterError, NsrayError

# Always set: each default would contact an outside address or waste time.
QUIET_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_COLOR_PREFIX": "0",
}
# For a private Ray instance, which listens on loopback and probes nothing.
LOCAL_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_PROMETHEUS_HOST": "DISABLED",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


@contextmanager
def override_environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the duration of a `with` block.

    Parameters
    ----------
    values : mapping of str to str
    """
    previous_values = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def report_startup_failure(summary: str) -> Iterator[None]:
    """Convert an exception from Ray's startup into a one-line `ClusterError`.

    Parameters
    ----------
    summary : str
        What failed. The message continues with the last line of the exception, since Ray puts a
        remote traceback before the cause.
    """
    try:
        yield
    except NsrayError:
        raise
    except Exception as error:  # One of Ray's timeouts is a plain Exception.
        cause = (str(error).strip() or repr(error)).splitlines()[-1].strip().rstrip(".")
        advice = " If the machine is busy, try again." if _is_timeout(error) else ""
        raise ClusterError(f"{summary}: {cause}.{advice}") from error


def _is_timeout(error: Exception) -> bool:
    return isinstance(error, TimeoutError) or "timed out" in str(error).lower()


def is_ray_job() -> bool:
    """Return whether this process is the driver of a submitted Ray job."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextmanager
def connect(cpus: int | None = None) -> Iterator[None]:
    """Connect to Ray for the duration of a `with` block.

    Uses the existing connection, then `RAY_ADDRESS` (set in a job), then a private instance.

    Parameters
    ----------
    cpus : int, optional
        The CPU count of a private instance. Defaults to all CPUs.

    Raises
    ------
    ClusterError
        If Ray does not start or cannot be reached.
    """
    with override_environment(QUIET_ENVIRONMENT):
        import ray

        if ray.is_initialized():
            yield
        elif os.environ.get("RAY_ADDRESS", "local") != "local":
            with report_startup_failure(f"Cannot connect to Ray at {os.environ['RAY_ADDRESS']}"):
                connection = ray.init()
            with connection:
                yield
        else:
            with _start_private_ray(cpus):
                yield


@contextmanager
def create_private_home() -> Iterator[str]:
    """Set the variables of a loopback-only Ray, and yield a temporary `HOME` for its startup."""
    restrict_ray_to_loopback()
    token = os.environ.get("RAY_AUTH_TOKEN", _get_auth_token())
    # The directory name is short because socket paths are limited to 107 characters.
    with (
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home,
        override_environment(LOCAL_ENVIRONMENT | {"RAY_AUTH_TOKEN": token, "RAY_TMPDIR": home}),
    ):
        # Ray queries cloud metadata addresses, unless its home directory contains this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
        yield home


@contextmanager
def _start_private_ray(cpus: int | None) -> Iterator[None]:
    import ray

    runtime_env = {"env_vars": {"HOME": str(Path.home())}}
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    with create_private_home() as home:
        try:
            with override_environment({"HOME": home}), report_startup_failure("Ray did not start"):
                ray.init("local", num_cpus=cpus, include_dashboard=False, runtime_env=runtime_env)
            if threading.current_thread() is threading.main_thread():
                signal.signal(
                    signal.SIGTERM, sigterm_handler
                )  # Ray's handler would skip the cleanup.
            yield
        finally:
            ray.shutdown()


@cache
def _get_auth_token() -> str:
    """Generate one token per process, since Ray caches the first that it reads."""
    return secrets.token_hex(32)
