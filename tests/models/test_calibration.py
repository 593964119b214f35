import numpy as np
import pytest
from scipy import stats

from nsray.models.calibration import QuantileRegressor
from nsray.models.detector import TAIL_PROBABILITIES
from nsray.models.training.quantile_regression import fit_quantiles


@pytest.fixture(scope="module")
def regressor():
    """A Gaussian whose mean and tenfold range of widths depend on the features."""
    rng = np.random.default_rng(0)
    features = rng.uniform(-1, 1, (100_000, 2))
    return fit_quantiles(
        features,
        build_true_distribution(features).rvs(random_state=rng),
        1 - TAIL_PROBABILITIES,
        rng,
    )


def build_true_distribution(features):
    return stats.norm(5 * features[:, 0] ** 2, 3 ** features[:, 1])


@pytest.mark.parametrize("tail", [0.5, 0.15, 0.03, 0.01])
def test_p_values_match_exact_tail_probabilities(regressor, tail):
    features = np.random.default_rng(1).uniform(-0.9, 0.9, (500, 2))
    ratio = (
        regressor.compute_exceedance(
            regressor(features), build_true_distribution(features).isf(tail)
        )
        / tail
    )
    assert np.median(ratio) == pytest.approx(1, abs=0.1)
    assert 0.6 < ratio.min() < ratio.max() < 1.6


def test_p_values_decrease_with_score_and_are_clipped(regressor):
    values = np.linspace(-50, 50, 2001)
    p_values = regressor.compute_exceedance(regressor(np.zeros((2001, 2))), values)
    assert (np.diff(p_values) <= 0).all()
    assert (p_values[0], p_values[-1]) == (0.999, 0.001)


def test_regressor_round_trips_through_arrays(regressor):
    restored = QuantileRegressor.from_arrays(
        "x", regressor.to_arrays("x") | regressor.to_arrays("other")
    )
    assert np.array_equal(restored(np.eye(2)), regressor(np.eye(2)))


def test_quantiles_are_maximum_over_classes():
    """The wide class has the higher tail and the narrow one the higher median, however rare."""
    rng = np.random.default_rng(0)
    is_wide = rng.random(60_000) < 0.2
    values = np.where(is_wide, rng.normal(0, 3, len(is_wide)), rng.normal(2, 1, len(is_wide)))
    regressor = fit_quantiles(
        rng.random((len(is_wide), 1)), values, 1 - TAIL_PROBABILITIES, rng, 7 * is_wide
    )
    expected = np.maximum(
        stats.norm(0, 3).isf(TAIL_PROBABILITIES), stats.norm(2, 1).isf(TAIL_PROBABILITIES)
    )
    assert regressor(np.array([[0.5]]))[0, 1:-2] == pytest.approx(expected[1:-2], abs=0.25)
