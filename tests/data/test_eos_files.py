import io
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nsray import InputError, radial_profile, read_eos, solve
from nsray.io.eos_files import read_eos_or_curves

# A polytrope in MeV/fm³ and fm⁻³, and the factors from MeV/fm³ to other units.
X = np.geomspace(1e-4, 12, 300)
P = 6.494658 * X**2
E = 150 * X + P
N = 0.16 * X
GRAMS, DYNES, PER_KM2 = 1.78266192e12, 1.602176634e33, 1.3238333e-6
CS2 = 4 * np.gradient(P, E)  # a sound speed that has the size of n
RHO, U = 150 * X * GRAMS, P / (150 * X)  # rest mass, and the specific internal energy
INDEX = np.arange(1, len(X) + 1)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path_factory, monkeypatch):
    """A file in the working directory would take precedence over a built-in EOS of its name."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


def parse_eos(content, **options):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content.encode())
        return read_eos(file.name, **options)


def format_table(header, *columns, delimiter=" "):
    file = io.StringIO()
    np.savetxt(file, np.column_stack(columns), "%.12g", delimiter, header=header, comments="")
    return file.getvalue()


def assert_matches_polytrope(eos):
    np.testing.assert_allclose(eos.pressure_at(E[200:-1]), P[200:-1], rtol=1e-5)


TABLE_VARIANTS = {
    "nuclear": (format_table("", E, P), {}),
    "pressure first": (format_table("", P, E), {}),
    "falling": (format_table("", E[::-1], P[::-1]), {}),
    "three bare columns": (format_table("", N, P, E), {}),
    "cgs": (format_table("", E * GRAMS, P * DYNES), {}),
    "natural": (format_table("", N, E / 197.3269804, P / 197.3269804), {}),
    "geometric": (
        format_table("p [km^-2],eps [1/km^2]", P * PER_KM2, E * PER_KM2, delimiter=","),
        {},
    ),
    "geometric by option": (format_table("", E * PER_KM2, P * PER_KM2), {"units": "km-2"}),
    "geometric by n": (format_table("", N, E * PER_KM2, P * PER_KM2), {}),
    "LAL": (format_table("0 0", P * PER_KM2 / 1e6, E * PER_KM2 / 1e6), {}),
    "RNS": (format_table("300", E * GRAMS, P * DYNES, 9e20 * np.log1p(X / 12), N * 1e39), {}),
    "Lorene": (format_table("#\n300 <-- Number of lines\n#", INDEX, N, E * GRAMS, P * DYNES), {}),
    "lwp": (format_table("pressurec2 energy_densityc2", P * GRAMS, E * GRAMS), {}),
    "rest mass by the first law": (format_table("", 150 * X * GRAMS, E * GRAMS, P * GRAMS), {}),
    "rho as energy": (format_table("# rho P", E * GRAMS, P * DYNES), {}),
    "rho as baryons": (format_table("# rho e P", N, E, P), {}),
    "unheaded index": (
        format_table("# n [fm^-3] e [MeV/fm3] p [MeV/fm3] log H [1]", INDEX, N, E, P, X),
        {},
    ),
    "other eps": (format_table("E/V P eps\n(MeV/fm3) (MeV/fm3) (erg/cm^3/s)", E, P, 1e20 * X), {}),
    "overruled": (
        format_table("e[Pa] p[Pa] x", P, X, E),
        {"columns": "p - e", "units": "MeV/fm^3"},
    ),
    "rest mass and specific energy": (format_table("", RHO, P * DYNES, U), {}),
    "specific energy in erg/g": (format_table("rho p e_int", RHO, P * DYNES, U * 8.98755e20), {}),
    "specific energy as eps": (format_table("rho press eps", RHO, P * DYNES, U), {}),
    "specific energy beside ε": (
        format_table("rho p specific_energy", E * GRAMS, P * DYNES, U),
        {},
    ),
    "logarithms": (
        format_table("log10(rho) log10 P", np.log10(E * GRAMS), np.log10(P * DYNES)),
        {},
    ),
    "logarithms by option": (
        format_table("", np.log10(E * GRAMS * 1e3), P),
        {"columns": "log10(e)[kg/m^3] p[MeV/fm^3]"},
    ),
    "tabs, then spaces": (format_table("", E, P).replace(" ", "\t", 40), {}),
    "spaces, then tabs": (format_table("", E, P, delimiter="\t").replace("\t", " ", 10), {}),
    "tabs, and spaces far down": (format_table("", E, P).replace(" ", "\t", 200), {}),
    "far above any star": (
        format_table("", np.r_[E, 1e7, 1e9] * GRAMS, np.r_[P, 3e6, 3e8] * DYNES),
        {},
    ),
    "on a floor": (format_table("", E * GRAMS, np.maximum(P, 0.02) * DYNES), {}),
    "mixed units": (format_table("", E * GRAMS, P), {"columns": "e[g/cm^3], p[MeV/fm^3]"}),
}


@pytest.mark.parametrize(("content", "options"), TABLE_VARIANTS.values(), ids=TABLE_VARIANTS)
def test_all_table_variants_give_same_eos(content, options):
    assert_matches_polytrope(parse_eos(content, **options))


def test_notes_report_columns_and_units():
    note = parse_eos(format_table("", P * DYNES, E * GRAMS)).notes[0]
    assert "pressure in dyn/cm^2 (column 1), energy density in g/cm^3 (column 2)" in note


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (format_table("", E * GRAMS, P * DYNES), {"units": "MeV/fm3"}, "check --units"),
        (format_table("e[MeV/fm3] p[MeV/fm3]", E * GRAMS, P * DYNES), {}, "do not look like"),
        (format_table("e p", E, P), {"units": "cgs"}, "do not look like"),
        (format_table("e[MeV/fm3] p[MeV/fm3]", P, E), {}, "check their order"),
        (format_table("e[MeV/fm3] p[MeV/fm3]", E, P), {"units": "cgs"}, "contradicts"),
        (format_table("", E * PER_KM2, P * PER_KM2), {}, r"--units km\^-2 or Msun\^-2"),
        (
            format_table("", *np.array([E * PER_KM2, P * PER_KM2, CS2])[:, X > 0.3]),
            {},
            "--units km",
        ),
        (format_table("", E, P, 0.9 * P), {}, "could be .* --columns"),
        (format_table("mu p", 939 + 81 * X, P), {}, "no column is headed energy_density"),
        (format_table("n[fm^-3] e p", 9 * N, E, P), {"units": "MeV/fm3"}, "not the baryon density"),
        (format_table("", 15 - X, 1e4 / (1 + X) ** 3), {}, "in no order"),
        (format_table("", np.log10(E * GRAMS), np.log10(P * DYNES)), {}, "Logarithms need log10"),
        (format_table("", np.log10(E), np.log10(P)), {}, "Logarithms need log10"),
        (
            format_table("rho p specific_energy", RHO, P * DYNES, 2 * U),
            {},
            "does not obey the first law",
        ),
        (format_table("300", P * DYNES, E * GRAMS, X, 1e59 * X), {}, "may be corrupt"),
        (format_table("", 13 - X[250:] / 6, 2 - (X[250:] / 12 - 1) ** 2), {}, "a curve of stars"),
        (format_table("", *[E] * 7), {}, "what the 7 columns are"),
        (format_table("", E, P), {"units": "furlongs"}, "must be one of"),
        ("# made up\n100 1\n200 20\n\n300 15\n400 60\n", {}, "line 5"),
        ("100 1\n200 20\n300 nan\n400 60\n", {}, "line 3: column 2 holds 'nan'"),
    ],
    ids=lambda value: "" if len(value) > 50 else None,
)
def test_ambiguous_tables_are_rejected_with_hint(content, options, message):
    with pytest.raises(InputError, match=message):
        parse_eos(content, **options)


@pytest.fixture
def compose(tmp_path):
    ones, zeros = np.ones_like(X), np.zeros_like(X)
    thermo = ones, INDEX + 4, ones, P / N, *[zeros] * 5, E / N / 939.5 - 1, zeros
    (tmp_path / "eos.thermo").write_text(format_table("939.5 938.3 1", *thermo))
    (tmp_path / "eos.nb").write_text(format_table("5\n304", N))
    (tmp_path / "eos.t").write_text("1\n1\n0.0\n")
    return tmp_path


def test_compose_is_read_from_directory_or_member_file(compose):
    assert_matches_polytrope(read_eos(compose))
    assert_matches_polytrope(read_eos(compose / "eos.nb"))


def test_compose_is_read_from_its_zip_and_from_its_cold_slice(compose, tmp_path_factory):
    archive = tmp_path_factory.mktemp("download") / "eos"
    assert_matches_polytrope(read_eos(shutil.make_archive(archive, "zip", compose)))
    for name in "eos.thermo", "eos.nb":
        (compose / name).rename(compose / f"{name}.ns")
    assert_matches_polytrope(read_eos(compose / "eos.thermo.ns"))
    (compose / "eos.thermo").write_text("a general table")
    (compose / "eos.t").write_text("1\n2\n0.1\n50\n")
    nested = shutil.make_archive(archive, "zip", compose.parent, compose.name)
    assert_matches_polytrope(read_eos(nested))


def test_numpy_archives(tmp_path):
    np.savez(tmp_path / "eos.npz", e=E * PER_KM2, p=P * PER_KM2, n=N, radii=X[:9], name="mine")
    np.save(tmp_path / "eos.npy", [P, E])
    for name in "eos.npz", "eos.npy":
        assert_matches_polytrope(read_eos(tmp_path / name))


def test_doubled_comma_in_header_keeps_all_columns():
    content = format_table("#rho, , pressure, nB", E * GRAMS, P * DYNES, N * 1e39, delimiter=", ")
    assert "number density in cm^-3" in parse_eos(content).notes[0]


def test_rest_mass_table_gives_expected_max_mass():
    eos = read_eos(Path(__file__).parents[1] / "cases/rest_mass_table.txt")
    assert solve(eos).max_mass == pytest.approx(1.637, abs=1e-3)


@pytest.mark.parametrize("header", ["", "rho_c R[km] M Lambda"])
def test_curve_is_detected_and_unstable_spiral_removed(tmp_path, header):
    (branch,) = solve(read_eos("FSU2R")).branches
    turn = np.linspace(0.1, 9, 80)
    spiral = np.exp(-turn / 5)
    mass = np.r_[branch.mass, branch.max_mass - 0.4 + 0.4 * spiral * np.cos(turn)]
    radius = np.r_[branch.radius, branch.radius[-1] - 2 * (1 - spiral) - 2 * spiral * np.sin(turn)]
    tidal = np.r_[branch.tidal_deformability, np.linspace(5, -1, 80)]
    content = format_table(header, 1e15 + np.arange(280), radius, mass, tidal) + "0 0 0 0"
    (tmp_path / "curve").write_text(content)
    curves = read_eos_or_curves(tmp_path / "curve")
    assert curves.branch_count == [1] and curves.max_mass == pytest.approx(branch.max_mass)
    assert curves.tidal_deformability[0, -1] == pytest.approx(tidal[199])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("eos.t", "1\n2\n0.1\n50\n", "cold matter"),
        ("eos.nb", format_table("5\n104", N[:100]), "eos.thermo: line 102: eos.nb has no density"),
        ("eos.thermo", "939 938 1\n1 1 1 2\n", "Q1 to Q7"),
        ("eos.thermo", "939 938 0\n" + 10 * "1 ", "no leptons"),
    ],
    ids=["hot", "short", "narrow", "leptons"],
)
def test_unsupported_compose_tables_are_rejected(compose, name, content, message):
    (compose / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_eos(compose)


def test_built_in_names():
    assert solve(read_eos("fsu2r")).max_mass == pytest.approx(2.049, rel=3e-3)
    with pytest.raises(InputError, match=r"FSU3: no such file .*FSU2R"):
        read_eos("FSU3")
    with pytest.raises(InputError, match="units are fixed"):
        read_eos("FSU2R", units="cgs")


# M_max, R(1.4) and Λ(1.4) by other solvers: RePrimAnd, CompOSE, or the tables' authors.
PUBLISHED = {
    "eos/lal/LALSimNeutronStarEOS_SLY.dat": (2.049, 11.72, 297),
    "eos/lal/LALSimNeutronStarEOS_SLY4.dat": (2.049, 11.72, 297),
    "eos/lorene/eos_sly4.txt": (2.049, 11.72, 297),
    "eos/lwp/sly.csv": (2.049, 11.72, 297),
    "eos/lal/LALSimNeutronStarEOS_HQC18.dat": (2.045, 11.49, 257),
    "eos/lal/LALSimNeutronStarEOS_SQM3.dat": (1.985, 10.87, 445),
    "eos/lal/LALSimNeutronStarEOS_GPPVA_DD2_BSK24.dat": (2.42, 13.2, None),
    "eos/lal/LALSimNeutronStarEOS_GPPVA_FSU2H_BSK24.dat": (2.37, 13.29, None),
    "eos/plain/hsdd2.csv": (2.42, 13.2, None),
    "eos/compose/APR/APR_converted.dat": (2.192, 11.37, None),
    "eos/twins/SK272.csv": (2.232, 13.45, None),
    "untidy/tables/sfho.csv": (2.057, 11.90, 333),
    "untidy/tables/apr3.csv": (2.353, 11.97, 367),
    "untidy/tables/ap4.dat": (2.212, 11.43, 262),
    "untidy/tables/ap4_new.dat": (2.212, 11.43, 262),
    "untidy/tables/sqm1.dat": (1.558, 8.86, None),
    "untidy/tables/quark.dat": (2.403, 11.32, 614),
    "untidy/tables/compose.zip": (2.089, 13.31, 765),
    "untidy/tables/MPA1.npz": (2.462, 12.46, 487),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_public_tables_give_their_published_stars(public_data, name):
    max_mass, radius, tidal_deformability = PUBLISHED[name]
    curve = solve(read_eos(public_data / name))
    (star,) = curve.stars_at(1.4)
    assert (curve.max_mass, star.radius) == pytest.approx((max_mass, radius), rel=3e-3)
    if tidal_deformability:
        assert star.tidal_deformability == pytest.approx(tidal_deformability, rel=0.02)


@pytest.mark.parametrize(
    ("name", "max_mass", "radii"),
    [
        ("untidy/tables/h4.dat", 2.03, (13.6, 13.8)),
        ("untidy/tables/SLY4_cgs.csv", 2.045, (11.7, 11.9)),
        ("eos/compose/CMF8", 2.09, (13.3, 13.45)),
        ("rmf/ddb/DDBm.txt", 2.172, (12.47, 12.97)),
    ],
)
def test_public_tables_without_a_crust_get_one(public_data, name, max_mass, radii):
    curve = solve(read_eos(public_data / name))
    assert curve.max_mass == pytest.approx(max_mass, rel=3e-3)
    assert radii[0] < curve.stars_at(1.4)[0].radius < radii[1]
    assert any("crust" in note for note in curve.eos.notes)


@pytest.mark.parametrize(
    ("name", "masses"),
    [("SK272_3505", (1.924, 1.898, 1.944)), ("SKI5_2009", (1.356, 1.288, 2.084))],
)
def test_public_twin_tables_keep_both_branches(public_data, name, masses):
    first, second = solve(read_eos(public_data / f"eos/twins/{name}.csv")).branches
    assert (first.max_mass, second.min_mass, second.max_mass) == pytest.approx(masses, rel=3e-3)


def test_public_curves_are_not_read_as_eos(public_data):
    with pytest.raises(InputError, match="a curve of stars"):
        read_eos(public_data / "eos/twins/macro-SK272.csv")
    twins = read_eos_or_curves(public_data / "eos/twins/macro-SKI5_2009.csv")
    assert twins.mass[:, -1] == pytest.approx([1.356, 2.084], abs=2e-3)
    alf2 = read_eos_or_curves(public_data / "untidy/tables/ALF2_curve.dat")
    assert (*alf2.max_mass, *alf2.radius_at(1.4)) == pytest.approx((2.085, 13.19), rel=1e-3)


def test_irregular_public_tables(public_data):
    directory = public_data / "untidy/tables"
    with pytest.raises(InputError, match="corrupt"):
        read_eos(directory / "eosWNV")
    curve = solve(read_eos(directory / "testeos2.csv"))
    assert curve.max_mass == pytest.approx(1.865, rel=2e-3)
    # The author's solver stops at the first non-zero row, below the outer crust.
    profile = radial_profile(curve, 1.4)
    assert np.interp(-0.5017, -profile.energy_density, profile.radius) == pytest.approx(
        12.22, abs=0.02
    )
    (star,) = solve(read_eos(directory / "APR_log10.txt", "log10(e) log10(p)")).stars_at(1.4)
    assert star.radius == pytest.approx(11.51, abs=0.02)


@pytest.mark.skipif(not find_spec("lal"), reason="needs LALSuite")
def test_every_table_of_lalsuite_is_read():
    packages = Path(find_spec("lal").origin).parents[1]
    paths = sorted(packages.glob("_lalsuite/data/LALSimNeutronStarEOS_*"))
    assert len(paths) > 100
    for path in paths:
        # Every published model has a few tens of MeV/fm³ or more at this density.
        assert 5 < read_eos(path).pressure_at(600) < 400, path.name


SHORT_TABLE = format_table("# n [fm^-3] e p", N[::30], E[::30], P[::30]) + "2 2900 1100\n"
REPLACEMENTS = st.sampled_from([*',;\t "#\n\r.-[]()0e', "1e308", "1e-320", "nan", "rho"]) | st.text(
    max_size=3
)


@pytest.mark.filterwarnings("error")
def test_damaged_text_raises_nothing_but_input_errors():
    outcomes = set()

    @settings(max_examples=300)
    @given(
        st.lists(
            st.tuples(st.integers(0, len(SHORT_TABLE)), st.integers(0, 20), REPLACEMENTS),
            max_size=4,
        )
    )
    def parse_edited_text(edits):
        content = SHORT_TABLE
        for start, length, replacement in edits:
            content = content[:start] + replacement + content[start + length :]
        try:
            eos = parse_eos(content)
        except InputError:
            outcomes.add("rejected")
        else:
            assert eos.max_energy_density > 0
            outcomes.add("unchanged" if content == SHORT_TABLE else "accepted")

    parse_edited_text()
    assert outcomes == {"unchanged", "accepted", "rejected"}
