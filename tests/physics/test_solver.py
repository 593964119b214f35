import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from nsray import (
    HybridPrior,
    InputError,
    SoundSpeedPrior,
    radial_profile,
    read_eos,
    solve,
    tabulated_eos,
)
from nsray.eos.equation_of_state import Ensemble
from nsray.eos.families import hybrid_eos
from nsray.eos.mean_field import mean_field_eos
from nsray.stellar.kernels.structure import compute_love_number
from tests.physics import analytic_tables, reference_solver

POLY, TWIN = (
    tabulated_eos(*analytic_tables.tabulate_polytrope()),
    tabulated_eos(*analytic_tables.tabulate_twin_eos()),
)
SELF_BOUND = tabulated_eos(*analytic_tables.tabulate_self_bound_eos())
MAX_RELATIVE_ERRORS = np.array([1e-4, 1e-4, 1e-3, 1e-4, 3e-4])  # M, R, Λ, baryon mass, I


def extract_observables(star):
    names = "mass", "radius", "tidal_deformability", "baryon_mass", "moment_of_inertia"
    scales = [1, 1, 1, star.eos.rest_mass_ratio, 1]
    return np.array([getattr(star, name) for name in names]) / scales


def test_polytrope():
    curve = solve(POLY)
    (star,) = curve.stars_at(1.4)
    assert curve.max_mass == approx(1.63728, abs=2e-5)
    assert (star.radius, star.tidal_deformability) == approx((14.1553, 741.70), rel=2e-5)
    assert len(curve.branches) == 1 and not curve.notes and not POLY.notes
    assert curve.stars_at(1.8) == []


@pytest.mark.parametrize("rise", [0.0, 1e-9, 1e-4, 6e-3])
def test_twins_with_an_exact_or_steep_transition(rise):
    curve = solve(tabulated_eos(*analytic_tables.tabulate_twin_eos(rise=rise)))
    first, second = curve.branches
    rel_tolerance = 5e-5 + rise / 30
    ends = first.max_mass, first.radius[-1], second.min_mass, curve.max_mass
    assert ends == approx((1.41323, 11.8905, 1.37592, 1.91134), rel=rel_tolerance)
    assert second.central_pressure[0] == approx(103.3, abs=0.2)
    stars = curve.stars_at(1.39)
    assert [s.radius for s in stars] == approx([11.8796, 11.0666], rel=3 * rel_tolerance)
    assert [s.tidal_deformability for s in stars] == approx(
        [522.92, 254.76], rel=20 * rel_tolerance
    )


def test_no_sampled_star_is_unstable():
    first, second = solve(TWIN).branches
    assert first.central_pressure.max() <= 60 * (1 + 1e-9) and second.central_pressure.min() > 103


def test_self_bound_star_has_no_crust_and_a_surface_term():
    curve = solve(SELF_BOUND)
    assert (curve.max_mass, curve.branches[0].radius[-1]) == approx((4.092, 17.07), rel=1e-3)
    (star,) = curve.stars_at(1.4)
    exact = reference_solver.integrate_star(
        reference_solver.extract_segments(SELF_BOUND), star.central_pressure
    )
    assert extract_observables(star) == approx(exact, rel=2e-5)


def test_nearly_incompressible_star_matches_schwarzschild():
    (star,) = solve(tabulated_eos([500, 500.001], [0, 450])).stars_at(1.4)
    km = star.mass * reference_solver.SOLAR_MASS_KM
    assert 4 / 3 * np.pi * star.radius**3 * 500 * reference_solver.PER_KM2 == approx(km, rel=1e-5)
    root = np.sqrt(1 - 2 * km / star.radius)
    assert star.central_pressure == approx(500 * (1 - root) / (3 * root - 1), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "published"), [("SLY", (1.3657, 1.9487)), ("HQC18", (1.3166, 2.0083))]
)
def test_moments_of_inertia_match_reprimand(public_data, name, published):
    curve = solve(read_eos(public_data / f"eos/lal/LALSimNeutronStarEOS_{name}.dat"))
    actual = [curve.stars_at(mass)[0].moment_of_inertia for mass in (1.4, 1.9)]
    assert actual == approx(published, rel=1e-3)


def test_moments_of_inertia_follow_the_relation_of_yagi_and_yunes():
    stars = solve(SoundSpeedPrior(cs2_range=(0.2, 0.8)).sample(100)).stars_at(1.4)
    fit = np.polyval(
        [8.345e-6, -6.953e-4, 0.02238, 0.05951, 1.496], np.log(stars.tidal_deformability)
    )
    assert stars.moment_of_inertia == approx(
        np.exp(fit) * (1.4 * reference_solver.SOLAR_MASS_KM) ** 3 * 1.34659e-2, rel=0.01
    )


def test_love_number_has_newtonian_limit_and_is_continuous():
    assert compute_love_number(1e-9, -1.0) == approx(0.75)
    assert compute_love_number(0.02 - 1e-12, 0.7) == approx(
        compute_love_number(0.02 + 1e-12, 0.7), rel=1e-6
    )


def test_truncated_table_has_no_maximum_mass():
    curve = solve(tabulated_eos(*analytic_tables.tabulate_polytrope(max_pressure=100)))
    assert np.isnan(curve.max_mass)
    assert curve.notes == ("The table ends before the maximum mass.",)
    assert curve.branches[0].central_pressure[-1] == approx(100)


def test_acausality_is_reported_only_inside_stars():
    e, p = analytic_tables.tabulate_twin_eos()
    assert not solve(TWIN).notes
    assert "c_s² exceeds 1" in solve(tabulated_eos(e, np.maximum(p, 60 + 1.3 * (p - 60)))).notes[0]
    assert not solve(tabulated_eos(e, np.maximum(p, 3000 + 2 * (p - 3000)))).notes


def test_missing_stars_and_failures_in_an_ensemble():
    e, p = analytic_tables.tabulate_polytrope()
    light, truncated = tabulated_eos(1.6 * e, 1.6 * p), tabulated_eos(e[p < 100], p[p < 100])
    curves = solve(Ensemble.of([POLY, light, truncated, TWIN]))
    assert curves.max_mass[1] == approx(1.63728 / 1.6**0.5, rel=1e-4)
    assert np.isnan(curves.radius_at(1.4)).tolist() == [False, True, False, False]
    assert curves.failure.tolist() == ["", "", "the table ends before the maximum mass", ""]
    assert curves.branch_count.tolist() == [1, 1, 1, 2]
    assert curves.stars_at(1.39).curve.tolist() == [0, 2, 3, 3]
    assert curves[[3, 1, 3]].branch_count.tolist() == [2, 1, 2]
    assert curves[-1].max_mass == solve(TWIN).max_mass
    assert len(curves[curves.max_mass > 5].sample_branches().curve) == 0


@pytest.mark.parametrize("prior", [SoundSpeedPrior(), HybridPrior()], ids=["segments", "hybrid"])
@pytest.mark.parametrize("count", [12, pytest.param(100, marks=pytest.mark.slow)])
def test_accuracy_against_an_independent_integrator(prior, count):
    rng, compared_count = np.random.default_rng(count), 0
    for curve in solve(prior.sample(count, seed=count)):
        pieces = reference_solver.extract_segments(curve.eos)
        for branch in (b for b in curve.branches if b.max_mass > 1.03):
            mass = rng.uniform(max(1, branch.min_mass), branch.max_mass)
            for star in curve.stars_at(mass):
                exact = reference_solver.integrate_star(pieces, star.central_pressure)
                assert (abs(extract_observables(star) / exact - 1) < MAX_RELATIVE_ERRORS).all()
                compared_count += 1
            if branch.max_mass == curve.max_mass > 1:
                exact = reference_solver.find_max_mass(pieces, branch.central_pressure[-1])
                assert curve.max_mass == approx(exact, rel=1e-4)
    assert compared_count >= count / 2


@pytest.mark.parametrize("prior", [SoundSpeedPrior(), HybridPrior()], ids=["segments", "hybrid"])
def test_stars_at_a_mass_match_a_converged_solution(prior):
    ensemble = prior.sample(300, seed=3)
    curves, converged = solve(ensemble), solve(ensemble, tolerance=1e-6)
    for mass in np.arange(1.0, 3.0, 0.1):
        same = curves.branch_count == converged.branch_count
        for shift in (-0.01, 0.01):  # Exclude masses near the end of a branch.
            star_counts = [
                np.bincount(converged.stars_at(mass + s).curve, minlength=300) for s in (0, shift)
            ]
            same &= star_counts[0] == star_counts[1]
        assert same.sum() > 250
        actual, exact = curves[same].stars_at(mass), converged[same].stars_at(mass)
        assert actual.radius == approx(exact.radius, rel=1e-4)
        assert actual.tidal_deformability == approx(exact.tidal_deformability, rel=1e-3)


def test_error_is_of_third_order_and_follows_the_tolerance():
    ensemble = SoundSpeedPrior.continuous().sample(12, seed=0)
    tolerances, errors = np.array([1e-5, 1e-6, 1e-7]), []
    for tolerance in tolerances:
        stars = [curve.stars_at(1.2)[0] for curve in solve(ensemble, tolerance)]
        exact = [
            reference_solver.integrate_star(
                reference_solver.extract_segments(s.eos), s.central_pressure
            )[0]
            for s in stars
        ]
        errors.append(np.abs(np.array(exact) / 1.2 - 1).mean())
    assert (errors < tolerances).all()
    steps = tolerances ** (1 / 3)
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == approx(3, abs=0.5)


def test_branches_match_a_brute_force_scan():
    """Larger jumps go from one branch, through a short second one, to none."""
    base, counts = mean_field_eos("FSU2H"), []
    for jump in (100, 280, 292, 400):
        eos = hybrid_eos(base, 430, jump)
        curve, pieces = solve(eos), reference_solver.extract_segments(eos)
        pressures = eos.pressure_at(430) * np.geomspace(1, 12, 16)
        rising = np.diff([reference_solver.integrate_star(pieces, p)[0] for p in pressures]) > 0
        assert len(curve.branches) == 1 + (rising[1:] & ~rising[:-1]).sum()
        counts.append(len(curve.branches))
    assert set(counts) == {1, 2}


def test_rounding_noise_creates_no_branches():
    e, p = (
        np.array([float(f"{x:.3e}") for x in column])
        for column in analytic_tables.tabulate_polytrope(rows=5000)
    )
    curve = solve(tabulated_eos(e, p))
    assert len(curve.branches) == 1 and curve.max_mass == approx(1.63728, rel=3e-4)


def test_final_spiral_is_not_a_branch():
    assert (
        len(solve(tabulated_eos(*analytic_tables.tabulate_polytrope(max_pressure=1e6))).branches)
        == 1
    )
    e = np.geomspace(240, 1e7, 300)
    assert len(solve(tabulated_eos(e, (e - 240) / 3)).branches) == 1


@settings(max_examples=25)
@given(st.floats(0.5, 4))
def test_stars_scale_with_the_unit_of_density(factor):
    e, p = analytic_tables.tabulate_twin_eos(rows=300)
    original, scaled = solve(tabulated_eos(e, p)), solve(tabulated_eos(factor * e, factor * p))
    assert scaled.max_mass * factor**0.5 == approx(original.max_mass, rel=1e-6)


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([0, 1e-9, 1e-4, 0.02, 1]) | st.floats(0, 1), min_size=6, max_size=6)
)
def test_any_sound_speeds_give_ordered_finite_branches(cs2):
    parameters = {"stiffness": [0]} | {f"cs2_{i + 1}": [value] for i, value in enumerate(cs2)}
    for reading in ("segments", "nodes"):
        curve = solve(SoundSpeedPrior(reading=reading).build(parameters))[0]
        assert curve.branches or curve.failure
        for branch in curve.branches:
            assert (np.diff(branch.mass) > 0).all() and (branch.tidal_deformability > 0).all()
            assert (
                branch.radius > 2.8 * reference_solver.SOLAR_MASS_KM * branch.mass
            ).all()  # Causality


def test_sampled_branches_interpolate_to_metres():
    curves = solve(HybridPrior().sample(200, seed=1))
    rows, dense = curves.sample_branches(64, 0.5), curves.sample_branches(1000, 0.5)
    assert (np.diff(rows.curve) >= 0).all() and (np.diff(rows.mass) > 0).all()
    assert rows.mass.min() == 0.5
    assert np.isin(curves.max_mass[curves.max_mass > 0.5], rows.mass[:, -1]).all()
    errors = [
        abs(np.interp(dense.mass[i], rows.mass[i], rows.radius[i]) - dense.radius[i]).max()
        for i in range(len(rows.curve))
    ]
    assert np.quantile(errors, 0.8) < 2e-3  # R(M) has a real step where two spans merge.


@pytest.mark.parametrize(("eos", "twin"), [(POLY, 0), (TWIN, 0), (TWIN, 1), (SELF_BOUND, 0)])
def test_profile_runs_from_the_centre_to_its_stars_surface(eos, twin):
    star, profile = solve(eos).stars_at(1.39)[twin], radial_profile(eos, 1.39, twin)
    assert (profile.radius[0], profile.mass[0], profile.pressure[-1]) == (0, 0, 0)
    assert (profile.mass[-1], profile.radius[-1]) == approx((1.39, star.radius), rel=2e-5)
    assert profile.pressure[0] == approx(star.central_pressure)
    volume = 4 / 3 * np.pi * profile.radius**3
    weight = (
        np.trapezoid(profile.energy_density, volume)
        * reference_solver.PER_KM2
        / reference_solver.SOLAR_MASS_KM
    )
    assert weight == approx(1.39, rel=1e-3)
    assert np.isfinite([profile.sound_speed_squared, profile.trace_anomaly]).all()
    assert (np.diff(profile.radius) == 0).sum() == twin


def test_invalid_arguments_are_rejected():
    with pytest.raises(InputError, match="no stable star"):
        radial_profile(POLY, 1.8)
    with pytest.raises(InputError, match="tolerance"):
        solve(POLY, tolerance=0)
    with pytest.raises(InputError, match="not a str"):
        solve("sly.dat")
    with pytest.raises(InputError, match="positive"):
        solve(POLY).stars_at(float("nan"))
