"""Summary statistics of a forecast's repeats, each with its standard error."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats.mstats import mjci

from nsray.forecasting.recovery import RECOVERED_QUANTITIES, covers_truth
from nsray.forecasting.trials import Row


def summarize_repeats(rows: Sequence[Row]) -> dict[str, Any]:
    """Summarize the repeats of a forecast. A refused repeat counts as not detecting twins.

    Parameters
    ----------
    rows : sequence of dict
        One row for each repeat.

    Returns
    -------
    dict
        The width, bias and coverage of each quantity's 90% credible interval, and the twin
        detection rates, each with its ``_error``. None where no repeat supports a statistic.
    """
    refusals = [row["refusal"] for row in rows if row["refusal"]]
    summary = {"repeats": len(rows), "refused": len(refusals)}
    statistics: dict[str, tuple[Any, float | None]] = {}
    for name in RECOVERED_QUANTITIES:
        estimates = [row[name] for row in rows if name in row]
        statistics[f"{name}_width"] = _estimate_median(
            [estimate["high"] - estimate["low"] for estimate in estimates]
        )
        statistics[f"{name}_bias"] = _estimate_mean(
            [estimate["median"] - estimate["truth"] for estimate in estimates]
        )
        statistics[f"{name}_coverage"] = _estimate_proportion(
            [covers_truth(estimate) for estimate in estimates]
        )
    tested_rows = rows if any("twins_found" in row for row in rows) else []
    for name, truths in (
        ("twins_found", (True, False)),
        ("twins_power", (True,)),
        ("false_alarm", (False,)),
    ):
        statistics[name] = _estimate_proportion(
            [r.get("twins_found", False) for r in tested_rows if r["twins"] in truths]
        )
    for name, (value, error) in statistics.items():
        summary |= {name: value, f"{name}_error": error}  # type: ignore[dict-item]
    return summary | {
        "truths_with_twins": sum(row["twins"] for row in rows),
        "first_refusal": next(iter(refusals), None),
    }


def compare_repeats(approximate: Sequence[Row], exact: Sequence[Row]) -> dict[str, Any]:
    """Compare a neural posterior with the sampler on the same repeats.

    Parameters
    ----------
    approximate : sequence of dict
        The network's rows.
    exact : sequence of dict
        The sampler's rows for the first repeats.

    Returns
    -------
    dict
        Each quantity's interval width ratios and median shifts, and the number of repeats that
        agree on twins.
    """
    comparison: dict[str, Any] = {"checks": len(exact)}
    pairs = list(zip(approximate, exact, strict=False))
    for name in RECOVERED_QUANTITIES:
        estimate_pairs = [
            (neural[name], sampled[name])
            for neural, sampled in pairs
            if name in neural and name in sampled
        ]
        widths = np.reshape(
            [[estimate["high"] - estimate["low"] for estimate in pair] for pair in estimate_pairs],
            (-1, 2),
        )
        comparison[f"{name}_width_ratios"] = (widths[:, 0] / widths[:, 1]).tolist()
        comparison[f"{name}_shifts"] = [
            neural["median"] - sampled["median"] for neural, sampled in estimate_pairs
        ]
    comparison["twins_agree"] = sum(a.get("twins_found") == b.get("twins_found") for a, b in pairs)
    return comparison


def _estimate_median(values: Sequence[float]) -> tuple[dict[str, float] | None, float | None]:
    """Return the median with the central 90% interval, and the median's standard error."""
    if not values:
        return None, None
    median, low, high = np.quantile(values, [0.5, 0.05, 0.95]).tolist()
    error = float(mjci(values, [0.5])[0]) if len(values) > 2 else _estimate_mean(values)[1]
    return {"median": median, "low": low, "high": high}, error


def _estimate_mean(values: Sequence[float]) -> tuple[float | None, float | None]:
    error = float(np.std(values, ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None
    return float(np.mean(values)) if values else None, error


def _estimate_proportion(outcomes: Sequence[bool]) -> tuple[float | None, float | None]:
    """Return a proportion and its distance to the far Wilson bound, which is never 0."""
    if not (n := len(outcomes)):
        return None, None
    proportion = sum(outcomes) / n
    return proportion, (
        abs(0.5 - proportion) + math.sqrt(n * proportion * (1 - proportion) + 0.25)
    ) / (n + 1)
