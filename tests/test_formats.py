"""What a format once stored must open in every release. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nsray
from nsray.forecasting.forecast_summary import summarize_repeats
from nsray.forecasting.trials import TRIAL_FILES, run_trials
from nsray.io.stored.datasets import Dataset
from nsray.io.stored.output_directory import OutputDirectory
from nsray.reports.forecast import build_forecast_table
from nsray.simulation.mock_sets import MockSettings, read_sets

FROZEN = Path(__file__).parent / "fixtures/format-1"
MIXED = [
    *(
        {"mass": mass, "mass_error": 0.05, "radius": 12.5 - (mass > 1.5), "radius_error": 0.1}
        for mass in (1.2, 1.4, 1.6, 1.9)
    ),
    {"chirp_mass": 1.19, "lambda_tilde": 500, "lambda_tilde_error": 50},
    {"mass": 1.8, "tidal_deformability": 50, "tidal_deformability_error": 10},
]


def test_a_dataset_opens_whole():
    mocks = Dataset(FROZEN / "datasets/mocks")
    curves, parameters = mocks.ensemble.read_branches(), mocks.ensemble.read("parameters")
    assert (len(curves), len(mocks.read("sets")["eos"]), MockSettings(**mocks.config).stars) == (
        20,
        40,
        5,
    )
    assert curves.max_mass[:2] == pytest.approx([3.65606928, 2.44544768])
    assert parameters["cs2_1"][:2] == pytest.approx([0.87854966, 0.3542259])
    assert read_sets(mocks, "test")[0, 0] == pytest.approx(
        [1.1940302, 13.800219, 0.04280245, 0.16860294, 0]
    )


def test_format_1_flow_reproduces_its_result():
    stars = nsray.Stars(np.linspace(1.1, 1.9, 15), np.linspace(12.6, 12.0, 15), 0.05, 0.1)
    verdict = nsray.load_model(FROZEN / "models/flow").score(stars)
    expected = (-40.3222, 0.99005, -27.66884, 0.999)
    assert (verdict.score, verdict.p_value, verdict.threshold, verdict.power) == pytest.approx(
        expected, rel=1e-4
    )


def test_the_released_set_detector_gives_its_released_verdict_and_takes_no_merger():
    model, mass = nsray.load_model(FROZEN / "models/third-family"), np.linspace(1.1, 1.9, 15)
    verdict = model.score(nsray.Stars(mass, 12.5 - 0.4 * (mass > 1.5), 0.05, 0.1)).as_json()
    assert verdict.pop("meaning").startswith("These stars show a break in radius")
    released = {"score": 1.888344, "p_value": 0.00398584, "threshold": 0.756679, "power": 0.976509}
    assert verdict == pytest.approx(released | {"detected": True}, rel=1e-4)
    with pytest.raises(nsray.InputError, match="takes only radii, and Star 5 has a Λ"):
        model.score(nsray.Stars.from_rows(MIXED))


def test_format_2_detector_reproduces_its_result():
    model = nsray.load_model(FROZEN.with_name("format-2") / "models/detector")
    verdict = model.score(nsray.Stars.from_rows(MIXED))
    actual = (
        verdict.score,
        verdict.break_score,
        verdict.p_value,
        verdict.threshold,
        verdict.break_power,
    )
    assert actual == pytest.approx((0.185611, 2.360576, 0.0335646, 0.698014, 0.622552), rel=1e-3)
    assert (verdict.break_detected, verdict.detected) == (True, False)


def test_format_2_posterior_reproduces_its_result():
    model = nsray.load_model(FROZEN.with_name("format-2") / "models/posterior")
    star, pulsar = nsray.MassRadius(1.4, 12, 0.05, 0.3), nsray.PulsarMass(2.0, 0.05)
    approximation = model.score([star, pulsar, nsray.MeasuredMerger(1.2, 400, 100)])
    bands = (
        approximation.band(name).median[3]
        for name in ("pressure_at_density", "sound_speed_squared")
    )
    actual = (
        *approximation.radius_1_4,
        approximation.max_mass.median,
        approximation.probability("twins"),
        *bands,
    )
    assert actual == pytest.approx(
        (12.0627, 11.5983, 12.388, 2.2864, 0.1071, 25.0186, 0.2966), rel=2e-3
    )


def test_format_1_forecast_opens_and_resumes(tmp_path):
    shutil.copytree(FROZEN / "forecast", tmp_path, dirs_exist_ok=True)
    stored, work = json.loads((tmp_path / "forecast.json").read_text()), "repeats/a0076c9ab93f"
    assert build_forecast_table(stored)[1][0][1] == "1.233 ± 0.277"
    with OutputDirectory(
        tmp_path, ["forecast.json"], {work: TRIAL_FILES}, "forecast"
    ) as output_directory:
        rows = run_trials(pytest.fail, 2, pytest.fail, str(tmp_path / work), pytest.fail, "")
        output_directory.write("forecast.json", b"{}")
    assert summarize_repeats(rows)["radius_1_4_width"] == pytest.approx(stored["radius_1_4_width"])


def test_rerun_of_a_format_1_forecast_loses_nothing(tmp_path, command):
    shutil.copytree(FROZEN / "forecast", out := tmp_path / "out")
    source = {"kind": "radius", "count": 2, "mass_error": 0.05, "radius_error": 1}
    (tmp_path / "plan.yaml").write_text(json.dumps({"sources": [source]}))
    (tmp_path / "model.yaml").write_text("{hypothesis: smooth, effective_samples: 100}")
    line = "plan.yaml --truth FSU2R --config model.yaml --repeats 1 --cores 1 --out out"
    run = command("forecast", *line.split(), cwd=tmp_path)
    assert (run.returncode, f"{out}/repeats/a0076c9ab93f" in run.stderr) == (0, True), run.stderr
    (archived,) = out.glob("superseded/forecast-*/forecast.json")
    assert archived.read_bytes() == (FROZEN / "forecast/forecast.json").read_bytes()
    assert len(list(out.glob("repeats/*/*.json"))) == 3
