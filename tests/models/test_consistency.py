"""The consistency check: models reject sets of stars that no curve fits."""

import json

import numpy as np
import pytest

import nsray
from nsray import Branches, NoFit, Stars
from nsray.observations.measured.consistency import find_outlier, find_outlier_row
from nsray.simulation.campaign import observe_radii
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.randomized_sets import simulate_tidal_sets

MASSES = np.linspace(1.1, 2.0, 15)
IS_MIDDLE_STAR = np.arange(15) == 7


@pytest.fixture(scope="module")
def fsu2r():
    return Branches.from_curves([nsray.solve(nsray.read_eos("FSU2R"))])


def find_outlier_indices(table):
    return find_outlier(*np.moveaxis(table[..., :4], -1, 0))


@pytest.mark.parametrize("model", ["third-family", "sound-speed", "flow-set1-n15"])
def test_models_reject_and_name_outlier_in_any_order(fsu2r, model):
    radii = fsu2r.interpolate_column("radius", np.zeros(1, int), MASSES[None])[0]
    stars = Stars(MASSES, radii - IS_MIDDLE_STAR, 0.05, 0.1, name="abcdefghijklmno")
    with pytest.raises(NoFit, match=r"No curve fits.*\(h\) is the furthest.*errors\.$"):
        nsray.load_model(model).score(stars[np.random.default_rng(0).permutation(15)])
    with pytest.raises(NoFit):
        nsray.load_model(model).score(Stars(MASSES, np.resize([10.5, 14], 15), 0.1, 0.1))


@pytest.mark.parametrize("radii", [12 + 2 * IS_MIDDLE_STAR, np.linspace(10, 15.5, 15)])
def test_large_outlier_and_steep_radii_are_rejected(radii):
    with pytest.raises(NoFit):
        nsray.load_model("third-family").score(Stars(MASSES, radii, 0.02, 0.1))


@pytest.mark.parametrize(("model", "field"), [("third-family", "p_value"), ("sound-speed", "cs2")])
def test_inconsistent_set_is_masked_without_failing_batch(model, field):
    stars = Stars([MASSES] * 2, [12.5 + 0 * MASSES, 12.5 - IS_MIDDLE_STAR], 0.05, 0.1)
    loaded = nsray.load_model(model)
    results = loaded.score(stars)
    expected = getattr(loaded.score(stars[0]), field)
    assert getattr(results, field).mean(axis=0).tolist() == pytest.approx(expected, rel=1e-4)
    assert np.isnan(getattr(results[1], field)).all() and "Star 8" in results[1].refusal
    payload = json.loads(json.dumps(results.as_json(), allow_nan=False))
    assert payload["refusal"][0] == "" and set(np.ravel(payload[field][1])) == {None}
    assert not np.any(payload.get("detected", payload.get("constrained"))[1])


def test_outlier_of_1_km_is_usually_identified(fsu2r):
    source = {"masses": {"low": 1.0, "high": 2.0}, "mass_error": 0.05, "radius_error": 0.1}
    table = observe_radii(
        InjectedCurves.from_cycle(fsu2r, 1000), np.random.default_rng(5), count=15, **source
    )
    table[:, 7, 1] -= 1
    assert (find_outlier_indices(table) == 7).mean() > 0.88


@pytest.mark.parametrize(("count", "set_count"), [(5, 4000), (15, 4000), (60, 1500)])
def test_false_rejection_rate_below_half_percent(fsu2r, count, set_count):
    rng = np.random.default_rng(5)
    curves = nsray.solve(nsray.HybridPrior().sample(6000, seed=5))
    curves = curves[curves.max_mass > 2].sample_branches()
    twins = curves.has_twins()
    shifted = InjectedCurves.from_cycle(fsu2r, set_count).insert_gap(
        1.5, rng.uniform(0.2, 2, (set_count, 1))
    )
    for truths in (
        *(InjectedCurves.from_cycle(curves[mask], set_count) for mask in (twins, ~twins)),
        shifted,
    ):
        for mass, radius in ((0, 0), ({"high": 0.1}, {"high": 0.2}), (0.05, 0.1)):
            table = observe_radii(truths, rng, count=count, mass_error=mass, radius_error=radius)
            assert (find_outlier_indices(table) >= 0).mean() < 0.005


def test_false_rejection_rate_with_mergers_below_half_percent():
    curves = nsray.solve(nsray.HybridPrior().sample(6000, seed=5))
    curves = curves[(curves.max_mass > 2) & curves.has_twins()].sample_branches()
    table = simulate_tidal_sets(
        InjectedCurves.from_cycle(curves, 3000), 25, (0.15, 0.4), np.random.default_rng(5)
    )
    assert (find_outlier_row(table) >= 0).mean() < 0.005
