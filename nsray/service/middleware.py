"""Request handling before FastAPI validates the body: authentication, limits and decoding."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from prometheus_client import Histogram
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import Message

from nsray.errors import InfrastructureError, InputError
from nsray.service.access import is_valid_bearer
from nsray.service.batching import ConcurrencyLimiter
from nsray.service.examples import CSV
from nsray.service.schema import MAX_FILES, StarsFile, format_validation_error

MAX_BODY_BYTES, MAX_FORM_BYTES = 10_000_000, 100_000_000
MAX_SMALL_BODY_BYTES = 32_000  # holds one set of 100 stars
MAX_SMALL_REQUESTS, MAX_LARGE_REQUESTS = 256, 8
BODY_TIMEOUT_SECONDS, FORM_TIMEOUT_SECONDS = 30, 120

FORM_MEDIA_TYPE, CSV_MEDIA_TYPE = "multipart/form-data", "text/csv"
CSV_BODY = {CSV_MEDIA_TYPE: {"schema": {"type": "string"}, "example": CSV}}
_REPEATABLE_FIELDS = ("stars", "models", "without")


def build_body_spec(*contents: dict[str, Any]) -> dict[str, Any]:
    """Declare the media types that a route accepts besides JSON.

    Parameters
    ----------
    *contents : dict[str, Any]
        OpenAPI content objects, by media type.

    Returns
    -------
    dict[str, Any]
        The route's `openapi_extra`, which also determines how its body is decoded.
    """
    return {"requestBody": {"content": dict(item for spec in contents for item in spec.items())}}


def build_form_spec(*uploads: str) -> dict[str, Any]:
    """Describe a multipart form for `build_body_spec`.

    Parameters
    ----------
    *uploads : str
        The fields that take files.

    Returns
    -------
    dict[str, Any]
        An OpenAPI content object.
    """
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    return {
        FORM_MEDIA_TYPE: {"schema": {"type": "object", "properties": dict.fromkeys(uploads, files)}}
    }


def create_route_class(token: str | None, latency: Histogram) -> type[APIRoute]:
    """Create a route class with concurrency limits that no other route class shares.

    Its routes respond to an `InputError` with 422, and to an `InfrastructureError` with 503.

    Parameters
    ----------
    token : str | None
        The required bearer token, if any.
    latency : Histogram
        Records each POST request's duration in seconds, by target and status.

    Returns
    -------
    type[APIRoute]
        The `route_class` for a router.
    """
    small_limiter, large_limiter = (
        ConcurrencyLimiter(MAX_SMALL_REQUESTS),
        ConcurrencyLimiter(MAX_LARGE_REQUESTS),
    )

    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()
            media_types = (self.openapi_extra or {}).get("requestBody", {}).get("content", {})

            async def handle_request(request: Request) -> Response:
                if token and not is_valid_bearer(request.headers.get("authorization", ""), token):
                    challenge = {"WWW-Authenticate": "Bearer"}
                    raise HTTPException(401, "A valid bearer token is needed.", challenge)
                if request.method == "GET":
                    return await handle(request)
                start, status, request.state.target = time.perf_counter(), 500, self.name
                try:
                    decoded_request = _DecodedRequest(request, media_types)
                    with (large_limiter if request.state.is_large else small_limiter).acquire():
                        await decoded_request.load_body()
                        response = await handle(decoded_request)
                    status = response.status_code
                    return response
                except RequestValidationError as error:
                    raise HTTPException(
                        status := 422, format_validation_error(error.errors()[0])
                    ) from error
                except InputError as error:
                    raise HTTPException(status := 422, str(error)) from error
                except InfrastructureError as error:
                    raise HTTPException(status := 503, str(error)) from error
                except HTTPException as error:
                    status = error.status_code
                    raise
                except asyncio.CancelledError:
                    status = 499  # The client disconnected.
                    raise
                finally:
                    latency.labels(request.state.target, status).observe(
                        time.perf_counter() - start
                    )

            return handle_request

    return GuardedRoute


class _DecodedRequest(Request):
    """A size-limited request that presents a JSON, CSV or form body to FastAPI as JSON."""

    def __init__(self, request: Request, media_types: dict[str, Any]) -> None:
        super().__init__(request.scope, self._receive_limited)
        content_type = request.headers.get("content-type", "").lower()
        self.is_form = FORM_MEDIA_TYPE in media_types and content_type.startswith(FORM_MEDIA_TYPE)
        self.is_text = CSV_MEDIA_TYPE in media_types and content_type.startswith("text/")
        self.accepts_text, self.receive_message, self.size = (
            CSV_MEDIA_TYPE in media_types,
            request.receive,
            0,
        )
        self.limit = MAX_FORM_BYTES if self.is_form else MAX_BODY_BYTES
        length = request.headers.get("content-length", "")
        self._check_size(declared_size := int(length) if length.isdecimal() else self.limit)
        request.state.is_large = declared_size > MAX_SMALL_BODY_BYTES

    def _check_size(self, size: int) -> None:
        if size > self.limit:
            detail = f"A body may hold {self.limit:,} bytes."
            raise HTTPException(413, detail, {"Connection": "close"})

    async def _receive_limited(self) -> Message:
        message = await self.receive_message()
        self.size += len(message.get("body", b""))
        self._check_size(self.size)
        return message

    async def load_body(self) -> None:
        timeout = FORM_TIMEOUT_SECONDS if self.is_form else BODY_TIMEOUT_SECONDS
        try:
            async with asyncio.timeout(timeout):
                self.value = await (self._parse_form() if self.is_form else self._parse_body())
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"The body must arrive within {timeout} s.") from error
        self._headers = MutableHeaders(raw=[(b"content-type", b"application/json")]) | {
            "accept": self.headers.get("accept", "")
        }

    async def _parse_body(self) -> Any:
        body = await super().body()
        if self.is_text:
            return StarsFile(body)
        if not body.lstrip().startswith(b"{"):
            hint = (
                f" A stars file needs Content-Type: {CSV_MEDIA_TYPE}." if self.accepts_text else ""
            )
            raise InputError(f"The request is not a JSON object.{hint}")
        try:
            return from_json(body)
        except ValueError as error:
            raise InputError(f"The request: Invalid JSON: {error}.") from error

    async def _parse_form(self) -> dict[str, Any]:
        """Return the fields, with file contents under `files` and file names in their fields."""
        fields: dict[str, Any] = {}
        files = {}
        async with self.form(max_files=MAX_FILES) as form:
            for field, part in form.multi_items():
                if not isinstance(part, str):
                    if (name := part.filename or "") in files:
                        raise InputError(f"Two files are named {name}; rename one.")
                    files[name], part = await part.read(), name
                    if field == "files":
                        continue
                if field in _REPEATABLE_FIELDS:
                    fields.setdefault(field, []).append(part)
                elif field in fields or field == "files":
                    raise InputError(f"{field[:100]}: give it once, and files as uploads.")
                else:
                    fields[field] = part
        return fields | {"files": files}

    async def body(self) -> bytes:
        return b"{}"

    async def json(self) -> Any:
        return self.value
