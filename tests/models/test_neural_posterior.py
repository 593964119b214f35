"""The shipped neural posterior, against `infer` and against truths that are drawn here."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import spearmanr

import nsray
from nsray import InputError
from nsray.models.posterior.gaussian_fit import fit_gaussian
from nsray.models.registry import SHIPPED_DIRECTORY
from nsray.observations.measured.summaries import RADIUS, GaussianSummary, GriddedDensity
from nsray.reports.posterior_tables import build_result_table

CASES = Path(__file__).parents[1] / "cases"
NAMES = "radius_1_4", "radius_2_0", "tidal_deformability_1_4", "max_mass"


@pytest.fixture(scope="module")
def model():
    return nsray.load_model("posterior")


@pytest.fixture(scope="module")
def reference_results(model):
    observations = nsray.read_observations("data-2025")
    return model.score(observations), nsray.infer(observations, seed=0)


def simulate_stars(name, count, error, seed=0):
    rng, curve = np.random.default_rng(seed), nsray.solve(nsray.read_eos(name))
    mass = rng.uniform(1.1, 2.0, count)
    radius = [curve.stars_at(value)[0].radius for value in mass]
    return nsray.Stars(rng.normal(mass, 0.05), rng.normal(radius, error), 0.05, error)


def build_bimodal_samples():
    rng = np.random.default_rng(0)
    radius = rng.normal(np.repeat([11.0, 13.0], 1000), 0.2)
    return nsray.MassRadiusSamples(rng.normal(1.4, 0.05, 2000), radius)


def test_shipped_posterior_size_below_2_mb():
    assert sum(file.stat().st_size for file in (SHIPPED_DIRECTORY / "posterior").iterdir()) < 2e6


def test_reference_data_intervals_and_probabilities_match_infer(reference_results):
    result, exact = reference_results
    assert result.radius_1_4[:2] == pytest.approx(exact.radius_1_4[:2], abs=0.1)
    # No Gaussian has the shoulder of GW170817's likelihood at large Λ̃.
    assert result.radius_1_4.high == pytest.approx(exact.radius_1_4.high, abs=0.2)
    assert result.max_mass.median == pytest.approx(exact.max_mass.median, abs=0.04)
    assert result.tidal_deformability_1_4 == pytest.approx(
        exact.draws.tidal_deformability_at(1.4), rel=0.1
    )
    for name in ("smooth", "kinked", "twins"):
        assert result.probability(name) == pytest.approx(exact.probability(name), abs=0.07)
    assert result.log_bayes_factor_twins == pytest.approx(exact.log_bayes_factor_twins, abs=0.6)


@pytest.mark.parametrize("prior", [False, True])
@pytest.mark.parametrize("quantity", ["radius", "pressure_at_density", "sound_speed_squared"])
def test_bands_match_infer(reference_results, quantity, prior):
    band, exact = (result.band(quantity, prior=prior) for result in reference_results)
    low, median, high = (
        np.interp(band.x, exact.x, getattr(exact, k)) for k in ("low", "median", "high")
    )
    shifts = np.array([band.low - low, band.median - median, band.high - high]) / (high - low)
    assert np.nanmean(abs(shifts)) < 0.06 and np.nanmax(abs(shifts[1])) < 0.15


def test_draws_match_intervals_and_copula(model):
    result = model.score([nsray.read_stars("nicer"), nsray.PulsarMass(1.94, 0.02)])
    draws = result.draw(20_000, seed=1)
    for name in NAMES:
        actual = np.nanquantile(draws[name], [0.5, 0.05, 0.95])
        assert actual == pytest.approx(getattr(result, name), rel=2e-3)
    assert (np.isnan(draws["radius_2_0"]) == (draws["max_mass"] < 2)).all()
    # Spearman's coefficient of a Gaussian copula, to three standard errors
    expected = (
        6
        / np.pi
        * np.arcsin((result.correlation_cholesky @ result.correlation_cholesky.T)[0, -1] / 2)
    )
    rank_correlation = spearmanr(draws["radius_1_4"], draws["max_mass"]).statistic
    assert rank_correlation == pytest.approx(expected, abs=0.02)
    assert np.corrcoef(draws["radius_1_4"], draws["tidal_deformability_1_4"])[0, 1] > 0.85


@pytest.mark.parametrize(
    ("get_stars", "documented_bias"),
    [
        (lambda: nsray.MassRadius(1.4, 12, 0.1, 1.5), -0.04),
        (lambda: nsray.read_stars("nicer"), -0.14),
    ],
    ids=["one-star", "nicer"],
)
def test_the_correlation_differs_from_infers_as_documented(model, get_stars, documented_bias):
    observations = [get_stars(), nsray.PulsarMass(1.94, 0.02)]
    draws = model.score(observations).draw(20_000, seed=1)
    exact = nsray.infer(observations, seed=0).draws
    columns = [exact.evaluate(lambda c: c.radius_at(1.4)), exact.evaluate(lambda c: c.max_mass)]
    covariance = np.cov(columns, aweights=exact.weights)
    expected = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    correlation = np.corrcoef(draws["radius_1_4"], draws["max_mass"])[0, 1]
    # Three standard errors of a correlation from infer's 2,500 effective draws
    assert correlation - expected == pytest.approx(documented_bias, abs=0.06)


def test_credible_intervals_have_90_percent_coverage(model):
    rng, parts = np.random.default_rng(0), []
    smooth = nsray.solve(nsray.AgnosticPrior().sample(1500, seed=1))
    hybrids = nsray.solve(
        nsray.Transition().build_prior(nsray.AgnosticPrior()).sample(20_000, seed=2)
    )
    twins = hybrids.has_twins()
    for curves in (smooth, hybrids[~twins][:1500], hybrids[twins][:3000]):
        table, curve_indices = curves.sample_branches(), np.arange(len(curves))
        mass = np.column_stack([rng.uniform(1.0, 1.9, (len(curves), 6)), np.full(len(curves), 1.4)])
        radius = table.interpolate_column("radius", curve_indices, mass, rng.random(mass.shape))
        parts.append(np.column_stack([mass[:, :6], radius, curves.max_mass]))
    rows = np.vstack(parts)
    rows = rows[np.isfinite(rows).all(axis=1)]
    results = model.score(
        nsray.Stars(rng.normal(rows[:, :6], 0.04), rng.normal(rows[:, 6:12], 0.3), 0.04, 0.3)
    )
    for interval, truth in ((results.radius_1_4, rows[:, 12]), (results.max_mass, rows[:, 13])):
        assert 0.87 < np.mean((interval.low < truth) & (truth < interval.high)) < 0.93


def test_twins_and_stiff_eos_are_recovered(model):
    assert model.score(nsray.read_stars(CASES / "twins_SKI5.csv")).probability("twins") > 0.95
    stiff = model.score(nsray.read_stars(CASES / "stiff_NL3.csv"))
    assert stiff.probability("twins") < 0.1 and stiff.radius_1_4.median == pytest.approx(
        14.6, abs=0.15
    )
    assert model.score(nsray.read_observations(CASES / "light_stars.csv")).max_mass.low > 1.95


def test_result_is_independent_of_input_order_and_type(model):
    stars = simulate_stars("FSU2R", 8, 0.3)
    observations = [nsray.MassRadius(*row) for row in stars.equivalent_radii.tolist()]
    expected = model.score(stars).summary()
    assert model.score(stars[::-1]).summary() == model.score(observations).summary() == expected
    batch = model.score(nsray.Stars(np.tile(stars.mass, (3, 1)), stars.radius, 0.05, 0.3))
    assert batch.radius_1_4.median == pytest.approx(expected["radius_1_4"]["median"], abs=1e-3)
    assert len(json.loads(json.dumps(batch.as_json(), allow_nan=False))["max_mass"]) == 3
    merger = {"chirp_mass": 1.2, "lambda_tilde": 500, "lambda_tilde_error": 40}
    redshifted = nsray.Stars.from_rows([merger | {"chirp_mass": 1.32, "redshift": 0.1}])
    assert model.score(redshifted).radius_1_4 == pytest.approx(
        model.score(nsray.MeasuredMerger(**merger)).radius_1_4, abs=1e-3
    )


def test_asymmetric_errors_shift_posterior(model):
    sides = {"radius_error_low": 0.2, "radius_error_high": 0.5}
    stars = nsray.Stars([1.4], [12.0], 0.05, **sides)
    assert model.score(stars).radius_1_4.median == pytest.approx(
        nsray.infer(stars, settings=nsray.Inference(effective_samples=500)).radius_1_4.median,
        abs=0.1,
    )
    assert (
        model.score(stars).radius_1_4.median
        > model.score(nsray.Stars([1.4], [12.0], 0.05, 0.35)).radius_1_4.median + 0.1
    )


@pytest.mark.parametrize("window", [(11.0, 0.4), (13.0, 1.5)])
def test_gaussian_fit_recovers_gaussian_in_any_window(window):
    mass, radius = np.linspace(0.9, 1.9, 120), np.linspace(8, 16, 120)
    x, y = (mass[:, None] - 1.4) / 0.08, (radius - 12) / 0.7
    density = np.exp(-(x**2 - 1.2 * x * y + y**2) / (2 * 0.64))
    row, misfit = fit_gaussian(
        GriddedDensity(GaussianSummary(RADIUS, 1.4, 0.08), mass, radius, density), *window
    )
    assert row[:6] == pytest.approx((RADIUS, 1.4, 0.08, 12, 0.7, 0.6), abs=2e-3) and misfit < 1e-3


@pytest.mark.parametrize(
    ("get_observations", "message"),
    [
        (lambda: simulate_stars("FSU2R", 101, 0.3), "1 to 100 observations"),
        (lambda: simulate_stars("FSU2R", 10, 0.01), "errors under 0.03 km"),
        (lambda: nsray.Stars([1.4], [12.0], 0.05, 5.0), "Star 1 has a radius_error of 5 km"),
        (lambda: nsray.Stars([1.4, 1.5], [17.0, 17.0], 0.05, 0.1), "larger than"),
        (lambda: nsray.Stars([2.4], [8.0], 0.02, 0.1), "more compact than"),
        (lambda: nsray.MaxMass(high=2.2), "but not"),
        (
            lambda: nsray.MeasuredStar(1.4, moment_of_inertia=1.4, moment_of_inertia_error=0.1),
            "but not",
        ),
        (lambda: nsray.MeasuredMerger(1.2, 400, 1), "lambda_tilde_error of 1"),
        (lambda: nsray.MeasuredMerger(1.2, -300, 20), "further below zero"),
        (build_bimodal_samples, "too far from a Gaussian"),
    ],
)
def test_out_of_domain_error_recommends_infer(model, get_observations, message):
    with pytest.raises(InputError, match=f"{message}.*nsray infer"):
        model.score(get_observations())


def test_inconsistent_stars_are_rejected(model):
    mass, radius = np.linspace(1.1, 2.0, 15), np.resize([10.5, 14.0], 15)
    with pytest.raises(nsray.NoFit, match="contradict each other"):
        model.score(nsray.Stars(mass, radius, 0.02, 0.1))
    batch = model.score(nsray.Stars([mass, mass], [radius, np.full(15, 12.0)], 0.02, 0.1))
    assert np.isnan(batch.radius_1_4.median).tolist() == [True, False]
    assert batch.as_json()["radius_1_4"][0] is None and "contradict" in batch.refusal[0]
    with pytest.raises(InputError, match="listed twice"):
        model.score(
            [nsray.PulsarMass(2.08, 0.07, "J0740"), nsray.PulsarMass(2, 0.1, "PSR J0740+6620")]
        )


def test_tables_and_figures_label_approximation(reference_results):
    result, axes = reference_results[0], Figure().subplots()
    header, rows = build_result_table(result.summary())
    assert "Approximation" in header and rows[0][1].startswith(f"{result.radius_1_4.median:.2f}")
    numbers = nsray.draw_mass_radius(axes, result)
    drawn = numbers["radius"][numbers["series"] == "Approximation"]
    assert drawn == pytest.approx(result.band("radius").median)
    assert "approximation" in result.format_table().note


def test_forecast_uses_sampler_sets_and_reports_difference(model):
    source = {"kind": "radius", "count": 4, "masses": {"low": 1.2, "high": 1.9}}
    campaign = nsray.Campaign(sources=[source | {"mass_error": 0.05, "radius_error": 0.5}])

    def run_forecast(repeats, **options):
        plan = nsray.Forecast(campaign, "FSU2R", **options)
        return plan.run(repeats, workers=lambda trial, indices: map(trial, indices))

    approximate, exact = run_forecast(90, model=model, checks=1), run_forecast(1)
    network_row, sampler_row = approximate["rows"][0]["radius_1_4"], exact["rows"][0]["radius_1_4"]
    assert approximate["repeats"] == 90 and abs(network_row["median"] - sampler_row["median"]) < 0.1
    assert approximate["approximation"]["radius_1_4_shifts"] == [
        network_row["median"] - sampler_row["median"]
    ]
    with pytest.raises(InputError, match="not trained for this setting of prior"):
        run_forecast(1, model=model, settings=nsray.Inference(prior="metamodel"))


@pytest.mark.parametrize("radius", [3.0, 18.0, 25.0, 60.0])
def test_one_radius_outside_the_training_range_is_rejected(radius):
    """The robust baseline fit discounts one outlier, so its statistics do not detect it."""
    masses, radii = np.linspace(1.1, 1.9, 15), np.full(15, 12.2)
    radii[7] = radius
    with pytest.raises(nsray.InputError, match=f"Star 8 has a radius of {radius:g} km"):
        nsray.load_model("posterior").score(nsray.Stars(masses, radii, 0.05, 0.1))
