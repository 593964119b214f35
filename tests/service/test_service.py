"""Scoring, solving, limits and recovery on a real `nsray serve`, called over HTTP."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from fastapi.testclient import TestClient

import nsray
from nsray.models.registry import list_shipped_models
from nsray.service import middleware
from nsray.service.api import create_api
from nsray.service.examples import CSV, STARS
from nsray.service.scoring import solve_request

TOKEN = {"Authorization": "Bearer secret"}
SCORE = "/v1/models/third-family/score"


def build_stars(rows):
    return nsray.Stars(**{field: [row[field] for row in rows] for field in rows[0]})


def build_modified_body(index, **change):
    return {"stars": [star | change if k == index else star for k, star in enumerate(STARS)]}


def send_incomplete_request(service, headers):
    """Open a request whose body is never completed."""
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=60)
    lines = (f"POST {SCORE} HTTP/1.1", "Host: localhost", "Authorization: Bearer secret", headers)
    connection.sendall("\r\n".join([*lines, "", "{"]).encode())
    return connection


@pytest.mark.parametrize("name", ["third-family", "flow-set1-n15", "sound-speed"])
def test_python_the_command_and_http_agree(service, command, tmp_path, name):
    (tmp_path / "stars.csv").write_text(CSV)
    expected, route = (
        nsray.load_model(name).score(build_stars(STARS)).as_json(),
        f"/v1/models/{name}/score",
    )
    assert service.post(route, json={"stars": STARS}).json() == expected
    assert service.post(route, content=CSV, headers={"Content-Type": "text/csv"}).json() == expected
    assert "needs Content-Type: text/csv" in service.post(route, content=CSV).json()["detail"]
    assert json.loads(command("score", name, tmp_path / "stars.csv", "--json").stdout) == expected


def test_averaging_of_asymmetric_errors_is_reported(service):
    rows = [f"{mass},0.05,12.2 +0.3 -0.1" for mass in (1.2, 1.5, 1.8)]
    text = {"content": "\n".join(["mass,mass_error,radius", *rows])}
    result = service.post(
        "/v1/models/third-family/score", **text, headers={"Content-Type": "text/csv"}
    )
    assert [note.endswith("0.05 M☉ and 0.2 km.") for note in result.json()["notes"]] == [True] * 3


def test_the_neural_posterior_takes_a_mass_alone_and_both_sides_of_an_error(service, tmp_path):
    (path := tmp_path / "stars.csv").write_text("mass,radius\n1.4 ± 0.1,12 +1 -0.5\n2 ± 0.04,")
    expected = nsray.load_model("posterior").score(nsray.read_observations(path)).as_json()
    star = {"mass": 1.4, "mass_error": 0.1, "radius": 12}
    rows = [
        star | {"radius_error_low": 0.5, "radius_error_high": 1},
        {"mass": 2, "mass_error": 0.04},
    ]
    route, text = "/v1/models/posterior/score", {"Content-Type": "text/csv"}
    assert service.post(route, json={"stars": rows}).json() == expected
    assert service.post(route, content=path.read_bytes(), headers=text).json() == expected


def test_a_merger_reaches_a_detector_that_takes_one():
    model = nsray.load_model(Path(__file__).parents[1] / "fixtures/format-2/models/detector")
    rows = [*STARS, {"chirp_mass": 1.19, "lambda_tilde": 300.0, "lambda_tilde_error": 100.0}]
    client = TestClient(create_api({"both": model}, None, None), "http://localhost")
    result = client.post("/v1/models/both/score", json={"stars": rows}).json()
    assert result == model.score(nsray.Stars.from_rows(rows)).as_json()
    assert "break_p_value" in result and result != model.score(build_stars(STARS)).as_json()


@pytest.mark.parametrize("count", [2, 500])
def test_each_set_gets_a_result(service, count):
    flat = [star | {"radius": 12.0} for star in STARS]
    result = service.post(SCORE, json={"sets": [STARS, flat] * count}).json()
    assert result["detected"] == [True, False] * count


def test_solve_matches_command_and_reads_no_path(service, command, tmp_path):
    expected = json.loads(command("solve", "FSU2R", "--mass", 1.4, "--json").stdout)
    assert service.post("/v1/solve", json={"name": "FSU2R", "masses": [1.4]}).json() == expected
    x = [0.001 * 1.02**k for k in range(500)]
    pressure = [6.494658 * value**2 for value in x]
    table = {
        "energy_density": [150 * a + p for a, p in zip(x, pressure, strict=True)],
        "pressure": pressure,
    }
    assert service.post("/v1/solve", json=table).json()["max_mass"] == pytest.approx(
        1.637, abs=0.003
    )
    (tmp_path / "stars.csv").write_text(CSV)
    assert service.post("/v1/solve", json={"name": str(tmp_path / "stars.csv")}).status_code == 422
    as_text = {"content": str(tmp_path / "stars.csv"), "headers": {"Content-Type": "text/csv"}}
    assert service.post(SCORE, **as_text).status_code == 422


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (build_modified_body(2, radius="big"), "Star 3, radius: Input should be a valid number"),
        (
            build_modified_body(2, mass=float("nan")),
            "Star 3, mass: Input should be a finite number",
        ),
        (
            build_modified_body(4, radius_error=-1, name="X7"),
            "Star 5 (X7) has a radius_error of -1",
        ),
        (build_modified_body(0, radius_error=4), "third-family was trained on 0 to 3.5 km"),
        (build_modified_body(0, radios=1), "Star 1, radios"),
        ({"sets": [STARS[:1], [{"mass": 1}]]}, "Star 1 of set 2 has a radius of nan"),
        ({"sets": [STARS, [{"mass": ""}]]}, "Star 1 of set 2, mass: Input should be"),
        ({"sets": [STARS, STARS[:5]]}, "Set 2 has 5 stars"),
        ({"stars": STARS[:2]}, "takes 3 to 100 stars"),
        ({}, "either `stars` or `sets`"),
    ],
)
def test_validation_error_names_star_and_field(service, body, message):
    response = service.post(SCORE, content=json.dumps(body))
    assert response.status_code == 422
    assert message in response.json()["detail"]


def test_v1_requires_token_and_lists_models(service):
    assert httpx.get(f"{service.url}/v1/models", trust_env=False).status_code == 401
    assert service.post(SCORE, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert len(service.get("/v1/models").json()["models"]) == len(list_shipped_models())
    assert service.post("/v1/models/other/score", json={"stars": STARS}).status_code == 404


def test_oversized_content_length_gives_413(service):
    with send_incomplete_request(
        service, f"Content-Length: {middleware.MAX_BODY_BYTES + 1}"
    ) as connection:
        assert b" 413 " in connection.recv(100)


def test_large_requests_get_429_without_starving_small_ones(service, wait_until):
    stalled = [
        send_incomplete_request(service, "Content-Length: 1000000")
        for _ in range(2 * middleware.MAX_LARGE_REQUESTS)
    ]
    try:
        large = {"sets": [STARS] * 100}
        wait_until(lambda: service.post(SCORE, json=large).status_code == 429, 20)
        assert service.post(SCORE, json=large).headers["Retry-After"] == "1"
        assert service.post(SCORE, json={"stars": STARS}).json()["detected"]
    finally:
        for connection in stalled:
            connection.close()
    wait_until(lambda: service.post(SCORE, json=large).is_success, 60)


def test_batched_requests_get_independent_results(service):
    bodies = [build_modified_body(0, radius=11 + k / 20 if k % 4 else -1) for k in range(40)]

    async def post_concurrently():
        async with httpx.AsyncClient(
            base_url=service.url, headers=TOKEN, trust_env=False
        ) as client:
            return await asyncio.gather(
                *(client.post(SCORE, json=body, timeout=60) for body in bodies)
            )

    model = nsray.load_model("third-family")
    for k, (body, response) in enumerate(
        zip(bodies, asyncio.run(post_concurrently()), strict=True)
    ):
        assert response.status_code == (200 if k % 4 else 422)
        if k % 4:
            assert response.json()["score"] == pytest.approx(
                model.score(build_stars(body["stars"])).score, rel=1e-4
            )


def test_the_documented_examples_work_and_are_counted(service):
    paths = service.get("/openapi.json").json()["paths"]
    for route in ("/v1/models/{name}/score", "/v1/solve", "/v1/infer", "/v1/compare"):
        post = paths[route]["post"]
        names = {
            parameter["name"]: parameter["schema"]["examples"][0]
            for parameter in post.get("parameters", [])
        }
        (example,) = post["requestBody"]["content"]["application/json"]["schema"]["examples"]
        quick = {"hypothesis": "smooth"} if "stars" in example and not names else {}
        assert service.post(route.format(**names), json=example | quick).is_success
    assert (
        'nsray_request_seconds_count{status="200",target="solve"}' in service.get("/metrics").text
    )


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(service, tmp_path):
    line = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
    line += ["--checks=not_a_server_error,status_code_conformance", "--max-examples=15", "--seed=0"]
    line += ["--phases=examples,fuzzing", "--request-timeout=150"]
    run = subprocess.run(
        [*line, "-H", "Authorization: Bearer secret"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout


def test_another_address_needs_a_token_and_a_busy_port_is_named(service, command):
    environment = {name: value for name, value in os.environ.items() if name != "NSRAY_TOKEN"}
    for options, message in ((["--host", "0.0.0.0"], "set NSRAY_TOKEN"), ([], "Cannot listen")):
        run = command("serve", "sound-speed", "--port", service.port, *options, env=environment)
        assert (run.returncode, message in run.stderr) == (2, True)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_killed_replica_restarts(service, wait_until, is_server_up):
    title = "ServeReplica:default:nsray"
    (first,) = service.find_processes(title)
    first.kill()
    first.wait(30)
    wait_until(lambda: is_server_up(f"{service.url}/healthz"))
    assert service.post(SCORE, json={"stars": STARS}).json()["detected"]
    assert first not in service.find_processes(title)


def test_ctrl_c_leaves_no_process(start_service, wait_until):
    with start_service("sound-speed", token="") as server:
        descendants = server.process.children(recursive=True)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
    assert len(descendants) > 5
    wait_until(lambda: not any(map(is_alive, descendants)), 30)


def test_crust_option_changes_radius():
    energy = np.geomspace(100, 2000, 60)
    table = {"energy_density": energy.tolist(), "pressure": (2e-4 * energy**2).tolist()}
    bodies = (table | {"crust": crust} for crust in (True, False))
    with_crust, without_crust = (solve_request(body)["stars"][0]["radius"] for body in bodies)
    assert with_crust > without_crust + 0.1
