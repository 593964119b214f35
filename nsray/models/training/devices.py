"""Whether a framework can compute on the GPU that this process sees. Each imports only its own."""

from collections.abc import Callable


def _probe_torch() -> None:
    import torch

    if not torch.backends.cuda.is_built():
        raise RuntimeError(f"version {torch.__version__} is built for CPUs alone")
    square = torch.ones(2, 2, device="cuda")
    (square @ square).sum().item()


def _probe_tensorflow() -> None:
    import tensorflow as tf

    if not tf.config.list_physical_devices("GPU"):
        raise RuntimeError("it finds none, and needs tensorflow[and-cuda] and NVIDIA's driver")
    with tf.device("GPU"):
        tf.function(lambda square: square @ square, jit_compile=True)(tf.ones((2, 2))).numpy()


# Each probe multiplies two matrices on the GPU, or raises an exception that names the cause.
GPU_PROBES: dict[str, Callable[[], None]] = {"torch": _probe_torch, "tensorflow": _probe_tensorflow}
