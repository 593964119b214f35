"""The routes served by the inference deployment, and the relay of its events to the client."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from nsray.service.examples import NEW_STAR
from nsray.service.middleware import CSV_BODY, build_body_spec, build_form_spec
from nsray.service.schema import CompareRequest, InferRequest

PROGRESS_STATUS = 102
NDJSON_MEDIA_TYPE = "application/x-ndjson"


class Event(NamedTuple):
    """A job's progress report or final response.

    Parameters
    ----------
    status : int
        `PROGRESS_STATUS`, or the response's HTTP status.
    content : bytes
        The body.
    headers : dict[str, str]
        The response's headers.
    """

    status: int
    content: bytes
    headers: dict[str, str]

    @classmethod
    def from_json(cls, status: int, value: Any) -> Event:
        """Build an event with a JSON body.

        Parameters
        ----------
        status : int
            The status. 429 adds a Retry-After header.
        value : Any
            The value to serialize. NaN and infinity become null.

        Returns
        -------
        Event
            The event.
        """
        retry_header = {"Retry-After": "1"} if status == 429 else {}
        content = to_json(value, inf_nan_mode="null")
        return cls(status, content, {"Content-Type": "application/json"} | retry_header)

    def encode_line(self) -> bytes:
        """Encode the event as one line of newline-delimited JSON."""
        if self.status == PROGRESS_STATUS:
            return self.content + b"\n"
        return b'{"status":%d,"answer":%s}\n' % (self.status, self.content)


# Maps a job's name and request to its events. Closing the generator cancels the job.
JobSubmitter = Callable[[str, Any], AsyncGenerator[Event]]


async def relay_events(events: AsyncGenerator[Event], request: Request | None = None) -> Response:
    """Convert a job's events into an HTTP response.

    Parameters
    ----------
    events : AsyncGenerator[Event]
        The job's events.
    request : Request | None, default None
        If given, and it accepts newline-delimited JSON, progress is streamed.

    Returns
    -------
    Response
        The job's final response, or a stream with one line for each event.
    """
    if request and NDJSON_MEDIA_TYPE in request.headers.get("accept", ""):
        if (event := await anext(events)).status == PROGRESS_STATUS:
            return StreamingResponse(_stream_lines(event, events), media_type=NDJSON_MEDIA_TYPE)
        await events.aclose()
    else:
        async with aclosing(events):
            while (event := await anext(events)).status == PROGRESS_STATUS:
                pass
    return Response(event.content, event.status, event.headers)


async def _stream_lines(first: Event, events: AsyncGenerator[Event]) -> AsyncIterator[bytes]:
    async with aclosing(events):
        yield first.encode_line()
        async for event in events:
            yield event.encode_line()


def add_routes(router: APIRouter, submit_job: JobSubmitter) -> None:
    """Add /infer and /compare. Each handler's name is its `target` label in the metrics.

    Parameters
    ----------
    router : APIRouter
        Receives the routes.
    submit_job : JobSubmitter
        Starts a job on the inference deployment.
    """
    streaming_responses: dict[int | str, Any] = {200: {"content": {NDJSON_MEDIA_TYPE: {}}}}

    @router.post(
        "/infer",
        responses=streaming_responses,
        openapi_extra=build_body_spec(CSV_BODY, build_form_spec("stars", "files")),
    )
    async def infer(
        body: Annotated[InferRequest, Body(examples=[{"stars": ["data-2025", NEW_STAR]}])],
        request: Request,
    ) -> Response:
        """The posterior, and the odds of twins. The answer is that of `nsray infer --json`."""
        return await relay_events(submit_job("infer", body), request)

    @router.post(
        "/compare",
        responses=streaming_responses,
        openapi_extra=build_body_spec(build_form_spec("stars", "models", "files")),
    )
    async def compare(
        body: Annotated[CompareRequest, Body(examples=[{"stars": ["nicer"], "models": ["FSU2R"]}])],
        request: Request,
    ) -> Response:
        """How well given equations of state fit. The answer is that of `nsray compare --json`."""
        return await relay_events(submit_job("compare", body), request)
