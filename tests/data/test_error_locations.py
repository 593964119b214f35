"""Reader errors carry their path, line and column, and keep their type and cause."""

import errno
import pickle
from pathlib import Path

import numpy as np
import pytest

from nsray import read_curve_table, read_eos, read_stars
from nsray.config import Settings, read_settings
from nsray.errors import ConfigError, FileFormatError, InputError, StorageError
from nsray.io.band_files import read_band
from nsray.io.samples.files import read_samples
from nsray.io.star_files import parse_stars
from nsray.io.text.table_reader import attribute_errors_to, prefix_errors, read_text

STARS = "# comment\nname,M,dM,R,dR\nA,1.4,0.1,12,1\n\n"
CURVES = "model R M Lambda\n7 12.5 1.0 3000\n7 12.4 1.4 450\n"
MERGER = "chirp_mass_source q lambda_tilde\n1.18 0.9 300\n"


def get_location(error):
    return error.path, error.line, error.column


@pytest.mark.parametrize(
    ("read", "text", "line", "column"),
    [
        (read_stars, STARS + "B,1.4,0.1,abc,1", 5, "radius"),
        (read_stars, STARS + "B,1.4,0.1,12,", 5, "radius_error"),
        (read_stars, STARS + "B,1.4,-0.1,12,1", 5, "mass_error"),
        (read_stars, STARS + "B,1.4 ± 0.3,0.1,12,1", 5, "mass_error"),
        (read_stars, STARS + 'B,1.4,0.1,"12,5",1', 5, "radius"),
        (read_stars, STARS + "A,1.5,0.1,12,1", 5, "name"),
        (read_stars, STARS + "Total,1.5,0.1,12,1", 5, "name"),
        (read_stars, STARS + "B,1.4,0.1,12,1\nC,1.4,0.1,12,1,7", 6, None),
        (read_stars, STARS + "1" * 20_000, 5, None),
        (read_stars, STARS.replace("dR", "dR [mile]"), 2, "radius_error"),
        (read_stars, STARS.replace("dR", "radius"), 2, "radius"),
        (read_stars, STARS.replace("dR", "weight"), 2, None),
        (read_stars, "M,dM,R,dR,z\n1.4,0.1,12,1,\n1.5,0.1,12,1,0.1", 3, "redshift"),
        (read_stars, "M,dM,R,dR,Λ,σ_Λ\n1.4,0.1,12,1,400,50", 2, "tidal_deformability"),
        (read_stars, "# comment\nM,dM\n1.4,0.1", 2, "radius"),
        (read_stars, "", None, None),
        (read_eos, "e p\n100 1\n200 20\n300 nan\n400 60\n", 4, "pressure"),
        (read_eos, "# comment\n100 1\n200 20\n\n300 15\n400 60\n", 5, None),
        (read_curve_table, CURVES + "7 11 2.1 -9", 4, "tidal_deformability"),
        (read_curve_table, CURVES + "7 11 21 9", 4, "mass"),
        (read_curve_table, CURVES + "2 11 2 9\n7 11 2.1 9", 5, "model"),
        (read_band, "n p_low p_high\n0.1 1 2\n0.2 2 3\n0.1 1 3", 4, "density"),
        (read_samples, "mass radius\n1.4 12\n1.5 abc\n1.6 11", 3, "radius"),
        (read_samples, MERGER + "1.19 -0.8 400", 3, "mass_ratio"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else None,
)
def test_reader_error_has_location(tmp_path, read, text, line, column):
    path = tmp_path / "input.txt"
    path.write_text(text)
    with pytest.raises(InputError) as raised:
        read(path)
    assert get_location(raised.value) == (str(path), line, column)
    assert str(raised.value).startswith(f"{path}: ")
    assert get_location(pickle.loads(pickle.dumps(raised.value))) == (str(path), line, column)


def test_line_accounts_for_omitted_rows_and_text_has_no_path():
    with pytest.raises(InputError) as raised:
        parse_stars("M,dM,R,dR,z\n2.0,0.1,,,\n1.4,0.1,12,1,\n1.5,0.1,12,1,0.1", partial=True)
    assert get_location(raised.value) == (None, 4, "redshift")


def test_container_error_has_file_without_label_and_no_line(tmp_path):
    path = tmp_path / "samples.npz"
    np.savez(path, run=np.rec.fromarrays([[1.4, 1.5], [12, np.nan]], names="mass,radius"))
    with pytest.raises(FileFormatError, match="row 2") as raised:
        read_samples(Path(f"{path}:run"))
    assert get_location(raised.value) == (str(path), None, "radius")


def test_prefix_keeps_type_fields_and_cause():
    cause = KeyError("mass")
    with pytest.raises(ConfigError) as raised, attribute_errors_to("stars.csv"):
        raise ConfigError("invalid", line=3, column="mass") from cause
    assert str(raised.value) == "stars.csv: invalid"
    assert get_location(raised.value) == ("stars.csv", 3, "mass")
    assert raised.value.__cause__ is cause


@pytest.mark.parametrize(
    ("inner_path", "expected"),
    [(None, ("stars.csv", 2, None)), ("samples.txt", ("samples.txt", None, None))],
)
def test_nested_prefixes_keep_innermost_file(inner_path, expected):
    with (
        pytest.raises(InputError, match=r"^stars\.csv: line 2: invalid$") as raised,
        attribute_errors_to("stars.csv"),
        prefix_errors("line 2", line=2),
    ):
        raise InputError("invalid", path=inner_path)
    assert get_location(raised.value) == expected


def test_undecodable_file_keeps_cause(tmp_path):
    path = tmp_path / "stars.csv"
    path.write_text(STARS, "utf-16")
    with pytest.raises(FileFormatError) as raised:
        read_stars(path)
    assert raised.value.path == str(path)
    assert isinstance(raised.value.__cause__, UnicodeDecodeError)


def test_disk_failure_is_not_an_input_error(tmp_path, monkeypatch):
    def raise_io_error(*_):
        raise OSError(errno.EIO, "Input/output error")

    path = tmp_path / "stars.csv"
    path.write_text(STARS)
    with monkeypatch.context() as patch, pytest.raises(StorageError, match=r"stars\.csv"):
        patch.setattr(Path, "open", raise_io_error)
        read_text(path)


class InnerSettings(Settings):
    count: int = 1


class OuterSettings(Settings):
    inner: InnerSettings = InnerSettings()


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [
        ("inner: {count: x}", None, "inner.count"),
        ("inner: {size: 1}", None, "inner.size"),
        ("size: 1", None, "size"),
        ("inner:\n  count: 1\n  count: 2", 3, "count"),
        ("inner:\n  count: ]", 2, None),
    ],
)
def test_config_error_has_location(tmp_path, text, line, column):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    with pytest.raises(ConfigError) as raised:
        read_settings(path, OuterSettings)
    assert get_location(raised.value) == (str(path), line, column)
