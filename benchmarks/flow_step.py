"""One training step of the 15-star flow, batch 1024, beside stock nflows on the same weights."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.timing import time_against_peer
from nsray.models.flow.network import StarFlow
from nsray.models.flow.recipe import FlowShape
from nsray.models.training.recipes import Schedule
from nsray.models.training.session import Session
from nsray.models.training.torch_loop import TorchLearner, configure_torch

STEPS, BATCH = 10, 1024


def create_stock_step(flow: StarFlow) -> Callable[[torch.Tensor], None]:
    """A training step as nflows's own examples take it, on a copy of the flow."""
    stock = copy.deepcopy(flow)
    optimizer = torch.optim.Adam(stock.parameters(), amsgrad=True)

    def step(sets: torch.Tensor) -> None:
        optimizer.zero_grad()
        stock.log_prob(sets.flatten(1)).mean().neg().backward()
        optimizer.step()

    return step


def run() -> dict[str, Any]:
    schedule = Schedule(epochs=1, optimizer="amsgrad")
    configure_torch(Session(), schedule)
    flow = StarFlow(FlowShape(), torch.zeros(30), torch.ones(30))
    stock = create_stock_step(flow)
    sets = torch.randn(2_000_000, 15, 2)  # as many as the paper trains on
    batches = sets[: STEPS * BATCH].split(BATCH)
    learner = TorchLearner(
        flow, lambda sets: flow(sets).mean(), iter, STEPS, [], schedule, Session()
    )

    def run_nsray_steps() -> None:
        for batch in batches:
            learner.step([(batch,)], schedule.learning_rate)

    def run_stock_steps() -> None:
        for batch in batches:
            stock(batch)

    sizes = [(30, 30), *[(15, 15)] * 3, (345, 16)]  # of a block's matrices
    factors = [(torch.randn(size), torch.randn(size[1], BATCH)) for size in sizes]

    def run_matrix_products() -> None:
        for weight, rows in factors * STEPS * flow.shape.couplings:
            outputs = weight @ rows
            torch.mm(weight.T, outputs)
            torch.mm(outputs, rows.T)

    def gather_batches() -> None:
        for rows in torch.randperm(len(sets)).split(BATCH):
            sets.index_select(0, rows)

    eager = time_against_peer(run_nsray_steps, run_stock_steps, rounds=3)
    compiled = flow.compile_density()
    row = time_against_peer(run_nsray_steps, run_stock_steps)
    feeding = time_against_peer(gather_batches, run_nsray_steps, rounds=1)
    return {
        "peer": "stock nflows",
        "compiled": compiled,
        "nsray_ms": 1e3 * row["nsray_seconds"] / STEPS,
        "peer_ms": 1e3 * row["peer_seconds"] / STEPS,
        "ratio": row["ratio"],
        "ratio_without_compiler": eager["ratio"],
        "matrix_products_share": time_against_peer(run_matrix_products, run_nsray_steps)["ratio"]
        ** -1,
        "feeding_share": STEPS * BATCH / len(sets) / feeding["ratio"],
    }
