"""`nsray tune`: a hyperparameter sweep with Ray Tune."""

from nsray.cli.diagnostics import logger
from nsray.cli.long_runs import (
    UP_TO_DATE_MESSAGE,
    ConfigArgument,
    OutputOption,
    require_cluster_extra,
    show_progress,
)
from nsray.cli.output import JsonOption, print_json, print_table


def tune(config: ConfigArgument, out: OutputOption, json: JsonOption = False) -> None:
    """Sweep a network's settings with Ray Tune. Resumes where it stopped."""
    require_cluster_extra()
    from nsray.cluster.completion_marker import CompletionMarker
    from nsray.cluster.sweep_config import Sweep
    from nsray.config import read_settings
    from nsray.reports.sweep import (
        SWEEP_PAGE_PATH,
        Trial,
        abbreviate_ranking_table,
        build_ranking_table,
        describe_ranking_significance,
        rank_candidates,
    )

    sweep = read_settings(config, Sweep)
    if trials := CompletionMarker.from_study(sweep, out, "tune").read_result():
        logger.info(UP_TO_DATE_MESSAGE)
        candidates = rank_candidates([Trial(**trial) for trial in trials])
    else:
        with show_progress(out) as progress:
            from nsray.cluster.stages.sweep import run_sweep

            candidates = run_sweep(sweep, out, progress)
    header, rows = build_ranking_table(candidates)
    files = {"best": f"{out}/best.yaml", "report": f"{out}/{SWEEP_PAGE_PATH}"}
    if json:
        return print_json(
            {"ranking": [dict(zip(header, row, strict=True)) for row in rows], **files}
        )
    print_table(*abbreviate_ranking_table(header, rows))
    return print(
        f"{describe_ranking_significance(candidates)}\nBest config: {files['best']}\nReport: "
        f"{files['report']}"
    )
