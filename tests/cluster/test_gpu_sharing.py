"""Several trainings on one GPU. Ray only counts the GPU, so TensorFlow computes on the CPU."""

import pytest
import ray

from nsray import InputError
from nsray.cluster import capacity, runtime
from nsray.cluster.config import Resources, Study
from nsray.cluster.stages.study import run_study
from nsray.models.training.devices import GPU_PROBES


@pytest.fixture(scope="module")
def one_gpu_cluster():
    with (
        pytest.MonkeyPatch.context() as patch,
        runtime.create_private_home() as home,
        runtime.override_environment(runtime.QUIET_ENVIRONMENT | {"HOME": home}),
        ray.init("local", num_cpus=2, num_gpus=1, include_dashboard=False),
    ):
        patch.setitem(GPU_PROBES, "tensorflow", lambda: None)
        yield


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainings_per_gpu", "training_count", "expected_share_count"),
    [("auto", 1, 1), ("auto", 3, 3), ("auto", 100, 4), (1, 3, 1), (5, 1, 5)],
)
def test_gpu_fraction_follows_setting_and_training_count(
    one_gpu_cluster, trainings_per_gpu, training_count, expected_share_count
):
    resources = Resources(trainings_per_gpu=trainings_per_gpu)
    worker = capacity.choose_workers(resources, ["tensorflow"] * training_count)["tensorflow"]
    assert capacity.count_worker_slots({"GPU": worker["GPU"]}) == expected_share_count


@pytest.mark.slow
def test_two_trainings_hold_one_gpu_concurrently(one_gpu_cluster, tiny_config, tmp_path):
    config, free_resources = tiny_config("speed"), set()
    config["models"]["second"] = config["models"]["speed"]

    def record_free_resources(stage, *_):
        if stage.startswith("train"):
            available = ray.available_resources()
            free_resources.add((available.get("CPU", 0), available.get("GPU", 0)))

    assert run_study(Study(**config), tmp_path, record_free_resources).keys() == {"speed", "second"}
    assert (0, 0) in free_resources  # One training alone leaves a CPU free.


def test_sharing_is_rejected_for_several_workers():
    with pytest.raises(InputError, match="trainings_per_gpu=2 requires workers=1"):
        Resources(workers=2, trainings_per_gpu=2)
