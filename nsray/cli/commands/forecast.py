"""`nsray forecast`: the expected constraints from an observing campaign."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Annotated, Any

from typer import Option

from nsray.cli.commands.score import find_model
from nsray.cli.commands.simulate import CampaignArgument
from nsray.cli.diagnostics import logger, register_compilation_notice
from nsray.cli.long_runs import OutputOption, require_cluster_extra, show_progress
from nsray.cli.output import JsonOption, print_json, print_table
from nsray.errors import InputError

FIGURE_FILES = ("forecast.png", "forecast.pdf")


def forecast(
    campaign: CampaignArgument,
    truth: Annotated[
        str,
        Option(
            help="One equation of state or curve; or, for a new truth in each repeat, prior, "
            "posterior, another prior's name or YAML file, or a folder of tables."
        ),
    ],
    out: OutputOption,
    repeats: Annotated[int, Option(min=1, help="How often to simulate and infer.")] = 20,
    count: Annotated[
        list[int] | None, Option(help="Also with this many sources in all. Repeat it for more.")
    ] = None,
    error_scale: Annotated[
        list[float] | None, Option(help="Also with every error times this. Repeat it for more.")
    ] = None,
    prior: Annotated[str | None, Option(help="As for infer.", show_default="agnostic")] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="As for infer.")] = None,
    model: Annotated[
        str | None, Option(help="A neural posterior, such as posterior, for thousands of repeats.")
    ] = None,
    checks: Annotated[int, Option(min=1, help="Repeats of a model that infer answers too.")] = 5,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    cores: Annotated[int | None, Option(min=1, help="Of this machine.", show_default="all")] = None,
    ray: Annotated[bool, Option("--ray", help="Run the repeats on Ray, as a job does.")] = False,
    json: JsonOption = False,
) -> None:
    """What a campaign would teach: widths, bias, coverage and the chance of finding twins."""
    from nsray.config import read_settings
    from nsray.forecasting.forecasts import Forecast
    from nsray.forecasting.output import run_in_directory
    from nsray.forecasting.trials import TrialExecutor, run_local_trials
    from nsray.inference.hypotheses import Inference
    from nsray.io.stored.storage import normalize_location
    from nsray.reports.forecast import build_forecast_figure

    worker_context: AbstractContextManager[TrialExecutor] = nullcontext(
        partial(run_local_trials, cores=cores)
    )
    if ray:
        if cores:
            raise InputError(
                f"--cores {cores} applies to this machine; Ray uses the cores of its cluster."
            )
        require_cluster_extra()
        from nsray.cluster.tasks import open_ray_executor
        from nsray.cluster.workspace import resolve_output_directory

        worker_context = open_ray_executor(resolve_output_directory(out))
    register_compilation_notice()
    network = find_model(model) if model else None
    settings = read_settings(config, Inference) if config else None
    if prior:
        explicit_settings = {
            name: getattr(settings, name) for name in (settings or Inference()).model_fields_set
        }
        settings = Inference(**explicit_settings | {"prior": prior})
    variants = count or (), error_scale or ()
    plan = Forecast(campaign, truth, settings, seed, *variants, network, checks)

    def run_repeats(location: str) -> dict[str, Any]:
        with show_progress(out) as progress, worker_context as workers:
            return plan.run(repeats, location, workers, progress)

    summary = run_in_directory(
        "forecast", out, plan.trial_directories, run_repeats, build_forecast_figure, FIGURE_FILES
    )
    del summary["rows"]
    if json:
        print_json(summary)
    else:
        _print_summary(summary, truth)
    logger.info(f"Figure: {normalize_location(out)}/forecast.png")


def _print_summary(summary: dict[str, Any], truth: str) -> None:
    from nsray.reports.forecast import build_forecast_table, describe_approximation_error

    print_table(*build_forecast_table(summary))
    included = ", ".join(summary["campaign"]["include"]) or "none"
    print(f"Truth: {summary['truth']}. Real data included: {included}.")
    if summary["campaign"]["include"] and truth != "posterior":
        print(
            "The real data did not come from this truth, so their pull is part of the bias and "
            "the coverage. For the campaign's own, remove `include`, or use --truth posterior."
        )
    print("Widths are medians over the repeats; ± is the sampling error. Found means ln B > 3.")
    if summary["approximation"]:
        print(describe_approximation_error(summary["approximation"]))
    refusals = [variant["first_refusal"] for variant in summary["variants"] if variant["refused"]]
    if refusals:
        print(f"A refused repeat has no interval and finds no twins. The first: {refusals[0]}")
    print("\n".join(["", *summary["assumptions"]]))
