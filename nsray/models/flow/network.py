"""The coupling spline flow of Carvalho et al., built from nflows layers with a faster density."""

import math
import os
import shutil
import sysconfig
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nflows import transforms
from nflows.distributions import StandardNormal
from nflows.flows import Flow
from torch import Tensor, nn

from nsray.models.flow.recipe import FlowShape
from nsray.models.training.spline import apply_spline, softplus

ACTIVATIONS = {
    "softplus": nn.Softplus,
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "tanh": nn.Tanh,
    "silu": nn.SiLU,
}


class Conditioner(nn.Sequential):
    """The multilayer perceptron that computes a coupling's spline parameters.

    Parameters
    ----------
    inputs, outputs : int
        The numbers of conditioning features and of spline parameters.
    shape : FlowShape
        Gives the hidden layers.
    """

    def __init__(self, inputs: int, outputs: int, shape: FlowShape) -> None:
        super().__init__()
        for size in [inputs] + [shape.width] * (shape.layers - 1):
            self.extend([nn.Linear(size, shape.width), ACTIVATIONS[shape.activation]()])
        self.append(nn.Linear(shape.width, outputs))
        self.hidden_features = shape.width

    def forward(self, inputs: Tensor, context: None = None) -> Tensor:
        """Map `inputs` (set_count, inputs) to (set_count, outputs). `context` is unused."""
        return super().forward(inputs)


class Standardize(transforms.Transform):
    """The affine map z = (x − mean) / deviation.

    Parameters
    ----------
    mean, deviation : Tensor, shape (feature_count,)
        A feature whose deviation is below 1e-6 is only shifted.
    """

    def __init__(self, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("scale", 1 / torch.where(deviation > 1e-6, deviation, 1.0))

    def forward(self, inputs: Tensor, context: None = None) -> tuple[Tensor, Tensor]:
        """Return z for `inputs` x, and the log determinant. `context` is unused."""
        return (inputs - self.mean) * self.scale, self.scale.log().sum()

    def inverse(self, inputs: Tensor, context: None = None) -> tuple[Tensor, Tensor]:
        """Return x for `inputs` z, and the log determinant. `context` is unused."""
        return inputs / self.scale + self.mean, -self.scale.log().sum()


class StarFlow(Flow):
    """A density over the masses and radii (M₁, R₁, M₂, R₂, ...) of a set of stars.

    `log_prob` and `sample` are stock nflows on the same weights.

    Parameters
    ----------
    shape : FlowShape
    mean, deviation : Tensor, shape (2 * star_count,)
        Of the training sets, in M☉ and km.
    """

    triangle_indices: Tensor

    def __init__(self, shape: FlowShape, mean: Tensor, deviation: Tensor) -> None:
        features = len(mean)
        layers: list[transforms.Transform] = [Standardize(mean, deviation)]
        for block in range(shape.couplings):
            layers += [
                transforms.RandomPermutation(features),
                transforms.LULinear(features),
                transforms.PiecewiseRationalQuadraticCouplingTransform(
                    mask=(torch.arange(features) + block) % 2,
                    transform_net_create_fn=partial(Conditioner, shape=shape),
                    num_bins=shape.bins,
                    tails="linear",
                    tail_bound=shape.tail_bound,
                ),
            ]
        super().__init__(transforms.CompositeTransform(layers), StandardNormal([features]))
        self.layers, self.shape = layers, shape
        # nflows keeps these as NumPy arrays, which indexing would copy to the device in each step.
        triangles = np.array([layers[2].lower_indices, layers[2].upper_indices])
        self.register_buffer("triangle_indices", torch.tensor(triangles), persistent=False)
        self.activation = (
            softplus if shape.activation == "softplus" else getattr(nn.functional, shape.activation)
        )

    def forward(self, table: Tensor) -> Tensor:
        """Compute the negative log-likelihood of each set.

        Parameters
        ----------
        table : Tensor, shape (set_count, star_count, column_count)
            Mass in M☉ and radius in km; further columns are ignored.

        Returns
        -------
        Tensor, shape (set_count,)
        """
        standardize, couplings = self.layers[0], self.layers[3::3]
        inputs, log_scale = standardize(table[..., :2].flatten(1))
        mixings, shifts, log_volume = _build_mixing_matrices(
            self.layers[1::3], self.layers[2::3], couplings, self.triangle_indices
        )
        block = _apply_shared_block if torch.compiler.is_dynamo_compiling() else _apply_block
        # With the gradient that later rows have, the first block needs no kernel of its own.
        rows, log_slopes = inputs.T.contiguous() + 0 * log_volume, []
        for mixing, shift, coupling in zip(mixings, shifts, couplings, strict=True):
            linears = list(coupling.transform_net)[::2]
            # Copies, since a shared block takes no two views of one tensor.
            layers = [(mixing, shift), *((linear.weight, linear.bias) for linear in linears)]
            layers = [(weight.clone(), bias.clone()) for weight, bias in layers]
            rows, log_slope = block(rows, layers, self.activation, self.shape.tail_bound)
            log_slopes.append(log_slope)
        constant = len(rows) / 2 * math.log(2 * math.pi) - log_scale - log_volume
        return rows.square().sum(0) / 2 - torch.stack(log_slopes).sum(0) + constant

    def compile_density(self) -> bool:
        """Compile the density with Inductor, with the same kernels for all blocks.

        Returns
        -------
        bool
            False, with the density left eager, if a C++ compiler or Python's headers are missing.
        """
        headers = Path(sysconfig.get_path("include"), "Python.h")
        if not (shutil.which(os.environ.get("CXX", "g++")) and headers.exists()):
            return False
        options = {
            "unroll_reductions_threshold": self.shape.bins + 1,
            "realize_cpu_acc_reads_threshold": self.shape.bins - 1,  # finds each maximum once
            "size_asserts": False,
        }
        torch.compiler.reset()  # A sweep's worker meets more shapes than torch would compile.
        self.compile(dynamic=False, options=options)
        return True


def _apply_block(
    rows: Tensor,
    layers: list[tuple[Tensor, Tensor]],
    activation: Callable[[Tensor], Tensor],
    bound: float,
) -> tuple[Tensor, Tensor]:
    """Mix `rows` (features, sets), and transform the second half conditionally on the first."""
    (mixing, shift), *net = layers
    identity_half, transformed_half = (mixing @ rows + shift[:, None]).chunk(2)
    state = identity_half
    for weight, bias in net[:-1]:
        state = activation(weight @ state + bias[:, None])
    # Scale the small weight matrix, bias included, rather than its large product.
    weight, bias = net[-1]
    weight = torch.cat([weight, bias[:, None]], 1).unflatten(0, (len(transformed_half), -1))
    sizes, slopes = weight.split((weight.shape[1] + 1) // 3 * 2, 1)
    weight = torch.cat([sizes / math.sqrt(len(state)), slopes], 1).flatten(0, 1)
    parameters = weight @ torch.cat([state, torch.ones_like(state[:1])])
    parameters = parameters.unflatten(0, (len(transformed_half), -1)).transpose(0, 1)
    outputs, log_slope = apply_spline(transformed_half, parameters, bound)
    return torch.cat([identity_half, outputs]), log_slope.sum(0)


_apply_shared_block = torch.compiler.nested_compile_region(_apply_block)


def _build_mixing_matrices(
    permutations: Sequence[Any],
    linears: Sequence[Any],
    couplings: Sequence[Any],
    triangle_indices: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each block's permutation and LU layer as one matrix and shift, and all the log determinants.

    The matrices also take and give their rows with a coupling's identity half first.
    """
    shifts, first = _stack_attribute(linears, "bias"), linears[0]
    features = shifts.shape[1]
    diagonal = softplus(_stack_attribute(linears, "unconstrained_upper_diag")) + first.eps
    lower, upper = torch.ones_like(diagonal).diag_embed(), diagonal.diag_embed()
    lower[:, *triangle_indices[0]] = _stack_attribute(linears, "lower_entries")
    upper[:, *triangle_indices[1]] = _stack_attribute(linears, "upper_entries")
    halves = torch.cat(
        [_stack_attribute(couplings, f"{h}_features") for h in ("identity", "transform")], 1
    )
    input_orders = torch.cat([torch.arange(features, device=shifts.device)[None], halves[:-1]])
    reorder = _stack_attribute(permutations, "_permutation")[..., None] == input_orders[:, None]
    lower = lower.take_along_dim(halves[..., None], 1)
    return lower @ upper @ reorder.to(upper), shifts.gather(1, halves), diagonal.log().sum()


def _stack_attribute(modules: Sequence[Any], name: str) -> Tensor:
    return torch.stack([getattr(module, name) for module in modules])
