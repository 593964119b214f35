import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar

from nsray.models.evaluation import evaluation_curves
from nsray.models.evaluation.detector_evaluation import StraddlingMasses, compute_roc
from nsray.models.evaluation.rate_formatting import compute_wilson_interval
from nsray.models.flow.chi_squared_baseline import ERROR_FLOORS, ChiSquaredBaseline
from nsray.reports.page import Page
from nsray.simulation.injected_curves import InjectedCurves
from nsray.stellar.branches import Branches
from tests.physics import reference_solver

CONSTANT_RADIUS_CURVES = Branches.from_columns(
    {"eos": [0, 1], "mass": [[0.5, 2.0]] * 2, "radius": [[12, 12], [13, 13]]}
)


@pytest.mark.parametrize(
    ("critical_mass", "expected_counts"), [(1.9, {1, 2}), (2.5, {0}), (0.7, {3})]
)
def test_straddling_masses_bracket_critical_mass_in_range(critical_mass, expected_counts):
    masses = StraddlingMasses(critical_mass=critical_mass)
    mass = masses.draw(
        InjectedCurves.from_cycle(CONSTANT_RADIUS_CURVES, 5000), 3, np.random.default_rng(0)
    )
    assert set((mass > critical_mass).sum(axis=1)) == expected_counts


@pytest.mark.parametrize("success_count", [0, 7, 100])
def test_rate_interval_matches_wilson_interval(success_count):
    expected = stats.binomtest(success_count, 100).proportion_ci(method="wilson")
    assert compute_wilson_interval(success_count / 100, 100) == pytest.approx(expected, abs=1e-4)


def test_roc_of_two_gaussians_matches_closed_form():
    rng = np.random.default_rng(0)
    curve = compute_roc(rng.normal(0, 1, 100_000), rng.normal(1, 1, 100_000))
    assert curve["area"] == pytest.approx(stats.norm.cdf(0.5**0.5), abs=0.003)
    assert curve["true"] == pytest.approx(
        stats.norm.sf(stats.norm.isf(curve["false"]) - 1), abs=0.01
    )


def test_chi_squared_is_minimum_over_curves():
    curves = CONSTANT_RADIUS_CURVES
    table = np.array([[[1.2, 12.9, 0.1, 0.2, 0], [2.2, 13.4, 0.1, 0.2, 0]]], np.float32)
    expected = (0.1**2 + 0.4**2) / (0.2**2 + ERROR_FLOORS[1] ** 2) + 0.2**2 / (
        0.1**2 + ERROR_FLOORS[0] ** 2
    )
    assert ChiSquaredBaseline(curves)(table) == pytest.approx([expected], rel=1e-3)


def test_surrogate_hybrid_matches_critical_mass_and_gap():
    """Integrate the transition star and the lightest hybrid star independently with SciPy."""
    eos = evaluation_curves.solve_surrogate_hybrid().eos
    pieces, pressures = reference_solver.extract_segments(eos), eos.knots[:, 1]
    (transition,) = pressures[:-1][(np.diff(pressures) == 0) & (pressures[:-1] > 10)]
    pieces = [piece for piece in pieces if piece[2](piece[0])[1] > 0]
    transition_star = reference_solver.integrate_star(pieces, transition * (1 - 1e-6))
    minimum = minimize_scalar(
        lambda x: reference_solver.integrate_star(pieces, transition * x)[0],
        bounds=(1.05, 3),
        options={"xatol": 0.005},
    )
    assert (
        transition_star[0] == pytest.approx(1.91, abs=0.002)
        and minimum.fun < transition_star[0] - 0.002
    )
    assert transition_star[1] - reference_solver.integrate_star(pieces, transition * minimum.x)[
        1
    ] == pytest.approx(0.77, abs=0.02)


def test_report_page_escapes_html(tmp_path):
    page = Page("<script>")
    page.add_paragraph("<script>")
    page.add_table(["<script>"], [["<script>"]])
    page.write(tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    assert (html.count("<script>"), html.count("&lt;script&gt;")) == (0, 5)
