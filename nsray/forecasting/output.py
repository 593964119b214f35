"""The output directory of a forecast or a calibration: its trials, its summary and its figure."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nsray.forecasting.trials import TRIAL_FILES
from nsray.io.stored import storage
from nsray.io.stored.output_directory import OutputDirectory
from nsray.reports.page import save_figure

FORMAT_VERSION = 1  # Of a summary; a file without one has the same layout.

Summary = dict[str, Any]


def run_in_directory(
    name: str,
    output_directory: str,
    trial_directories: Iterable[str],
    compute_summary: Callable[[str], Summary],
    build_figure: Callable[[Summary], Any],
    figure_files: Sequence[str],
) -> Summary:
    """Lock a directory, run the missing trials in it, and write ``NAME.json`` and the figure.

    Parameters
    ----------
    name : {"forecast", "calibration"}
    output_directory : str
        A path or a URI.
    trial_directories : iterable of str
        The subdirectories in which `compute_summary` stores trials.
    compute_summary : callable
        Runs the trials, given the location of the directory.
    build_figure : callable
        Maps the summary to a Matplotlib figure.
    figure_files : sequence of str
        The file names under which the figure is saved.

    Returns
    -------
    dict
        The result of `compute_summary`.
    """
    files, work = [f"{name}.json", *figure_files], dict.fromkeys(trial_directories, TRIAL_FILES)
    with OutputDirectory(output_directory, files, work, name) as directory:
        summary = compute_summary(directory.location)
        with directory.stage_files(name) as staging_directory:
            record = {"format_version": FORMAT_VERSION} | summary
            storage.write_json(f"{staging_directory}/{name}.json", record)
            figure = build_figure(summary)
            for file_name in figure_files:
                save_figure(figure, f"{staging_directory}/{file_name}")
        directory.mark_superseded()
    return summary
