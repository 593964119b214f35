"""`infer` beside UltraNest, nautilus and pocoMC on the same likelihood, for all three hypotheses.

A peer is asked for as many effective samples of each hypothesis as nsray ended with, and is spared
any that nsray only bounded. It is stopped at `TIMEOUT_FACTOR` times nsray's time, or at a faster
peer's.
"""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.special import ndtri
from scipy.stats import norm

import nsray
from nsray.inference.hypotheses import InferenceModel, get_hypothesis_names
from nsray.io.observation_reader import read_observation

TIMEOUT_FACTOR = 20
Likelihood = Callable[[np.ndarray], np.ndarray]


def _run_ultranest(likelihood: Likelihood, names: list[str], count: int) -> float:
    import ultranest

    logging.getLogger("ultranest").addHandler(logging.NullHandler())
    np.random.seed(0)  # noqa: NPY002 (UltraNest takes no generator)
    nested = ultranest.ReactiveNestedSampler(names, likelihood, ndtri, vectorized=True)
    # One pass with an early stop: its defaults take many times longer for the same sample count.
    effort = {"min_num_live_points": max(count // 3, 200), "max_num_improvement_loops": 0}
    return nested.run(**effort, frac_remain=0.5, show_status=False, viz_callback=False)["logz"]


def _run_nautilus(likelihood: Likelihood, names: list[str], count: int) -> float:
    import nautilus

    effort = {"n_live": 1000, "n_networks": 1, "n_batch": 500}  # Under half of its defaults' work
    sampler = nautilus.Sampler(ndtri, likelihood, len(names), vectorized=True, seed=0, **effort)
    sampler.run(n_eff=count, f_live=0.1, discard_exploration=True)  # Else its evidence is biased.
    return sampler.log_z


def _run_pocomc(likelihood: Likelihood, names: list[str], count: int) -> float:
    import pocomc

    prior = pocomc.Prior([norm()] * len(names))
    sampler = pocomc.Sampler(prior, likelihood, vectorize=True, random_state=0)
    sampler.run(n_total=count, n_evidence=count, progress=False)
    return sampler.evidence()[0]


PEERS = {"UltraNest": _run_ultranest, "nautilus": _run_nautilus, "pocoMC": _run_pocomc}


def compute_peer_evidence(
    peer: str, hypothesis: str, observations: list, count: int, deadline: float = np.inf
) -> float:
    """A peer's log-evidence of a hypothesis. Raises `TimeoutError` at that CPU time."""
    family = InferenceModel(nsray.Inference(), hypothesis != "smooth", observations)

    def compute_log_likelihood(points: np.ndarray) -> np.ndarray:
        if time.process_time() > deadline:
            raise TimeoutError
        evaluation = family.evaluate(points.clip(-8, 8))
        in_hypothesis = (get_hypothesis_names(evaluation.region) == hypothesis) & np.isfinite(
            evaluation.log_likelihood
        )
        # Nested sampling cannot rank equal values, so scramble those outside the cut.
        return np.where(
            in_hypothesis, evaluation.log_likelihood, -1e9 - 1e6 * (1e6 * points[:, 0] % 1)
        )

    log_evidence = PEERS[peer](compute_log_likelihood, family.parameter_names, count)
    draws = np.random.default_rng(0).standard_normal((10_000, len(family.parameter_names)))
    admitted = get_hypothesis_names(family.assign_regions(family.solve_curves(draws))) == hypothesis
    return log_evidence - np.log(admitted.mean())


def time_against_samplers(observations: list) -> dict:
    start, wall = time.process_time(), time.perf_counter()
    posterior = nsray.infer(observations)
    nsray_seconds, wall = time.process_time() - start, time.perf_counter() - wall
    results = {
        name: result for name, result in posterior.outcomes.items() if not result.evidence.bound
    }
    row = {"nsray_seconds": nsray_seconds, "nsray_wall_seconds": wall, "peer": "none finished"}
    best = TIMEOUT_FACTOR * nsray_seconds
    for peer in PEERS:
        start, differences = time.process_time(), []
        try:
            for name, result in results.items():
                count = round(result.effective_samples)
                peer_log_evidence = compute_peer_evidence(
                    peer, name, observations, count, start + best
                )
                differences.append(abs(peer_log_evidence - result.log_evidence))
        except TimeoutError:
            continue
        if (seconds := time.process_time() - start) < best:
            best, row = (
                seconds,
                row | {"peer": peer, "largest_gap_in_log_evidence": max(differences)},
            )
    return row | {"peer_seconds": best, "ratio": best / nsray_seconds}


def read_benchmark_observations() -> list:
    """The NICER and GW170817 samples under NSRAY_PUBLIC_DATA, or else the shipped Gaussians."""
    if "NSRAY_PUBLIC_DATA" not in os.environ:
        return nsray.read_observations("nicer")
    directory = Path(os.environ["NSRAY_PUBLIC_DATA"], "obs")
    kinds = ("nicer", "gw170817")
    return [
        read_observation(path) for kind in kinds for path in sorted(directory.glob(f"{kind}/*"))
    ]


def simulate_precise_stars(count: int) -> list:
    source = {"kind": "radius", "count": count, "mass_error": 0.05, "radius_error": 0.1}
    curve = nsray.solve(nsray.read_eos("FSU2H"))
    stars = nsray.Campaign(sources=[source]).stars(curve, np.random.default_rng(0))
    return [nsray.MassRadius(*row[:4]) for row in stars.to_sorted_array()[0]]


def run() -> dict:
    nsray.infer(
        read_benchmark_observations(), settings=nsray.Inference(effective_samples=100)
    )  # Compile.
    sizes = {
        "real": read_benchmark_observations(),
        "30_stars": simulate_precise_stars(30),
        "100_stars": simulate_precise_stars(100),
    }
    rows = {
        f"{size}_{key}": x
        for size, observations in sizes.items()
        for key, x in time_against_samplers(observations).items()
    }
    return rows | {"ratio": min(rows[f"{size}_ratio"] for size in sizes)}
