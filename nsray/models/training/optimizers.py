"""The torch optimizers, configured so that a step can be captured as a CUDA graph."""

from typing import Any

from torch import Tensor, nn, optim

from nsray.models.training.muon import Muon


def create_optimizers(
    name: str, weights: Tensor, parameters: list[nn.Parameter], learning_rate: Tensor
) -> list[optim.Optimizer]:
    """Create the optimizers that together update every parameter of a network.

    Parameters
    ----------
    name : str
        A value of `Schedule.optimizer`. "muon" leaves all but the matrices to Adam.
    weights : Tensor, shape (weight_count,)
        The flat vector of which `parameters` are views.
    parameters : list of Parameter
        The network's parameters.
    learning_rate : Tensor, shape ()
        On the device of `weights`. Each step reads its current value.
    """
    # torch supports `capturable` on accelerators only. It keeps the step count on the device.
    options: dict[str, Any] = {"lr": learning_rate, "capturable": weights.is_cuda}
    match name:
        case "adam" | "amsgrad":
            return [optim.Adam([weights], amsgrad=name == "amsgrad", fused=True, **options)]
        case "nadam":
            return [optim.NAdam([weights], foreach=False, **options)]
        case "rmsprop":  # Only its `foreach` version reads the learning rate on the device.
            return [optim.RMSprop([weights], foreach=True, **options)]
        case "sgd":
            return [optim.SGD([weights], learning_rate, fused=True)]
        case "muon":
            matrices = [parameter for parameter in parameters if parameter.squeeze().ndim == 2]
            others = [parameter for parameter in parameters if parameter.squeeze().ndim != 2]
            return [Muon(matrices, learning_rate), optim.Adam(others, fused=True, **options)]
    raise ValueError(f"Unknown optimizer name={name!r}.")
