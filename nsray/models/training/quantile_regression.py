"""Training of the `QuantileRegressor` that calibrates a model."""

from itertools import pairwise

import numpy as np
import torch
from numpy.random import Generator

from nsray.models.calibration import (
    INITIAL_OUTPUT_BIAS,
    QuantileRegressor,
    build_monotonic_quantiles,
    evaluate_mlp,
)

HIDDEN_WIDTH, BATCH_SIZE, EPOCH_COUNT, MAX_STEPS = 48, 2048, 30, 15_000
LEARNING_RATE, WARMUP_STEPS = 6e-3, 100


def fit_quantiles(
    features: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    rng: Generator,
    classes: np.ndarray | None = None,
) -> QuantileRegressor:
    """Fit conditional quantiles by minimizing the pinball loss.

    Parameters
    ----------
    features : ndarray, shape (sample_count, feature_count)
        Conditioning features.
    values : ndarray, shape (sample_count,)
        Targets.
    levels : ndarray, shape (level_count,)
        Increasing probabilities of the quantiles.
    rng : Generator
        Draws the initial weights and the batches.
    classes : ndarray, shape (sample_count,), optional
        Class labels. Each class has its own quantiles, from shared hidden layers.

    Returns
    -------
    QuantileRegressor
        The fitted regressor.
    """
    class_indices = np.unique(
        np.zeros(len(values)) if classes is None else classes, return_inverse=True
    )[1]
    feature_statistics = [
        features.mean(0),
        features.std(0) + 1e-6,
        features.min(0),
        features.max(0),
    ]
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    sizes = (features.shape[1], HIDDEN_WIDTH, HIDDEN_WIDTH, (class_indices.max() + 1) * len(levels))
    arrays = [
        rng.normal(0, 0.5 / fan_in**0.5, (fan_in + 1, fan_out)).astype("f4")
        for fan_in, fan_out in pairwise(sizes)
    ]
    arrays[-1][:-1] *= 0.1
    arrays[-1][-1] = INITIAL_OUTPUT_BIAS
    regressor = QuantileRegressor(
        levels, np.array(feature_statistics), np.array([median, high - low]), arrays
    )

    # The tensors share memory with the regressor's arrays.
    layers = [torch.from_numpy(array).requires_grad_() for array in arrays]
    x, y, level = (
        torch.tensor(array, dtype=torch.float32)
        for array in (
            regressor.standardize_features(features),
            (values - median) / (high - low),
            levels,
        )
    )
    optimizer = torch.optim.AdamW(layers, betas=(0.9, 0.99), weight_decay=0.02, fused=True)
    step_count = min(max(EPOCH_COUNT * len(x) // BATCH_SIZE, 5 * WARMUP_STEPS), MAX_STEPS)
    for step in range(step_count):
        rows = rng.integers(len(x), size=BATCH_SIZE)
        outputs = evaluate_mlp(x[rows], layers, torch).unflatten(1, (-1, len(levels)))
        quantiles = build_monotonic_quantiles(
            outputs[torch.arange(BATCH_SIZE), class_indices[rows]], torch
        )
        # Weighted so that extreme levels and narrow distributions contribute comparably.
        spread = (quantiles[:, -1:] - quantiles[:, :1]).detach() + 1e-3
        gradient = ((y[rows, None] < quantiles).float() - level) / (level * (1 - level)).sqrt()
        optimizer.zero_grad()
        quantiles.backward(gradient / spread / BATCH_SIZE)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(
            (step + 1) / WARMUP_STEPS, 1 - step / step_count
        )
        optimizer.step()
    return regressor
