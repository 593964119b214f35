"""`nsray run`: run a study on Ray."""

from nsray.cli.diagnostics import logger
from nsray.cli.long_runs import (
    UP_TO_DATE_MESSAGE,
    ConfigArgument,
    OutputOption,
    require_cluster_extra,
    show_progress,
)
from nsray.cli.output import JsonOption, print_json, print_table


def run(config: ConfigArgument, out: OutputOption, json: JsonOption = False) -> None:
    """Run a study: simulate, train, evaluate, report. Resumes where it stopped."""
    require_cluster_extra()
    from nsray.cluster.completion_marker import CompletionMarker
    from nsray.cluster.config import Study
    from nsray.config import read_settings

    study = read_settings(config, Study)
    if (metrics := CompletionMarker.from_study(study, out, "run").read_result()) is not None:
        logger.info(UP_TO_DATE_MESSAGE)
    else:
        with show_progress(out) as progress:
            from nsray.cluster.stages.study import run_study

            metrics = run_study(study, out, progress)
    report = f"{out.rstrip('/')}/report/index.html"
    if json:
        return print_json({"metrics": metrics, "report": report})
    rows = [(model, k, f"{v:.4g}") for model, values in metrics.items() for k, v in values.items()]
    print_table(("Model", "On the test split", "Value"), rows)
    return print(f"Report: {report}")
