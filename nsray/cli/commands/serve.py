"""`nsray serve`: run the HTTP service on this machine."""

import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from nsray.cli.diagnostics import logger
from nsray.cli.long_runs import redirect_output, require_cluster_extra, require_serve_extra


def serve(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="Shipped names, folders or models:/ URIs. By default, all shipped."),
    ] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs NSRAY_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    replicas: Annotated[int, typer.Option(min=1, max=256, help="Each uses one core.")] = 1,
) -> None:
    """Serve inference, the models and a web page over HTTP, until Ctrl-C."""
    if any(source.startswith("models:/") for source in models or []):
        require_cluster_extra()
    require_serve_extra()
    log_path = Path(tempfile.mkdtemp(prefix="nsray-"), "nsray.log")
    with suppress(KeyboardInterrupt), redirect_output(log_path):
        from nsray.service.local import run_service

        with run_service(models or [], host, port, replicas) as names:
            address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            logger.info("Serving %s\nPage: %s/", ", ".join(names), address)
            logger.info("Docs: %s/docs\nLog: %s", address, log_path)
            while True:
                signal.pause()
