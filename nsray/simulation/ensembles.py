"""Shards of an ensemble: equations of state sampled from a prior, or imported curves."""

from collections import Counter
from typing import Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from nsray.config import Settings
from nsray.eos.priors import AnyPrior
from nsray.errors import InputError
from nsray.io.stored.datasets import Columns, Shard
from nsray.stellar.branches import Branches
from nsray.stellar.solver import solve

BRANCH_POINT_COUNT = 64  # Per stored branch
MIN_STORED_MASS = 0.45  # M☉; where a stored curve starts, below every mock star
MAX_BATCH_SIZE = 1000
MIN_ACCEPTANCE_RATE = 1e-3


class Splits(Settings):
    """The fraction of the equations of state in each split.

    Parameters
    ----------
    train, validation, calibration, test : float, default 0.64, 0.16, 0.10 and 0.10
        Positive fractions whose sum is 1.
    """

    train: float = Field(0.64, gt=0)
    validation: float = Field(0.16, gt=0)
    calibration: float = Field(0.10, gt=0)
    test: float = Field(0.10, gt=0)

    @model_validator(mode="after")
    def _validate_sum(self) -> Self:
        if abs(sum(self.model_dump().values()) - 1) > 1e-6:
            raise ValueError("the shares must add up to 1")
        return self

    def assign(self, count: int, rng: Generator) -> np.ndarray:
        """Assign equations of state to splits at random, in the configured proportions.

        Parameters
        ----------
        count : int
            Number of equations of state.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray of int, shape (count,)
            Index of each one's split, in the order of the fields.
        """
        edges = np.cumsum(list(self.model_dump().values()))
        return rng.permutation(np.searchsorted(edges, (np.arange(count) + 0.5) / count))


class EnsembleSettings(Settings):
    """The source of an ensemble, and the cuts that its curves must pass.

    Parameters
    ----------
    prior : Prior, optional
        The prior to sample. Requires `count`, and excludes `file`.
    count : int, optional
        Number of accepted curves.
    file : str, optional
        A file or directory of curves. All that pass the cuts are used.
    least_max_mass : float, default 2.0
        Lower limit on the maximum mass, in M☉.
    largest_radius_1_4 : float, optional
        Upper limit on the radius at 1.4 M☉, in km.
    keep : {"all", "one_branch", "twins"}, default "all"
        Which curves to accept, by their stable branches.
    splits : Splits
        Fractions for training, validation, calibration and testing.
    shard_size : int, default 1000
        Curves per shard.
    """

    prior: AnyPrior | None = None
    count: int | None = Field(None, ge=20, le=100_000_000)
    file: str | None = None
    least_max_mass: float = Field(2.0, ge=1.6, le=3)
    largest_radius_1_4: float | None = Field(None, gt=0)
    keep: Literal["all", "one_branch", "twins"] = "all"
    splits: Splits = Splits()
    shard_size: int = Field(1000, ge=20, le=100_000)

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if not (self.prior is None) == (self.count is None) == (self.file is not None):
            raise ValueError("give either a prior with a count, or a file")
        if self.prior and self.prior.is_finite_set:
            # Its draws repeat, and would leak across splits.
            raise ValueError("give a fixed set as file, so that each member is used once")
        return self


def draw_shard(settings: EnsembleSettings, index: int, rng: Generator) -> Shard:
    """Sample and solve equations of state until one shard is full.

    Parameters
    ----------
    settings : EnsembleSettings
        Must have a `prior` and a `count`.
    index : int
        Index of the shard.
    rng : numpy.random.Generator
        Source of randomness.

    Returns
    -------
    Shard
        The tables "parameters" and "curves", and the rejection counts by cause.

    Raises
    ------
    InputError
        If the acceptance rate is below about `MIN_ACCEPTANCE_RATE`.
    """
    assert settings.prior and settings.count
    target_count = min(settings.shard_size, settings.count - index * settings.shard_size)
    parts: list[tuple[Columns, Columns]] = []
    causes: Counter[str] = Counter()
    while (missing := target_count - causes[""]) > 0:
        if causes.total() * MIN_ACCEPTANCE_RATE > causes[""] + 10:
            raise InputError(f"Almost nothing in the prior passes the cuts: {dict(causes)}.")
        expected = missing * (causes.total() + 1) / (causes[""] + 1)
        size = min(int(1.1 * expected) + 10, MAX_BATCH_SIZE)
        ensemble = settings.prior.sample(size, seed=int(rng.integers(2**63)))
        curves = solve(ensemble)
        branches = curves.sample_branches(BRANCH_POINT_COUNT, MIN_STORED_MASS)
        cause = np.where(
            curves.failure != "", curves.failure, _find_rejection_causes(settings, branches)
        )
        cause[np.isnan(curves.max_mass) & (curves.failure == "")] = "no maximum mass"
        # Draws after the last required one are discarded, and not counted as rejections.
        cause = cause[: np.searchsorted(np.cumsum(cause == ""), missing) + 1]
        first_id = index * settings.shard_size + causes[""]
        parts.append(_select_accepted(ensemble.parameters, branches, cause, first_id))
        causes.update(cause.tolist())
    return _assemble_shard(settings, parts, causes, rng)


def import_shard(
    settings: EnsembleSettings, models: list[np.ndarray], index: int, rng: Generator
) -> Shard:
    """Build one shard from a user's curves.

    Parameters
    ----------
    settings : EnsembleSettings
        The cuts and splits.
    models : list of ndarray
        Sequences of rows (mass in M☉, radius in km, Λ), which may include unstable stars.
    index : int
        Index of the shard.
    rng : numpy.random.Generator
        Source of randomness.

    Returns
    -------
    Shard
        The tables "parameters" and "curves", and the rejection counts by cause.
    """
    branches = Branches.from_sequences(models, BRANCH_POINT_COUNT, MIN_STORED_MASS)
    cause, first_id = _find_rejection_causes(settings, branches), index * settings.shard_size
    part = _select_accepted({"model": first_id + np.arange(len(models))}, branches, cause, first_id)
    return _assemble_shard(settings, [part], Counter(cause.tolist()), rng)


def _find_rejection_causes(settings: EnsembleSettings, curves: Branches) -> np.ndarray:
    """Why each curve is rejected; "" for an accepted one."""
    min_max_mass = settings.least_max_mass
    cuts = {
        f"maximum mass below {min_max_mass:g}": ~(curves.max_mass >= min_max_mass),
        "more than one branch": (curves.branch_count > 1) & (settings.keep == "one_branch"),
        "no twins above 1 M☉": ~curves.has_twins() & (settings.keep == "twins"),
    }
    if limit := settings.largest_radius_1_4:
        cuts[f"R(1.4) above {limit:g} km"] = curves.radius_at(1.4) > limit
    return np.select(list(cuts.values()), list(cuts), "").astype(object)


def _select_accepted(
    parameters: Columns, branches: Branches, cause: np.ndarray, first_id: int
) -> tuple[Columns, Columns]:
    """Select the accepted parameters and branches, and number them from `first_id`."""
    accepted = np.flatnonzero(cause == "")
    curves = branches[accepted]
    columns = {name: v for name, v in curves.columns.items() if name != "central_enthalpy"}
    accepted_parameters = {name: values[accepted] for name, values in parameters.items()}
    return {"eos": first_id + np.arange(len(accepted)), **accepted_parameters}, {
        "eos": first_id + curves.curve,
        **columns,
    }


def _assemble_shard(
    settings: EnsembleSettings,
    parts: list[tuple[Columns, Columns]],
    causes: Counter[str],
    rng: Generator,
) -> Shard:
    parameters, curves = (
        {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        for tables in zip(*parts, strict=True)
    )
    _, first_rows, curve_index = np.unique(curves["eos"], return_index=True, return_inverse=True)
    split = settings.splits.assign(len(first_rows), rng)
    parameters |= {
        "split": split,
        "max_mass": np.maximum.reduceat(curves["mass"][:, -1], first_rows),
    }
    keys = {
        "eos": curves["eos"],
        "split": split[curve_index],
        "branch": np.arange(len(curve_index)) - first_rows[curve_index],
    }
    rejections = {cause: count for cause, count in sorted(causes.items()) if cause}
    return Shard({"parameters": parameters, "curves": keys | curves}, rejections)
