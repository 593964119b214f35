"""Jobs and the Serve config on a real `ray start --head`, with S3 and MLflow servers of our own."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

import nsray
from benchmarks.serve import find_free_port
from nsray.cluster import runtime
from nsray.cluster.tracking import open_mlflow_client
from nsray.io.stored import storage

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def head(run_server, wait_until, is_server_up):
    s3, dashboard = find_free_port(), find_free_port()
    variables = runtime.QUIET_ENVIRONMENT | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
    }
    ports = (f"--port={find_free_port()}", f"--dashboard-port={dashboard}")
    with (
        runtime.create_private_home() as home,
        runtime.override_environment(variables | {"HOME": home}),
        run_server("moto_server", "-H", "127.0.0.1", "-p", s3),
        run_server("ray", "start", "--head", "--block", "--num-cpus=2", *ports),
    ):
        wait_until(lambda: is_server_up(f"http://127.0.0.1:{s3}"))
        httpx.put(f"http://127.0.0.1:{s3}/bucket", trust_env=False).raise_for_status()
        wait_until(lambda: is_server_up(f"http://127.0.0.1:{dashboard}/api/gcs_healthz"))
        yield f"http://127.0.0.1:{dashboard}"


def submit_job(config, out, job="study"):
    """The README's line, on a small config."""
    (line,) = re.findall(r"^ray job submit .*", (ROOT / "README.md").read_text(), re.MULTILINE)
    *arguments, entry, _, option, _ = shlex.split(line, comments=True)
    arguments += [entry.replace("study", job), str(config), option, str(out)]
    return subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, timeout=600)


def test_a_job_writes_to_s3_and_an_mlflow_server(
    head, run_server, tiny_config, write_config, wait_until, is_server_up, tmp_path
):
    port = find_free_port()
    uri = f"http://127.0.0.1:{port}"
    options = (
        f"--backend-store-uri=sqlite:///{tmp_path}/store.db",
        f"--artifacts-destination={tmp_path}",
    )
    with (
        runtime.override_environment({"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}),
        run_server("mlflow", "server", "--workers=1", f"--port={port}", *options),
    ):
        wait_until(lambda: is_server_up(f"{uri}/health"))
        job = submit_job(
            write_config(tiny_config("speed") | {"tracking": uri}), "s3://bucket/study"
        )
        assert job.returncode == 0, job.stdout + job.stderr
        with open_mlflow_client(uri) as client:
            assert client.get_model_version_by_alias("speed", "current").version == "1"
    estimate = nsray.load_model("s3://bucket/study/models/speed").score(nsray.read_stars("table1"))
    assert estimate.cs2.shape == (6,)
    assert b"The speed of sound" in storage.read_bytes("s3://bucket/study/report/index.html")


def test_job_rejects_relative_output_directory(head, tiny_config, write_config):
    config = tiny_config("speed") | {"sweep": {"space": {"training.seed": [0]}}}
    job = submit_job(write_config(config), "runs/lost", "sweep")
    assert job.returncode != 0
    assert "--out must be absolute" in job.stdout + job.stderr


def test_the_serve_config_runs_only_with_a_token(head, write_config, wait_until, is_server_up):
    config, port = yaml.safe_load((ROOT / "infra/serve.yaml").read_text()), find_free_port()
    assert config["http_options"]["host"] == "0.0.0.0"
    config["http_options"]["port"] = port
    (application,) = config["applications"]
    application["args"] = {"models": ["sound-speed"]}

    def serve(*arguments):
        return subprocess.run(
            ["serve", *map(str, arguments), "-a", head], capture_output=True, text=True
        )

    assert serve("deploy", write_config(config)).returncode == 0
    wait_until(lambda: "NSRAY_TOKEN" in serve("status").stdout)
    application["runtime_env"] = {"env_vars": {"NSRAY_TOKEN": "secret"}}
    assert serve("deploy", write_config(config)).returncode == 0
    wait_until(lambda: is_server_up(f"http://127.0.0.1:{port}/healthz"))
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        assert client.get("/v1/models").status_code == 401
        assert client.get("/v1/models", headers={"Authorization": "Bearer secret"}).is_success
