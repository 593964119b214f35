"""One tiny study of both papers, run as a user runs it, on a Ray of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

import nsray
from nsray.cluster import runtime
from nsray.cluster.completion_marker import PACKAGE, CompletionMarker
from nsray.cluster.config import Study
from nsray.cluster.tracking import (
    build_default_tracking_uri,
    load_registered_model,
    open_mlflow_client,
)
from nsray.config import read_settings
from nsray.simulation.mock_sets import SOUND_SPEED_COLUMNS

USER_FILES = ("results/flow-202601041230.json", "models/flow/notes.txt")
SEEDS = {"sweep": {"space": {"training.seed": [0]}}}


def build_guarded_environment(notes):
    """A user's own environment, in which nothing is turned off, with the guard on every process."""
    plain = {
        k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "MLFLOW_", "PYTEST_"))
    }
    plain.pop("CI", None)  # MLflow is silent under CI and pytest, whatever nsray does.
    guard = str(Path(__file__).with_name("guard"))
    return plain | {"HOME": str(notes), "NSRAY_GUARD_NOTES": str(notes), "PYTHONPATH": guard}


def read_modification_times(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.parent != directory)
    return {str(path.relative_to(directory)): path.stat().st_mtime_ns for path in files}


@pytest.fixture(scope="module")
def study(tiny_config, write_config, command, tmp_path_factory):
    out, notes, config = (
        tmp_path_factory.mktemp("out") / "what?v=1 #%41",
        tmp_path_factory.mktemp("home"),
        write_config(tiny_config()),
    )
    for name in USER_FILES:
        (out / name).parent.mkdir(parents=True)
        (out / name).write_text("mine")
    run = command("run", config, "--out", out, "--json", env=build_guarded_environment(notes))
    assert run.returncode == 0, run.stderr
    return SimpleNamespace(
        out=out, notes=notes, config=config, run=run, store=build_default_tracking_uri(str(out))
    )


def test_both_networks_learn(study):
    metrics = json.loads(study.run.stdout)["metrics"]
    assert (
        metrics["flow"]["false_alarms"]
        < 0.08
        < 0.15
        < metrics["flow"]["detection_of_1.0_km_at_1.5"]
    )
    assert metrics["speed"]["loss_over_ignoring_the_stars"] < 0.92


def test_stderr_holds_only_the_devices_and_progress(study):
    lines = study.run.stderr.splitlines()
    assert [line.split(". ")[0] for line in lines[1:3]] == [
        "Training with tensorflow on CPUs",
        "Training with torch on CPUs",
    ]
    assert all(line.endswith("%") for line in lines[3:])
    assert "train flow: 100%" in lines


def test_nothing_outside_the_machine_is_contacted(study):
    assert len(list(study.notes.glob("process-*"))) > 8
    assert not (study.notes / "outside").exists(), (study.notes / "outside").read_text()
    assert not list(study.notes.glob("*ray*"))


def test_network_guard_detects_connection(tmp_path):
    announce = "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))"  # opens nothing
    assert subprocess.run(
        [sys.executable, "-c", announce], env=build_guarded_environment(tmp_path)
    ).returncode
    assert "192.0.2.1" in (tmp_path / "outside").read_text()


def test_a_private_ray_listens_on_loopback_and_leaves_nothing(monkeypatch, wait_until):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    before = set(psutil.Process().children(recursive=True))
    with runtime.connect(cpus=1):
        ours = set(psutil.Process().children(recursive=True)) - before
        sockets = [entry for process in ours for entry in process.net_connections()]
        hosts = {entry.laddr.ip for entry in sockets if entry.status == "LISTEN"}
    assert hosts
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in ours), 30)


def test_datasets_open_in_pandas_and_carry_a_manifest(study):
    (directory,) = study.out.glob("datasets/mean-field-*")
    manifest = json.loads((directory / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["seed"], manifest["config"]["count"]) == (
        1,
        0,
        400,
    )
    assert manifest["rejections"]["maximum mass below 2"] > 500
    assert pd.read_parquet(directory / "parameters")["g_sigma"].nunique() == 400
    sets = pd.read_parquet(next(study.out.glob("datasets/precise-*/sets")))
    assert sets.groupby("eos")["split"].nunique().eq(1).all()


def test_mlflow_holds_the_config_the_losses_and_the_models(study, command):
    with open_mlflow_client(study.store) as client:
        run = client.get_run(client.get_model_version_by_alias("speed", "current").run_id)
        losses = client.get_metric_history(run.info.run_id, "validation_loss")
    card = nsray.load_model(study.out / "models/speed").card
    assert [loss.value for loss in losses] == [row["validation_loss"] for row in card.history]
    assert (run.info.status, run.data.params["models.speed.training.epochs"]) == ("FINISHED", "10")
    assert "test_loss" in run.data.metrics
    environment = os.environ | {"MLFLOW_TRACKING_URI": study.store}
    score_run = command("score", "models:/speed@current", "table1", "--json", env=environment)
    expected = nsray.load_model(study.out / "models/speed").score(nsray.read_stars("table1"))
    assert json.loads(score_run.stdout) == expected.as_json()


def test_pyfunc_loads_registered_model(study, monkeypatch, tmp_path):
    frame = pd.DataFrame({"mass": np.linspace(1.1, 2, 5), "mass_error": 0.05, "radius_error": 0.1})
    frame["radius"] = 13 - frame["mass"] / 3
    monkeypatch.setenv("MLFLOW_TRACKING_URI", study.store)
    with open_mlflow_client(study.store):
        from mlflow import pyfunc

        # To a copy, since MLflow takes the %41 in this folder's name for an A.
        prediction = pyfunc.load_model("models:/flow@current", dst_path=tmp_path).predict(frame)
    expected = nsray.load_model(study.out / "models/flow").score(nsray.Stars(**frame)).as_json()
    assert prediction == expected | {"notes": prediction["notes"]}


def test_a_version_as_the_first_release_registered_it_still_loads(study, tmp_path, monkeypatch):
    """It logged the model's folder, with no `MLmodel` file."""
    directory = Path(__file__).parents[1] / "fixtures/format-1/models/flow"
    shutil.copy(study.out / "mlflow.db", tmp_path)
    with open_mlflow_client(store := build_default_tracking_uri(str(tmp_path))) as client:
        run = client.create_run(client.create_experiment("old", tmp_path.as_uri())).info
        client.log_artifacts(run.run_id, directory, "model")
        client.create_registered_model("old")
        client.create_model_version("old", f"{run.artifact_uri}/model", run.run_id)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    assert load_registered_model("models:/old/1").card == nsray.load_model(directory).card


def test_special_characters_in_output_path_and_user_files_are_preserved(study):
    assert list(study.out.parent.iterdir()) == [study.out]
    assert (study.out / "mlflow.db").stat().st_size > 0
    assert [(study.out / name).read_text() for name in USER_FILES] == ["mine"] * 2
    logged = [path.suffix for path in study.out.glob("mlflow/*/artifacts/model/*")]
    assert sorted(logged) == sorted(["", ".json", ".npz", ".onnx"] * 2)


def test_another_study_is_refused_before_any_work(study, tiny_config, write_config, command):
    before = read_modification_times(study.out)
    run = command("run", write_config(tiny_config() | {"name": "other"}), "--out", study.out)
    assert (run.returncode, "holds the study 'tiny'" in run.stderr) == (2, True)
    assert read_modification_times(study.out) == before


@pytest.mark.parametrize(("verb", "name"), [("run", "report/index.html"), ("tune", "best.yaml")])
def test_conflicting_user_file_is_rejected(
    tiny_config, write_config, command, tmp_path, verb, name
):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    config = tiny_config("speed") | (SEEDS if verb == "tune" else {})
    run = command(verb, write_config(config), "--out", tmp_path)
    assert (run.returncode, f"{name} is in the way" in run.stderr) == (2, True)
    assert (tmp_path / name).read_text() == "mine"
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.slow
def test_the_calibration_job_refuses_a_users_file(tmp_path):
    (tmp_path / "pp.png").write_text("mine")
    line = [sys.executable, "-m", "jobs.calibration", "calibration", "--out", tmp_path]
    run = subprocess.run(line, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (run.returncode, "pp.png is in the way" in run.stderr) == (2, True)


@pytest.mark.slow
def test_sweep_and_study_share_directory_with_separate_reports(
    tiny_config, write_config, command, tmp_path
):
    study = write_config(tiny_config("speed") | {"models": {}})
    sweep = write_config(tiny_config("speed") | SEEDS)
    for verb, config, front in (
        ("tune", sweep, "sweep"),
        ("run", study, "study"),
        ("tune", sweep, "study"),
    ):
        run = command(verb, config, "--out", tmp_path, "--json")
        assert run.returncode == 0, run.stderr
        report_kind = "study" if verb == "run" else "sweep"
        assert f"nsray {report_kind}: tiny" in Path(json.loads(run.stdout)["report"]).read_text()
        assert f"nsray {front}: tiny" in (tmp_path / "report/index.html").read_text()
        assert "nsray sweep: tiny" in (tmp_path / "report/sweep.html").read_text()


def read_report_rows(study):
    rows = (study.out / "report/index.html").read_text().split("<tr")[1:]
    return [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row) for row in rows]


def read_test_sets(study, name):
    sets = pd.read_parquet(next(study.out.glob(f"datasets/{name}-*/sets")))
    sets = sets[sets["split"] == "test"]
    columns = [np.stack(sets[key]) for key in ("mass", "radius", "mass_error", "radius_error")]
    return sets, np.stack([*columns, 0 * columns[0]], -1)  # as Stars.table gives it


def test_the_flows_metrics_are_those_of_the_stored_test_sets(study):
    """The report draws its own sets, so the two agree to within their sampling errors."""
    metrics = json.loads(study.run.stdout)["metrics"]["flow"]
    model = nsray.load_model(study.out / "models/flow")
    table = read_test_sets(study, "precise")[1]
    scores = model.graph(table)
    assert metrics["test_loss"] == pytest.approx(scores.mean(), abs=4 * scores.std() / 350**0.5)
    alarms = np.mean(scores > model.card.threshold)
    assert metrics["false_alarms"] == pytest.approx(alarms, abs=0.025)
    above = table[..., 0] > 1.5
    straddling = above.any(axis=1) & ~above.all(axis=1)
    for gap in (0.6, 1.0):
        shifted = table.copy()
        shifted[..., 1] -= gap * above
        detections = model.graph(shifted[straddling]) > model.card.threshold
        assert metrics[f"detection_of_{gap}_km_at_1.5"] == pytest.approx(
            detections.mean(), abs=0.08
        )


def test_the_sound_speeds_metrics_are_those_of_the_stored_test_sets(study):
    metrics = json.loads(study.run.stdout)["metrics"]["speed"]
    sets, table = read_test_sets(study, "rough")
    curves = pd.read_parquet(next(study.out.glob("datasets/segments-*/parameters")))
    speeds = curves.set_index("eos")[list(SOUND_SPEED_COLUMNS)]
    truth = speeds.loc[sets["eos"]].to_numpy()
    estimate = nsray.load_model(study.out / "models/speed").evaluate(table)
    loss = np.mean(np.log((1 + truth) / (1 + estimate.cs2)) ** 2)
    blind = np.mean((np.log1p(truth) - np.log1p(speeds).mean().to_numpy()) ** 2)
    coverage = ((estimate.cs2_low <= truth) & (truth <= estimate.cs2_high)).mean(axis=0)
    assert metrics["test_loss"] == pytest.approx(loss, rel=0.04)
    assert metrics["loss_over_ignoring_the_stars"] == pytest.approx(loss / blind, rel=0.04)
    rows = [row[1:7] for row in read_report_rows(study) if row[0].startswith("… coverage")]
    shown = np.char.rstrip(rows, "%").astype(float) / 100  # for the paper's masses, and Table 1's
    assert shown[0] == pytest.approx(coverage, abs=0.06)
    assert metrics["least_coverage"] == pytest.approx(shown.min(), abs=0.001)


def test_report_shows_metrics(study):
    rows, metrics = read_report_rows(study), json.loads(study.run.stdout)
    (in_distribution_row,) = (row for row in rows if "Test curves of its own ensemble" in row)
    assert float(in_distribution_row[2].partition("%")[0]) == pytest.approx(
        100 * metrics["metrics"]["flow"]["false_alarms"], abs=0.05
    )
    means = {row[0]: row[-1] for row in rows}
    loss, blind = means["Loss, the paper&#39;s masses"], means["Loss of ignoring the stars"]
    speed = metrics["metrics"]["speed"]
    assert float(loss) == pytest.approx(speed["test_loss"], abs=1e-4)
    assert float(loss) / float(blind) == pytest.approx(speed["loss_over_ignoring_the_stars"], 0.01)
    assert (study.out / "report/index.html").read_text().count("<img") >= 12


def test_completed_rerun_writes_nothing_and_imports_neither_ray_nor_mlflow(study, command):
    before = read_modification_times(study.out)
    listing = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    run = command("run", study.config, "--out", study.out, "--json", env=listing)
    assert run.stdout == study.run.stdout
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert loaded & {"numpy", "ray", "mlflow", "torch", "matplotlib"} == {"numpy"}
    assert read_modification_times(study.out) == before


@pytest.mark.parametrize(
    "deleted_pattern",
    ["datasets/rough-*/sets/*", "models/flow/*.onnx", "results/speed-*", "report/*", "*.db"],
)
def test_missing_file_invalidates_completion_marker(study, tiny_config, tmp_path, deleted_pattern):
    marker, file = (
        CompletionMarker.from_study(Study(**tiny_config()), study.out, "run"),
        next(study.out.glob(deleted_pattern)),
    )
    assert marker.read_result() == json.loads(study.run.stdout)["metrics"]
    file.rename(tmp_path / "away")
    try:
        assert marker.read_result() is None
    finally:
        (tmp_path / "away").rename(file)


def test_changed_setting_store_or_source_invalidates_completion_marker(
    study, tiny_config, tmp_path, monkeypatch
):
    def is_complete(**changes):
        return (
            CompletionMarker.from_study(
                Study(**tiny_config() | changes), study.out, "run"
            ).read_result()
            is not None
        )

    assert [is_complete(), is_complete(seed=1), is_complete(tracking="sqlite:///other")] == [
        1,
        0,
        0,
    ]
    shutil.copytree(PACKAGE, copy := tmp_path / "nsray", ignore=shutil.ignore_patterns("__pyc*"))
    monkeypatch.setattr("nsray.cluster.completion_marker.PACKAGE", copy)
    assert is_complete()
    (copy / "units.py").write_text("")
    assert not is_complete()


def test_imported_curves_form_ensemble(tiny_config, write_config, command, tmp_path):
    """The 41st curve is too light, and is alone in its shard."""
    rows = [
        f"{model} {12 + model / 100} {(1 + model / 1000 - 0.5 * (model == 40)) * mass} 0.3 100"
        for model in range(41)
        for mass in (0.8, 1.2, 1.6, 2.1)
    ]
    (tmp_path / "curves.dat").write_text("\n".join(rows))
    ensembles = {"mean-field": {"file": str(tmp_path / "curves.dat"), "shard_size": 20}}
    config = write_config(tiny_config("flow") | {"ensembles": ensembles, "models": {}})
    run = command("run", config, "--out", tmp_path)
    assert run.returncode == 0, run.stderr
    sets = pd.read_parquet(next(tmp_path.glob("datasets/precise-*/sets")))
    radii = sets.explode("radius").groupby("eos")["radius"].mean()
    assert radii.tolist() == pytest.approx([12 + model / 100 for model in range(40)], abs=0.04)
    study = read_settings(config, Study)
    assert CompletionMarker.from_study(study, tmp_path, "run").read_result() == {}
    (tmp_path / "curves.dat").write_text("\n".join(rows[4:]))
    assert CompletionMarker.from_study(study, tmp_path, "run").read_result() is None


@pytest.mark.slow
def test_rerun_repeats_only_changed_or_damaged_stages(
    study, tiny_config, write_config, command, tmp_path
):
    out, config = tmp_path / "copy", tiny_config()
    shutil.copytree(study.out, out, ignore=shutil.ignore_patterns("mlflow*"))
    shard = next(out.glob("datasets/precise-*/sets/part-00001.parquet"))
    whole = shard.read_bytes()
    shard.write_bytes(whole[:100])
    before = read_modification_times(out)
    config["mocks"]["rough"]["sets"] = 21
    run = command("run", write_config(config), "--out", out)
    assert run.returncode == 0, run.stderr
    gone = [name for name in before if not (out / name).exists()]
    assert all(name.startswith("models/speed/") for name in gone)
    (archive,) = out.glob("superseded/speed-*")
    assert str(archive) in run.stderr
    assert nsray.load_model(archive).card == nsray.load_model(study.out / "models/speed").card
    assert [(out / name).read_text() for name in USER_FILES] == ["mine"] * 2
    touched = {
        name for name, stamp in read_modification_times(out).items() if before.get(name) != stamp
    }
    assert shard.read_bytes() == whole
    assert "models/speed/card.json" in touched
    assert not [name for name in touched if name.startswith(("models/flow", "datasets/segments"))]
    assert len(list(out.glob("datasets/rough-*"))) == 2
    assert nsray.load_model(out / "models/speed").card.config["mocks"]["rough"]["sets"] == 21
    reverted = command("run", study.config, "--out", out, "--json")
    assert (reverted.stdout.replace(str(out), ""), "Training" in reverted.stderr) == (
        study.run.stdout.replace(str(study.out), ""),
        False,
    )
    assert nsray.load_model(out / "models/speed").card == nsray.load_model(archive).card


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sead": 1}, "unknown key 'sead'; the valid keys are name, seed"),
        ({"ensembles": {"a": {"file": "nowhere.dat"}}, "mocks": {}, "models": {}}, "nowhere.dat"),
        ({"report": {"twin_tables": ["FSU2R"]}}, "FSU2R has no second branch"),
    ],
)
def test_invalid_input_fails_before_ray_starts(
    tiny_config, write_config, command, tmp_path, change, message
):
    run = command("run", write_config(tiny_config() | change), "--out", tmp_path)
    errors = [line for line in run.stderr.splitlines() if not line.startswith("Log:")]
    assert (run.returncode, len(errors)) == (2, 1)
    assert message in errors[0]
    assert not (tmp_path / "mlflow.db").exists()
