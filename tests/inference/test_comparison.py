"""`compare`, checked against closed forms and against the evidence from `infer`."""

import json
import math

import numpy as np
import pytest
from scipy.stats import chi2, norm

import nsray
from nsray.io.eos.writers import tabulate

QUICK = nsray.Inference(hypothesis="smooth", effective_samples=300)
STARS = [nsray.MassRadius(1.3, 12.5, 0, 0.5, name="light"), nsray.PulsarMass(2.0, 0.04, "heavy")]


def write_curve(path, curve, low=0.5, high=9.0):
    branch = curve.branches[0]
    rows = np.column_stack([branch.radius, branch.mass])
    np.savetxt(path, rows[(branch.mass > low) & (branch.mass < high)], header="R M")
    return path


def test_likelihoods_and_bayes_factor_in_closed_form():
    (model,) = nsray.compare(STARS, "FSU2R", settings=QUICK).models
    curve = nsray.solve(nsray.read_eos("FSU2R"))
    radius = curve.stars_at(1.3)[0].radius
    log_likelihoods = [norm.logpdf(12.5, radius, 0.5), norm.logcdf(curve.max_mass, 2.0, 0.04)]
    assert model.log_likelihoods == pytest.approx(log_likelihoods, abs=0.01)
    square = ((radius - 12.5) / 0.5) ** 2
    assert model.p_value == pytest.approx(min(chi2.sf(square, 2), 2 * chi2.sf(square, 1)), abs=0.01)
    evidence = nsray.infer(STARS, 1, QUICK).log_evidence
    assert model.log_bayes_factor == pytest.approx(sum(log_likelihoods) - evidence, abs=0.25)


def test_truncated_models_use_only_applicable_observations(tmp_path):
    eos = nsray.read_eos("FSU2R")
    curve, (_, e, p) = nsray.solve(eos), tabulate(eos)
    mask = e < curve.stars_at(1.7)[0].central_energy_density
    models = {
        "whole": eos,
        "short table": nsray.tabulated_eos(e[mask], p[mask]),
        "short curve": write_curve(tmp_path / "short", curve, high=1.7),
        "whole curve": write_curve(tmp_path / "whole", curve),
        "late curve": write_curve(tmp_path / "late", curve, low=1.5),
        "too soft": nsray.tabulated_eos(e, p * np.interp(e, [200, 600], [1, 0.6])),
    }
    results = nsray.compare(STARS, models, settings=QUICK).models
    assert [model.name for model in results] == list(models)
    assert [model.ends_early for model in results] == [False, True, True, False, False, False]
    applied = [np.isfinite(model.log_likelihoods).tolist() for model in results]
    assert applied == [[1, 1], [1, 0], [1, 0], [1, 1], [0, 1], [1, 1]]
    single_star_result = nsray.compare(STARS[0], eos, settings=QUICK).models[0]
    for model in results[1:3]:
        assert model.log_bayes_factor == pytest.approx(
            single_star_result.log_bayes_factor, abs=0.02
        )
    assert results[3].log_bayes_factor == pytest.approx(results[0].log_bayes_factor, abs=0.02)
    assert results[5].p_value < 1e-4


def test_command_reads_directories_and_flags_inapplicable_observations(command, tmp_path):
    (tmp_path / "models").mkdir()
    write_curve(tmp_path / "models/=a_b% <i>.dat", nsray.solve(nsray.read_eos("FSU2R")))
    (tmp_path / "quick.yaml").write_text("{hypothesis: smooth, effective_samples: 200}")
    options = "--config", "quick.yaml", "--without", "J0030", "--plot", "plot.png", "--json"
    run = command("compare", "data-2025", "NL3", "models", *options, cwd=tmp_path)
    stiff, curve = json.loads(run.stdout)["models"]
    assert stiff["name"] == "NL3" and stiff["p_value"] < 1e-4 and stiff["log_bayes_factor"] < -10
    assert curve["name"] == "=a_b% <i>.dat" and math.isfinite(curve["log_bayes_factor"])
    not_applied = [row["name"] for row in curve["observations"] if not row["judged"]]
    assert not_applied == ["GW170817", "GW190425"] and len(curve["observations"]) == 7
    assert (tmp_path / "plot.png").stat().st_size > 10_000


def test_duplicate_names_are_retained_and_skipped_files_are_reported(tmp_path):
    write_curve(tmp_path / "a", nsray.solve(nsray.read_eos("FSU2R")))
    (tmp_path / "README").write_text("Ours")
    same_name_models = [nsray.piecewise_polytrope(p, [3.005, 2.988, 2.851]) for p in (15.11, 15.2)]
    results = nsray.compare(STARS, [*same_name_models, tmp_path], settings=QUICK)
    assert len(results.curves) == 3 and results.notes == ["Not read: README."]


def test_pqcd_violation_is_the_largest_misfit():
    observations = [STARS[1], nsray.PerturbativeQCD(1.2)]
    stiff, soft = nsray.compare(observations, ["NL3", "FSU2R"], settings=QUICK).models
    assert stiff.log_likelihoods[1] == -math.inf and stiff.misfits.argmax() == 1
    assert stiff.p_value == 0 and soft.p_value > 0.1
