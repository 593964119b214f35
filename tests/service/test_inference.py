"""`infer` and `compare` over HTTP, on a real `nsray serve`."""

import base64
import json
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import httpx
import pytest
from fastapi.testclient import TestClient

import nsray
from nsray.errors import StorageError
from nsray.service import inference_jobs, worker
from nsray.service.api import create_api
from nsray.service.batching import JobProgress
from nsray.service.examples import STARS
from nsray.service.schema import InferRequest

CASES = Path(__file__).parents[1] / "cases"
SAMPLES = CASES / "samples_two_modes.csv"
NDJSON_HEADERS = {"Accept": "application/x-ndjson"}
ROWS = [
    {"name": "A", "mass": 1.4, "mass_error": 0.05, "radius": 12.1, "radius_error": 0.5},
    {"name": "B", "mass": 2.01, "mass_error_low": 0.04, "mass_error_high": 0.05},
]
CSV = "name,mass,radius\nA,1.4 ± 0.05,12.1 ± 0.5\nB,2.01 +0.05 -0.04,\n"
SLOW_REQUEST = {"stars": ["data-2025", *STARS[:7]], "prior": "all"}


def encode_files(**files):
    return {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}


def test_infer_matches_command(service, command, tmp_path):
    (tmp_path / "stars.csv").write_text(CSV)
    run = command("infer", tmp_path / "stars.csv", "--prior=nodes", "--seed=3", "--json")
    response = service.post("/v1/infer", json={"stars": ROWS, "prior": "nodes", "seed": 3})
    assert response.json() == json.loads(run.stdout)


def test_compare_with_uploads_matches_python(service, tmp_path):
    table = CASES / "rest_mass_table.txt"
    (tmp_path / "stars.csv").write_text(f"name,samples\nX,{SAMPLES}\n")
    settings = nsray.Inference(hypothesis="smooth")
    observations = nsray.read_observations("nicer", tmp_path / "stars.csv", without="J0030")
    expected = nsray.compare(observations, ["FSU2R", table], 0, settings).summary()
    uploads = [("stars", tmp_path / "stars.csv"), ("files", SAMPLES), ("models", table)]
    response = service.post(
        "/v1/compare",
        data={"stars": "nicer", "models": "FSU2R", "without": "J0030", "hypothesis": "smooth"},
        files=[(field, (path.name, path.read_bytes())) for field, path in uploads],
    )
    assert response.json() == expected


def test_progress_is_streamed_before_result(service):
    body = {"stars": ROWS, "hypothesis": "smooth"}
    *progress, last = map(
        json.loads, service.post("/v1/infer", json=body, headers=NDJSON_HEADERS).iter_lines()
    )
    assert progress and all(0 <= line["done"] <= 1 and line["stage"] for line in progress)
    assert last["status"] == 200 and last["answer"]["radius_1_4"]["median"] == pytest.approx(
        12, abs=0.4
    )


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("infer", {"stars": [str(CASES / "precise_30.csv")]}, "neither an upload nor shipped"),
        ("infer", {"stars": ["tests/cases/precise_30.csv"]}, "neither an upload nor shipped"),
        ("infer", {"stars": [{"samples": str(SAMPLES)}]}, "no file named samples_two_modes.csv"),
        (
            "infer",
            {"stars": ["s.csv"], "files": encode_files(**{"s.csv": f"samples\n../../..{SAMPLES}"})},
            "s.csv: line 2: no file named samples_two_modes.csv was sent",
        ),
        ("infer", {"stars": ROWS, "files": encode_files(**{"../x": ""})}, "not a plain file name"),
        ("infer", {"stars": ROWS, "files": encode_files(spare="")}, "Nothing refers to spare"),
        ("infer", {"stars": ROWS, "prior": "configs/inference.yaml"}, "prior: Input should be"),
        ("infer", {"stars": ROWS, "evidence": {"chiral": str(SAMPLES)}}, "evidence: Extra"),
        ("infer", {"stars": [ROWS[0] | {"mass": "heavy"}]}, "Star 1, mass: Input should be"),
        ("infer", {"stars": [ROWS[0] | {"radius": 1200.0}]}, "A: a radius of 1200"),
        ("infer", {"stars": [ROWS[0], ROWS[0]]}, "listed twice"),
        ("compare", {"stars": ROWS, "models": [str(CASES)]}, "No mean-field set is named"),
    ],
)
def test_paths_and_invalid_input_give_422(service, route, body, message):
    response = service.post(f"/v1/{route}", json=body)
    assert response.status_code == 422
    assert message in response.json()["detail"] and "/upload/" not in response.text


def test_a_stars_file_may_be_the_whole_body(service):
    text = {"content": CSV.replace("12.1", "wide"), "headers": {"Content-Type": "text/csv"}}
    assert "line 2: column 'radius' holds" in service.post("/v1/infer", **text).json()["detail"]


def test_an_upload_may_be_larger_than_a_json_body(service):
    padded = SAMPLES.read_bytes() + (b"#" * 9999 + b"\n") * 1200
    (fitted,) = service.post("/v1/page/drop", files={"files": ("a.csv", padded)}).json()["fitted"]
    assert fitted["about"].endswith("498 effective samples")


def test_two_paths_never_share_one_upload(service):
    rows = [{"name": name, "samples": f"{name}/run.csv"} for name in "ab"]
    body = {"stars": rows, "files": encode_files(**{"run.csv": SAMPLES.read_text()})}
    assert "would be one upload" in service.post("/v1/infer", json=body).json()["detail"]


def test_full_queue_gives_429_and_disconnect_cancels_jobs(service, wait_until):
    (replica,) = service.find_processes(":inference")

    def is_busy():
        before = sum(replica.cpu_times()[:2])
        time.sleep(0.5)
        return sum(replica.cpu_times()[:2]) - before > 0.04

    def generate_delayed_body():
        time.sleep(0.2)
        yield body

    # A client without progress receives nothing, so only the proxy sees it disconnect.
    length = {"Content-Length": str(len(body := json.dumps(SLOW_REQUEST).encode()))}
    with pytest.raises(httpx.ReadTimeout):
        service.post("/v1/infer", content=generate_delayed_body(), headers=length, timeout=1)
    wait_until(lambda: not is_busy(), 8)
    with ExitStack() as clients:
        for _ in range(worker.MAX_RUNNING_JOBS + worker.MAX_QUEUED_JOBS):
            stream = service.stream("POST", "/v1/infer", json=SLOW_REQUEST, headers=NDJSON_HEADERS)
            assert clients.enter_context(stream).status_code == 200
        rejected = service.post("/v1/infer", json=SLOW_REQUEST)
        assert (rejected.status_code, rejected.headers["Retry-After"]) == (429, "1")
        assert service.post("/v1/solve", json={"name": "FSU2R"}).is_success
        assert service.post("/v1/page/preview", json={}).json()["exact"]
        wait_until(is_busy, 10)
    wait_until(lambda: not is_busy(), 15)  # To finish would take minutes.


@pytest.mark.parametrize(("error_type", "status"), [(nsray.InputError, 422), (StorageError, 503)])
def test_error_type_determines_http_status(monkeypatch, error_type, status):
    def raise_error(*_):
        raise error_type("the cause")

    monkeypatch.setattr("nsray.service.scoring.solve_request", raise_error)
    monkeypatch.setattr(inference_jobs, "run_inference", raise_error)
    monkeypatch.setattr(worker, "PageJobs", Mock)
    models = {"sound-speed": nsray.load_model("sound-speed")}
    client = TestClient(create_api(models, None, worker.Worker().run), "http://localhost")
    for route, body in (("solve", {"name": "FSU2R"}), ("infer", {"stars": ROWS})):
        response = client.post(f"/v1/{route}", json=body)
        assert (response.status_code, response.json()) == (status, {"detail": "the cause"})


def test_job_times_out():
    (progress := JobProgress(timeout=0.2)).start()
    with pytest.raises(TimeoutError, match=r"budget of 0\.2 s"):
        inference_jobs.run_inference(InferRequest(**SLOW_REQUEST), progress)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "site.example"}, 403),
        ({"Host": "127.0.0.1.site.example", "Origin": "http://127.0.0.1.site.example"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://site.example"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Host": "localhost:8000", "Origin": "null"}, 403),
    ],
)
def test_foreign_host_or_origin_gives_403_without_token(headers, status):
    models = {"sound-speed": nsray.load_model("sound-speed")}
    without_token, with_token = (
        TestClient(create_api(models, token, None)) for token in (None, "secret")
    )
    assert without_token.get("/v1/models", headers=headers).status_code == status
    assert with_token.get(
        "/v1/models", headers=headers | {"Authorization": "Bearer secret"}
    ).is_success
