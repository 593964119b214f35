"""Table cleaning preserves the stars, and rejects defects that would change them."""

from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx

from nsray import InputError, read_eos, solve, tabulated_eos
from tests.physics import analytic_tables

RMF_NAMES = st.sampled_from(["FSU2R", "NL3", "IUFSU"])
NAMES = RMF_NAMES | st.sampled_from(["poly", "twin"])
ROWS = st.sampled_from([150, 600])


@cache
def build_table(name, rows):
    if name in ("poly", "twin"):
        return np.array(
            (
                analytic_tables.tabulate_polytrope
                if name == "poly"
                else analytic_tables.tabulate_twin_eos
            )(rows)
        )
    eos = read_eos(name)
    e = np.r_[np.geomspace(1e-8, 50, rows, endpoint=False), np.geomspace(50, 2500, rows // 2)]
    e = e[e < eos.max_energy_density]
    return np.array([e, eos.pressure_at(e), eos.density_at(e)])


def solve_table(columns):
    curve = solve(tabulated_eos(*columns))
    return curve.max_mass, [star.radius for star in curve.stars_at(1.4)], " ".join(curve.eos.notes)


def assert_same_stars(perturbed, clean, note, radius_tolerance=0.02, mass_tolerance=1e-3):
    (mass, radii, notes), (expected_mass, expected_radii, _) = (
        solve_table(perturbed),
        solve_table(clean),
    )
    assert mass == approx(expected_mass, rel=mass_tolerance) and radii == approx(
        expected_radii, abs=radius_tolerance
    )
    assert note in notes


@given(NAMES, ROWS, st.floats(1.5, 6), st.booleans())
def test_pressure_floor_is_removed(name, rows, decades, added):
    e, p = clean = build_table(name, rows)[:2]
    floor = min(np.interp(e[0] * 10**decades, e, p), 1e-5)
    assert_same_stars([e, p + floor if added else np.maximum(p, floor)], clean, "floor")


@given(NAMES, ROWS, st.floats(-2.5, 1.7), st.floats(0.7, 0.98), st.integers(1, 2))
def test_dip_in_the_crust_is_removed(name, rows, decade, depth, length):
    e, p = clean = build_table(name, rows)[:2]
    row, dipped = np.searchsorted(e, 10**decade) + 1, p.copy()
    dipped[row : row + length] = depth * p[row - 1]
    # A dip in the second row is indistinguishable from a pressure floor, which is removed too.
    assert_same_stars([e, dipped], clean, "dips in the crust" if row > 1 else "Left out row")


@settings(max_examples=40)
@given(NAMES, ROWS, st.sampled_from(["conformal", "falling", "repeated"]))
def test_rows_far_above_stellar_densities_are_removed(name, rows, kind):
    e, p = clean = build_table(name, rows)[:2]
    far = e[-1] * np.geomspace(2, 1e7, 12)
    pressure = {
        "conformal": p[-1] + far / 3,
        "falling": p[-1] - far,
        "repeated": np.r_[p[-6:], far[6:]],
    }
    assert_same_stars([np.r_[e, far], np.r_[p, pressure[kind]]], clean, "far denser than any star")


@given(RMF_NAMES, ROWS, st.floats(-2, 2.4), st.booleans())
@example("FSU2R", 150, 2.4, False)  # The largest mass error of any first row: 0.15%
def test_missing_crust_is_joined(name, rows, decade, with_baryons):
    clean = build_table(name, rows)[: 2 + with_baryons]
    radius_tolerance = 0.1 if with_baryons or decade < 1.3 else 0.25  # Crusts differ by that much.
    mass_tolerance = 1e-3 if with_baryons or decade < 2.3 else 1.6e-3
    truncated = clean[:, clean[0] > 10**decade]
    assert_same_stars(truncated, clean, "crust was joined", radius_tolerance, mass_tolerance)


@settings(max_examples=40)
@given(NAMES, ROWS, st.floats(160, 500), st.floats(0.5, 0.99))
def test_dip_in_the_core_is_rejected_with_its_row(name, rows, density, depth):
    e, p = build_table(name, rows)[:2].copy()
    row = np.searchsorted(e, density)
    p[row] = depth * p[row - 1]
    with pytest.raises(InputError, match=f"pressure falls from row {row} .* to row {row + 1} "):
        tabulated_eos(e, p)


def test_deep_dip_in_the_crust_is_rejected():
    e, p = build_table("FSU2R", 600)[:2].copy()
    p[(e > 10) & (e < 60)] = 1e-3
    with pytest.raises(InputError, match="pressure falls"):
        tabulated_eos(e, p)


def test_negative_pressures_define_a_self_bound_surface():
    e = np.linspace(60, 3000, 50)
    curve = solve(tabulated_eos(e, (e - 240) / 3 - 1))
    assert "surface at 243 MeV/fm³" in curve.eos.notes[-1]
    assert curve.max_mass == approx(1.964 * (240 / 243) ** 0.5, rel=2e-3)  # Witten (1984)


@pytest.mark.parametrize("pressure", [0, 1e-3])
def test_zero_density_row_does_not_replace_the_outer_crust(pressure):
    clean = build_table("FSU2R", 150)[:2]
    padded = np.column_stack([(0, pressure), clean[:, clean[0] > 5]])
    assert_same_stars(padded, clean, "crust was joined", radius_tolerance=0.1)
