"""Export of equally weighted posterior draws, or three percentile draws, to other codes."""

import math
from collections.abc import Callable

import numpy as np

from nsray.compilation.decorators import FloatArray, IntArray
from nsray.errors import InputError
from nsray.inference.draws import Draws
from nsray.inference.posterior_sampling import validate_seed
from nsray.inference.results import Posterior
from nsray.inference.saving.result_storage import load_result
from nsray.io.eos.writers import TABLE_WRITERS, encode_stable_stars
from nsray.io.stored import storage
from nsray.io.stored.output_sets import OutputSet
from nsray.observations.likelihood.gaussian_mixtures import resample_indices

MAX_COUNT = 20_000
# The file name pattern and the first index that each code expects
_FILE_NAMING = {
    "lal": ("eos-{:06}", 0),
    "compose": ("eos-{:06}", 0),
    "lwp": ("eos-draw-{:06}", 0),
    "nmma": ("{}", 1),
}
_EXPORT_FILE_PATTERN = r"((eos-(draw-)?)?\d+|low|median|high)(\.dat|\.csv|/eos\.\w+)"
_BOUND_LEVELS = {"low": 0.05, "median": 0.5, "high": 0.95}
_MIN_CURVE_MASS, _CURVE_POINT_COUNT = 0.5, 200  # The mass is in M☉.


def export(
    result: Posterior | storage.Location,
    out: storage.Location,
    format: str = "lal",
    count: int = 100,
    *,
    bounds: bool = False,
    seed: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> list[str]:
    """Write equally weighted posterior draws in the format of another code.

    Parameters
    ----------
    result : Posterior, str or path-like
        A posterior, or a result directory.
    out : str or path-like
        The output directory. An earlier export in it is replaced.
    format : {"lal", "compose", "lwp", "nmma"}, default "lal"
        "nmma" holds curves; the others hold EOS tables.
    count : int, default 100
        The number of draws, at most `MAX_COUNT`. Draws may repeat.
    bounds : bool, default False
        Instead write the draws at the 5th, 50th and 95th percentiles of R(1.4).
    seed : int, default 0
        The seed of the resampling.
    progress : callable, optional
        Receives notes on repeated draws and on curves with several branches.

    Returns
    -------
    list of str
        The path of each draw's file or directory.

    Raises
    ------
    InputError
        If an argument is invalid, the draws lack what `format` or `bounds` needs, or the export
        would overwrite a file that nsray did not write.
    """
    if format not in _FILE_NAMING:
        raise InputError(f"The format must be one of {', '.join(_FILE_NAMING)}, not {format!r}.")
    if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_COUNT):
        raise InputError(f"The count must be an integer from 1 to {MAX_COUNT:,}, not {count}.")
    validate_seed(seed)
    posterior = result if isinstance(result, Posterior) else load_result(result)
    draws = posterior.draws
    if bounds:
        if math.isnan(posterior.radius_1_4.median):
            raise InputError("The bounds are chosen by R(1.4), which too few of these draws have.")
        rows_by_name = dict(zip(_BOUND_LEVELS, _select_bound_draws(draws), strict=True))
    else:
        rng, (name, first_index) = np.random.default_rng(seed), _FILE_NAMING[format]
        # Shuffle, so that every prefix is an unbiased sample too.
        rows = rng.permutation(resample_indices(draws.weights, count, rng.random()))
        rows_by_name = {name.format(k): row for k, row in enumerate(rows, first_index)}
    files = {row: _encode_draw(draws, row, format) for row in set(rows_by_name.values())}
    contents = {
        name + suffix: text
        for name, row in rows_by_name.items()
        for suffix, text in files[row].items()
    }
    with OutputSet(out, ()) as output:
        output.replace(contents, _EXPORT_FILE_PATTERN)

    if len(files) < len(rows_by_name):
        is_fixed = posterior.settings.prior.is_finite_set
        remedy = (
            "use a larger set" if is_fixed else "raise effective_samples in the settings of infer"
        )
        progress(
            f"{len(rows_by_name) - len(files):,} draws repeat another, as their weights ask. "
            f"For more that differ, {remedy}."
        )
    multibranch_count = draws.evaluate(lambda curves: curves.branch_count > 1)[
        [*rows_by_name.values()]
    ].sum()
    if multibranch_count and format in ("lal", "nmma"):
        progress(
            f"{multibranch_count:,} have several branches, which a code must not take for "
            "one curve."
        )
    return list(dict.fromkeys(f"{output.location}/{name.partition('/')[0]}" for name in contents))


def _encode_draw(draws: Draws, row: int, format: str) -> dict[str, bytes]:
    for part in draws.parts:
        if row < len(part.weights):
            break
        row -= len(part.weights)
    if format == "nmma":
        min_mass = min(_MIN_CURVE_MASS, part.model.min_mass)
        branches = part.curves[[row]].sample_branches(_CURVE_POINT_COUNT, min_mass)
        return {".dat": encode_stable_stars(branches)}
    if not part.curves.has_eos:
        raise InputError(
            "This prior's members are curves with no tables, so the format must be nmma."
        )
    return TABLE_WRITERS[format](part.curves.ensemble[int(row)])


def _select_bound_draws(draws: Draws) -> IntArray:
    """Select, for each percentile of R(1.4), a draw that is also near that percentile of M_max."""
    radius, mass = (
        _compute_percentile_ranks(draws.evaluate(quantity), draws.weights)
        for quantity in (lambda curves: curves.radius_at(1.4), lambda curves: curves.max_mass)
    )
    levels = np.array([*_BOUND_LEVELS.values()])[:, None]
    distances = np.nan_to_num(np.hypot(20 * (radius - levels), mass - levels), nan=np.inf)
    # A draw of negligible weight can lie at any percentile without fitting the data.
    significant = draws.weights >= 0.1 / draws.effective_count
    return np.where(significant, distances, np.inf).argmin(axis=1)


def _compute_percentile_ranks(values: FloatArray, weights: FloatArray) -> FloatArray:
    weights, order = np.where(np.isnan(values), 0, weights), values.argsort()
    cumulative_weights = np.empty(len(values))
    cumulative_weights[order] = np.cumsum(weights[order]) - weights[order] / 2
    return np.where(np.isnan(values), np.nan, cumulative_weights / weights.sum())
