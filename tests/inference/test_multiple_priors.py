"""Several priors at once, and fixed sets of tables or curves as priors."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm

from nsray import (
    FixedPrior,
    HybridPrior,
    Inference,
    InputError,
    NuclearParameter,
    PulsarMass,
    Stars,
    infer,
    infer_each,
    solve,
)
from nsray.config import read_settings
from nsray.io.observation_reader import read_observation
from nsray.stellar.branches import Branches

DATASET = Path(__file__).parents[1] / "fixtures/format-1/datasets/ensemble"
STAR = Stars([1.5], 12.2, 0.05, 1.2)
CURVES = solve(HybridPrior().sample(400, seed=0))
CURVES = CURVES[np.isfinite(CURVES.max_mass)]


def compute_reference_likelihoods():
    """Compute each curve's likelihood by direct summation over masses."""
    sums = np.zeros(len(CURVES))
    for mass in np.arange(1.25, 1.75, 0.005):
        stars = CURVES.stars_at(mass)
        density = norm.pdf(mass, 1.5, 0.05) * norm.pdf(stars.radius, 12.2, 1.2)
        np.add.at(sums, stars.curve, 0.005 * density / np.bincount(stars.curve)[stars.curve])
    return sums


@pytest.fixture(scope="module")
def prior_directories(tmp_path_factory):
    tables, curves = tmp_path_factory.mktemp("tables"), tmp_path_factory.mktemp("curves")
    for k, curve in enumerate(CURVES):
        e = np.union1d(np.geomspace(1e-6, 4000, 300), curve.eos.knots[:-1, 0])
        rows = np.column_stack([e, curve.eos.pressure_at(e)])
        np.savetxt(tables / f"{k:03}.txt", rows, header="e[MeV/fm^3] p[MeV/fm^3]")
        stars = [np.column_stack([b.radius, b.mass, b.tidal_deformability]) for b in curve.branches]
        np.savetxt(curves / f"{k:03}.dat", np.vstack(stars), header="R M lambda")
    (tables / "README.md").write_text("Our ensemble")
    return {"tables": tables, "curves": curves}


@pytest.mark.parametrize("kind", ["tables", "curves"])
def test_directory_prior_is_reweighted(prior_directories, kind):
    weights, twins = compute_reference_likelihoods(), CURVES.has_twins()
    posterior = infer(STAR, settings=Inference(prior=prior_directories[kind]))
    assert posterior.log_evidence == approx(np.log(weights.mean()), abs=0.02)
    assert posterior.probability("twins") == approx(weights[twins].sum() / weights.sum(), abs=0.02)
    levels = {"q": (0.5, 0.05, 0.95), "method": "inverted_cdf"}
    assert posterior.max_mass == approx(
        np.quantile(CURVES.max_mass, weights=weights, **levels), abs=0.03
    )
    summary = json.loads(json.dumps(posterior.summary(), allow_nan=False))
    assert ("kinked" in summary["hypotheses"]) == (kind == "tables")
    assert ("README.md" in summary["assumptions"][0]) == (kind == "tables")


def test_directory_prior_yields_the_original_curves(prior_directories):
    restored = Branches.from_sequences(
        FixedPrior(source=str(prior_directories["tables"])).list_stable_sequences()
    )
    assert restored.max_mass == approx(CURVES.max_mass, abs=0.01)
    assert np.mean(restored.has_twins() == CURVES.has_twins()) > 0.98


def test_too_few_effective_members_are_rejected(prior_directories):
    with pytest.raises(InputError, match="Too few members count"):
        infer(Stars([1.5], 12.2, 0.05, 0.05), settings=Inference(prior=prior_directories["curves"]))
    with pytest.raises(InputError, match="Too few members count: the 20 of ensemble"):
        infer(STAR, settings=Inference(prior=str(DATASET)))


def test_failing_prior_does_not_abort_other_priors():
    settings = Inference(hypothesis="smooth", effective_samples=200)
    observations = [STAR, NuclearParameter("L", value=60, error=20)]
    result = infer_each(observations, ["nodes", "metamodel", "Metamodel"], settings=settings)
    assert list(result) == ["nodes", "metamodel"] and isinstance(result["nodes"], InputError)
    assert result["metamodel"].settings.prior.family == "metamodel"
    with pytest.raises(InputError, match="no file or folder, nor one of agnostic"):
        infer_each(STAR, ["nodes", "metamodle"])


def test_command_compares_priors_and_preserves_user_files(tmp_path, command, prior_directories):
    (tmp_path / "a.csv").write_text("mass,mass_error,radius,radius_error\n1.5,0.05,12.2,1.2")
    (tmp_path / "b.csv").write_text("name,mass,mass_error\nlight,1.3,0.01")
    (tmp_path / "quick.yaml").write_text("{effective_samples: 200, hypothesis: smooth}")
    (tmp_path / "long.yaml").write_text("{kind: agnostic, length: 1}")
    priors = [
        x for p in ("nodes", "long.yaml", prior_directories["curves"]) for x in ("--prior", p)
    ]
    options = "--config", "quick.yaml", "--out", "out"
    run = command("infer", "a.csv", "b.csv", *priors, *options, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert list(summary["priors"]) == ["nodes", "long", prior_directories["curves"].name]
    assert summary["radius_1_4"] == summary["priors"]["nodes"]["radius_1_4"]
    medians = [entry["radius_1_4"]["median"] for entry in summary["priors"].values()]
    assert f"R(1.4) from {min(medians):.2f} to {max(medians):.2f} km" in run.stdout
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/report.html").write_text("my own")
    run = command("infer", "a.csv", "--out", "mine", cwd=tmp_path)
    assert run.returncode == 2 and "in the way" in run.stderr and "Sampling" not in run.stderr
    assert (tmp_path / "mine/report.html").read_text() == "my own"


@pytest.mark.slow
def test_published_analyses_are_reproduced(public_data):
    """Each median within a quarter of the published interval's width."""
    merger = read_observation(next(public_data.glob("obs/gw170817/*")))
    draws = infer(merger, settings=read_settings("ligo_virgo_2018", Inference)).draws
    assert [draws.radius_at(mass).median for mass in (1.27, 1.48)] == approx([11.9] * 2, abs=0.7)
    pressure = draws.compute_interval(lambda curves: curves.ensemble.pressure_at_density(0.32))
    assert pressure.median == approx(22, abs=7)
    pulsars = [read_observation(path) for path in sorted(public_data.glob("obs/nicer/J0[07]*"))]
    radio = [PulsarMass(2.01, 0.04, "J0348"), PulsarMass(1.908, 0.016, "J1614")]
    result = infer([merger, *pulsars, *radio], settings=read_settings("koehn_2025", Inference))
    assert result.radius_1_4.median == approx(12.26, abs=0.43)
    assert result.max_mass.median == approx(2.25, abs=0.16)
