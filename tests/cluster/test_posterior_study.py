import json

import pytest

import nsray
from nsray.cluster.tracking import open_mlflow_client

SOURCE = {"kind": "radius", "count": 6, "masses": {"low": 1.1, "high": 1.9}}
RECIPE = {
    "kind": "posterior",
    "prior": "polytrope",
    "campaign": {"sources": [SOURCE | {"mass_error": 0.05, "radius_error": 0.3}]},
    "network": {"encoder_width": 16, "width": 32, "blocks": 1, "bins": 4},
    "sets_per_epoch": 20_000,
    "training": {"epochs": 3, "batch_size": 384, "learning_rate": 0.01, "one_cycle": True},
    "calibration_sets": 20_000,
}


@pytest.mark.slow
def test_a_study_trains_tests_and_registers_a_posterior_of_another_prior(
    write_config, command, tmp_path
):
    study = {"models": {"mine": RECIPE}, "report": {"sets": 1000, "exact_campaigns": 2}}
    run = command("run", write_config(study), "--out", tmp_path)
    assert run.returncode == 0, run.stderr

    stars = nsray.Stars([1.2, 1.4, 1.5, 1.6, 1.7, 1.8], 12.0, 0.05, 0.3)
    result = nsray.load_model(tmp_path / "models/mine").score(stars)
    exact = nsray.infer(stars, settings=nsray.Inference(prior="polytrope", effective_samples=400))
    assert result.radius_1_4 == pytest.approx(exact.radius_1_4, abs=0.15)
    assert result.summary()["prior"] == "polytrope"

    metrics = json.loads((tmp_path / "report/metrics.json").read_text())["metrics"]["mine"]
    assert metrics["radius_1_4_coverage"] == pytest.approx(0.9, abs=0.05)
    assert f"{metrics['radius_1_4_coverage']:.1%}" in (tmp_path / "report/index.html").read_text()
    with open_mlflow_client(f"sqlite:///{tmp_path}/mlflow.db") as client:
        version = client.get_model_version_by_alias("mine", "current")
        assert client.get_run(version.run_id).data.metrics.items() >= metrics.items()
