"""Adaptive importance sampling for a standard normal prior and a vectorized likelihood.

The model partitions parameter space into *regions*, one per potential mode, which are sampled
independently. Each *round* draws a batch from the region's proposal, raises the inverse temperature
β of the likelihood as far as the effective sample size allows, and refits the proposal (Cornuet,
Marin, Mira and Robert 2012). Every batch is drawn after its proposal was fitted, so at β = 1 each
gives an unbiased estimate of the evidence.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from nsray.compilation.decorators import FloatArray, IntArray
from nsray.inference.sampling.proposals import Proposal, fit_proposal
from nsray.observations.likelihood.gaussian_mixtures import compute_effective_sample_size


class Evaluation(NamedTuple):
    """The model's output for a set of points. Every field has shape (point_count,).

    Attributes
    ----------
    log_likelihood : ndarray
        The log-likelihood.
    log_weight : ndarray
        The logarithm of a factor of the prior, which is never tempered.
    region : ndarray of int
        The region label; −1 outside all regions.
    misfit : ndarray
        The χ² of all the data.
    """

    log_likelihood: FloatArray
    log_weight: FloatArray
    region: IntArray
    misfit: FloatArray

    @classmethod
    def concatenate(cls, parts: Sequence[Evaluation]) -> Evaluation:
        """Concatenate evaluations.

        Parameters
        ----------
        parts : sequence of Evaluation
            At least one.

        Returns
        -------
        Evaluation
            Their points, in order.
        """
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


# Evaluates points, computing likelihoods only in the region with the given label.
ModelFunction = Callable[[FloatArray, int], Evaluation]


_DRAWS_PER_DIMENSION = 80  # Minimum batch size, per dimension
_MAX_BATCH_SIZE = 20_000
_FIT_SAMPLES_PER_DIMENSION = 10  # Effective samples that a proposal is fitted to
_FIT_BATCH_COUNT = 8  # The most recent batches that a proposal is fitted to
_MAX_FIT_SAMPLES = 4000
# The minimum sample size applies in full above this fraction of the hypothesis's evidence.
_SIGNIFICANT_FRACTION, _MIN_REGION_SAMPLES = 1e-3, 30
# A region is pruned when its log-evidence at equal β is this far below that of another region.
_PRUNE_GAP_SAME_HYPOTHESIS, _PRUNE_GAP_OTHER_HYPOTHESIS = 7.0, 17.0
_MISFIT_MARGIN = 6.0  # At β, the minimum χ² may still fall by this times dimension_count / β.


class Batch(NamedTuple):
    """The points of one round that lie in a region and have a nonzero likelihood.

    Attributes
    ----------
    points : ndarray, shape (point_count, dimension_count)
        Standard normal coordinates.
    log_likelihood, misfit : ndarray, shape (point_count,)
        See `Evaluation`.
    log_ratio : ndarray, shape (point_count,)
        ln(prior density / proposal density).
    draw_count : int
        The number of points drawn, including those discarded.
    """

    points: FloatArray
    log_likelihood: FloatArray
    log_ratio: FloatArray
    misfit: FloatArray
    draw_count: int

    @classmethod
    def from_evaluation(
        cls, points: FloatArray, evaluation: Evaluation, label: int, log_ratio: FloatArray
    ) -> Batch:
        """Select the evaluated points that belong to a region.

        Parameters
        ----------
        points : ndarray, shape (draw_count, dimension_count)
            All points drawn.
        evaluation : Evaluation
            Their evaluation.
        label : int
            The region.
        log_ratio : ndarray, shape (draw_count,)
            ln(standard normal density / proposal density).

        Returns
        -------
        Batch
            With the prior weights included in its `log_ratio`.
        """
        mask = (evaluation.region == label) & np.isfinite(evaluation.log_likelihood)
        columns = (
            points,
            evaluation.log_likelihood,
            log_ratio + evaluation.log_weight,
            evaluation.misfit,
        )
        return cls(*(column[mask] for column in columns), len(points))  # type: ignore[call-arg]

    def compute_clipped_weights(self, beta: float) -> FloatArray:
        """Compute importance weights, with the largest √n / 4 clipped.

        Parameters
        ----------
        beta : float
            The inverse temperature.

        Returns
        -------
        ndarray, shape (point_count,)
            Scaled so that their sum is their effective sample size.
        """
        if not len(self.points):
            return np.empty(0)
        log_weights = beta * self.log_likelihood + self.log_ratio
        rank = len(log_weights) - 1 - int(math.sqrt(len(log_weights)) / 4)
        weights = np.exp(np.minimum(log_weights - np.partition(log_weights, rank)[rank], 0))
        return weights * (weights.sum() / (weights @ weights))


class WeightedSamples(NamedTuple):
    """Importance samples whose unnormalized weights sum to the evidence.

    Attributes
    ----------
    points : ndarray, shape (sample_count, dimension_count)
        Standard normal coordinates.
    log_weights : ndarray, shape (sample_count,)
        Logarithms of the unnormalized weights.
    """

    points: FloatArray
    log_weights: FloatArray

    @classmethod
    def concatenate(cls, parts: Sequence[WeightedSamples]) -> WeightedSamples:
        """Concatenate samples.

        Parameters
        ----------
        parts : sequence of WeightedSamples
            At least one.

        Returns
        -------
        WeightedSamples
            Its evidence is the sum of theirs.
        """
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def log_evidence(self) -> float:
        """Logarithm of the sum of the weights; −∞ without samples."""
        return float(logsumexp(self.log_weights)) if len(self.points) else -math.inf

    @property
    def weights(self) -> FloatArray:
        """Weights normalized to sum to 1."""
        return np.exp(self.log_weights - self.log_evidence)

    @property
    def effective_count(self) -> float:
        """Effective sample size; 0 without samples."""
        return compute_effective_sample_size(self.weights) if len(self.points) else 0.0


@dataclass(eq=False)
class RegionSampler:
    """The sampler of one region.

    Attributes
    ----------
    model : callable
        Maps points and `label` to an `Evaluation`.
    label : int
        The region.
    hypothesis : str
        The hypothesis that contains the region.
    log_prior_fraction : float
        Logarithm of the fraction of the prior that satisfies `hypothesis`.
    rng : Generator
        The region's own random stream.
    batches : list of Batch
        All batches so far. The first is drawn from the prior.
    beta : float
        The current inverse temperature, from 0 to 1.
    tempered_batch_count : int
        The number of batches drawn before β reached 1.
    history : dict of float to list of float
        The log-evidence after each round, by β.
    """

    model: ModelFunction
    label: int
    hypothesis: str
    log_prior_fraction: float
    rng: Generator
    batches: list[Batch]
    beta: float = 0.0
    tempered_batch_count: int = 0
    history: dict[float, list[float]] = field(default_factory=dict)

    @property
    def dimension_count(self) -> int:
        """Number of parameters."""
        return self.batches[0].points.shape[1]

    @property
    def evaluation_count(self) -> int:
        """Number of points evaluated, excluding the initial prior batch."""
        return sum(batch.draw_count for batch in self.batches[1:])

    def collect_samples(self, beta: float = 1.0) -> WeightedSamples:
        """Collect the batches drawn at β = 1 except their first third, or else the last batch.

        Parameters
        ----------
        beta : float, default 1
            The inverse temperature of the weights.

        Returns
        -------
        WeightedSamples
            Their weights sum to the region's contribution to the evidence.
        """
        untempered = self.batches[self.tempered_batch_count :] if self.beta == 1 else []
        batches = untempered[(len(untempered) + 1) // 3 :] or self.batches[-1:]
        scale = math.log(sum(batch.draw_count for batch in batches)) + self.log_prior_fraction
        return WeightedSamples.concatenate(
            [
                WeightedSamples(batch.points, beta * batch.log_likelihood + batch.log_ratio - scale)
                for batch in batches
            ]
        )

    def select_best_points(self, count: int) -> FloatArray:
        """Select the points with the smallest misfit in all batches.

        Parameters
        ----------
        count : int
            The maximum number of points.

        Returns
        -------
        ndarray, shape (at most count, dimension_count)
            By increasing misfit.
        """
        misfits = np.concatenate([batch.misfit for batch in self.batches])
        return np.vstack([batch.points for batch in self.batches])[misfits.argsort()[:count]]

    def advance(self, target_count: float) -> None:
        """Run one round: update β, fit a proposal, and evaluate a batch from it.

        Parameters
        ----------
        target_count : float
            The target effective sample size, which sets the batch size at β = 1.
        """
        batch_size = _DRAWS_PER_DIMENSION * self.dimension_count
        if self.beta < 1:
            self.beta, self.tempered_batch_count = self._find_next_beta(), len(self.batches)
        else:
            last_batch = self.batches[-1]
            deficit = target_count - self.collect_samples().effective_count
            required_size = (
                1.1
                * deficit
                * last_batch.draw_count
                / max(last_batch.compute_clipped_weights(1).sum(), 1)
            )
            batch_size = int(
                np.clip(
                    required_size, batch_size, min(1.5 * last_batch.draw_count, _MAX_BATCH_SIZE)
                )
            )
        points, log_density = self._fit_proposal().propose(batch_size, self.rng)
        log_prior = -0.5 * ((points**2).sum(axis=1) + self.dimension_count * math.log(2 * math.pi))
        evaluation = self.model(points, self.label)
        self.batches.append(
            Batch.from_evaluation(points, evaluation, self.label, log_prior - log_density)
        )
        self.history.setdefault(self.beta, []).append(self.collect_samples(self.beta).log_evidence)

    def _compute_recent_weights(self, beta: float) -> FloatArray:
        return np.concatenate(
            [batch.compute_clipped_weights(beta) for batch in self.batches[-_FIT_BATCH_COUNT:]]
        )

    def _find_next_beta(self) -> float:
        """Find the highest β with enough effective samples, by bisection in ln β."""

        def has_enough_samples(log_beta: float) -> bool:
            return bool(
                self._compute_recent_weights(math.exp(log_beta)).sum()
                >= _FIT_SAMPLES_PER_DIMENSION * self.dimension_count
            )

        if has_enough_samples(0.0):
            return 1.0
        low, high = math.log(self.beta or 1e-12), 0.0
        while high - low > 0.05:
            middle = (low + high) / 2
            low, high = (middle, high) if has_enough_samples(middle) else (low, middle)
        return max(math.exp(low), self.beta)

    def _fit_proposal(self) -> Proposal:
        points = np.vstack([batch.points for batch in self.batches[-_FIT_BATCH_COUNT:]])
        weights = self._compute_recent_weights(self.beta)
        if weights.sum() < 3:  # The proposals almost missed the region: restart from the prior.
            points, weights = self.batches[0].points, np.ones(len(self.batches[0].points))
        mask, weights = _prune_samples(
            weights, max(weights.sum() / _MAX_FIT_SAMPLES, 0.3), self.rng
        )
        return fit_proposal(points[mask], weights)


def sample(
    regions: Sequence[RegionSampler],
    targets: Callable[[Mapping[str, float]], Mapping[str, float]],
    budget: int,
    misfit_limit: float = math.inf,
    apply: Callable = map,
    report: Callable[[float], None] = lambda _: None,
) -> dict[str, WeightedSamples]:
    """Advance the regions until every hypothesis reaches its target or exhausts its budget.

    Parameters
    ----------
    regions : sequence of RegionSampler
        The samplers, which are updated in place.
    targets : callable
        Maps the current log-evidences to target effective sample sizes, both by hypothesis.
    budget : int
        No round starts for a hypothesis that has used this many evaluations.
    misfit_limit : float, default inf
        A region whose χ² cannot fall below this is pruned.
    apply : callable, default map
        Runs one round of several regions; pass an executor's `map` for parallelism.
    report : callable, optional
        Receives the approximate completed fraction before each round.

    Returns
    -------
    dict of str to WeightedSamples
        The posterior samples of each hypothesis.
    """
    groups: dict[str, list[RegionSampler]] = {}
    for region in regions:
        groups.setdefault(region.hypothesis, []).append(region)
    while True:
        samples_by_region = {region: region.collect_samples() for region in regions}
        hypothesis_samples = {
            name: WeightedSamples.concatenate([samples_by_region[region] for region in group])
            for name, group in groups.items()
        }
        target_counts = targets(
            {name: samples.log_evidence for name, samples in hypothesis_samples.items()}
        )
        pending = {}
        for name, group in groups.items():
            if sum(region.evaluation_count for region in group) >= budget:
                continue
            for region in group:
                target = _allocate_target(
                    samples_by_region[region], hypothesis_samples[name], target_counts[name]
                )
                if region.beta < 1:
                    # A tempered batch is unbiased too, given enough effective samples at β = 1.
                    target = max(target, _MIN_REGION_SAMPLES)
                below_target = samples_by_region[region].effective_count < target
                if below_target and not _should_prune(region, samples_by_region, misfit_limit):
                    pending[region] = target
        if not pending:
            return hypothesis_samples
        counts = [
            min(hypothesis_samples[name].effective_count, target_counts[name]) for name in groups
        ]
        tempering_progress = np.mean(
            [region.beta**0.25 if region in pending else 1 for region in regions]
        )
        report(0.4 * tempering_progress + 0.6 * sum(counts) / max(sum(target_counts.values()), 1))
        list(apply(RegionSampler.advance, pending, pending.values()))


def _allocate_target(
    region_samples: WeightedSamples, hypothesis_samples: WeightedSamples, target_count: float
) -> float:
    """Allocate a region's part of `target_count`: fractions s with sizes n give 1 / Σ(s²/n)."""
    if not (target_count and len(region_samples.points)):
        return 0.0
    fraction = math.exp(region_samples.log_evidence - hypothesis_samples.log_evidence)
    min_count = _MIN_REGION_SAMPLES * min(fraction / _SIGNIFICANT_FRACTION, 1)
    return (
        max(min_count, fraction * target_count)
        if hypothesis_samples.effective_count < target_count
        else min_count
    )


def _should_prune(
    region: RegionSampler,
    samples_by_region: Mapping[RegionSampler, WeightedSamples],
    misfit_limit: float,
) -> bool:
    """Test whether a region at β < 1 is far below another in evidence, or can never fit."""
    if not region.history or region.beta == 1:
        return False
    recent = region.batches[-_FIT_BATCH_COUNT:]
    min_misfit = min(batch.misfit.min(initial=math.inf) for batch in recent)
    if min_misfit - _MISFIT_MARGIN * region.dimension_count / region.beta > misfit_limit:
        return True
    tempered_log_evidence, log_evidence = (
        max(region.history[region.beta]),
        samples_by_region[region].log_evidence,
    )
    for other in samples_by_region:
        if other.history and min(other.history) <= region.beta <= other.beta:
            log_evidences = [estimates[-1] for estimates in other.history.values()]
            gap = (
                float(np.interp(region.beta, list(other.history), log_evidences))
                - tempered_log_evidence
            )
            # A single high-weight point can already show that the gap closes at β = 1.
            gap = min(
                gap,
                samples_by_region[other].log_evidence
                - log_evidence
                + _PRUNE_GAP_SAME_HYPOTHESIS / 3,
            )
            same_hypothesis = other.hypothesis == region.hypothesis
            if gap > (
                _PRUNE_GAP_SAME_HYPOTHESIS if same_hypothesis else _PRUNE_GAP_OTHER_HYPOTHESIS
            ):
                return True
    return False


def thin_samples(samples: WeightedSamples, rng: Generator) -> WeightedSamples:
    """Discard low-weight samples without bias, losing at most 10% of the effective sample size.

    Parameters
    ----------
    samples : WeightedSamples
        The samples to thin.
    rng : Generator
        The source of randomness.

    Returns
    -------
    WeightedSamples
        A subset with the same evidence.
    """
    mask, weights = _prune_samples(samples.weights, 0.3 / samples.effective_count, rng)
    return WeightedSamples(
        samples.points[mask], np.log(weights / weights.sum()) + samples.log_evidence
    )


def _prune_samples(
    weights: FloatArray, min_weight: float, rng: Generator
) -> tuple[np.ndarray, FloatArray]:
    """Apply Russian roulette below `min_weight`; return the survivor mask and the new weights."""
    mask = weights > min_weight * rng.random(len(weights))
    return mask, np.maximum(weights[mask], min_weight)
