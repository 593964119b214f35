"""Each prior family against reference values, and against the requirements of the sampler."""

import lal
import lalsimulation
import numpy as np
import pytest
from pydantic import TypeAdapter
from pytest import approx
from scipy import stats
from scipy.integrate import cumulative_simpson

from nsray import (
    HybridPrior,
    InputError,
    MeanFieldPrior,
    MetamodelPrior,
    PolytropePrior,
    SoundSpeedPrior,
    SpectralPrior,
    solve,
    sound_speed_ensemble,
)
from nsray.eos.mean_field import Couplings, mean_field_eos, saturation
from nsray.eos.priors import AnyPrior
from nsray.eos.priors.base import compute_order_statistics
from nsray.simulation.ensembles import EnsembleSettings, draw_shard
from nsray.units import PER_M2

FAMILIES = [MetamodelPrior(), SpectralPrior(), PolytropePrior(), MeanFieldPrior()]
parametrize_families = pytest.mark.parametrize("prior", FAMILIES, ids=lambda prior: prior.family)
NODE_POSITIONS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.85)
FIRST, SECOND = (230, 0, 0, 32, 60, 0, 0, 0), (240, 300, -500, 31, 45, -100, 200, -500)
NODE_CS2 = (0.6, 0.7, 0.5, 0.4, *[0.3] * 5)


def build_member(prior, *values):
    return prior.build(dict(zip(prior.limits, values, strict=True)))


def compute_observables(eos):
    curve = solve(eos)
    (star,) = curve.stars_at(1.4)
    return np.array([curve.max_mass, star.radius, star.tidal_deformability])


@pytest.mark.parametrize(
    ("nuclear", "energy_density", "pressure"),
    [(FIRST, (152.608, 314.516), (2.7957, 26.679)), (SECOND, (152.477, 312.816), (2.1636, 24.819))],
)
def test_metamodel_eos_matches_an_independent_implementation(nuclear, energy_density, pressure):
    eos = build_member(MetamodelPrior(), *nuclear, 0.32, *NODE_POSITIONS, *NODE_CS2)[0]
    assert eos.energy_density_at_density([0.16, 0.32]) == approx(energy_density, rel=3e-5)
    assert eos.pressure_at_density([0.16, 0.32]) == approx(pressure, rel=1e-4)


@pytest.mark.parametrize(
    ("parameters", "jester"),
    [
        ((*FIRST, 0.32, *NODE_POSITIONS, *[0.5] * 9), (2.218, 12.90, 587)),
        ((*SECOND, 0.24, *NODE_POSITIONS, *NODE_CS2), (2.469, 12.61, 543)),
    ],
)
def test_metamodel_stars_match_jester(parameters, jester):
    """jester has no muons and a frozen-composition sound speed, so its pressures are higher."""
    actual = compute_observables(build_member(MetamodelPrior(), *parameters)[0])
    assert (abs(actual / jester - 1) < [0.02, 0.02, 0.1]).all()


def test_metamodel_extension_integrates_a_sound_speed_that_is_linear_in_n():
    ensemble = MetamodelPrior().sample(30)
    for k, eos in enumerate(ensemble):
        member_parameters = {name: values[k] for name, values in ensemble.parameters.items()}
        start = member_parameters["break_density"]
        nodes = start + (4 - start) * np.array(
            [0, *(member_parameters[f"place_{i}"] for i in range(1, 9)), 1]
        )
        n = np.geomspace(start, 3.99, 4000)
        below = eos.sound_speed_squared_at_density(start * np.array([0.999, 1.00001]))
        # The lower value is a segment mean.
        assert below[1] == approx(below[0], abs=0.01, rel=0.15)
        cs2 = np.interp(n, nodes, [below[1], *ensemble.cs2[k]])
        mu = np.exp(cumulative_simpson(cs2 / n, x=n, initial=0))
        mu *= eos.chemical_potential_at_density(start)
        p = cumulative_simpson(cs2 * mu, x=n, initial=0) + eos.pressure_at_density(start)
        assert eos.pressure_at_density(n) == approx(p, rel=0.02)
        assert eos.sound_speed_squared_at_density(n) == approx(cs2, abs=0.03)


def test_unstable_metamodel_has_zero_weight_and_no_stars():
    unstable = (150, -500, -2500, 28, 10, -300, -800, -2500, 0.32, *NODE_POSITIONS, *NODE_CS2)
    hybrid = HybridPrior(hadronic=MetamodelPrior())
    for prior, values in ((hybrid.hadronic, unstable), (hybrid, (*unstable, 200, 0.5, 1))):
        ensemble = build_member(prior, *values)
        assert prior.log_weight(ensemble) == -np.inf
        assert solve(ensemble).failure == "no stable stars"


def build_lal_spectral_eos(gammas):
    return lalsimulation.SimNeutronStarEOS4ParameterSpectralDecomposition(*gammas)


def test_spectral_eos_and_stars_match_lalsuite():
    reference_eos = build_member(SpectralPrior(), 0.6, 0.3, -0.04, 0.001)[0]
    assert compute_observables(reference_eos) == approx([2.145, 11.426, 267], rel=3e-3)
    curves = solve(SpectralPrior().sample(60))
    heavy = curves[curves.max_mass > 1.7].ensemble
    assert len(heavy) > 5
    for eos, *gammas in zip(heavy, *heavy.parameters.values(), strict=True):
        lal_eos, p = build_lal_spectral_eos(gammas), np.geomspace(0.4, 100, 9)
        lal_energy_density = lalsimulation.SimNeutronStarEOSEnergyDensityOfPressureGeometerized
        assert eos.pressure_at(
            [lal_energy_density(x, lal_eos) / PER_M2 for x in p * PER_M2]
        ) == approx(p, rel=4e-3)
        family = lalsimulation.CreateSimNeutronStarFamily(lal_eos, 1)
        radius = lalsimulation.SimNeutronStarRadius(1.4 * lal.MSUN_SI, family) / 1e3
        max_mass = lalsimulation.SimNeutronStarMaximumMass(family) / lal.MSUN_SI
        assert compute_observables(eos)[:2] == approx([max_mass, radius], rel=2e-3)


def test_spectral_draws_match_direct_rejection_sampling():
    rng = np.random.default_rng(0)
    box = rng.uniform((0.2, -1.6, -0.6, -0.02), (2, 1.7, 0.6, 0.02), (3_000_000, 4))
    for x in rng.permutation(np.linspace(0, 12.3081, 100)):
        index = np.polynomial.polynomial.polyval(x, box.T)
        box = box[(np.log(0.6) <= index) & (index <= np.log(4.5))]
    drawn = SpectralPrior().sample(5000).parameters
    assert len(box) > 500
    for actual, expected in zip(drawn.values(), box.T, strict=True):
        assert stats.ks_2samp(actual, expected).pvalue > 0.01


def test_spectral_curves_fail_above_max_sound_speed():
    ensemble = SpectralPrior(max_sound_speed=2).sample(600)
    unrestricted = solve(ensemble)
    restricted = solve(SpectralPrior().build(ensemble.parameters))
    max_cs2 = np.array(
        [
            eos.sound_speed_squared_at(np.linspace(100, e, 200)).max()
            for eos, e in zip(ensemble, unrestricted.densest_centres.energy_density, strict=True)
        ]
    )
    unambiguous = (
        (unrestricted.max_mass > 1)
        & (abs(max_cs2 / 1.21 - 1) > 0.03)
        & (restricted.branch_count == 1)
    )
    unambiguous &= unrestricted.branch_count == 1
    assert (np.isnan(restricted.max_mass) == (max_cs2 > 1.21))[unambiguous].all()
    assert 20 < (max_cs2 > 1.21)[unambiguous].sum() < unambiguous.sum() - 20


def test_polytropes_follow_their_indices_and_the_first_law():
    eos = build_member(PolytropePrior(), 1.0, 3.0, 1.0, 1.9, 0.3, 0.5)[0]
    n = np.geomspace(0.176, 3, 4000)
    log_values = np.cumsum([0, 3 * np.log(0.3 / 0.176), np.log(0.5 / 0.3), 1.9 * np.log(3 / 0.5)])
    p = 2.814 * 1.1**2.571 * np.exp(np.interp(np.log(n), np.log([0.176, 0.3, 0.5, 3]), log_values))
    e = n * (
        eos.energy_density_at_density(0.176) / 0.176 + cumulative_simpson(p / n**2, x=n, initial=0)
    )
    assert eos.pressure_at_density(n) == approx(p, rel=2e-3)
    assert eos.pressure_at(e) == approx(p, rel=2e-3)


def test_polytrope_curve_ends_at_the_causal_limit():
    curve = solve(build_member(PolytropePrior(), 0.5, 3.5, 4.0, 4.0, 0.3, 0.5))[0]
    (branch,) = curve.branches
    e, p = branch.central_energy_density[-1], branch.central_pressure[-1]
    assert 4 * p / (e + p) == approx(1) and curve.max_mass == branch.max_mass
    assert curve.notes == ("The curve ends where sound reaches the speed of light.",)


def test_order_statistics_match_sorted_samples():
    cube = np.random.default_rng(0).random((2, 5, 4000))
    for actual, expected in zip(
        compute_order_statistics(cube[0]), np.sort(cube[1], axis=0), strict=True
    ):
        assert stats.ks_2samp(actual, expected).pvalue > 0.01


def test_weighted_mean_field_transform_matches_direct_draws():
    prior, rng = MeanFieldPrior(), np.random.default_rng(0)
    ensemble = prior.build(prior.from_unit_cube(rng.random((40_000, 7))))
    weights = np.exp(prior.log_weight(ensemble))
    assert weights.sum() ** 2 / (weights @ weights) > 0.3 * len(weights)
    accepted, drawn = ensemble[rng.random(len(weights)) < weights], prior.sample(5000)
    for name, values in (drawn.parameters | drawn.nuclear).items():
        assert stats.ks_2samp((accepted.parameters | accepted.nuclear)[name], values).pvalue > 0.003


def test_mean_field_draws_match_finely_tabulated_models():
    ensemble = MeanFieldPrior().sample(20)[5:]
    for k, couplings in enumerate(map(Couplings, *ensemble.parameters.values(), strict=True)):
        assert compute_observables(ensemble[k]) == approx(
            compute_observables(mean_field_eos(couplings)), rel=3e-3
        )
        for name, values in ensemble.nuclear.items():
            assert values[k] == approx(getattr(saturation(couplings), name))


@parametrize_families
@pytest.mark.parametrize("hybrid", [False, True])
def test_any_cube_point_is_excluded_fails_or_gives_valid_stars(prior, hybrid):
    prior = HybridPrior(hadronic=prior) if hybrid else prior
    rng = np.random.default_rng(1)
    cube = rng.random((3000, len(prior.limits)))
    cube = np.where(rng.random(cube.shape) < 0.15, rng.choice([0, 1e-12, 1], cube.shape), cube)
    ensemble = prior.build(prior.from_unit_cube(cube))
    log_values = prior.log_weight(ensemble)
    assert log_values is None or (log_values <= 0).all()
    coarse, fine = solve(ensemble, 1e-3), solve(ensemble)
    assert (np.isnan(coarse.max_mass) == (coarse.failure != "")).all()
    stars = (coarse.max_mass > 0.8) & (True if log_values is None else log_values > -np.inf)
    agree = np.isclose(coarse.max_mass, fine.max_mass, rtol=1e-3)
    assert stars.sum() > 300 and (agree | (fine.failure != ""))[stars].all()
    assert agree[stars].mean() > 0.995
    rows = coarse[stars].sample_branches(8, 0.8)
    assert ((rows.radius > 4 * rows.mass) & (rows.tidal_deformability > 0)).all()


@parametrize_families
def test_prior_round_trips_through_its_name_and_settings(prior):
    adapter = TypeAdapter(AnyPrior)
    assert (
        adapter.validate_python(prior.family)
        == adapter.validate_python(prior.model_dump())
        == prior
    )
    ensemble = HybridPrior(hadronic=prior).sample(20, seed=1)
    assert np.array_equal(
        prior.sample(20, seed=1).knots[:, :12], ensemble.knots[:, :12], equal_nan=True
    )
    assert len(ensemble[3:5].nuclear) == (3 if prior.family in ("metamodel", "mean-field") else 0)
    assert len(solve(prior.sample(0))) == 0 and prior.describe().endswith(".")


@parametrize_families
def test_stored_parameters_reproduce_stored_curves(prior):
    settings = EnsembleSettings(prior=prior.family, count=20)
    tables = draw_shard(settings, 0, np.random.default_rng(0)).tables
    rebuilt = solve(prior.build(tables["parameters"]))
    assert (
        rebuilt.max_mass == approx(tables["parameters"]["max_mass"]) and rebuilt.max_mass.min() >= 2
    )


def test_sound_speed_ensemble_matches_the_nodes_prior():
    prior = SoundSpeedPrior.continuous()
    drawn = prior.sample(5)
    built = sound_speed_ensemble(prior.densities, drawn.cs2, drawn.parameters["stiffness"])
    assert (built.knots == drawn.knots).all()


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: MetamodelPrior(symmetry_slope=(90, 40)), "low, high"),
        (lambda: MetamodelPrior(nodes=14), "13"),
        (lambda: SpectralPrior(adiabatic_index=(0.6, 1.1)), "above 1.5"),
        (lambda: sound_speed_ensemble([300, 200], [[0.5, 0.5]]), "must rise"),
        (lambda: sound_speed_ensemble([300, 400], [0.5, 0.5]), "a row for each member"),
        (lambda: sound_speed_ensemble([300], [[1.5]]), "cs2 must be from 0 to 1, not 1.5"),
        (lambda: sound_speed_ensemble([300], [[0.5]], [0, 1]), "one for each of the 1"),
    ],
)
def test_invalid_settings_are_rejected(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()
