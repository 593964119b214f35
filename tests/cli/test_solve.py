import json

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from nsray import InputError
from nsray.cli.app import app


def run_solve(*arguments):
    return CliRunner().invoke(app, ["solve", *map(str, arguments)], catch_exceptions=False).stdout


def write_table(path, energy_density, pressure):
    np.savetxt(path, np.column_stack([energy_density, pressure]), header="e p")
    return path


@pytest.fixture
def twin_table(tmp_path):
    """A polytrope up to p = 60, a jump of 350, then c_s² = 1. Its name resembles markup."""
    outer_pressure, core_pressure = np.geomspace(1e-12, 60, 600), np.linspace(60, 2000, 300)
    energy_density = 150 * np.cbrt(outer_pressure / 3) + outer_pressure / 2
    energy_density = np.append(energy_density, energy_density[-1] + 350 + core_pressure - 60)
    return write_table(
        tmp_path / "[red]twin$^$.dat", energy_density, np.append(outer_pressure, core_pressure)
    )


def test_json_lists_both_twin_branches(twin_table):
    result = json.loads(
        run_solve(twin_table, "--mass", 1.39, "--mass", 2.5, "--tolerance", 1e-5, "--json")
    )
    ends = [branch[end] for branch in result["branches"] for end in ("min_mass", "max_mass")]
    assert ends[1:] == pytest.approx([1.41323, 1.37592, 1.91134], rel=3e-4)
    assert result["max_mass"] == ends[-1]
    assert [star["radius"] for star in result["stars"]] == pytest.approx(
        [11.8796, 11.0666], rel=1e-3
    )
    deformabilities = [star["tidal_deformability"] for star in result["stars"]]
    assert deformabilities == pytest.approx([522.92, 254.76], rel=5e-3)
    assert "No stable star has a mass of 2.5 M☉." in result["notes"]


def test_summary_describes_columns_and_units(twin_table):
    summary = run_solve(twin_table)
    assert "[red]twin$^$.dat: maximum mass 1.911" in summary
    assert "energy density in MeV/fm^3 (column 1)" in summary


def test_truncated_table_has_no_max_mass(tmp_path):
    x = np.geomspace(1e-4, 3.92, 200)
    path = write_table(tmp_path / "cut.dat", 150 * x + 6.494658 * x**2, 6.494658 * x**2)
    assert json.loads(run_solve(path, "--json"))["max_mass"] is None
    assert "The table ends before the maximum mass" in run_solve(path)


def test_curve_is_written_and_plotted(twin_table, tmp_path):
    run_solve(twin_table, "--out", tmp_path / "curve.csv", "--plot", tmp_path / "curve.svg")
    run_solve(twin_table, "--out", tmp_path / "curve.parquet")
    text = pyarrow.csv.read_csv(tmp_path / "curve.csv").to_pydict()
    binary = pyarrow.parquet.read_table(tmp_path / "curve.parquet").to_pydict()
    assert text == {name: pytest.approx(values, rel=1e-9) for name, values in binary.items()}
    assert set(text["branch"]) == {1, 2}
    assert max(text["mass"]) == pytest.approx(1.91134, rel=3e-4)
    assert "Branch 2" in (tmp_path / "curve.svg").read_text()


def test_the_input_is_never_overwritten(twin_table):
    path = twin_table.rename(twin_table.with_suffix(".csv"))
    with pytest.raises(InputError, match="overwrite"):
        run_solve(path, "--out", path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "curve.xlsx"], r"\.csv or \.parquet"),
        (["--mass", "nan"], "positive number"),
        (["--tolerance", 0], "tolerance must lie"),
        (["--units", "cgs"], "do not look like"),
        (["--columns", "e p n"], "names 3 columns"),
    ],
)
def test_invalid_options_raise_input_error(twin_table, options, message):
    with pytest.raises(InputError, match=message):
        run_solve(twin_table, *options)


def test_a_missing_file_gives_one_message_and_exit_2(command, tmp_path):
    result = command("solve", tmp_path / "absent.dat")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "absent.dat: no such file" in result.stderr


def test_a_public_table_with_a_crust_gives_finite_json(public_data):
    result = json.loads(run_solve(public_data / "eos/lal/LALSimNeutronStarEOS_SLY.dat", "--json"))
    assert result["max_mass"] == pytest.approx(2.049, rel=3e-3)
    assert result["stars"][0]["radius"] == pytest.approx(11.72, rel=3e-3)
    assert result["branches"][0]["radius_at_max_mass"] < result["stars"][0]["radius"]
