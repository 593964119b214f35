#!/bin/bash
# From a clone on a shared disk, after `make install`:
#   sbatch infra/study.slurm third_family /shared/third-family
# For GPUs, add an option such as --gpus-per-node=1 to sbatch.
#SBATCH --job-name=nsray
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
set -euo pipefail

config=${1:?a config} out=${2:?an output folder that every node sees}
export PATH=$PWD/.venv/bin:$PATH
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
export RAY_PROMETHEUS_HOST=DISABLED RAY_GRAFANA_HOST=DISABLED RAY_TRAIN_HEALTH_CHECK_INTERVAL_S=0.2
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN

# Without this file in its home, Ray asks cloud metadata addresses where it runs.
home=$(mktemp -d "$PWD/.ray-home.XXXXXX")
echo '{}' >"$home/ray_bootstrap_config.yaml"
trap 'jobs -p | xargs -r kill || true; rm -rf "$home"' EXIT

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
# Slurm 22.05 to 23.11 does not hand --cpus-per-task on to srun. Ray would count all of a node's
# GPUs, so each node is told its own share.
start() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    env HOME="$home" bash -c 'exec ray start --num-gpus="${SLURM_GPUS_ON_NODE:-0}" "$@"' ray \
    --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}
start "${nodes[0]}" --head --port="$port" --include-dashboard=false
export RAY_ADDRESS=${nodes[0]}:$port
timeout 300 bash -c "until ray health-check --address $RAY_ADDRESS; do sleep 2; done"
for node in "${nodes[@]:1}"; do
  start "$node" --address="$RAY_ADDRESS"
done
timeout 300 python -c "
import ray, time
ray.init()
while len(ray.nodes()) < ${#nodes[@]}: time.sleep(1)"

python -m jobs.study "$config" --out "$out"
