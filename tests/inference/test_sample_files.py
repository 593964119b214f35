"""Published formats of sample files must give the same likelihood as the raw arrays."""

import gzip
import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from pytest import approx

from nsray import InputError, LikelihoodGrid, MassRadiusSamples, Merger, read_observations
from nsray.io.containers import array_trees
from nsray.io.observation_reader import read_observation
from nsray.io.samples import files
from nsray.io.text import table_reader

from .test_likelihoods import SEGMENTS, compute_lambda_tilde

CASES, MERGER_FIXTURES = (
    Path(__file__).parents[1] / name for name in ("cases", "fixtures/mergers")
)
RNG = np.random.default_rng(0)
M, R, W = RNG.normal(1.4, 0.1, 900), RNG.normal(12, 0.7, 900), RNG.uniform(0.5, 2, 900)
Q, CHIRP = RNG.uniform(0.7, 1, 900), RNG.normal(1.19, 0.001, 900)
M1 = CHIRP * (1 + Q) ** 0.2 / Q**0.6
M2, L1, L2 = Q * M1, RNG.uniform(0, 800, 900), RNG.uniform(0, 1200, 900)
DEFORMABILITIES = {"lambda_1": L1, "lambda_2": L2}
GRID_M, GRID_R = (x.ravel() for x in np.meshgrid(np.linspace(1, 2, 21), np.linspace(9, 15, 31)))
GRID_LOGS = -0.5 * (((GRID_M - 1.4) / 0.1) ** 2 + ((GRID_R - 12) / 0.8) ** 2)


def compute_log_likelihoods(observation):
    return observation.compare(SEGMENTS)[0]


def to_record_array(columns):
    return np.rec.fromarrays([*columns.values()], names=[*columns])


def write_columns(path, columns):
    """Save named columns in the format given by the suffix of `path`."""
    if path.suffix == ".npz":
        np.savez(path, **columns)
    elif path.suffix == ".npy":
        np.save(path, to_record_array(columns))
    elif path.suffix == ".json":
        path.write_text(json.dumps({key: column.tolist() for key, column in columns.items()}))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(columns)
    else:
        np.savetxt(path, np.column_stack([*columns.values()]), header=" ".join(columns))
    return path


@pytest.mark.parametrize("suffix", [".txt", ".npz", ".npy", ".json", ".h5"])
@pytest.mark.parametrize(
    ("columns", "redshift"),
    [
        ({"mass_1": M1, "mass_2": M2}, None),
        ({"mass_1": 1.1 * M1, "mass_2": 1.1 * M2}, 0.1),
        ({"m1": 1.1 * M1, "m2": 1.1 * M2, "z": np.full(900, 0.1)}, None),
        ({"m1_source": M1, "m2_source": M2, "redshift": np.full(900, 0.1), "spin": Q}, 0.1),
        ({"mc_source": CHIRP, "q": Q}, None),
        ({"chirp_mass_det": 2 * CHIRP, "eta": Q / (1 + Q) ** 2}, 1.0),
    ],
)
def test_merger_containers_and_mass_parameterizations(tmp_path, suffix, columns, redshift):
    path = write_columns(
        tmp_path / f"merger{suffix}", columns | DEFORMABILITIES | {"log_weight": np.log(W)}
    )
    merger = read_observation(path, redshift=redshift)
    assert compute_log_likelihoods(merger) == approx(
        compute_log_likelihoods(Merger(M1, M2, L1, L2, W)), abs=1e-4
    )
    assert ("left out: redshift, spin" in merger.reading) == ("spin" in columns)


def test_round_off_in_one_deformability_is_zero():
    first = np.arange(900) == 0
    rounded, zero = (Merger(M1, M2, np.where(first, value, L1), L2) for value in (-2e-14, 0))
    assert rounded.kind == "merger" and compute_log_likelihoods(rounded) == approx(
        compute_log_likelihoods(zero)
    )


def test_chirp_mass_and_lambda_tilde_alone(tmp_path):
    tidal = compute_lambda_tilde(M1, M2, L1, L2)
    path = write_columns(tmp_path / "merger.txt", {"chirp_mass": CHIRP, "lambda_tilde": tidal})
    expected = compute_log_likelihoods(Merger(M1, M2, lambda_tilde=tidal))
    assert compute_log_likelihoods(read_observation(path))[1:] == approx(expected[1:], abs=0.3)


@pytest.mark.parametrize(
    ("file", "redshift"),
    [
        ("bilby_result.hdf5", ""),
        ("bilby_result.json.gz", 0.1),
        ("pesummary.h5:C01:Mock:LowSpin", ""),
        ("pesummary.json.gz:C01:Mock:LowSpin", ""),
        ("pesummary.dat.gz", ""),
    ],
)
def test_files_written_by_bilby_and_pesummary(tmp_path, file, redshift):
    rows = np.genfromtxt(MERGER_FIXTURES / "pesummary.dat.gz", names=True)
    reference = Merger(*(rows[key] for key in ("mass_1_source", "mass_2_source", *DEFORMABILITIES)))
    (tmp_path / "stars.csv").write_text(
        f"name,samples,redshift\nGW,{MERGER_FIXTURES / file},{redshift}"
    )
    (merger,) = read_observations(tmp_path / "stars.csv")
    assert (
        compute_log_likelihoods(merger) == approx(compute_log_likelihoods(reference), abs=0.05)
        and "log_prior" in merger.reading
    )


def test_the_layout_of_gwtc_1(tmp_path):
    columns = {"m1_detector_frame_Msun": 1.01 * M1, "m2_detector_frame_Msun": 1.01 * M2}
    path = tmp_path / "GWTC-1.hdf5"
    with h5py.File(path, "w") as file:
        for name, scale in (
            ("lowSpin_posterior", 1),
            ("lowSpin_prior", 5),
            ("highSpin_posterior", 2),
        ):
            file[name] = to_record_array(columns | {"lambda1": scale * L1, "lambda2": scale * L2})
    merger = read_observation(f"{path}:lowSpin_posterior", redshift=0.01)
    assert compute_log_likelihoods(merger) == approx(
        compute_log_likelihoods(Merger(M1, M2, L1, L2))
    )
    for label, message in (
        ("", "several tables; .* from highSpin_posterior, lowSpin_posterior$"),
        (":lowSpin_prior", "no posterior or table called"),
        (":lowSpin_posterior", "detector frame, and the file has no redshift"),
    ):
        with pytest.raises(InputError, match=message):
            read_observation(f"{path}{label}")


def test_the_stars_files_of_the_manual(tmp_path):
    page = (Path(__file__).parents[2] / "docs/observations.md").read_text()
    shutil.copytree(MERGER_FIXTURES, tmp_path, dirs_exist_ok=True)
    np.savetxt(tmp_path / "J0030_3spot_RM.txt", np.column_stack([R, M]))
    np.savetxt(tmp_path / "run1.txt", np.column_stack([W, 6e4 + W, M, R, *[Q] * 6]))
    with h5py.File(tmp_path / "GW170817_GWTC-1.hdf5", "w") as file:
        masses = {"m1_detector_frame_Msun": 1.0099 * M1, "m2_detector_frame_Msun": 1.0099 * M2}
        for name in "lowSpin_posterior", "lowSpin_prior", "highSpin_posterior":
            file[f"IMRPhenomPv2NRT_{name}"] = to_record_array(
                masses | {"lambda1": L1, "lambda2": L2}
            )
    parsed_files = []
    for text in re.findall(r"```csv\n(.*?)```", page, re.DOTALL):
        (tmp_path / "stars.csv").write_text(text)
        parsed_files.append(read_observations(tmp_path / "stars.csv"))
    values, (miller, xpsi, gwtc, pesummary, bilby) = parsed_files
    assert values[0].measurements["radius"] == (12.71, 1.19, 1.14)
    assert all(np.isfinite(compute_log_likelihoods(observation)[2]) for observation in values)
    assert compute_log_likelihoods(miller) == approx(
        compute_log_likelihoods(MassRadiusSamples(M, R))
    )
    assert compute_log_likelihoods(xpsi) == approx(
        compute_log_likelihoods(MassRadiusSamples(M, R, W))
    )
    assert compute_log_likelihoods(gwtc) == approx(compute_log_likelihoods(Merger(M1, M2, L1, L2)))
    assert compute_log_likelihoods(pesummary) == approx(compute_log_likelihoods(bilby))


def test_bilby_mass_columns_default_to_detector_frame():
    with pytest.raises(InputError, match="mass_1 is in the detector frame"):
        read_observation(MERGER_FIXTURES / "bilby_result.json.gz")


def test_arrays_without_column_names(tmp_path):
    np.save(tmp_path / "neost.npy", np.column_stack([CHIRP, Q, L1, L2, W]))
    assert compute_log_likelihoods(read_observation(tmp_path / "neost.npy")) == approx(
        compute_log_likelihoods(Merger(M1, M2, L1, L2, W))
    )
    np.save(tmp_path / "rows.npy", [R, M])
    (tmp_path / "objects.json").write_text(
        json.dumps([{"M": m, "R": r} for m, r in zip(M, R, strict=True)])
    )
    for name in "rows.npy", "objects.json":
        assert compute_log_likelihoods(read_observation(tmp_path / name)) == approx(
            compute_log_likelihoods(MassRadiusSamples(M, R))
        )


@pytest.mark.parametrize(
    "column",
    [
        {"probability": np.exp(GRID_LOGS)},
        {"weight": np.exp(GRID_LOGS)},
        {"lnL": GRID_LOGS - 5000},
        {"chi2": -2 * GRID_LOGS},
    ],
)
def test_rows_on_a_lattice_are_a_grid(tmp_path, column):
    path = write_columns(tmp_path / "grid.txt", {"mass": GRID_M, "radius": GRID_R} | column)
    expected = compute_log_likelihoods(LikelihoodGrid(GRID_M, GRID_R, np.exp(GRID_LOGS)))
    assert compute_log_likelihoods(read_observation(path)) == approx(expected)
    likely = GRID_LOGS > -10
    masked = LikelihoodGrid(GRID_M[likely], GRID_R[likely], np.exp(GRID_LOGS[likely]))
    assert (
        compute_log_likelihoods(masked) == approx(expected, abs=0.01) and masked.missing_node_count
    )


ANGLE = RNG.uniform(0, 2 * np.pi, 600)
RINGS = np.tile([1, 2], 300)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"mass": M, "radius": R, "importance": W}, "'importance' might change the answer"),
        ({"mass": M, "radius": R, "weight": W, "Lambda": L1}, "'Lambda' might change"),
        ({"mass": M, "radius": R, "log_likelihood": -W}, "may be their weight"),
        ({"mass": M, "radius": R, "probability": W}, "may be their weight"),
        ({"mass": M, "radius": R, "weight": W, "log_weight": W}, "disagree"),
        ({"mass": GRID_M, "radius": GRID_R}, "nodes of a grid"),
        ({"mass": np.tile(M[:5], 800), "radius": np.tile(R[:5], 800)}, "5 effective samples"),
        (
            {"mass": 1.4 + 0.1 * RINGS * np.cos(ANGLE), "radius": 12 + RINGS * np.sin(ANGLE + 1)},
            "contour",
        ),
        ({"m1": M1, "m2": M2, "prior_weight": W} | DEFORMABILITIES, "'prior_weight' might change"),
        (
            {"m1": M1, "m2": M2, "host_redshift": Q} | DEFORMABILITIES,
            "'host_redshift' might change",
        ),
        ({"m1": M1, "m2": M2, "luminosity_distance": 40 * W} | DEFORMABILITIES, "no redshift"),
        ({"m1_source": M1, "m2_source": M2, "logL": -L1} | DEFORMABILITIES, "may be their weight"),
        ({"m1": M1, "m2": M2}, "no lambda_2, and no lambda_tilde"),
    ],
)
@pytest.mark.parametrize("suffix", [".txt", ".npz"])
def test_ambiguous_files_are_rejected_with_their_cause(tmp_path, suffix, columns, message):
    with pytest.raises(InputError, match=message):
        read_observation(write_columns(tmp_path / f"samples{suffix}", columns))


@pytest.mark.parametrize("suffix", [".txt", ".h5"])
def test_columns_option_resolves_an_unknown_column(tmp_path, suffix):
    path = write_columns(tmp_path / f"star{suffix}", {"distance": W, "mass": M, "radius": R})
    for columns, weights in ("mass radius", None), ("- mass radius", None), ("w M R", W):
        star = read_observation(path, columns)
        assert compute_log_likelihoods(star) == approx(
            compute_log_likelihoods(MassRadiusSamples(M, R, weights))
        )
        assert ("left out: distance" in star.reading) == (weights is None)


@pytest.mark.parametrize(("digits", "count"), [((1, 1), 3000), ((2, 6), 900), ((2, 1), 200)])
def test_rounded_samples_are_still_samples(digits, count):
    rng = np.random.default_rng(1)
    m, r = rng.normal(1.4, 0.2, count).round(digits[0]), rng.normal(12, 1, count).round(digits[1])
    mixture = MassRadiusSamples(m, r).mixture
    assert mixture.weights @ mixture.means == approx([m.mean(), r.mean()])


@pytest.mark.parametrize("name", ["grid_probability.csv", "samples_log_weight.csv"])
def test_third_column_is_used_as_weight(name):
    _, radii, density = read_observation(CASES / name).tabulate_density()
    mean = np.average(radii, weights=density.sum(axis=0))
    width = np.average((radii - mean) ** 2, weights=density.sum(axis=0)) ** 0.5
    assert (mean, width) == approx((11.0, 0.3), abs=0.04)


@pytest.mark.parametrize("seed", range(8))
def test_bimodal_samples_remain_bimodal(seed):
    rng = np.random.default_rng(seed)
    count, fraction = rng.choice([120, 250, 500, 800]), rng.choice([0.2, 0.5])
    radii = rng.normal(np.where(np.arange(count) < fraction * count, 11, 13), 0.15)
    star = MassRadiusSamples(rng.normal(1.4, 0.05, count), radii)
    star = star if seed else read_observation(CASES / "samples_two_modes.csv")
    low, between, high = star.compute_log_density(np.array(1.4), np.array([10.9, 12, 13.1]))
    assert min(low, high) > between + 5


def test_mock_mergers():
    m1, m2, l1, l2, z = np.loadtxt(CASES / "merger_detector_frame.csv", delimiter=",", skiprows=1).T
    expected = compute_log_likelihoods(Merger(m1 / (1 + z), m2 / (1 + z), l1, l2))
    assert compute_log_likelihoods(read_observation(CASES / "merger_detector_frame.csv")) == approx(
        expected
    )
    # The first curve ends at 1.64 M☉, below the black hole's mass.
    assert np.isfinite(
        compute_log_likelihoods(read_observation(CASES / "merger_black_hole.csv"))
    ).all()


def test_a_long_file_is_read_in_blocks_and_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr(table_reader, "_BLOCK_CHARACTERS", 3000)
    rows = [f"{m} {r}" for m, r in zip(M, R, strict=True)]
    rows[400:400] = ["# a comment", ""]
    path = tmp_path / "star.txt.gz"
    path.write_bytes(gzip.compress("\r\n".join(["mass radius", *rows]).encode()))
    assert (files.read_samples(path).values["radius"] == R).all()
    monkeypatch.setattr(files, "MAX_ROWS", 500)
    assert "of its 900 rows, drawn at random" in read_observation(path).reading
    path.write_bytes(gzip.compress("\n".join(["mass radius", *rows, "1.4 x"]).encode()))
    with pytest.raises(InputError, match="line 904: column 'radius' holds 'x'"):
        read_observation(path)


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".json", ".h5"])
def test_oversized_and_truncated_containers_are_rejected(tmp_path, monkeypatch, suffix):
    path = write_columns(tmp_path / f"star{suffix}", {"mass": M, "radius": R})
    with monkeypatch.context() as patch, pytest.raises(InputError, match="unpacks to more"):
        patch.setattr(array_trees, "MAX_BYTES", 10_000)
        read_observation(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be read"):
        read_observation(path)


def test_public_files(public_data):
    directory = public_data / "untidy/samples"
    with pytest.raises(InputError, match=r"redshift: GW170817's is 0\.0099"):
        read_observation(directory / "GW170817_detector_frame.dat")
    shifted = read_observation(directory / "GW170817_detector_frame.dat", redshift=0.0099)
    source = read_observation(directory / "GW170817.json")  # The first curve is far in its tail.
    assert compute_log_likelihoods(shifted)[1:] == approx(
        compute_log_likelihoods(source)[1:], abs=0.02
    )
    complete = read_observation(public_data / "obs/gw170817/gw170817_gwtc1_lowspin_posterior.npz")
    assert compute_log_likelihoods(read_observation(directory / "GW170817.npy"))[1:] == approx(
        compute_log_likelihoods(complete)[1:], abs=0.1
    )
    with pytest.raises(InputError, match="contour"):
        read_observation(directory / "J0030_contour.txt")
    mixture = read_observation(directory / "xpsi_weighted.txt", "weight - mass radius").mixture
    assert mixture.weights @ mixture.means == approx([1.44, 11.5], rel=0.005)
    for path in (*directory.glob("*.npz"), *public_data.glob("obs/*/*.txt")):
        assert 0.3 < read_observation(path).mass_range[0] < 1.95, path.name
