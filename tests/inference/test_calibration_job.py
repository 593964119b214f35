import json
import subprocess
import sys
from pathlib import Path

import pytest
from scipy.stats import kstest

from nsray import Inference
from nsray.config import read_settings
from nsray.forecasting.injections import (
    Calibration,
    solve_one_branch_tables,
    summarize_injections,
)


@pytest.mark.slow
def test_job_matches_a_plain_call_and_resumes(tmp_path):
    pytest.importorskip("ray")
    config = tmp_path / "small.yaml"
    config.write_text(
        "{injections: 2, stars: 2, radius_error: 2, inference: {effective_samples: 100}}"
    )
    line = [sys.executable, "-m", "jobs.calibration", config, "--out", tmp_path]
    runs = [subprocess.check_output(line, cwd=Path(__file__).parents[2])]
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("injections/*/*.json")}
    runs.append(subprocess.check_output(line, cwd=Path(__file__).parents[2]))
    assert runs[0] == runs[1] and len(written) == 2 and (tmp_path / "pp.png").exists()
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())
    row = json.loads((tmp_path / "calibration.json").read_text())["rows"][1]
    expected = read_settings(config, Calibration).build_trial()(1)
    assert row["max_mass"] == pytest.approx(expected["max_mass"], abs=1e-6)


def test_every_shipped_calibration_is_valid_and_the_first_states_the_defaults():
    configs = sorted(Path(__file__).parents[2].glob("configs/calibration*.yaml"))
    calibrations = [read_settings(config, Calibration) for config in configs]
    assert calibrations[0] == Calibration() and len({entry.truths for entry in calibrations}) == 3


@pytest.mark.slow
def test_design_and_validation_tables_are_disjoint():
    design, held_out = (
        {name for name, _ in solve_one_branch_tables(h)} for h in ("design", "held_out")
    )
    assert (len(design), len(held_out), design & held_out) == (50, 49, set())


@pytest.mark.slow
def test_ranks_of_truths_from_the_prior_are_uniform():
    """With pQCD on, which the truths must then honour too."""
    inference = Inference(effective_samples=200, hypothesis="smooth", pqcd=True)
    settings = Calibration(stars=3, radius_error=1.0, inference=inference)
    rows = list(map(settings.build_trial(), range(100)))
    summary = summarize_injections(rows)
    assert summary["refused"] == 0 and summary["radius_1_4"]["width_over_prior"] < 0.6
    for name in ("radius_1_4", "max_mass"):
        assert 0.82 < summary[name]["coverage"] < 0.97
        assert kstest([row[name]["rank"] for row in rows if name in row], "uniform").pvalue > 0.01
