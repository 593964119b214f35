"""The FastAPI application: routes, static files, metrics and access control."""

from typing import Any

import prometheus_client as prometheus
from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from nsray.models.base import Model
from nsray.service import relay, scoring
from nsray.service.access import LocalOriginMiddleware
from nsray.service.middleware import create_route_class
from nsray.service.page import routes as page
from nsray.service.schema import ErrorResponse

ERROR_DESCRIPTIONS = {
    400: "The form is damaged",
    401: "The bearer token is missing or wrong",
    403: "There is no token, and the Host or the Origin is foreign",
    404: "There is no such model",
    408: "The body came too slowly",
    413: "The body is too large",
    422: "Bad input, or no answer; `detail` names the cause",
    429: "Busy; try again after `Retry-After` seconds",
    503: "An infrastructure failure, or the inference deployment is restarting",
}


def create_api(
    models: dict[str, Model], token: str | None, submit_job: relay.JobSubmitter
) -> FastAPI:
    """Build the application.

    Parameters
    ----------
    models : dict[str, Model]
        The served models, by name.
    token : str | None
        The bearer token for /v1. With None, only same-origin requests to loopback are accepted.
    submit_job : relay.JobSubmitter
        Starts a job on the inference deployment.

    Returns
    -------
    FastAPI
        The application, with its routes, page and metrics.
    """
    api = FastAPIOffline(
        title="nsray",
        description="Units are M☉, km and MeV/fm³; errors are 1σ.",
        swagger_ui_parameters={"validatorUrl": None},  # The default contacts swagger.io.
    )
    if not token:
        api.add_middleware(LocalOriginMiddleware)
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    latency = prometheus.Histogram(
        "nsray_request_seconds", "Time to answer", ["target", "status"], registry=registry
    )

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/metrics")
    async def metrics() -> Response:
        """This replica's requests and memory, for Prometheus."""
        return Response(
            prometheus.generate_latest(registry), media_type="text/plain; version=0.0.4"
        )

    router_options: dict[str, Any] = {
        "prefix": "/v1",
        "responses": {
            status: {"description": text, "model": ErrorResponse}
            for status, text in ERROR_DESCRIPTIONS.items()
        },
        # This only documents the token. The route class checks it, before a body is read.
        "dependencies": [Depends(HTTPBearer(auto_error=False))] if token else [],
    }
    scoring_router, inference_router = (
        APIRouter(route_class=create_route_class(token, latency), **router_options)
        for _ in range(2)
    )
    scoring.add_routes(scoring_router, models)
    relay.add_routes(inference_router, submit_job)
    page.add_routes(inference_router, submit_job)
    api.include_router(scoring_router)
    api.include_router(inference_router)
    page.add_static_files(api)
    return api
