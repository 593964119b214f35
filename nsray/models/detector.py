"""Calibrated hypothesis tests for a break or a second branch in the mass-radius curve."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from nsray.models.base import Model, ModelResult, ResultTable
from nsray.models.calibration import QuantileRegressor, compute_set_features
from nsray.models.serialization import ModelCard, OnnxGraph

FALSE_ALARM_RATE = 0.01
TAIL_PROBABILITIES = np.array(
    [0.999, 0.98, 0.9, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1, 0.05, 0.02, 0.01, 0.004, 0.001]
)
# The second branch at which `power` is evaluated: critical mass (M☉) and radius gap (km)
REFERENCE_MASS, REFERENCE_GAP = 1.5, 1.0
# For a detector with both tests: the cases of `Detector.meanings`, then a break only.
TWO_TEST_MEANINGS = (
    "These stars favour a second branch: each simulated class of one-branch curve gives so clear a "
    "gap at most 1 time in 100, though a single curve with a very sharp kink can do so more often.",
    "These stars show no break, and would likely have revealed a 1 km gap at 1.5 M☉, but a smaller "
    "gap, or one at other masses, remains possible.",
    "These data cannot tell: they show no break, but would likely miss even a 1 km gap at 1.5 M☉.",
    "These stars show a sharp feature that smooth curves rarely give, but they cannot tell a "
    "second branch from a kink on one.",
)
_YES_NO = {False: "no", True: "yes"}


@dataclass(frozen=True)
class DetectionResult(ModelResult):
    """The result of a detector: scalars for one set of stars, arrays for many.

    Attributes
    ----------
    score : float or ndarray
        Test statistic. Larger values favor a second branch.
    p_value : float or ndarray
        Probability that a one-branch curve, observed with these errors, scores as high; at least
        0.001. For the set detector it is that of the least favorable class of one-branch curves,
        and never below `break_p_value`.
    detected : bool or ndarray
        Whether `p_value` is at most 0.01.
    threshold : float or ndarray
        The score that corresponds to a p-value of 0.01.
    power : float or ndarray
        Probability that similar observations detect a 1 km gap at 1.5 M☉.
    meaning : str or ndarray
        Interpretation in one or two sentences.
    break_score, break_p_value, break_detected, break_power : scalar, ndarray or None
        The same for a break (any sharp feature, on one branch or two) against smooth curves. None
        except for the set detector.
    """

    maskable_fields = "p_value", "detected", "meaning", "break_p_value", "break_detected"

    score: Any
    p_value: Any
    detected: Any
    threshold: Any
    power: Any
    meaning: Any
    break_score: Any = None
    break_p_value: Any = None
    break_detected: Any = None
    break_power: Any = None

    @property
    def p_value_text(self) -> str:
        """The p-value of a single set, formatted by `format_p_value`."""
        return format_p_value(self.p_value)

    def format_table(self) -> ResultTable:
        """Format the result of a single set as a table, with `meaning` as its note."""
        power = "Chance of detecting a 1 km gap at 1.5 M☉", f"{self.power:.0%}"
        if self.break_p_value is None:
            rows = [
                ("Score", f"{self.score:.2f}"),
                ("Threshold for these stars and errors", f"{self.threshold:.2f}"),
                ("p-value", self.p_value_text),
                ("Detected (p ≤ 0.01)", _YES_NO[self.detected]),
            ]
            return ResultTable(("Verdict", ""), [*rows, power], self.meaning)
        comparison_rows = [
            ("Against", "smooth curves", "any one branch"),
            ("p-value", format_p_value(self.break_p_value), self.p_value_text),
            ("Detected (p ≤ 0.01)", _YES_NO[self.break_detected], _YES_NO[self.detected]),
            (power[0], f"{self.break_power:.0%}", power[1]),
        ]
        return ResultTable(
            ("Verdict", "A break?", "A second branch?"), comparison_rows, self.meaning
        )


def format_p_value(p_value: float) -> str:
    """Format a p-value with two significant digits.

    Parameters
    ----------
    p_value : float
        The p-value.

    Returns
    -------
    str
        The number, followed by "or less" at the smallest calibrated value, 0.001.
    """
    return f"{p_value:.2g} or less" if p_value <= TAIL_PROBABILITIES[-1] else f"{p_value:.2g}"


class Detector(Model[DetectionResult]):
    """A test for a second branch, calibrated for the errors and masses of each set.

    Parameters
    ----------
    card : ModelCard
        Model metadata.
    graph : OnnxGraph
        The exported network.
    calibration : dict[str, ndarray]
        Serialized quantile regressors of the score under the null hypothesis ("null") and with the
        reference gap ("gapped"), and optionally of the break score ("smooth", "broken").
    """

    # Interpretations of a detection, a non-detection, and a non-detection with low power
    meanings: tuple[str, ...] = (
        "These stars show a break in radius: a second branch, or a sharp transition on one.",
        "These stars show no second branch, and would likely reveal a 1 km gap at 1.5 M☉.",
        "These data cannot tell: they show no second branch, but would likely miss a 1 km gap.",
    )

    def __init__(
        self, card: ModelCard, graph: OnnxGraph, calibration: dict[str, np.ndarray]
    ) -> None:
        super().__init__(card, graph)
        self._regressors = {
            name: QuantileRegressor.from_arrays(name, calibration)
            for name in ("null", "gapped", "smooth", "broken")
            if f"{name}.0" in calibration
        }
        if "smooth" in self._regressors:
            self.meanings = TWO_TEST_MEANINGS

    def evaluate(self, table: np.ndarray) -> DetectionResult:
        """Test sets of stars without validating them.

        Parameters
        ----------
        table : ndarray, shape (set_count, star_count, column_count)
            Sets in the format of `Stars.table`.

        Returns
        -------
        DetectionResult
            One entry per set.
        """
        score, *break_scores = self.graph(table).reshape(len(table), -1).T
        features = compute_set_features(self.graph.add_missing_columns(table))
        p_value, threshold, power = self._calibrate_score(score, features, "null", "gapped")
        meaning_index, break_fields = 1 + (power < 0.5), []
        if break_scores:
            break_p_value, _, break_power = self._calibrate_score(
                break_scores[0], features, "smooth", "broken"
            )
            break_detected = break_p_value <= FALSE_ALARM_RATE
            # A second branch is also a break.
            p_value, power = np.maximum(p_value, break_p_value), np.minimum(power, break_power)
            break_fields = [break_scores[0], break_p_value, break_detected, break_power]
            meaning_index = np.where(break_detected, 3, 1 + (break_power < 0.5))
        detected = p_value <= FALSE_ALARM_RATE
        meaning = np.array(self.meanings, object)[np.where(detected, 0, meaning_index)]
        return DetectionResult(score, p_value, detected, threshold, power, meaning, *break_fields)

    def _calibrate_score(
        self, score: np.ndarray, features: np.ndarray, *names: str
    ) -> list[np.ndarray]:
        """Return the p-value, threshold and power from the named null and alternative."""
        null, alternative = (self._regressors[name] for name in names)
        quantiles = null(features)
        threshold = quantiles[:, abs(1 - null.levels - FALSE_ALARM_RATE).argmin()]
        power = alternative.compute_exceedance(alternative(features), threshold)
        return [null.compute_exceedance(quantiles, score), threshold, power]


class FlowDetector(Detector):
    """An anomaly detector, whose interpretations name its training ensemble.

    The flow models only that ensemble, so a detection need not be a second branch.

    Parameters
    ----------
    card : ModelCard
        Model metadata.
    graph : OnnxGraph
        The exported network.
    calibration : dict[str, ndarray]
        As for `Detector`.
    """

    def __init__(
        self, card: ModelCard, graph: OnnxGraph, calibration: dict[str, np.ndarray]
    ) -> None:
        super().__init__(card, graph, calibration)
        ((name, settings),) = card.config["ensembles"].items()
        if settings["file"]:
            ensemble = f"the curves of {PurePath(settings['file']).name}"
        else:
            family = settings["prior"].get("kind", "").replace("_", "-") or name
            ensemble = f"the {family} ensemble"
            if name != family:
                ensemble += f" {name!r}"
        self.meanings = (
            f"These stars are unlike {ensemble}. A second branch is one cause; "
            "one branch of another shape is another.",
            f"These stars are like {ensemble}.",
            f"These stars are like {ensemble}, but would likely miss a 1 km gap.",
        )
