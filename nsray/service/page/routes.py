"""The page's files, and the routes that its scripts call."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from nsray.service.middleware import build_body_spec, build_form_spec
from nsray.service.page.schema import (
    AnalysisRequest,
    DownloadRequest,
    FitRequest,
    ImportRequest,
    PasteRequest,
)
from nsray.service.relay import JobSubmitter, relay_events

STATIC_DIRECTORY = Path(__file__).with_name("static")
# Plotly styles its own elements, and saves a picture through data: and blob: addresses.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def add_static_files(api: FastAPI) -> None:
    """Serve the page, its scripts and Plotly.

    Parameters
    ----------
    api : FastAPI
        Receives /, /static and /plotly.
    """
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    for path, directory in (
        ("/plotly", Path(plotly.origin).with_name("package_data")),
        ("/static", STATIC_DIRECTORY),
    ):
        api.mount(path, StaticFiles(directory=directory))

    @api.get("/", include_in_schema=False)
    async def get_page() -> Response:
        headers = {"Content-Security-Policy": CONTENT_SECURITY_POLICY, "Cache-Control": "no-cache"}
        return FileResponse(STATIC_DIRECTORY / "index.html", headers=headers)


def add_routes(router: APIRouter, submit_job: JobSubmitter) -> None:
    """Add the /page routes. Each handler's name is its `target` label in the metrics.

    Parameters
    ----------
    router : APIRouter
        Receives the routes.
    submit_job : JobSubmitter
        Starts a job on the inference deployment.
    """
    tags: list = ["For the page; these may change"]

    @router.get("/page/setup", tags=tags)
    async def setup() -> Response:
        """The shipped sources, the priors, the columns and the empty charts."""
        return await relay_events(submit_job("setup", None))

    @router.post("/page/paste", tags=tags)
    async def paste(
        body: Annotated[PasteRequest, Body(examples=[{"text": "1.4 ± 0.1"}])],
    ) -> Response:
        """The rows in text from a paper or a spreadsheet."""
        return await relay_events(submit_job("paste", body))

    @router.post("/page/drop", tags=tags, openapi_extra=build_body_spec(build_form_spec("files")))
    async def drop(body: ImportRequest) -> Response:
        """The rows, fitted samples and equations of state in some files."""
        return await relay_events(submit_job("drop", body))

    @router.post("/page/preview", tags=tags)
    async def preview(body: AnalysisRequest) -> Response:
        """The bad cells; or else the sources, the detector's verdict and the neural posterior."""
        return await relay_events(submit_job("preview", body))

    @router.post("/page/result", tags=tags)
    async def result(body: AnalysisRequest, request: Request) -> Response:
        """The exact posterior, laid out."""
        return await relay_events(submit_job("result", body), request)

    @router.post("/page/fit", tags=tags)
    async def fit(body: FitRequest, request: Request) -> Response:
        """How well the dropped equations of state fit."""
        return await relay_events(submit_job("fit", body), request)

    @router.post("/page/stars", tags=tags)
    async def stars(body: AnalysisRequest) -> Response:
        """The stars file that the page's command reads."""
        return await relay_events(submit_job("stars", body))

    @router.post("/page/download", tags=tags)
    async def download(body: DownloadRequest) -> Response:
        """A file of the result folder, or all of them."""
        return await relay_events(submit_job("download", body))
