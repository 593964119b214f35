"""Campaigns as the noise of a study."""

import numpy as np
import pytest
from scipy.stats import kstest

import nsray
from nsray import Branches, InputError
from nsray.models.third_family.recipe import ThirdFamilyRecipe
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mock_sets import MockSettings
from nsray.simulation.training_populations import TrainingPopulation

LIGHT = {"count": 3, "masses": {"low": 1.1, "high": 1.3}, "mass_error": 0, "radius_error": "1%"}
HEAVY = {"count": 1, "masses": {"low": 1.9, "high": 2.3}, "mass_error": 0, "radius_error": 0}
NOISE = {"sources": [{"kind": "radius"} | source for source in (LIGHT, HEAVY)]}
MOCKS = {"ensemble": "any", "stars": 8, "sets": 1}
RECIPE = {"one_branch": ["a"], "twins": "b", "training": {"epochs": 1}}


@pytest.fixture(scope="module")
def curve():
    return Branches.from_curves([nsray.solve(nsray.read_eos("FSU2R"))])


def test_mocks_follow_campaign_proportions_masses_and_errors(curve):
    settings = MockSettings(**MOCKS, noise=NOISE)
    assert MockSettings(**settings.model_dump(mode="json")) == settings
    assert settings.noise.bounds == (0, 0.16)
    table, _ = settings.draw(curve, np.zeros(500, int), np.random.default_rng(0))
    mass, radius, _, error, _ = np.moveaxis(table, -1, 0)
    true_radius = curve.interpolate_column("radius", np.zeros(500, int), mass.astype(float))
    assert kstest(((radius - true_radius)[:, :6] / error[:, :6]).ravel(), "norm").pvalue > 0.01
    np.testing.assert_allclose(error[:, :6], 0.01 * true_radius[:, :6], rtol=1e-5)
    assert kstest(mass[:, 6:].ravel(), "uniform", (1.9, curve.max_mass[0] - 1.9)).pvalue > 0.01


@pytest.mark.parametrize(
    "noise", ["strobe-x", {"kind": "uniform", "mass_error": 0, "radius_error": 0}]
)
def test_half_of_a_detectors_sets_have_its_noise(curve, noise):
    noise, rng = ThirdFamilyRecipe(**RECIPE, noise=noise).noise, np.random.default_rng(0)
    population = TrainingPopulation([curve], (3, 100), (0.6, 3.5), distort=True, noise=noise)
    table, labels = population.draw_labelled_sets(curve, 400, 20, rng)
    relative = (table[..., 3] / table[..., 1]).mean(axis=1)
    campaign = noise.kind == "campaign"
    assert (
        relative[:200] == pytest.approx(0.05 * campaign, abs=0.003) and relative[200:].std() > 0.02
    )
    assert np.isfinite(table).all() and (labels[:200] > 2).mean() == pytest.approx(0.5, abs=0.1)
    assert (np.mean([population.draw_star_count(rng) == 20 for _ in range(200)]) > 0.4) == campaign


@pytest.mark.parametrize(
    ("settings_class", "values", "message"),
    [
        (MockSettings, MOCKS | {"noise": "ligo-o5"}, "has merger sources"),
        (MockSettings, MOCKS | {"noise": NOISE, "lightest": 0.5}, "its own masses"),
        (
            ThirdFamilyRecipe,
            RECIPE | {"noise": {"kind": "uniform", "mass_error": 1, "radius_error": 1}},
            "up to 0.6",
        ),
    ],
)
def test_unsupported_noise_raises_input_error(settings_class, values, message):
    with pytest.raises(InputError, match=message):
        settings_class(**values)


def test_tidal_campaign_produces_tidal_rows_that_reflect_a_gap(curve):
    exact = {"masses": {"low": 1.1, "high": 2.3}, "tidal_deformability_error": 0}
    sources = [
        {"kind": "merger", "count": 2, "lambda_tilde_error": 0},
        {"kind": "tidal_deformability", "count": 3, **exact},
        {"kind": "radius", **LIGHT},
    ]
    noise = ThirdFamilyRecipe(**RECIPE, noise={"sources": sources}).noise
    truths = InjectedCurves.from_cycle(curve, 300)
    plain, shifted = (
        noise.observe(curves, 8, None, np.random.default_rng(0))
        for curves in (truths, truths.insert_gap(1.9, 1.0))
    )
    mass, radius, *_, tidal, spread, _ = np.moveaxis(plain, -1, 0)
    assert (tidal.sum(axis=1) == 5).all() and ((spread > 0).sum(axis=1) == 2).all()
    true_radius = curve.interpolate_column("radius", np.zeros(300, int), mass.astype(float))
    np.testing.assert_allclose(radius, true_radius, rtol=0.06)
    np.testing.assert_allclose(
        (radius - shifted[..., 1])[spread == 0], mass[spread == 0] > 1.9, atol=1e-3
    )


def test_training_noise_ignores_mass_sources_with_warning(caplog):
    radii, pulsar = {"kind": "radius", **LIGHT}, {"kind": "mass", "count": 1, "mass_error": 0.03}
    recipe = ThirdFamilyRecipe(**RECIPE, noise={"sources": [pulsar, radii]})
    assert recipe == ThirdFamilyRecipe(**RECIPE, noise={"sources": [radii]})
    assert caplog.text.count("not on the campaign's mass sources") == 1
    with pytest.raises(InputError, match="has only mass sources"):
        ThirdFamilyRecipe(**RECIPE, noise={"sources": [pulsar]})
