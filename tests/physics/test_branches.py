import numpy as np
import pytest
from pytest import approx
from scipy.interpolate import CubicSpline

from nsray import AgnosticPrior, HybridPrior, InputError, Transition, read_eos, solve, tabulated_eos
from nsray.eos.equation_of_state import Ensemble
from nsray.stellar.branches import Branches
from tests.physics import analytic_tables, reference_solver

TWINS = np.column_stack(
    [[0.8, 1.2, 1.5, 1.45, 1.4, 1.8, 2.1, 2.05], [13, 13, 13, 12.5, 12, 11.5, 11, 10], np.ones(8)]
)


@pytest.fixture(scope="module")
def curves():
    return solve(HybridPrior().sample(300, seed=2))


@pytest.fixture(scope="module")
def spiral():
    """Quark stars from the independent integrator, on through a second maximum of the mass."""
    pieces = reference_solver.extract_segments(tabulated_eos([240, 3e7], [0, 1e7]))
    stars = np.array(
        [reference_solver.integrate_star(pieces, p)[:3] for p in np.geomspace(5, 9e6, 40)]
    )
    assert (np.diff(np.sign(np.diff(stars[:, 0]))) != 0).sum() >= 3
    return stars


def test_sampled_branches_match_their_curves(curves):
    table = curves.sample_branches()
    assert table.max_mass == approx(curves.max_mass, nan_ok=True)
    assert (table.branch_count == curves.branch_count).all()
    assert (table.has_twins() == curves.has_twins()).all() and 20 < table.has_twins().sum() < 280
    assert table.find_first_branch_end(1.3) == approx(
        curves.find_first_branch_end(1.3), nan_ok=True
    )
    assert table.radius_at(1.4) == approx(curves.radius_at(1.4), abs=0.01, nan_ok=True)


@pytest.mark.parametrize("name", ["radius", "tidal_deformability", "moment_of_inertia"])
def test_columns_interpolate_on_both_twin_branches(name):
    curves = solve(Ensemble.of([tabulated_eos(*analytic_tables.tabulate_twin_eos())]))
    masses, branch_quantiles = np.array([[1.39, 1.39, 2.5]]), np.array([[0.2, 1.0, 0.0]])
    values = curves.sample_branches().interpolate_column(
        name, np.array([0]), masses, branch_quantiles
    )[0]
    assert values == approx(
        [*curves.stars_at(1.39).get_column(name), np.nan], rel=1e-3, nan_ok=True
    )


def test_stored_columns_and_selections_keep_their_ids(curves):
    table = curves.sample_branches(8)
    stored = Branches.from_columns({"eos": 10 * table.curve, "mass": table.mass, "branch": [0]})
    selected = stored[[7, 2, 7]]
    assert selected.ids.tolist() == [70, 20, 70] and list(selected.columns) == ["mass"]
    assert selected.max_mass == approx(curves.max_mass[[7, 2, 7]])
    assert Branches.from_curves([curves[7], curves[2]]).max_mass == approx(selected.max_mass[:2])
    with pytest.raises(InputError, match="no radius, only mass"):
        selected.radius_at(1.4)


@pytest.mark.parametrize("direction", [1, -1])
def test_import_drops_unstable_stars(direction):
    table = Branches.from_sequences([TWINS[:1], TWINS[::direction], TWINS[:3]], min_mass=0.9)
    assert table.branch_count.tolist() == [0, 2, 1] and table.has_twins().tolist() == [0, 1, 0]
    assert table.mass[:2, [0, -1]] == approx(np.array([[0.9, 1.5], [1.4, 2.1]]))
    assert table.radius[:2, [0, -1]] == approx(np.array([[13, 13], [12, 11]]))


@pytest.mark.parametrize("digits", [8, 3, 2])
def test_imported_final_spiral_is_not_a_branch(spiral, digits):
    dense = CubicSpline(np.arange(40), spiral)(np.linspace(0, 39, 2000))
    table = Branches.from_sequences([spiral.round(digits), dense.round(digits)])
    assert table.branch_count.tolist() == [1, 1]
    assert table.max_mass == approx(spiral[:, 0].max(), abs=0.01)


def test_sequence_sorted_by_mass_is_rejected(spiral):
    with pytest.raises(InputError, match="sorted by mass"):
        Branches.from_sequences([spiral[spiral[:, 0].argsort()]])


def test_stable_stars_round_trip_preserves_branch_count(curves):
    table = curves.sample_branches(30)
    stars = np.dstack([table.mass, table.radius, table.tidal_deformability])
    sequences = [stars[table.curve == k].reshape(-1, 3) for k in range(len(table))]
    imported = Branches.from_sequences(sequences)
    resolvable = ~np.isin(np.arange(len(table)), table.curve[np.ptp(table.mass, axis=1) < 2e-3])
    assert resolvable.sum() > 200
    assert (imported.branch_count == curves.branch_count)[resolvable].all()


@pytest.mark.parametrize(("name", "count"), [("SK272", 1), ("SK272_3505", 2), ("SKI5_2009", 2)])
def test_published_curves_have_the_branches_of_their_tables(public_data, name, count):
    stars = np.loadtxt(public_data / f"eos/twins/macro-{name}.csv", delimiter=",", skiprows=1)
    imported = Branches.from_sequences([stars[:, 1:]])
    solved = solve(read_eos(public_data / f"eos/twins/{name}.csv")).table
    assert len(imported.curve) == len(solved.curve) == count
    assert imported.mass[:, -1] == approx(solved.mass[:, -1], rel=5e-3)


def test_sampled_branches_have_no_large_mass_gap():
    """Regression test: the points must not cluster where the mass is nearly constant."""
    for prior in (AgnosticPrior(), Transition().build_prior(AgnosticPrior())):
        branches = solve(prior.sample(3000, seed=0), 1e-3).sample_branches(200, 0.5)
        assert np.diff(branches.mass).max() < 0.2
