import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nsray import InputError
from nsray.io.text.headers import ColumnSpec
from nsray.io.text.table_reader import parse_table, read_text

SCHEMA = {"x": ColumnSpec("x"), "y": ColumnSpec("y height", {"km": 1.0, "m": 1e-3})}

TEXT_FORMATS = {
    "commas": "x,y\n1.5,20\n2.5,30\n",
    "padded": "x , y \n 1.5, 20\n 2.5, 30",
    "decimal commas": "x;y\n1,5;20\n2,5;30\n",
    "decimal commas and spaces": "x y\n1,5 20,0\n2,5 30,0\n",
    "quoted decimal commas": '"x","y"\n"1,5","20"\n"2,5","30"\n',
    "tabs": "x\ty\n1.5\t20\n2.5\t30\n",
    "aligning tabs": "x\ty\n1.5\t\t20\n2.5\t30\n",
    "commas and tabs": "x,\ty\n1.5,\t20\n2.5,\t30\n",
    "windows": "\ufeffx,y\r\n1.5,20\r\n2.5,30\r\n",
    "old mac": "x,y\r1.5,20\r2.5,30\r",
    "titles": "Table 2\nExported,2024\n\nX,Y\n1.5,20\n,\n2.5,30\n,\n",
    "commented header": "# x y\n# from run 7\n1.5,20\n# 9,9\n2.5,30\n",
    "labelled comment": "# Columns: x, y [km]\n1.5 20 # first\n2.5 30\n",
    "long preamble": "# prose\n" * 500 + "# x y\n1.5 20\n2.5 30\n",
    "fortran": "x y\n.15D+01 2.d1\n+2.5E0 3e1\n",
    "units in brackets": "x Height (m)\n1.5 20000\n2.5 30000\n",
    "units as suffixes": "x,height_m\n1.5,20000\n2.5,30000\n",
    "units row": "=====\n x y\n (-) (m)\n=====\n1.5 20000\n2.5 30000\n",
    "unheaded index": "# x y\n1 1.5 20\n2 2.5 30\n",
    "row count": "# x y\n2\n1.5 20\n2.5 30\n",
    "closing separators": "x,y\n1.5,20,\n2.5,30,\n",
    "other columns": 'y,note,x\n20,"a, b",1.5\n30,7,2.5\n',
}


@pytest.mark.parametrize("text", TEXT_FORMATS.values(), ids=TEXT_FORMATS)
def test_all_text_formats_parse_to_same_values(text):
    table = parse_table(text, SCHEMA)
    assert table.convert_column("x", SCHEMA).tolist() == [1.5, 2.5]
    assert table.convert_column("y", SCHEMA).tolist() == [20, 30]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("x,y\n", "no rows of numbers"),
        ("# note\nx,y\n1,2\n\n3,abc\n", "line 5: column 'y' holds 'abc'"),
        ("x,y\n1,2\n3,inf\n", "line 3: column 'y' holds 'inf'"),
        ("x,y\n1,2\n3,1_0\n", "line 3: column 'y' holds '1_0'"),
        ("x,y\nn/a,n/a\n1,2\n3,4\n", "unit of the column"),
        ("x,y\n1,\n3,4\n5,6\n", "line 2: column 'y' is empty"),
        ("y,x\n1,2\n#N/A,4\n5,6\n", "line 3: column 'y' holds '#N/A'"),
        ("x y\n1 2\n3 4 5\n6 7\n", "line 3: the other rows have 2 cells but this has 3"),
        ("1.5\n1 2\n3 4\n", "line 1: the other rows have 2 cells"),
        ("x y\n7\n1 2\n3 4\n", "line 2"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "header names 2 columns but the rows have 4"),
        ("x\ty\n1\t1,234\n2\t2,345\n", "line 2: the comma in 1,234 may mark thousands"),
        ('x,y\n1,"1,234.5"\n2,"2,345.5"\n', "line 2: column .y. holds .1,234.5"),
        ("x;y\n1,5;1.234\n2,5;2.345\n", "use one decimal mark"),
        ("x,y [mile]\n1,2\n", r"unit of the column 'y \[mile\]'"),
        ("y,height\n1,2\n", "could both be the y"),
        ("x,y\n1,2\n" + "3" * 20_000, "line 3 is over"),
    ],
)
def test_malformed_table_is_rejected_with_reason(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text, SCHEMA).convert_column("y", SCHEMA)


def test_prose_is_not_a_header():
    assert parse_table("# x only\n1 2\n3 4\n", SCHEMA).columns == {}


def test_columns_argument_overrides_header():
    table = parse_table("x y z\n1 2 3000\n", SCHEMA, columns="- x y[m]")
    assert (table.convert_column("x", SCHEMA), table.convert_column("y", SCHEMA)) == (2, 3)
    with pytest.raises(InputError, match="'hieght' is not a column name"):
        parse_table("1 2\n", SCHEMA, columns="x hieght")
    with pytest.raises(InputError, match="names 1 columns but the rows have 2"):
        parse_table("1 2\n", SCHEMA, columns="x")


def test_error_in_later_block_reports_its_line():
    text = "x y\n" + "1 2\n" * 45_000 + "\n1 oops\n"
    table = parse_table(text, SCHEMA)
    assert table.get_finite_column(0).sum() == 45_001
    with pytest.raises(InputError, match="line 45003"):
        table.get_finite_column(1)


def test_gzip_is_decompressed_and_size_is_limited(tmp_path):
    (tmp_path / "plain").write_text("1 2\n" * 1000)
    (tmp_path / "packed.gz").write_bytes(gzip.compress(b"1 2\n" * 1000))
    for name in ("plain", "packed.gz"):
        assert read_text(tmp_path / name) == "1 2\n" * 1000
        with pytest.raises(InputError, match="larger than the limit"):
            read_text(tmp_path / name, max_bytes=3999)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("wide.csv", "x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("cut.gz", gzip.compress(b"1 2\n" * 99)[:20], "cannot be read"),
    ],
)
def test_unreadable_files_are_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / name)


@given(
    rows=st.lists(st.tuples(*[st.floats(-1e99, 1e99)] * 2), min_size=1, max_size=8),
    punctuation=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    header=st.sampled_from(["", "x|y", "# x|y", "A title\n\nX|Y"]),
    line_end=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_numbers_round_trip_exactly(rows, punctuation, header, line_end):
    separator, decimal_mark = punctuation
    lines = [header, *(f"{x:.17e}|{y:.17e}".replace(".", decimal_mark) for x, y in rows)]
    table = parse_table(line_end.join(lines).replace("|", separator), SCHEMA)
    np.testing.assert_array_equal(table.values, rows)
