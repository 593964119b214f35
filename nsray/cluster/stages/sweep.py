"""A hyperparameter sweep, in which Ray Tune runs the training loops of a study as trials.

The MLflow child runs store the sweep's state. A restart repeats the interrupted trials in their
existing runs, and then runs the missing ones.
"""

import json
import math
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ray
import yaml
from ray import tune

from nsray.cluster import capacity
from nsray.cluster.stages.simulation import simulate
from nsray.cluster.stages.study import METRICS_FILE, REPORT_FILE
from nsray.cluster.stages.training import Training
from nsray.cluster.sweep_config import Interval, Point, Sweep
from nsray.cluster.tasks import run_ray_tasks
from nsray.cluster.tracking import Tracker
from nsray.cluster.workspace import open_workspace
from nsray.errors import ClusterError, InputError, NsrayError
from nsray.forecasting.trials import ProgressCallback
from nsray.io.stored import storage
from nsray.io.stored.datasets import Dataset
from nsray.models.kinds import MODEL_KINDS
from nsray.models.training.session import DivergenceError, History, Session
from nsray.reports import sweep as report

LOSS = "validation_loss"
FINAL_STATUSES = ("FINISHED", "FAILED")
STARTUP_TRIAL_COUNT = 10  # Optuna samples these at random.


def run_sweep(
    sweep: Sweep, output_directory: storage.Location, progress: ProgressCallback = lambda *_: None
) -> list[report.Candidate]:
    """Run the missing trials, and write `ranking.csv`, a report and `best.yaml`.

    Parameters
    ----------
    sweep : Sweep
    output_directory : str or Path
    progress : callable, optional
        Called with a label, the completed count and the total.

    Returns
    -------
    list of Candidate
        Sorted by validation loss, best first.

    Raises
    ------
    InputError
        If every trial diverges.
    ClusterError
        If trials are interrupted. Another call resumes them.
    """
    files = ["best.yaml", "ranking.csv", report.SWEEP_PAGE_PATH]
    # The sweep writes the index page only until a study has a report in the same directory.
    writes_index = not storage.get_file_type(
        f"{storage.normalize_location(output_directory)}/{METRICS_FILE}"
    )
    if writes_index:
        files.append(REPORT_FILE)
    with open_workspace(sweep, output_directory, "tune", files, {}) as (directory, tracker, marker):
        trial_resources = sweep.resources.model_copy(update={"workers": 1})
        frameworks = [sweep.models[sweep.model].framework] * sweep.sweep.trial_count
        (worker,) = capacity.choose_workers(trial_resources, frameworks).values()
        simulate(sweep, directory.location, run_ray_tasks, progress)
        parent = tracker.open("sweep", sweep.key, sweep.model_dump(mode="json")).info.run_id
        recorder = _TrialRecorder(sweep, tracker, parent, progress)
        try:
            if recorder.count_remaining():
                _run_tuner(sweep, directory.location, recorder, worker)
        finally:
            recorder.close()
        candidates = report.rank_candidates(recorder.list_trials())
        if not math.isfinite(candidates[0].loss):
            raise InputError(f"Every trial failed; the first: {recorder.list_trials()[0].failure}")
        best = sweep.build_study(candidates[0].settings).model_dump(mode="json", exclude_none=True)
        with directory.stage_files("sweep") as staging_directory:
            Path(staging_directory, "best.yaml").write_text(yaml.safe_dump(best, sort_keys=False))
            report.write_sweep_report(staging_directory, sweep.name, candidates)
            if writes_index:
                shutil.copy(
                    f"{staging_directory}/{report.SWEEP_PAGE_PATH}",
                    f"{staging_directory}/{REPORT_FILE}",
                )
        directory.mark_superseded()
        marker.write([asdict(trial) for trial in recorder.list_trials()])
    return candidates


def _run_trial(point: Point, sweep: Sweep, datasets: dict[str, Dataset]) -> None:
    def report_losses(history: History, _: bytes) -> None:
        tune.report({**history[-1], "history": json.dumps(history)})

    study = sweep.build_study(point.get("grid", point))
    recipe, threads = study.models[sweep.model], study.resources.cpus_per_worker
    session = Session(
        study.seed,
        threads=threads,
        gpu=bool(ray.get_gpu_ids()),
        cuda_graphs=study.resources.cuda_graphs,
        report=report_losses,
    )
    trainer = MODEL_KINDS[recipe.kind].import_module("training")
    try:
        trainer.train_network(recipe, datasets, session)
    except DivergenceError as error:
        # Divergence is final. Any other failure, such as a lost worker, only interrupts it.
        final_metrics = {LOSS: math.inf, "epoch": len(session.history) + 1, "failure": str(error)}
        tune.report(final_metrics | {"history": json.dumps(session.history)})


def _run_tuner(
    sweep: Sweep, output_directory: str, recorder: _TrialRecorder, worker: capacity.WorkerResources
) -> None:
    options: dict[str, Any] = {}
    space = {}
    if sweep.sweep.trials is None:
        completed = [trial.settings for trial in recorder.list_trials()]
        space["grid"] = tune.grid_search(
            [p for p in sweep.sweep.build_grid() if p not in completed]
        )
    else:
        epochs = sweep.models[sweep.model].training.epochs
        # Later samples can use earlier results only if concurrency is limited.
        min_concurrency = (
            max(STARTUP_TRIAL_COUNT, sweep.sweep.trials // 4) if capacity.has_autoscaler() else 2
        )
        options = {
            "num_samples": recorder.count_remaining(),
            "search_alg": _build_optuna_search(sweep, recorder),
            "scheduler": tune.schedulers.ASHAScheduler(
                "epoch", max_t=100_001, grace_period=math.ceil(epochs / 9), reduction_factor=3
            ),
            "max_concurrent_trials": max(capacity.count_worker_slots(worker), min_concurrency),
        }
    # Located here, since a worker may lack the files and the source that a fingerprint hashes.
    datasets = Training.from_study(sweep, sweep.model, output_directory).open_datasets()
    trial = tune.with_parameters(_run_trial, sweep=sweep, datasets=datasets)
    with tempfile.TemporaryDirectory() as temporary_directory:
        results = tune.Tuner(
            tune.with_resources(trial, worker),
            param_space=space,
            tune_config=tune.TuneConfig(metric=LOSS, mode="min", reuse_actors=True, **options),
            run_config=tune.RunConfig(
                storage_path=temporary_directory, callbacks=[recorder], verbose=0
            ),
        ).fit()
    if recorder.count_remaining():
        if error := next((e for e in results.errors if isinstance(e, NsrayError)), None):
            raise error
        raise ClusterError(
            f"The sweep is incomplete; run it again to resume. {results.errors or ''}"
        )


def _build_optuna_search(sweep: Sweep, recorder: _TrialRecorder) -> Any:
    from optuna import distributions, samplers
    from ray.tune.search.optuna import OptunaSearch

    def build_distribution(values: Any) -> Any:
        if not isinstance(values, Interval):
            return distributions.CategoricalDistribution(values)
        is_integer = isinstance(values.low, int) and isinstance(values.high, int)
        kind = distributions.IntDistribution if is_integer else distributions.FloatDistribution
        return kind(values.low, values.high, log=values.log)

    completed = recorder.list_trials()
    search = OptunaSearch(
        {key: build_distribution(values) for key, values in sweep.sweep.space.items()},
        metric=LOSS,
        mode="min",
        points_to_evaluate=[_get_point(run) for run in recorder.interrupted],
        sampler=samplers.TPESampler(seed=sweep.seed + len(completed) + len(recorder.interrupted)),
    )
    for trial in completed:
        search.add_evaluated_point(trial.settings, trial.loss, error=bool(trial.failure))
    return search


def _get_point(run: Any) -> Point:
    return json.loads(run.data.tags["point"])


class _TrialRecorder(tune.Callback):
    """A Tune callback that maintains one MLflow child run for each trial."""

    def __init__(
        self, sweep: Sweep, tracker: Tracker, parent: str, progress: ProgressCallback
    ) -> None:
        self.tracker, self.parent, self.progress = tracker, parent, progress
        self.total = sweep.sweep.trial_count
        children = self._find_child_runs()
        self.interrupted = [run for run in children if run.info.status not in FINAL_STATUSES]
        self.started_count, self.completed_count = (
            len(children),
            len(children) - len(self.interrupted),
        )
        self.running: dict[str, str] = {}
        progress("trials", self.completed_count, self.total)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune saves its callbacks for a restore that is never used.

    def count_remaining(self) -> int:
        """Return the number of trials that have neither finished nor failed."""
        return self.total - self.completed_count

    def list_trials(self) -> list[report.Trial]:
        """Return the trials that finished or failed."""
        return [
            report.Trial(
                settings=_get_point(run),
                loss=run.data.metrics.get(LOSS, math.inf),
                train_loss=run.data.metrics.get("train_loss", math.inf),
                epochs=int(run.data.metrics.get("epoch", 0)),
                failure=run.data.tags.get("failure", ""),
            )
            for run in self._find_child_runs()
            if run.info.status in FINAL_STATUSES
        ]

    def close(self) -> None:
        """Terminate the parent run and any child run that is still running."""
        for run in self._find_child_runs():
            if run.info.status == "RUNNING":
                self.tracker.close(run.info.run_id, "KILLED")
        self.tracker.close(self.parent, "KILLED" if self.count_remaining() else "FINISHED")

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        """Resume the trial's interrupted run, or create a run."""
        point = trial.config.get("grid", trial.config)
        if resumable := [run for run in self.interrupted if _get_point(run) == point]:
            run = resumable[0]
            self.interrupted.remove(run)
        else:
            self.started_count += 1
            tags = {"mlflow.parentRunId": self.parent, "point": json.dumps(point)}
            name, key = f"trial-{self.started_count}", f"{self.parent}-{self.started_count}"
            run = self.tracker.open(name, key, point, **tags)
        self.running[trial.trial_id] = run.info.run_id

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any
    ) -> None:
        """Log the trial's new epochs."""
        self.tracker.log_history(self.running[trial.trial_id], json.loads(result["history"]))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        """Terminate the trial's run, and report progress."""
        run_id, failure = self.running.pop(trial.trial_id), trial.last_result.get("failure")
        if failure:
            self.tracker.client.set_tag(run_id, "failure", failure)
        self.tracker.close(run_id, "FAILED" if failure else "FINISHED")
        self.completed_count += 1
        self.progress("trials", self.completed_count, self.total)

    def _find_child_runs(self) -> list[Any]:
        return self.tracker.find_runs(**{"mlflow.parentRunId": self.parent})
