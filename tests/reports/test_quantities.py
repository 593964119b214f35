"""One registry entry makes a quantity available to bands, corner plots and likelihoods."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import nsray
from nsray.observations.custom_likelihoods import Quantities
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.quantities import MEV_PER_FM3, QUANTITIES, Quantity, get_quantity, register_quantities
from nsray.reports.solved.curve import summarize_curve
from nsray.units import SOLAR_MASS_KM


@pytest.fixture(autouse=True)
def register_test_quantities(monkeypatch):
    for domain in ("star", "eos"):
        monkeypatch.setitem(QUANTITIES, domain, dict(QUANTITIES[domain]))
    register_quantities(
        Quantity(
            "star", "inverse_radius", "1/R", "u", compute=lambda stars: SOLAR_MASS_KM / stars.radius
        ),
        Quantity(
            "eos",
            "double_pressure",
            "2p",
            "2p",
            MEV_PER_FM3,
            compute=lambda ensemble, density: 2 * ensemble.pressure_at_density(density),
        ),
    )


@pytest.fixture
def curves(posterior):
    return posterior.draws.parts[0].curves[:20]


def test_registered_star_quantity_has_band(posterior):
    axes = Figure().subplots()
    nsray.draw_band(axes, posterior, "inverse_radius")
    assert axes.get_ylabel() == "Inverse radius $u$"
    band, radius = posterior.band("inverse_radius"), posterior.band("radius")
    assert band.median[:30] == pytest.approx(SOLAR_MASS_KM / radius.median[:30], rel=2e-3)


def test_registered_eos_quantity_has_band(posterior):
    axes = Figure().subplots()
    data = nsray.draw_band(axes, posterior, "double_pressure_at_density")
    assert axes.get_ylabel() == "Double pressure $2p$ [MeV/fm$^3$]"
    median = data["double_pressure_at_density"][data["series"] == "Posterior"]
    np.testing.assert_allclose(median, 2 * posterior.band("pressure_at_density").median)


def test_registered_quantities_appear_in_corner_plot(posterior):
    names = ["radius_1_4", "inverse_radius_1_4", "pressure_0_32", "double_pressure_0_32"]
    figure = Figure()
    data = nsray.draw_corner(figure, posterior, names)
    assert data["inverse_radius_1_4"] == pytest.approx(SOLAR_MASS_KM / data["radius_1_4"])
    assert data["double_pressure_0_32"] == pytest.approx(2 * data["pressure_0_32"])
    assert figure.axes[-3].get_xlabel() == "$u_{1.4}$"


def test_registered_quantities_are_available_to_likelihoods(curves):
    class Constraint(nsray.Likelihood):
        def log_likelihood(self, quantities):
            return -quantities.inverse_radius(1.4) - quantities.double_pressure(0.32)

    log_likelihood = Constraint().compare(CurveSegments.from_curves(curves, min_mass=1.0))[0]
    pressure = curves.ensemble.pressure_at_density(0.32)
    assert log_likelihood == pytest.approx(-SOLAR_MASS_KM / curves.radius_at(1.4) - 2 * pressure)


def test_registered_star_quantity_appears_in_solver_summary(curves):
    star = summarize_curve(curves[0], [1.4])["stars"][0]
    assert star["inverse_radius"] == pytest.approx(SOLAR_MASS_KM / star["radius"])


def test_star_property_is_evaluated_for_ensembles(posterior, curves):
    quantities = Quantities(CurveSegments.from_curves(curves, min_mass=1.0), "test")
    expected = [curve.stars_at(1.4)[0].baryon_mass for curve in curves]
    assert quantities.baryon_mass(1.4) == pytest.approx(expected)
    band = posterior.band("central_pressure")
    pressures, weights = posterior.draws.stars_at(band.x[10], "central_pressure")
    median = np.quantile(pressures, 0.5, weights=weights, method="inverted_cdf")
    assert band.median[10] == pytest.approx(median, rel=0.01)


def test_imported_curves_reject_quantity_that_requires_eos(vertical_twins):
    with pytest.raises(nsray.InputError, match="no baryon_mass"):
        vertical_twins.band("baryon_mass")


@pytest.mark.parametrize("name", ["size_1_4", "max_mass_1_4", "radius_1_4_5"])
def test_unknown_name_is_rejected(name):
    with pytest.raises(nsray.InputError, match=f"no quantity '{name}'"):
        get_quantity(name)


def test_duplicate_name_is_rejected():
    with pytest.raises(ValueError, match="radius already exists"):
        register_quantities(Quantity("star", "radius", "R", "R"))


def test_band_at_energy_densities_rejects_star_quantity(posterior):
    with pytest.raises(nsray.InputError, match="radius is not a function of the energy density"):
        posterior.draws.band("radius", [300])
