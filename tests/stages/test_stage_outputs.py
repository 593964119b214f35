"""A small seeded run of each stage, without Ray.

The tolerances allow for another CPU or BLAS. Datasets differ by rounding, training amplifies that
a little, and rates and posteriors can differ by a few Monte Carlo samples.
"""

import re
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import nsray
from nsray.cluster.config import Study
from nsray.cluster.stages.simulation import simulate
from nsray.cluster.sweep_config import Sweep
from nsray.eos.priors.registry import NAMED_PRIORS
from nsray.forecasting.injections import Calibration
from nsray.forecasting.trials import run_local_trials
from nsray.io.stored.stage_versions import STAGE_VERSIONS
from nsray.models.calibration import QuantileRegressor
from nsray.models.evaluation.study_report import build_study_page
from nsray.models.kinds import MODEL_KINDS
from nsray.models.registry import SHIPPED_DIRECTORY
from nsray.models.serialization import read_card, read_model
from nsray.models.training.session import Session

UNIFORM_NOISE = {"kind": "uniform", "mass_error": 0.1, "radius_error": 0.2}
MASSES = {"low": 1.2, "high": 1.6}
SOURCES = [
    {"kind": "radius", "count": 3, "masses": MASSES, "mass_error": 0.02, "radius_error": "4%"},
    {"kind": "merger", "count": 1, "masses": MASSES, "lambda_tilde_error": 100},
]
ENSEMBLES = {name: {"prior": name, "count": 20} for name in NAMED_PRIORS} | {
    "nodes": {"prior": "nodes", "count": 100, "keep": "one_branch"},
    "segments": {"prior": {"kind": "sound_speed"}, "count": 100},
    "twins": {"prior": {"kind": "hybrid"}, "count": 40, "keep": "twins"},
}
MOCKS = {
    "uniform": {"ensemble": "nodes", "stars": 5, "sets": 10, "noise": UNIFORM_NOISE},
    "table1": {"ensemble": "segments", "stars": 15, "sets": 10, "noise": {"kind": "table1"}}
    | {"catalogue_share": 0.5},
    "campaign": {"ensemble": "twins", "stars": 4, "sets": 5, "noise": {"sources": SOURCES[:1]}},
}
RECIPES = {
    "flow": {"data": "uniform", "network": {"couplings": 2}},
    "sound_speed": {"data": "table1"},
    "third_family": {"one_branch": ["nodes"], "twins": "twins", "sets_per_epoch": 1000}
    | {"network": {"rounds": 1, "width": 8}},
    "posterior": {"prior": "polytrope", "sets_per_epoch": 1000}
    | {"network": {"encoder_width": 16, "width": 16, "blocks": 1, "bins": 4}},
}
SCHEDULE = {"epochs": 2, "batch_size": 192, "learning_rate": 0.003, "one_cycle": True}
STUDY = Study(
    ensembles=ENSEMBLES,
    mocks=MOCKS,
    models={
        kind: {"kind": kind, "training": SCHEDULE, "calibration_sets": 20_000} | recipe
        for kind, recipe in RECIPES.items()
    },
    report={"sets": 500, "exact_campaigns": 1},
)
KINDS = [pytest.param(kind, marks=pytest.mark.slow) for kind in RECIPES]
# It is evaluated in place of the small posterior, so retraining it calls for a new recording.
SHIPPED_GRAPH = f" {read_card(SHIPPED_DIRECTORY / 'posterior').graph}"
INFERENCE = nsray.Inference(prior="nodes", effective_samples=100)


def list_numbers(value):
    if isinstance(value, dict):
        return list_numbers([value[key] for key in sorted(value)])
    if isinstance(value, list | tuple):
        return [number for item in value for number in list_numbers(item)]
    array = np.ravel(value)
    return array[np.isfinite(array)].tolist() if array.dtype.kind in "biuf" else []


def summarize_values(values):
    """For each numeric entry, its mean magnitude and a mean that depends on the order."""
    summary = {}
    for name, value in values.items():
        if magnitudes := [abs(number) for number in list_numbers(value)]:
            summary[name] = np.mean(magnitudes)
            if len(magnitudes) > 1:
                weights = np.arange(len(magnitudes))
                summary[f"{name}, weighted by index"] = np.average(magnitudes, weights=weights)
    return summary


def summarize_dataset(dataset):
    tables = dataset.manifest["shards"][0]["files"]
    columns = {name: values for table in tables for name, values in dataset.read(table).items()}
    return summarize_values(columns | {"rejections": dataset.manifest["rejections"]})


def simulate_serially(study, directory):
    return simulate(study, str(directory), lambda jobs: (job() for job in jobs), lambda *_: None)


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """The stages of `STUDY`, each run once, on first use."""
    directory = tmp_path_factory.mktemp("stages")
    datasets = simulate_serially(STUDY, directory)

    @cache
    def train(kind):
        session = Session(seed=STUDY.seed)
        with pytest.MonkeyPatch.context() as patch:
            if STUDY.models[kind].framework == "torch":  # Train in float32 on every CPU.
                patch.setattr("torch.cpu.get_capabilities", dict)
            trainer = MODEL_KINDS[kind].import_module("training")
            network = trainer.train_network(STUDY.models[kind], datasets, session)
        return network, session.history

    @cache
    def save(kind):
        network, history = train(kind)
        config = STUDY.select_model(kind).model_dump(mode="json")
        card = {"name": kind, "kind": kind, "fingerprint": "", "config": config, "history": history}
        model_directory = str(directory / "models" / kind)
        MODEL_KINDS[kind].import_module("training").save_model(
            network, STUDY.models[kind], datasets, model_directory, card, STUDY.seed
        )
        return model_directory

    @cache
    def evaluate(kind):
        # A posterior of two epochs refuses most input, which would leave little to compare.
        model = nsray.load_model("posterior" if kind == "posterior" else save(kind))
        metrics = MODEL_KINDS[kind].import_module("metrics")
        return metrics.compute_metrics(
            model, {n: datasets[n] for n in STUDY.get_input_directories(kind)}, STUDY.report
        )

    return SimpleNamespace(datasets=datasets, train=train, save=save, evaluate=evaluate)


@pytest.mark.parametrize("name", [*ENSEMBLES, *MOCKS])
def test_dataset_output(check_output, pipeline, name):
    stage, values = "mocks" if name in MOCKS else "ensemble", pipeline.datasets[name]
    fingerprint = STUDY.compute_dataset_directory(name)
    check_output(f"{stage}: {name}", stage, fingerprint, summarize_dataset(values), rel=1e-4)


def test_curve_import_output(check_output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{model} {13 + model / 20 - mass**2 / 4:.4f} {(1 + model / 100) * mass:.4f} 0.3 {tidal}\n"
        for model in range(24)
        for mass, tidal in ((0.8, 9000), (1.2, 1200), (1.6, 200), (1.95, 30), (1.9, 10))
    ]
    Path("curves.dat").write_bytes("".join(rows).encode())
    study = Study(ensembles={"imported": {"file": "curves.dat"}})
    values = summarize_dataset(simulate_serially(study, tmp_path)["imported"])
    check_output(
        "curve-import",
        "curve-import",
        study.compute_dataset_directory("imported"),
        values,
        rel=1e-5,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_training_output(check_output, pipeline, kind):
    values = {
        f"{loss}, epoch {row['epoch']}": row[loss]
        for row in pipeline.train(kind)[1]
        for loss in ("train_loss", "validation_loss")
    }
    stage = f"training/{kind}"
    check_output(stage, stage, STUDY.compute_training_key(kind), values, rel=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_saving_output(check_output, pipeline, kind):
    card, _, calibration = read_model(pipeline.save(kind))
    values = {name: array for name, array in calibration.items() if "." not in name}
    values |= {"threshold": card.threshold, "valid_for": card.valid_for.model_dump()}
    for name in {key.partition(".")[0] for key in calibration if "." in key}:
        # The fitted weights differ by percents between CPUs, and the quantiles far less.
        fit = QuantileRegressor.from_arrays(name, calibration)
        values |= {
            f"{name} inputs": fit.feature_statistics,
            f"{name} outputs": fit.target_statistics,
        }
        values[f"{name} quantiles"] = fit(fit.feature_statistics[:1])
    stage = f"saving/{kind}"
    check_output(
        stage, stage, STUDY.compute_model_key(kind), summarize_values(values), rel=0.02, abs=1e-4
    )


@pytest.mark.parametrize("kind", KINDS)
def test_evaluation_output(check_output, pipeline, kind):
    result, stage = pipeline.evaluate(kind), f"evaluation/{kind}"
    values = summarize_values(result | result["metrics"])
    fingerprint = STUDY.compute_result_key(kind) + (SHIPPED_GRAPH if kind == "posterior" else "")
    check_output(stage, stage, fingerprint, values, rel=0.01, abs=0.005)


@pytest.mark.slow
def test_report_output(check_output, pipeline, tmp_path):
    directories = {kind: pipeline.save(kind) for kind in RECIPES}
    results = {kind: pipeline.evaluate(kind) for kind in RECIPES}
    build_study_page(STUDY.name, pipeline.datasets, directories, results).write(
        tmp_path / "index.html"
    )
    page = (tmp_path / "index.html").read_text()
    values = {f"<{tag}> count": page.count(f"<{tag}") for tag in ("img", "table", "tr", "td")}
    values |= {title: index for index, title in enumerate(re.findall(r"<h2[^>]*>(.*?)</h2>", page))}
    values["word count"] = len(re.findall(r"[A-Za-z]{2,}", re.sub(r"<[^>]*>", " ", page)))
    check_output("report", "report", STUDY.compute_report_key() + SHIPPED_GRAPH, values, rel=0.005)


def test_sweep_output(check_output):
    """A trial is a training, so only the choice of points and their recipes is the sweep's own."""
    from nsray.cluster.stages.sweep import _build_optuna_search

    space = {"network.width": {"low": 4, "high": 64, "log": True}, "network.bins": [4, 8, 16]}
    sweep = Sweep(**dict(STUDY.select_model("flow")), sweep={"space": space, "trials": 4})
    search = _build_optuna_search(sweep, SimpleNamespace(list_trials=list, interrupted=[]))
    networks = [
        sweep.build_study(search.suggest(str(index))).models["flow"].network for index in range(4)
    ]
    values = summarize_values(
        {key: [getattr(n, key) for n in networks] for key in ("width", "bins")}
    )
    check_output("sweep", "sweep", sweep.key, values)


def summarize_trial(row):
    values = {
        f"{name} {key}": row[name][key]
        for name in ("radius_1_4", "max_mass")
        for key in ("truth", "low", "median", "high")
    }
    return values | {"log_bayes_factor_twins": row["log_bayes_factor_twins"]}


@pytest.mark.parametrize("stage", ["forecast", "neural-forecast"])
def test_forecast_output(check_output, stage):
    options = {"settings": INFERENCE}
    if stage == "neural-forecast":
        options = {"model": nsray.load_model("posterior"), "checks": 1}
    forecast = nsray.Forecast(nsray.Campaign(sources=SOURCES), "prior", **options)
    (row,) = forecast.run(1, workers=partial(run_local_trials, cores=1))["rows"]
    check_output(
        stage, stage, forecast.trial_directories[-1], summarize_trial(row), rel=2e-3, abs=5e-3
    )


def test_injection_output(check_output):
    calibration = Calibration(stars=3, radius_error=1, pulsar=(2.0, 0.05), inference=INFERENCE)
    values = summarize_trial(calibration.build_trial()(0))
    check_output("injections", "injections", calibration.compute_key(), values, rel=2e-3, abs=5e-3)


def test_every_stage_has_a_recorded_output():
    recorded = Path(__file__).with_name("recorded_outputs.json").read_text()
    expected = set(STAGE_VERSIONS) | {
        f"{stage}/{kind.name}" for kind in MODEL_KINDS.values() for stage in kind.stage_versions
    }
    assert set(re.findall(r'^ "([^":]+)', recorded, re.MULTILINE)) == expected
