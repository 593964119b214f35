"""Each likelihood against brute-force integration on finely sampled curves."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from nsray import InputError, MaxMass, SoundSpeedPrior, solve, tabulated_eos
from nsray.eos.equation_of_state import Ensemble
from nsray.eos.mean_field import mean_field_eos
from nsray.io.observation_reader import parse_observations
from nsray.observations.gaussians import MassRadius, MassRadiusSamples
from nsray.observations.likelihood.curve_segments import MASS, RADIUS, CurveSegments
from nsray.observations.likelihood_grids import LikelihoodGrid
from nsray.observations.measured_stars import MeasuredStar, PulsarMass
from nsray.observations.mergers.likelihood import MeasuredMerger, Merger
from nsray.observations.pqcd import RENORMALIZATION_SCALES, PerturbativeQCD, compute_quark_matter
from nsray.stellar.branches import Branches
from tests.physics import analytic_tables

POLY, TWIN = (
    tabulated_eos(*analytic_tables.tabulate_polytrope()),
    tabulated_eos(*analytic_tables.tabulate_twin_eos()),
)
CURVES = solve(Ensemble.of([POLY, TWIN, mean_field_eos("IUFSU")]))
SEGMENTS = CurveSegments.from_curves(CURVES, min_mass=1.0)


def tabulate_stars(curve, count=20_000):
    """Return mass, radius, Λ and probability of stars at uniform mass steps on every branch."""
    masses = 1 + (curve.max_mass - 1) * (np.arange(count) + 0.5) / count
    branch_masks = [(b.min_mass <= masses) & (masses <= b.max_mass) for b in curve.branches]
    probability = (curve.max_mass - 1) / (count * np.sum(branch_masks, axis=0))
    return np.hstack(
        [
            [
                masses[mask],
                *(np.interp(masses[mask], b.mass, y) for y in (b.radius, b.tidal_deformability)),
                probability[mask],
            ]
            for b, mask in zip(curve.branches, branch_masks, strict=True)
        ]
    )


STAR_TABLES = [tabulate_stars(curve) for curve in CURVES]
# The radius changes steeply at the end of a branch, which the uniform mass steps do not resolve.
CURVE_POINTS = [
    np.vstack([stars[:2].T, *([b.mass[-1], b.radius[-1]] for b in curve.branches)])
    for curve, stars in zip(CURVES, STAR_TABLES, strict=True)
]


def integrate_brute_force(compute_log_density):
    return [
        logsumexp(compute_log_density(m, r), b=probability) for m, r, _, probability in STAR_TABLES
    ]


def build_gaussian(mass, radius, dm, dr, rho):
    covariance = [[dm * dm, rho * dm * dr], [rho * dm * dr, dr * dr]]
    return multivariate_normal([mass, radius], covariance)


@settings(max_examples=60)
@given(
    st.floats(1, 2.1),
    st.floats(9, 15),
    st.floats(0.005, 0.4),
    st.floats(0.1, 2),
    st.floats(-0.9, 0.9),
)
@example(mass=1.0, radius=11.0, dm=0.25, dr=0.125, rho=0.0)  # Closest at the maximum mass
def test_gaussian_star(mass, radius, dm, dr, rho):
    density = build_gaussian(mass, radius, dm, dr, rho)
    exact = integrate_brute_force(lambda m, r: density.logpdf(np.column_stack([m, r])))
    logs, misfits = MassRadius(mass, radius, dm, dr, rho).compare(SEGMENTS)
    assert logs == approx(exact, abs=0.03, rel=0.02)
    max_log_density = [density.logpdf(points).max() for points in CURVE_POINTS]
    assert misfits == approx(
        2 * (density.logpdf([mass, radius]) - max_log_density), abs=0.1, rel=0.06
    )


def test_twins_split_mass_prior_and_unstable_branch_is_excluded():
    upper, between, lower = (
        MassRadius(1.39, radius, 0.001, 0.02).compare(SEGMENTS)[0, 1]
        for radius in (11.8796, 11.6, 11.0666)
    )
    assert upper == approx(np.log(0.5) + norm.logpdf(0, 0, 0.02), abs=0.03)
    assert lower == approx(upper, abs=0.3) and between < upper - 50
    mass, radius = SEGMENTS.pieces[[MASS, RADIUS], SEGMENTS.edges[1] : SEGMENTS.edges[2]]
    assert not ((mass > 1.377) & (radius > 11.45) & (radius < 11.8)).any()


def test_heavy_pulsar_excludes_polytrope():
    assert PulsarMass(2.08, 0.01).compare(SEGMENTS)[0, 0] == approx(
        norm.logcdf(1.63728, 2.08, 0.01), rel=1e-3
    )
    exact = integrate_brute_force(lambda m, _: norm.logpdf(m, 1.9, 0.04))
    assert PulsarMass(1.9, 0.04).compare(SEGMENTS)[0] == approx(exact, abs=2e-3)


def compute_two_piece_logpdf(x, value, low, high):
    return norm.logpdf((x - value) / np.where(x < value, low, high)) - np.log((low + high) / 2)


@settings(max_examples=40)
@given(
    st.floats(1, 2.1),
    st.floats(9, 15),
    st.tuples(*[st.floats(0.01, 0.3)] * 2, *[st.floats(0.15, 2)] * 2),
    st.floats(-0.9, 0.9),
)
def test_star_with_two_sided_errors(mass, radius, errors, rho):
    def compute_log_density(m, r):
        x = (m - mass) / np.where(m < mass, *errors[:2])
        y = (r - radius) / np.where(r < radius, *errors[2:])
        return -0.5 * (x * x - 2 * rho * x * y + y * y) / (1 - rho * rho)

    m, r = mass + np.linspace(-2, 2, 801)[:, None], radius + np.linspace(-12, 12, 401)
    log_volume = logsumexp(compute_log_density(m, r)) + np.log(0.005 * 0.06)
    star = MeasuredStar(mass, errors[:2], radius=radius, radius_error=errors[2:], correlation=rho)
    assert star.compare(SEGMENTS)[0] == approx(
        integrate_brute_force(compute_log_density) - log_volume, 0.02, 0.03
    )


@pytest.mark.parametrize(("mass_error", "errors"), [(0.1, (15, 15)), (0.02, (120, 390))])
def test_deformability_of_a_star(mass_error, errors):
    exact = [
        logsumexp(
            norm.logpdf(m, 1.38, mass_error) + compute_two_piece_logpdf(tidal, 500, *errors),
            b=probability,
        )
        for m, _, tidal, probability in STAR_TABLES
    ]
    star = MeasuredStar(1.38, mass_error, tidal_deformability=500, tidal_deformability_error=errors)
    assert star.compare(SEGMENTS)[0] == approx(exact, abs=0.03, rel=0.01)


def test_deformability_at_an_exact_mass():
    star = MeasuredStar(1.5, tidal_deformability=190, tidal_deformability_error=(120, 390))
    misfits = [((c.stars_at(1.5)[0].tidal_deformability - 190) / 390) ** 2 for c in CURVES]
    assert star.compare(SEGMENTS)[1, [0, 2]] == approx(np.array(misfits)[[0, 2]], rel=0.01)


def test_moment_of_inertia_with_radius():
    exact = []
    for curve in CURVES:
        total = 0.0
        for mass in np.linspace(1.28, 1.40, 121):
            stars = curve.stars_at(mass)
            for star in stars:
                measured = [mass, star.radius, star.moment_of_inertia]
                density = norm.pdf(measured, [1.338, 12.5, 1.4], [0.01, 1, 0.15]).prod()
                total += 0.001 * density / len(stars)
        exact.append(np.log(total))
    header = (
        "mass,mass_error,radius,radius_error,moment_of_inertia [g cm^2],moment_of_inertia_error"
    )
    (star,) = parse_observations(f"{header}\n1.338,0.01,12.5,1,1.4e45,1.5e44")
    assert star.compare(SEGMENTS)[0] == approx(exact, abs=0.03)


def test_imported_curves_match_solved_curves_or_report_missing_quantity():
    (branch,) = CURVES[2].branches
    stars = np.column_stack([branch.mass, branch.radius, branch.tidal_deformability])
    segments = CurveSegments.from_curves(Branches.from_sequences([stars]), min_mass=1.0)
    for observation in (
        MassRadius(1.1, 12, 0.2, 1),
        MeasuredMerger(1.19, 400, 100),
        MaxMass(low=1.9),
    ):
        assert observation.compare(segments)[:, 0] == approx(
            observation.compare(SEGMENTS)[:, 2], abs=0.03
        )
    pulsar = MeasuredStar(1.338, moment_of_inertia=1.4, moment_of_inertia_error=0.1)
    for observation, message in (
        (pulsar, "needs the moment_of_inertia"),
        (PerturbativeQCD(), "of matter"),
    ):
        with pytest.raises(InputError, match=message):
            observation.compare(segments)


def compute_curved_logpdf(m, r):
    return norm.logpdf(m, 1.5, 0.15) + norm.logpdf(r, 12 + 15 * (m - 1.5) ** 2, 0.6)


def test_weighted_non_gaussian_samples():
    rng = np.random.default_rng(0)
    m, r = rng.uniform(0.9, 2.1, 60_000), rng.uniform(9, 20, 60_000)
    star = MassRadiusSamples(m, r, np.exp(compute_curved_logpdf(m, r)))
    assert star.compare(SEGMENTS)[0] == approx(
        integrate_brute_force(compute_curved_logpdf), abs=0.05, rel=0.1
    )


def test_zero_weight_samples_are_ignored():
    m, r = build_gaussian(1.4, 12, 0.1, 0.8, 0.5).rvs(2000, random_state=1).T
    mixed = np.column_stack([m, m]).ravel(), np.column_stack([r, 0 * r + 10]).ravel()
    padded = MassRadiusSamples(*mixed, np.tile([1, 0], 2000))
    assert (padded.compare(SEGMENTS) == MassRadiusSamples(m, r).compare(SEGMENTS)).all()


@pytest.mark.parametrize("spacing", [np.linspace, np.geomspace])
def test_grid_in_any_order(spacing):
    m, r = (x.ravel() for x in np.meshgrid(spacing(0.7, 2.3, 90), spacing(8, 22, 120)))
    rows = np.random.default_rng(0).permutation(len(m))
    star = LikelihoodGrid(m[rows], r[rows], 7 * np.exp(compute_curved_logpdf(m, r))[rows])
    assert star.compare(SEGMENTS)[0] == approx(
        integrate_brute_force(compute_curved_logpdf), abs=0.03
    )


def test_disjoint_grid_has_large_misfit_and_finite_gradient():
    m, r = (x.ravel() for x in np.meshgrid([1.1, 1.2, 1.3], [17, 17.5, 18]))
    logs, misfits = LikelihoodGrid(m, r, np.ones(9)).compare(SEGMENTS)
    assert logs[0] > logs[2] > logs[1] > -np.inf and (misfits > 40).all()


@pytest.mark.parametrize("chirp_error", [0.001, 0.015])
def test_merger_matches_double_integral_of_analytic_density(chirp_error):
    def compute_log_density(m1, m2, l1, l2):
        tidal = compute_lambda_tilde(m1, m2, l1, l2)
        chirp = (m1 * m2) ** 0.6 / (m1 + m2) ** 0.2
        residuals = (tidal - 650) / 220, (chirp - 1.19) / chirp_error, (m2 / m1 - 0.85) / 0.08
        return -0.5 * sum(residual**2 for residual in residuals)

    # Weighted draws, uniform in both Λ and in (m₁, m₂) over a strip around the chirp mass.
    rng, count = np.random.default_rng(0), 600_000
    q, chirp = rng.uniform(0.55, 1, count), 1.19 + chirp_error * rng.uniform(-4, 4, count)
    m1 = chirp * (1 + q) ** 0.2 / q**0.6
    draws = m1, q * m1, rng.uniform(0, 2500, count), rng.uniform(0, 6000, count)
    weights = np.exp(compute_log_density(*draws)) * m1**2 / chirp
    log_volume = np.log(weights.mean() * 0.45 * 8 * chirp_error * 2500 * 6000)
    exact = []
    for curve in CURVES:
        m, _, tidal, probability = tabulate_stars(curve, 900)
        logs = compute_log_density(m[:, None], m, tidal[:, None], tidal) - log_volume
        exact.append(logsumexp(logs, b=2 * np.outer(probability, probability) * (m[:, None] > m)))
    assert Merger(*draws, weights).compare(SEGMENTS)[0] == approx(exact, abs=0.12)
    swapped = Merger(draws[1], draws[0], draws[3], draws[2], weights)
    assert swapped.compare(SEGMENTS)[0] == approx(exact, abs=0.12)


def compute_lambda_tilde(m1, m2, l1, l2):
    return 16 / 13 * ((m1 + 12 * m2) * m1**4 * l1 + (m2 + 12 * m1) * m2**4 * l2) / (m1 + m2) ** 5


@pytest.mark.parametrize("ratio", [{}, {"mass_ratio": 0.85, "mass_ratio_error": 0.04}])
def test_merger_by_chirp_mass_and_lambda_tilde(ratio):
    exact = []
    for curve in CURVES:
        m, _, tidal, probability = tabulate_stars(curve, 900)
        q, chirp = m / m[:, None], (m[:, None] * m) ** 0.6 / (m[:, None] + m) ** 0.2
        ratio_density = norm.pdf(q, 0.85, 0.04) if ratio else (q > 0.7) / 0.3
        density = norm.pdf(chirp, 1.19, 0.008) * ratio_density * (q < 1) * chirp / m[:, None] ** 2
        logs = compute_two_piece_logpdf(
            compute_lambda_tilde(m[:, None], m, tidal[:, None], tidal), 600, 150, 300
        )
        exact.append(logsumexp(logs, b=2 * np.outer(probability, probability) * density))
    merger = MeasuredMerger(1.19, 600, (150, 300), 0.008, **ratio)
    assert merger.compare(SEGMENTS)[0] == approx(exact, abs=0.1)


def test_samples_of_lambda_tilde_agree_with_those_of_both_deformabilities():
    rng, count = np.random.default_rng(0), 400_000
    q = rng.uniform(0.75, 1, count)
    m1 = rng.normal(1.19, 0.001, count) * (1 + q) ** 0.2 / q**0.6
    draws = m1, q * m1, *rng.uniform(0, 5000, (2, count))
    tidal = compute_lambda_tilde(*draws)
    weights = norm.pdf(tidal, 500, 300)
    from_lambda_tilde = Merger(*draws[:2], weight=weights, lambda_tilde=tidal).compare(SEGMENTS)[0]
    assert from_lambda_tilde == approx(Merger(*draws, weights).compare(SEGMENTS)[0], abs=0.15)


@pytest.mark.parametrize(
    ("black_hole_mass", "black_hole_tidal"), [(1.75, -2e-14), (6.0, 0.0), (6.0, 3000.0)]
)
def test_a_black_hole_need_not_lie_on_the_curve(black_hole_mass, black_hole_tidal):
    rng, count = np.random.default_rng(0), 20_000
    m2, l2 = rng.normal(1.3, 0.04, count), abs(rng.normal(900, 300, count))
    merger = Merger(black_hole_mass * 1.3 / m2, m2, black_hole_tidal * rng.random(count), l2)
    exact = [
        logsumexp(norm.logpdf(m, 1.3, 0.04) + norm.logpdf(tidal, 900, 300), b=probability)
        for m, _, tidal, probability in STAR_TABLES
    ]
    assert "black hole" in merger.kind and merger.compare(SEGMENTS)[0] == approx(exact, abs=0.15)


def test_quark_matter_has_the_published_values():
    n, p = compute_quark_matter(np.array([1.0, 2.0, 4.0]))
    assert (n, p) == (approx([6.14, 6.47, 6.87], abs=0.01), approx([2334, 3823, 4284], abs=2))


def test_pqcd_against_the_two_extreme_causal_paths():
    curves = solve(SoundSpeedPrior.continuous().sample(40, seed=0))
    shares = np.exp(PerturbativeQCD().compare(CurveSegments.from_curves(curves, 1.0))[0])
    for curve, probability in zip(curves, shares, strict=True):
        top = curve.branches[-1]
        e, p = top.central_energy_density[-1], top.central_pressure[-1]
        path = np.linspace(930.412 * np.exp(top.central_enthalpy[-1]), 2600, 50)
        min_pressure = p + np.trapezoid(
            (e + p) / path[0] * path / path[0], path
        )  # c_s² = 1, then a jump
        allowed = [
            min_pressure
            <= quark_p
            <= p + np.trapezoid(quark_n * path / 2600, path)  # A jump, then c_s² = 1
            for quark_n, quark_p in zip(*compute_quark_matter(RENORMALIZATION_SCALES), strict=True)
        ]
        assert probability == approx(np.mean(allowed))
    assert shares.min() < 1


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: MassRadius(1.4, 12_000, 0.1, 500), "radius of 12000"),
        (lambda: MassRadius(1.4, 12, 0.1, 0), "radius_error of 0"),
        (lambda: PulsarMass(2, -0.1), "mass_error of -0.1"),
        (lambda: MassRadiusSamples([1.4] * 50, [12] * 50), "too few"),
        (lambda: MassRadiusSamples([1.4] * 200, [12] * 199), "equally long"),
        (lambda: MassRadiusSamples([1.4, np.nan], [12, 12]), "in row 2"),
        (lambda: MassRadiusSamples([1.4] * 200, [12] * 200, [-1] * 200), "weight of -1"),
        (lambda: LikelihoodGrid([1, 1, 2], [10, 11, 10], [1, 1, 1]), "one row for each pair"),
        (lambda: Merger(np.linspace(1.4, 2, 200), [1.4] * 200, [0] * 200, [0] * 200), "no body"),
    ],
)
def test_invalid_observation_raises_input_error(construct, message):
    with pytest.raises(InputError, match=message):
        construct()
