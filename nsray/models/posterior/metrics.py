"""Evaluation of the neural posterior: calibration on many sets, agreement with `infer` on few."""

from typing import Any

import numpy as np
from numpy.random import Generator

from nsray.eos.equation_of_state import Ensemble
from nsray.inference.hypotheses import Inference
from nsray.io.eos_files import read_eos
from nsray.io.observation_reader import read_observations
from nsray.io.stored.datasets import Dataset
from nsray.io.stored.fingerprints import encode_observations
from nsray.models.evaluation.evaluation_curves import find_published_tables
from nsray.models.evaluation.report_settings import ReportSettings
from nsray.models.posterior import layout
from nsray.models.posterior.model import NeuralPosterior
from nsray.models.posterior.sampler_comparison import (
    build_observations,
    compare_with_sampler,
    draw_valid_set,
)
from nsray.models.posterior.training_data import CurvePool
from nsray.models.posterior.training_domain import is_in_domain
from nsray.observations.measured.summaries import PULSAR, convert_to_equivalent_radii
from nsray.simulation.campaign import Campaign
from nsray.simulation.random_campaigns import (
    TruncatedUniformMassModel,
    draw_campaign,
    draw_observation_count,
)
from nsray.stellar.solver import solve

TEST_SEED = 2**32, 3  # Seeds the test curves and sets
SETS_PER_CAMPAIGN = 20
LARGE_SET_SIZE = 10  # Minimum observation count of a large set
PRECISE_RADIUS_ERROR = 0.3  # km; limit on a set's median radius error, measured or implied by Λ̃
LARGE_MASS_ERROR = 0.15  # M☉; limit on a set's median mass error
PP_LEVELS = np.linspace(0, 1, 41)  # Abscissas of the P-P plot
RELIABILITY_BIN_EDGES = np.linspace(0, 1, 11)  # For the probability of twins
MEDIAN_SHIFT_TOLERANCE = 0.1  # As a fraction of the sampler's interval width
REFERENCE_DATASET = "data-2025"
PRECISE_CAMPAIGN = Campaign(
    sources=[
        {"kind": "radius", "count": 30, "masses": TruncatedUniformMassModel(low=1, high=2)}
        | {"mass_error": 0.05, "radius_error": 0.1}
    ]
)


def read_reference_inputs() -> list[Any]:
    """Return the values of `REFERENCE_DATASET`, for the evaluation's fingerprint."""
    return encode_observations(read_observations(REFERENCE_DATASET))


def compute_metrics(
    model: NeuralPosterior, datasets: dict[str, Dataset], report: ReportSettings
) -> dict[str, Any]:
    """Evaluate a neural posterior on newly simulated sets.

    Parameters
    ----------
    model : NeuralPosterior
        The neural posterior.
    datasets : dict[str, Dataset]
        Unused, since the curves are drawn from the model's prior.
    report : ReportSettings
        Sample sizes and options of the evaluation.

    Returns
    -------
    dict[str, Any]
        Coverage and reliability ("truths"), comparisons with the sampler ("pairs", "agreement", and
        "today" for the reference dataset), and the headline "metrics".
    """
    settings, count = Inference(**model.settings), report.exact_campaigns
    streams = iter(np.random.default_rng(TEST_SEED).spawn(6))
    pool = CurvePool.draw(settings, report.sets, next(streams))
    calibration = {"The prior": _measure_calibration(model, pool, 2 * report.sets, next(streams))}
    trials = {
        "Random campaigns": (pool, None, count, next(streams)),
        "30 stars at 0.1 km": (pool, PRECISE_CAMPAIGN, count // 10, next(streams)),
    }
    if report.published_tables:
        tables = _load_published_pool()
        calibration["Published tables"] = _measure_calibration(
            model, tables, report.sets, next(streams)
        )
        trials["Published tables"] = tables, None, count // 4, next(streams)
    pairs = {
        name: [
            _compare_set(model, settings, *draw_valid_set(pool, rng, campaign), k)
            for k in range(count)
        ]
        for name, (pool, campaign, count, rng) in trials.items()
        if count
    }
    agreement = {name: summarize_agreement(group) for name, group in pairs.items()}
    for name, has_large_errors in (("with finer masses", False), ("with vaguer masses", True)):
        subset = [pair for pair in pairs["Random campaigns"] if pair["vague"] == has_large_errors]
        agreement[f"Random campaigns {name}"] = summarize_agreement(subset)
    metrics = {"reliability_gap": calibration["The prior"]["reliability_gap"]}
    for name in ("radius_1_4", "max_mass"):
        metrics[f"{name}_coverage"] = calibration["The prior"]["coverage"]["All"][name]
        statistics = agreement["Random campaigns"].get(name, {})
        metrics |= {
            f"{name}_{key}": statistics[key] for key in statistics.keys() & {"width", "near"}
        }
    reference = compare_with_sampler(
        model, read_observations(REFERENCE_DATASET), settings, 0, effective_samples=4000
    )
    return {
        "metrics": metrics,
        "truths": calibration,
        "pairs": pairs,
        "agreement": agreement,
        "today": reference,
    }


def summarize_agreement(pairs: list[dict[str, Any]]) -> dict[str, Any]:
    """Summarize the agreement between the network and the sampler.

    Parameters
    ----------
    pairs : list[dict[str, Any]]
        Results of `compare_with_sampler`, optionally with the true values under "truth".

    Returns
    -------
    dict[str, Any]
        Counts of sets and rejections, and for each quantity the median width ratio ("width"), the
        fraction of medians within tolerance ("near"), and both coverages.
    """
    agreement: dict[str, Any] = {"count": len(pairs)}
    agreement |= {
        f"{side}_refused": sum(not pair[side] for pair in pairs) for side in ("network", "exact")
    }
    for name in layout.JOINT_ROWS:
        if len(rows := compute_interval_differences(pairs, name)):
            widths, shifts = rows.T
            agreement[name] = {
                "width": np.median(widths),
                "near": np.mean(abs(shifts) < MEDIAN_SHIFT_TOLERANCE),
            }
            for side in ("network", "exact"):
                is_covered = [
                    interval["low"] <= pair["truth"][name] <= interval["high"]
                    for pair in pairs
                    if pair[side]
                    and (interval := pair[side][name])
                    and name in pair.get("truth", ())
                ]
                agreement[name][f"{side}_coverage"] = np.mean(is_covered) if is_covered else None
    return agreement


def compute_interval_differences(pairs: list[dict[str, Any]], name: str) -> np.ndarray:
    """Compare the network's intervals of one quantity with the sampler's.

    Parameters
    ----------
    pairs : list[dict[str, Any]]
        Results of `compare_with_sampler`. Those that lack either interval are skipped.
    name : str
        A key of `layout.JOINT_ROWS`.

    Returns
    -------
    ndarray, shape (pair_count, 2)
        The network's interval width and the shift of its median, in units of the sampler's width.
    """
    intervals = [
        (pair["network"][name], pair["exact"][name])
        for pair in pairs
        if pair["network"] and pair["exact"]
    ]
    rows = [
        np.array([network["high"] - network["low"], network["median"] - exact["median"]])
        / (exact["high"] - exact["low"])
        for network, exact in intervals
        if network and exact
    ]
    return np.reshape(rows, (-1, 2))


def _compare_set(
    model: NeuralPosterior, settings: Inference, rows: np.ndarray, values: np.ndarray, seed: int
) -> dict[str, Any]:
    truth = {
        name: value.item()
        for name, value in _extract_joint_values(values).items()
        if np.isfinite(value)
    }
    metadata = {
        "truth": truth,
        "count": len(rows),
        "vague": bool(np.median(rows[:, 2]) > LARGE_MASS_ERROR),
    }
    return metadata | compare_with_sampler(model, build_observations(rows), settings, seed)


def _extract_joint_values(values: np.ndarray) -> dict[str, np.ndarray]:
    return {
        name: np.exp(values[..., row]) if name.startswith("tidal") else values[..., row]
        for name, row in layout.JOINT_ROWS.items()
    }


def _measure_calibration(
    model: NeuralPosterior, pool: CurvePool, set_count: int, rng: Generator
) -> dict[str, Any]:
    parts = []
    for _ in range(set_count // SETS_PER_CAMPAIGN):
        campaign = draw_campaign(draw_observation_count(rng), rng)
        rows, values, hypothesis = pool.observe(campaign, SETS_PER_CAMPAIGN, rng)
        if not (valid := is_in_domain(rows)).any():
            continue
        rows, results = rows[valid], model.evaluate(rows[valid])
        errors = np.where(rows[..., 0] == PULSAR, np.inf, convert_to_equivalent_radii(rows)[..., 3])
        ranks = [
            results.compute_cdf(name, truth)
            for name, truth in _extract_joint_values(values[valid]).items()
        ]
        class_flags = (
            rows.shape[1] >= LARGE_SET_SIZE,
            np.median(errors, axis=1) < PRECISE_RADIUS_ERROR,
            hypothesis[valid] == 2,
        )
        parts.append(np.broadcast_arrays(*class_flags, results.probability("twins"), *ranks))
    is_large, is_precise, has_twins, probabilities, *ranks = np.hstack(parts)
    is_accepted = np.isfinite(probabilities)
    classes = {"All": is_accepted} | {
        f"{('Few', 'Many')[i]}, {('coarse', 'precise')[j]}": is_accepted
        & (is_large == i)
        & (is_precise == j)
        for i in (0, 1)
        for j in (0, 1)
    }
    class_ranks = {
        label: {
            name: column[mask & np.isfinite(column)]
            for name, column in zip(layout.JOINT_ROWS, ranks, strict=True)
        }
        for label, mask in classes.items()
    }
    bins = np.digitize(probabilities[is_accepted], RELIABILITY_BIN_EDGES[1:-1])
    reliability = [
        (
            probabilities[is_accepted][mask].mean(),
            has_twins[is_accepted][mask].mean(),
            int(mask.sum()),
        )
        for mask in (bins == k for k in np.unique(bins))
    ]
    return {
        "refused": 1 - is_accepted.mean(),
        "sets": {label: int(mask.sum()) for label, mask in classes.items()},
        "coverage": _summarize_ranks(class_ranks, lambda ranks: np.mean(abs(ranks - 0.5) <= 0.45)),
        "ranks": _summarize_ranks(
            class_ranks, lambda ranks: (ranks[:, None] <= PP_LEVELS).mean(axis=0).tolist()
        ),
        "reliability": reliability,
        "reliability_gap": max(abs(predicted - observed) for predicted, observed, _ in reliability),
    }


def _summarize_ranks(
    class_ranks: dict[str, dict[str, np.ndarray]], compute_statistic: Any
) -> dict[str, dict[str, Any]]:
    return {
        label: {
            name: compute_statistic(ranks) for name, ranks in quantity_ranks.items() if len(ranks)
        }
        for label, quantity_ranks in class_ranks.items()
    }


def _load_published_pool() -> CurvePool:
    """Return the LALSuite tables that reach 2 M☉, with or without twins."""
    curves = solve(Ensemble.of([read_eos(file) for file in find_published_tables().values()]))
    curves = curves[curves.max_mass >= 2]
    return CurvePool.from_curves(curves, 2 * curves.has_twins())
