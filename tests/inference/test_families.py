"""The posterior of each EOS prior, checked against direct reweighting of its draws."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm

import nsray

STAR, PULSAR = (1.4, 0.1, 12.0, 0.7), (1.8, 0.1)
MASSES = np.arange(0.905, 2.6, 0.01)


def compute_likelihoods(curves):
    """Compute likelihoods with flat mass priors; twins of equal mass have equal weight."""
    table = curves.sample_branches(64, 0.8)
    grid = np.broadcast_to(MASSES, (len(table), len(MASSES)))
    radii = [
        table.interpolate_column("radius", np.arange(len(table)), grid, branch_index)
        for branch_index in (0, 1)
    ]
    fit = np.nan_to_num(norm.pdf(radii, *STAR[2:])).mean(axis=0)
    return (fit @ norm.pdf(MASSES, *STAR[:2])) * (np.isfinite(radii[0]) @ norm.pdf(MASSES, *PULSAR))


@pytest.mark.slow
@pytest.mark.parametrize("hypothesis", ["smooth", "twins"])
@pytest.mark.parametrize("name", ["metamodel", "spectral", "polytrope", "mean-field"])
def test_posterior_is_the_reweighted_prior(name, hypothesis):
    settings = nsray.Inference(prior=name, hypothesis=hypothesis)
    mass, mass_error, radius, radius_error = STAR
    stars = [
        nsray.MassRadius(
            mass=mass, mass_error=mass_error, radius=radius, radius_error=radius_error
        ),
        nsray.PulsarMass(*PULSAR),
    ]
    posterior = nsray.infer(stars, seed=0, settings=settings)

    twins = hypothesis == "twins"
    prior = settings.transition.build_prior(settings.prior) if twins else settings.prior
    curves = nsray.solve(prior.sample(30_000 if twins else 10_000, seed=1), 1e-3)
    curves = curves[np.isfinite(curves.max_mass) & (curves.has_twins() == twins)]
    weights = compute_likelihoods(curves)
    effective_count = 1 / (weights @ weights / weights.sum() ** 2 + 1 / posterior.effective_samples)
    assert effective_count > 150
    # The weighted CDF at each posterior quantile must equal the quantile's level.
    cases = [(curves.max_mass, posterior.max_mass)]
    cases += [] if twins else [(curves.radius_at(1.4), posterior.radius_1_4)]
    for values, interval in cases:
        for level, value in ((0.05, interval.low), (0.5, interval.median), (0.95, interval.high)):
            error = np.sqrt(level * (1 - level) / effective_count)
            assert np.average(values < value, weights=weights) == approx(level, abs=4 * error)
    evidence = np.log(weights.mean() * 0.01**2)
    assert posterior.log_evidence == approx(evidence, abs=4 / np.sqrt(effective_count))
