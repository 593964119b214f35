"""The shipped data sets, and observations in nsray's own file."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest

import nsray
from nsray.io.observation_files import encode_records
from nsray.io.observation_records import serialize_observation
from nsray.observations.likelihood.curve_segments import CurveSegments

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def segments():
    curves = nsray.solve(nsray.MetamodelPrior().sample(200, seed=0), 1e-3)
    return CurveSegments.from_curves(curves[curves.max_mass > 1.8], 0.8)


def test_the_fits_have_the_published_masses_and_radii():
    stars = nsray.read_stars("data-2025", partial=True).with_radii()
    published = nsray.read_stars("nicer")  # Medians, where the fits' moments are means
    assert stars.name == published.name
    assert stars.mass == pytest.approx(published.mass, abs=0.01)
    assert stars.radius == pytest.approx(published.radius, abs=0.2)
    assert stars.radius_error == pytest.approx(published.radius_error, abs=0.05)
    assert "left out: PSR J1614-2230, PSR J0348+0432;" in stars.reading
    with pytest.raises(nsray.InputError, match="also holds PSR J1614"):
        nsray.read_stars("data-2025")


def test_a_mergers_moments_are_near_its_published_values():
    """GW170817 has Λ̃ = 300 +420 −230 at 90% (arXiv:1805.11579)."""
    stored = nsray.read_stars("data-2025", partial=True)[4]
    assert stored.to_rows()[0] == nsray.read_observations("data-2025")[4].compute_moments() | {
        "correlation": 0
    }
    assert (stored.lambda_tilde, stored.lambda_tilde_error) == pytest.approx((300, 200), abs=50)
    assert stored.chirp_mass == pytest.approx(1.186, abs=0.002)


def test_shipped_fits_match_the_original_samples(public_data):
    """On the same draws, so that the sampler's noise cancels."""
    from nsray.inference.checks.leave_one_out import compare_draws, reweight_posterior

    spec = importlib.util.spec_from_file_location("fits", ROOT / "scripts/fit_public_data.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    samples = [
        script.read_original(name, row, public_data) for name, _, row in script.SETS["data-2025"]
    ]
    fits = nsray.read_observations("data-2025")
    fitted = nsray.infer(fits)
    expected = reweight_posterior(
        fitted,
        lambda part: (compare_draws(part, fits, samples) - compare_draws(part, fits, fits))[0].sum(
            axis=0
        ),
    )
    assert fitted.radius_1_4 == pytest.approx(expected.radius_1_4, abs=0.01)
    for attribute in ("log_bayes_factor_twins", "log_bayes_factor_transition"):
        assert getattr(fitted, attribute) == pytest.approx(getattr(expected, attribute), abs=0.03)


def test_without_excludes_or_replaces_a_row():
    rows = nsray.read_observations("data-2025", "j0030-riley-2019", without=["j0030", "GW190425"])
    assert len(rows) == 7
    assert (rows[-1].name, rows[-1].reference.label) == ("PSR J0030+0451", "Riley et al. 2019")
    assert (
        rows[-1]
        .reference.format_bibtex()
        .startswith("@article{Riley2019,\n  author = {Riley, T. E.")
    )
    with pytest.raises(nsray.InputError, match="listed twice"):
        nsray.read_observations("data-2025", "j0030-riley-2019")
    with pytest.raises(nsray.InputError, match=r"called J0031; there are: PSR J0030\+0451"):
        nsray.read_observations("data-2025", without="J0031")


def test_the_command_lists_the_rows(command):
    run = command("observations", "data-2025", "--without", "J0614", "--json")
    rows = json.loads(run.stdout)["observations"]
    assert len(rows) == 7
    assert all(row["reference"]["eprint"] for row in rows)


def test_every_observation_type_round_trips(tmp_path, segments):
    (tmp_path / "band.txt").write_text("n p_low p_high\n0.1 0.4 0.9\n0.2 3 6\n0.3 7 20\n")
    files = ["grid_probability.csv", "samples_two_modes.csv", "merger_black_hole.csv"]
    paths = [ROOT / "tests/cases" / name for name in files]
    paths.append(ROOT / "tests/fixtures/mergers/bilby_result.hdf5")
    (tmp_path / "stars.csv").write_text("\n".join(map(str, ["samples", *paths])))
    observations = [
        *nsray.read_observations("data-2025", tmp_path / "stars.csv"),
        nsray.MassRadius(1.4, 12, 0.1, 0.5, 0.3, name='=1+1, "a_b%" <script>'),
        nsray.MeasuredStar(1.3, (0.1, 0.2), radius=12, radius_error=(1, 2), correlation=0.2),
        nsray.MeasuredStar(1.338, moment_of_inertia=1.4, moment_of_inertia_error=0.1, name="I"),
        nsray.MeasuredMerger(1.19, 300, (100, 200), 0.01, 0.9, 0.05),
        nsray.MeasuredMerger(1.2, 300, 100, name="no ratio"),
        nsray.MaxMass(high=2.3, error=0.1),
        nsray.Pressure(0.32, value=22, error=(7, 10)),
        nsray.NuclearParameter("L", low=40),
        nsray.ChiralBand(tmp_path / "band.txt"),
        nsray.PerturbativeQCD(1.2),
    ]
    (tmp_path / "stored").write_bytes(
        encode_records([serialize_observation(observation) for observation in observations])
    )
    for original, loaded in zip(
        observations, nsray.read_observations(tmp_path / "stored"), strict=True
    ):
        for key in ("name", "kind", "reading", "population", "degrees_of_freedom", "reference"):
            assert getattr(loaded, key) == getattr(original, key)
        assert loaded.mass_range == pytest.approx(original.mass_range)
        np.testing.assert_allclose(loaded.compare(segments), original.compare(segments), atol=1e-8)


def test_newer_corrupt_and_code_records_are_rejected(tmp_path, segments):
    class CustomLikelihood(nsray.Likelihood):
        def log_likelihood(self, quantities):
            return -quantities.max_mass

    path, merger = (
        tmp_path / "stored.json",
        serialize_observation(nsray.read_observations("data-2025")[4]),
    )
    path.write_bytes(encode_records([merger]).replace(b'version": 1', b'version": 2'))
    with pytest.raises(nsray.InputError, match="Upgrade nsray"):
        nsray.read_observations(path)
    merger["values"]["nodes"][0][5] = 1000
    path.write_bytes(encode_records([merger]))
    with pytest.raises(nsray.InputError, match="GW170817 is damaged"):
        nsray.read_observations(path)
    path.write_bytes(encode_records([serialize_observation(CustomLikelihood())]))
    with pytest.raises(nsray.InputError, match="CustomLikelihood was a likelihood in Python"):
        nsray.read_observations(path)[0].compare(segments)
