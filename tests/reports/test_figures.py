"""The data that figures plot, compared with closed forms and with the solver."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

import nsray
from nsray.observations.intervals import Band
from nsray.observations.measured.binaries import (
    compute_chirp_mass,
    compute_component_masses,
    compute_tidal_weights,
)

CASES_DIRECTORY = Path(__file__).parents[1] / "cases"
CURVE = nsray.solve(nsray.piecewise_polytrope(15.11, [3.005, 2.988, 2.851]))  # SLy


def create_axes():
    return Figure().subplots()


def select_series(data, name):
    return {key: values[data["series"] == name] for key, values in data.items()}


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_twins_have_one_band_per_branch(vertical_twins, level):
    data = nsray.draw_mass_radius(create_axes(), vertical_twins, level)
    for name, masses, expected_median in (("First", (1, 1.6), 13.5), ("Second", (1.4, 2.2), 10.5)):
        band = select_series(data, f"{name} branch")
        assert band["mass"][[0, -1]] == approx(masses, abs=1e-3)
        assert band["radius"] == approx(expected_median, abs=0.01)
        assert band["radius_low"] == approx(expected_median - level / 2, abs=0.01)
        assert band["radius_high"] == approx(expected_median + level / 2, abs=0.01)
        assert band["share"] == approx(1)


def test_stellar_band_matches_solver_intervals(posterior):
    radii = select_series(
        nsray.draw_mass_radius(create_axes(), posterior, 0.68, "one_branch"), "Posterior"
    )
    tidal_data = nsray.draw_band(
        create_axes(), posterior, "tidal_deformability", 0.68, "one_branch"
    )
    tidal_band, draws = (
        select_series(tidal_data, "Posterior"),
        posterior.hypotheses["one_branch"].draws,
    )
    for row in (5, 20, 35, 45):
        mass = radii["mass"][row]
        actual = [radii[f"radius{end}"][row] for end in ("", "_low", "_high")]
        assert actual == approx(draws.radius_at(mass, 0.68), abs=0.02)
        assert radii["share"][row] == approx(draws.stars_at(mass)[1].sum())
        expected = draws.tidal_deformability_at(mass, 0.68).high
        assert tidal_band["tidal_deformability_high"][row] == approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("quantity", "x", "method"),
    [
        ("pressure_at_density", "density", "pressure_at_density"),
        ("pressure", "energy_density", "pressure_at"),
        ("sound_speed_squared", "energy_density", "sound_speed_squared_at"),
        ("trace_anomaly", "energy_density", "trace_anomaly_at"),
    ],
)
def test_eos_band_matches_weighted_quantiles(posterior, quantity, x, method):
    band = select_series(
        nsray.draw_band(create_axes(), posterior, quantity, 0.6, "smooth"), "Posterior"
    )
    draws = posterior.hypotheses["smooth"].draws
    values = draws.evaluate(lambda curves: getattr(curves.ensemble, method)(band[x][35]))
    below = [draws.weights @ (values < band[quantity + end][35]) for end in ("_low", "", "_high")]
    assert below == approx([0.2, 0.5, 0.8], abs=0.02)


def test_gaussian_contour_is_68_percent_ellipse():
    star = nsray.MassRadius(1.4, 12.5, 0.1, 0.8, 0.5, name="star")
    data = nsray.draw_curves(create_axes(), {"mine": CURVE}, [star])
    contour, curve = select_series(data, "star"), select_series(data, "mine")
    x, y = (contour["mass"] - 1.4) / 0.1, (contour["radius"] - 12.5) / 0.8
    assert (x * x - x * y + y * y) / 0.75 == approx(-2 * np.log(0.32), rel=0.02)
    assert curve["mass"].max() == approx(CURVE.max_mass)


def test_added_star_with_duplicate_name_is_drawn(posterior):
    old, new = (nsray.MassRadius(1.4, radius, 0.1, 0.2) for radius in (11, 13))
    before, after = (
        replace(posterior, observations=observations) for observations in ([old], [old, new])
    )
    contour = select_series(nsray.draw_mass_radius(create_axes(), after, before=before), "star")
    assert contour["radius"].mean() == approx(13, abs=0.05)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_sources_are_labeled_and_long_legend_fits_axes(count):
    kinds = {
        "radius": lambda name: nsray.MassRadius(1.4, 12, 0.1, 0.5, name=name),
        "mass": lambda name: nsray.PulsarMass(2, 0.05, name=name),
        "merger": lambda name: nsray.MeasuredMerger(1.2, 300, 100, name=name),
    }
    for kind, create_observation in kinds.items():
        axes, names = Figure(figsize=(4, 4)).subplots(), [f"{kind} {k}" for k in range(count)]
        nsray.draw_curves(
            axes, {f"{name:.<28}": CURVE for name in names}, [*map(create_observation, names)]
        )
        axes.figure.draw_without_rendering()
        assert {text.get_text() for text in axes.texts} == set(names)
        assert axes.get_legend().get_window_extent().width < axes.bbox.width


@pytest.mark.parametrize("kind", ["values", "samples", "black hole"])
def test_merger_density_is_centered_on_component_radius(kind):
    rng, chirp = np.random.default_rng(0), compute_chirp_mass(1.45, 1.3)
    stars = [CURVE.stars_at(mass)[0] for mass in (1.45, 1.3)]
    deformabilities = np.array([star.tidal_deformability for star in stars])
    scatter = rng.normal(1, 0.05, (2, 2000)) * deformabilities[:, None]
    masses = compute_component_masses(chirp, rng.normal(1.3 / 1.45, 0.01, 2000))
    merger = {
        "values": lambda: nsray.MeasuredMerger(
            chirp, deformabilities @ compute_tidal_weights(1.3 / 1.45), 20, 0, 1.3 / 1.45, 0.01
        ),
        "samples": lambda: nsray.Merger(*masses, *scatter),
        "black hole": lambda: nsray.Merger(5 * masses[0], masses[1], 0 * masses[0], scatter[1]),
    }[kind]()
    masses, radii, density = merger.tabulate_density()
    assert np.average(radii, weights=density.sum(0)) == approx(stars[1].radius, rel=0.03)
    expected_mass = 1.3 if kind == "black hole" else 1.375
    assert np.average(masses, weights=density.sum(1)) == approx(expected_mass, abs=0.01)


@pytest.mark.parametrize(
    "source", ["data-2025", str(CASES_DIRECTORY / "twins_SKI5.csv")], ids=["shipped", "mock"]
)
def test_source_labels_are_complete_and_do_not_overlap(source):
    observations = nsray.read_observations(source)
    with nsray.journal_style():
        axes = Figure(figsize=(4, 4)).subplots()
        nsray.draw_curves(axes, {"mine": CURVE}, observations)
        boxes = [text.get_window_extent() for text in axes.texts]
    assert len({text.get_text() for text in axes.texts}) == len(observations) > 1
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_corner_plot_accepts_parameters_derived_quantities_and_functions(posterior):
    quantities = {
        "R": "radius_1_4",
        "c": "cs2_2",
        "jump": "relative_jump",
        "2M": lambda curves: 2 * curves.max_mass,
    }
    figure = Figure()
    data = nsray.draw_corner(figure, posterior, quantities, 0.68)
    with_transition = 1 - posterior.probability("smooth")
    assert data["weight"].sum() == approx(with_transition, abs=1e-3)
    assert f"Only the {with_transition:.0%}" in figure.texts[0].get_text()
    assert len(figure.axes) == 16 and data["2M"].min() > 3.6


def test_corner_plot_weights_both_twins(vertical_twins):
    data = nsray.draw_corner(Figure(), vertical_twins, ["radius_1_5", "radius_2"])
    assert data["weight"] @ data["radius_1_5"] == approx(12, abs=0.01)
    assert data["weight"] @ data["radius_2"] == approx(10.5, abs=0.01)


def test_any_provider_of_precomputed_bands_is_drawn():
    class LinearBands:
        observations = ()

        def band(self, quantity, level, prior):
            x, half_width = np.linspace(100, 1000, 10), 0.2 if prior else 0.1
            return Band(x, x / 2000, x / 2000 - half_width, x / 2000 + half_width, np.ones(10))

        def compute_max_central_density(self, quantity):
            return 800.0

    data = nsray.draw_band(create_axes(), LinearBands(), "sound_speed_squared")
    for name, half_width in (("Approximation", 0.1), ("Prior", 0.2)):
        band = select_series(data, name)
        expected = np.linspace(0.05, 0.5, 10) + half_width
        assert band["sound_speed_squared_high"] == approx(expected)
    with pytest.raises(nsray.InputError, match="hypothesis='twins'"):
        nsray.draw_band(create_axes(), LinearBands(), "sound_speed_squared", hypothesis="twins")


def test_draw_priors_has_one_row_per_valid_posterior(posterior, vertical_twins):
    posteriors = {"a": posterior, "refused": nsray.InputError("No."), "b": vertical_twins}
    data = nsray.draw_priors(Figure().subplots(1, 5), posteriors)
    assert list(data["prior"]) == ["a", "b"]
    assert data["max_mass"] == approx([posterior.max_mass.median, 2.2])
    assert data["log_bayes_factor_twins"] == approx(
        [posterior.log_bayes_factor_twins, np.nan], nan_ok=True
    )


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (
            lambda posterior: nsray.draw_band(create_axes(), posterior, "radius"),
            "only of tidal_deformability",
        ),
        (lambda posterior: nsray.draw_mass_radius(create_axes(), posterior, 90), "between 0 and 1"),
        (
            lambda posterior: nsray.draw_mass_radius(create_axes(), posterior, hypothesis="twin"),
            "draws of smooth",
        ),
        (lambda posterior: nsray.draw_corner(Figure(), posterior, ["radius"]), "radius_1_4.*cs2_1"),
        (
            lambda posterior: nsray.draw_corner(Figure(), posterior, ["max_mass", "max_mass"]),
            "different",
        ),
        (
            lambda posterior: nsray.draw_corner(Figure(), posterior, ["symmetry_slope"]),
            "Too few draws have",
        ),
        (lambda posterior: nsray.draw_priors([create_axes()], {"a": posterior}), "5 axes"),
    ],
)
def test_invalid_arguments_raise_input_error(posterior, draw, message):
    with pytest.raises(nsray.InputError, match=message):
        draw(posterior)
