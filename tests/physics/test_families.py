import numpy as np
import pytest
from pydantic import TypeAdapter
from pytest import approx

from nsray import (
    HybridPrior,
    InputError,
    MeanFieldPrior,
    SoundSpeedPrior,
    solve,
    tabulated_eos,
    units,
)
from nsray.eos.families import hybrid_eos, piecewise_polytrope
from nsray.eos.mean_field import Couplings, invert_saturation, mean_field_eos, saturation
from nsray.eos.priors import AnyPrior, mean_field_sampling
from tests.physics import analytic_tables

PRIORS = [
    SoundSpeedPrior(),
    SoundSpeedPrior(reading="nodes", conformal_extension=True),
    SoundSpeedPrior.continuous(),
    MeanFieldPrior(),
    HybridPrior(),
    HybridPrior(hadronic=MeanFieldPrior()),
]


@pytest.mark.parametrize("prior", PRIORS)
def test_draws_are_seeded_distinct_causal_and_rebuilt_from_their_parameters(prior):
    ensemble, e = prior.sample(200, seed=4), np.geomspace(1e-3, 2000, 300)
    pressure = ensemble.pressure_at(e)
    assert pressure.shape == (200, 300) and len(np.unique(pressure[:, -1])) == 200
    assert (np.diff(pressure) >= 0).all() and ensemble.sound_speed_squared_at(e).max() <= 1
    assert (prior.sample(200, np.random.SeedSequence(4)).pressure_at(e) == pressure).all()
    assert (prior.sample(200, seed=5).pressure_at(e) != pressure).any()
    assert (prior.build(ensemble[5:9].parameters).pressure_at(e) == pressure[5:9]).all()
    assert (ensemble[7].pressure_at(e) == pressure[7]).all()
    assert solve(ensemble[7]).max_mass == solve(ensemble).max_mass[7]
    assert TypeAdapter(AnyPrior).validate_python(prior.model_dump()) == prior
    assert len(solve(prior.sample(0))) == 0


def test_sound_speeds_match_their_parameters():
    edges = 150 * np.array([1.2, 2.5, 4, 5.5, 7, 8.5, 10])
    segments = SoundSpeedPrior().sample(500)
    assert segments.sound_speed_squared_at(edges[:-1] + 1) == approx(segments.cs2)
    slopes = np.diff(segments.pressure_at(edges)) / np.diff(edges)
    assert slopes == approx(segments.cs2)
    assert set(segments.parameters["stiffness"]) == {0, 1}
    nodes = SoundSpeedPrior(reading="nodes", conformal_extension=True).sample(500)
    assert (nodes.cs2 == segments.cs2).all()
    assert nodes.sound_speed_squared_at(edges[1:]) == approx(nodes.cs2)
    assert nodes.sound_speed_squared_at(487.5) == approx(nodes.cs2[:, :2].mean(axis=1))
    assert nodes.sound_speed_squared_at(90 * 150) == approx(1 / 3)


def test_hybrid_eos_reproduces_the_twin_table():
    e, p = analytic_tables.tabulate_twin_eos()
    built = hybrid_eos(
        tabulated_eos(np.append(e[:1000], 900), np.append(p[:1000], 400)), e[999], 350
    )
    assert built.pressure_at(e) == approx(p)
    assert solve(built).max_mass == approx(1.91134, rel=2e-5)


@pytest.mark.parametrize("density", [300, 450])
def test_seidov_limit_decides_whether_the_first_hybrid_stars_are_stable(density):
    base = mean_field_eos("FSU2R")
    pressure = base.pressure_at(density)
    limit = density / 2 + 1.5 * pressure
    below, above = (solve(hybrid_eos(base, density, f * limit)).branches[0] for f in (0.9, 1.1))
    assert below.central_pressure[-1] > 1.001 * pressure
    assert above.central_pressure[-1] == approx(pressure, rel=1e-6)


def test_piecewise_polytrope_gives_the_published_sly_fit():
    """Read, Lackey, Owen and Friedman (2009), Table III."""
    curve = solve(piecewise_polytrope(10**34.384 / units.DYNES_PER_CM2, (3.005, 2.988, 2.851)))
    assert curve.max_mass == approx(2.049, rel=3e-3)
    assert curve.stars_at(1.4)[0].radius == approx(11.736, rel=1e-2)


@pytest.mark.parametrize(
    ("name", "published", "max_mass"),
    [
        ("NL3", (271.5, 37.4, 118.5), 2.774),
        ("IUFSU", (231.3, 31.3, 47.2), 1.939),
        ("FSU2R", (237.7, 30.7, 46.9), 2.049),
        ("fsu2h", (237.7, 30.5, 44.5), 2.377),
        ("BigApple", (227.0, 31.3, 39.8), 2.600),
    ],
)
def test_named_sets(name, published, max_mass):
    properties = saturation(name)
    actual = properties.incompressibility, properties.symmetry_energy, properties.symmetry_slope
    assert actual == approx(published, abs=0.06)
    assert solve(mean_field_eos(name)).max_mass == approx(max_mass, abs=1e-3)


@pytest.mark.parametrize("name", ["NL3", "IUFSU"])
def test_named_sets_match_published_tables(public_data, name):
    e, p, n, _ = np.loadtxt(public_data / f"rmf/tables/EOSBeta{name}.dat", skiprows=4).T
    core, actual = (e > 150) & (e < 2000), mean_field_eos(name)
    assert actual.pressure_at(e[core]) == approx(p[core], rel=3e-3)
    star, expected = (solve(eos).stars_at(1.4)[0] for eos in (actual, tabulated_eos(e, p, n)))
    assert star.tidal_deformability == approx(expected.tidal_deformability, rel=5e-3)
    assert star.baryon_mass == approx(expected.baryon_mass, rel=2e-3)


def test_inversion_round_trips_and_has_the_jacobian_of_finite_differences():
    rows = np.array(
        [(0.15, -16, 240, 0.7, 32, 0.01, 0.04), (0.16, -16.3, 280, 0.6, 30, 0.03, 0.02)]
    )
    models, jacobians = invert_saturation(rows)
    numerical = []
    for row, model in zip(rows, models, strict=True):
        properties = saturation(Couplings(*(500, 782.5, 763) / np.sqrt(model[:3]), *model[3:]))
        assert list(vars(properties).values())[:5] == approx(row[:5], rel=1e-5)
        steps = 1e-5 * np.diag(row)[:5]
        change = invert_saturation(row + steps)[0] - invert_saturation(row - steps)[0]
        numerical.append(abs(np.linalg.det(change[:, :5] / row[:5, None])))
    assert jacobians[0] / jacobians[1] == approx(numerical[0] / numerical[1], rel=1e-4)


def test_rejection_weights_are_below_one():
    couplings, weights = mean_field_sampling.propose_couplings(300_000, np.random.default_rng(1))
    assert 0.3 < (weights * mean_field_sampling.compute_neutron_likelihood(couplings)).max() < 1


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: SoundSpeedPrior(segments=5), "valid keys"),
        (lambda: SoundSpeedPrior(cs2_range=(0, 2)), "within 0 to 1"),
        (lambda: SoundSpeedPrior(densities=(400, 300)), "rising"),
        (lambda: SoundSpeedPrior().sample(10**9), "1,000,000"),
        (lambda: SoundSpeedPrior().sample(5, seed=-1), "negative"),
        (lambda: SoundSpeedPrior().build({"stiffness": [0]}), "cs2_1 is missing"),
        (lambda: HybridPrior().build({"stiffness": [np.nan]}), "stiffness must be"),
        (lambda: mean_field_eos("NL4"), "Choose from NL3"),
        (lambda: hybrid_eos(mean_field_eos("NL3"), 1e5, 100), "transition density"),
        (lambda: piecewise_polytrope(15, (3, 3)), "one more Γ"),
    ],
)
def test_invalid_settings_are_rejected(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()
