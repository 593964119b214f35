import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import nsray
from nsray import InputError
from nsray.errors import FileFormatError, StorageError
from nsray.io.stored import datasets, storage
from nsray.io.stored.datasets import Dataset
from nsray.simulation import ensembles, mock_sets
from nsray.simulation.ensembles import EnsembleSettings

SETTINGS = EnsembleSettings(prior={"kind": "sound_speed"}, count=150, shard_size=100)
NOISE = {"kind": "uniform", "mass_error": 0, "radius_error": 0}


def write_dataset(directory, shards):
    entries = [datasets.write_shard(str(directory), k, shard) for k, shard in enumerate(shards)]
    datasets.write_manifest(str(directory), {}, entries)
    return Dataset(directory)


@pytest.fixture
def ensemble(tmp_path):
    shards = [ensembles.draw_shard(SETTINGS, k, np.random.default_rng(k)) for k in (0, 1)]
    return write_dataset(tmp_path / "ensemble", shards)


def test_stored_parameters_give_the_stored_curves(ensemble):
    parameters = pd.read_parquet(f"{ensemble.location}/parameters")
    again = nsray.solve(SETTINGS.prior.build(parameters))
    assert parameters["eos"].tolist() == list(range(150))
    assert parameters["max_mass"].min() >= 2
    assert ensemble.read_branches().max_mass == pytest.approx(again.max_mass, rel=1e-6)
    assert [ensemble.count_rows("parameters", split) for split in datasets.SPLITS] == [
        96,
        24,
        15,
        15,
    ]


def test_mock_sets_keep_their_curves_split(ensemble, tmp_path):
    settings = mock_sets.MockSettings(ensemble="", stars=5, sets=4, held_out_sets=2, noise=NOISE)
    rng = np.random.default_rng(0)
    mocks = write_dataset(
        tmp_path / "mocks",
        [mock_sets.make_shard(settings, part, rng) for part in ensemble.split_shards()],
    )
    query = f"""
        select s.split = p.split, count(*), max(list_max(s.mass) - p.max_mass)
        from '{mocks.location}/sets/*.parquet' s
        join '{ensemble.location}/parameters/*.parquet' p using (eos) group by 1"""
    ((same_split, sets, excess),) = duckdb.sql(query).fetchall()
    assert (same_split, sets) == (True, 120 * 4 + 30 * 2)
    assert -0.1 < excess < 1e-6


def test_every_rejection_is_counted_by_cause():
    """Curves of this prior fail in two ways; the shares are checked on a plain sample."""
    prior = nsray.HybridPrior()
    settings = EnsembleSettings(prior=prior, count=1000, keep="one_branch")
    rejections = ensembles.draw_shard(settings, 0, np.random.default_rng(0)).rejections
    curves = nsray.solve(prior.sample(4000, seed=1))
    draws = 1000 + sum(rejections.values())
    assert rejections["maximum mass below 2"] / draws == pytest.approx(
        np.mean(curves.max_mass < 2), abs=0.03
    )
    assert rejections["more than one branch"] > 0


def test_failed_solves_are_counted_not_dropped(monkeypatch):
    def solve_with_failures(ensemble):
        curves = nsray.solve(ensemble)
        curves._failures[::20] = 3
        return curves

    monkeypatch.setattr(ensembles, "solve", solve_with_failures)
    shard = ensembles.draw_shard(SETTINGS, 0, np.random.default_rng(0))
    assert len(shard.tables["parameters"]["eos"]) == 100
    assert 5 <= shard.rejections["the equation of state is too rough to resolve"] <= 8


def test_cuts_that_nothing_passes_are_refused():
    settings = SETTINGS.model_copy(update={"largest_radius_1_4": 5.0})
    with pytest.raises(InputError, match=r"Almost nothing .*R\(1.4\) above 5 km"):
        ensembles.draw_shard(settings, 0, np.random.default_rng(0))


@pytest.mark.parametrize("direction", [1, -1])
def test_imported_curves_drop_unstable_stars(direction):
    mass = [0.8, 1.2, 1.5, 1.45, 1.4, 1.8, 2.1, 2.05]
    radius = [13, 13, 13, 12.5, 12, 11.5, 11, 10]
    twins = np.column_stack([mass, radius, np.ones(8)])[::direction]
    light = twins * [0.5, 1, 1]
    shard = ensembles.import_shard(
        EnsembleSettings(file="x"), [light, twins], 0, np.random.default_rng(0)
    )
    curves = shard.tables["curves"]
    assert curves["mass"][:, [0, -1]] == pytest.approx(np.array([[0.8, 1.5], [1.4, 2.1]]))
    assert curves["radius"][:, [0, -1]] == pytest.approx(np.array([[13, 13], [12, 11]]))
    assert shard.rejections == {"maximum mass below 2": 1}


def test_truncated_shard_is_detected(ensemble):
    file = Path(ensemble.location, "curves/part-00001.parquet")
    file.write_bytes(file.read_bytes()[:-10])
    assert [bool(shard) for shard in datasets.find_intact_shards(ensemble.location, 2)] == [
        True,
        False,
    ]
    with pytest.raises(FileFormatError, match=r"part-00001\.parquet is damaged"):
        ensemble.read_branches()


def test_a_newer_format_is_refused(ensemble):
    manifest = Path(ensemble.location, "manifest.json")
    manifest.write_text(json.dumps(ensemble.manifest | {"format_version": 2}))
    with pytest.raises(FileFormatError, match=r"format version 2.*Upgrade nsray"):
        Dataset(ensemble.location)


def test_failed_write_preserves_previous_file(tmp_path):
    import resource

    storage.write_bytes(tmp_path / "file", b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(StorageError, match="Cannot write"):
            storage.write_bytes(tmp_path / "file", bytes(2000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}
