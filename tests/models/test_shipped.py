"""The shipped models, on stars simulated from the priors independently of the study code."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nsray
from nsray import InputError
from nsray.models.registry import SHIPPED_DIRECTORY

SET_COUNT = 5000
SET_1, SET_2 = (0.1, 0.2), (0.136, 0.626)


def draw_massive_curves(prior, count):
    curves = nsray.solve(prior.sample(count, seed=2027))
    return curves[curves.max_mass >= 2]


@pytest.fixture(scope="module")
def mean_field():
    curves = draw_massive_curves(nsray.MeanFieldPrior(), 12_000)
    return curves[np.arange(SET_COUNT) % len(curves)]


@pytest.fixture(scope="module")
def smooth_ensembles(mean_field):
    agnostic = draw_massive_curves(nsray.SoundSpeedPrior.continuous(), SET_COUNT)
    return mean_field[:2500], agnostic[agnostic.branch_count == 1][:2500]


@pytest.fixture(scope="module")
def kinked():
    strong = {"transition_density": (250, 700), "relative_jump": (0.3, 1), "core_cs2": (0.6, 1)}
    curves = draw_massive_curves(nsray.HybridPrior(hadronic="mean-field", **strong), 12_000)
    return curves[curves.branch_count == 1]


def compute_radii(curves, mass):
    return np.column_stack([curves.radius_at(column) for column in mass.T])


def simulate_stars(curves, count, errors, gap=0.0, critical_mass=1.5, equal_errors=False):
    rng = np.random.default_rng(0)
    mass = rng.uniform(1, curves.max_mass[:, None], (len(curves), count))
    sigma = np.array(errors)[:, None, None] * (np.ones if equal_errors else rng.random)(
        (2, *mass.shape)
    )
    stars = nsray.Stars(
        *rng.normal([mass, compute_radii(curves, mass) - gap * (mass > critical_mass)], sigma),
        *sigma,
    )
    return stars[(mass > critical_mass).any(1) & (mass < critical_mass).any(1)] if gap else stars


def compute_detection_rate(name, stars):
    return nsray.load_model(name).score(stars).detected.mean()


@pytest.mark.parametrize(
    ("name", "count", "errors", "equal_errors"),
    [
        ("flow-set1-n15", 15, SET_1, False),
        ("flow-set1-n15", 15, SET_1, True),
        ("flow-set1-n15", 15, (0.025, 0.05), True),
        ("flow-set1-n5", 5, SET_1, True),
        ("flow-set2-n15", 15, SET_2, False),
        ("flow-set2-n5", 5, SET_2, False),
        ("flow-set0-n15", 15, (0, 0), True),
        ("flow-set0-n5", 5, (0, 0), True),
    ],
)
def test_flow_false_alarm_rate_near_one_percent(mean_field, name, count, errors, equal_errors):
    assert (
        0.003
        < compute_detection_rate(
            name, simulate_stars(mean_field, count, errors, equal_errors=equal_errors)
        )
        < 0.02
    )


@pytest.mark.parametrize(
    ("name", "critical_mass", "gap", "min_rate"),
    [
        ("flow-set1-n15", 1.5, 0.6, 0.65),
        ("flow-set1-n15", 1.5, 0.8, 0.92),
        ("flow-set1-n15", 1.5, 1.0, 0.98),
        ("flow-set1-n15", 1.8, 1.6, 0.95),
    ],
)
def test_flow_detects_gaps(mean_field, name, critical_mass, gap, min_rate):
    assert (
        compute_detection_rate(name, simulate_stars(mean_field, 15, SET_1, gap, critical_mass))
        >= min_rate
    )


def compute_both_rates(stars):
    result = nsray.load_model("third-family").score(stars)
    assert not (result.detected & ~result.break_detected).any()
    return result.break_detected.mean(), result.detected.mean()


@pytest.mark.parametrize(
    ("critical_mass", "gap", "min_rate"),
    [(1.5, 0.4, (0.83, 0.68)), (1.5, 0.6, (0.96, 0.82)), (1.8, 0.8, (0.95, 0.81))],
)
def test_set_detector_detects_breaks_and_second_branches(mean_field, critical_mass, gap, min_rate):
    assert (
        np.array(compute_both_rates(simulate_stars(mean_field, 15, SET_1, gap, critical_mass)))
        >= min_rate
    ).all()


@pytest.mark.parametrize("count", [5, 15, 50])
@pytest.mark.parametrize(
    ("errors", "equal_errors"), [(SET_1, False), (SET_2, False), ((0.1, 1.0), True)]
)
def test_false_break_rate_on_smooth_curves(smooth_ensembles, count, errors, equal_errors):
    rates = [
        compute_both_rates(simulate_stars(curves, count, errors, equal_errors=equal_errors))[0]
        for curves in smooth_ensembles
    ]
    assert 0.001 < np.mean(rates) <= 0.015


@pytest.mark.parametrize("count", [15, 50])
def test_strong_kinks_are_detected_as_breaks_only(kinked, count):
    stars = simulate_stars(kinked, count, SET_1)
    breaks, branches = compute_both_rates(stars)
    assert branches <= 0.015 and breaks > 0.08
    result = nsray.load_model("third-family").score(stars)
    meanings = set(result.meaning[result.break_detected & ~result.detected])
    assert len(meanings) == 1 and "cannot tell a second branch from a kink" in meanings.pop()


def simulate_mergers(curves, count, error, gap=0.0):
    """Simulate equal-mass mergers, with Λ ∝ R⁶ reduced by `gap` above 1.5 M☉."""
    rng = np.random.default_rng(0)
    mass = rng.uniform(1.1, 1.9, (len(curves), count))
    tidal = np.column_stack([curves.value_at("tidal_deformability", column) for column in mass.T])
    tidal *= (1 - gap * (mass > 1.5) / compute_radii(curves, mass)) ** 6
    return nsray.Stars(
        chirp_mass=mass / 2**0.2,
        lambda_tilde=rng.normal(tidal, error),
        lambda_tilde_error=error,
        mass_ratio=1,
        mass_ratio_error=0.02,
    )


def test_merger_detection_and_false_alarm_rates(smooth_ensembles, kinked):
    assert (
        np.mean(
            [compute_both_rates(simulate_mergers(curves, 20, 10))[0] for curves in smooth_ensembles]
        )
        <= 0.015
    )
    assert compute_both_rates(simulate_mergers(kinked, 20, 10))[1] <= 0.015
    assert compute_both_rates(simulate_mergers(smooth_ensembles[0], 20, 10, gap=1.0))[0] > 0.9


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"mass_ratio": 0.3, "mass_ratio_error": 0}, "mass_ratio of 0.3, but third-family was"),
        ({"chirp_mass": 5.0}, "Star 6 implies a mass of 5.7"),
        ({"lambda_tilde": 40_000}, "Star 6 implies a radius of"),
        ({"lambda_tilde": 3000}, "No fit: .* Star 6 is the furthest"),
        ({"lambda_tilde": 30}, "No fit: .* Star 6 is the furthest"),
    ],
)
def test_invalid_merger_is_rejected(row, message):
    rows = [
        {"chirp_mass": chirp, "lambda_tilde": 400 * (1.2 / chirp) ** 6, "lambda_tilde_error": 10}
        for chirp in np.linspace(1.05, 1.35, 11)
    ]
    rows[5] |= row
    with pytest.raises(InputError, match=message):
        nsray.load_model("third-family").score(nsray.Stars.from_rows(rows))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (nsray.PulsarMass(2.0, 0.04, name="radio"), "also holds radio"),
        (
            nsray.MeasuredStar(
                1.4, radius=12, radius_error=1, moment_of_inertia=1.4, moment_of_inertia_error=1
            ),
            "the moment_of_inertia of star",
        ),
        ("stars.csv", "not this str"),
    ],
)
def test_unsupported_observation_in_list_is_rejected(extra, message):
    with pytest.raises(InputError, match=message):
        nsray.load_model("third-family").score([nsray.read_stars("nicer"), extra])


@pytest.mark.slow
def test_false_alarm_rate_on_published_tables():
    from nsray.models.evaluation.detector_evaluation import draw_paper_sets
    from nsray.models.evaluation.evaluation_curves import load_published_curves

    model, rng = nsray.load_model("third-family"), np.random.default_rng(0)
    tables = load_published_curves()
    assert len(tables) > 90
    smooth = [not name.startswith("PT") for name in tables]
    for count in (15, 30):
        results = [
            model.evaluate(draw_paper_sets(curve, 1000, count, SET_1, rng))
            for curve in tables.values()
        ]
        breaks, branches = np.transpose(
            [(result.break_detected.mean(), result.detected.mean()) for result in results]
        )
        assert branches.mean() <= 0.01 and branches.max() <= 0.1
        assert count > 15 or breaks[smooth].mean() <= 0.015


@pytest.mark.parametrize("errors", [(0.1, 0.1), (0.1, 0.4), (0.1, 1.0)])
def test_predicted_power_matches_detection_rate(smooth_ensembles, errors):
    """The power is averaged over the null population, in which 60% of curves have an offset."""
    model, rng, results = nsray.load_model("third-family"), np.random.default_rng(0), []
    for curves in smooth_ensembles:
        stars = simulate_stars(curves, 15, errors, 1.0, equal_errors=True)
        shape = (len(stars.mass), 1)
        offset = rng.uniform(-2, 2.5, shape) * (rng.random(shape) < 0.6)
        shifted = nsray.Stars(stars.mass, stars.radius + offset, *errors)
        results.append(model.evaluate(shifted.to_sorted_array()))
    predicted = np.mean(
        [(result.break_power.mean(), result.power.mean()) for result in results], axis=0
    )
    observed = np.mean(
        [(result.break_detected.mean(), result.detected.mean()) for result in results], axis=0
    )
    assert predicted == pytest.approx(observed, abs=0.1)


@pytest.mark.parametrize("max_mass", [2.1, 5.0])
@pytest.mark.parametrize("errors", [(0.05, 0.2), (0.2, 1.5)])
def test_sound_speed_interval_coverage(max_mass, errors):
    curves, rng = draw_massive_curves(nsray.SoundSpeedPrior(), 3000), np.random.default_rng(0)
    mass = rng.uniform(1, np.minimum(curves.max_mass, max_mass)[:, None], (len(curves), 15))
    stars = nsray.Stars(
        rng.normal(mass, errors[0]), rng.normal(compute_radii(curves, mass), errors[1]), *errors
    )
    estimate, truth = nsray.load_model("sound-speed").score(stars), curves.ensemble.cs2
    covered = ((estimate.cs2_low <= truth) & (truth <= estimate.cs2_high)).mean(axis=0)
    assert covered.min() > 0.85
    assert covered[1:].max() < 0.95
    assert estimate.constrained[:, -1].mean() < 0.05


@pytest.mark.parametrize("name", ["third-family", "sound-speed"])
def test_result_depends_on_every_star_but_not_on_order(name):
    model, stars = nsray.load_model(name), nsray.read_stars("table1")
    expected = model.score(stars).as_json()
    assert model.score(stars[np.random.default_rng(0).permutation(18)]).as_json() == expected
    for offset in np.eye(18):
        perturbed = nsray.Stars(
            stars.mass, stars.radius + offset, stars.mass_error, stars.radius_error
        )
        assert model.score(perturbed).as_json() != expected


def test_flow_score_of_extreme_radii_is_large_and_finite():
    result = nsray.load_model("flow-set1-n15").score(
        nsray.Stars(np.linspace(1, 2, 15), 30, 0.1, 0.2)
    )
    assert result.threshold + 100 < result.score < np.inf
    assert "unlike the mean-field ensemble" in result.meaning


@pytest.mark.parametrize(
    ("name", "count", "radius", "error", "message"),
    [
        ("flow-set1-n15", 14, 12, 0.1, "takes exactly 15 stars, but there are 14"),
        (
            "flow-set1-n15",
            15,
            12,
            0.3,
            "radius_error of 0.3 km, but flow-set1-n15 was trained on 0 to 0.2",
        ),
        ("third-family", 2, 12, 0.1, "takes 3 to 100 stars"),
        ("third-family", 101, 12, 0.1, "takes 3 to 100 stars"),
        ("third-family", 9, 12, 3.6, "trained on 0 to 3.5 km"),
        ("third-family", 9, 25, 0.5, "Star 1 has a radius of 25 ± 0.5 km, outside"),
        ("third-family", 9, 25, 3.0, "mean radius is 25 km, outside"),
        ("sound-speed", 14, 12, 1.0, "there are 14. `nsray infer`"),
        ("sound-speed", 15, 25, 1.0, "outside .* `nsray infer`"),
    ],
)
def test_input_outside_training_domain_is_rejected(name, count, radius, error, message):
    with pytest.raises(InputError, match=message):
        nsray.load_model(name).score(nsray.Stars(np.linspace(1.1, 2, count), radius, 0.05, error))


@pytest.mark.parametrize("file", ["graph-*", "calibration-*", "card.json"])
def test_truncated_model_file_is_named_in_error(tmp_path, file):
    directory = shutil.copytree(SHIPPED_DIRECTORY / "sound-speed", tmp_path / "mine")
    (path,) = directory.glob(file)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=f"mine/{path.name} is"):
        nsray.load_model(directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 3}, "Upgrade nsray"), ({"graph": "../x"}, "damaged")],
)
def test_card_with_newer_version_or_external_path_is_rejected(tmp_path, change, message):
    card = shutil.copytree(SHIPPED_DIRECTORY / "sound-speed", tmp_path / "mine") / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(InputError, match=message):
        nsray.load_model(card.parent)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"prior": {"kind": "sound_speed"}, "file": None}, "the sound-speed ensemble 'mine'"),
        ({"prior": None, "file": "curves/set0.dat"}, "the curves of set0.dat"),
    ],
)
def test_flow_meaning_names_training_ensemble(tmp_path, source, expected):
    file = shutil.copytree(SHIPPED_DIRECTORY / "flow-set1-n5", tmp_path / "flow") / "card.json"
    card = json.loads(file.read_text())
    card["config"]["ensembles"] = {"mine": source}
    file.write_text(json.dumps(card))
    result = nsray.load_model(file.parent).score(nsray.Stars(np.linspace(1, 2, 5), 30, 0.1, 0.2))
    assert result.meaning.startswith(f"These stars are unlike {expected}. ")


def test_scoring_imports_no_heavy_library():
    script = """import sys, nsray
nsray.load_model("third-family").score(nsray.read_stars("table1"))
print({"ray", "torch", "tensorflow", "mlflow", "numba", "matplotlib"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
