"""Evaluation of the set detector on test curves, held-out priors, published tables and real stars.

Rates come in pairs: that of detecting a break, and that of detecting a second branch.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.random import Generator

from nsray.io.star_files import read_stars
from nsray.io.stored.datasets import Dataset
from nsray.io.stored.fingerprints import read_example_values
from nsray.models.detector import REFERENCE_GAP, REFERENCE_MASS, Detector
from nsray.models.evaluation import evaluation_curves
from nsray.models.evaluation.detector_evaluation import (
    CRITICAL_MASSES,
    RADIUS_GAPS,
    draw_paper_sets,
)
from nsray.models.evaluation.report_settings import ReportSettings
from nsray.models.registry import SHIPPED_DIRECTORY, load_model
from nsray.models.serialization import read_card
from nsray.models.third_family import designs
from nsray.models.third_family.designs import SET_1, SET_2, simulate_design
from nsray.models.third_family.likelihood_ratio import CurveMixture, compute_optimal_rates
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.noise_models import UniformNoise
from nsray.simulation.training_populations import CURVE_COLUMNS, TrainingPopulation
from nsray.stellar.branches import Branches

BASELINE_MODEL, STAR_COUNT = "flow-set1-n15", 15
HEADLINE_GAPS = (("1.5", 0.4), ("1.5", 0.6), ("1.8", 0.8))  # M_c and ΔR
PUBLISHED_TABLE_DESIGNS = ((15, "Set 1"), (30, "Set 1"), (15, "Set 2"))


def read_reference_inputs() -> list[Any]:
    """Return the NICER stars and the digests of `BASELINE_MODEL`, for the fingerprint."""
    card = read_card(SHIPPED_DIRECTORY / BASELINE_MODEL)
    return [read_example_values("nicer"), card.graph, card.calibration]


def compute_metrics(
    model: Detector, datasets: dict[str, Dataset], report: ReportSettings
) -> dict[str, Any]:
    """Evaluate a set detector.

    Parameters
    ----------
    model : Detector
        A detector with both the break and the second-branch test.
    datasets : dict[str, Dataset]
        The model's datasets, by name.
    report : ReportSettings
        Sample sizes and options of the evaluation.

    Returns
    -------
    dict[str, Any]
        Detection rates beside the baseline flow and the optimal test, false alarm rates by design
        and class of curves, calibration checks, the planning grid, results on real stars, and the
        headline "metrics".
    """
    recipe, domain = model.card.config["models"][model.card.name], model.card.valid_for
    rng, set_count, tidal = np.random.default_rng(0), report.sets // 4, bool(domain.tidal)
    names, shares = recipe["one_branch"], recipe["shares"] or [1] * len(recipe["one_branch"])
    test_curves = [datasets[name].read_branches("test", CURVE_COLUMNS) for name in names]
    kinked_indices = [*map(names.index, recipe["kinked"])]
    null = TrainingPopulation(test_curves, domain.stars, SET_1, True, shares, kinked=kinked_indices)
    baseline = load_model(BASELINE_MODEL)
    assert isinstance(baseline, Detector)

    def compare_with_baseline(curves: Branches, **gap: Any) -> list[float]:
        table = draw_paper_sets(curves, set_count, STAR_COUNT, SET_1, rng, **gap)
        return [*_compute_rates(model, table), baseline.evaluate(table).detected.mean()]

    detection = {
        str(mass): [
            compare_with_baseline(test_curves[0], critical_mass=mass, gap=gap)
            for gap in RADIUS_GAPS[:9]
        ]
        for mass in CRITICAL_MASSES
    }
    blind = evaluation_curves.draw_blind_curves(model.card.config["ensembles"], set_count)
    # Half of its curves have larger radii than any known star.
    if (metamodel := blind.get("metamodel")) is not None:
        blind["metamodel, R(1.4) < 14 km"] = metamodel[metamodel.radius_at(1.4) < 14]
    classes: dict[str, Callable[[int], InjectedCurves]] = {
        name: partial(InjectedCurves.from_cycle, curves)
        for name, curves in zip(names, test_curves, strict=True)
    }
    classes["smooth, distorted"] = partial(null.exclude_kinked().draw_curves, rng=rng)
    if kinked_indices:
        kinked_population = replace(
            null, shares=[share * (k in kinked_indices) for k, share in enumerate(shares)]
        )
        classes["kinked, distorted"] = partial(kinked_population.draw_curves, rng=rng)
    classes |= {name: partial(InjectedCurves.from_cycle, curves) for name, curves in blind.items()}
    false_alarms = {
        name: {
            kind: _compute_rates(model, simulate_design(design, truths(2 * set_count), rng))
            for kind, truths in classes.items()
        }
        for name, design in designs.build_false_alarm_designs(tidal).items()
    }
    smooth = [name for name in names if name not in recipe["kinked"]]
    twins = evaluation_curves.load_twin_curves(report) | {
        "test twins": datasets[recipe["twins"]].read_branches("test")
    }
    published = evaluation_curves.load_published_curves() if report.published_tables else {}
    optimal = _compare_with_optimal_test(model, datasets, recipe, report.sets // 10, rng)
    max_rates = {kind: np.max([row[kind] for row in false_alarms.values()], 0) for kind in classes}
    return {
        "sets": report.sets,
        "curves": names[0],
        "detection": detection,
        "smooth": [*smooth, "smooth, distorted"],
        "blind": list(blind),
        "false_alarms": false_alarms,
        "simulated": _verify_calibration(model, null, report.sets // 2, rng),
        "twins": {name: compare_with_baseline(twin_curves) for name, twin_curves in twins.items()},
        "best_test": optimal,
        "published": {
            name: _evaluate_published_curve(model, baseline, curve, set_count // 2, rng)
            for name, curve in published.items()
        },
        "real": {name: model.score(read_stars(name)).as_json() for name in ("table1", "nicer")},
        "planning": {
            kind: _compute_planning_grid(model, test_curves[0], kind, set_count // 2, rng)
            for kind in ("radius", "merger")[: 1 + tidal]
        },
        "metrics": {
            "worst_false_breaks": max(max_rates[name][0] for name in smooth),
            "worst_false_alarms": max(max_rates[name][1] for name in names),
            "breaks_in_twins": optimal["detector"][1],
            **{
                f"{test_name}_of_{gap}_km_at_{mass}": detection[mass][RADIUS_GAPS.index(gap)][k]
                for k, test_name in enumerate(("break_detection", "detection"))
                for mass, gap in HEADLINE_GAPS
            },
        },
    }


def _compute_rates(model: Detector, table: np.ndarray) -> list[float]:
    result = model.evaluate(table)
    return [float(result.break_detected.mean()), float(result.detected.mean())]


def _evaluate_published_curve(
    model: Detector, baseline: Detector, curve: Branches, set_count: int, rng: Generator
) -> list[float]:
    """Return two rates per design, then the baseline's rate on the first design."""
    noises = {"Set 1": SET_1, "Set 2": SET_2}
    tables = [
        draw_paper_sets(curve, set_count, stars, noises[name], rng)
        for stars, name in PUBLISHED_TABLE_DESIGNS
    ]
    rates = [rate for table in tables for rate in _compute_rates(model, table)]
    return [*rates, baseline.evaluate(tables[0]).detected.mean()]


def _compare_with_optimal_test(
    model: Detector,
    datasets: dict[str, Dataset],
    recipe: dict[str, Any],
    set_count: int,
    rng: Generator,
) -> dict[str, list[float]]:
    """Return the optimal test's power, and the detector's break rates on the same sets."""
    shares = dict(zip(recipe["one_branch"], recipe["shares"] or repeat(1), strict=False))
    mixtures = (
        {name: weight for name, weight in shares.items() if name not in recipe["kinked"]},
        {recipe["twins"]: 1},
    )
    reference_mixtures, test_mixtures = (
        [
            CurveMixture(
                [datasets[name].read_branches(split) for name in mixture], [*mixture.values()]
            )
            for mixture in mixtures
        ]
        for split in ("train", "test")
    )
    noise = UniformNoise(mass_error=SET_1[0], radius_error=SET_1[1])
    rates, tables = compute_optimal_rates(
        reference_mixtures, test_mixtures, noise, STAR_COUNT, set_count, rng
    )
    return {"ratio": rates, "detector": [_compute_rates(model, table)[0] for table in tables]}


def _compute_planning_grid(
    model: Detector, curves: Branches, kind: str, set_count: int, rng: Generator
) -> list[Any]:
    """Return the rates indexed by gap, error and observation count."""

    def compute_cell_rates(gap: float, error: float, count: int) -> list[float]:
        truths = InjectedCurves.from_cycle(curves, set_count).insert_gap(REFERENCE_MASS, gap)
        return _compute_rates(
            model, simulate_design(designs.build_planning_design(kind, count, error), truths, rng)
        )

    return [
        [
            [
                compute_cell_rates(gap, error, observation_count)
                for observation_count in designs.PLANNING_COUNTS
            ]
            for error in designs.PLANNING_ERRORS[kind]
        ]
        for gap in designs.PLANNING_GAPS
    ]


def _verify_calibration(
    model: Detector, null: TrainingPopulation, set_count: int, rng: Generator
) -> dict[str, list[float]]:
    """Return false break rates at p ≤ 0.01 and 0.1, and predicted and observed powers."""
    rows = {}
    for name, design in designs.build_fixed_error_designs(bool(model.card.valid_for.tidal)).items():
        smooth = model.evaluate(
            simulate_design(design, null.exclude_kinked().draw_curves(set_count, rng), rng)
        )
        gapped_truths = null.draw_curves(set_count // 2, rng).insert_gap(
            REFERENCE_MASS, REFERENCE_GAP
        )
        gapped = model.evaluate(simulate_design(design, gapped_truths, rng))
        columns = [smooth.break_detected, smooth.break_p_value <= 0.1]
        columns += [gapped.break_power, gapped.break_detected, gapped.power, gapped.detected]
        rows[name] = [float(np.mean(column)) for column in columns]
    return rows
