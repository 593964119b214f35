"""The service as a Ray Serve application, for `nsray serve` and for a cluster's Serve config."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from ray import serve
from ray.exceptions import ActorDiedError, ActorUnavailableError

from nsray.cluster.ray_internals import get_serve_host
from nsray.models.base import Model
from nsray.service.access import get_token, load_models
from nsray.service.api import create_api
from nsray.service.relay import Event
from nsray.service.scoring import solve_request

_DEPLOYMENT_OPTIONS = {
    "max_ongoing_requests": 10_000,  # The routes reject excess requests first, with 429, not 503.
    "health_check_period_s": 1,
    "logging_config": {"enable_access_log": False},
}


@serve.ingress()
class Service:
    """The ingress deployment: HTTP, scoring and the solver.

    Parameters
    ----------
    models : dict[str, Model]
        The served models, by name.
    inference : Any
        The handle of the `Inference` deployment.
    """

    def __init__(self, models: dict[str, Model], inference: Any) -> None:
        # A new handle, unlike the bound one, takes its transport from this replica's variables.
        handle = serve.get_deployment_handle(inference.deployment_name)
        self.inference = handle.options(stream=True)
        # The host comes from Serve itself, so that no config can bypass the token check.
        self.api = create_api(models, get_token(get_serve_host()), self.submit_job)
        solve_request({"name": "FSU2R"})  # Compile the solver before a request needs it.

    def __serve_build_asgi_app__(self) -> Any:
        """The hook that `serve.ingress` documents for an app that the constructor builds."""
        return self.api

    async def submit_job(self, job: str, request: Any) -> AsyncGenerator[Event]:
        """Run a job on the inference deployment. Closing the generator cancels it.

        Parameters
        ----------
        job : str
            The job's name in `WorkerResources`.
        request : Any
            Its validated request body.

        Yields
        ------
        Event
            Progress events, then the response: 503 if the replica died.
        """
        events = self.inference.run.remote(job, request)
        try:
            async for event in events:
                yield event
        except ActorDiedError, ActorUnavailableError:
            yield Event.from_json(
                503, {"detail": "The inference deployment is restarting. Ask again."}
            )
        finally:
            events.cancel()


class Inference:
    """The deployment that samples and reads uploads."""

    def __init__(self) -> None:
        from nsray.service.worker import Worker  # Only this replica needs these imports.

        self.worker = Worker()

    async def run(self, job: str, request: Any) -> AsyncGenerator[Event]:
        """Run a job in this replica.

        Parameters
        ----------
        job : str
            The job's name in `WorkerResources`.
        request : Any
            Its validated request body.

        Yields
        ------
        Event
            Progress events, then the response.
        """
        async with aclosing(self.worker.run(job, request)) as events:
            async for event in events:
                yield event


def bind_deployments(models: dict[str, Model], **options: Any) -> serve.Application:
    """Bind the `nsray` and `inference` deployments.

    Parameters
    ----------
    models : dict[str, Model]
        The served models, by name.
    **options : Any
        Options of `serve.deployment` for the ingress, such as `num_replicas`.

    Returns
    -------
    serve.Application
        The application to run.
    """
    # By default it reserves no core, since it uses the CPU time that scoring leaves idle.
    inference_deployment = serve.deployment(
        name="inference", ray_actor_options={"num_cpus": 0}, **_DEPLOYMENT_OPTIONS
    )
    # Serve's gRPC transport carries no upload or download above 4 MB.
    runtime_env = {"env_vars": {"RAY_SERVE_USE_GRPC_BY_DEFAULT": "0"}}
    actor_options = {"num_cpus": 1, "runtime_env": runtime_env}
    ingress_deployment = serve.deployment(
        name="nsray", ray_actor_options=actor_options, **_DEPLOYMENT_OPTIONS, **options
    )
    return ingress_deployment(Service).bind(models, inference_deployment(Inference).bind())


def application(arguments: dict[str, Any]) -> serve.Application:
    """Build the application for a Serve config.

    Parameters
    ----------
    arguments : dict[str, Any]
        May list `models`, as for `load_models`. They are loaded here, once, and serialized with the
        deployment.

    Returns
    -------
    serve.Application
        The application to run.
    """
    return bind_deployments(load_models(arguments.get("models", [])))
