"""Each prior on four NICER pulsars, GW170817 and two radio masses, and jester's metamodel.

jester is timed where the Python in JESTER_PYTHON, or else this one, has `jestertov`.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import nsray
from benchmarks.inference import read_benchmark_observations
from nsray.eos.priors.registry import NAMED_PRIORS
from nsray.inference.hypotheses import SOLVER_TOLERANCE, InferenceModel

RADIO = [nsray.PulsarMass(2.01, 0.04, "J0348+0432"), nsray.PulsarMass(1.908, 0.016, "J1614-2230")]
POINTS, PEER_POINTS = 1000, 40


def time_per_item(work, count: int) -> float:
    """The median CPU time of `work` after a warm-up, over the `count` things that it does."""
    times = []
    for _ in range(8):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times[1:]) / count


def time_prior(name: str, observations: list) -> dict:
    settings = nsray.Inference(prior=name)
    quick = nsray.Inference(prior=name, effective_samples=100, hypothesis="smooth")
    nsray.infer(observations, settings=quick)  # Compile.
    start, wall = time.process_time(), time.perf_counter()
    posterior = nsray.infer(observations, settings=settings)
    seconds, wall = time.process_time() - start, time.perf_counter() - wall
    # Posterior draws, which all reach the likelihoods, as the sampler's mostly do.
    points = np.vstack([part.points for part in posterior.outcomes["smooth"].draws.parts])
    points = np.resize(points, (POINTS, points.shape[1]))
    family = InferenceModel(settings, False, observations)
    return {
        "evaluation_microseconds": round(
            1e6 * time_per_item(lambda: family.evaluate(points), POINTS), 1
        ),
        "posterior_seconds": round(seconds, 2),
        "posterior_wall_seconds": round(wall, 2),
        "evaluations": sum(outcome.evaluation_count for outcome in posterior.outcomes.values()),
        "radius_1_4": round(posterior.radius_1_4.median, 2),
        "max_mass": round(posterior.max_mass.median, 2),
    }


def time_against_jester() -> dict:
    """From parameters to stars, without likelihoods, on draws that reach 2 M☉."""
    python = os.environ.get("JESTER_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import jesterTOV"], capture_output=True).returncode:
        return {"peer": "none, as jestertov is not installed"}
    prior = nsray.MetamodelPrior()
    curves = nsray.solve(prior.sample(2 * POINTS))
    curves = curves[curves.max_mass > 2][:POINTS]
    parameters, shared = curves.ensemble.parameters, curves[:PEER_POINTS]
    nsray_seconds = time_per_item(
        lambda: nsray.solve(prior.build(parameters), SOLVER_TOLERANCE), len(curves)
    )
    rows = np.column_stack(list(shared.ensemble.parameters.values())).tolist()
    script = Path(__file__).parent / "peers/jester.py"
    run = subprocess.run(
        [python, script], input=json.dumps(rows), text=True, stdout=subprocess.PIPE, check=True
    )
    peer = json.loads(run.stdout.splitlines()[-1])
    differences = np.nanmedian(
        abs(np.divide(peer["stars"], [shared.max_mass, shared.radius_at(1.4)]) - 1), axis=1
    )
    return {
        "peer": f"jestertov {peer['version']}",
        "nsray_seconds_per_curve": nsray_seconds,
        "peer_seconds_per_curve": peer["seconds"],
        "median_gap_in_max_mass": float(differences[0]),
        "median_gap_in_radius": float(differences[1]),
        "ratio": peer["seconds"] / nsray_seconds,
    }


def run() -> dict:
    observations = [*read_benchmark_observations(), *RADIO]
    rows = {name: time_prior(name, observations) for name in NAMED_PRIORS}
    return {
        "observations": ", ".join(o.name for o in observations),
        **rows,
        **time_against_jester(),
    }
