"""Mock stars of published equations of state, none of which is a draw from the prior."""

from pathlib import Path

import pytest
from pytest import approx

from nsray import Inference, infer, read_observations

pytestmark = pytest.mark.slow


def infer_case(case, seed=0):
    stars = read_observations(Path(__file__).parents[1] / f"cases/{case}.csv")
    return infer(stars, seed, Inference(effective_samples=400))


def test_sharp_kink_does_not_favor_twins():
    assert infer_case("one_branch_PT03").log_bayes_factor_twins < 1


def test_connected_hybrid_branch_favors_a_transition():
    posterior = infer_case("one_branch_kink")
    assert posterior.log_bayes_factor_twins < 5 and posterior.log_bayes_factor_transition > 3


@pytest.mark.parametrize("case", ["one_branch_100_stars", "light_stars"])
def test_low_mass_stars_do_not_bound_max_mass_from_above(case):
    posterior = infer_case(case)
    assert posterior.log_bayes_factor_twins < 1
    assert 1.95 < posterior.max_mass.low < 2.42 < posterior.max_mass.high


def test_twins_and_transition_mass_are_recovered():
    posterior = infer_case("twins_SKI5")
    assert (
        posterior.log_bayes_factor_twins > 5
        and "very strongly favour twin stars" in posterior.verdict
    )
    transition = posterior.summary()["hypotheses"]["twins"]["transition_mass"]
    assert transition["median"] == approx(1.356, abs=0.08)


@pytest.mark.parametrize(("case", "radius"), [("stiff_NL3", 14.6), ("stiff_SK272", 13.45)])
def test_stiff_eos_radius_is_recovered(case, radius):
    posterior = infer_case(case)
    assert posterior.radius_1_4.median == approx(radius, abs=0.15)
    assert posterior.log_bayes_factor_transition < 1
    assert "stiffness (high)" in posterior.verdict


def test_seeds_agree_on_precise_stars():
    first, second = (infer_case("precise_30", seed).summary() for seed in (0, 1))
    assert first["log_bayes_factor_twins"] == second["log_bayes_factor_twins"] < -5
    assert (first["log_bayes_factor_bound"], first["log_bayes_factor_error"]) == ("upper", None)
    assert first["log_evidence"] == approx(second["log_evidence"], abs=0.3)
