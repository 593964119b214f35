# From the repository's root: docker build -f infra/Dockerfile -t nsray .
# In that image torch uses GPUs. For one in which TensorFlow does, add
#   --build-arg CPU_TORCH_INDEX=<the index of PyTorch's CPU wheels, from its installation page>
# One image cannot serve both: their CUDA 13 and CUDA 12 packages overwrite each other's files.
FROM python:3.14-slim

# g++ lets torch compile the flow; KubeRay's probes use wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY configs /source/configs
COPY nsray /source/nsray
ARG CPU_TORCH_INDEX
ARG PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
RUN if [ -n "$CPU_TORCH_INDEX" ]; then \
        pip install --no-deps --index-url "$CPU_TORCH_INDEX" torch \
        && pip install '/source[cluster]' 'tensorflow[and-cuda]'; \
    else \
        pip install '/source[cluster]'; \
    fi

# Where some clusters mount the node's NVIDIA driver
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    RAY_PROMETHEUS_HOST=DISABLED \
    RAY_GRAFANA_HOST=DISABLED \
    RAY_TRAIN_HEALTH_CHECK_INTERVAL_S=0.2 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    MLFLOW_DISABLE_AGENT_HINT=1

RUN useradd --create-home ray
USER ray
WORKDIR /home/ray
COPY jobs jobs
# Without this file, Ray asks cloud metadata addresses where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml
