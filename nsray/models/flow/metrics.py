"""Evaluation of a flow detector: the tests of Carvalho et al., with additional controls."""

from functools import partial
from typing import Any

import numpy as np

from nsray.io.stored.datasets import Dataset
from nsray.models.detector import Detector
from nsray.models.evaluation import evaluation_curves
from nsray.models.evaluation.detector_evaluation import (
    CAMPAIGN_LABEL_PREFIX,
    CRITICAL_MASSES,
    PAPER_ERROR_BOUNDS,
    RADIUS_GAPS,
    compute_roc,
    draw_paper_sets,
)
from nsray.models.evaluation.report_settings import ReportSettings
from nsray.models.flow.chi_squared_baseline import ChiSquaredBaseline
from nsray.simulation.mock_sets import MockSettings
from nsray.simulation.noise_models import CampaignNoise
from nsray.simulation.sources import RadiusSource
from nsray.stellar.branches import Branches

HISTOGRAM_SAMPLE_COUNT = 2500  # Scores stored per histogram


def compute_metrics(
    model: Detector, datasets: dict[str, Dataset], report: ReportSettings
) -> dict[str, Any]:
    """Evaluate a flow detector on the test split.

    Parameters
    ----------
    model : Detector
        A flow detector with a fixed threshold on its card.
    datasets : dict[str, Dataset]
        The model's datasets, by name.
    report : ReportSettings
        Sample sizes and options of the evaluation.

    Returns
    -------
    dict[str, Any]
        Detection rates by critical mass and gap, ROC curves, rates on twins and controls, example
        sets, and the headline "metrics". A "single" rate uses the fixed threshold, and an "own"
        rate the calibrated p-value.
    """
    (data,) = datasets.values()
    settings, rng, set_count = MockSettings(**data.config), np.random.default_rng(0), report.sets
    bounds, curves = settings.noise.bounds, data.ensemble.read_branches("test")
    draw_sets = partial(
        draw_paper_sets,
        set_count=set_count,
        star_count=settings.stars,
        bounds=bounds,
        rng=rng,
        noise=settings.noise,
    )
    threshold = model.card.threshold
    assert threshold is not None

    def compute_rates(table: np.ndarray) -> dict[str, Any]:
        detections = model.evaluate(table)
        fixed_rate = np.mean(detections.score > threshold)
        return {
            "single": fixed_rate,
            "own": np.mean(detections.detected),
            "scores": detections.score,
        }

    def compute_equal_error_rates(fraction: float) -> dict[str, Any]:
        errors = {"mass_error": fraction * bounds[0], "radius_error": fraction * bounds[1]}
        sources = getattr(settings.noise, "sources", [RadiusSource(count=1, **errors)])
        equal_sources = [
            RadiusSource(count=source.count, masses=source.masses, **errors) for source in sources
        ]
        return compute_rates(draw_sets(curves, noise=CampaignNoise(sources=equal_sources)))

    chi_squared = ChiSquaredBaseline(data.ensemble.read_branches("train"))
    chi_squared_threshold = np.quantile(
        chi_squared(draw_sets(data.ensemble.read_branches("calibration"))), 0.99
    )
    null = compute_rates(draw_sets(curves))
    detection, alternatives = {}, {}
    for mass in CRITICAL_MASSES:
        points = []
        for gap in RADIUS_GAPS:
            table = draw_sets(curves, critical_mass=mass, gap=gap)
            unconditional_table = draw_sets(
                curves, set_count=set_count // 4, critical_mass=mass, gap=gap, straddle=False
            )
            baseline = np.mean(chi_squared(table[: set_count // 4]) > chi_squared_threshold)
            unconditional = np.mean(model.graph(unconditional_table) > threshold)
            points.append(
                compute_rates(table) | {"unconditional": unconditional, "baseline": baseline}
            )
        detection[str(mass)] = list(map(_compress_scores, points))
        alternatives[str(mass)] = np.concatenate([point["scores"] for point in points[1:13]])
    alternatives["all"] = np.concatenate(list(alternatives.values()))
    twins = {
        name: compute_rates(draw_sets(twin))
        for name, twin in evaluation_curves.load_twin_curves(report).items()
    }
    mass, gap = evaluation_curves.MICROSCOPIC_TRANSITION
    twins[f"shifted curves, {gap} km at {mass} M☉"] = compute_rates(
        draw_sets(curves, critical_mass=mass, gap=gap)
    )
    controls = {
        "Test curves of its own ensemble": null,
        "The same, every error at its bound": compute_equal_error_rates(1.0),
        "The same, every error at a quarter of it": compute_equal_error_rates(0.25),
        "One-branch curves of the agnostic prior": compute_rates(
            draw_sets(evaluation_curves.draw_agnostic_curves())
        ),
        "The stand-in without its transition": compute_rates(
            draw_sets(Branches.from_curves([evaluation_curves.solve_hadronic_curve()]))
        ),
    }
    names = {errors: name for name, errors in PAPER_ERROR_BOUNDS.items()}
    bounds_text = f"{bounds[0]:g} M☉, {bounds[1]:g} km"
    central_rates = detection["1.5"]
    return {
        "noise": CAMPAIGN_LABEL_PREFIX + bounds_text
        if settings.noise.kind == "campaign"
        else names.get(bounds, bounds_text),
        "stars": settings.stars,
        "sets": set_count,
        "threshold": threshold,
        "detection": detection,
        "roc": {key: compute_roc(null["scores"], scores) for key, scores in alternatives.items()},
        "twins": {name: _compress_scores(result) for name, result in twins.items()},
        "controls": {name: _compress_scores(result) for name, result in controls.items()},
        "example": {
            "curve": [curves.mass[0].tolist(), curves.radius[0].tolist()],
            "one": draw_sets(curves, set_count=1)[0].tolist(),
            "two": draw_sets(curves, set_count=1, critical_mass=1.5, gap=1.0)[0].tolist(),
        },
        "metrics": {
            "test_loss": null["scores"].mean(),
            "false_alarms": null["single"],
            "detection_of_0.6_km_at_1.5": central_rates[RADIUS_GAPS.index(0.6)]["single"],
            "detection_of_1.0_km_at_1.5": central_rates[RADIUS_GAPS.index(1.0)]["single"],
        },
    }


def _compress_scores(result: dict[str, Any]) -> dict[str, Any]:
    """Replace the scores with evenly spaced quantiles of them."""
    levels = (np.arange(HISTOGRAM_SAMPLE_COUNT) + 0.5) / HISTOGRAM_SAMPLE_COUNT
    return result | {"scores": np.quantile(result["scores"], levels).round(2).tolist()}
