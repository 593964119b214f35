"""Components of the neural posterior, against reference values that need no training."""

import numpy as np
import pytest
import torch
from scipy.special import ndtr

import nsray
from nsray.models.posterior import layout
from nsray.models.posterior.baseline_regression import BaselineRegression, invert_matrices
from nsray.models.posterior.model import split_outputs
from nsray.models.posterior.network import PosteriorNetwork
from nsray.models.posterior.recipe import PosteriorRecipe, PosteriorShape
from nsray.models.posterior.training_data import CurvePool
from nsray.observations.measured.summaries import MERGER, PULSAR, RADIUS, GaussianSummary
from nsray.simulation.random_campaigns import TruncatedUniformMassModel, draw_campaign


@pytest.fixture(scope="module")
def pool():
    return CurvePool.draw(nsray.Inference(), 4000, np.random.default_rng(0))


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    shape = PosteriorShape(encoder_width=16, width=16, blocks=1)
    network = PosteriorNetwork(
        shape, torch.zeros(layout.QUANTITY_COUNT), torch.ones(layout.QUANTITY_COUNT)
    )
    for parameter in (*network.marginal_head.parameters(), *network.joint_head.parameters()):
        torch.nn.init.normal_(parameter, std=0.1)
    return network.requires_grad_(False)


def test_sweep_inverts_poorly_scaled_matrices():
    rng = np.random.default_rng(0)
    roots = rng.standard_normal((50, 17, 40)) * np.geomspace(0.01, 100, 17)[:, None]
    matrices = roots @ roots.transpose(0, 2, 1)
    actual = invert_matrices(torch.tensor(matrices, dtype=torch.float32).permute(1, 2, 0)).permute(
        2, 0, 1
    )
    expected = np.linalg.inv(matrices)
    scale = np.sqrt(np.einsum("sii,sjj->sij", expected, expected))
    assert abs((actual.numpy() - expected) / scale).max() < 1e-4


def test_baseline_recovers_radius_from_radii_and_from_mergers():
    curve = nsray.solve(nsray.read_eos("FSU2R"))
    stars = [curve.stars_at(mass)[0] for mass in np.linspace(1.1, 1.8, 20)]
    radii = [GaussianSummary(RADIUS, star.mass, 0, star.radius, 0.05) for star in stars]
    mergers = [
        GaussianSummary(MERGER, component.mass / 2**0.2, 0, component.tidal_deformability, 5, 0, 1)
        for component in stars
    ]
    pulsar = [GaussianSummary(PULSAR, 2.0, 0.05)]
    baseline = BaselineRegression()(
        torch.tensor([radii + pulsar, mergers + pulsar], dtype=torch.float32)
    )
    radius_errors = (
        baseline.radius[:, layout.JOINT_ROWS["radius_1_4"]] - curve.stars_at(1.4)[0].radius
    )
    # Error of the universal relation
    assert abs(radius_errors[0]) < 0.01 and abs(radius_errors[1]) < 0.3


def test_network_is_permutation_invariant(pool, network):
    rng = np.random.default_rng(1)
    rows = torch.tensor(pool.observe(draw_campaign(12, rng), 8, rng).rows)
    shuffled = rows[:, rng.permutation(12)]
    assert len(rows) and torch.allclose(network(rows), network(shuffled), rtol=5e-3, atol=5e-3)


def test_quantiles_match_integrated_density(network):
    rows = torch.tensor(
        [[GaussianSummary(RADIUS, 1.4, 0.05, 12.0, 0.3), GaussianSummary(PULSAR, 2.0, 0.05)]]
    )
    quantiles = split_outputs(network(rows).numpy())[0][0]
    context = network.compute_context(network.encoder(rows, network.encoder.sketch(rows)))[0]
    for row in layout.JOINT_ROWS.values():
        centre, scale, shift = context[:3, row, 0]
        values = centre + scale * (shift + torch.linspace(-7, 7, 20_001).sinh())
        normal, log_slope = network.marginals(values[None], context[:, [row]].expand(-1, 1, 20_001))
        density = (log_slope - normal**2 / 2).exp()[0] / np.sqrt(2 * np.pi)
        cdf = torch.cumulative_trapezoid(density, values)
        assert np.interp(quantiles[row], values[1:], cdf) == pytest.approx(
            ndtr(layout.DEVIATES), abs=2e-3
        )


def test_low_mass_stars_only_truncate_max_mass_prior(pool):
    source = {
        "kind": "mass",
        "count": 30,
        "masses": TruncatedUniformMassModel(low=1, high=1.8),
        "mass_error": 0,
    }
    rng = np.random.default_rng(2)
    rows, values, _ = pool.observe(nsray.Campaign(sources=[source]), 4000, rng)
    prior, truths = np.sort(pool.curves.max_mass), values[:, layout.JOINT_ROWS["max_mass"]]
    heaviest_rank, true_rank = np.searchsorted(prior, [rows[..., 1].max(axis=1), truths]) / len(
        prior
    )
    # In the prior truncated at the heaviest star
    ranks = (true_rank - heaviest_rank) / (1 - heaviest_rank)
    assert np.quantile(ranks, [0.05, 0.5, 0.95]) == pytest.approx([0.05, 0.5, 0.95], abs=0.03)
    assert np.bincount(pool.hypothesis).tolist() == [1000, 1000, 2000]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"kind": "radius", "mass_error": 0.1, "radius_error": 0.1}, "no star is heavier"),
        ({"kind": "moment_of_inertia", "moment_of_inertia_error": 0.1}, "takes no moment"),
    ],
)
def test_campaign_with_different_likelihood_is_rejected(source, message):
    with pytest.raises(nsray.InputError, match=message):
        PosteriorRecipe(training={"epochs": 1}, campaign={"sources": [source | {"count": 5}]})
    assert PosteriorRecipe(training={"epochs": 1}, campaign="ligo-o5").campaign.count == 10


def test_unserializable_prior_is_rejected():
    class CustomPrior(nsray.AgnosticPrior):
        pass

    with pytest.raises(nsray.InputError, match="your own prior"):
        PosteriorRecipe(training={"epochs": 1}, prior=CustomPrior())
