"""The distributions of the true curves that forecasts and calibrations inject."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.random import Generator

from nsray.eos.priors import Prior
from nsray.eos.priors.registry import get_prior_name, is_prior_source
from nsray.errors import InputError
from nsray.inference.hypotheses import Inference, InferenceModel, get_hypothesis_names
from nsray.inference.posterior_sampling import infer
from nsray.io.fixed_priors import is_fixed_set, read_any_prior
from nsray.io.observation_reader import read_observations
from nsray.observations.base import Observation
from nsray.simulation.mock_files import TruthLike, resolve_true_curve
from nsray.stellar.branches import Branches
from nsray.stellar.curves import Curve, Curves

DEFAULT_DATA = "data-2025"
MAX_ATTEMPTS = 2000
_POSTERIOR_DRAW_COUNT = 2000
_BRANCH_POINTS = 128


class TrueCurve(NamedTuple):
    """One injected curve.

    Attributes
    ----------
    table : Branches
        Its stable branches.
    name : str, optional
        The hypothesis or the published table that it was drawn from.
    solution : Curve, optional
        The solver's result, unless the curve was drawn from a table.
    """

    table: Branches
    name: str = ""
    solution: Curve | None = None


class TruthDistribution(ABC):
    """A distribution of true curves."""

    @property
    def is_single_curve(self) -> bool:
        """Whether the distribution is a single curve."""
        return False

    @abstractmethod
    def draw_curve(self, rng: Generator, index: int, attempt: int) -> TrueCurve | None:
        """Draw one curve.

        Parameters
        ----------
        rng : numpy.random.Generator
        index : int
            The index of the trial.
        attempt : int
            The number of earlier draws that the trial rejected.

        Returns
        -------
        TrueCurve or None
            None if the draw is rejected.
        """


@dataclass(frozen=True, eq=False)
class PriorTruths(TruthDistribution):
    """Draws from the prior of `settings`, conditioned on its evidence."""

    settings: Inference

    @property
    def identity(self) -> object:
        """The values that identify the distribution in a fingerprint."""
        return self.settings

    def draw_curve(self, rng: Generator, index: int, attempt: int) -> TrueCurve | None:
        """Draw and solve an EOS; see `TruthDistribution.draw_curve`."""
        hypothesis, curve = _draw_prior_curve(self.settings, rng)
        return TrueCurve(curve.table, hypothesis, curve) if curve else None


@dataclass(frozen=True, eq=False)
class TabulatedTruths(TruthDistribution):
    """Equally probable `curves`."""

    curves: Branches

    @property
    def identity(self) -> object:
        """The values that identify the distribution in a fingerprint."""
        return [self.curves.curve, *self.curves.columns.values()]

    @property
    def is_single_curve(self) -> bool:
        """Whether the table holds one curve."""
        return len(self.curves) == 1

    def draw_curve(self, rng: Generator, index: int, attempt: int) -> TrueCurve | None:
        """Select a curve at random; see `TruthDistribution.draw_curve`."""
        member = self.curves[[int(rng.integers(len(self.curves)))]]
        return TrueCurve(member) if len(member.curve) else None


def resolve_truths(
    truth: TruthLike | Prior, settings: Inference, included: Sequence[Observation], seed: int
) -> tuple[str, PriorTruths | TabulatedTruths]:
    """Resolve a forecast's `truth` argument.

    Parameters
    ----------
    truth : str, EOS, curve or Prior
        "prior" is the prior of `settings`. "posterior" is conditioned on `included`, or on
        `DEFAULT_DATA` if that is empty.
    settings : Inference
    included : sequence of Observation
        The campaign's real observations.
    seed : int
        For sampling the posterior.

    Returns
    -------
    description : str
        For the forecast's summary.
    truths : PriorTruths or TabulatedTruths
    """
    if truth == "posterior":
        data = "the included data" if included else DEFAULT_DATA
        draws = infer(included or read_observations(DEFAULT_DATA), seed, settings).draws
        rows = np.random.default_rng(seed).choice(
            len(draws.weights), _POSTERIOR_DRAW_COUNT, p=draws.weights
        )
        tables = [part.curves.sample_branches(_BRANCH_POINTS) for part in draws.parts]
        truths = TabulatedTruths(Branches.concatenate(tables)[rows])
        return f"draws from the posterior given {data}", truths
    if truth == "prior":
        truth = settings.prior
    elif isinstance(truth, str) and (is_prior_source(truth) or is_fixed_set(truth)):
        truth = read_any_prior(truth)
    caveat = ", whether or not they fit the included data" if included else ""
    if not isinstance(truth, Prior):
        description = truth if isinstance(truth, str) else "one curve"
        return description, TabulatedTruths(resolve_true_curve(truth))
    if truth.is_finite_set:
        members = truth.members.curves.sample_branches(_BRANCH_POINTS)
        return f"the members of {truth.family}{caveat}", TabulatedTruths(members)
    truth_settings = Inference(**dict(settings) | {"prior": truth})
    return f"draws from the {get_prior_name(truth)} prior{caveat}", PriorTruths(truth_settings)


def _draw_prior_curve(settings: Inference, rng: Generator) -> tuple[str, Curve | None]:
    """Draw a hypothesis and then its curve, which is None if the evidence rejects it."""
    name = str(rng.choice(list(settings.hypotheses), p=list(settings.hypotheses.values())))
    model = InferenceModel(settings, name != "smooth", settings.build_observations())
    for _ in range(MAX_ATTEMPTS):
        points = rng.standard_normal((50, len(model.parameter_names)))
        curves = cast(Curves, model.solve_curves(points))  # A parametric prior is always solved.
        is_accepted = model.compute_log_weights(curves) > -rng.exponential(size=len(points))
        for row in np.flatnonzero(
            is_accepted & (get_hypothesis_names(model.assign_regions(curves)) == name)
        ).tolist():
            log_likelihoods, misfits = model.compare(curves[[row]], points[[row]])
            # A likelihood without a misfit, such as pQCD's, is itself a probability.
            log_acceptance = np.where(misfits > 0, -misfits / 2, log_likelihoods.clip(max=0)).sum()
            return name, curves[row] if log_acceptance > -rng.exponential() else None
    raise InputError(f"Almost no draw from the prior is {name}.")
