"""These fail when Ray changes a private API that nsray uses.

test_autoscaling.py checks the autoscaler's answers on a cluster that has one.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import nsray
from nsray.cluster import ray_internals

PRIVATE_IMPORT = re.compile(
    r"\bray(\.\w+)*\.(_[a-z]|v2\b|experimental|core\b)|^\s*from ray\S* import .*\b_[a-z]", re.M
)
SCRIPT = """
import ray  # Before nsray sets any variable
from ray import serve
from nsray.cluster import ray_internals, runtime

with runtime.connect(cpus=1):
    assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
    assert ray_internals.has_autoscaler_v2() is False
    assert ray_internals.is_placement_group_infeasible("00") is False
    serve.start(proxy_location="Disabled", http_options={"host": "127.0.0.2"})
    assert ray_internals.get_serve_host() == "127.0.0.2"
"""


def test_only_one_module_imports_private_ray_apis():
    paths = Path(nsray.__file__).parent.rglob("*.py")
    importers = [path for path in paths if PRIVATE_IMPORT.search(path.read_text(encoding="utf-8"))]
    assert importers == [Path(ray_internals.__file__)]


def test_the_loopback_flag_overrides_the_external_address(monkeypatch):
    import ray
    from ray._private import ray_constants, services, worker

    monkeypatch.setattr(worker, "_global_node", None)
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda _: "external")
    assert ray.util.get_node_ip_address() == "external"
    ray_internals.restrict_ray_to_loopback()
    assert ray.util.get_node_ip_address() == "127.0.0.1"


def test_the_trainer_is_the_base_class_of_the_public_ones():
    from ray.train.backend import BackendConfig
    from ray.train.torch import TorchTrainer

    trainer = ray_internals.create_trainer(lambda: None, backend_config=BackendConfig())
    assert TorchTrainer.__bases__ == (type(trainer),)
    assert type(trainer.backend_config) is BackendConfig


@pytest.mark.slow
def test_private_queries_work_on_running_ray():
    variables = os.environ | {"RAY_ADDRESS": "local"}
    run = subprocess.run([sys.executable, "-c", SCRIPT], env=variables, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
