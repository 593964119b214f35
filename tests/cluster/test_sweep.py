import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from nsray.cli.output import print_table
from nsray.cluster.config import Study
from nsray.cluster.tracking import open_mlflow_client
from nsray.config import read_settings
from nsray.reports.sweep import (
    Trial,
    abbreviate_ranking_table,
    build_ranking_table,
    describe_ranking_significance,
    rank_candidates,
)

TWINS = {"prior": {"kind": "hybrid"}, "count": 100, "keep": "twins"}


def find_child_runs(out):
    with open_mlflow_client(f"sqlite:///{out}/mlflow.db") as client:
        runs = client.search_runs(["1"])
    (parent,) = (run for run in runs if "point" not in run.data.tags)
    others = [run for run in runs if run is not parent]
    assert parent.info.status == "FINISHED"
    assert {run.data.tags["mlflow.parentRunId"] for run in others} == {parent.info.run_id}
    return others


def read_statuses(out):
    if not list(out.glob("datasets/*")):
        return []
    with closing(sqlite3.connect(out / "mlflow.db")) as store:
        return [
            status for (status,) in store.execute("select status from runs where name != 'sweep'")
        ]


@pytest.mark.slow
@pytest.mark.parametrize("search", ["grid", "optuna"])
def test_an_interrupted_sweep_resumes(
    two_nodes, tiny_config, write_config, start_command, wait_until, command, tmp_path, search
):
    if search == "grid":
        space = {"training.learning_rate": [0.3, 1e38, 1e-6], "training.seed": [0, 1]}
        config = tiny_config("speed") | {"sweep": {"space": space}}
        config["models"]["speed"]["training"]["optimizer"] = "sgd"
    else:
        space = {"network.width": {"low": 4, "high": 32}, "network.activation": ["relu", "tanh"]}
        config = tiny_config("flow") | {"sweep": {"space": space, "trials": 10}}
    arguments = ("tune", write_config(config), "--out", tmp_path, "--json")
    driver = start_command(*arguments)
    wait_until(lambda: driver.poll() or {"FINISHED", "RUNNING"} <= set(read_statuses(tmp_path)))
    assert driver.poll() is None, driver.stderr.read()
    driver.kill()
    driver.wait()
    for manifest in tmp_path.glob("datasets/*/manifest.json"):
        assert json.loads(manifest.read_text())["complete"]
    run = command(*arguments)
    assert run.returncode == 0, run.stderr

    runs, rows = find_child_runs(tmp_path), json.loads(run.stdout)["ranking"]
    (best,) = read_settings(tmp_path / "best.yaml", Study).models.values()
    failed, finished_count = (2, 4) if search == "grid" else (0, 10)
    assert (
        sorted(run.info.status for run in runs)
        == ["FAILED"] * failed + ["FINISHED"] * finished_count
    )
    if search == "grid":
        assert len({run.data.tags["point"] for run in runs}) == 6
        assert best.training.learning_rate == 0.3
        assert rows[-1]["validation loss"] == "diverged"
    else:
        assert str(best.network.width) == rows[0]["network.width"]
        assert min(row["epochs"] for row in rows) < 6, "ASHA stopped a trial"
    losses = [run.data.metrics["validation_loss"] for run in runs if run.info.status == "FINISHED"]
    leading = np.mean(sorted(losses)[: 2 if search == "grid" else 1])
    assert float(rows[0]["validation loss"]) == pytest.approx(leading, rel=1e-3)
    assert f">{rows[0]['validation loss']}<" in (tmp_path / "report/index.html").read_text()
    again = command(*arguments)
    assert (again.stdout, again.stderr[:11]) == (run.stdout, "Nothing has")


@pytest.mark.slow
def test_the_set_detector_trains_through_a_study(
    two_nodes, tiny_config, write_config, command, tmp_path
):
    recipe = {
        "kind": "third_family",
        "one_branch": ["mean-field"],
        "twins": "twins",
        "network": {"rounds": 1, "width": 16},
        "sets_per_epoch": 20_000,
        "training": {"epochs": 3, "batch_size": 128, "learning_rate": 0.01, "one_cycle": True},
        "calibration_sets": 30_000,
    }
    config = tiny_config("flow") | {"mocks": {}, "models": {"sets": recipe}}
    config["ensembles"]["twins"] = TWINS
    run = command("run", write_config(config), "--out", tmp_path, "--json")
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["metrics"]["sets"]["break_detection_of_0.6_km_at_1.5"] > 0.3


def test_a_wide_ranking_loses_no_digit_on_a_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    settings = {f"network.{name}": 8 for name in ("couplings", "layers", "width", "bins")}
    print_table(
        *abbreviate_ranking_table(
            *build_ranking_table(rank_candidates([Trial(settings, -4.38814, 0, 9, "")]))
        )
    )
    header, _, row = capsys.readouterr().out.strip().splitlines()
    assert header.split()[:5] == ["rank", "bins", "couplings", "layers", "width"]
    assert row.split() == ["1", "8", "8", "8", "8", "-4.38814", "1", "9"]


@pytest.mark.parametrize(
    ("lead", "expected_text"), [(0.001, "does not stand out"), (1.0, "stands out")]
)
def test_a_winner_must_lead_by_more_than_the_seeds_spread(lead, expected_text):
    trials = [
        Trial({"network.width": width, "training.seed": seed}, loss + 0.01 * seed, 0, 1, "")
        for width, loss in ((8, 1 + lead), (16, 1))
        for seed in range(3)
    ]
    candidates = rank_candidates(trials)
    assert candidates[0].settings == {"network.width": 16}
    assert expected_text in describe_ranking_significance(candidates)
