import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from pytest import approx

from nsray import InputError, Stars, read_stars
from nsray.io.observation_builder import as_observations
from nsray.io.observation_reader import parse_observations, read_observation, read_observations

RNG = np.random.default_rng(0)
M, R, W = RNG.normal(1.4, 0.1, 900), RNG.normal(12, 0.7, 900), RNG.uniform(0.5, 2, 900)
MERGER = {
    "mass_1_source": RNG.uniform(1.4, 1.5, 900),
    "mass_2_source": RNG.uniform(1.25, 1.3, 900),
    "lambda_1": RNG.uniform(0, 800, 900),
    "lambda_2": RNG.uniform(0, 1200, 900),
}


def compute_mean(star):
    return star.mixture.weights @ star.mixture.means


@pytest.mark.parametrize(
    ("table", "header", "columns", "weights"),
    [
        ((R, M), "", None, None),
        ((M, R), "", None, None),
        ((R, M, W), "", "radius mass weight", W),
        ((W, M, R), "weight M[Msun] R[km]", None, W),
        ((W, 7e4 * W, M, R), "", "weight - mass radius", W),
        ((W, 7e4 * W, M, R), "", "weight -2lnL mass radius", W),
        ((M, 1000 * R), "mass radius[m]", None, None),
    ],
)
def test_layouts_of_samples(tmp_path, table, header, columns, weights):
    np.savetxt(tmp_path / "star.txt", np.column_stack(table), header=header)
    star = read_observation(tmp_path / "star.txt", columns)
    assert compute_mean(star) == approx(np.average([M, R], axis=1, weights=weights))


class FailOnUnpickle:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


def test_archives_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "merger.npz", **MERGER, mass_1=9 + M, metadata=np.array(FailOnUnpickle()))
    assert read_observation(tmp_path / "merger.npz").mass_range[1] < 1.3
    np.savez(tmp_path / "star.npz", mass=np.array([FailOnUnpickle()]), radius=R)
    with pytest.raises(InputError, match="cannot be read"):
        read_observation(tmp_path / "star.npz")


@pytest.fixture
def sample_directory(tmp_path):
    np.savetxt(tmp_path / "star.txt", np.column_stack([R, M, W]))
    np.savetxt(
        tmp_path / "merger.txt", np.column_stack([*MERGER.values()]), header=" ".join(MERGER)
    )
    m, r = (x.ravel() for x in np.meshgrid(np.linspace(1, 2, 11), np.linspace(9, 15, 13)))
    np.savetxt(tmp_path / "grid.txt", np.column_stack([r, m, m]), header="R M likelihood")
    (tmp_path / "broken.npz").write_text("not an archive")
    return tmp_path


MIXED = """\
name,mass,mass_error,radius,radius_error,samples,columns
<script>$x^$,,,,,star.txt,radius mass weight
heavy,2.01,0.04
=1+1,1.4,0.1,12,0.8,,
,,,,,merger.txt,
quiescent,,,,,grid.txt
"""


@pytest.mark.parametrize(
    "text", [MIXED, "\ufeffMy samples\r\n" + re.sub(r"\.(?=\d)", ",", MIXED.replace(",", ";"))]
)
def test_any_mix_of_rows(sample_directory, text):
    (sample_directory / "stars.csv").write_text(text)
    observations = read_observations(sample_directory / "stars.csv")
    kinds = [type(observation).__name__ for observation in observations]
    assert kinds == ["MassRadiusSamples", "PulsarMass", "MassRadius", "Merger", "LikelihoodGrid"]
    assert observations[1].mass_error == 0.04 and observations[3].name == "merger"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samples\nstar.txt", "line 2: .*star.txt: its columns are not named"),
        ("samples,columns\nstar.txt,mass radius weight", "swapped"),
        ("samples\nmissing.txt", "No such file"),
        ("samples\nbroken.npz", "cannot be read"),
        ("samples\n", "no rows"),
        ("name,samples\na,grid.txt,extra", "have 2 cells but this has 3"),
        ("mass,mass_error,samples\n1.4,0.1,grid.txt", "both values and a file"),
        (
            "mass,mass_error,radius,radius_error\n1.4,0.1,12,1\n1.4,0.1,12,",
            "line 3: .* no radius_error",
        ),
        ("mass,mass_error,samples\nabc,0.1,", "not a finite number"),
        ("1.4 12\n1.5 13", "column headed samples"),
        ("mass,mass_error,lambda\n1.4,0.1,400", "no tidal_deformability_error"),
        ("mass,mass_error,I,dI\n1.34,0.1,1.2,0.1", "'I' might change the answer"),
        ("mass,mass_error,size,size_err\n1.4,0.1,12,1", "'size_err' might change"),
        ("mass,mass_error,weight\n1.4,0.1,2", "'weight' might change"),
        ("M,dM,R,dR,R_min\n1.4,0.1,12,1,11", "'R_min' might change"),
        ("M,dM,R,dR,redshift\n1.4,0.1,12,1,0.3", "a merger's redshift"),
        ("mass,mass_error_low\n1.4,0.1", "add mass_error_high"),
        ("mass,mass_error_low\n1.4 +0.1 -0.1,0.2", "given twice"),
        ("mass,mass_error\n1.4 +0.1 -0.2,0.5", "given twice"),
        ("chirp_mass,lambda_tilde\n1.19,300", "no lambda_tilde_error"),
        ("samples,redshift\ngrid.txt,0.1", "only a merger"),
        ("name,mass,mass_error,samples\nPSR J0740+6620,2.08,0.07\nJ0740,,,grid.txt", "twice"),
        ("name,mass,mass_error\nX7,2.08,0.07\nx 7,1.4,0.1", "listed twice"),
    ],
)
def test_invalid_files_are_rejected_with_their_cause(sample_directory, text, message):
    (sample_directory / "stars.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_observations(sample_directory / "stars.csv")


@pytest.mark.parametrize(
    "text",
    [
        "mass,mass_error,radius,radius_error_low,radius_error_high\n1.4,0.1,12.71,1.19,1.14",
        "M,dM,R,R upper error,R lower error\n1.4,0.1,12.71,1.14,-1.19",
        "M,dM,R,R_err,R_err_lo\n1.4,0.1,12.71,1.14,1.19",
        "M,dM,R [m],+dR,-dR\n1.4,0.1,12710,1140,1190",
        "M\tdM\tR\tR err (+)\tR err (−)\n1.4\t0.1\t12.71\t1.14\t1.19",
        "name,mass,radius\nA,1.4 ± 0.1,12.71 +1.14 -1.19",
        "name;mass;radius\nA;1,4 +/- 0,1;12,71 +1,14 −1,19",
        "mass,radius\n$1.4 \\pm 0.1$,$12.71_{-1.19}^{+1.14}$",
        "mass,mass_error,radius,radius_error\n1.4,0.1,12.71,+1.14/-1.19",
    ],
)
def test_asymmetric_errors_are_preserved(tmp_path, text):
    (tmp_path / "stars.csv").write_text(text)
    stars = read_stars(tmp_path / "stars.csv")
    assert stars.radius_error == approx([1.165])
    for (star,) in read_observations(tmp_path / "stars.csv"), as_observations(stars[:1]):
        assert np.array([*star.measurements.values()]) == approx(
            np.array([[1.4, 0.1, 0.1], [12.71, 1.19, 1.14]])
        )


def test_reading_attribute_describes_the_parsed_row(sample_directory):
    (sample_directory / "stars.csv").write_text(
        "name,mass,Λ,chirp_mass,Λ̃,redshift,samples,columns,year\n"
        "a,1.4,190 +390 -120,,,,,,2018\n"
        "b,,,1.32,300 ± 100,0.1,,,\n"
        "c,,,,,,star.txt,radius mass,\n"
    )
    a, b, c = read_observations(sample_directory / "stars.csv")
    assert "tidal_deformability 190 +390 −120; left out of the stars file: year" in a.reading
    assert b.chirp_mass.value == approx(1.2) and "detector frame" in b.reading
    assert c.reading.startswith(
        "posterior samples in star.txt: mass from column 2, radius from column 1; "
        "equal weights; 900 effective samples; left out: column 3"
    )
    assert [observation.population for observation in (a, b, c)] == ["", "merger", "radius"]


def test_multiple_files_merge_and_reject_duplicate_names(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("mass,mass_error\n2.01,0.04")
    assert len(read_observations("nicer", tmp_path / "a", tmp_path / "b")) == 6
    assert len(as_observations([read_observations(tmp_path / name) for name in "ab"])) == 2
    for paths in ("nicer", "table1"), (tmp_path / "a", tmp_path / "a"):
        with pytest.raises(InputError, match="listed twice"):
            read_observations(*paths)
    with pytest.raises(InputError, match="listed twice"):
        as_observations([read_stars("nicer"), Stars([2], [12], 0.1, 1, name=["J0740"])])


def test_parsing_without_a_resolver_opens_no_file(sample_directory):
    with pytest.raises(InputError, match="no file can be opened"):
        parse_observations(f"samples\n{sample_directory / 'grid.txt'}")


def test_public_table_with_upper_and_lower_errors(public_data):
    star = read_observations(public_data / "untidy/samples/asymmetric_stars.csv")[1]
    assert star.name == "PSR J0740+6620" and star.measurements["radius"] == (13.7, 1.5, 2.6)


def test_command_writes_its_summary_samples_and_report(sample_directory, command):
    (sample_directory / "stars.csv").write_text(MIXED)
    (sample_directory / "quick.yaml").write_text("effective_samples: 300")
    options = (
        "--config",
        sample_directory / "quick.yaml",
        "--out",
        sample_directory / "out",
        "--pqcd",
        "--json",
    )
    run = command("infer", sample_directory / "stars.csv", *options)
    assert run.returncode == 0, run.stderr
    summary = json.loads(run.stdout)
    assert summary == json.loads((sample_directory / "out/summary.json").read_text())
    assert summary["observations"][-1]["name"] == "pQCD"
    samples = pq.read_table(sample_directory / "out/samples.parquet").to_pydict()
    weights, twins = np.array(samples["weight"]), np.array(samples["hypothesis"]) == "twins"
    odds = weights[twins].sum() / weights[~twins].sum()
    assert np.log(odds) == approx(summary["log_bayes_factor_twins"])
    median = np.quantile(samples["max_mass"], 0.5, weights=weights, method="inverted_cdf")
    assert median == approx(summary["max_mass"]["median"])
    report = (sample_directory / "out/report.html").read_text()
    assert "&lt;script&gt;" in report and "<script>" not in report and summary["verdict"] in report


def test_command_rejects_an_unknown_setting(tmp_path, command):
    (tmp_path / "typo.yaml").write_text("transition: {jump: [0, 1]}")
    run = command("infer", "nicer", "--config", tmp_path / "typo.yaml")
    assert run.returncode == 2 and "relative_jump" in run.stderr and "Traceback" not in run.stderr
