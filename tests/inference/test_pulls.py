"""Pulls checked against independent leave-one-out runs, and calibration of the tension test."""

import numpy as np
import pytest
from scipy.stats import kstest

import nsray

SMOOTH = nsray.Inference(hypothesis="smooth", effective_samples=1500)
NODES_SETTINGS = nsray.Inference(hypothesis="smooth", prior="nodes", effective_samples=600)


def simulate_stars(seed, count, radius_error=0.3):
    rng = np.random.default_rng(seed)
    curves = nsray.solve(nsray.AgnosticPrior().sample(40, seed))
    curve = curves[int(np.argmax((curves.max_mass > 2.05) & (curves.branch_count == 1)))]
    mass = rng.uniform(1.1, 2.0, count)
    radius = [curve.stars_at(value)[0].radius for value in mass]
    return rng.normal(mass, 0.05), rng.normal(radius, radius_error)


def compute_shifts(posterior, reduced):
    return [
        getattr(posterior, key).median - getattr(reduced, key).median
        for key in ("radius_1_4", "max_mass")
    ]


def test_pulls_match_independent_runs():
    """A hard bound leaves all weights equal, so the effective sample size cannot detect it."""
    stars = [
        nsray.MassRadius(1.4, 12.0, 0.05, 0.3, name="sharp"),
        nsray.MassRadius(1.3, 13.5, 0.1, 1.5, name="broad"),
        nsray.PulsarMass(2.2, 0.002, name="heavy"),
    ]
    settings = nsray.Inference(**dict(SMOOTH) | {"evidence": {"max_mass": {"high": 2.35}}})
    posterior = nsray.infer(stars, 0, settings)
    pulls = nsray.pulls(posterior)
    assert [pull.method for pull in pulls] == ["sampled", "reweighted", "sampled", "sampled"]
    for pull, observation in zip(pulls, posterior.observations, strict=True):
        reduced = nsray.infer(
            [other for other in posterior.observations if other is not observation], 1, SMOOTH
        )
        radius, mass = compute_shifts(posterior, reduced)
        assert pull.radius_1_4 == pytest.approx(radius, abs=0.1)
        assert pull.max_mass == pytest.approx(mass, abs=0.035)
        assert np.isnan(pull.log_bayes_factor_twins) and not pull.tension
    assert pulls[2].max_mass > 0.1 and pulls[3].max_mass < -0.08

    unbounded = nsray.without(posterior, posterior.observations[-1])
    assert unbounded.max_mass.high > 2.5 and unbounded.observations == stars
    reduced = nsray.without(posterior, "broad")
    assert compute_shifts(posterior, reduced) == pytest.approx(pulls[1][1:3])
    with pytest.raises(nsray.InputError, match="leaves no observation"):
        nsray.without(posterior, posterior.observations)


def test_only_the_outlier_is_flagged():
    mass, radius = simulate_stars(0, 12)
    radius[5] += 1.35
    pulls = nsray.pulls(nsray.infer(nsray.Stars(mass, radius, 0.05, 0.3), 0, SMOOTH))
    assert [pull.name for pull in pulls if pull.tension] == ["Star 6"]
    assert pulls[5].radius_1_4 > 0


def test_precise_star_is_not_in_tension_with_imprecise_stars():
    """Few leave-one-out draws match a precise star, which must not count as tension."""
    stars = [*nsray.read_observations("nicer"), nsray.MassRadius(1.4, 11.8, 0.005, 0.02)]
    assert nsray.pulls(nsray.infer(stars, 0, SMOOTH))[-1].p_value > 0.3


def test_moment_of_inertia_p_value_is_two_sided():
    imprecise = [nsray.MassRadius(1.4, 12, 0.05, 0.7), nsray.PulsarMass(2.0, 0.04)]
    draws = nsray.infer(imprecise, 0, NODES_SETTINGS).draws
    low = draws.compute_interval(
        lambda curves: curves.value_at("moment_of_inertia", 1.338), 0.6
    ).low
    star = nsray.MeasuredStar(1.338, moment_of_inertia=low, moment_of_inertia_error=0.003)
    pull = nsray.pulls(nsray.infer([*imprecise, star], 0, NODES_SETTINGS))[-1]
    assert pull.p_value == pytest.approx(0.4, abs=0.15)


def test_pull_includes_the_population_correction():
    """The population correction relaxes its bound on M_max, and must be removed with it."""
    rng = np.random.default_rng(0)
    masses = np.sort(rng.normal(rng.uniform(1.7, 2.05, 40), 0.05))
    stars = [nsray.MaxMass(value=2.0, error=0.15), *(nsray.PulsarMass(m, 0.05) for m in masses)]
    posterior, reduced = (nsray.infer(data, 0, NODES_SETTINGS) for data in (stars, stars[:-1]))
    shift = compute_shifts(posterior, reduced)[1]
    assert nsray.pulls(posterior)[-1].max_mass == pytest.approx(shift, abs=0.02)


@pytest.mark.slow
def test_p_values_are_uniform_on_consistent_data():
    pulls = []
    for seed, count in enumerate([100, 100, 30, 30, *[5] * 8]):
        stars = nsray.Stars(*simulate_stars(seed, count), 0.05, 0.3)
        pulls += nsray.pulls(nsray.infer(stars, seed, SMOOTH))
    assert kstest([pull.p_value for pull in pulls], "uniform").pvalue > 0.01
    assert sum(pull.tension for pull in pulls) <= 1
