"""Shards of a mock dataset: sets of stars sampled from one shard of an ensemble."""

from typing import Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from nsray.config import Settings
from nsray.io.stored.datasets import SPLITS, Dataset, Shard
from nsray.observations.measured.stars import MASS_RADIUS_FIELDS
from nsray.simulation.ensembles import MIN_STORED_MASS
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mass_models import MIN_MASS, CatalogueMassModel, UniformMassModel
from nsray.simulation.noise_models import AnyNoise
from nsray.stellar.branches import Branches

MAX_SHARD_STARS = 20_000_000
SOUND_SPEED_COLUMNS = tuple(f"cs2_{k}" for k in range(1, 7))


class MockSettings(Settings):
    """A dataset of mock sets of masses and radii.

    Parameters
    ----------
    ensemble : str
        Name of the ensemble of true curves.
    stars : int
        Stars per set.
    sets : int
        Sets per equation of state.
    held_out_sets : int, optional
        Sets per equation of state in the calibration and test splits; `sets` by default.
    noise : Noise
        The noise model. A campaign defines its own masses, and excludes the next two fields.
    lightest : float, default 1.0
        Masses are uniform from this value, in M☉, to the maximum mass.
    catalogue_share : float, default 0
        Fraction of the sets whose masses instead follow Chatterjee et al., Table 1.
    """

    ensemble: str
    stars: int = Field(ge=2, le=100)
    sets: int = Field(ge=1)
    held_out_sets: int | None = Field(None, ge=1)
    noise: AnyNoise
    lightest: float = Field(MIN_MASS, ge=MIN_STORED_MASS, le=1.5)
    catalogue_share: float = Field(0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _validate_noise(self) -> Self:
        if kinds := self.noise.tidal_kinds:
            raise ValueError(
                f"mocks hold masses and radii, but the campaign has {kinds[0]} sources"
            )
        if self.noise.kind == "campaign" and (self.catalogue_share or self.lightest != MIN_MASS):
            raise ValueError(
                "a campaign has its own masses, so give no lightest or catalogue_share"
            )
        return self

    def draw(
        self, curves: Branches, curve_indices: np.ndarray, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Simulate one set per entry of `curve_indices`.

        Parameters
        ----------
        curves : Branches
            The ensemble.
        curve_indices : ndarray of int, shape (set_count,)
            The true curve of each set.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        table : ndarray, shape (set_count, stars, 5)
            Mass, radius, their errors and their correlation.
        from_catalogue : ndarray of bool, shape (set_count,)
            Whether a set's masses follow Table 1.
        """
        from_catalogue = rng.random(len(curve_indices)) < self.catalogue_share
        table = np.empty((len(curve_indices), self.stars, len(MASS_RADIUS_FIELDS)), np.float32)
        for rows, masses in (
            (~from_catalogue, UniformMassModel),
            (from_catalogue, CatalogueMassModel),
        ):
            truths = InjectedCurves.from_indices(curves, curve_indices[rows])
            table[rows] = self.noise.observe(truths, self.stars, masses(low=self.lightest), rng)
        return table, from_catalogue


def make_shard(settings: MockSettings, ensemble: Dataset, rng: Generator) -> Shard:
    """Simulate the mock sets of one shard of an ensemble.

    Parameters
    ----------
    settings : MockSettings
        What to simulate.
    ensemble : Dataset
        One shard of the ensemble.
    rng : numpy.random.Generator
        Source of randomness.

    Returns
    -------
    Shard
        The table "sets".
    """
    curves = ensemble.read_branches()
    split = ensemble.read("parameters", columns=["split"])["split"]
    held_out = split >= SPLITS.index("calibration")
    repeats = np.where(held_out, settings.held_out_sets or settings.sets, settings.sets)
    curve_indices = np.repeat(np.arange(len(curves)), repeats)
    table, from_catalogue = settings.draw(curves, curve_indices, rng)
    sets = {
        "eos": curves.ids[curve_indices],
        "split": split[curve_indices],
        "catalogue_masses": from_catalogue,
    }
    return Shard(
        {"sets": sets | {name: table[..., k] for k, name in enumerate(MASS_RADIUS_FIELDS[:4])}}
    )


def read_sets(dataset: Dataset, split: str) -> np.ndarray:
    """Read the sets of one split, with their errors.

    Parameters
    ----------
    dataset : Dataset
        A mock dataset.
    split : str
        Name of the split.

    Returns
    -------
    ndarray, shape (set_count, star_count, 5)
        Mass (M☉), radius (km), their errors and a correlation of zero.
    """
    columns = dataset.read("sets", split, MASS_RADIUS_FIELDS[:4])
    return np.dstack([*columns.values(), np.zeros_like(columns["mass"])])


def read_masses_and_radii(dataset: Dataset, split: str) -> np.ndarray:
    """Read the sets of one split, without their errors.

    Parameters
    ----------
    dataset : Dataset
        A mock dataset.
    split : str
        Name of the split.

    Returns
    -------
    ndarray, shape (set_count, star_count, 2)
        Mass (M☉) and radius (km).
    """
    return np.dstack(list(dataset.read("sets", split, MASS_RADIUS_FIELDS[:2]).values()))


def read_sound_speeds(ensemble: Dataset, eos: np.ndarray) -> np.ndarray:
    """Read the true squared sound speeds of equations of state.

    Parameters
    ----------
    ensemble : Dataset
        An ensemble with the parameters `SOUND_SPEED_COLUMNS`.
    eos : ndarray of int, shape (count,)
        Identifiers of the equations of state.

    Returns
    -------
    ndarray, shape (count, 6)
        c_s² in units of c².
    """
    columns = ensemble.read("parameters", columns=["eos", *SOUND_SPEED_COLUMNS])
    rows = np.searchsorted(columns.pop("eos"), eos)
    return np.column_stack(list(columns.values()))[rows]
