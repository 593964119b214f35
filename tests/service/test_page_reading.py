"""How the page reads cells, pasted rows and dropped files."""

import io
import shlex
from pathlib import Path

import numpy as np
import pytest

import nsray
from nsray.service.batching import JobProgress
from nsray.service.page import downloads
from nsray.service.page.file_import import import_files
from nsray.service.page.schema import AnalysisRequest, ImportRequest, PasteRequest
from nsray.service.page.sources import InvalidCellsError, load_shipped_sources, read_sources
from nsray.service.page.text_import import import_text

CASES = Path(__file__).parents[1] / "cases"
STAR = {"name": "4U 1702", "mass": "1.9", "mass_error": "0.3", "radius": "12.4"}
STAR |= {"radius_error": "+0.5 -0.4"}


def paste_rows(text):
    return import_text(PasteRequest(text=text), None)["rows"]


def drop_files(files):
    contents = {
        name: content if isinstance(content, bytes) else content.encode()
        for name, content in files.items()
    }
    return import_files(ImportRequest(files=contents), JobProgress(60))


def read_case(name):
    return {name: (CASES / name).read_bytes()}


@pytest.mark.parametrize(
    "text",
    [
        "4U 1702 1.9 ± 0.3 12.4 +0.5 −0.4",
        "4U 1702\t1.9\t0.3\t12.4\t+0.5 -0.4\n",
        "4U 1702;1,9;0,3;12,4 +0,5 -0,4",
        "4U 1702, 1.9 ± 0.3, 12.4 +0.5 -0.4",
        r"4U~1702 & $1.9 \pm 0.3$ & $12.4^{+0.5}_{-0.4}$ \\ \hline",
        r"Source & $R$ [km] & $M$ [$M_\odot$] \\"
        "\n\\hline\n"
        r"4U 1702 & $12.4_{-0.4}^{+0.5}$ & $1.9\pm0.3$ \\",
        "Table 2\n\nStar\tR [m]\tR_err_low\tR_err_high\tM\tdM\n4U 1702\t12400\t400\t500\t1.9\t0.3",
    ],
)
def test_paper_and_spreadsheet_formats_are_parsed(text):
    assert paste_rows(text) == [STAR]


def test_invalid_cell_is_kept_and_unknown_column_is_rejected():
    assert paste_rows("name,M,dM\nA,2.0,0.1\nB,heavy,0.1")[1]["mass"] == "heavy"
    with pytest.raises(nsray.InputError, match="'weight' might change the answer"):
        paste_rows("name,M,dM,weight\nA,2.0,0.1,3")
    with pytest.raises(nsray.InputError, match="too many columns"):
        paste_rows("A 1.4 0.1 12.0 0.5 300")


@pytest.mark.parametrize(
    ("change", "column", "message"),
    [
        ({"radius": "mass"}, "radius", "holds 'mass', not a finite number"),
        ({"radius": "12400"}, "radius", "must be 0.1 to 100 km"),
        ({"name": "mass gap", "radius_error": ""}, "radius_error", "has no radius_error"),
        ({"mass": "1.9 ± 0.1"}, "mass_error", "given twice"),
        ({"mass": "x", "mass_error": "", "radius": "", "radius_error": ""}, "mass", "holds 'x'"),
        ({"radius_error": "-1"}, "radius_error", "cannot be right"),
        ({"chirp_mass": "1.2"}, "mass", "keep one"),
        ({"correlation": "2"}, "correlation", "cannot be right"),
        ({"name": "J0740"}, "name", "listed twice"),
    ],
)
def test_invalid_cell_has_row_and_column(change, column, message):
    with pytest.raises(InvalidCellsError) as raised:
        read_sources(AnalysisRequest(rows=[STAR | {"name": "fine"}, STAR | change]))
    (cell,) = raised.value.cells
    assert (cell["row"], cell["column"]) == (1, column) and message in cell["message"]


def test_dropped_files_are_classified():
    curve = nsray.solve(nsray.read_eos("FSU2R")).table
    np.savetxt(text := io.BytesIO(), np.column_stack([curve.radius[0], curve.mass[0]]))
    stars = "name,mass,samples\nA,2.0 ± 0.1,\nB,,runs/samples_two_modes.csv"
    files = {"stars.csv": stars, "curve.txt": text.getvalue()} | read_case("samples_two_modes.csv")
    result = drop_files(
        files | read_case("rest_mass_table.txt") | read_case("grid_probability.csv")
    )
    assert result.rows == [{"name": "A", "mass": "2", "mass_error": "0.1"}]
    assert [entry["name"] for entry in result.fitted] == ["B", "grid_probability"]
    assert [entry["name"] for entry in result.models] == ["curve.txt", "rest_mass_table.txt"]
    with pytest.raises(nsray.InputError, match=r"^stars\.csv: line 3: no file named samples_two"):
        drop_files({"stars.csv": stars})


@pytest.mark.parametrize("with_samples", [False, True])
def test_the_command_and_the_stars_file_give_the_same_sources(tmp_path, monkeypatch, with_samples):
    fitted = drop_files(read_case("samples_two_modes.csv") if with_samples else {}).fitted
    rows = [STAR | {"mass": "1.23456789"}, {"name": "J0740", "mass": "2.08 ± 0.07"}]
    analysis = AnalysisRequest(
        rows=rows, without=["PSR J0740+6620"], fitted=[entry["record"] for entry in fitted]
    )
    file = downloads.build_stars_file(analysis, None)
    monkeypatch.chdir(tmp_path)
    Path(file.headers["Content-Disposition"].split('"')[1]).write_bytes(file.content)
    inputs, _, excluded = shlex.join(
        shlex.split(downloads.format_command(analysis))[2:-6]
    ).partition("--without")
    observations = nsray.read_observations(*inputs.split(), without=shlex.split(excluded))
    assert len(observations) == len(load_shipped_sources()) + 1 + with_samples
    assert [(observation.name, observation.reading) for observation in observations] == [
        (source.name, source.observation.reading) for source in read_sources(analysis)
    ]


@pytest.mark.parametrize("name", ["=1+1", "#1"])
def test_formula_and_comment_names_are_escaped(name):
    file = downloads.build_stars_file(AnalysisRequest(rows=[STAR | {"name": name}]), None)
    assert f"\n'{name}," in file.content.decode()
