import numpy as np
import pytest
from pytest import approx
from scipy.special import ndtr
from scipy.stats import norm

from nsray import (
    AgnosticPrior,
    Campaign,
    Inference,
    InputError,
    PerturbativeQCD,
    PulsarMass,
    SoundSpeedPrior,
    Stars,
    Transition,
    describe_method,
    infer,
    read_eos,
    read_observations,
    solve,
)
from nsray.config import read_settings
from nsray.inference.goodness_of_fit import NoFit
from nsray.inference.posterior_sampling import NotConverged
from nsray.inference.sampling.bayes_factors import LogEstimate
from nsray.io.observation_reader import read_observation
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.likelihood.population_correction import PopulationCorrection

QUICK = Inference(effective_samples=300)
SMOOTH = Inference(effective_samples=1000, hypothesis="smooth")
STARS = Stars(mass=[1.3, 1.6, 2.0], radius=[12.6, 11.9, 11.6], mass_error=0.08, radius_error=0.5)
LEVELS = {"q": (0.5, 0.05, 0.95), "method": "inverted_cdf"}


def simulate_stars(eos, count, radius_error):
    source = {"kind": "radius", "count": count, "mass_error": 0.05, "radius_error": radius_error}
    return Campaign(sources=[source]).stars(solve(eos), np.random.default_rng(0))


def compute_reference_likelihoods(curves, mass_density=lambda mass: 1.0):
    """Compute each curve's likelihood of STARS by direct summation over masses."""
    sums = np.zeros((3, len(curves)))
    for mass in np.arange(0.92, 2.4, 0.04):
        stars = curves.stars_at(mass)
        weight = 0.04 * mass_density(mass) / np.bincount(stars.curve)[stars.curve]
        for i in range(3):
            density = norm.pdf(mass, STARS.mass[i], 0.08) * norm.pdf(
                stars.radius, STARS.radius[i], 0.5
            )
            np.add.at(sums[i], stars.curve, density * weight)
    return sums.prod(axis=0)


@pytest.fixture(scope="module")
def members():
    """Prior draws of each hypothesis, classified independently of the sampler."""
    smooth = solve(AgnosticPrior().sample(12_000, seed=2), 1e-3)
    hybrid = solve(Transition().build_prior(AgnosticPrior()).sample(80_000, seed=2), 1e-3)
    twins = []
    for curves in (smooth, hybrid):
        ends = curves.sample_branches(3)
        followed = np.append(np.diff(ends.curve) == 0, False) & (ends.mass[:, -1] > 1)
        twins.append(np.isin(np.arange(len(curves)), ends.curve[followed]))
    densest = hybrid.densest_centres.energy_density
    has_transition = densest >= 0.9999 * hybrid.ensemble.parameters["transition_density"]
    kinked = hybrid[has_transition & ~twins[1] & np.isfinite(hybrid.max_mass)]
    return {
        "smooth": smooth[~twins[0] & np.isfinite(smooth.max_mass)],
        "kinked": kinked[:20_000],
        "twins": hybrid[has_transition & twins[1] & np.isfinite(hybrid.max_mass)],
    }


def test_posterior_evidences_and_odds_against_brute_force(members):
    posterior, evidences = infer(STARS, seed=1, settings=Inference(effective_samples=4000)), {}
    for name, curves in members.items():
        weights, outcome = compute_reference_likelihoods(curves), posterior.hypotheses[name]
        evidences[name] = weights.mean()
        assert outcome.log_evidence == approx(np.log(weights.mean()), abs=0.15)
        stars = curves.stars_at(1.4)
        star_weights = weights[stars.curve] / np.bincount(stars.curve)[stars.curve]
        radius = np.quantile(stars.radius, weights=star_weights, **LEVELS)
        assert outcome.draws.radius_at(1.4) == approx(radius, abs=0.12)
        max_mass = np.quantile(curves.max_mass, weights=weights, **LEVELS)
        assert outcome.draws.compute_interval(lambda c: c.max_mass) == approx(max_mass, abs=0.05)
    smooth, kinked, twins = evidences.values()
    assert posterior.log_bayes_factor_twins == approx(
        np.log(2 * twins / (smooth + kinked)), abs=0.15
    )
    assert posterior.log_bayes_factor_transition == approx(
        np.log((kinked + twins) / 2 / smooth), abs=0.15
    )
    assert posterior.probability("twins") == approx(
        twins / (twins + (smooth + kinked) / 2), abs=0.03
    )
    assert posterior.effective_samples > 4000 and posterior.log_bayes_factor_error < 0.1


def test_populations_of_masses_against_brute_force(members):
    def compute_log_evidence(population):
        settings = Inference(hypothesis="smooth", masses={"radius": population}, min_mass=0.9)
        return infer(STARS, settings=settings).log_evidence

    curves = members["smooth"]
    curves, valid_fraction = curves[curves.max_mass > 0.9], np.mean(curves.max_mass > 0.9)
    expected = valid_fraction * np.mean(
        compute_reference_likelihoods(curves) / (curves.max_mass - 0.9) ** 3
    )
    assert compute_log_evidence("up_to_max_mass") == approx(np.log(expected), abs=0.12)
    # The evidence with a fitted mean is the average over fixed means.
    fixed = [
        valid_fraction * compute_reference_likelihoods(curves[:6000], norm(mean, 0.25).pdf).mean()
        for mean in (1.2, 1.4, 1.6, 1.8)
    ]
    assert compute_log_evidence({"mean": 1.4, "width": 0.25}) == approx(np.log(fixed[1]), abs=0.15)
    assert compute_log_evidence({"mean": (1.1, 1.9), "width": 0.25}) == approx(
        np.log(np.mean(fixed)), abs=0.15
    )


def test_pulsar_mass_is_only_a_lower_bound_on_max_mass(members):
    max_mass = members["smooth"].max_mass
    expected = np.quantile(max_mass, weights=ndtr((max_mass - 2.08) / 0.07), **LEVELS)
    light = [PulsarMass(1.1 + 0.01 * k, 0.02, f"light {k}") for k in range(40)]
    for observations in ([], light):
        posterior = infer([PulsarMass(2.08, 0.07), *observations], settings=SMOOTH)
        assert posterior.max_mass == approx(expected, abs=0.05)


@pytest.mark.parametrize(("count", "error"), [(30, 0.05), (1000, 0.1)])
def test_many_noisy_masses_do_not_bias_max_mass(count, error):
    """Without the correction, 1000 stars would lower ln L at the true 2 M☉ by about 95."""
    rng, limits = np.random.default_rng(0), np.linspace(1.7, 2.6, 91)
    mass = rng.normal(rng.uniform(1, 2, count), error)
    flat = norm.logcdf(limits[:, None], mass, error).sum(axis=1)
    logs = flat + PopulationCorrection.from_measured_masses(
        [[(value, error) for value in mass]]
    ).interpolate(limits)
    assert logs[10] < -8 and logs[30] > -4 and logs.max() < 1e-3 and logs[-1] > -0.01


def test_method_text_mentions_an_active_population_correction():
    many_stars = Stars(np.linspace(1.8, 2.1, 30), 12, 0.1, 2)
    texts = [describe_method(infer(stars, settings=SMOOTH)).text for stars in (many_stars, STARS)]
    assert ["Dirichlet" in text for text in texts] == [True, False]


def test_population_correction_is_negligible_for_few_heavy_pulsars():
    heavy, light = [(2.08, 0.07), (2.01, 0.04), (1.91, 0.016)], [(1.3, 0.02)] * 50
    assert (
        PopulationCorrection.from_measured_masses([heavy + light])
        .interpolate(np.linspace(2, 3, 50))
        .max()
        < 0.1
    )


def test_mass_prior_covers_a_subsolar_star(members):
    """The star resembles HESS J1731−347; 89% of its mass distribution is below 1 M☉."""
    curves, masses = members["smooth"][:5000], np.arange(0.22, 1.6, 0.04)
    radii = np.array([curves.radius_at(mass) for mass in masses])
    expected = 0.04 * np.nansum(norm.pdf(masses, 0.77, 0.19) * norm.pdf(radii.T, 10.4, 0.8), axis=1)
    posterior = infer(Stars([0.77], 10.4, 0.19, 0.8), settings=SMOOTH)
    assert posterior.log_evidence == approx(np.log(expected.mean()), abs=0.1)


@pytest.mark.slow
def test_evidences_against_nautilus():
    from benchmarks.inference import compute_peer_evidence

    observations = read_observations("nicer")
    posterior = infer(observations)
    for name in ("smooth", "twins"):
        reference = compute_peer_evidence("nautilus", name, observations, 1000)
        assert posterior.hypotheses[name].log_evidence == approx(reference, abs=0.2)


def test_result_is_independent_of_thread_count_and_star_order():
    first = infer(STARS, 3, QUICK, threads=1)
    permuted, other = infer(STARS[[2, 0, 1]], 3, QUICK, threads=3), infer(STARS, 4, QUICK)
    assert permuted.radius_1_4 == approx(first.radius_1_4, rel=1e-6)
    assert permuted.log_evidence == approx(first.log_evidence, abs=1e-6)
    assert other.log_evidence != first.log_evidence == approx(other.log_evidence, abs=0.2)


def test_posterior_with_40_parameters_matches_12():
    """The further modes have almost no amplitude, and the grid is twice as fine."""
    stars = simulate_stars(read_eos("FSU2R"), 10, 0.2)
    fine = SMOOTH.model_copy(update={"prior": AgnosticPrior(modes=38, nodes=36)})
    low_dimensional, high_dimensional = infer(stars, settings=SMOOTH), infer(stars, settings=fine)
    assert high_dimensional.radius_1_4 == approx(low_dimensional.radius_1_4, abs=0.03)
    assert high_dimensional.log_evidence == approx(low_dimensional.log_evidence, abs=0.2)


def test_insufficient_budget_raises_not_converged():
    settings = Inference(max_evaluations=10_000, hypothesis="kinked")
    with pytest.raises(NotConverged, match="max_evaluations"):
        infer(simulate_stars(read_eos("FSU2R"), 40, 0.05), settings=settings)


def test_no_fit_distinguishes_outliers_from_a_narrow_prior():
    masses = np.linspace(1.1, 2, 15)
    with pytest.raises(NoFit, match=r"prior reaches.*do not contradict"):
        infer(Stars(masses, 25, 0.05, 0.2), settings=QUICK)
    with pytest.raises(NoFit, match=r"contradict each other\..*Star 8 is the furthest"):
        infer(Stars(masses, 12.5 - 2.5 * (np.arange(15) == 7), 0.02, 0.1), settings=SMOOTH)


def test_few_samples_give_a_bound_and_never_an_error_bar():
    precise, undersampled = (
        LogEstimate.from_log_evidence(0, 0.02, 2000, 0),
        LogEstimate.from_log_evidence(-9, 0.9, 1.2, 0),
    )
    odds = undersampled.subtract(precise)
    assert (odds.bound, odds.reported_value) == ("upper", -4)
    assert odds.format_verdict("a", "b") == "These data strongly favour b over a."
    assert (
        precise.subtract(undersampled).bound,
        precise.subtract(undersampled).reported_value,
    ) == (
        "lower",
        4,
    )
    assert "do not decide" in LogEstimate.from_log_evidence(-4, 0.5, 3, 0).subtract(
        precise
    ).format_verdict("a", "b")
    mixed = LogEstimate.average([precise, undersampled], [1, 1])
    assert mixed.bound is None and mixed.reported_value == approx(np.log(0.5), abs=1e-3)


@pytest.mark.slow
def test_public_data_posterior_is_independent_of_grid_and_seed(public_data):
    kinds = ("nicer", "gw170817")
    observations = [
        read_observation(path)
        for kind in kinds
        for path in sorted(public_data.glob(f"obs/{kind}/*"))
    ]
    assert len(observations) > 1
    first = infer(observations)
    assert first.effective_samples > 2000 and first.log_bayes_factor_error < 0.1
    for other in (
        infer(observations, 1),
        infer(observations, 2, Inference(prior=AgnosticPrior(nodes=36))),
    ):
        assert other.radius_1_4.median == approx(first.radius_1_4.median, abs=0.05)
        assert other.log_bayes_factor_twins == approx(first.log_bayes_factor_twins, abs=0.3)
    # ln B for another min_transition_mass: reweighting must agree with a new run.
    resampled = infer(
        observations, settings=Inference(min_transition_mass=0.5)
    ).log_bayes_factor_twins
    reported = first.verdict.partition("ln B would be ")[2].partition(" from 0.5 M☉")[0]
    assert float(reported) == approx(resampled, abs=0.3)


def test_pqcd_and_another_prior_against_brute_force(members):
    pulsar, curves = [PulsarMass(2.08, 0.07)], members["smooth"]
    weights = ndtr((curves.max_mass - 2.08) / 0.07)
    allowed = weights * np.exp(PerturbativeQCD().compare(CurveSegments.from_curves(curves, 1.0))[0])
    baseline = infer(pulsar, settings=SMOOTH)
    assert baseline.summary()["log_bayes_factor_twins"] is None and list(baseline.outcomes) == [
        "smooth"
    ]
    with_pqcd = infer(pulsar, settings=SMOOTH.model_copy(update={"pqcd": True}))
    cost = np.log(allowed.sum() / weights.sum())
    assert with_pqcd.log_evidence - baseline.log_evidence == approx(cost, abs=0.04)
    soft = SoundSpeedPrior(reading="nodes", cs2_range=(0.01, 0.4))
    softer = infer(pulsar, settings=SMOOTH.model_copy(update={"prior": soft}))
    curves = solve(soft.sample(12_000), 1e-3)
    curves = curves[np.isfinite(curves.max_mass) & ~curves.has_twins()]
    weights = ndtr((curves.max_mass - 2.08) / 0.07)
    expected = np.quantile(curves.ensemble.sound_speed_squared_at(500), weights=weights, **LEVELS)
    assert softer.draws.band("sound_speed_squared", [500])[:, 0] == approx(expected, abs=0.015)
    assert softer.log_evidence == approx(np.log(weights.mean()), abs=0.1)


def test_the_shipped_config_states_the_defaults():
    assert read_settings("inference", Inference) == Inference()


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        ([], "1 to "),
        ("stars.csv", "read_observations"),
        (Stars([[1.4], [1.5]], 12, 0.1, 0.5), "one set"),
        (Stars(np.full(5001, 1.4), 12, 0.1, 0.5), "1 to "),
        (Stars([0.7], 11, 0.02, 0.5), "Lower the setting min_mass"),
    ],
)
def test_invalid_observations_are_rejected(observations, message):
    with pytest.raises(InputError, match=message):
        infer(observations, settings=Inference(min_mass=1.0))


def test_watch_callback_receives_progress_and_can_cancel():
    fractions = []

    def watch(fraction):
        fractions.append(fraction)
        if fraction > 0.2:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        infer(Stars([1.4, 2.0], [12, 12], 0.05, 0.5), threads=1, watch=watch)
    assert fractions == sorted(fractions) and fractions[0] == 0 and 0.2 < fractions[-1] < 1
