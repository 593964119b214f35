"""The Muon optimizer (Jordan et al. 2024): momentum, orthogonalized before each step.

torch's implementation works in bfloat16, which takes half of a training step on a CPU without it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, optim

MOMENTUM = 0.95
A, B, C = 3.4445, -4.775, 2.0315  # Five rounds of Ax + Bx³ + Cx⁵ take singular values near 1.
ADAM_RMS = 0.2  # Steps are scaled to Adam's usual size, so one learning rate serves both.


def orthogonalize(matrix: Tensor) -> Tensor:
    """Approximate U Vᵀ of the decomposition U Σ Vᵀ by five Newton-Schulz iterations.

    Parameters
    ----------
    matrix : Tensor, shape (row_count, column_count)

    Returns
    -------
    Tensor
        Of the same shape, with singular values near 1.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=B, alpha=C), matrix, beta=A)
    return matrix


class Muon(optim.Optimizer):
    """Muon with Nesterov momentum.

    Parameters
    ----------
    matrices : iterable of Tensor
        The two-dimensional parameters to update.
    lr : Tensor, shape ()
        The learning rate, on their device.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: Tensor) -> None:
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every matrix from its gradient. `closure` is ignored."""
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("mean", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            direction = orthogonalize(matrix.grad.lerp(momentum, MOMENTUM))
            matrix.addcmul_(direction, group["lr"], value=-ADAM_RMS * max(matrix.shape) ** 0.5)
