"""Non-stellar evidence, against a direct evaluation on each equation of state."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from pytest import approx
from scipy.integrate import quad
from scipy.stats import norm

import nsray
from nsray import ChiralBand, Evidence, InputError, MaxMass, NuclearParameter, Pressure
from nsray.eos.priors import MetamodelPrior, PolytropePrior
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.pqcd import RENORMALIZATION_SCALES, compute_quark_matter


def build_segments(prior, count=40):
    curves = nsray.solve(prior.sample(count, seed=0))
    return CurveSegments.from_curves(curves[curves.max_mass > 1], min_mass=1.0)


SEGMENTS = build_segments(MetamodelPrior())
CURVES, ENSEMBLE = SEGMENTS.curves, SEGMENTS.curves.ensemble


def compute_log_likelihood(observation, segments=SEGMENTS):
    return observation.compare(segments)[0]


def test_bounds_on_the_maximum_mass():
    max_mass = CURVES.max_mass
    inside = (max_mass >= 2) & (max_mass <= 2.4)
    assert (
        0 < inside.mean() < 1
        and (np.exp(compute_log_likelihood(MaxMass(low=2, high=2.4))) == inside).all()
    )
    assert compute_log_likelihood(MaxMass(high=2.2, error=0.1)) == approx(
        norm.logsf(max_mass, 2.2, 0.1)
    )
    assert compute_log_likelihood(MaxMass(value=2.2, error=0.1)) == approx(
        norm.logpdf(max_mass, 2.2, 0.1)
    )


def test_pressure_at_a_density():
    p = np.array([eos.pressure_at_density(0.32) for eos in ENSEMBLE])
    log_likelihood, misfits = Pressure(0.32, value=22, error=(7, 10)).compare(SEGMENTS)
    assert misfits == approx(((p - 22) / np.where(p < 22, 7, 10)) ** 2)
    assert log_likelihood == approx(-misfits / 2 - np.log(8.5 * np.sqrt(2 * np.pi)))
    assert (np.exp(compute_log_likelihood(Pressure(0.32, low=25))) == (p >= 25)).all()


def test_nuclear_parameters_only_where_the_prior_has_them():
    slope = NuclearParameter("L", value=106, error=37)
    assert compute_log_likelihood(slope) == approx(
        norm.logpdf(ENSEMBLE.nuclear["symmetry_slope"], 106, 37)
    )
    with pytest.raises(InputError, match=r"L = 106 ± 37 MeV needs the symmetry_slope.* metamodel"):
        slope.compare(build_segments(nsray.AgnosticPrior(), 5))


def test_a_chiral_band_by_name_or_from_a_file(tmp_path):
    def compute_edges(n):
        return 2.207 * (n / 0.16) ** 2.361, 3.056 * (n / 0.16) ** 2.814

    def compute_distance(n, eos):
        (low, high), p = compute_edges(n), eos.pressure_at_density(n)
        return max(low - p, p - high, 0) / (high - low)

    ends = np.minimum(ENSEMBLE.parameters["break_density"], 0.24)
    exact = [
        -6 * quad(compute_distance, 0.12, end, (eos,), epsrel=1e-3)[0] / (end - 0.12)
        for eos, end in zip(ENSEMBLE[:8], ends, strict=False)
    ]
    assert min(exact) < -1 and compute_log_likelihood(ChiralBand("Keller"))[:8] == approx(
        exact, rel=0.02, abs=0.02
    )
    n = np.linspace(0.24, 0.1, 9)
    np.savetxt(
        tmp_path / "band",
        np.column_stack([n / 0.16, *compute_edges(n)]),
        header="n[n0] p_min p_max",
    )
    assert compute_log_likelihood(ChiralBand(tmp_path / "band")) == approx(
        compute_log_likelihood(ChiralBand("keller"))
    )


def test_polytrope_prior_is_within_hebeler_band():
    assert compute_log_likelihood(
        ChiralBand("hebeler"), build_segments(PolytropePrior())
    ) == approx(0, abs=0.05)


def test_the_fit_to_koehns_band(public_data):
    table = ChiralBand(public_data / "ceft/Koehn2025_band.txt")
    assert ChiralBand("koehn").edges == approx(table.edges, rel=0.01)


def test_pqcd_matched_at_a_density():
    shares = np.exp(compute_log_likelihood(nsray.PerturbativeQCD(1.6)))
    for eos, share in zip(ENSEMBLE, shares, strict=True):
        mu, p = eos.chemical_potential_at_density(1.6), eos.pressure_at_density(1.6)
        path = np.linspace(mu, 2600, 50)
        allowed = [
            mu < 2600
            and np.trapezoid(1.6 * path / mu, path)
            <= quark_p - p
            <= np.trapezoid(quark_n * path / 2600, path)
            for quark_n, quark_p in zip(*compute_quark_matter(RENORMALIZATION_SCALES), strict=True)
        ]
        assert share == approx(np.mean(allowed))
    assert 0 < shares.mean() < np.exp(compute_log_likelihood(nsray.PerturbativeQCD())).mean()


def test_documented_config_builds_expected_observations():
    page = (Path(__file__).parents[2] / "docs/observations.md").read_text()
    evidence = Evidence(
        **yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])["evidence"]
    )
    assert [observation.name for observation in evidence.build_observations()] == [
        "a merger",
        "M_max ≤ 2.3 ± 0.1 M☉",
        "p(0.32 fm⁻³) = 22 +10 −7 MeV/fm³",
        "p(0.8 fm⁻³) ≥ 100 MeV/fm³",
        "L = 60 ± 20 MeV",
        "chiral EFT (koehn)",
        "pQCD",
    ]
    assert Evidence(**evidence.model_dump(mode="json")) == evidence
    assert Evidence(**yaml.safe_load("{chiral: off, pqcd: false}")).build_observations() == []
    assert Evidence(pqcd=True).build_observations()[0].matching_density is None


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"max_mass": {"value": 2.2}}, "a value with its error"),
        ({"max_mass": {"low": 2.4, "high": 2.2}}, "low must lie below high"),
        ({"max_mass": {"upper": 2.2}}, "the valid keys are value, error, low, high"),
        ({"pressure": {"density": 2, "low": 10}}, "density in fm⁻³ of 2"),
        ({"pressure": {"density": 0.32, "value": 3.5e34, "error": 1e34}}, "must be 0 to 10000"),
        ({"chiral": "kohen"}, "name hebeler, keller, koehn, or a file"),
        ({"pqcd": {"matching_density": 10}}, "matching_density in fm⁻³ of 10"),
        ({"stars": {"mass": 1.4, "size": 12}}, "row 1: .*'size' is none of"),
        ({"stars": {"mass": "heavy", "mass_error": 0.1}}, "must be numeric"),
    ],
)
def test_invalid_evidence_raises_input_error(config, message):
    with pytest.raises(InputError, match=message):
        Evidence(**config).build_observations()


def build_likelihood(function):
    return type("Mine", (nsray.Likelihood,), {"log_likelihood": staticmethod(function)})()


def test_custom_likelihood():
    custom_likelihood = build_likelihood(
        lambda q: norm.logpdf(q.radius(2.0), 12, 1) - q.pressure(0.32) / q.max_mass
    )
    expected = [
        norm.logpdf(stars[0].radius, 12, 1) - curve.eos.pressure_at_density(0.32) / curve.max_mass
        if (stars := curve.stars_at(2.0))
        else -np.inf
        for curve in CURVES
    ]
    assert -np.inf in expected and compute_log_likelihood(custom_likelihood) == approx(expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda q: q.radius_1_4, "AttributeError.* quantities are .*max_mass"),
        (lambda q: 0.0 if q.max_mass > 2 else -np.inf, "each is an array"),
        (lambda q: -q.max_mass.sum(), "one number for each"),
        (lambda q: q.max_mass > 2, "not bool"),
        (lambda q: np.log(q.max_mass - 2), "returned nan"),
        (lambda q: q.nuclear("Q"), "'Q' is none of"),
    ],
)
def test_invalid_custom_likelihood_raises_at_construction(function, message):
    with pytest.raises(InputError, match=f"Mine.*{message}"):
        build_likelihood(function)
