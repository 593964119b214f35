"""Round trips of result directories and of exported draws."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nsray
from nsray.config import read_settings
from nsray.errors import FileFormatError
from nsray.io.eos.writers import TABLE_WRITERS

QUICK = {"hypothesis": "smooth", "effective_samples": 200}
STAR = nsray.MassRadius(1.4, 12.0, 0.05, 0.6, name="=1+1")
FORMAT_1_RESULT = Path(__file__).parents[1] / "fixtures/format-1/result"


@pytest.fixture(scope="module")
def twins():
    settings = nsray.Inference(hypothesis="twins", effective_samples=200)
    return nsray.infer([STAR, nsray.PulsarMass(2.0, 0.04)], 0, settings)


def test_result_loads_and_reproduces_without_its_input_files(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/band.txt").write_text("n p_low p_high\n0.1 0.4 0.9\n0.2 3 6\n0.3 7 20\n")
    shutil.copy(Path(__file__).parents[1] / "cases/samples_two_modes.csv", tmp_path / "in/a.csv")
    (tmp_path / "in/stars.csv").write_text("samples\na.csv\n")
    evidence = {"chiral": str(tmp_path / "in/band.txt"), "max_mass": {"low": 2.0}}
    settings = nsray.Inference(**QUICK, evidence=evidence)
    posterior = nsray.infer(
        [STAR, *nsray.read_observations(tmp_path / "in/stars.csv")], 7, settings
    )
    nsray.save_result(posterior, out := tmp_path / "result")
    shutil.rmtree(tmp_path / "in")

    loaded = nsray.load_result(out)
    stored = read_settings(out / "settings.yaml", nsray.Inference)
    reproduced = nsray.infer(nsray.read_observations(out), loaded.seed, stored)
    for result in (loaded, reproduced):
        assert result.draws.summary() == posterior.draws.summary()
        assert result.log_evidence == posterior.log_evidence
        assert {item.name for item in result.observations} == {
            item.name for item in posterior.observations
        }
    assert nsray.pulls(loaded)[0].name == "=1+1"

    (out / "observations.json").write_text("{}")
    with pytest.raises(FileFormatError, match="digest does not match"):
        nsray.load_result(out)
    with pytest.raises(nsray.InputError, match="in the way"):
        nsray.save_result(loaded, out)


def test_stored_draws_load_without_the_prior_class(tmp_path):
    class CustomPrior(nsray.AgnosticPrior):
        def from_unit_cube(self, cube):
            return super().from_unit_cube(np.sqrt(cube))

    posterior = nsray.infer(STAR, 0, nsray.Inference(**QUICK, prior=CustomPrior()))
    nsray.save_result(posterior, tmp_path)
    loaded = nsray.load_result(tmp_path)
    assert loaded.radius_1_4 == posterior.radius_1_4
    (old,), (new,) = posterior.draws.parts, loaded.draws.parts
    np.testing.assert_equal(
        *(part.model.compute_parameters(part.points[5:9]) for part in (old, new))
    )
    with pytest.raises(nsray.InputError, match="not its code"):
        nsray.infer(STAR, 0, loaded.settings)


@pytest.mark.parametrize("export_format", ["nmma", "lal"])
def test_result_of_an_exported_prior_loads_after_its_deletion(twins, tmp_path, export_format):
    nsray.export(twins, tmp_path / "set", export_format, 130)
    imprecise = nsray.MassRadius(1.2, 12.0, 0.05, 5.0)
    posterior = nsray.infer(imprecise, 0, nsray.Inference(prior=str(tmp_path / "set")))
    assert posterior.radius_1_4.median == pytest.approx(twins.radius_1_4.median, abs=0.2)
    nsray.save_result(posterior, tmp_path / "result")
    summary = posterior.summary()
    shutil.rmtree(tmp_path / "set")
    assert nsray.load_result(tmp_path / "result").summary() == summary


def test_format_1_result_loads(tmp_path):
    """Never regenerate this fixture. It was reduced to 16 draws per hypothesis."""
    loaded = nsray.load_result(FORMAT_1_RESULT)
    assert loaded.radius_1_4 == pytest.approx([11.8433, 11.2998, 12.5012], abs=0.005)
    assert loaded.max_mass.median == pytest.approx(2.2240, abs=0.002)
    assert (loaded.log_bayes_factor_twins, loaded.seed) == pytest.approx((-2.9371756, 3))
    _, model, points, curves, _ = loaded.draws.parts[2]
    assert model.compute_parameters(points)["transition_density"][0] == pytest.approx(274.6398448)
    expected = [-1.5464, -13.5027, 0, -5.2873, -3.3452, 0]
    assert model.compare(curves, points)[0, :, 0] == pytest.approx(expected, abs=0.01)

    shutil.copytree(FORMAT_1_RESULT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "result.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(nsray.InputError, match="Upgrade nsray"):
        nsray.load_result(tmp_path)


def test_export_formats_round_trip(twins, tmp_path):
    """Each exported draw is matched to its original by M_max and R(1.4)."""
    (part,) = twins.draws.parts
    signatures = np.column_stack([part.curves.max_mass, part.curves.radius_at(1.4)])
    paths = [nsray.export(twins, tmp_path / f, f, 8) for f in ("lal", "compose", "lwp", "nmma")]
    for files in zip(*paths, strict=True):
        tables = [nsray.solve(nsray.read_eos(path)).table for path in files[:3]]
        signature = [tables[0].max_mass[0], tables[0].radius_at(1.4)[0]]
        original = nsray.solve(
            part.curves.ensemble[int(abs(signatures - signature).sum(1).argmin())]
        )
        first, second = original.branches[-2:]
        twin_mass = (max(first.min_mass, second.min_mass) + first.max_mass) / 2
        for table in (*tables, nsray.read_eos_or_curves(files[3])):
            assert table.has_twins()[0]
            for mass in (1.0, 1.4, 1.8, twin_mass):
                stars, loaded_stars = original.stars_at(mass), table.stars_at(mass)
                assert loaded_stars.radius == pytest.approx(
                    [star.radius for star in stars], abs=0.02
                )
        for path in files[1:3]:
            pressure = nsray.read_eos(path).pressure_at_density(0.2)
            assert pressure == pytest.approx(original.eos.pressure_at_density(0.2), rel=2e-3)


@pytest.mark.parametrize("prior", ["twins", "metamodel", "spectral", "polytrope", "mean-field"])
def test_lalsuite_reads_the_same_stars(twins, tmp_path, prior):
    lalsimulation = pytest.importorskip("lalsimulation")
    curves = twins.draws.parts[0].curves
    if prior != "twins":
        curves = nsray.solve(nsray.Inference(prior=prior).prior.sample(40, seed=0))
    assert (curves.max_mass > 1.9).any()
    for eos in curves[curves.max_mass > 1.9].ensemble[:4]:
        (path := tmp_path / "eos.dat").write_bytes(TABLE_WRITERS["lal"](eos)[".dat"])
        read, curve = lalsimulation.SimNeutronStarEOSFromFile(str(path)), nsray.solve(eos)
        for star in (star for mass in (1.0, 1.4, 1.85) for star in curve.stars_at(mass)):
            pascals = star.central_pressure * 1.602176634e32
            metres, kilograms, love = lalsimulation.SimNeutronStarTOVODEIntegrate(pascals, read)
            assert metres == pytest.approx(1000 * star.radius, abs=20)
            assert kilograms / 1.98841e30 == pytest.approx(star.mass, abs=0.002)
            assert love == pytest.approx(star.love_number, rel=0.01)


def test_bounds_match_percentiles_and_replace_the_previous_export(twins, tmp_path):
    (tmp_path / "7.dat").write_text("mine")
    nsray.export(twins, tmp_path, "compose", 3)
    paths = nsray.export(twins, tmp_path, "lal", bounds=True)
    file_names = {path.name for path in tmp_path.iterdir()} - {".nsray.lock", "nsray-record.json"}
    assert file_names == {"low.dat", "median.dat", "high.dat", "7.dat"}
    radii = [nsray.solve(nsray.read_eos(path)).stars_at(1.4)[0].radius for path in paths]
    assert radii == pytest.approx(sorted(twins.radius_1_4), abs=0.2)
    with pytest.raises(nsray.InputError, match=r"7\.dat is in the way"):
        nsray.export(twins, tmp_path, "nmma", 10)
    assert (tmp_path / "7.dat").read_text() == "mine" and (tmp_path / "low.dat").exists()
    with pytest.raises(nsray.InputError, match="one of lal, compose, lwp, nmma"):
        nsray.export(twins, tmp_path, "rns")


def test_failed_prior_is_included_in_the_summary(twins, tmp_path):
    failure = {"stiff": nsray.InputError("No fit.")}
    nsray.save_result(failure | {"mine": twins}, tmp_path)
    priors = json.loads((tmp_path / "summary.json").read_text())["priors"]
    assert list(priors) == ["stiff", "mine"] and priors["stiff"] == {"refusal": "No fit."}
    with pytest.raises(nsray.InputError, match="Give a posterior"):
        nsray.save_result(failure, tmp_path)


def test_bounds_require_radius_1_4(tmp_path):
    rows = [f"m{k},{m},{12 + k / 500 - m / 9},100" for k in range(150) for m in (1.5, 1.8, 2, 2.2)]
    (tmp_path / "heavy.csv").write_text("\n".join(["model,mass,radius,lambda", *rows]))
    settings = nsray.Inference(prior=str(tmp_path / "heavy.csv"))
    posterior = nsray.infer(nsray.PulsarMass(1.9, 0.02), 0, settings)
    with pytest.raises(nsray.InputError, match=r"chosen by R\(1.4\)"):
        nsray.export(posterior, tmp_path / "out", "nmma", bounds=True)
    notes = []
    nsray.export(posterior, tmp_path / "out", "nmma", 160, progress=notes.append)
    assert notes[0].endswith("use a larger set.")
