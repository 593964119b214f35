"""Sentences that report the sensitivity of a result to choices in the prior."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from nsray.inference.draws import Draws
from nsray.inference.hypotheses import TRANSITION
from nsray.inference.hypothesis_result import HypothesisResult
from nsray.inference.sampling.bayes_factors import LogEstimate

ALTERNATIVE_TRANSITION_MASSES = (0.5, 1.3)  # M☉
_TAIL_PROBABILITY = 0.05  # Prior probability of each tail
_MAX_TAIL_WEIGHT = 0.5  # A larger posterior weight in one tail is reported.


def describe_transition_mass_sensitivity(
    outcomes: Mapping[str, HypothesisResult], bayes_factor: LogEstimate, min_transition_mass: float
) -> list[str]:
    """Report whether another `min_transition_mass` would change the verdict on twins.

    Parameters
    ----------
    outcomes : mapping of str to HypothesisResult
        The results of all three hypotheses.
    bayes_factor : LogEstimate
        ln B of twins over one branch.
    min_transition_mass : float
        The value that was used, in M☉.

    Returns
    -------
    list of str
        One sentence, or none if the verdict is the same for all `ALTERNATIVE_TRANSITION_MASSES`.
    """
    verdict = bayes_factor.format_verdict("twins", "one")
    changes = []
    for mass in ALTERNATIVE_TRANSITION_MASSES:
        log_bayes_factor = _recompute_log_bayes_factor(outcomes, mass)
        other_verdict = LogEstimate(
            log_bayes_factor, 0, log_bayes_factor, log_bayes_factor
        ).format_verdict("twins", "one")
        if (
            mass != min_transition_mass
            and math.isfinite(log_bayes_factor)
            and other_verdict != verdict
        ):
            value_text = (
                f"{log_bayes_factor:+.1f}"
                if abs(log_bayes_factor) < 10
                else "above +10"
                if log_bayes_factor > 0
                else "below -10"
            )
            changes.append(f"{value_text} from {mass:g} M☉")
    if not changes:
        return []
    return [
        f"That depends on counting twins from {min_transition_mass:g} M☉ up: ln B would be "
        f"{' and '.join(changes)}."
    ]


def _recompute_log_bayes_factor(outcomes: Mapping[str, HypothesisResult], mass: float) -> float:
    """Recompute ln B for twins, reclassifying the draws with `mass` as `min_transition_mass`."""
    max_log_evidence = max(outcome.log_evidence for outcome in outcomes.values())
    prior, posterior = np.zeros(2), np.full(2, 1e-300)  # Indexed by (kinked, twins)
    for outcome in (outcomes[name] for name in TRANSITION):
        evidence = outcome.prior_fraction * math.exp(outcome.log_evidence - max_log_evidence)
        for sums, draws, scale in (
            (prior, outcome.prior, outcome.prior_fraction),
            (posterior, outcome.draws, evidence),
        ):
            if draws:
                twins = draws.evaluate(lambda curves: curves.has_twins(mass))
                sums += scale * np.bincount(twins.astype(int), draws.weights, 2)
    if not prior.all():
        return math.nan
    kinked, twins = posterior / prior
    return math.log(
        2 * twins / (kinked + math.exp(outcomes["smooth"].log_evidence - max_log_evidence))
    )


def describe_prior_edges(draws: Draws) -> list[str]:
    """Report the parameters that have most of their posterior weight in a tail of their prior.

    Parameters
    ----------
    draws : Draws
        Posterior draws.

    Returns
    -------
    list of str
        One sentence, or none if there is no such parameter.
    """
    tail_weights: dict[tuple[str, str], float] = defaultdict(float)
    for part in draws.parts:
        for side, sign in (("low", -1), ("high", 1)):
            weights = part.weights @ (sign * part.points > -ndtri(_TAIL_PROBABILITY))
            for name, weight in zip(part.model.parameter_names, weights, strict=True):
                tail_weights[name, side] += weight
    edge_parameters = [
        f"{name} ({side})"
        for (name, side), weight in tail_weights.items()
        if weight > _MAX_TAIL_WEIGHT
    ]
    if not edge_parameters:
        return []
    return [
        "The posterior piles up at the edge of the prior, in the outer "
        f"{_TAIL_PROBABILITY:.0%} for {', '.join(edge_parameters)}, so these odds and intervals "
        "depend on how far the prior reaches."
    ]
