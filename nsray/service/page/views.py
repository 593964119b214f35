"""Results formatted for the page: traces, numbers and sentences."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from nsray.errors import InputError
from nsray.inference.checks.comparison import Comparison
from nsray.inference.results import Posterior
from nsray.models.detector import Detector, format_p_value
from nsray.models.posterior.approximation import Approximation
from nsray.models.scoring import RecordSource, score_input
from nsray.observations.base import Observation
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL
from nsray.observations.measured.source_names import format_names
from nsray.quantities import HEADLINE_QUANTITIES, PRIMARY_QUANTITIES
from nsray.reports.posterior_figures.bands import build_band_layers
from nsray.reports.posterior_figures.observation_contours import describe_sources
from nsray.reports.posterior_tables import (
    build_result_table,
    format_conclusions,
    format_log_bayes_factor,
)
from nsray.service.page import charts, downloads
from nsray.service.page.schema import AnalysisRequest
from nsray.service.page.sources import Source


def describe_source(observation: Observation) -> dict[str, str]:
    """Describe a shipped source for the page's list.

    Parameters
    ----------
    observation : Observation
        The source.

    Returns
    -------
    dict[str, str]
        Its `name`, its interpretation (`about`) and its citation (`cited`).
    """
    citation = observation.reference.label if observation.reference else ""
    return {"name": observation.name, "about": observation.reading, "cited": citation}


def build_sources_view(
    analysis: AnalysisRequest, sources: Sequence[Source], detector: Detector
) -> dict[str, Any]:
    """Build the parts of the view that need no posterior.

    Parameters
    ----------
    analysis : AnalysisRequest
        The enabled sources and the settings.
    sources : Sequence[Source]
        The enabled sources.
    detector : Detector
        The third-family detector.

    Returns
    -------
    dict[str, Any]
        The label, traces, axis limits, caption, detector's verdict and equivalent command.
    """
    caption = describe_sources([source.observation for source in sources])
    count = "1 source" if len(sources) == 1 else f"{len(sources)} sources"
    pqcd = ", pQCD" if analysis.pqcd else ""
    return {
        "label": f"{count}, {analysis.prior} prior{pqcd}",
        "sources": charts.build_source_traces(sources),
        "frame": charts.compute_axis_limits(sources, ()),
        "caption": ". ".join(
            sentence
            for sentence in caption.split(". ")
            if not sentence.startswith(("Numbers", "The sources"))
        ),
        "detector": _describe_detection(sources, detector),
        "command": downloads.format_command(analysis),
    }


def build_posterior_view(
    posterior: Posterior | Approximation, sources: Sequence[Source]
) -> dict[str, Any]:
    """Build the parts of the view that show a posterior.

    Parameters
    ----------
    posterior : Posterior | Approximation
        The sampled posterior, or its neural approximation.
    sources : Sequence[Source]
        The enabled sources.

    Returns
    -------
    dict[str, Any]
        The headline values, traces, axis limits, table and conclusions.
    """
    summary, bands, outlines = posterior.summary(), {}, {}
    for chart, quantity in charts.BAND_QUANTITIES.items():
        layers, prior = build_band_layers(posterior, quantity, DEFAULT_CREDIBLE_LEVEL, None)
        layer_bands = {layer.name: layer.band for layer in layers}
        bands[chart] = charts.build_band_traces(chart, layer_bands, prior.band)
        outlines[chart] = charts.build_outline_traces(chart, layer_bands)
        if chart == "radius":
            axis_limits = charts.compute_axis_limits(sources, layer_bands.values())
        else:
            bands[chart].append(
                charts.build_max_density_trace(
                    _compute_max_density(posterior, charts.EOS_CHARTS[chart][1])
                )
            )
    headline, is_exact = _format_headline(summary), isinstance(posterior, Posterior)
    return {
        "exact": is_exact,
        "headline": headline,
        "brief": ", ".join(
            f"{quantity.symbol} = {headline[quantity.name][0]}{quantity.unit.suffix}"
            for quantity in PRIMARY_QUANTITIES
            if quantity.name in headline
        ),
        "bands": bands,
        "outlines": outlines,
        "frame": axis_limits,
        "table": build_result_table(summary),
        "sentences": format_conclusions(summary)
        if is_exact
        else [f"Preview: {summary['verdict']}"],
    }


def _format_headline(summary: dict[str, Any]) -> dict[str, list[str]]:
    """Return each headline value with its credible interval or its error, as text."""
    headline = {
        quantity.name: [
            format(interval["median"], quantity.summary_format),
            "{low:{0}} to {high:{0}}".format(quantity.summary_format, **interval),
        ]
        for quantity in HEADLINE_QUANTITIES
        if (interval := summary.get(quantity.name))
    }
    if summary.get("approximate") and not summary["log_bayes_factor_bound"]:
        return headline | {
            "twins": [_format_number(summary["log_bayes_factor_twins"], "+.1f"), "roughly"]
        }
    odds, _, error = format_log_bayes_factor(summary, "twins").replace("-", "−").partition(" ± ")
    return headline | {"twins": [odds, error and f"± {error}"]}


def _compute_max_density(posterior: Posterior | Approximation, density: str) -> float:
    if isinstance(posterior, Approximation):
        return posterior.compute_max_central_density(density)
    return posterior.draws.compute_interval(attrgetter(f"densest_centres.{density}")).median


def _describe_detection(sources: Sequence[Source], detector: Detector) -> str:
    """Give the detector's verdict, and name the sources used, since it takes only some kinds."""
    try:
        records = RecordSource([source.record for source in sources])
        verdict, model_input = score_input(detector, records)
    except InputError as error:
        return f"The detector gives no verdict: {str(error).rstrip('.')}."
    used_names = dict.fromkeys(model_input.data.name or ())
    unused_names = [source.name for source in sources if source.name not in used_names]
    unused_text = f", but not {format_names(unused_names, 8)}" if unused_names else ""
    p_values = f"{verdict.p_value_text} for a second branch"
    if verdict.break_p_value is not None:
        p_values += f", and {format_p_value(verdict.break_p_value)} for any break"
    return (
        f"The detector: {verdict.meaning} The p-value is {p_values}. "
        f"It sees {format_names([*used_names], 8)} as Gaussians{unused_text}."
    )


def build_comparison_view(comparison: Comparison) -> dict[str, Any]:
    """Format a comparison of equations of state.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`.

    Returns
    -------
    dict[str, Any]
        The `table` as header and rows, and the `notes`.
    """
    headings = [quantity.heading for quantity in PRIMARY_QUANTITIES]
    header = ["Model", "p-value", "ln B", *headings, "Judged by", "Worst fit"]
    rows, notes = [], []
    for model in comparison.summary()["models"]:
        judged_entries = [entry for entry in model["observations"] if entry["judged"]]
        misfits = {
            entry["name"]: math.inf if entry["misfit"] is None else entry["misfit"]
            for entry in judged_entries
        }
        rows.append(
            [
                model["name"],
                _format_number(model["p_value"], ".2g"),
                "ruled out"
                if model["ruled_out"]
                else _format_number(model["log_bayes_factor"], "+.1f"),
                _format_number(model["radius_1_4"], ".2f"),
                ("≥ " if model["ends_early"] else "") + _format_number(model["max_mass"], ".2f"),
                f"{len(judged_entries)} of {len(model['observations'])}",
                max(misfits, key=misfits.__getitem__, default="—"),
            ]
        )
        notes += [f"{model['name']}: {note}" for note in model["notes"]]
    return {"table": [header, rows], "notes": [*notes, *comparison.notes]}


def _format_number(value: float | None, format_spec: str) -> str:
    return "—" if value is None else format(value, format_spec).replace("-", "−")
