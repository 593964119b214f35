import numpy as np
import pytest
from pytest import approx

from nsray import HybridPrior, SoundSpeedPrior, radial_profile, read_eos, solve, tabulated_eos
from nsray.eos.equation_of_state import Ensemble
from nsray.units import ATOMIC_MASS_UNIT
from tests.physics import analytic_tables

POLY, TWIN = (
    tabulated_eos(*analytic_tables.tabulate_polytrope()),
    tabulated_eos(*analytic_tables.tabulate_twin_eos()),
)
SELF_BOUND = tabulated_eos(*analytic_tables.tabulate_self_bound_eos())


def test_polytrope_in_closed_form():
    x = np.array([[3.0, 1e-7, 0.5], [20.0, 0.5, 1.0]])  # In no order, and one below the table
    n, p = 150 * x / ATOMIC_MASS_UNIT, 6.494658 * x**2
    e = 150 * x + p
    assert POLY.pressure_at_density(n) == approx(p, rel=2e-5)
    assert POLY.energy_density_at_density(n) == approx(e, rel=1e-5)
    assert POLY.sound_speed_squared_at_density(n) == approx(2 * p / (e + p), rel=2e-3)
    assert POLY.density_at(e) == approx(n, rel=1e-5)
    assert POLY.chemical_potential_at(e) == approx((e + p) / n, rel=1e-5)
    assert POLY.pressure_at_density([0, -1, 99, np.nan]) == approx([0, *[np.nan] * 3], nan_ok=True)


def test_pressure_and_chemical_potential_are_constant_across_a_transition():
    low = 150 * 20 ** (1 / 3) / ATOMIC_MASS_UNIT
    mu = ATOMIC_MASS_UNIT + 90 / low
    inside = np.linspace(low, low + 350 / mu, 7)[1:-1]
    assert TWIN.pressure_at_density(inside) == approx(60)
    assert TWIN.chemical_potential_at_density(inside) == approx(mu, rel=1e-5)


def test_self_bound_matter_at_the_causal_limit():
    n = np.array([0.5, 1.001, 3]) * 150 / ATOMIC_MASS_UNIT
    assert SELF_BOUND.pressure_at_density(n) == approx([0, 75 * (1.001**2 - 1), 600])


def test_chiral_band_edges_at_saturation_density():
    parameters = dict.fromkeys(SoundSpeedPrior().limits, (0.0, 1.0))
    edges = SoundSpeedPrior().build(parameters).pressure_at_density(0.16)
    assert edges == approx([1.676, 2.814], rel=1e-3)


@pytest.mark.parametrize("prior", [SoundSpeedPrior(), HybridPrior()], ids=["segments", "hybrid"])
def test_first_law_and_density_round_trip(prior):
    ensemble, e = prior.sample(50), np.geomspace(1, 9000, 20_000)
    n = ensemble.density_at(e)
    rise = np.trapezoid(e / (e + ensemble.pressure_at(e)), np.log(e))
    assert np.log(n[:, -1] / n[:, 0]) == approx(rise, abs=1e-6)
    for eos, densities in zip(ensemble, n[:, ::3000], strict=True):
        assert eos.energy_density_at_density(densities) == approx(e[::3000], rel=1e-6)
        assert eos.pressure_at_density(densities) == approx(eos.pressure_at(e[::3000]), rel=1e-5)


def test_ensemble_reproduces_tabulated_baryon_densities(public_data):
    e, p, n, _ = np.loadtxt(public_data / "rmf/tables/EOSBetaNL3.dat", skiprows=4).T
    core = (n > 0.1) & (n < 1)
    ensemble_of_tables = Ensemble.of([SELF_BOUND, tabulated_eos(e, p, n), read_eos("NL3")])[[2, 1]]
    assert ensemble_of_tables.pressure_at_density(n[core]) == approx(
        np.array([p[core]] * 2), rel=4e-3
    )


def test_central_density_is_consistent_with_eos_and_profile():
    curves = solve(Ensemble.of([POLY, TWIN]))
    for k, curve in enumerate(curves):
        star, branch = curve.stars_at(1.39)[0], curve.branches[-1]
        assert curve.eos.pressure_at_density(star.central_density) == approx(star.central_pressure)
        assert branch.central_density == approx(curve.eos.density_at(branch.central_energy_density))
        assert curves.densest_centres.density[k] == approx(branch.central_density[-1])
        profile = radial_profile(curve, 1.39)
        assert profile.density[[0, -1]] == approx([star.central_density, 0])
        assert profile.chemical_potential[0] == approx(star.central_chemical_potential)
