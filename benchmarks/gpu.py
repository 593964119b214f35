"""Every kind of torch model on a GPU: checked against the CPU, then timed.

It needs the light install, torch and nflows, and onnxscript for the export. With no GPU the second
device is the CPU again, which tries the checks but says nothing of any GPU.
"""

import inspect
import operator
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.flow_step import create_stock_step
from benchmarks.timing import time_against_peer
from nsray.cluster.config import Study
from nsray.cluster.stages.simulation import simulate
from nsray.config import read_settings
from nsray.models.flow.network import StarFlow
from nsray.models.kinds import MODEL_KINDS
from nsray.models.serialization import OnnxGraph
from nsray.models.training.session import Session
from nsray.models.training.torch_loop import export_onnx

CONFIGS = ("third_family", "detector", "posterior")  # A test holds that no kind is missing.
CURVES, STEPS = 300, 10
TOLERANCE = 2e-3  # of a difference's norm, over the reference's


@dataclass
class SetupOnlySession(Session):
    """Keeps the learner that a `fit` has built, and trains nothing."""

    learner: Any = None

    def run(self, learner: Any, schedule: Any) -> None:
        self.learner = learner


class ExportIntercepted(Exception):
    """Stops a `save` where it exports, with the network, its example and its free axes."""


def build_small_studies() -> dict[str, Study]:
    """For each kind of torch model: the study of its first one in `CONFIGS`, with few curves."""
    studies_by_kind: dict[str, Study] = {}
    for study in (read_settings(name, Study) for name in CONFIGS):
        small_ensembles = {
            k: v.model_copy(update={"count": CURVES}) for k, v in study.ensembles.items()
        }
        for name, recipe in study.models.items():
            if recipe.framework == "torch" and recipe.kind not in studies_by_kind:
                studies_by_kind[recipe.kind] = study.model_copy(
                    update={"ensembles": small_ensembles}
                ).select_model(name)
    return studies_by_kind


def compute_relative_error(values: Tensor, reference: Tensor) -> float:
    return ((values.cpu() - reference.cpu()).norm() / reference.norm().cpu()).item()


def check_against_cpu(study: Study, gpu: bool, cuda_graphs: bool = True) -> dict[str, Any]:
    """The differences from the CPU, and the time of a step."""
    (recipe,) = study.models.values()
    trainer = MODEL_KINDS[recipe.kind].import_module("training")
    fit, save = trainer.train_network, trainer.save_model
    sessions = SetupOnlySession(), SetupOnlySession(gpu=gpu, cuda_graphs=cuda_graphs)
    # The reference is float32, even on a CPU that would train in bfloat16.
    float32_capabilities = {
        k: v for k, v in torch.cpu.get_capabilities().items() if "bf16" not in k
    }
    with (
        tempfile.TemporaryDirectory() as out,
        patch("torch.cpu.get_capabilities", float32_capabilities.copy),
    ):
        datasets = simulate(study, out, partial(map, operator.call), lambda *_: None)
        for session in sessions:
            network = fit(recipe, datasets, session)
        cpu, device = (session.learner for session in sessions)
        batches = [list(islice(_iterate_batches(learner), STEPS)) for learner in (cpu, device)]
        rate = recipe.training.learning_rate
        stock = create_stock_step(network) if isinstance(network, StarFlow) else None
        if stock:
            network.compile_density()

        def step_both(index: int, learning_rate: float) -> None:
            with torch.compiler.set_stance("force_eager"):
                cpu.step(batches[0][index], learning_rate)
            device.step(batches[1][index], learning_rate)

        step_both(0, rate)
        row: dict[str, Any] = {"loss": compute_relative_error(device.sums[-1], cpu.sums[-1])}
        row["gradients"] = compute_relative_error(device.weights.grad, cpu.weights.grad)
        # This captures every graph, and only the checkpoint can then make the two alike.
        timings = _time_steps(device, stock, batches[1], rate / 10)
        cpu.restore(device.get_state())
        before = device.weights.detach().cpu().clone()
        step_both(2, rate)
        weight_changes = (learner.weights.detach().cpu() - before for learner in (device, cpu))
        row["checkpoint"] = compute_relative_error(*weight_changes)
        if find_spec("onnxscript"):
            row["export"] = _measure_export_error(save, network, recipe, datasets, out)
    failed = [name for name, value in row.items() if not value < TOLERANCE]
    assert not failed, f"{recipe.kind} differs from the CPU in {' and '.join(failed)}: {row}"
    return {"export": "not run: it needs onnxscript"} | row | timings


def _iterate_batches(learner: Any) -> Iterator[Any]:
    for epoch in range(STEPS):  # A short epoch has too few.
        yield from learner.batches(np.random.default_rng(epoch))


def _time_steps(learner: Any, stock: Any, batches: list[Any], rate: float) -> dict[str, float]:
    def read_clock() -> float:
        if not learner.weights.is_cuda:
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()

    def run_steps() -> None:
        for batch in batches:
            learner.step(batch, rate)

    def run_stock_steps() -> None:
        for (microbatch,) in batches if stock else ():
            stock(*microbatch)

    run_steps()  # With the warm-up round, each shape has then been captured.
    times = time_against_peer(run_steps, run_stock_steps, rounds=5, clock=read_clock)
    row = {"step_ms": 1e3 * times["nsray_seconds"] / STEPS}
    if stock:
        row["stock_nflows_step_ms"] = 1e3 * times["peer_seconds"] / STEPS
        row["ratio_to_stock_nflows"] = times["ratio"]
    return row


def _measure_export_error(
    save: Any, network: nn.Module, recipe: Any, datasets: Any, out: str
) -> float:
    device = next(network.parameters()).device
    with patch.object(
        inspect.getmodule(save), "export_onnx", side_effect=ExportIntercepted
    ) as stop:
        with suppress(ExportIntercepted):
            save(network, recipe, datasets, out, {}, 0)
        (network, example), options = stop.call_args
    table = example * np.random.default_rng(0).uniform(0.98, 1, example.shape).astype(np.float32)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        expected = network.eval()(torch.tensor(table, device=device))
    return compute_relative_error(
        torch.tensor(OnnxGraph(export_onnx(network, example, **options))(table)), expected
    )


def run() -> dict[str, Any]:
    gpu = torch.cuda.is_available()
    row = {"device": torch.cuda.get_device_name() if gpu else "the CPU again: there is no GPU"}
    for kind, study in build_small_studies().items():
        row |= {f"{kind}_{name}": value for name, value in check_against_cpu(study, gpu).items()}
        if gpu:
            row[f"{kind}_step_ms_without_graphs"] = check_against_cpu(
                study, gpu, cuda_graphs=False
            )["step_ms"]
    return row
