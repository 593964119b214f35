"""Calibration by quantile regression on summary features of a set of stars.

A small multilayer perceptron (MLP) maps the features to increasing quantiles. `fit_quantiles`
trains it once on simulated sets, after which a p-value or an interval for new stars costs
microseconds.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

INITIAL_OUTPUT_BIAS = -1.5  # Subtracted from the middle output to give the middle quantile


def compute_set_features(table: np.ndarray) -> np.ndarray:
    """Compute the features that determine the null distribution of a score.

    Parameters
    ----------
    table : ndarray, shape (set_count, star_count, 5 or 8)
        Mass (M☉), radius (km), their errors and correlation, and optionally the three tidal
        columns.

    Returns
    -------
    ndarray, shape (set_count, feature_count)
        The log star count, and statistics of the errors, correlations and masses.
    """
    mass, _, mass_error, radius_error, correlation, *tidal = np.moveaxis(table, -1, 0).astype(float)
    errors = np.stack([mass_error + 0.01, radius_error + 0.02])
    log_errors, weights = np.log(errors), errors**-2
    columns = [
        np.full(len(table), np.log(table.shape[1])),
        *log_errors.mean(-1),
        *log_errors.std(-1),
        *log_errors.max(-1),
        *np.log((errors**2).mean(-1)),
        *np.log(weights.mean(-1)),
        np.log(np.hypot(errors[0] * 2, errors[1])).mean(-1),
        correlation.mean(-1),
        (correlation**2).mean(-1),
        mass.mean(-1),
        np.log(mass.std(-1) + 0.02),
        mass.min(-1),
        mass.max(-1),
    ]
    if tidal:  # The errors of Λ vary widely with mass, so each row is weighted by its precision.
        precision_weights = weights[1] / weights[1].sum(-1, keepdims=True)
        *tidal_means, mean_mass, mean_square = np.einsum(
            "ksn,sn->ks", [*tidal, mass, mass**2], precision_weights
        )
        columns += [
            tidal[0].mean(-1),
            *tidal_means,
            mean_mass,
            np.log(abs(mean_square - mean_mass**2) + 4e-4),
        ]
    return np.column_stack(columns)


@dataclass(frozen=True)
class QuantileRegressor:
    """An MLP that predicts quantiles of a target from features.

    Attributes
    ----------
    levels : ndarray, shape (level_count,)
        Increasing probabilities of the quantiles.
    feature_statistics : ndarray, shape (4, feature_count)
        Mean, standard deviation, minimum and maximum of each feature in the training data.
    target_statistics : ndarray, shape (2,)
        Median and 10% to 90% range of the target.
    layers : list[ndarray]
        Weight matrices. The last row of each is its bias.
    """

    levels: np.ndarray
    feature_statistics: np.ndarray
    target_statistics: np.ndarray
    layers: list[np.ndarray]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Predict the quantiles, taking the maximum over classes if there are several.

        Parameters
        ----------
        features : ndarray, shape (set_count, feature_count)
            Unstandardized features.

        Returns
        -------
        ndarray, shape (set_count, level_count)
            The quantiles at `levels`.
        """
        x = self.standardize_features(features).astype(np.float32)
        outputs = evaluate_mlp(x, self.layers, np).reshape(-1, len(self.levels))
        by_class = build_monotonic_quantiles(outputs, np).reshape(len(x), -1, len(self.levels))
        return self.target_statistics[0] + self.target_statistics[1] * by_class.max(axis=1).astype(
            float
        )

    def compute_exceedance(self, quantiles: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Compute the probability that the target exceeds each value.

        Parameters
        ----------
        quantiles : ndarray, shape (set_count, level_count)
            Predicted quantiles.
        values : ndarray, shape (set_count,)
            One value per set.

        Returns
        -------
        ndarray, shape (set_count,)
            Probabilities, interpolated linearly in their logit and clipped to the range of ``1 -
            levels``.
        """
        k = (quantiles[:, 1:-1] < values[:, None]).sum(axis=1)
        low, high = np.take_along_axis(quantiles, np.column_stack([k, k + 1]), axis=1).T
        position = k + (values - low) / np.maximum(high - low, 1e-12)
        logits = np.log(self.levels / (1 - self.levels))
        return np.round(1 / (1 + np.exp(np.interp(position, np.arange(len(logits)), logits))), 8)

    def standardize_features(self, features: np.ndarray) -> np.ndarray:
        """Clip features to their training range and standardize them.

        Parameters
        ----------
        features : ndarray, shape (set_count, feature_count)
            Unstandardized features.

        Returns
        -------
        ndarray, shape (set_count, feature_count)
            Standard scores relative to the training data.
        """
        mean, deviation, minimum, maximum = self.feature_statistics
        return (features.clip(minimum, maximum) - mean) / deviation

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Serialize the regressor.

        Parameters
        ----------
        name : str
            Prefix of the keys.

        Returns
        -------
        dict[str, ndarray]
            Arrays under the keys ``name.0``, ``name.1`` and so on.
        """
        arrays = (self.levels, self.feature_statistics, self.target_statistics, *self.layers)
        return {f"{name}.{k}": array for k, array in enumerate(arrays)}

    @classmethod
    def from_arrays(cls, name: str, arrays: dict[str, np.ndarray]) -> Self:
        """Deserialize the output of `to_arrays`.

        Parameters
        ----------
        name : str
            Prefix of the keys. Other keys are ignored.
        arrays : dict[str, ndarray]
            Calibration arrays, in the order in which they were written.

        Returns
        -------
        QuantileRegressor
            The regressor.
        """
        levels, feature_statistics, target_statistics, *layers = (
            array for key, array in arrays.items() if key[:-2] == name
        )
        return cls(levels, feature_statistics, target_statistics, layers)


def evaluate_mlp(x: Any, layers: list[Any], array_module: Any) -> Any:
    """Evaluate an MLP with tanh activations and a linear output layer.

    Parameters
    ----------
    x : ndarray or Tensor, shape (row_count, feature_count)
        Inputs.
    layers : list of ndarray or Tensor
        Weight matrices. The last row of each is its bias.
    array_module : module
        NumPy or torch, so that training and prediction share one forward pass.

    Returns
    -------
    ndarray or Tensor, shape (row_count, output_count)
        Outputs.
    """
    for layer in layers[:-1]:
        x = array_module.tanh(x @ layer[:-1] + layer[-1])
    return x @ layers[-1][:-1] + layers[-1][-1]


def build_monotonic_quantiles(outputs: Any, array_module: Any) -> Any:
    """Convert unconstrained MLP outputs to increasing quantiles.

    Parameters
    ----------
    outputs : ndarray or Tensor, shape (row_count, level_count)
        The middle column gives the middle quantile. The others are logarithms of the increments
        outward from it.
    array_module : module
        NumPy or torch.

    Returns
    -------
    ndarray or Tensor, shape (row_count, level_count)
        Standardized quantiles.
    """
    level_count = outputs.shape[1]
    step, quantile = np.indices((level_count, level_count)) - level_count // 2
    step_signs = np.sign(step) * ((step * quantile > 0) & (abs(step) <= abs(quantile)))
    middle = outputs[:, level_count // 2, None] - INITIAL_OUTPUT_BIAS
    return middle + array_module.exp(outputs) @ array_module.asarray(
        step_signs, dtype=outputs.dtype
    )
