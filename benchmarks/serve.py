"""`nsray serve` on a flow at 32 clients, beside a default Serve deployment of stock nflows.

The clients run on the same machine. Each server is alone while it is timed.
"""

import asyncio
import json
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import aiohttp
import httpx
import numpy as np
import psutil

from benchmarks.commands import build_eos_table
from nsray.cluster.runtime import connect
from nsray.service.examples import STARS

CLIENTS, SECONDS, BULK_SETS = 32, 8, 2000
CONTENTION_SECONDS = 4
FLOW = "flow-set1-n15"


class StockFlow:
    def __init__(self) -> None:
        import torch

        from nsray.models.flow.network import StarFlow
        from nsray.models.flow.recipe import FlowShape

        self.torch = torch
        self.flow = StarFlow(FlowShape(), torch.tensor([1.5, 12.0] * 15), torch.ones(30)).eval()

    async def __call__(self, request: Any) -> dict[str, float]:
        stars = sorted((star["mass"], star["radius"]) for star in (await request.json())["stars"])
        with self.torch.no_grad():
            return {"score": -self.flow.log_prob(self.torch.tensor([stars]).flatten(1)).item()}


def measure_load(url: str, body: Any, clients: int, seconds: float = SECONDS) -> dict[str, float]:
    data, times = json.dumps(body).encode(), []

    async def run_client(session: aiohttp.ClientSession, end: float) -> None:
        while (start := time.perf_counter()) < end or not times:
            async with session.post(url, data=data, raise_for_status=True) as response:
                await response.read()
            times.append(time.perf_counter() - start)

    async def run_clients(end: float) -> None:
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(run_client(session, end) for _ in range(clients)))

    start = time.perf_counter()
    asyncio.run(run_clients(start + seconds))
    p50, p99 = 1e3 * np.quantile(times, [0.5, 0.99])
    return {"per_second": len(times) / (time.perf_counter() - start), "p50_ms": p50, "p99_ms": p99}


@contextmanager
def run_background_inferences(url: str, count: int) -> Iterator[None]:
    """Keep so many inferences running, by asking for more than they finish in the time."""
    body = {"stars": ["data-2025", *STARS[:7]], "prior": "all"}
    headers = {"Accept": "application/x-ndjson"}
    with httpx.Client(headers=headers, timeout=60, trust_env=False) as client, ExitStack() as stack:
        streams = [
            stack.enter_context(client.stream("POST", f"{url}/infer", json=body)).iter_lines()
            for _ in range(count)
        ]
        for lines in streams:
            next(line for line in lines if "Sampling" in line)
        yield
        for lines in streams:  # Neither ended while the others were timed.
            assert all('"stage"' in next(lines) for _ in range(5 * CONTENTION_SECONDS))


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def run_service() -> Iterator[tuple[str, psutil.Process]]:
    port = find_free_port()
    line = [sys.executable, "-m", "nsray", "serve", "--port", str(port)]
    process = psutil.Popen(line, stderr=-1, text=True)
    try:
        assert "Serving" in (first := process.stderr.readline()), first
        children = process.children(recursive=True)
        (replica,) = (
            child for child in children if "ServeReplica:default:nsray" in "".join(child.cmdline())
        )
        yield f"http://127.0.0.1:{port}/v1", replica
    finally:
        process.terminate()
        process.wait()


def run() -> dict[str, Any]:
    one, row, start = {"stars": STARS}, {}, time.perf_counter()
    with run_service() as (url, replica):
        row["start_seconds"] = time.perf_counter() - start
        row["first_request_ms"] = measure_load(f"{url}/models/{FLOW}/score", one, 1, 0)["p50_ms"]
        measure_load(f"{url}/models/{FLOW}/score", one, CLIENTS, 2)
        memory = replica.memory_info().rss
        routes = {
            name: (f"models/{name}/score", one) for name in (FLOW, "third-family", "sound-speed")
        }
        for name, (route, body) in (routes | {"solve": ("solve", {"name": "FSU2R"})}).items():
            row |= {
                f"{name}_{k}": v for k, v in measure_load(f"{url}/{route}", body, CLIENTS).items()
            }
            row[f"{name}_alone_p50_ms"] = measure_load(f"{url}/{route}", body, 1, 2)["p50_ms"]
        row["memory_growth_mb"] = (replica.memory_info().rss - memory) / 1e6
        typed = {"rows": [{key: str(value) for key, value in STARS[0].items()}]}
        row["page_preview_ms"] = measure_load(f"{url}/page/preview", typed, 1, 1)["p50_ms"]
        for clients in (1, CLIENTS):
            with run_background_inferences(url, 2):
                under_contention = measure_load(
                    f"{url}/models/{FLOW}/score", one, clients, CONTENTION_SECONDS
                )
            row[f"p99_ms_of_{clients}_clients_beside_two_inferences"] = under_contention["p99_ms"]
        for name, (route, _) in routes.items():
            bulk = measure_load(f"{url}/{route}", {"sets": [STARS] * BULK_SETS}, 1, 3)
            row[f"{name}_bulk_sets_per_second"] = BULK_SETS * bulk["per_second"]
        for rows in (2000, 20_000):
            columns = dict(
                zip(("energy_density", "pressure"), build_eos_table(rows).T.tolist(), strict=True)
            )
            row[f"solve_{rows}_rows_ms"] = measure_load(f"{url}/solve", columns, 1, 1)["p50_ms"]
    with connect():
        from ray import serve

        serve.start(http_options={"host": "127.0.0.1", "port": (port := find_free_port())})
        serve.run(serve.deployment(StockFlow).bind())
        measure_load(f"http://127.0.0.1:{port}", one, CLIENTS, 2)
        peer = measure_load(f"http://127.0.0.1:{port}", one, CLIENTS)
    ratio = row[f"{FLOW}_per_second"] / peer["per_second"]
    return {"peer": "default Serve, stock nflows", "ratio": ratio, **row} | {
        f"peer_{k}": v for k, v in peer.items()
    }
