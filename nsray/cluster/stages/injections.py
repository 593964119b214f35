"""The calibration of `infer`, with one Ray task for each injection."""

from typing import Any

from nsray.cluster.tasks import open_ray_executor
from nsray.cluster.workspace import resolve_output_directory
from nsray.forecasting.injections import Calibration, summarize_injections
from nsray.forecasting.output import run_in_directory
from nsray.forecasting.trials import ProgressCallback, run_trials
from nsray.reports.posterior_figures.ranks import build_pp_figure


def calibrate(
    settings: Calibration, output_directory: str, progress: ProgressCallback
) -> dict[str, Any]:
    """Run the missing injections, and write `calibration.json` and the P-P plot `pp.png`.

    Parameters
    ----------
    settings : Calibration
    output_directory : str
    progress : callable
        Called with a label, the completed count and the total.

    Returns
    -------
    dict
        The result of `summarize_injections`.
    """
    trial_directory = f"injections/{settings.compute_key()}"

    def run_injections(location: str) -> dict[str, Any]:
        trial, directory = settings.build_trial(), f"{location}/{trial_directory}"
        with open_ray_executor(location) as workers:
            rows = run_trials(trial, settings.injections, workers, directory, progress, "inject")
        config = settings.model_dump(mode="json")
        return summarize_injections(rows) | {"config": config, "rows": rows}

    record = run_in_directory(
        "calibration",
        resolve_output_directory(output_directory),
        [trial_directory],
        run_injections,
        lambda summary: build_pp_figure(summary["rows"]),
        ["pp.png"],
    )
    return summarize_injections(record["rows"])
