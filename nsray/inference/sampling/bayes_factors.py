"""Log-evidences and log Bayes factors, as estimates or, with too few samples, as bounds."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

MIN_EFFECTIVE_SAMPLES = 100  # Below this, quantiles and evidences are unreliable.
# This far below the best log-evidence, a mode that is too rare to be sampled could dominate.
MAX_LOG_EVIDENCE_GAP = 15.0
# Margins around an undersampled log-evidence. The lower is Markov's inequality at 95%. The upper
# is heuristic, since such estimates tend to be too low.
_LOWER_MARGIN, _UPPER_MARGIN = 3.0, 5.0
# The scale of Kass and Raftery (1995), in |ln B|.
_STRENGTHS = ((5, "very strongly favour"), (3, "strongly favour"), (1, "mildly favour"))


class LogEstimate(NamedTuple):
    """A Monte Carlo estimate of a log-evidence or a log Bayes factor.

    Attributes
    ----------
    value, error : float
        The estimate and its standard error.
    low, high : float
        Bounds, which equal `value` unless an undersampled hypothesis contributes.
    """

    value: float
    error: float
    low: float
    high: float

    @classmethod
    def from_log_evidence(
        cls, value: float, error: float, effective_count: float, max_log_evidence: float
    ) -> Self:
        """Create an estimate, with bounds if it is undersampled or far below the best.

        Parameters
        ----------
        value, error : float
            The log-evidence and its standard error.
        effective_count : float
            The effective sample size.
        max_log_evidence : float
            The highest log-evidence of any hypothesis.

        Returns
        -------
        LogEstimate
            With `error` 0 if only bounds are reliable.
        """
        if (
            effective_count >= MIN_EFFECTIVE_SAMPLES
            and value > max_log_evidence - MAX_LOG_EVIDENCE_GAP
        ):
            return cls(value, error, value, value)
        return cls(
            value,
            0.0,
            value - _LOWER_MARGIN,
            max(value, max_log_evidence - MAX_LOG_EVIDENCE_GAP) + _UPPER_MARGIN,
        )

    @classmethod
    def average(cls, estimates: Sequence[LogEstimate], weights: Sequence[float]) -> Self:
        """Compute the logarithm of a weighted mean of evidences.

        Parameters
        ----------
        estimates : sequence of LogEstimate
            Independent log-evidences.
        weights : sequence of float
            Their relative weights.

        Returns
        -------
        LogEstimate
            With the errors and bounds propagated.
        """
        values, errors, lows, highs = np.transpose(estimates)
        log_weights = np.log(np.divide(weights, sum(weights)))
        value, low, high = (float(logsumexp(x + log_weights)) for x in (values, lows, highs))
        contributions = np.exp(values + log_weights - max(value, -1e300))
        return cls(value, float(np.linalg.norm(contributions * errors)), low, high)

    def subtract(self, other: LogEstimate) -> LogEstimate:
        """Subtract another log-evidence.

        Parameters
        ----------
        other : LogEstimate
            An independent estimate.

        Returns
        -------
        LogEstimate
            The log Bayes factor of this hypothesis over the other.
        """
        error = math.hypot(self.error, other.error)
        return LogEstimate(
            self.value - other.value, error, self.low - other.high, self.high - other.low
        )

    @property
    def bound(self) -> str | None:
        """Which bound ("upper" or "lower") replaces an unreliable value; otherwise None."""
        if self.high - self.low < 0.1:
            return None
        return "upper" if self.value < 0 else "lower"

    @property
    def reported_value(self) -> float:
        """The value, or the bound rounded outwards to an integer."""
        if self.bound is None:
            return self.value
        return float(np.ceil(self.high) if self.bound == "upper" else np.floor(self.low))

    def format_verdict(self, numerator: str, denominator: str) -> str:
        """State the strength of this log Bayes factor on the Kass and Raftery (1995) scale.

        Parameters
        ----------
        numerator, denominator : str
            The names of the two hypotheses.

        Returns
        -------
        str
            The strongest statement that holds for every value between `low` and `high`.
        """
        for threshold, strength in _STRENGTHS:
            if self.low >= threshold:
                return f"These data {strength} {numerator} over {denominator}."
            if self.high <= -threshold:
                return f"These data {strength} {denominator} over {numerator}."
        return f"These data do not decide between {denominator} and {numerator}."
