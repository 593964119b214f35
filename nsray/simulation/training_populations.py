"""Training populations of detectors: curves that are smooth, kinked or have two branches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from nsray.observations.measured import universal_relations
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mass_models import (
    MIN_RANDOMIZED_MASS,
    ClusteredMassModel,
    RandomizedMassModel,
)
from nsray.simulation.noise_models import CampaignNoise, Noise
from nsray.simulation.randomized_sets import Range, simulate_radius_sets, simulate_tidal_sets
from nsray.stellar.branches import Branches

# The labels of `draw_labelled_sets`. "plain" is a smooth curve of the first ensemble.
CURVE_CLASSES = ("plain", "smooth", "kinked", "shifted", "twins")
CURVE_COLUMNS = ("mass", "radius", "tidal_deformability")
DISTORTED_FRACTION = 0.6
RADIUS_OFFSET_RANGE, MAX_MASS_RANGE = (-2.0, 2.5), (1.9, 2.8)  # km, M☉
TIDAL_MISMATCH = 0.15  # km, between a distorted curve's radii and those that its Λ implies
MEDIAN_GAP, GAP_SPREAD = 0.6, 0.6  # km; log-normal
PRECISE_BOUNDS, PRECISE_FRACTION = (0.15, 0.4), 0.5  # Precise stars are the most informative.
TIDAL_FRACTION = 0.25
SOLVED_FRACTION, PLAIN_FRACTION = 0.2, 0.55  # Of the sets with two branches
# Fractions of the tables that calibrate a set detector
TIDAL_TABLE_FRACTION = 0.35
CLUSTERED_TABLE_FRACTIONS = (0.2, 0.45)  # Among the tables of radii, and among the tidal tables
_SETS_PER_TABLE = 500


def compute_training_ranges(
    ensembles: Sequence[Branches], min_mass: float, offsets: Range = (0.0, 0.0)
) -> tuple[Range, Range]:
    """Compute the ranges that contain all but the most extreme 0.1% of mock stars.

    Parameters
    ----------
    ensembles : sequence of Branches
        The training curves.
    min_mass : float
        Lowest mock mass, in M☉.
    offsets : tuple of float, default (0, 0)
        Added to the lower and upper radius limits, in km.

    Returns
    -------
    mass_range, radius_range : tuple of float
        In M☉ and km. The computed limits are rounded outwards to 0.1 M☉ and 0.5 km.
    """
    max_mass = np.quantile(np.concatenate([curves.max_mass for curves in ensembles]), 0.999)
    radii = np.concatenate([curves.radius[curves.mass >= min_mass] for curves in ensembles])
    low, high = np.quantile(radii, [0.001, 0.999]) + offsets
    return (min_mass, np.ceil(10 * max_mass) / 10), (np.floor(2 * low) / 2, np.ceil(2 * high) / 2)


@dataclass(frozen=True)
class TrainingPopulation:
    """The distribution of curves, masses and errors on which a detector is trained or calibrated.

    Parameters
    ----------
    ensembles : sequence of Branches
        Ensembles of one-branch curves.
    star_range : tuple of int
        Minimum and maximum number of stars per set.
    error_bounds : tuple of float
        Maximum errors of a mass (M☉) and a radius (km).
    distort : bool
        Whether 60% of the curves are randomly distorted.
    shares : sequence of float, optional
        Relative weight of each ensemble; equal by default.
    noise : Noise, optional
        Noise model of half of the labelled sets. The rest stay randomised, so that any stars can be
        scored.
    kinked : sequence of int, default ()
        Indices of the ensembles with a phase transition and a connected hybrid branch.
    tidal : bool, default False
        Whether a quarter of the labelled sets contain mergers or Λ.
    """

    ensembles: Sequence[Branches]
    star_range: tuple[int, int]
    error_bounds: Range
    distort: bool
    shares: Sequence[float] | None = None
    noise: Noise | None = None
    kinked: Sequence[int] = ()
    tidal: bool = False

    def draw_star_count(self, rng: Generator) -> int:
        """Sample a set size: mostly the campaign's or near 15, but also at both ends of the range.

        Parameters
        ----------
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        int
            A value within `star_range`.
        """
        min_count, max_count = self.star_range
        if isinstance(self.noise, CampaignNoise) and rng.random() < 0.5:
            return int(np.clip(self.noise.count, min_count, max_count))
        log_uniform_count = rng.uniform(np.log(min_count) - 0.3, np.log(max_count) + 0.3)
        count = np.exp(log_uniform_count if rng.random() < 0.4 else rng.normal(np.log(14), 0.55))
        return int(np.clip(round(count), min_count, max_count))

    def exclude_kinked(self) -> TrainingPopulation:
        """Return this population with zero weight on the kinked ensembles."""
        shares = self.shares or [1] * len(self.ensembles)
        return replace(self, shares=[0 if k in self.kinked else s for k, s in enumerate(shares)])

    def draw_curves(self, set_count: int, rng: Generator) -> InjectedCurves:
        """Sample true curves.

        Parameters
        ----------
        set_count : int
            Number of curves.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        InjectedCurves
            One curve per set.
        """
        return _draw_mixed_curves(self.ensembles, *self._draw_origins(set_count, rng), rng)

    def generate_tables(
        self, set_count: int, rng: Generator, critical_mass: float = 0.0, gap: float = 0.0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generate calibration tables of 500 sets, each table with one set size.

        Parameters
        ----------
        set_count : int
            Total number of sets, rounded down to a multiple of 500.
        rng : numpy.random.Generator
            Source of randomness.
        critical_mass, gap : float, default 0
            Above `critical_mass` (M☉), radii are reduced by `gap` (km).

        Yields
        ------
        table : ndarray, shape (500, star_count, column_count)
            The sets.
        classes : ndarray of int, shape (500,)
            Twice the index of each set's ensemble, plus 1 if its curve is distorted.
        """
        for _ in range(set_count // _SETS_PER_TABLE):
            ensemble_index, distorted = self._draw_origins(_SETS_PER_TABLE, rng)
            truths = _draw_mixed_curves(self.ensembles, ensemble_index, distorted, rng).insert_gap(
                critical_mass, gap
            )
            tidal = rng.random() < TIDAL_TABLE_FRACTION * self.tidal
            clustered = rng.random() < CLUSTERED_TABLE_FRACTIONS[tidal] * self.distort
            star_count, masses = (
                self.draw_star_count(rng),
                ClusteredMassModel() if clustered else RandomizedMassModel(),
            )
            observe = simulate_tidal_sets if tidal else simulate_radius_sets
            table = observe(truths, star_count, self.error_bounds, rng, masses)
            yield table, 2 * ensemble_index + distorted

    def draw_labelled_sets(
        self, twins: Branches, set_count: int, star_count: int, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Simulate labelled training sets, of which half have two branches on average.

        Parameters
        ----------
        twins : Branches
            Solved curves with twin stars.
        set_count, star_count : int
            Number of sets, and stars per set.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        table : ndarray, shape (set_count, star_count, 8)
            The five `MASS_RADIUS_FIELDS` and the tidal columns.
        labels : ndarray of int, shape (set_count,)
            Indices into `CURVE_CLASSES`.
        """
        shares = np.array([0, PRECISE_FRACTION, 1 - TIDAL_FRACTION * self.tidal, 1])
        noise = self.noise
        instruments = (
            (lambda truths: noise.observe(truths, star_count, RandomizedMassModel(), rng))
            if noise
            else (lambda truths: simulate_radius_sets(truths, star_count, PRECISE_BOUNDS, rng)),
            lambda truths: simulate_radius_sets(truths, star_count, self.error_bounds, rng),
            lambda truths: simulate_tidal_sets(truths, star_count, self.error_bounds, rng),
        )
        tables, labels = [], []
        for observe, count in zip(
            instruments, np.diff((shares * set_count).astype(int)), strict=True
        ):
            if count:
                truths, classes = self._draw_labelled_curves(twins, count, rng)
                tables.append(universal_relations.pad_tidal_columns(observe(truths)))
                labels.append(classes)
        return np.concatenate(tables), np.concatenate(labels)

    def _draw_origins(self, set_count: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """Sample each set's ensemble index, and whether its curve is distorted."""
        probabilities = np.divide(self.shares, sum(self.shares)) if self.shares else None
        ensemble_index = rng.choice(len(self.ensembles), set_count, p=probabilities)
        return ensemble_index, rng.random(set_count) < DISTORTED_FRACTION * self.distort

    def _draw_labelled_curves(
        self, twins: Branches, set_count: int, rng: Generator
    ) -> tuple[InjectedCurves, np.ndarray]:
        """Sample curves of which half are solved twins or have an inserted gap."""
        ensemble_index, distorted = self._draw_origins(set_count, rng)
        selector = 2 * rng.random(set_count)
        has_two_branches, plain, solved = (
            selector < 1,
            selector < SOLVED_FRACTION + PLAIN_FRACTION,
            selector < SOLVED_FRACTION,
        )
        classes = np.select(
            [solved, has_two_branches, np.isin(ensemble_index, self.kinked), ensemble_index > 0],
            [4, 3, 2, 1],
            0,
        )
        ensemble_index = np.select([solved, plain], [len(self.ensembles), 0], ensemble_index)
        gap = rng.lognormal(np.log(MEDIAN_GAP), GAP_SPREAD, set_count) * (
            has_two_branches & ~solved
        )
        critical_mass: np.ndarray | None = None

        def compute_shift(mass: np.ndarray) -> np.ndarray:
            """Put the gap among the first masses requested, so that masses do not reveal it."""
            nonlocal critical_mass
            if critical_mass is None:
                low, high = mass.min(axis=1, keepdims=True), mass.max(axis=1, keepdims=True)
                critical_mass = rng.uniform(low, np.where(low < 2.0, np.minimum(high, 2.2), high))
            return -gap[:, None] * (mass > critical_mass)

        truths = _draw_mixed_curves(
            [*self.ensembles, twins], ensemble_index, distorted & (solved | ~plain), rng
        )
        return truths.shift_radii(compute_shift), classes


def _draw_mixed_curves(
    ensembles: Sequence[Branches], ensemble_index: np.ndarray, distorted: np.ndarray, rng: Generator
) -> InjectedCurves:
    """Sample curves; a distorted one is stretched in mass, then offset, tilted and bent."""
    set_count, distorted = len(ensemble_index), distorted[:, None]
    curve = rng.integers(np.array([len(curves) for curves in ensembles])[ensemble_index])
    groups = [(curves, np.flatnonzero(ensemble_index == k)) for k, curves in enumerate(ensembles)]
    low, high = np.empty((2, set_count, 1))
    for curves, rows in groups:
        low[rows, 0], high[rows, 0] = curves.min_mass[curve[rows]], curves.max_mass[curve[rows]]
    low = low.clip(MIN_RANDOMIZED_MASS)
    max_mass = np.where(distorted, rng.uniform(*MAX_MASS_RANGE, (set_count, 1)), high)
    offset = rng.uniform(*RADIUS_OFFSET_RANGE, (set_count, 1))
    tilt, bend, mismatch = rng.normal(0, (0.4, 0.25, TIDAL_MISMATCH), (set_count, 3)).T[..., None]

    def interpolate_stretched(
        column: str, mass: np.ndarray, branch_selector: np.ndarray
    ) -> np.ndarray:
        original_mass = low + (high - low) * ((mass - low) / (max_mass - low)).clip(0, 1 - 1e-9)
        values = np.empty(mass.shape)
        for curves, rows in groups:
            values[rows] = curves.interpolate_column(
                column, curve[rows], original_mass[rows], branch_selector[rows]
            )
        values[(mass < low - 1e-5) | (mass > max_mass + 1e-5)] = np.nan
        if column == "tidal_deformability":
            return universal_relations.estimate_tidal_deformability(
                mass,
                universal_relations.estimate_radius(original_mass, values) + distorted * mismatch,
            )
        return values

    def compute_shift(mass: np.ndarray) -> np.ndarray:
        x = np.tanh(mass - 1.6)
        return distorted * (offset + tilt * x + bend * x**2)

    return InjectedCurves(low, max_mass, interpolate_stretched).shift_radii(compute_shift)
