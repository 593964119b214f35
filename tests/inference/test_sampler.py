"""The sampler on problems whose evidence is known."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from nsray.inference.sampling.sampler import Batch, Evaluation, RegionSampler, sample, thin_samples


def run_sampler(
    log_likelihood, dimensions, region=lambda points: np.zeros(len(points), int), target_count=2000
):
    def evaluate(points, _=None):
        log_likelihoods = log_likelihood(points)
        return Evaluation(log_likelihoods, 0 * log_likelihoods, region(points), 0 * log_likelihoods)

    rng = np.random.default_rng(0)
    points = rng.standard_normal((3000, dimensions))
    regions = [
        RegionSampler(
            evaluate,
            label,
            "all",
            0.0,
            rng,
            [Batch.from_evaluation(points, evaluate(points), label, np.zeros(3000))],
        )
        for label in np.unique(region(points))
    ]
    return sample(regions, lambda _: {"all": target_count}, budget=10**6)["all"]


def test_two_narrow_modes_have_their_exact_weights_and_evidence():
    """Reweighting the prior would need about 1e9 draws for one sample here."""
    means = np.array([[1.0, 0.5, 0, 0, 0.3, -1], [-1.5, 0, 1, 0, 0, 0]])
    covariances = [0.03**2 * (0.1 * np.eye(6) + 0.9), 0.01**2 * np.eye(6)]
    modes = [multivariate_normal(*mode) for mode in zip(means, covariances, strict=True)]
    expected = [multivariate_normal(m.mean, m.cov + np.eye(6)).pdf(np.zeros(6)) for m in modes]
    samples = run_sampler(
        lambda x: logsumexp([m.logpdf(x) for m in modes], axis=0),
        6,
        lambda x: (x[:, 0] < 0).astype(int),
        target_count=4000,
    )
    assert samples.effective_count >= 4000
    for result in (samples, thin_samples(samples, np.random.default_rng(0))):
        assert result.log_evidence == approx(np.log(sum(expected)), abs=0.05)
        assert result.weights[result.points[:, 0] > 0].sum() == approx(
            expected[0] / sum(expected), abs=0.03
        )
        assert result.effective_count > 3600


@pytest.mark.parametrize("dimensions", [8, 44])
def test_thin_curved_manifold_evidence_and_moments(dimensions):
    """Three measured values of x + y²/4, each of which has a known marginal density."""
    measured, width = np.array([0.2, 1.0, -0.8]), 0.03
    y = np.linspace(-8, 8, 4001)[:, None]
    joint = norm.pdf(y) * norm.pdf(measured - y**2 / 4, scale=np.hypot(1, width))
    samples = run_sampler(
        lambda x: norm.logpdf(x[:, :3] + x[:, 3:6] ** 2 / 4, measured, width).sum(axis=1),
        dimensions,
        target_count=1000,
    )
    assert samples.log_evidence == approx(np.log(joint.sum(axis=0) * 0.004).sum(), abs=0.12)
    squares = (y**2 * joint).sum(axis=0) / joint.sum(axis=0)
    assert samples.weights @ samples.points[:, 3:7] ** 2 == approx([*squares, 1], rel=0.2)
