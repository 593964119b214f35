"""The training loop and the ONNX export of the torch networks."""

import ctypes
import io
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from nsray.models.training.cuda_graphs import GraphedFunction
from nsray.models.training.optimizers import create_optimizers
from nsray.models.training.recipes import Schedule
from nsray.models.training.session import Session

Batch = tuple[Tensor, ...]

ALIGNMENT = 16  # Elements. A compiled kernel assumes the alignment seen at compile time.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def has_bfloat16() -> bool:
    """Whether the CPU has bfloat16 instructions, without which float32 is faster."""
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def configure_torch(session: Session, schedule: Schedule) -> str:
    """Seed torch, and configure its threads and the memory allocator.

    Parameters
    ----------
    session : Session
        Gives the seed, the thread count and the device.
    schedule : Schedule
        Gives the seed of this training.

    Returns
    -------
    str
        The device: "cuda" or "cpu".
    """
    torch.manual_seed(session.derive_weight_seed(schedule))
    torch.set_num_threads(session.threads)
    torch.set_flush_denormal(True)
    # glibc would otherwise unmap each step's large tensors, causing page faults in the next.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_TRIM_THRESHOLD, 2**30)
        mallopt(M_MMAP_THRESHOLD, 2**25)
    return "cuda" if session.gpu else "cpu"


@dataclass
class TorchLearner:
    """A torch network with its optimizer and its data.

    A step accumulates the gradient of each microbatch, and then updates the weights. Both parts
    read and write only tensors on the network's device, so each can be replayed as a CUDA graph.

    Parameters
    ----------
    network : Module
        Already on its device.
    loss : callable
        From the tensors of a microbatch to its mean loss.
    batches : callable
        From a random generator to this worker's batches of one epoch. A batch is a sequence of
        microbatches, each with its examples along the first axis of its first tensor.
    steps : int
        The number of batches in an epoch.
    validation : sequence of tuple of Tensor
        The microbatches of the validation split.
    schedule : Schedule
        The optimizer and its learning rate.
    session : Session
        Gives the number of workers, and whether CUDA graphs are enabled.
    """

    network: nn.Module
    loss: Callable[..., Tensor]
    batches: Callable[[np.random.Generator], Iterator[Sequence[Batch]]]
    steps: int
    validation: Sequence[Batch]
    schedule: Schedule
    session: Session

    def __post_init__(self) -> None:
        # Parameters are views of one vector: the optimizer, clipping and all-reduce run once.
        self.parameters = list(self.network.parameters())
        sizes = [-(-parameter.numel() // ALIGNMENT) * ALIGNMENT for parameter in self.parameters]
        self.weights = nn.Parameter(self.parameters[0].new_zeros(sum(sizes)))
        self.sums = self.weights.new_zeros(sum(sizes) + 1)  # the gradient, then the loss
        self.weights.grad = self.sums[:-1]
        segments = self.weights.data.split(sizes), self.weights.grad.split(sizes)
        for parameter, weight, gradient in zip(self.parameters, *segments, strict=True):
            parameter.data = weight[: parameter.numel()].view_as(parameter).copy_(parameter.data)
            parameter.grad = gradient[: parameter.numel()].view_as(parameter)
        self.accumulators: list[Any] = [
            *(parameter.grad for parameter in self.parameters),
            self.sums[-1],
        ]
        # Tensors, since a graph would freeze Python numbers at their values during the capture.
        self.learning_rate, self.microbatch_weight, self.total_loss = (
            self.weights.new_zeros(()) for _ in range(3)
        )
        self.optimizers = create_optimizers(
            self.schedule.optimizer, self.weights, self.parameters, self.learning_rate
        )
        self._reset_graphs()

    def step(self, batch: Sequence[Batch], learning_rate: float) -> None:
        """Update the weights from the microbatches in `batch`, and add its loss to `total_loss`."""
        self.sums.zero_()
        for microbatch in self._weigh_microbatches(batch, 1 / self.session.workers):
            self._run_backward(*microbatch)
        if self.session.workers > 1:
            distributed.all_reduce(self.sums)
        self.learning_rate.fill_(learning_rate)
        self._run_update()

    def train(self, epoch: int, rng: np.random.Generator) -> float:
        """Train epoch number `epoch` (from 0), shuffling with `rng`; return its mean loss."""
        self.total_loss.zero_()
        for step, batch in enumerate(self.batches(rng)):
            progress = (epoch + step / self.steps) / self.schedule.epochs
            self.step(batch, self.schedule.compute_learning_rate(progress))
        return self.total_loss.item() / self.steps

    def validate(self) -> float:
        """Return the mean loss on the validation split."""
        self.total_loss.zero_()
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            for microbatch in self._weigh_microbatches(self.validation, 1.0):
                self._run_forward(*microbatch)
        return self.total_loss.item()

    def get_state(self) -> list[np.ndarray]:
        """Return the weights and the optimizer state, as one array of bytes."""
        buffer = io.BytesIO()
        torch.save(
            [self.network.state_dict(), *(optimizer.state_dict() for optimizer in self.optimizers)],
            buffer,
        )
        return [np.frombuffer(buffer.getvalue(), np.uint8)]

    def restore(self, state: list[np.ndarray]) -> None:
        """Load a `state` that `get_state` returned, on any device."""
        saved = torch.load(io.BytesIO(state[0].tobytes()), "cpu", weights_only=True)
        self.network.load_state_dict(saved[0])
        for optimizer, values in zip(self.optimizers, saved[1:], strict=True):
            # The saved options are those of the device that wrote the checkpoint.
            optimizer.load_state_dict(optimizer.state_dict() | {"state": values["state"]})
            optimizer.param_groups[0]["lr"] = self.learning_rate  # Loading made a copy.
        self._reset_graphs()  # They refer to the optimizer state that was just replaced.

    def _reset_graphs(self) -> None:
        functions = self._accumulate_loss, self._accumulate_gradient, self._update_weights
        use_graphs = self.session.cuda_graphs and self.weights.is_cuda
        runners: list[Callable[..., None]] = [
            GraphedFunction(function) if use_graphs else function for function in functions
        ]
        self._run_forward, self._run_backward, self._run_update = runners

    def _weigh_microbatches(self, batch: Sequence[Batch], total_weight: float) -> Iterator[Batch]:
        """Yield each microbatch after setting `microbatch_weight` in proportion to its size."""
        example_count = sum(len(microbatch[0]) for microbatch in batch)
        for microbatch in batch:
            self.microbatch_weight.fill_(total_weight * len(microbatch[0]) / example_count)
            yield microbatch

    def _accumulate_loss(self, *microbatch: Tensor) -> None:
        self.total_loss += self.microbatch_weight * self.loss(*microbatch)

    def _accumulate_gradient(self, *microbatch: Tensor) -> None:
        loss = self.microbatch_weight * self.loss(*microbatch)
        # With one strided gradient, the addition would launch a kernel for each parameter.
        gradients = list(map(Tensor.contiguous, torch.autograd.grad(loss, self.parameters)))
        torch._foreach_add_(self.accumulators, [*gradients, loss.detach()])

    def _update_weights(self) -> None:
        if self.schedule.max_gradient_norm:
            nn.utils.clip_grad_norm_(self.weights, self.schedule.max_gradient_norm)
        for optimizer in self.optimizers:
            optimizer.step()
        self.total_loss += self.sums[-1]


def export_onnx(network: nn.Module, example: np.ndarray, free_axes: Iterable[int]) -> bytes:
    """Export a network to ONNX, after moving it to the CPU.

    Parameters
    ----------
    network : Module
        Takes one tensor.
    example : ndarray
        An input to trace it with.
    free_axes : iterable of int
        The axes of the input that may have any size.

    Returns
    -------
    bytes
        The serialized graph, without source paths.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    shapes = (dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC),)
    with torch.compiler.set_stance("force_eager"):
        program = torch.onnx.export(
            network.cpu().eval(), (torch.tensor(example),), dynamic_shapes=shapes, verbose=False
        )
    assert program is not None
    model = program.model_proto
    # The metadata of the nodes holds source paths, and is larger than the weights.
    graph = model.graph
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del element.metadata_props[:]
    del graph.value_info[:]
    return model.SerializeToString()
