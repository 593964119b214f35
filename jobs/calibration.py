"""ray job submit --working-dir . -- python -m jobs.calibration CONFIG --out DIR"""

import typer

from nsray.cli.app import main
from nsray.cli.diagnostics import VerbosityCommand
from nsray.cli.long_runs import ConfigArgument, OutputOption, require_cluster_extra, show_progress
from nsray.cli.output import print_json
from nsray.config import read_settings
from nsray.forecasting.injections import Calibration


def run_calibration(config: ConfigArgument, out: OutputOption) -> None:
    """Measure how often the credible intervals of `nsray infer` contain the truth."""
    require_cluster_extra()
    settings = read_settings(config, Calibration)
    with show_progress(out) as progress:
        from nsray.cluster.stages.injections import calibrate

        summary = calibrate(settings, out, progress)
    print_json(summary)


if __name__ == "__main__":
    job = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    job.command(cls=VerbosityCommand)(run_calibration)
    main(commands=job)
