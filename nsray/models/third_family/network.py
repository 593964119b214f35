"""A permutation-invariant classifier of sets of stars, for a break and a second branch.

A gap appears as a difference between the stars below and above some mass. In each round of message
passing, every star therefore receives four weighted means: over lighter stars, heavier stars, stars
of similar mass, and all stars.
"""

import torch
from torch import Tensor, nn

from nsray.models.third_family.features import (
    FEATURE_COUNT,
    NEIGHBORHOOD_COUNT,
    compute_star_features,
)
from nsray.models.third_family.recipe import SetShape
from nsray.simulation.training_populations import CURVE_CLASSES

# Weights of the curve classes in the alternative and the null hypothesis of each test, tuned on
# validation curves.
SECOND_BRANCH_WEIGHTS = (0, 0, 0, 1, 0.5), (1, 1, 1, 0, 0)
BREAK_WEIGHTS = (0, 0, 0, 1, 0.5), (1, 1, 0, 0, 0)


def build_mlp(input_count: int, width: int, output_count: int) -> nn.Module:
    """Build a multilayer perceptron with one hidden SiLU layer.

    Parameters
    ----------
    input_count, width, output_count : int
        Sizes of the input, hidden and output layers.

    Returns
    -------
    nn.Module
        The untrained layers.
    """
    return nn.Sequential(nn.Linear(input_count, width), nn.SiLU(), nn.Linear(width, output_count))


class SetClassifier(nn.Module):
    """A message-passing network that classifies the curve underlying a set of stars.

    Parameters
    ----------
    shape : SetShape
        Width and number of message-passing rounds.
    """

    def __init__(self, shape: SetShape) -> None:
        super().__init__()
        width, message_width = shape.width, shape.width // NEIGHBORHOOD_COUNT
        # The names of submodules are stored keys of checkpoints.
        self.embed = build_mlp(FEATURE_COUNT, width, width)
        self.say = nn.ModuleList(nn.Linear(width, message_width) for _ in range(shape.rounds))
        self.update = nn.ModuleList(
            build_mlp(width + NEIGHBORHOOD_COUNT * message_width, width, width)
            for _ in range(shape.rounds)
        )
        self.decide = build_mlp(2 * width, width, len(CURVE_CLASSES))

    def forward(self, table: Tensor, use_bfloat16: bool = False) -> Tensor:
        """Classify sets of stars.

        Parameters
        ----------
        table : Tensor, shape (set_count, star_count, 8)
            Sets of stars, including the tidal columns.
        use_bfloat16 : bool, default False
            Whether to autocast the layers before pooling to bfloat16.

        Returns
        -------
        Tensor, shape (set_count, 5)
            Logits of the classes "plain", "smooth", "kinked", "shifted" and "twins".
        """
        features, weights = compute_star_features(table)
        with torch.autocast(table.device.type, torch.bfloat16, enabled=use_bfloat16):
            state = self.embed(features)
            weights = weights.to(state.dtype)
            for message_layer, update_layer in zip(self.say, self.update, strict=True):
                messages = (
                    (weights @ message_layer(state))
                    .unflatten(1, (-1, NEIGHBORHOOD_COUNT))
                    .flatten(2)
                )
                state = state + update_layer(torch.cat([state, messages], -1))
            pooled = torch.cat([state.mean(1), state.amax(1)], -1)
        return self.decide(pooled.float())


class LogOddsHead(nn.Module):
    """Converts class logits to the test statistics of a second branch and of a break.

    Parameters
    ----------
    network : SetClassifier
        The trained classifier.
    """

    def __init__(self, network: SetClassifier) -> None:
        super().__init__()
        self.network = network

    def forward(self, table: Tensor) -> Tensor:
        """Compute both statistics, each a log ratio of weighted class probabilities.

        Parameters
        ----------
        table : Tensor, shape (set_count, star_count, 8)
            Sets of stars, including the tidal columns.

        Returns
        -------
        Tensor, shape (set_count, 2)
            Log odds of a second branch and of a break.
        """
        logits = self.network(table)
        odds = (logits - logits.amax(1, keepdim=True)).clamp(min=-60).exp()
        log_sums = (odds @ odds.new_tensor([*SECOND_BRANCH_WEIGHTS, *BREAK_WEIGHTS]).T).log()
        return log_sums[:, 0::2] - log_sums[:, 1::2]
