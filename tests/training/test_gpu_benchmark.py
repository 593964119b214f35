"""The logic of `python -m benchmarks gpu`, with the CPU as both devices."""

import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from benchmarks import gpu
from nsray.cluster.config import Recipe, Study
from nsray.models.flow.network import StarFlow
from nsray.models.training.torch_loop import TorchLearner

RECIPES = get_args(get_args(Recipe)[0])
KINDS = [
    recipe_class.model_fields["kind"].default
    for recipe_class in RECIPES
    if recipe_class.framework == "torch"
]
SMALLER = {"couplings": 1, "rounds": 1, "blocks": 1}


@pytest.fixture
def small_study(monkeypatch):
    """A kind's study with a shallow network, which is not compiled."""
    monkeypatch.setattr(StarFlow, "compile_density", lambda flow: False)
    monkeypatch.setattr(gpu, "STEPS", 3)

    def build_study(kind):
        config = gpu.build_small_studies()[kind].model_dump(mode="json")
        (recipe,) = config["models"].values()
        recipe["network"] = {key: SMALLER.get(key, v) for key, v in recipe["network"].items()}
        recipe |= {"sets_per_epoch": 3000} if "sets_per_epoch" in recipe else {}
        for mocks in config["mocks"].values():
            mocks |= {"sets": 5, "held_out_sets": 5}
        return Study(**config)

    return build_study


def test_benchmark_covers_every_torch_model_kind():
    assert sorted(gpu.build_small_studies()) == sorted(KINDS)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_torch_model_is_checked_and_timed(small_study, kind):
    row = gpu.check_against_cpu(small_study(kind), gpu=False)
    assert row["loss"] == row["gradients"] == row["checkpoint"] == 0
    assert row["export"] < 1e-4
    assert row["step_ms"] > 0
    assert ("ratio_to_stock_nflows" in row) == (kind == "flow")


@pytest.mark.slow
def test_benchmark_detects_incorrect_device_results(small_study, monkeypatch):
    def compile_incorrectly(flow):
        flow.forward = lambda table: 1.01 * StarFlow.forward(flow, table)

    monkeypatch.setattr(StarFlow, "compile_density", compile_incorrectly)
    monkeypatch.setattr(TorchLearner, "restore", lambda learner, state: None)
    monkeypatch.setattr(gpu, "export_onnx", lambda *_, **__: None)
    monkeypatch.setattr(gpu, "OnnxGraph", lambda _: lambda table: table[:, 0, 0])
    with pytest.raises(AssertionError, match="in loss and gradients and checkpoint and export"):
        gpu.check_against_cpu(small_study("flow"), gpu=False)


@pytest.mark.slow
def test_it_needs_nothing_else_of_the_cluster_extra():
    absent = ("ray", "mlflow", "tensorflow", "keras", "onnx", "onnxscript", "optuna")
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); from benchmarks import gpu"
    code += (
        "; [gpu.MODEL_KINDS[kind].import_module('training') for kind in gpu.build_small_studies()]"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
