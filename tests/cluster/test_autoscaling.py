"""Ray's real autoscaler, starting fake nodes on this machine in the groups of infra/rayjob.yaml.

Ray only counts a fake node's GPU. Where a test needs a framework to accept it, the trial product
is left out, and TensorFlow then computes on the CPU.
"""

from collections import Counter
from pathlib import Path

import pytest
import ray
import yaml
from ray.autoscaler._private.fake_multi_node import node_provider as fake
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from benchmarks.serve import find_free_port
from nsray import InputError
from nsray.cluster import capacity, runtime
from nsray.cluster.config import Resources, Study
from nsray.cluster.stages.study import run_study
from nsray.cluster.stages.sweep import run_sweep
from nsray.cluster.sweep_config import Sweep
from nsray.errors import ClusterError
from nsray.models.training.devices import GPU_PROBES

pytestmark = pytest.mark.slow

JOB = yaml.safe_load((Path(__file__).parents[2] / "infra/rayjob.yaml").read_text())
SPEC = JOB["spec"]["rayClusterSpec"]
STEPS = (
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
)


def build_node_type(group):
    """Cut down to one CPU a node, and two nodes."""
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    return {
        "resources": {
            "CPU": 1,
            "GPU": int(limits.get("nvidia.com/gpu", 0)),
            "object_store_memory": 10**8,
        },
        "min_workers": group["minReplicas"],
        "max_workers": min(group["maxReplicas"], 2),
        "node_config": {},
    }


def build_autoscaler_config(address):
    types = {group["groupName"]: build_node_type(group) for group in SPEC["workerGroupSpecs"]}
    types[fake.FAKE_HEAD_NODE_TYPE] = {"resources": {}, "max_workers": 0, "node_config": {}}
    return {
        "cluster_name": "nsray",
        "max_workers": 4,
        "idle_timeout_minutes": 0.1,
        "available_node_types": types,
        "head_node_type": fake.FAKE_HEAD_NODE_TYPE,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{step}_commands": [] for step in STEPS},
        "provider": {
            "type": "external",
            "module": f"{fake.__name__}.FakeMultiNodeProvider",
            "gcs_address": address,
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
    }


def get_node_groups():
    states = get_cluster_resource_state(internal_kv_get_gcs_client()).node_states
    return {state.node_id.hex(): state.ray_node_type_name for state in states}


@pytest.fixture(scope="module")
def autoscaler(run_server, write_config, wait_until):
    address = f"127.0.0.1:{(port := find_free_port())}"
    variables = (
        "RAY_FAKE_CLUSTER=1",
        f"RAY_enable_autoscaler_v2={int(SPEC['autoscalerOptions']['version'] == 'v2')}",
        f"RAY_CLOUD_INSTANCE_ID={fake.FAKE_HEAD_NODE_ID}",
        f"RAY_OVERRIDE_NODE_ID_FOR_TESTING={fake.FAKE_HEAD_NODE_ID}",
        "AUTOSCALER_UPDATE_INTERVAL_S=1",
    )
    options = (
        f"--port={port}",
        f"--num-cpus={SPEC['headGroupSpec']['rayStartParams']['num-cpus']}",
        f"--autoscaling-config={write_config(build_autoscaler_config(address))}",
        "--include-dashboard=false",
    )
    with (
        runtime.create_private_home() as home,
        runtime.override_environment(
            runtime.QUIET_ENVIRONMENT | {"HOME": home, "RAY_ADDRESS": address}
        ),
        run_server("env", *variables, "ray", "start", "--head", "--block", *options),
    ):
        wait_until(Path(home, "ray/ray_current_cluster").exists)
        with runtime.connect():
            yield


@pytest.fixture
def count_added_nodes(autoscaler, wait_until):
    """The nodes of each group that have been added since the cluster was at its smallest."""
    wait_until(
        lambda: (
            (capacity.count_worker_slots({"CPU": 1}), capacity.count_worker_slots({"GPU": 1}))
            == (1, 0)
        )
    )
    before = get_node_groups()
    return lambda: Counter(group for node, group in get_node_groups().items() if node not in before)


@pytest.fixture
def accepted_gpu(monkeypatch):
    monkeypatch.setitem(GPU_PROBES, "tensorflow", lambda: None)


def list_actor_node_groups(actor_class):
    """The group of each node that has held such an actor."""
    actors = ray._private.state.actors().values()
    node_ids = {
        entry["Address"]["NodeID"] for entry in actors if actor_class in entry["ActorClassName"]
    }
    return [get_node_groups()[node] for node in node_ids if node in get_node_groups()]


@pytest.mark.parametrize(
    ("resources", "request_"),
    [
        ({"gpu": True, "workers": 3}, "3 worker(s) with 1 CPU and 1 GPU each"),
        ({"cpus_per_worker": 64}, "1 worker(s) with 64 CPU each"),
    ],
)
def test_infeasible_request_is_rejected(count_added_nodes, resources, request_):
    with pytest.raises(InputError, match="its autoscaler has no such nodes") as error:
        capacity.choose_workers(Resources(**resources), ["torch"])
    assert request_ in str(error.value)
    assert not count_added_nodes()


def test_node_timeout_raises_cluster_error(count_added_nodes, monkeypatch):
    monkeypatch.setattr(capacity, "NODE_TIMEOUT_MINUTES", 0)
    with pytest.raises(ClusterError, match="did not start in 0 minutes"):
        capacity.require_workers({"GPU": 1}, 1)


def test_unusable_gpu_is_rejected_or_falls_back_to_cpu(
    count_added_nodes, tiny_config, write_config, command, tmp_path, caplog
):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this machine has a real GPU")
    run = command(
        "run", write_config(tiny_config("flow") | {"resources": {"gpu": True}}), "--out", tmp_path
    )
    error = "Error: resources.gpu is true. torch cannot use the cluster's GPU: "
    assert (run.returncode, run.stderr.splitlines()[-1][: len(error)]) == (2, error)
    assert count_added_nodes() == {"gpu": 1}
    assert not (tmp_path / "datasets").exists()
    frameworks = ["torch", "tensorflow"]
    assert capacity.choose_workers(Resources(), frameworks) == {f: {"CPU": 1} for f in frameworks}
    assert "with tensorflow on CPUs. tensorflow cannot use the cluster's GPU: it" in caplog.text


def test_study_scales_up_and_trains_in_gpu_group(
    count_added_nodes, accepted_gpu, tiny_config, tmp_path
):
    metrics = run_study(Study(**tiny_config("speed")), tmp_path)
    assert metrics["speed"]["loss_over_ignoring_the_stars"] < 0.95
    # So small a simulation can end before the autoscaler's next round. A forecast's tasks do not.
    assert count_added_nodes()["gpu"] >= 1
    assert list_actor_node_groups("RayTrainWorker") == ["gpu"]


def test_sweep_scales_up_gpu_group(count_added_nodes, accepted_gpu, tiny_config, tmp_path):
    search = {"space": {"network.width": {"low": 4, "high": 32}}, "trials": 2}
    assert len(run_sweep(Sweep(**tiny_config("speed"), sweep=search), tmp_path)) == 2
    assert count_added_nodes()["gpu"] >= 2
    assert set(list_actor_node_groups("ImplicitFunc")) == {"gpu"}


def test_forecast_scales_up_cluster(count_added_nodes, write_config, command, tmp_path):
    source = {"kind": "radius", "count": 2, "mass_error": 0.1, "radius_error": 1}
    campaign = write_config({"sources": [source | {"masses": {"low": 1.2, "high": 1.8}}]})
    options = ("--truth", "FSU2R", "--prior", "polytrope", "--repeats", 3, "--out", tmp_path)
    run = command("forecast", campaign, "--ray", *options)
    assert run.returncode == 0, run.stderr
    assert count_added_nodes()["cpu"] >= 1
