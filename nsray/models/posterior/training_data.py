"""Training data of the neural posterior: prior curves, their quantities, and simulated sets."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from nsray.errors import InputError
from nsray.inference.hypotheses import Inference, InferenceModel, get_hypothesis_names
from nsray.models.posterior import layout
from nsray.models.posterior.training_domain import has_overly_precise_radii
from nsray.simulation.campaign import Campaign
from nsray.simulation.ensembles import MIN_STORED_MASS
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.random_campaigns import compute_support_probability, observe_rows
from nsray.stellar.branches import Branches, CurveSet

_CHUNK_SIZE, _POINT_COUNT = 1000, 48
_CANDIDATES_PER_SET = 8  # Candidate curves from which each true curve is resampled
_MIN_HYPOTHESIS_FRACTION = 0.005  # Minimum fraction of prior draws that satisfy each hypothesis
# Standard deviation added to c_s², which is exactly zero inside a phase transition
_SOUND_SPEED_JITTER = 0.004


class LabeledSets(NamedTuple):
    """Simulated sets of equal size, with their true values.

    Attributes
    ----------
    rows : ndarray, shape (set_count, observation_count, 8)
        Observations, with the fields of `GaussianSummary`.
    values : ndarray, shape (set_count, quantity_count)
        True quantities, as logarithms for `layout.LOGARITHMIC`; NaN for a star that does not exist.
    hypothesis : ndarray, shape (set_count,)
        Indices into `layout.HYPOTHESES`.
    """

    rows: np.ndarray
    values: np.ndarray
    hypothesis: np.ndarray

    @classmethod
    def concatenate(cls, parts: list[LabeledSets]) -> LabeledSets:
        """Concatenate batches along the set axis.

        Parameters
        ----------
        parts : list of LabeledSets
            Batches with the same number of observations per set.

        Returns
        -------
        LabeledSets
            All sets, in order.
        """
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class CurvePool:
    """Curves from which sets are simulated, with their true quantities.

    Attributes
    ----------
    curves : Branches
        Mass, radius and tidal deformability of the stable branches.
    values : ndarray, shape (2, curve_count, quantity_count)
        Quantities in layout order, for the least dense and the densest of twin stars.
    hypothesis : ndarray, shape (curve_count,)
        Indices into `layout.HYPOTHESES`.
    """

    curves: Branches
    values: np.ndarray
    hypothesis: np.ndarray

    @classmethod
    def from_curves(cls, curves: CurveSet, hypothesis: np.ndarray) -> Self:
        """Create a pool from solved curves.

        Parameters
        ----------
        curves : CurveSet
            The curves, with their equations of state.
        hypothesis : ndarray, shape (curve_count,)
            Indices into `layout.HYPOTHESES`.

        Returns
        -------
        CurvePool
            The pool.
        """
        return cls(*_tabulate_quantities(curves), hypothesis)

    @classmethod
    def draw(cls, settings: Inference, count: int, rng: Generator) -> Self:
        """Draw curves of the three hypotheses in proportion to their prior probabilities.

        Parameters
        ----------
        settings : Inference
            The prior and the probabilities of the hypotheses.
        count : int
            Number of curves, up to rounding per hypothesis.
        rng : Generator
            Random number generator.

        Returns
        -------
        CurvePool
            The pool.

        Raises
        ------
        InputError
            If too few prior draws satisfy a hypothesis.
        """
        parts: list[CurvePool] = []
        missing = {
            name: round(count * probability) for name, probability in settings.hypotheses.items()
        }
        for _ in range(int(1 + count / _MIN_HYPOTHESIS_FRACTION / _CHUNK_SIZE) + 3):
            if not any(missing.values()):
                table = Branches.concatenate([part.curves for part in parts])
                values = np.hstack([part.values for part in parts])
                return cls(table, values, np.concatenate([part.hypothesis for part in parts]))
            family = InferenceModel(settings, hybrid=not missing["smooth"])
            curves = family.solve_curves(
                rng.standard_normal((_CHUNK_SIZE, len(family.parameter_names)))
            )
            is_accepted = family.compute_log_weights(curves) > -rng.exponential(size=_CHUNK_SIZE)
            names = np.where(is_accepted, get_hypothesis_names(family.assign_regions(curves)), "")
            for label, name in enumerate(layout.HYPOTHESES):
                if len(indices := np.flatnonzero(names == name)[: missing[name]]):
                    parts.append(cls.from_curves(curves[indices], np.full(len(indices), label)))
                    missing[name] -= len(indices)
        raise InputError(
            f"Fewer than {_MIN_HYPOTHESIS_FRACTION:.1%} of the prior's draws satisfy the "
            f"hypothesis {max(missing, key=missing.__getitem__)!r}."
        )

    def draw_true_values(self, curve_indices: np.ndarray, rng: Generator) -> np.ndarray:
        """Draw the true quantities of curves, choosing between twin stars at random.

        Parameters
        ----------
        curve_indices : ndarray, shape (set_count,)
            Indices into the pool.
        rng : Generator
            Random number generator.

        Returns
        -------
        ndarray, shape (set_count, quantity_count)
            Quantities in layout order, with a small jitter on c_s².
        """
        values = self.values[rng.integers(2, size=len(curve_indices)), curve_indices]
        speeds = values[:, layout.ROWS["sound_speed_squared"]]
        speeds += _SOUND_SPEED_JITTER * rng.standard_normal(speeds.shape, np.float32)
        return values

    def observe(self, campaign: Campaign, set_count: int, rng: Generator) -> LabeledSets:
        """Simulate sets of observations.

        Parameters
        ----------
        campaign : Campaign
            The observing campaign.
        set_count : int
            Maximum number of sets. A set is discarded if its curve cannot support its stars or its
            radii are too precise.
        rng : Generator
            Random number generator.

        Returns
        -------
        LabeledSets
            The remaining sets, possibly none.
        """
        candidates = rng.integers(
            len(self.hypothesis), size=_CANDIDATES_PER_SET * max(set_count, 128)
        )
        probabilities = compute_support_probability(
            campaign, np.nan_to_num(self.curves.max_mass[candidates])
        )
        if not probabilities.any():
            set_count = 0
        curve_indices = rng.choice(
            candidates, set_count, p=probabilities / probabilities.sum() if set_count else None
        )
        rows = observe_rows(campaign, InjectedCurves.from_indices(self.curves, curve_indices), rng)
        is_valid = np.isfinite(rows).all(axis=(1, 2)) & ~has_overly_precise_radii(rows)
        curve_indices = curve_indices[is_valid]
        return LabeledSets(
            rows[is_valid],
            self.draw_true_values(curve_indices, rng),
            self.hypothesis[curve_indices],
        )


def _tabulate_quantities(curves: CurveSet) -> tuple[Branches, np.ndarray]:
    table = curves.sample_branches(_POINT_COUNT, MIN_STORED_MASS)
    names = "mass", "radius", "tidal_deformability"
    table = Branches(table.curve, {name: table.columns[name] for name in names}, table.ids)
    ensemble = curves.ensemble
    centres = curves.densest_centres
    curve_indices = np.arange(len(curves))
    quantities = {
        "max_mass": curves.max_mass[:, None],
        "pressure_at_density": ensemble.pressure_at_density(layout.DENSITIES),
        "sound_speed_squared": ensemble.sound_speed_squared_at(layout.ENERGY_DENSITIES),
        "central_density": centres.density[:, None],
        "central_energy_density": centres.energy_density[:, None],
    }
    values = np.empty((2, len(curves), layout.QUANTITY_COUNT), np.float32)
    for name, grid in layout.QUANTITIES.items():
        if name not in quantities:
            masses = np.tile(grid, (len(curves), 1))
            quantities[name] = np.array(
                [
                    table.interpolate_column(name, curve_indices, masses, branch_choice)
                    for branch_choice in (0, 1)
                ]
            )
        logarithmic = name in layout.LOGARITHMIC
        values[..., layout.ROWS[name]] = (
            np.log(quantities[name]) if logarithmic else quantities[name]
        )
    return table, values
