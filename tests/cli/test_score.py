import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import nsray

RELEASED = Path(__file__).parents[1] / "fixtures/format-1/models/third-family"


@pytest.mark.parametrize(
    ("model", "stars", "expected"),
    [
        ("third-family", "nicer", "These data cannot tell"),
        ("sound-speed", "table1", "mostly the prior's"),
    ],
)
def test_score_prints_table_and_saves_figure(command, tmp_path, model, stars, expected):
    run = command("score", model, stars, "--plot", tmp_path / "stars.png")
    assert (run.returncode, run.stderr) == (0, "")
    assert expected in run.stdout
    assert (tmp_path / "stars.png").read_bytes().startswith(b"\x89PNG")


def test_output_lists_used_and_ignored_input(command, tmp_path):
    rows = [f"s{i},1.{i + 2},0.1,12.{i},0.5,,,2020" for i in range(5)]
    rows += ["skewed,1.4,0.1,12 +0.8 -0.4,,,,", "GW,,,,,1.19,300 ± 50,"]
    header = "name,mass,mass_error,radius,radius_error,chirp_mass,lambda_tilde,year"
    (tmp_path / "stars.csv").write_text("\n".join([header, *rows]))
    output = command("score", "third-family", tmp_path / "stars.csv").stdout
    assert "Read 6 stars and 1 merger" in output and "no radius" not in output
    output = command("score", RELEASED, tmp_path / "stars.csv").stdout
    assert "Read 6 stars and 1 merger" in output and "left out: year" in output
    assert "left out, having no radius: Star 7 (GW)" in output
    assert "(skewed): the model takes one error" in output and "0.1 M☉ and 0.6 km" in output


def test_json_matches_released_estimate(command):
    result = json.loads(command("score", "sound-speed", "table1", "--json").stdout)
    released = {
        "cs2_low": [0.0254, 0.4830, 0.0513, 0.0486, 0.0576, 0.0510],
        "cs2": [0.0556, 0.7073, 0.5332, 0.4949, 0.4716, 0.4857],
        "cs2_high": [0.1254, 1.0, 0.9617, 0.9475, 0.9498, 0.9533],
    }
    for key, values in released.items():
        assert result[key] == pytest.approx(values, abs=1e-4)
    assert result["constrained"] == [True] * 2 + [False] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("score", "third-family", "nowhere.csv"), "nowhere.csv"),
        (("score", "fourth-family", "table1"), "nor a shipped model (flow-set0-n15,"),
        (("score", "flow-set1-n15", "table1"), "takes exactly 15 stars, but there are 18"),
        (("score", "models:/flow@current", "table1"), "needs MLFLOW_TRACKING_URI"),
        (("run", "nowhere.yaml", "--out", "unused"), "no config file nowhere.yaml"),
    ],
)
def test_invalid_input_gives_one_line_and_exit_2(command, tmp_path, arguments, message):
    run = command(*arguments, cwd=tmp_path)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr


def test_samples_are_scored_by_reported_moments(command, tmp_path):
    samples = np.random.default_rng(0).multivariate_normal(
        [1.4, 12], [[0.01, 0.02], [0.02, 0.16]], 4000
    )
    np.savetxt(tmp_path / "cloud.txt", samples, header="mass radius")
    header = "name,mass,mass_error,radius,radius_error,correlation,samples\n"
    other_rows = "B,1.7,0.1,12.1,0.3,0,\nC,2.0,0.1,11.8,0.3,0,\nradio,2.1,0.1,,,,\n"
    runs = []
    for row in ("A,,,,,,cloud.txt\n", "A,1.4,0.1,12,0.4,0.5,\n"):
        (tmp_path / "stars.csv").write_text(header + row + other_rows)
        runs.append(command("score", "third-family", tmp_path / "stars.csv", "--json"))
        assert "Read 3 stars" in runs[-1].stderr and "left out: radio" in runs[-1].stderr
    assert "samples in cloud.txt" in runs[0].stderr and "is taken as 1.4" in runs[0].stderr
    sampled, gaussian = (json.loads(run.stdout)["score"] for run in runs)
    assert sampled == pytest.approx(gaussian, abs=0.05)


def test_command_and_python_agree_on_mock_mergers(command, tmp_path):
    sources = [
        {
            "kind": "merger",
            "count": 30,
            "masses": {"low": 1.1, "high": 1.9},
            "lambda_tilde_error": 10,
        },
        {"kind": "tidal_deformability", "count": 3, "tidal_deformability_error": 20},
        {"kind": "radius", "count": 4, "mass_error": 0.05, "radius_error": 0.3},
    ]
    file, model = tmp_path / "mock.csv", nsray.load_model("third-family")
    nsray.simulate(nsray.Campaign(sources=sources), "FSU2R", out=file)
    run = command("score", "third-family", file, "--json", "--plot", tmp_path / "stars.png")
    assert "Read 7 stars and 30 mergers" in run.stderr and "left out" not in run.stderr
    result = json.loads(run.stdout)
    assert result["p_value"] >= result["break_p_value"] > 0.01 and not result["break_detected"]
    assert model.score(nsray.read_stars(file)).as_json() == result
    from_observations = model.score(nsray.read_observations(file))
    assert (from_observations.score, from_observations.p_value) == pytest.approx(
        (result["score"], result["p_value"]), rel=1e-4
    )


def test_merger_sample_reduction_is_reported(command):
    output = command("score", "third-family", "data-2025").stdout
    assert (
        "Read 4 stars and 2 mergers" in output and "left out: PSR J1614-2230, PSR J0348" in output
    )
    assert "is taken as a chirp mass of 1.187 ± 0 M☉, Λ̃ = 313" in output
    assert "A break?" in output and "A second branch?" in output


def test_multiple_inputs_form_one_data_set(command, tmp_path):
    header, new = "name,mass,mass_error,radius,radius_error,year\n", "new,1.04,0.04,12.6,0.3,2026\n"
    old = [f"s{i},1.{i + 2},0.1,12.{i},0.5,2020\n" for i in range(5)]
    for name, rows in {"old": old, "new": [new], "joined": [*old[1:], new]}.items():
        (tmp_path / name).write_text("".join([header, *rows]))
    separate, joined = (
        command("score", "third-family", *inputs, "--json", cwd=tmp_path)
        for inputs in (["old", "new", "--without", "s0"], ["joined"])
    )
    assert json.loads(separate.stdout) == json.loads(joined.stdout)
    assert (
        "stars file: year" in separate.stderr and "Left out: the first row of s0" in separate.stderr
    )


def test_version_option_prints_version(command):
    assert command("--version").stdout == f"nsray {version('nsray')}\n"
