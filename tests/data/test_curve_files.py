import pytest

from nsray import InputError, read_eos_or_curves
from nsray.io.curve_files import read_curve_table

ROWS = """\
7 12.5 1.0 0.2 3000
7 12.4 1.4 0.3 450
7 11.0 2.1 0.6 9
2 13.0 1.1 0.2 2000
2 12.0 2.0 0.5 20
"""
CURVES = [
    [[1.0, 12.5, 3000], [1.4, 12.4, 450], [2.1, 11.0, 9]],
    [[1.1, 13.0, 2000], [2.0, 12.0, 20]],
]


@pytest.fixture
def read_curves(tmp_path):
    def read_text(text, **options):
        (tmp_path / "curves.dat").write_text(text)
        return [curve.tolist() for curve in read_curve_table(tmp_path / "curves.dat", **options)]

    return read_text


@pytest.mark.parametrize("header", ["", "model R M c_s^2 Lambda\n", "# id radius mass cs2 Λ\n"])
def test_curves_keep_file_order(read_curves, header):
    assert read_curves(header + ROWS) == CURVES


def test_header_or_columns_set_column_order(read_curves):
    rows = "1.0,12.5,3000,soft\n1.4,12.4,450,soft\n2.1,11,9,soft\n1.1,13,2000,b\n2,12,20,b"
    assert read_curves("M,R,Lambda,model\n" + rows) == CURVES
    assert read_curves(rows, columns="mass radius lambda model") == CURVES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1.4 12 0.3 450\n1 1.5 12 0.3 300\n", "line 1: the mass must be"),
        ("1 12000 1.4 0.3 450\n1 12000 1.5 0.3 300\n", "above 100 km"),
        (ROWS + "7 11 2.2 0.6 5\n", "line 6: this model's rows are not contiguous"),
        (ROWS.replace("450", "-450"), "line 2: the tidal deformability is negative"),
        ("1 12 1.4\n1 12 1.5\n", "the rows have 3"),
        ("model R M\n1 12 1.4\n1 12 1.5\n", "no column is headed tidal_deformability"),
    ],
)
def test_invalid_curve_tables_are_rejected(read_curves, text, message):
    with pytest.raises(InputError, match=message):
        read_curves(text)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("mass,mass_error,radius,radius_error", "{},0.1,{},0.5"),
        ("M [Msun],dM [Msun],R [km],dR [km]", "{},0.1,{},0.5"),
        ("mass,radius", "{} ± 0.1,{} ± 0.5"),
    ],
)
def test_table_with_errors_is_rejected_as_curve(tmp_path, header, row):
    rows = [row.format(*star) for star in [(1.1, 12.5), (1.4, 12.4), (1.7, 12.2), (2.0, 11.8)]]
    (tmp_path / "new.csv").write_text("\n".join([header, *rows]))
    with pytest.raises(InputError, match="observations, not a curve"):
        read_eos_or_curves(tmp_path / "new.csv")
