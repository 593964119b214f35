import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import nsray
from nsray.config import read_settings
from nsray.observations.likelihood.curve_segments import DENSITY, MASS, MASS_RISE, CurveSegments
from nsray.observations.likelihood.mass_populations import MassPopulations
from nsray.simulation import training_populations
from nsray.simulation.campaign import observe_radii
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.instruments import draw_mixed_errors, draw_table1_errors
from nsray.simulation.mock_sets import MockSettings
from nsray.stellar.branches import Branches


def build_curve(mass, radius):
    return Branches.from_columns({"eos": [7] * len(mass), "mass": mass, "radius": radius})


# Two straight branches that overlap from 1.4 to 1.5 M☉.
TWINS = build_curve([[0.5, 1.5], [1.4, 2.0]], [[13, 13], [11, 10]])
FLAT = build_curve([[0.45, 2.0]], [[12, 12]])
CURVE_INDICES = np.zeros(20_000, int)
EXACT = {"kind": "radius", "mass_error": 0, "radius_error": 0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_stars_lie_on_stable_branches_and_twins_are_equally_likely(rng):
    mass, radius = observe_radii(
        InjectedCurves.from_indices(TWINS, CURVE_INDICES), rng, count=5, **EXACT
    )[..., :2].T
    upper = radius < 12
    assert stats.kstest(mass.ravel(), stats.uniform(1, 1).cdf).pvalue > 0.01
    assert np.allclose(radius, np.where(upper, 11 - (mass - 1.4) / 0.6, 13))
    assert not upper[mass < 1.4].any()
    assert upper[mass > 1.5].all()
    assert upper[(mass > 1.4) & (mass < 1.5)].mean() == pytest.approx(0.5, abs=0.02)


def test_stars_match_solver_or_are_none_for_unsupported_masses(rng):
    curve = nsray.solve(nsray.read_eos("FSU2R"))

    def simulate_stars(**masses):
        return nsray.Campaign(sources=[EXACT | {"count": 50, "masses": masses}]).stars(curve, rng)

    stars = simulate_stars(low=1.2)
    assert 1.2 < stars.mass.min() < 1.3 < 1.95 < stars.mass.max() < curve.max_mass
    assert stars.radius == pytest.approx(
        [curve.stars_at(m)[0].radius for m in stars.mass], abs=0.003
    )
    assert simulate_stars(high=1.8).mass.max() < 1.8
    assert [
        simulate_stars(high=2.5),
        simulate_stars(low=2.2),
        simulate_stars(mean=2.0, width=0.2),
    ] == [None] * 3


def test_a_campaign_file_gives_each_source_its_masses_and_errors(tmp_path, rng):
    (tmp_path / "campaign.yaml").write_text("""sources:
  - {kind: radius, count: 2, masses: {low: 1.7, high: 1.9}, mass_error: 0.01, radius_error: 2%}
  - {kind: radius, count: 1, masses: {mean: 1.1, width: 0.04}, mass_error: 0.03,
     radius_error: {low: 0.5, high: 1}}""")
    campaign = read_settings(tmp_path / "campaign.yaml", nsray.Campaign)
    assert nsray.Campaign(**campaign.model_dump(mode="json")) == campaign
    table = campaign.observe(InjectedCurves.from_indices(FLAT, CURVE_INDICES), rng)["radius"]
    light, heavy = table[:, 0].T, table[:, 1:].reshape(-1, 5).T
    assert stats.kstest(light[0], stats.norm(1.1, 0.05).cdf).pvalue > 0.01
    assert stats.kstest(light[3], stats.uniform(0.5, 0.5).cdf).pvalue > 0.01
    assert stats.kstest((light[1] - 12) / light[3], stats.norm.cdf).pvalue > 0.01
    assert np.allclose(heavy[2:].T, [0.01, 0.24, 0])
    assert (heavy[0].mean(), heavy[1].std()) == pytest.approx((1.8, 0.24), abs=0.003)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "radios"}, "expected tags: 'radius'"),
        ({"mass_error": -1}, "mass_error: an error is a number from 0 up"),
        ({"radius_error": None}, "give both"),
        ({"masses": {"low": 2, "high": 1}}, "masses: high cannot be below low"),
        ({"masses": {"mean": 1.4}}, "masses.width: Field required"),
        ({"instrument": "table1"}, "its own errors"),
        ({"instrument": "mixed", "radius_error": "2%"}, "one number"),
        ({"count": 10**9}, "the limit is 100,000"),
    ],
)
def test_invalid_source_raises_input_error(change, message):
    with pytest.raises(nsray.InputError, match=message):
        nsray.Campaign(sources=[EXACT | {"count": 3} | change])


def test_noise_has_the_stated_correlation(rng):
    source = {"masses": {"mean": 1.4, "width": 0}, "mass_error": 0.3, "radius_error": 1}
    table = observe_radii(
        InjectedCurves.from_indices(FLAT, CURVE_INDICES), rng, count=5, instrument="mixed", **source
    )
    stars = table[(table[..., 2:4] > 0.01).all(axis=-1) & (table[..., 4] > 0.7)]
    residuals = (stars[:, :2] - [1.4, 12]) / stars[:, 2:4]
    mean = stars[:, 4].mean()
    assert np.cov(residuals.T) == pytest.approx(np.array([[1, mean], [mean, 1]]), abs=0.06)


@given(st.floats(0, 1), st.floats(0, 5), st.integers(1, 40))
def test_mixed_errors_attain_but_never_exceed_bounds(mass_bound, radius_bound, stars):
    errors = draw_mixed_errors((500, stars), (mass_bound, radius_bound), np.random.default_rng(0))
    assert errors[..., :2].min() >= 0
    assert errors[..., :2].max(axis=(0, 1)) == pytest.approx([mass_bound, radius_bound])
    assert abs(errors[..., 2]).max() < 1


@pytest.mark.parametrize("mass", [0.5, 0.8, 1.0, 1.44, 1.98, 2.17, 3.0])
def test_catalogue_errors_follow_the_papers_rule(mass, rng):
    sources = nsray.read_stars("table1")
    distance = np.maximum(abs(sources.mass - mass) - sources.mass_error, 0)
    candidates = sources[distance == distance.min()]
    drawn = draw_table1_errors(np.full((5000, 1), mass), rng)[:, 0, :2]
    assert set(map(tuple, drawn)) == set(
        zip(candidates.mass_error, candidates.radius_error, strict=True)
    )
    assert drawn[:, 1].mean() == pytest.approx(candidates.radius_error.mean(), rel=0.03)


def test_catalogue_masses_end_at_max_observed_mass(rng):
    heavy = build_curve([[0.45, 3.5]], [[13, 13]])
    exact = {"kind": "uniform", "mass_error": 0, "radius_error": 0}
    settings = MockSettings(ensemble="", stars=15, sets=1, noise=exact, catalogue_share=0.5)
    table, from_catalogue = settings.draw(heavy, CURVE_INDICES, rng)
    assert from_catalogue.mean() == pytest.approx(0.5, abs=0.02)
    assert table[from_catalogue, :, 0].max() <= 2.15001 < 3.4 < table[~from_catalogue, :, 0].max()
    assert table[from_catalogue, :, 0].mean() == pytest.approx(1.5, abs=0.05)


def test_masses_alone_do_not_reveal_a_shifted_curve(rng):
    population = training_populations.TrainingPopulation(
        [FLAT], (3, 100), (0.6, 3.5), distort=False
    )
    table, labels = population.draw_labelled_sets(FLAT, 20_000, 8, rng)
    has_gap = labels >= training_populations.CURVE_CLASSES.index("shifted")
    max_mass_spacing = np.diff(table[..., 0]).max(axis=1)
    assert np.isfinite(table).all()
    assert stats.ks_2samp(max_mass_spacing[has_gap], max_mass_spacing[~has_gap]).pvalue > 0.01


def test_distortion_stretches_entire_curve_and_preserves_ensemble_weights(rng):
    def build_step_curve(radius):
        """Drops by 100 km halfway from 0.8 M☉ to its end."""
        masses = np.array([[0.45, 1.9, 1.9001, 3.0]])
        return build_curve(masses, radius + np.array([[100, 100, 0, 0]]))

    population = training_populations.TrainingPopulation(
        [build_step_curve(0), build_step_curve(1000)], (3, 100), (0, 0), True, (3, 1)
    )
    truths = population.draw_curves(4000, rng)
    mass = np.linspace(truths.min_mass[:, 0], truths.max_mass[:, 0], 201).T
    radius = truths.interpolate("radius", mass, 0 * mass)
    assert (radius[:, 0] > 500).mean() == pytest.approx(1 / 4, abs=0.02)
    assert (mass[:, -1] < 2.81).mean() == pytest.approx(0.6, abs=0.02)
    assert (np.diff(radius).argmin(axis=1) == 100).all()


@pytest.mark.parametrize(
    ("mass_model", "mass_prior"),
    [({"mean": 1.5, "width": 0.1},) * 2, ({"low": 1.0}, "up_to_max_mass")],
)
def test_sampled_masses_follow_the_evaluated_mass_prior(mass_model, mass_prior, rng):
    source = EXACT | {"count": 1, "masses": mass_model}
    mass = observe_radii(InjectedCurves.from_indices(FLAT, CURVE_INDICES), rng, **source)[:, 0, 0]
    priors = MassPopulations(radius=mass_prior)
    segments = CurveSegments.from_curves(FLAT, 1.0, priors.step)
    pieces = priors.weight_segments(segments, np.empty((1, 0)))["radius"].pieces
    edges = np.append(1.0, pieces[MASS] + pieces[MASS_RISE])
    cdf = np.append(0.0, np.cumsum(pieces[DENSITY] * pieces[MASS_RISE]))
    assert cdf[-1] == pytest.approx(1, abs=1e-4)
    assert stats.kstest(mass, lambda x: np.interp(x, edges, cdf)).pvalue > 0.01
