"""The set detector's metrics and report, against independently computed values."""

import numpy as np
import pytest
from scipy import stats

import nsray
from nsray import Branches
from nsray.io.stored import datasets
from nsray.models.evaluation import evaluation_curves
from nsray.models.evaluation.report_settings import ReportSettings
from nsray.models.third_family import metrics, report
from nsray.models.third_family.likelihood_ratio import (
    CurveMixture,
    MarginalLikelihood,
    compute_optimal_rates,
)
from nsray.reports.page import Page
from nsray.simulation.ensembles import EnsembleSettings, draw_shard
from nsray.simulation.noise_models import CampaignNoise


def build_constant_radius_curves(mean, count, max_mass=2.0):
    """Build constant-radius curves whose radii follow N(mean, 0.1 km)."""
    radius = stats.norm(mean, 0.1).ppf((np.arange(count) + 0.5) / count)
    mass = np.tile([0.5, max_mass], (count, 1))
    return Branches.from_columns(
        {"eos": range(count), "mass": mass, "radius": np.c_[radius, radius]}
    )


def test_marginal_likelihood_matches_closed_form():
    mixture = CurveMixture(
        [
            build_constant_radius_curves(12, 4000),
            build_constant_radius_curves(12.3, 1000, max_mass=3.0),
        ],
        [1, 3],
    )
    rows = np.array([[1.3, 12.1, 0.01, 0.2, 0], [1.6, 12.0, 0.01, 0.1, 0]])
    first_component, second_component = (
        stats.multivariate_normal([mean] * 2, 0.01 + np.diag([0.04, 0.01])).pdf(rows[:, 1])
        for mean in (12, 12.3)
    )
    actual = MarginalLikelihood(mixture)(rows, np.random.default_rng(0))
    exact = first_component / 4 + 3 * second_component / 4 / 2**2
    flat = first_component / 4 + 3 * second_component / 4
    assert actual == pytest.approx(np.log([exact, flat]), abs=0.1)


@pytest.mark.slow
def test_optimal_rates_match_gaussian_power_and_widen_with_few_curves():
    noise = CampaignNoise(
        sources=[{"kind": "radius", "count": 1, "mass_error": 0, "radius_error": 0.01}]
    )
    exact = stats.norm.sf(stats.norm.isf(0.01) - 0.25 / np.hypot(0.1, 0.01))
    test_mixtures = [
        CurveMixture([build_constant_radius_curves(mean, 2000)], [1]) for mean in (12, 12.25)
    ]

    def compute_bounds(count):
        reference_mixtures = [
            CurveMixture([build_constant_radius_curves(mean, count)], [1]) for mean in (12, 12.25)
        ]
        return compute_optimal_rates(
            reference_mixtures, test_mixtures, noise, 1, 1500, np.random.default_rng(0)
        )[0]

    assert compute_bounds(3000) == pytest.approx([exact] * 3, abs=0.08)
    low, high, _ = compute_bounds(4)
    assert high > exact + 0.1 and high > low + 0.1


def test_blind_curves_exclude_training_priors():
    hybrid = {"kind": "hybrid", "hadronic": {"kind": "spectral"}}
    used = {"a": {"prior": {"kind": "metamodel"}}, "b": {"prior": hybrid}, "c": {"prior": None}}
    assert {
        name: len(curves) for name, curves in evaluation_curves.draw_blind_curves(used, 20).items()
    } == {"polytrope": 20}


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    """Evaluate the shipped detector on small new ensembles of its training priors."""
    model = nsray.load_model("third-family")
    directory = tmp_path_factory.mktemp("sets")
    ensembles = {}
    splits = {"train": 0.48, "validation": 0.01, "calibration": 0.01, "test": 0.5}
    for name, values in model.card.config["ensembles"].items():
        settings = EnsembleSettings(**values | {"count": 1000, "splits": splits})
        shard = draw_shard(settings, 0, np.random.default_rng(2027))
        entry = datasets.write_shard(f"{directory}/{name}", 0, shard)
        datasets.write_manifest(f"{directory}/{name}", {}, [entry])
        ensembles[name] = datasets.Dataset(directory / name)
    return model, ensembles, metrics.compute_metrics(model, ensembles, ReportSettings(sets=1600))


def simulate_rates(model, curves, gap=0.0):
    """Return the break and second-branch rates for 8 sets of 15 stars (Set 1) per curve."""
    rng, curve = np.random.default_rng(1), np.arange(8 * len(curves)) % len(curves)
    mass = rng.uniform(1, curves.max_mass[curve, None], (len(curve), 15))
    radius = curves.interpolate_column("radius", curve, mass, rng.random(mass.shape)) - gap * (
        mass > 1.5
    )
    errors = np.array([0.1, 0.2])[:, None, None] * rng.random((2, *mass.shape))
    result = model.score(nsray.Stars(*rng.normal([mass, radius], errors), *errors))
    return np.array([result.break_detected.mean(), result.detected.mean()])


@pytest.mark.slow
def test_reported_rates_match_direct_simulation(evaluation):
    model, ensembles, result = evaluation
    headlines, hadronic = result["metrics"], ensembles["mean-field"].read_branches("test")
    reported = [headlines[f"{prefix}detection_of_0.4_km_at_1.5"] for prefix in ("break_", "")]
    assert reported == pytest.approx(simulate_rates(model, hadronic, 0.4), abs=0.06)
    twins = simulate_rates(model, ensembles["twins"].read_branches("test"))
    assert result["twins"]["test twins"][:2] == pytest.approx(twins, abs=0.07)
    kinks = simulate_rates(model, ensembles["kinked-mean-field"].read_branches("test"))
    reported = result["false_alarms"]["15 stars, Set 1"]["kinked-mean-field"]
    assert reported[0] == pytest.approx(kinks[0], abs=0.05) and reported[1] < 0.025 < kinks[0]
    assert result["blind"][:3] == ["metamodel", "spectral", "polytrope"]
    assert result["planning"].keys() == {"radius", "merger"}
    for grid in map(np.array, result["planning"].values()):  # Axes: gap, error, count, test
        assert grid[-1, 0, -1, 0] > 0.95 and grid[0, -1, 0, 0] < 0.1
        assert grid[1, 0, 0, 0] < grid[1, 0, -1, 0] > grid[1, -1, -1, 0]


@pytest.mark.slow
def test_report_shows_each_rate_under_its_hypothesis_test(evaluation, tmp_path):
    result, page = evaluation[2], Page("")
    report.add_sections(page, {"shipped": result})
    tables = {
        block["header"][0]: {
            row[0]: dict(zip(block["header"], row, strict=True)) for row in block["rows"]
        }
        for block in page.blocks
        if block["kind"] == "table"
    }
    for k, test_name in enumerate(("A break", "A second branch")):
        cell = tables["Curve"]["test twins"][test_name]
        assert float(cell.partition("%")[0]) == pytest.approx(
            100 * result["twins"]["test twins"][k], abs=0.06
        )
        for design, rates in result["false_alarms"].items():
            assert tables[test_name][design]["polytrope (blind)"] == f"{rates['polytrope'][k]:.2%}"
        assert ("strongly-kinked" in tables[test_name]["5 stars, Set 1"]) == bool(k)
    page.write(tmp_path / "page.html")
    assert "How many mergers, at what error" in (tmp_path / "page.html").read_text()
