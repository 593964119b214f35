from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from nsray import InputError, solve, tabulated_eos, units
from nsray.eos.matter.crust import CRUST, compute_chiral_band
from nsray.eos.mean_field import mean_field_eos
from tests.physics import analytic_tables, reference_solver

E, P = analytic_tables.tabulate_polytrope(rows=400)


def load_lal_table(name):
    site = Path(pytest.importorskip("lalsimulation").__file__).parents[1]
    return np.loadtxt(site / f"_lalsuite/data/LALSimNeutronStarEOS_{name}.dat.gz").T


def compute_radius(eos):
    return solve(eos).stars_at(1.4)[0].radius


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([100, 200, 300, 400], [1, 20, 15, 60]), r"pressure falls .* row 3 \(ε = 300, p = 15"),
        (([100, 200, 300, 400], [1, np.nan, 30, 60]), "row 2 .* not a finite number"),
        (([-100, 200, 300, 400], [1, 20, 30, 60]), "row 1 .* negative"),
        (([100, 300, 200, 400], [1, 20, 30, 60]), "energy density falls at row 3"),
        (([100, 200], [1, 2, 3]), "equally long"),
        (([100], [1]), "2 to 1,000,000 rows"),
        (([100, 200], [0, 0]), "two rows"),
        ((["a", "b"], [1, 2]), "must hold numbers"),
        (([500, 900], [80, 300]), "too deep in the core"),
        ((E * units.GRAMS_PER_CM3, P * units.DYNES_PER_CM2), "cannot be in MeV/fm³"),
        ((E * units.PER_KM2, P * units.PER_KM2), "cannot be in MeV/fm³"),
        ((E, P * units.DYNES_PER_CM2), "cannot be in MeV/fm³"),
        ((P, E), "order of the columns"),
        ((E, P, E * 1e36), "cannot be in fm⁻³"),
    ],
)
def test_invalid_tables_are_rejected_with_their_cause(columns, message):
    with pytest.raises(InputError, match=message):
        tabulated_eos(*columns)


def test_random_tables_are_rejected_or_give_finite_ordered_branches():
    rng, branch_count = np.random.default_rng(0), 0
    for trial in range(1500):
        rows = rng.choice([2, 3, 5, 10, 40, 300])
        e = np.sort(np.exp(rng.uniform(rng.choice([-12, 0, 3, 5]), rng.choice([6, 8, 10]), rows)))
        cs2 = rng.choice([0, 1e-6, 0.01, 0.3, 1, 1.5], rows, p=rng.dirichlet(np.ones(6)))
        p = np.cumsum(cs2 * np.minimum(e / 300, 1) * np.diff(e, prepend=rng.choice([0, e[0]])))
        try:
            eos = tabulated_eos(e, p, e / 940 if trial % 3 else None)
        except InputError:
            continue
        for branch in solve(eos).branches:
            assert (np.diff(branch.mass) > 0).all()
            assert np.isfinite([branch.radius, branch.love_number, branch.central_pressure]).all()
            branch_count += 1
    assert branch_count > 500


def test_padding_order_and_duplicates_do_not_change_the_radius():
    clean = compute_radius(tabulated_eos(E, P))
    assert compute_radius(tabulated_eos(np.append(0, E), np.append(0, P))) == clean
    assert compute_radius(tabulated_eos(E[::-1], P[::-1])) == clean
    assert compute_radius(tabulated_eos(np.repeat(E, 2), np.repeat(P, 2))) == clean
    dipped = E.copy()
    dipped[200] = 0.999 * E[199]
    eos = tabulated_eos(dipped, P)
    assert "row 201" in eos.notes[0] and compute_radius(eos) == approx(clean, rel=1e-6)


def test_table_interpolates_its_rows_and_is_nan_outside():
    eos = tabulated_eos(E, P)
    assert eos.pressure_at(E) == approx(P, rel=1e-12)
    assert eos.trace_anomaly_at(E) == approx(1 / 3 - P / E)
    assert eos.sound_speed_squared_at(150 + 6.494658) == approx(1 / (1 + 75 / 6.494658), rel=2e-3)
    assert np.isnan(eos.pressure_at([-1, 2 * E[-1]])).all() and eos.pressure_at(0) == 0


@pytest.mark.parametrize("start", [0.1, 1.0, 8.0])
def test_polytrope_gets_no_crust(start):
    for e, p in (analytic_tables.tabulate_polytrope(), analytic_tables.tabulate_twin_eos()):
        eos = tabulated_eos(e[e > start], p[e > start])
        assert compute_radius(eos) == approx(compute_radius(tabulated_eos(e, p)), rel=1e-4)


@pytest.mark.parametrize("first_pressure", [0, 1e-8, 1e-3, 5])
def test_self_bound_surface_is_detected(first_pressure):
    p = np.linspace(first_pressure, 2000, 20_000)
    eos = tabulated_eos(150 + p, p)
    assert eos.notes == ("The matter is self-bound, with its surface at 150 MeV/fm³.",)
    assert solve(eos).max_mass == approx(4.092, rel=1e-3)


def test_radius_is_insensitive_to_the_crust_join_density():
    full_eos = mean_field_eos("FSU2H")
    e, p, _ = full_eos.knots[-150:].T
    n = np.geomspace(0.08, 1.8, 150)
    for start in (0, 5, 10):
        eos = tabulated_eos(e[start:], p[start:], n[start:])
        assert "crust was joined" in eos.notes[0]
        assert compute_radius(eos) == approx(compute_radius(full_eos), abs=0.01)
        assert compute_radius(tabulated_eos(e[start:], p[start:])) == approx(
            compute_radius(full_eos), abs=0.3
        )
    assert "crust" not in tabulated_eos(e, p, crust=False).notes[0]


def test_crust_fit_keeps_the_radius_of_the_bps_table(public_data):
    e, p = np.loadtxt(public_data / "crust/Baym_eos.dat", usecols=(0, 1)).T
    e, p = e / units.GRAMS_PER_CM3, p / units.DYNES_PER_CM2
    core = mean_field_eos("NL3").knots[-140:]
    crusts = np.column_stack([e, p])[e < 76], CRUST[:, :2]
    table, fit = (compute_radius(tabulated_eos(*np.vstack([c, core[:, :2]]).T)) for c in crusts)
    assert fit == approx(table, abs=0.02)


@pytest.mark.parametrize(("edge", "stiffness"), [("soft", 0.0), ("stiff", 1.0)])
def test_chiral_band_matches_published_edges(public_data, edge, stiffness):
    p, e, _ = np.loadtxt(public_data / f"ceft/HLPS_{edge}.csv", delimiter=",", skiprows=1).T
    actual_e, actual_p, _ = compute_chiral_band(np.array([stiffness]))
    assert actual_p[0] == approx(
        np.exp(np.interp(np.log(actual_e[0]), np.log(e), np.log(p))), rel=0.04
    )


def test_published_tables_against_an_independent_integrator():
    """Coarse, kinked and noisy tables from LALSuite's collection."""
    for name in ("SLY", "ALF2", "H4", "WFF1", "PAL6", "SQM3", "BHF_BBB2"):
        p, e = load_lal_table(name) / units.PER_M2
        curve = solve(tabulated_eos(e, p))
        for mass in (1.05, curve.branches[-1].max_mass - 0.02):
            (star,) = curve.stars_at(mass)
            exact = reference_solver.integrate_star(
                reference_solver.extract_segments(curve.eos), star.central_pressure
            )
            assert (star.mass, star.radius) == approx(exact[:2], rel=1e-4), name
            assert star.tidal_deformability == approx(exact[2], rel=1e-3), name


@pytest.mark.parametrize(("name", "table"), [("NL3", "XMLSLZ_NL3"), ("FSU2H", "GPPVA_FSU2H")])
def test_joined_crust_gives_the_radius_of_a_unified_table(name, table):
    _, n, e, p = load_lal_table(f"{table}_BSK24")[:4]
    unified = tabulated_eos(e / units.GRAMS_PER_CM3, p / units.DYNES_PER_CM2, n)
    assert compute_radius(mean_field_eos(name)) == approx(compute_radius(unified), abs=0.02)


def test_twins_against_lalsuite():
    lalsimulation = pytest.importorskip("lalsimulation")
    e, p = analytic_tables.tabulate_twin_eos(rows=3000, rise=1e-3)
    columns = (None, e * units.PER_M2, p * units.PER_M2, *[None] * 5)
    eos = lalsimulation.SimNeutronStarEOSFromTabulatedData(*columns)
    family = lalsimulation.CreateSimNeutronStarFamily(eos, 1)
    kilograms = 1.39 * 1.98841e30
    stars = solve(tabulated_eos(e, p)).stars_at(1.39)
    assert len(stars) == 2
    for branch, star in enumerate(stars):
        metres = lalsimulation.SimNeutronStarFamRadiusOfMassPerBranch(kilograms, family, branch)
        love = lalsimulation.SimNeutronStarFamLoveNumberK2OfMassPerBranch(kilograms, family, branch)
        assert (1000 * star.radius, star.love_number) == approx((metres, love), rel=5e-3)
