"""The stages of a study: simulate, train, evaluate and report. Up-to-date stages are skipped."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from threading import Semaphore, Thread
from typing import Any

from nsray.cluster import capacity
from nsray.cluster.config import Study
from nsray.cluster.stages.simulation import simulate
from nsray.cluster.stages.training import CHECKPOINT_FILES, Training
from nsray.cluster.tasks import run_ray_tasks
from nsray.cluster.tracking import Tracker
from nsray.cluster.workspace import open_workspace
from nsray.forecasting.trials import ProgressCallback
from nsray.io.stored import storage
from nsray.io.stored.datasets import Dataset
from nsray.io.stored.output_directory import OutputDirectory
from nsray.models.evaluation import evaluation_curves
from nsray.models.evaluation import study_report as report
from nsray.models.kinds import MODEL_KINDS
from nsray.models.registry import load_model
from nsray.models.serialization import read_card

REPORT_FILE, METRICS_FILE = "report/index.html", "report/metrics.json"
FORMAT_VERSION = 1  # Of HEADLINES. A file without a version has the same layout.

Metrics = dict[str, dict[str, float]]


def run_study(
    study: Study, output_directory: storage.Location, progress: ProgressCallback = lambda *_: None
) -> Metrics:
    """Run the stages of a study whose outputs are missing or stale.

    Parameters
    ----------
    study : Study
    output_directory : str or Path
    progress : callable, optional
        Called with a label, the completed count and the total.

    Returns
    -------
    dict
        The test metrics of each model, by its name.

    Raises
    ------
    OutputConflictError
        If `output_directory` is locked or contains conflicting files.
    InfrastructureError
        If storage, Ray or MLflow fails.
    """
    evaluation_curves.validate_tables(study.report)
    trainings = [
        Training.from_study(study, name, storage.normalize_location(output_directory))
        for name in study.models
    ]
    files = [f"results/{name}-{study.compute_result_key(name)}.json" for name in study.models]
    work: dict[str, Sequence[str] | None] = dict.fromkeys(files, ())
    work |= {f"checkpoints/{training.run_name}": CHECKPOINT_FILES for training in trainings}
    work |= {f"models/{name}": None for name in study.models}
    cards = [f"models/{name}/card.json" for name in study.models]
    with open_workspace(
        study, output_directory, "run", [REPORT_FILE, METRICS_FILE, *cards], work
    ) as (
        directory,
        tracker,
        marker,
    ):
        untrained = [training for training in trainings if not training.reuse_model(directory)]
        workers = capacity.choose_workers(
            study.resources, [training.framework for training in untrained]
        )
        datasets = simulate(study, directory.location, run_ray_tasks, progress)
        with _track_runs(trainings, tracker) as runs:
            _train_models(untrained, workers, directory, tracker, runs, progress)
            results = _evaluate_models(
                trainings, [f"{directory.location}/{f}" for f in files], progress
            )
            for training in trainings:
                run = runs[training.name]
                tracker.log_history(run.info.run_id, read_card(training.model_directory).history)
                tracker.log_metrics(run.info.run_id, results[training.name]["metrics"])
                tracker.register(run, training.name, training.model_directory)
                tracker.close(run.info.run_id)
        _write_report(study, directory, datasets, trainings, results, progress)
        directory.mark_superseded()
        metrics = {name: result["metrics"] for name, result in results.items()}
        marker.write(metrics)
    return metrics


@contextmanager
def _track_runs(trainings: list[Training], tracker: Tracker) -> Iterator[dict[str, Any]]:
    """Yield an MLflow run for each model, and terminate those still running on an exception."""
    runs = {
        training.name: tracker.open(
            training.name, f"{training.name}-{training.key}", training.config
        )
        for training in trainings
    }
    try:
        yield runs
    except BaseException as error:
        status = "FAILED" if isinstance(error, Exception) else "KILLED"
        for run in runs.values():
            if tracker.client.get_run(run.info.run_id).info.status == "RUNNING":
                tracker.close(run.info.run_id, status)
        raise


def _train_models(
    trainings: list[Training],
    workers: dict[str, capacity.WorkerResources],
    directory: OutputDirectory,
    tracker: Tracker,
    runs: dict[str, Any],
    progress: ProgressCallback,
) -> None:
    """Train as many models concurrently as the cluster allows, and log their histories."""
    if not trainings:
        return
    resources = trainings[0].study.resources
    max_concurrent = (
        capacity.count_worker_slots({"CPU": resources.cpus_per_worker}) // resources.workers
    )
    slots = Semaphore(len(trainings) if capacity.has_autoscaler() else max(max_concurrent, 1))

    def run_training(training: Training, future: Future) -> None:
        with slots:
            try:
                training.run(workers[training.framework])
                future.set_result(True)
            except BaseException as error:
                future.set_exception(error)

    futures: list[Future] = [Future() for _ in trainings]
    for pair in zip(trainings, futures, strict=True):
        Thread(
            target=run_training, args=pair, daemon=True
        ).start()  # A daemon does not block Ctrl-C.
    logged_epochs = dict.fromkeys(runs, 0)
    published: set[str] = set()
    while len(published) < len(trainings):
        time.sleep(0.5)
        for training, future in zip(trainings, futures, strict=True):
            if training.name not in published and future.done() and future.result():
                training.publish(directory)
                published.add(training.name)
            history = storage.read_json(training.history_file) or []
            if len(history) > logged_epochs[training.name]:
                tracker.log_history(runs[training.name].info.run_id, history)
                logged_epochs[training.name] = len(history)
            epochs = training.study.models[training.name].training.epochs
            progress(
                f"train {training.name}", len(history) + (training.name in published), epochs + 1
            )


def _evaluate_models(
    trainings: list[Training], files: list[str], progress: ProgressCallback
) -> dict[str, dict[str, Any]]:
    pairs = list(zip(trainings, files, strict=True))
    jobs = [
        partial(_evaluate_model, training, file)
        for training, file in pairs
        if storage.read_json(file) is None
    ]
    progress("evaluate", len(files) - len(jobs), len(files))
    for completed_count, _ in enumerate(run_ray_tasks(jobs), len(files) - len(jobs) + 1):
        progress("evaluate", completed_count, len(files))
    return {training.name: storage.read_json(file) for training, file in pairs}


def _evaluate_model(training: Training, file: str) -> None:
    model = load_model(training.model_directory)
    metrics = MODEL_KINDS[model.card.kind].import_module("metrics")
    result = metrics.compute_metrics(model, training.open_datasets(), training.study.report)
    storage.write_json(file, result)


def _write_report(
    study: Study,
    directory: OutputDirectory,
    datasets: dict[str, Dataset],
    trainings: list[Training],
    results: dict[str, dict[str, Any]],
    progress: ProgressCallback,
) -> None:
    page_path, metrics_path = (
        f"{directory.location}/{REPORT_FILE}",
        f"{directory.location}/{METRICS_FILE}",
    )
    key = study.compute_report_key()
    is_current = (storage.read_json(metrics_path) or {}).get("fingerprint") == key
    if not (is_current and storage.read_bytes(page_path)):
        progress("report", 0, 1)
        model_directories = {training.name: training.model_directory for training in trainings}
        metrics = {name: result["metrics"] for name, result in results.items()}
        with directory.stage_files("report") as staging_directory:
            report.build_study_page(study.name, datasets, model_directories, results).write(
                f"{staging_directory}/{REPORT_FILE}"
            )
            record = {"format_version": FORMAT_VERSION, "fingerprint": key, "metrics": metrics}
            storage.write_json(f"{staging_directory}/{METRICS_FILE}", record)
    progress("report", 1, 1)
