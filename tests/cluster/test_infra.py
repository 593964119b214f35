"""What can be checked of the cluster files without a cluster."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from nsray.cluster import runtime

ROOT = Path(__file__).parents[2]


def read_manifest(name):
    return (ROOT / "infra" / name).read_text()


def test_ray_service_embeds_valid_serve_config():
    from ray.serve.schema import ServeDeploySchema

    config = yaml.safe_load(read_manifest("serve.yaml"))
    assert (
        yaml.safe_load(yaml.safe_load(read_manifest("rayservice.yaml"))["spec"]["serveConfigV2"])
        == config
    )
    (application,) = ServeDeploySchema(**config).applications
    assert application.deployments[0].autoscaling_config["max_replicas"] > 1


@pytest.mark.parametrize(
    ("name", "key"), [("rayjob.yaml", "rayClusterSpec"), ("rayservice.yaml", "rayClusterConfig")]
)
def test_the_clusters_have_the_pinned_ray_and_both_worker_groups(name, key):
    cluster = yaml.safe_load(read_manifest(name))["spec"][key]
    assert f"\nray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    containers = [
        group["template"]["spec"]["containers"][0] for group in cluster["workerGroupSpecs"]
    ]
    assert ["nvidia.com/gpu" in entry["resources"]["limits"] for entry in containers] == [
        False,
        True,
    ]


def test_image_copies_existing_paths_and_disables_telemetry():
    dockerfile = read_manifest("Dockerfile")
    for line in re.findall(r"^COPY (.*) \S+$", dockerfile, re.MULTILINE):
        assert all((ROOT / source).exists() for source in line.split())
    for name, value in runtime.QUIET_ENVIRONMENT.items():
        assert f"{name}={value}" in dockerfile or name == "RAY_COLOR_PREFIX"


STUB_COMMANDS = {
    "scontrol": "echo first; echo second",
    # A step gets one CPU unless it asks, and only the second node has GPUs.
    "srun": """cpus=1
        while [[ $1 == --* ]]; do
          case $1 in
            --cpus-per-task=*) cpus=${1#*=} ;;
            --nodelist=second) export SLURM_GPUS_ON_NODE=2 ;;
          esac
          shift
        done
        STEP_CPUS=$cpus exec "$@" """,
    "ray": '[[ $1 == start ]] && echo "$STEP_CPUS $*" >>started; [[ -s started ]]',
    "python": """[[ $* == *ray.nodes* ]] && until [[ $(wc -l <started) == 2 ]]; do sleep 0.1; done
        echo "$RAY_ADDRESS $*" """,
    "sleep": "exec /bin/sleep 0.02",
}


def test_slurm_script_assigns_cpus_and_gpus_per_node(tmp_path):
    (programs := tmp_path / ".venv/bin").mkdir(parents=True)
    for name, script in STUB_COMMANDS.items():
        (programs / name).write_text(f"#!/bin/bash\n{script}\n")
        (programs / name).chmod(0o755)
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "both", "SLURM_CPUS_PER_TASK": "16"}
    printed = subprocess.check_output(
        ["bash", ROOT / "infra/study.slurm", "quick", "/shared/out"],
        cwd=tmp_path,
        env=job | {"PATH": os.defpath},
        text=True,
        timeout=60,
    )
    head, worker = (tmp_path / "started").read_text().splitlines()
    assert head.startswith("16 start --num-gpus=0 --block --num-cpus=16 --head --port=20007")
    assert worker == "16 start --num-gpus=2 --block --num-cpus=16 --address=first:20007"
    assert printed.endswith("first:20007 -m jobs.study quick --out /shared/out\n")
    assert not list(tmp_path.glob(".ray-home*"))
