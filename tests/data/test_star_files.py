import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nsray import InputError, read_stars
from nsray.io.star_files import parse_stars

HEADER = "name,mass,mass_error,radius,radius_error\n"
VALID_TEXT = HEADER + "NGC 6304,1.4,0.1,12.5,0.5\nX 7,2.01,0.04,11,1.25\n"


@pytest.mark.parametrize(
    "text",
    [
        VALID_TEXT,
        VALID_TEXT.replace(",", "\t"),
        VALID_TEXT.replace(",", ";").replace(".", ","),
        'Star M (Msun) sigma_M R [km] sigma_R\n"NGC 6304" 1.4 .1 12.5 .5\n"X 7" 2.01 .04 11 1.25',
        "dR,R/km,dM,M/M☉,Source\n0.5,12.5,0.1,1.4,NGC 6304\n1.25,11,0.04,2.01,X 7",
        "Object,Mass,σ(M),Radius,Radius err\n,Msun,Msun,km,km\n" + VALID_TEXT.removeprefix(HEADER),
        "name,m,m_err,R [m],R_err\nNGC 6304,1.4,0.1,12500,500\nX 7,2.01,0.04,11000,1250",
    ],
)
def test_header_variants_parse_to_same_stars(text):
    stars = parse_stars(text)
    assert stars.name == ("NGC 6304", "X 7")
    np.testing.assert_allclose(
        stars.to_sorted_array(), [[[1.4, 12.5, 0.1, 0.5, 0], [2.01, 11, 0.04, 1.25, 0]]]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_TEXT + "C,1.4,-0.1,12,1", "line 4: a mass_error of -0.1"),
        (VALID_TEXT + "C,1.4,0.1,12000,1", "line 4: a radius of 12000 km"),
        (VALID_TEXT + "C,12,1,1.4,0.1", "line 4: a mass of 12"),
        (VALID_TEXT + "C,2.08,0.07,,", "line 4: column 'radius' is empty"),
        (HEADER + "C,2.08,,,\n" + VALID_TEXT.removeprefix(HEADER), "line 2: column"),
        (VALID_TEXT + "Total,3.41,0.14,23.5,1.75", "line 4: 'Total' is a summary row"),
        (VALID_TEXT.replace("radius_error", "sigma_R [%]"), "unit of the column"),
        (VALID_TEXT.replace("radius_error", "radius_error_low"), "add radius_error_high"),
        ("M,dM,R,dR,Λ,σ_Λ\n1.4,0.1,12,1,400,50", "line 2: only .* beside a radius"),
        (VALID_TEXT.removeprefix(HEADER), "starts with a header"),
        (VALID_TEXT.replace(",", " "), "put quotes around"),
    ],
)
def test_invalid_or_ambiguous_stars_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_stars(text)


def test_correlation_is_optional_per_row():
    text = "M,dM,R,dR,correlation\n1.4,0.1,12,1,0.85\n1.5,0.1,12,1,\n"
    assert parse_stars(text).correlation.tolist() == [0.85, 0]


def test_names_stay_text():
    text = HEADER + "<script>,1.4,0.1,12,1\n=1+1,1.4,0.1,12,1\n0030,1.4,0.1,12,1"
    assert parse_stars(text).name == ("<script>", "=1+1", "0030")


def test_local_file_takes_precedence_over_shipped_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stars = read_stars("table1")
    assert (len(stars), stars.name[-1], stars.mass[-1]) == (18, "PSR J0740+6620", 2.08)
    (tmp_path / "table1").write_text(VALID_TEXT)
    assert len(read_stars("table1")) == 2


def test_text_is_never_opened_as_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table1").write_text(VALID_TEXT)
    with pytest.raises(InputError, match="no rows of numbers"):
        parse_stars("table1")


def test_missing_file_error_names_path(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: cannot be read: No such file"):
        read_stars(tmp_path / "absent.csv")


REPLACEMENTS = st.sampled_from([*',;\t "#\n\r.-[]()', "1e999", "nan", "mass", "km", "7"]) | st.text(
    max_size=3
)


def test_damaged_text_raises_nothing_but_input_errors():
    outcomes = set()

    @settings(max_examples=400)
    @given(
        st.lists(
            st.tuples(st.integers(0, len(VALID_TEXT)), st.integers(0, 6), REPLACEMENTS), max_size=6
        )
    )
    def parse_edited_text(edits):
        text = VALID_TEXT
        for start, length, replacement in edits:
            text = text[:start] + replacement + text[start + length :]
        try:
            stars = parse_stars(text)
        except InputError:
            outcomes.add("rejected")
        else:
            assert np.isfinite(stars.to_sorted_array()).all()
            outcomes.add("unchanged" if text == VALID_TEXT else "accepted")

    parse_edited_text()
    assert outcomes == {"unchanged", "accepted", "rejected"}


def test_concise_error_notation():
    stars = parse_stars("name;mass;radius\nA;1.937(14);12.6(3)\nB;$1.4(1)$;11.4(12)")
    np.testing.assert_allclose(
        stars.to_sorted_array(),
        [[[1.4, 11.4, 0.1, 1.2, 0], [1.937, 12.6, 0.014, 0.3, 0]]],
        rtol=1e-6,
    )
