import pickle

import numpy as np
import pytest

import nsray
from nsray import InputError, Stars
from nsray.io.observation_builder import as_observations
from nsray.io.star_files import parse_stars
from nsray.observations.measured.stars import split_unsupported
from nsray.observations.measured.table import ObservationTable


def test_scalar_error_is_broadcast():
    stars = Stars(mass=[1.4, 1.2], radius=[12, 11], mass_error=0.1, radius_error=[0.2, 0.3])
    assert stars.to_sorted_array().tolist() == [[[1.2, 11, 0.1, 0.3, 0], [1.4, 12, 0.1, 0.2, 0]]]


def test_sorted_array_ignores_row_order_at_equal_masses():
    stars = Stars([1.4, 1.4, 1.4], [12, 11, 12], 0.1, [0.3, 0.2, 0.1])
    assert np.array_equal(stars.to_sorted_array(), stars[::-1].to_sorted_array())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"radius": [12, 12000]}, r"Star 2 \(b\) has a radius of 12000 km"),
        ({"mass_error": [-0.1, 0.1]}, r"Star 1 \(a\) has a mass_error of -0.1"),
        ({"mass": [1.4, np.nan]}, "Star 2 .* mass of nan"),
        ({"correlation": 1}, "correlation of 1"),
        ({"radius": [1, 2, 3]}, r"radius has the shape \(3,\)"),
        ({"mass": ["heavy", "light"]}, "array of numbers"),
        ({"mass": []}, "shape"),
    ],
)
def test_invalid_star_is_rejected_with_its_label(overrides, message):
    fields = {"mass": [1.4, 1.2], "radius": [12, 11], "mass_error": 0.1, "radius_error": 0.2}
    with pytest.raises(InputError, match=message):
        Stars(**fields | overrides, name=["a", "b"])


def test_one_set_indexes_and_iterates_over_its_stars():
    stars = Stars([1.4, 1.2, 2.0], [12, 11, 10], 0.1, 0.2, name="abc")
    assert [(float(star.mass), star.name) for star in stars] == [
        (1.4, ("a",)),
        (1.2, ("b",)),
        (2.0, ("c",)),
    ]
    assert (len(stars), stars[-1].radius, stars[1:].name) == (3, 10, ("b", "c"))
    with pytest.raises(IndexError):
        stars[3]


def test_many_sets_index_and_iterate_over_the_sets():
    sets = Stars([[1.4, 1.2, 2.0], [1.5, 1.3, 2.1]], 12, 0.1, 0.2, name="abc")
    assert (len(sets), sets.count, sets[len(sets) - 1].name) == (2, 3, ("a", "b", "c"))
    assert [star_set.mass.tolist() for star_set in sets] == sets.mass.tolist()
    assert sets[:, 1:].name == ("b", "c")


MERGER = {"chirp_mass": 1.2, "lambda_tilde": 400, "lambda_tilde_error": 50}
STAR = {"mass": 1.4, "radius": 12, "mass_error": 0.1, "radius_error": 0.2}
TIDAL = {"mass": 1.4, "tidal_deformability": 400, "tidal_deformability_error": 50}


def test_text_constructor_and_rows_give_same_mixed_set():
    text = "M,dM,R,dR,Λ,σ_Λ,chirp_mass,lambda_tilde,z\n1.4,0.1,12,0.2,,,,,\n1.4,,,,400,50,,,\n"
    parsed = parse_stars(text + ",,,,,,1.32,400 +60 -40,0.1")
    np.testing.assert_allclose(
        parsed.to_sorted_array(), Stars.from_rows([MERGER, STAR, TIDAL]).to_sorted_array()
    )
    assert (
        parsed.count_description == "2 stars and 1 merger"
        and "50" in parsed.describe_averaged_errors()[0]
    )
    merger_only = Stars(chirp_mass=[1.2], lambda_tilde=[400], lambda_tilde_error=50)
    np.testing.assert_allclose(merger_only.to_sorted_array(), parsed[2:].to_sorted_array())
    assert parsed.with_radii().to_rows() == [STAR | {"correlation": 0}]
    assert parsed.with_radii().reading.endswith("having no radius: Star 2, Star 3")
    star, tidal, merger = as_observations(parsed)
    assert merger.chirp_mass.value == pytest.approx(1.2) and merger.lambda_tilde == (400, 40, 60)
    assert tidal.measurements["tidal_deformability"] == (400, 50, 50) and isinstance(
        star, nsray.MassRadius
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (STAR | TIDAL, "Star 2 cannot also have a radius"),
        (MERGER | {"mass": 1.4}, "cannot also have a mass"),
        (STAR | {"redshift": 0.1}, "cannot also have a redshift"),
        (MERGER | {"mass_ratio": 0.9}, "no mass_ratio_error"),
        ({"chirp_mass": 1.2, "lambda_tilde": 400}, "no lambda_tilde_error"),
        (STAR | {"lambda_tilde_error": 5}, "no lambda_tilde, only its error"),
        (TIDAL | {"correlation": 0.5}, "no radius"),
        (STAR | {"moment_of_inertia": 1.3}, "Stars have no moment_of_inertia"),
        (MERGER | {"chirp_mass": 30}, "chirp_mass of 30"),
    ],
)
def test_inconsistent_row_is_rejected(row, message):
    with pytest.raises(InputError, match=message):
        Stars.from_rows([STAR, row])


def test_equivalent_radius_is_accurate_with_gaussian_noise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A file named FSU2R would take precedence over the built-in EOS.
    (star,) = nsray.solve(nsray.read_eos("FSU2R")).stars_at(1.6)
    row = TIDAL | {"mass": 1.6, "tidal_deformability": star.tidal_deformability}
    exact = Stars.from_rows([row | {"tidal_deformability_error": 0}]).equivalent_radii[0, 1]
    assert exact == pytest.approx(star.radius, rel=0.03)
    for error in (20, 2000):
        noisy = np.random.default_rng(0).normal(star.tidal_deformability, error, 4000)
        rows = Stars(1.6 + 0 * noisy, tidal_deformability=noisy, tidal_deformability_error=error)
        pulls = (rows.equivalent_radii[:, 1] - exact) / rows.equivalent_radii[:, 3]
        assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=0.3)


def test_stars_are_a_view_of_the_supported_columns():
    inertia = {"moment_of_inertia": 1.3, "moment_of_inertia_error": 0.1}
    rows = [STAR | TIDAL | inertia, TIDAL, MERGER]
    table = ObservationTable.from_rows(rows)
    assert table.to_rows() == rows and table[1:].to_rows() == rows[1:]
    supported, unsupported = split_unsupported(table)
    assert {field: mask.tolist() for field, mask in unsupported.items()} == {
        "tidal_deformability": [True, False, False],
        "moment_of_inertia": [True, False, False],
    }
    expected = [row | {"correlation": 0} for row in (STAR, TIDAL, MERGER)]
    assert Stars.from_table(supported).to_rows() == expected


def test_stars_survive_pickling():
    stars = pickle.loads(pickle.dumps(Stars.from_rows([STAR, MERGER])))
    assert stars.tidal.tolist() == [False, True] and np.isnan(stars.redshift).all()
    with pytest.raises(AttributeError, match="radii"):
        _ = stars.radii
