import json

import numpy as np
import pyarrow.csv
import pytest
from typer.testing import CliRunner

import nsray
from nsray.cli.app import app


def run_solve(*arguments):
    return CliRunner().invoke(app, ["solve", *map(str, arguments)], catch_exceptions=False).stdout


def test_prior_summary_matches_draws():
    result = json.loads(run_solve("Spectral", "--draws", 300, "--seed", 4, "--json"))
    curves = nsray.solve(nsray.SpectralPrior().sample(300, seed=4))
    max_mass, radius, *_ = result["quantities"]
    assert max_mass["all"]["median"] == np.nanmedian(curves.max_mass)
    assert radius["heavy"]["high"] == np.quantile(curves[curves.max_mass >= 2].radius_at(1.4), 0.95)
    assert sum(result["failures"].values()) == np.isnan(curves.max_mass).sum() > 0


def test_yaml_prior_draws_are_written_and_plotted(tmp_path):
    config, out, plot = tmp_path / "mine.yaml", tmp_path / "draws.csv", tmp_path / "draws.png"
    config.write_text("kind: hybrid\nhadronic: {kind: metamodel, symmetry_slope: [40, 50]}")
    text = run_solve(
        config, "--draws", 20, "--mass", 1.2, "--mass", 9, "--out", out, "--plot", plot
    )
    table = pyarrow.csv.read_csv(out).to_pydict()
    assert "R(1.2) [km]" in text and "none" in text and plot.stat().st_size > 10_000
    assert 40 <= min(table["symmetry_slope"]) < max(table["symmetry_slope"]) <= 50
    rebuilt_curves = nsray.solve(nsray.HybridPrior(hadronic="metamodel").build(table))
    assert rebuilt_curves.radius_at(1.2) == pytest.approx(
        np.array(table["radius_1_2"], float), nan_ok=True
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["metamodel", "--units", "cgs"], "do not apply to the prior"),
        (["metamodel", "--mass", "-1"], "positive"),
        (["FSU2R", "--seed", "1"], "for a prior"),
        (["typo.yaml"], "valid keys are kind, adiabatic_index"),
        (["missing.yaml"], "no config file"),
    ],
)
def test_invalid_prior_options_raise_input_error(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typo.yaml").write_text("kind: spectral\nindex: [1, 4]")
    with pytest.raises(nsray.InputError, match=message):
        run_solve(*arguments)
