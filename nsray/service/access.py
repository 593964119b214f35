"""Model loading and access control."""

import ipaddress
import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nsray.cluster.tracking import load_registered_model
from nsray.errors import InputError
from nsray.models.base import Model
from nsray.models.registry import list_shipped_models, load_model


def load_models(sources: Sequence[str]) -> dict[str, Model]:
    """Load the models to serve.

    Parameters
    ----------
    sources : Sequence[str]
        Shipped names, directories or ``models:/`` URIs. If empty, all shipped models.

    Returns
    -------
    dict[str, Model]
        The models, by the names on their cards.

    Raises
    ------
    InputError
        If a model cannot be loaded, or two have the same name.
    """
    models: dict[str, Model] = {}
    for source in sources or list_shipped_models()[::-1]:
        model = (
            load_registered_model(source) if source.startswith("models:/") else load_model(source)
        )
        if models.setdefault(model.card.name, model) is not model:
            raise InputError(f"Two of the models are named {model.card.name}.")
    return models


def get_token(host: str | None) -> str | None:
    """Read the bearer token from `NSRAY_TOKEN`.

    Parameters
    ----------
    host : str | None
        The address that the service listens on.

    Returns
    -------
    str | None
        The token, or None if it is unset.

    Raises
    ------
    InputError
        If it is unset and `host` is not a loopback address.
    """
    token = os.environ.get("NSRAY_TOKEN", "").strip()
    if not (token or _is_loopback(host or "")):
        raise InputError(f"Other machines can reach {host}, so set NSRAY_TOKEN to a secret first.")
    return token or None


def is_valid_bearer(authorization: str, token: str) -> bool:
    """Check a bearer token, with a constant-time comparison.

    Parameters
    ----------
    authorization : str
        The request's Authorization header.
    token : str
        The expected token.

    Returns
    -------
    bool
        Whether the header has the Bearer scheme and that token.
    """
    scheme, _, credentials = authorization.partition(" ")
    is_match = secrets.compare_digest(credentials.strip().encode(), token.encode())
    return is_match and scheme.lower() == "bearer"


@dataclass
class LocalOriginMiddleware:
    """Respond with 403 unless Host is loopback and Origin, if present, matches it.

    This blocks cross-site requests and DNS rebinding when there is no token.

    Parameters
    ----------
    app : ASGIApp
        The wrapped application.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        host = headers.get("host", "localhost").lower()
        allowed_origins = f"http://{host}", f"https://{host}"
        is_local = _is_loopback(re.sub(r":\d+$", "", host).strip("[]"))
        if is_local and headers.get("origin", allowed_origins[0]).lower() in allowed_origins:
            return await self.app(scope, receive, send)
        detail = "Without NSRAY_TOKEN, the service answers only as localhost, and no other site."
        return await JSONResponse({"detail": detail}, 403)(scope, receive, send)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
