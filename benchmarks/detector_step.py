"""A training step of the set detector, beside the released network's on the same fresh batches."""

import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import nsray
from benchmarks.timing import time_against_peer
from nsray.models.third_family import training as third_family
from nsray.models.third_family.network import SetClassifier
from nsray.models.third_family.recipe import ERROR_BOUNDS, SetShape
from nsray.models.training.recipes import Schedule
from nsray.models.training.session import Session
from nsray.models.training.torch_loop import TorchLearner, configure_torch, has_bfloat16
from nsray.simulation.training_populations import TrainingPopulation

STEPS, RELEASED = 64, "088f268:nsray/training/set_network.py"
SCHEDULE = Schedule(epochs=1, batch_size=384, optimizer="muon", max_gradient_norm=1)


def load_released_network() -> nn.Module | None:
    """From the repository's history, where there is one."""
    git_output = subprocess.run(
        ["git", "show", RELEASED], cwd=Path(__file__).parent, capture_output=True
    )
    if git_output.returncode:
        return None
    module: dict[str, Any] = {"__name__": "released"}
    exec(git_output.stdout, module)
    return module["SetClassifier"](SetShape())


def run() -> dict[str, Any]:
    configure_torch(Session(), SCHEDULE)
    third_family.enlarge_onednn_cache()
    curves = nsray.solve(nsray.HybridPrior().sample(20_000, seed=0))
    branches = curves[curves.max_mass > 1.9].sample_branches()
    twins, others = branches[branches.has_twins()], branches[~branches.has_twins()]
    population = TrainingPopulation(
        [others] * 6, third_family.STAR_COUNT_RANGE, ERROR_BOUNDS, True, tidal=True
    )
    draw = partial(
        third_family.generate_batches, population, twins, "cpu", STEPS, SCHEDULE.batch_size
    )
    list(draw(np.random.default_rng(1)))
    start = time.process_time()
    batches = list(draw(np.random.default_rng(0)))
    simulation = time.process_time() - start

    def create_epoch_runner(network: nn.Module, loss: Any) -> Any:
        learner = TorchLearner(
            network, loss, lambda _: iter(batches), STEPS, [], SCHEDULE, Session()
        )
        return lambda: learner.train(0, np.random.default_rng(0))

    def create_nsray_runner(bfloat16: bool) -> Any:
        network = SetClassifier(SetShape())
        with patch.object(third_family, "has_bfloat16", return_value=bfloat16):
            return create_epoch_runner(network, third_family.create_loss(network, "cpu"))

    bfloat16 = has_bfloat16()
    times = time_against_peer(create_nsray_runner(bfloat16), create_nsray_runner(False), 2)
    row = {
        "bfloat16": bfloat16,
        "simulation_ms_a_batch": 1e3 * simulation / STEPS,
        "nsray_ms_a_step": 1e3 * times["nsray_seconds"] / STEPS,
        "float32_ms_a_step": 1e3 * times["peer_seconds"] / STEPS,
    }
    if (released := load_released_network()) is None:
        return row

    def compute_released_loss(table: Any, shapes: Any) -> Any:
        return binary_cross_entropy_with_logits(released(table[..., :5]), (shapes > 2).float())

    times = time_against_peer(
        create_nsray_runner(bfloat16), create_epoch_runner(released, compute_released_loss), 3
    )
    return row | {
        "peer": "the released network",
        "peer_ms_a_step": 1e3 * times["peer_seconds"] / STEPS,
        "ratio": times["ratio"],
        "ratio_with_simulation": (times["peer_seconds"] + simulation)
        / (times["nsray_seconds"] + simulation),
    }
