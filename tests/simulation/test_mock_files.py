"""Mock stars files, and the consistency of their noise with the likelihoods."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import kstest

import nsray
from nsray import Branches, Campaign, InputError, read_campaign, simulate
from nsray.errors import OutputConflictError
from nsray.io.observation_builder import build_observation
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.likelihood.mass_populations import MassPopulations

MASSES = {"low": 1.2, "high": 1.8}
EVERY_KIND = """
include: [data-2025]
sources:
  - {kind: radius, count: 10, masses: {low: 1.2, high: 2.0}, mass_error: 0.05, radius_error: 2%}
  - {kind: merger, count: 50, masses: {mean: 1.35, width: 0.1}, lambda_tilde_error: 30}
  - {kind: merger, count: 2, lambda_tilde_error: 10%, mass_ratio_error: 0.05}
  - {kind: mass, count: 2, mass_error: {low: 0.01, high: 0.05}}
  - {kind: moment_of_inertia, count: 1, moment_of_inertia_error: 10%}
"""


@pytest.fixture(scope="module")
def curve():
    return nsray.solve(nsray.read_eos("FSU2R"))


def test_simulate_output_is_readable_by_infer_and_score(command, tmp_path):
    (tmp_path / "plan.yaml").write_text(EVERY_KIND)
    out = tmp_path / "mock.csv"
    run = command("simulate", tmp_path / "plan.yaml", "--truth", "FSU2R", "--seed", 3, "--out", out)
    assert f"nsray infer {out} data-2025" in run.stderr
    populations = [observation.population for observation in nsray.read_observations(out)]
    assert [populations.count(name) for name in ("radius", "merger", "pulsar")] == [10, 52, 3]
    score_run = command("score", "third-family", out, "--json")
    assert "Read 10 stars and 52 mergers" in score_run.stderr and "mock mass 2" in score_run.stderr
    assert not json.loads(score_run.stdout)["detected"]
    written, campaign = out.read_bytes(), read_campaign(tmp_path / "plan.yaml")
    for seed in (4, 3):
        simulate(campaign, "FSU2R", seed, out)
        assert (out.read_bytes() == written) == (seed == 3)


def test_a_users_file_is_never_replaced(curve, tmp_path):
    (user_file := tmp_path / "mine.csv").write_text(
        text := "name,mass,mass_error\nJ0740,2.08,0.07\n"
    )
    with pytest.raises(OutputConflictError, match="in the way"):
        simulate(read_campaign("strobe-x"), curve, out=user_file)
    assert user_file.read_text() == text


@pytest.mark.parametrize(
    ("column", "source"),
    [
        ("radius", {"kind": "radius", "mass_error": 0.05, "radius_error": "1%"}),
        ("moment_of_inertia", {"mass_error": 0.02, "moment_of_inertia_error": "2%"}),
        ("tidal_deformability", {"kind": "merger", "lambda_tilde_error": 5}),
        (
            "tidal_deformability",
            {"kind": "merger", "lambda_tilde_error": "1%", "mass_ratio_error": 0.03},
        ),
    ],
)
def test_the_truths_rank_is_uniform_under_the_likelihood(curve, column, source):
    """The posterior over curves that differ by a factor. Λ̃ is so sharp that the ratio matters."""
    scaled_curves = Branches.concatenate([curve.table] * 161)
    scaled_curves.columns[column][:] *= np.linspace(0.97, 1.03, 161)[:, None]
    segments, rng, ranks = (
        CurveSegments.from_curves(scaled_curves, 0.8),
        np.random.default_rng(0),
        [],
    )
    masses = {"mean": 1.35, "width": 0.1} if source.get("kind") == "merger" else MASSES
    if "mass_ratio_error" in source:  # Both masses follow the population, so the prior must too.
        stepped, model = (
            CurveSegments.from_curves(scaled_curves, 0.8, 0.02),
            MassPopulations(merger=masses),
        )
        segments = model.weight_segments(stepped, np.empty((161, 0)))["merger"]
    campaign = Campaign(sources=[{"kind": column, "count": 12, "masses": masses} | source])
    for true_index in rng.integers(161, size=100):
        rows = campaign.simulate_rows(scaled_curves[[true_index]], rng, redraw=True)
        log_likelihood = sum(
            build_observation(name, row).compare(segments)[0] for name, row in rows.items()
        )
        weights = np.exp(log_likelihood - log_likelihood.max())
        ranks.append(
            (weights[:true_index].sum() + rng.random() * weights[true_index]) / weights.sum()
        )
    assert kstest(ranks, "uniform").pvalue > 0.01


def test_equal_masses_have_the_deformability_of_one_star(curve):
    source = {"masses": {"mean": 1.4, "width": 0}, "lambda_tilde_error": 0, "mass_ratio_error": 0}
    (row,) = simulate(Campaign(sources=[{"kind": "merger", "count": 1} | source]), curve).values()
    assert row["chirp_mass"] == pytest.approx(1.4 / 2**0.2)
    assert row["lambda_tilde"] == pytest.approx(curve.stars_at(1.4)[0].tidal_deformability, 1e-3)


def test_errors_of_uses_matching_rows_of_relative_file(curve, tmp_path):
    (tmp_path / "mine.csv").write_text(
        "mass,mass_error,radius,radius_error,correlation,chirp_mass,lambda_tilde,lambda_tilde_error\n"
        "1.4,0.1,12,0.5,0.3,,,\n1.8,0.2,12,+0.8 -0.6,,,,\n2.0,0.04,,,,,,\n,,,,,1.2,300,90\n"
    )
    kinds = {"radius": 4, "mass": 1, "merger": 1}
    sources = [{"kind": k, "count": n, "errors_of": "mine.csv"} for k, n in kinds.items()]
    (tmp_path / "plan.yaml").write_text(json.dumps({"sources": sources}))
    campaign = read_campaign(tmp_path / "plan.yaml")
    assert Campaign(**campaign.model_dump(mode="json")) == campaign
    *stars, pulsar, merger = simulate(campaign.rescale(error_scale=2), curve).values()
    errors = sorted([row["mass_error"], row["radius_error"], row["correlation"]] for row in stars)
    np.testing.assert_allclose(errors, [[0.2, 1, 0.3]] * 2 + [[0.4, 1.4, 0]] * 2)
    assert (pulsar["mass_error"], merger["lambda_tilde_error"]) == (0.08, 180)
    assert "mass_ratio" not in merger


def test_no_source_is_heavier_than_the_truth_allows(curve):
    source = {"kind": "mass", "count": 200, "mass_error": 0, "masses": {"low": 1.9, "high": 2.3}}
    masses = [row["mass"] for row in simulate(Campaign(sources=[source]), curve).values()]
    assert kstest(masses, "uniform", (1.9, curve.max_mass - 1.9)).pvalue > 0.01
    assert (
        Campaign(sources=[source]).simulate_rows(
            curve.table, np.random.default_rng(0), redraw=False
        )
        is None
    )
    with pytest.raises(InputError, match=r"to 2\.05 M☉, so it cannot hold"):
        simulate(Campaign(sources=[source | {"masses": {"low": 2.2, "high": 2.3}}]), curve)


def test_rescaling_preserves_source_proportions():
    sources = [{"kind": "mass", "count": n, "mass_error": 0.1} for n in (10, 50)]
    assert [source.count for source in Campaign(sources=sources).rescale(13).sources] == [2, 11]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sources: [{kind: merger, count: 3}]", "give lambda_tilde_error"),
        (
            "sources: [{kind: quasar, count: 3}]",
            "'radius', 'mass', 'moment_of_inertia', 'tidal_deformability', 'merger'",
        ),
        ("sources: [{kind: merger, count: 3, errors_of: nicer}]", "no row of the kind merger"),
        ("sources: [{kind: mass, count: 3, errors_of: nicer, mass_error: 1}]", "its own errors"),
        ("sources: [{kind: mass, count: 3, errors_of: missing.csv}]", "there is no file"),
        ("{include: data-2052, sources: []}", "nor shipped data called data-2052"),
        ("source: []", "the valid keys are include, sources"),
    ],
)
def test_invalid_campaign_raises_input_error(tmp_path, text, message):
    (tmp_path / "plan.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_campaign(tmp_path / "plan.yaml")


def test_shipped_campaigns_have_expected_row_counts(curve):
    names = [path.stem for path in Path(__file__).parents[2].glob("configs/campaigns/*.yaml")]
    assert sorted(len(simulate(read_campaign(name), curve)) for name in names) == [10, 20, 75]
