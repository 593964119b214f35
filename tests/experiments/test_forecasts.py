import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import nsray
from nsray import Campaign, Forecast, Inference, InputError
from nsray.forecasting.forecast_summary import summarize_repeats
from nsray.forecasting.trials import run_local_trials
from nsray.reports.forecast import build_forecast_figure, build_forecast_table

STARS = {"kind": "radius", "count": 4, "masses": {"low": 1.2, "high": 1.6}}
STARS |= {"mass_error": 0.02, "radius_error": 0.6}
SMOOTH = {"hypothesis": "smooth", "effective_samples": 100}
serial_executor = partial(run_local_trials, cores=1)


def fail_on_trial(trial, indices):
    raise AssertionError(f"{indices} were run again")


def test_more_sources_and_smaller_errors_narrow_the_radius_and_nothing_is_redone(tmp_path):
    plan = partial(Forecast, Campaign(sources=[STARS]), settings=Inference(**SMOOTH))
    summary = plan("FSU2R", counts=[16], error_scales=[0.5]).run(2, str(tmp_path), serial_executor)
    sharp, plain, many = (variant["radius_1_4_width"]["median"] for variant in summary["variants"])
    # The mean of four radii has a 90% interval of 3.29 × 0.6 km / √4.
    assert plain == summary["radius_1_4_width"]["median"] == pytest.approx(0.99, rel=0.2)
    assert [sharp / plain, many / plain] == pytest.approx([0.52, 0.52], abs=0.12)
    assert summary["twins_found"] is None and len(build_forecast_figure(summary).axes) == 6
    assert plan("FSU2R").run(2, str(tmp_path), fail_on_trial)["rows"] == summary["rows"]
    others = plan("FSU2R", seed=1), plan("prior"), plan("FSU2R", settings=Inference())
    assert (
        len({path for variant in (plan("FSU2R"), *others) for path in variant.trial_directories})
        == 4
    )


def test_an_edit_to_included_data_is_another_forecast(tmp_path):
    directories = []
    for mass in (2.0, 2.0, 2.1):
        (tmp_path / "real.csv").write_text(f"mass,mass_error\n{mass},0.05\n")
        campaign = Campaign(include=[str(tmp_path / "real.csv")], sources=[STARS])
        directories.append(Forecast(campaign, "FSU2R").trial_directories)
    assert directories[0] == directories[1] != directories[2]


def test_campaign_accepts_file_path(tmp_path):
    (file := tmp_path / "plan.yaml").write_text(json.dumps({"sources": [STARS]}))
    campaign = Campaign(sources=[STARS])
    assert (
        Forecast(file, "FSU2R").trial_directories == Forecast(campaign, "FSU2R").trial_directories
    )
    assert nsray.simulate(str(file), "FSU2R") == nsray.simulate(campaign, "FSU2R")


@pytest.mark.parametrize(("include", "warned"), [(["real.csv"], True), ([], False)])
def test_command_warns_when_real_data_accompany_mock_truth(command, tmp_path, include, warned):
    (tmp_path / "real.csv").write_text("mass,mass_error\n2,0.05\n")
    (tmp_path / "plan.yaml").write_text(json.dumps({"include": include, "sources": [STARS]}))
    (tmp_path / "model.yaml").write_text(json.dumps(SMOOTH))
    line = "plan.yaml --truth FSU2R --config model.yaml --repeats 1 --cores 1 --out out"
    run = command("forecast", *line.split(), cwd=tmp_path)
    assert (run.returncode, "did not come from this truth" in run.stdout) == (0, warned)


def test_truths_from_the_posterior_fit_the_included_data(tmp_path):
    (tmp_path / "real.csv").write_text("mass,mass_error,radius,radius_error\n1.4,0.01,12,0.2\n")
    campaign = Campaign(include=[str(tmp_path / "real.csv")], sources=[STARS])
    radii = Forecast(campaign, "posterior", Inference(**SMOOTH)).truths.curves.radius_at(1.4)
    assert (np.nanmean(radii), np.nanstd(radii)) == pytest.approx((12, 0.2), abs=0.05)


def test_figures_and_their_errors_match_closed_forms():
    rng = np.random.default_rng(0)
    rows = [
        {"index": k, "twins": k < 100, "twins_found": k < 50, "refusal": ""}
        | {"max_mass": {"truth": 2, "median": 2 + x, "low": 0, "high": 5 + x, "rank": k / 400}}
        for k, x in enumerate(rng.normal(0.1, 0.2, 400))
    ]
    statistics = summarize_repeats(rows)
    assert [statistics[k] for k in ("twins_found", "twins_power", "false_alarm")] == [0.125, 0.5, 0]
    assert statistics["twins_power_error"] == pytest.approx(0.05, rel=0.02)
    assert statistics["false_alarm_error"] == pytest.approx(1 / 301)
    assert statistics["max_mass_coverage"] == pytest.approx(0.9, abs=0.003)
    assert statistics["max_mass_bias"] == pytest.approx(0.1, abs=0.03)
    assert statistics["max_mass_bias_error"] == pytest.approx(0.01, rel=0.1)
    assert statistics["max_mass_width_error"] == pytest.approx(0.01 * (np.pi / 2) ** 0.5, rel=0.4)
    assert statistics["radius_1_4_width"] is None
    refused = summarize_repeats([rows[0], {"index": 1, "twins": True, "refusal": "No fit."}])
    assert (refused["refused"], refused["twins_power"], refused["max_mass_bias_error"]) == (
        1,
        0.5,
        None,
    )
    table = build_forecast_table({"variants": [refused | {"count": 4, "error_scale": 1}]})[1]
    assert table[0][1] == "—" and table[-1][1] == "1 of 2"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ({}, {"counts": [2001]}, "infer takes 2,000"),
        ({}, {"error_scales": [0]}, "above 0"),
        ({"radius_error": 0}, {}, "leaves no posterior"),
        ({"masses": {"low": 2.5, "high": 2.6}}, {}, "cannot hold"),
    ],
)
def test_invalid_forecast_is_rejected_at_construction(source, options, message):
    with pytest.raises(InputError, match=message):
        Forecast(Campaign(sources=[STARS | source]), "FSU2R", **options)


@pytest.mark.slow
def test_well_separated_twins_are_detected():
    hadronic = nsray.read_eos("FSU2R")
    density = nsray.solve(hadronic).stars_at(1.4)[0].central_energy_density
    truth = nsray.hybrid_eos(hadronic, density, 0.9 * density, 1.0)
    source = STARS | {"count": 20, "masses": {"low": 1.1, "high": 1.7}, "radius_error": 0.1}
    plan = Forecast(Campaign(sources=[source]), truth, Inference(effective_samples=100))
    summary = plan.run(1)
    assert [summary[key] for key in ("twins_found", "twins_power", "false_alarm")] == [1, 1, None]


@pytest.mark.slow
def test_local_run_matches_ray_job(command, tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "plan.yaml").write_text(json.dumps({"sources": [STARS]}))
    (tmp_path / "model.yaml").write_text("effective_samples: 100")
    line = [tmp_path / "plan.yaml", "--truth", "prior", "--prior", "nodes", "--repeats", "2"]
    line += ["--config", tmp_path / "model.yaml", "--json", "--out"]
    local = json.loads(command("forecast", *line, tmp_path / "cores", "--cores", 2).stdout)
    job = [sys.executable, "-m", "jobs.forecast", *line, tmp_path / "job"]
    assert json.loads(subprocess.check_output(job, cwd=Path(__file__).parents[2])) == local
    assert local["twins_found"] == 0 and local["radius_1_4_width"].keys() == {
        "median",
        "low",
        "high",
    }
    assert (tmp_path / "job" / "forecast.png").exists()
