"""Tables and sentences from a posterior summary, for the terminal and the report."""

from typing import Any

from nsray.inference.hypotheses import HYPOTHESES
from nsray.observations.intervals import Interval, format_interval
from nsray.quantities import HEADLINE_QUANTITIES, SUMMARY_QUANTITIES, TRANSITION_QUANTITIES

Summary = dict[str, Any]
Table = tuple[list[str], list[list[str]]]  # (header, rows)

_ROW_FORMATS = {
    **{
        quantity.name: (quantity.heading, quantity.summary_format)
        for quantity in (*SUMMARY_QUANTITIES, *TRANSITION_QUANTITIES)
    },
    "share_reaching_2_0": ("Reaches 2 M☉", ".0%"),
    "probability": ("Probability", ".2g"),
    "log_evidence": ("ln evidence", ".2f"),
    "effective_samples": ("Eff. samples", ","),
}


def _format_cell(column: Summary, key: str) -> str:
    value, format_spec = column.get(key), _ROW_FORMATS[key][1]
    if isinstance(value, dict):
        return format_interval(Interval(**value), format_spec)
    if (bound := column.get(f"{key}_bound")) is not None:
        return f"< {bound:.1f}"
    return "" if value is None else format(value, format_spec)


def _build_table(columns: dict[str, Summary], level: float) -> Table:
    rows = [
        [label, *(_format_cell(column, key) for column in columns.values())]
        for key, (label, _) in _ROW_FORMATS.items()
    ]
    return [f"Median, {100 * level:g}%", *columns], [row for row in rows if any(row[1:])]


def _select_elementary_hypotheses(summary: Summary) -> dict[str, Summary]:
    """Return the summaries of the hypotheses in `HYPOTHESES`, without their combinations."""
    return {name: result for name, result in summary["hypotheses"].items() if name in HYPOTHESES}


def build_result_table(summary: Summary) -> Table:
    """Tabulate the credible intervals, with one column per hypothesis and one for their average.

    Parameters
    ----------
    summary : dict
        Summary of a posterior or of a neural approximation. Rows without a value are omitted.

    Returns
    -------
    header : list of str
        Column labels.
    rows : list of list of str
        Formatted cells.
    """
    if summary.get("approximate"):
        probabilities = {
            name.capitalize(): result for name, result in summary["hypotheses"].items()
        }
        return _build_table({"Approximation": summary} | probabilities, summary["level"])
    columns = {
        f"If {name}": result for name, result in _select_elementary_hypotheses(summary).items()
    }
    averaged = {"All, averaged": summary} if len(columns) > 1 else {}
    return _build_table(averaged | columns, summary["level"])


def format_log_bayes_factor(summary: Summary, feature: str) -> str:
    """Format a log Bayes factor with its sampling error, or as a bound.

    Parameters
    ----------
    summary : dict
        Output of `Posterior.summary`.
    feature : {"twins", "transition"}
        What a positive value favors: twin stars, or a first-order phase transition.

    Returns
    -------
    str
        For example "+1.20 ± 0.05" or "below -7". Empty if the Bayes factor is undefined.
    """
    prefix = "log_bayes_factor" if feature == "twins" else f"log_bayes_factor_{feature}"
    if (value := summary[f"log_bayes_factor_{feature}"]) is None:
        return ""
    if bound := summary[f"{prefix}_bound"]:
        return f"{'below' if bound == 'upper' else 'above'} {value:+.0f}"
    return f"{value:+.2f} ± {summary[f'{prefix}_error']:.2f}"


def format_conclusions(summary: Summary) -> list[str]:
    """State the Bayes factors, their interpretation and any sampling limitations.

    Parameters
    ----------
    summary : dict
        Summary of a posterior or of a neural approximation.

    Returns
    -------
    list of str
        Sentences in display order.
    """
    sentences = [summary["verdict"], *summary["caveats"]]
    if summary.get("approximate"):
        return sentences
    if log_bayes_factor := format_log_bayes_factor(summary, "twins"):
        # The verdict on twins already ends with the caveats.
        sentences = [f"Twins: ln B is {log_bayes_factor}. {summary['verdict']}"]
    if log_bayes_factor := format_log_bayes_factor(summary, "transition"):
        sentences.append(
            f"A transition: ln B is {log_bayes_factor}. {summary['transition_verdict']}"
        )
    for name, result in _select_elementary_hypotheses(summary).items():
        if result["log_evidence"] is None or not result["fits"]:
            cause = "Too few of its draws count" if result["fits"] else "None of its draws fits"
            sentences.append(f"{cause}, so the column for {name} has no intervals.")
    settings = summary["settings"]
    evaluation_count = max(
        result["evaluations"] for result in _select_elementary_hypotheses(summary).values()
    )
    is_undersampled = summary["effective_samples"] < 0.8 * settings["effective_samples"]
    if is_undersampled and evaluation_count >= settings["max_evaluations"]:
        sentences.append("Sampling stopped early; raise max_evaluations for more samples.")
    return sentences


def build_prior_table(summaries: dict[str, Summary]) -> Table:
    """Tabulate the credible intervals, evidence and Bayes factors, with one row per prior.

    Parameters
    ----------
    summaries : dict of str to dict
        Output of `Posterior.summary` by prior name. A prior that rejected the input has only the
        key "refusal".

    Returns
    -------
    header : list of str
        Column labels.
    rows : list of list of str
        Formatted cells.
    """
    keys = (*(quantity.name for quantity in HEADLINE_QUANTITIES), "log_evidence")
    rows = [
        [name, *(_format_cell(summary, key) for key in keys)]
        + [
            format_log_bayes_factor(summary, feature) if "refusal" not in summary else ""
            for feature in ("twins", "transition")
        ]
        for name, summary in summaries.items()
    ]
    return ["Prior", *(_ROW_FORMATS[key][0] for key in keys), "ln B twins", "ln B transition"], rows


def describe_prior_sensitivity(summaries: dict[str, Summary]) -> list[str]:
    """Describe the range of the results across priors, and why any prior rejected the input.

    Parameters
    ----------
    summaries : dict of str to dict
        Output of `Posterior.summary` by prior name. A prior that rejected the input has only the
        key "refusal".

    Returns
    -------
    list of str
        A sentence on the ranges, if at least two priors have results, then one per rejection.
    """
    ranges = []
    for key, label, format_spec, unit in (
        *(
            (
                quantity.name,
                quantity.symbol if index else f"the median {quantity.symbol}",
                quantity.summary_format,
                quantity.unit.suffix,
            )
            for index, quantity in enumerate(HEADLINE_QUANTITIES)
        ),
        ("log_evidence", "ln evidence", ".1f", ""),
        ("log_bayes_factor_twins", "ln B for twins", "+.1f", ""),
    ):
        values = [summary[key] for summary in summaries.values() if summary.get(key) is not None]
        values = [value["median"] if isinstance(value, dict) else value for value in values]
        if len(values) > 1:
            ranges.append(
                f"{label} from {min(values):{format_spec}} to {max(values):{format_spec}}{unit}"
            )
    refusals = [
        f"{name}: {summary['refusal']}"
        for name, summary in summaries.items()
        if "refusal" in summary
    ]
    return [f"Across these priors: {', '.join(ranges)}.", *refusals] if ranges else refusals
