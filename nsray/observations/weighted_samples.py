"""Preparation of posterior samples for density estimation."""

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.observations.base import validate_range
from nsray.observations.likelihood.gaussian_mixtures import (
    compute_effective_sample_size,
    resample_indices,
)
from nsray.observations.measured.sample_geometry import find_distinct_rows

MIN_EFFECTIVE_SAMPLES = 100
# Larger samples are thinned: the density model, not the sample size, then limits the accuracy.
_MAX_SAMPLES = 30_000


def prepare_samples(
    name: str, columns: list[FloatArray], weight: ArrayLike | None
) -> tuple[FloatArray, FloatArray, float]:
    """Validate samples, merge duplicates and thin them to at most 30,000 rows.

    A repeated row becomes one sample of greater weight, which is its meaning in a Markov chain.

    Parameters
    ----------
    name : str
        Name of the observation, for error messages.
    columns : list of ndarray, shape (row_count,)
        One array per coordinate.
    weight : array_like, shape (row_count,), or None
        Non-negative weights; None for equal weights.

    Returns
    -------
    points : ndarray, shape (sample_count, len(columns))
        Distinct samples.
    weights : ndarray, shape (sample_count,)
        Normalised weights.
    effective_count : float
        Effective sample size before thinning.

    Raises
    ------
    InputError
        If a weight is invalid, the lengths differ, or the effective sample size is below 100.
    """
    weights = validate_range(
        name, "weight", np.ones_like(columns[0]) if weight is None else weight, (0, 1e300)
    )
    if len({len(column) for column in (*columns, weights)}) > 1:
        raise InputError(f"{name}: all columns of the samples must be equally long.")
    points, weights = np.column_stack(columns)[weights > 0], weights[weights > 0]
    first_rows, group = find_distinct_rows(points)
    points = points[first_rows]
    weights = np.bincount(group, weights / weights.max(initial=0)).astype(float)
    count = compute_effective_sample_size(weights) if len(weights) else 0.0
    if count < MIN_EFFECTIVE_SAMPLES - 1e-6:
        raise InputError(
            f"{name}: {count:.0f} effective samples, among {len(points):,} distinct rows, are too "
            f"few; give {MIN_EFFECTIVE_SAMPLES}."
        )
    if len(points) > _MAX_SAMPLES:
        indices, counts = np.unique(resample_indices(weights, _MAX_SAMPLES), return_counts=True)
        points, weights = points[indices], counts.astype(float)
    return points, weights / weights.sum(), count
