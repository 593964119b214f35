"""Faults on a real Ray of two nodes."""

import json
import re
import subprocess

import psutil
import pytest
import ray

import nsray
from nsray.cluster import runtime
from nsray.cluster.tracking import open_mlflow_client
from nsray.cluster.workspace import connect_cluster

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("two_nodes")]

SHARDS = "datasets/*/*/*.parquet"


def read_files(directory, pattern):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.glob(pattern)}


@pytest.fixture(scope="module")
def config(tiny_config, write_config):
    """Slow enough in each stage to be caught in it."""
    study = tiny_config("speed")
    slow = {"prior": {"kind": "mean_field"}, "count": 600, "shard_size": 20}
    study["ensembles"]["mean-field"] = slow
    study["models"]["speed"]["training"]["epochs"] = 30
    return study


@pytest.fixture(scope="module")
def reference_output(two_nodes, config, write_config, command, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    run = command("run", write_config(config), "--out", out)
    assert run.returncode == 0, run.stderr
    return out


def test_simulation_survives_node_failure(
    two_nodes, config, write_config, reference_output, start_command, wait_until, tmp_path
):
    driver = start_command("run", write_config(config | {"models": {}}), "--out", tmp_path)
    wait_until(lambda: len(list(tmp_path.glob("datasets/mean-field-*/curves/*.parquet"))) > 3)
    two_nodes.remove_node(next(iter(two_nodes.worker_nodes)), allow_graceful=False)
    try:
        assert not list(tmp_path.glob("datasets/rough-*"))
        assert driver.wait(240) == 0, driver.stderr.read()
    finally:
        two_nodes.add_node(num_cpus=1)
    assert read_files(tmp_path, SHARDS) == read_files(reference_output, SHARDS)


def test_startup_tolerates_dead_node(two_nodes, tmp_path):
    with runtime.connect():
        two_nodes.remove_node(two_nodes.add_node(num_cpus=1), allow_graceful=False)
        assert sum(node["Alive"] for node in ray.nodes()) > 2
        with connect_cluster(str(tmp_path)):
            assert ray.get(ray.remote(lambda: "works").remote()) == "works"


def test_study_resumes_after_driver_and_worker_kills(
    config, write_config, reference_output, start_command, wait_until, command, tmp_path
):
    arguments = ("run", write_config(config), "--out", tmp_path)

    def count_epochs():
        files = list(tmp_path.glob("checkpoints/*/history.json"))
        return len(json.loads(files[0].read_text())) if files else 0

    def read_worker_starts():
        log = (tmp_path / "nsray.log").read_text()
        return dict(re.findall(r"pid=(\d+).*Worker 0 starts after epoch (\d+)", log))

    def wait_while_running(condition):
        wait_until(lambda: driver.poll() is not None or condition())
        assert driver.poll() is None, driver.stderr.read()

    def restart_driver():
        driver.kill()
        driver.wait()
        return start_command(*arguments)

    driver = start_command(*arguments)
    wait_while_running(lambda: len(list(tmp_path.glob(SHARDS))) > 15)

    driver = restart_driver()
    wait_while_running(lambda: "simulate" in driver.stderr.readline())
    second = command(*arguments)
    assert (second.returncode, "Another run is using" in second.stderr) == (2, True)
    wait_while_running(lambda: count_epochs() >= 3 and read_worker_starts())
    psutil.Process(int(next(iter(read_worker_starts())))).kill()
    wait_while_running(lambda: len(read_worker_starts()) == 2)
    assert int(list(read_worker_starts().values())[1]) >= 2, "it resumed from its checkpoint"

    driver = restart_driver()
    wait_while_running(lambda: "evaluate" in driver.stderr.readline())
    driver = restart_driver()
    wait_while_running(lambda: "report" in driver.stderr.readline())

    driver = restart_driver()
    assert driver.wait(240) == 0, driver.stderr.read()
    for pattern in (SHARDS, "models/*/*.npz", "report/metrics.json"):
        assert read_files(tmp_path, pattern) == read_files(reference_output, pattern)
    with open_mlflow_client(f"sqlite:///{tmp_path}/mlflow.db") as client:
        (run,) = client.search_runs(["1"])
        steps = [metric.step for metric in client.get_metric_history(run.info.run_id, "train_loss")]
    assert (run.info.status, steps) == ("FINISHED", list(range(1, 31)))


def test_full_disk_is_reported_and_corrupts_nothing(tiny_config, write_config, command, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        study = tiny_config("speed") | {"models": {}}
        assert command("run", write_config(study), "--out", tmp_path).returncode == 0
        before = read_files(tmp_path, SHARDS) | read_files(tmp_path, "report/*")
        study["mocks"]["rough"]["sets"] = 400
        run = command("run", write_config(study), "--out", tmp_path)
        assert run.returncode == 1
        assert re.fullmatch("Error: .*No space left on device.*", run.stderr.splitlines()[-1])
        assert before == {name: (tmp_path / name).read_bytes() for name in before}
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_two_workers_match_single_worker_loss(tiny_config, write_config, command, tmp_path):
    losses = []
    for workers in (1, 2):
        config = write_config(tiny_config() | {"resources": {"workers": workers}})
        run = command("run", config, "--out", tmp_path)
        assert run.returncode == 0, run.stderr
        cards = (nsray.load_model(tmp_path / "models" / name).card for name in ("flow", "speed"))
        losses.append([card.history[-1]["validation_loss"] for card in cards])
    assert losses[0] != losses[1]
    assert losses[1][0] == pytest.approx(losses[0][0], abs=0.2)
    assert losses[1][1] == pytest.approx(losses[0][1], rel=0.03)


@pytest.mark.parametrize("location", ["out", "store"])
def test_unshared_location_is_rejected(tiny_config, write_config, command, tmp_path, location):
    private = "/proc/self/cwd"  # This path resolves to a different directory in each process.
    out = f"{private}/out" if location == "out" else tmp_path / "out"
    store = f"sqlite:///{private if location == 'store' else tmp_path}/store.db"
    run = command(
        "run", write_config(tiny_config() | {"tracking": store}), "--out", out, cwd=tmp_path
    )
    assert (run.returncode, "cannot reach" in run.stderr) == (2, True)
    assert not (tmp_path / "out/datasets").exists()


def test_gpu_request_fails_without_gpu(tiny_config, write_config, command, tmp_path):
    run = command(
        "run", write_config(tiny_config() | {"resources": {"gpu": True}}), "--out", tmp_path
    )
    assert (run.returncode, "1 GPU each: it has room for 0" in run.stderr) == (2, True)
    assert not (tmp_path / "datasets").exists()
