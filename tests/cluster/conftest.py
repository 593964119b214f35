import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import yaml

TINY = Path(__file__).with_name("tiny.yaml")


@pytest.fixture(scope="session")
def tiny_config():
    """The tiny study as a dictionary: complete, or reduced to one of its models."""

    def build_config(model=None):
        study = yaml.safe_load(TINY.read_text())
        if model:
            recipe = study["models"][model]
            mocks = study["mocks"][recipe["data"]]
            study["ensembles"] = {mocks["ensemble"]: study["ensembles"][mocks["ensemble"]]}
            study |= {"mocks": {recipe["data"]: mocks}, "models": {model: recipe}}
        return study

    return build_config


@pytest.fixture(scope="session")
def write_config(tmp_path_factory):
    def save(config):
        path = tmp_path_factory.mktemp("config") / "config.yaml"
        path.write_text(yaml.safe_dump(config, sort_keys=False))
        return path

    return save


@pytest.fixture
def start_command():
    """Start `nsray ARGUMENTS...` in the background; it ends with the test."""
    processes = []

    def run(*arguments):
        command_line = [sys.executable, "-m", "nsray", *map(str, arguments)]
        processes.append(subprocess.Popen(command_line, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield run
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def run_server():
    """Run a program of this environment in a `with` block, then terminate its process tree."""

    @contextmanager
    def run_process(*command_line):
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        streams = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        process = psutil.Popen(list(map(str, command_line)), env=os.environ | path, **streams)
        try:
            yield
        finally:
            process_tree = [process, *process.children(recursive=True)]
            process.terminate()
            for survivor in psutil.wait_procs(process_tree, timeout=15)[1]:
                survivor.kill()

    return run_process


@pytest.fixture(scope="module")
def two_nodes():
    """A real Ray of two one-core nodes, which commands join through `RAY_ADDRESS`."""
    from ray.cluster_utils import Cluster

    from nsray.cluster import runtime

    with (
        runtime.create_private_home() as home,
        runtime.override_environment(runtime.QUIET_ENVIRONMENT | {"HOME": home}),
    ):
        cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        try:
            cluster.add_node(num_cpus=1)
            with runtime.override_environment({"RAY_ADDRESS": cluster.address}):
                yield cluster
        finally:
            cluster.shutdown()
