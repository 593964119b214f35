import os
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from benchmarks.serve import find_free_port


def find_processes(parent, text):
    """Return the descendants whose command line contains `text`, ignoring any that exit."""
    matches = []
    for process in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if text in " ".join(process.cmdline()):
                matches.append(process)
    return matches


@pytest.fixture(scope="session")
def start_service(wait_until, is_server_up):
    """Return a context manager that runs a real `nsray serve`."""

    @contextmanager
    def serve(*models, token):
        port = find_free_port()
        line = [sys.executable, "-m", "nsray", "serve", *models, "--port", str(port)]
        process = psutil.Popen(
            line, cwd=Path(__file__).parents[2], env=os.environ | {"NSRAY_TOKEN": token}
        )
        url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
        options = {"headers": headers if token else {}, "timeout": 180, "trust_env": False}
        try:
            wait_until(lambda: process.poll() is not None or is_server_up(f"{url}/healthz"))
            with httpx.Client(base_url=url, **options) as client:
                calls = {"get": client.get, "post": client.post, "stream": client.stream}
                calls["find_processes"] = partial(find_processes, process)
                yield SimpleNamespace(process=process, port=port, url=url, **calls)
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait(60)

    return serve


@pytest.fixture(scope="session")
def service(start_service):
    """A shared server with a token. A test must leave it running and healthy."""
    with start_service(token="secret") as server:
        yield server
