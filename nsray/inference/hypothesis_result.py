"""The result of an inference under one hypothesis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from nsray.inference.draws import Draws
from nsray.inference.sampling.bayes_factors import LogEstimate


@dataclass(frozen=True, eq=False)
class HypothesisResult:
    """The prior, posterior and evidence conditional on one hypothesis.

    Attributes
    ----------
    prior : Draws
        Draws from the prior of the hypothesis.
    draws : Draws or None
        Draws from its posterior; None if the observations exclude every draw.
    evidence : LogEstimate
        Its log-evidence.
    fit_p_value : float
        The p-value of its best-fitting draw.
    evaluation_count : int
        The number of likelihood evaluations used.
    prior_probability : float, default 1
        Its probability before the data.
    prior_fraction : float, default 1
        The fraction of its model's prior that satisfies the hypothesis.
    """

    prior: Draws
    draws: Draws | None
    evidence: LogEstimate
    fit_p_value: float
    evaluation_count: int
    prior_probability: float = 1.0
    prior_fraction: float = 1.0

    @classmethod
    def combine(cls, outcomes: Mapping[str, HypothesisResult]) -> Self:
        """Average several hypotheses into one composite hypothesis.

        Parameters
        ----------
        outcomes : mapping of str to HypothesisResult
            The results by hypothesis name.

        Returns
        -------
        HypothesisResult
            Priors and evidences are weighted by prior probability, and posteriors by prior
            probability times evidence.
        """
        results = list(outcomes.values())
        probabilities = [result.prior_probability for result in results]
        evidence = LogEstimate.average([result.evidence for result in results], probabilities)
        posteriors = []
        for result in results:
            if result.draws and result.log_evidence > evidence.value - 100:
                weight = result.prior_probability * math.exp(result.log_evidence - evidence.value)
                posteriors.append((result.draws, weight))
        return cls(
            Draws.combine((result.prior, result.prior_probability) for result in results),
            Draws.combine(posteriors) if posteriors else None,
            evidence,
            max(result.fit_p_value for result in results),
            sum(result.evaluation_count for result in results),
            sum(probabilities),
        )

    @property
    def log_evidence(self) -> float:
        """Natural logarithm of the marginal likelihood."""
        return self.evidence.value

    @property
    def log_evidence_error(self) -> float:
        """Monte Carlo standard error of `log_evidence`; NaN if the evidence is only bounded."""
        return math.nan if self.evidence.bound else self.evidence.error

    @property
    def effective_samples(self) -> float:
        """Effective sample size of `draws`; 0 if there are none."""
        return self.draws.effective_count if self.draws else 0.0
