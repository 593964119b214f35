import numpy as np
import pytest
from pytest import approx

from nsray import AgnosticPrior, FixedPrior, InputError, read_eos, solve, tabulated_eos
from nsray.eos.equation_of_state import Ensemble
from nsray.eos.priors.registry import NAMED_PRIORS
from nsray.io.curve_sets import load_curve_set, split_members
from tests.physics import analytic_tables


@pytest.fixture(scope="module")
def solved_curves():
    twin_eos = tabulated_eos(*analytic_tables.tabulate_twin_eos())
    return solve(Ensemble.of([read_eos("FSU2R"), twin_eos]))


@pytest.fixture
def curve_path(solved_curves, tmp_path):
    branch, path = solved_curves[0].branches[0], tmp_path / "curve.dat"
    np.savetxt(path, np.column_stack([branch.mass, branch.radius]), header="mass radius")
    return path


def test_load_curve_set_gives_same_curve_for_every_input_type(curve_path):
    eos = read_eos("FSU2R")
    curve = solve(eos)
    with_eos = ["FSU2R", eos, Ensemble.of([eos]), curve, curve.curve_set]
    for source in [*with_eos, curve.table, curve_path]:
        curves = load_curve_set(source)
        assert curves.radius_at(1.4) == approx([curve.stars_at(1.4)[0].radius], rel=1e-3)
        assert curves.has_eos == any(source is other for other in with_eos)
    with pytest.raises(InputError, match="not a float"):
        load_curve_set(1.4)


def test_imported_curves_report_missing_capabilities(solved_curves, curve_path):
    imported = load_curve_set(curve_path)
    assert solved_curves.has_column("tidal_deformability")
    assert imported.has_column("radius") and not imported.has_column("tidal_deformability")
    for attribute in ("ensemble", "densest_centres"):
        with pytest.raises(InputError, match="no equation of state"):
            getattr(imported, attribute)


def test_table_keeps_transition_mass_but_not_density_jump(solved_curves):
    solved, tabulated = solved_curves.transitions, solved_curves.table.transitions
    assert solved.jump == approx([np.nan, 350], rel=1e-3, nan_ok=True)
    assert tabulated.mass == approx(solved.mass, abs=0.01, nan_ok=True)
    assert np.isnan(tabulated.jump).all()


def test_split_members_keeps_equations_of_state(solved_curves):
    assert [member for _, member in split_members(solved_curves)] == [*solved_curves.ensemble]
    members = split_members(solved_curves.table)
    assert [(name, *curve.branch_count) for name, curve in members] == [
        ("curve 1", 1),
        ("curve 2", 2),
    ]


def test_only_finite_prior_has_members_and_input_path(curve_path):
    fixed, parametric = FixedPrior(source=str(curve_path)), AgnosticPrior()
    assert fixed.is_finite_set and fixed.input_path == str(curve_path)
    assert fixed.members.names == ["curve.dat"]
    assert not parametric.is_finite_set and parametric.input_path is None
    with pytest.raises(InputError, match="not a finite set"):
        _ = parametric.members


@pytest.mark.parametrize("name", NAMED_PRIORS)
def test_named_prior_has_references(name):
    assert NAMED_PRIORS[name]().references
