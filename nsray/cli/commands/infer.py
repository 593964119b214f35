"""`nsray infer`: the posterior, and the odds of a third family."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nsray.cli.commands.observations import InputsArgument, WithoutOption, log_readings
from nsray.cli.diagnostics import logger, register_compilation_notice
from nsray.cli.output import JsonOption, print_json, print_table

if TYPE_CHECKING:
    from nsray.inference.checks.pulls import Pull
    from nsray.inference.results import Posterior
    from nsray.observations.base import Observation


def infer(
    stars: InputsArgument,
    out: Annotated[
        str | None,
        Option(metavar="DIR", help="Write the result, its report and its figures here."),
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(
            help="agnostic, nodes, metamodel, spectral, polytrope, mean-field, all, a YAML file, "
            "or a folder of tables or curves. Repeat it to set several side by side.",
            show_default="agnostic",
        ),
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    config: Annotated[
        str | None, Option(metavar="FILE", help="Priors and effort; see configs/inference.yaml.")
    ] = None,
    pqcd: Annotated[
        bool, Option("--pqcd", help="Also require a causal path to perturbative QCD.")
    ] = False,
    without: WithoutOption = None,
    pulls: Annotated[
        bool | None,
        Option(
            help="Leave out each observation, and the last input. It costs a run or two.",
            show_default="with --out",
        ),
    ] = None,
    level: Annotated[float, Option(help="The share that an interval holds.")] = 0.9,
    json: JsonOption = False,
) -> None:
    """The posterior of the equation of state, and the odds of twin stars."""
    from nsray.config import read_settings
    from nsray.inference.hypotheses import Inference
    from nsray.inference.multiple_priors import index_by_prior
    from nsray.inference.posterior_sampling import infer_each, summarize_priors
    from nsray.io.observation_builder import as_observations
    from nsray.io.observation_reader import read_inputs
    from nsray.observations.intervals import check_level

    register_compilation_notice()
    check_level(level)
    settings = read_settings(config, Inference) if config else Inference()
    settings = settings.model_copy(update={"pqcd": pqcd or settings.pqcd})
    inputs = read_inputs(stars, without or ())
    observations = as_observations(inputs)
    log_readings([*observations, *settings.build_observations()], without)
    with _open_output_directory(out) if out else nullcontext() as output_directory:
        results = infer_each(observations, prior or [settings.prior], seed, settings, logger.info)
        posteriors = index_by_prior(results)
        first_posterior, last_input = next(iter(posteriors.values())), Path(stars[-1]).name
        summary = summarize_priors(results, level) | {"without": without or []}
        shifts: list[Pull] = []
        previous_posterior, previous_summary = None, None
        if pulls or (pulls is None and out):
            shifts, previous_posterior = _run_leave_one_out(
                first_posterior, inputs[-1] if any(inputs[:-1]) else []
            )
            previous_summary = previous_posterior.summary(level) if previous_posterior else None
            summary["pulls"] = [pull.summary() for pull in shifts]
            summary["before"] = previous_summary and {
                "last_input": last_input,
                **_select_headline_values(previous_summary),
            }
        if json:
            print_json(summary)
        else:
            _print_summary(summary)
            _print_changes(summary, shifts, previous_summary, last_input)
        if output_directory:
            from nsray.inference.saving.result_storage import write_result
            from nsray.reports.posterior import write_report

            with output_directory.stage_files() as staging_directory:
                write_result(posteriors, summary, staging_directory)
                written_files = write_report(
                    results, staging_directory, level, previous_posterior, last_input, shifts
                )
            output_directory.delete_files("figures", exclude=written_files)
            logger.info(f"Report: {output_directory.location}/report.html")


def _open_output_directory(out: str) -> Any:
    from nsray.inference.saving import result_storage
    from nsray.io.stored.output_directory import OutputDirectory
    from nsray.reports import posterior

    return OutputDirectory(out, [*result_storage.FILES, *posterior.REPORT_FILES])


def _run_leave_one_out(
    posterior: Posterior, last_input: list[Observation]
) -> tuple[list[Pull], Posterior | None]:
    from nsray.inference.checks.pulls import compute_pulls_and_baseline, pulls

    logger.info("Leaving out each observation")
    if not last_input:
        return pulls(posterior), None
    shifts, previous_posterior = compute_pulls_and_baseline(posterior, last_input)
    if not previous_posterior:
        logger.info("No before and after: without the last input, infer gives no answer.")
    return shifts, previous_posterior


def _select_headline_values(summary: dict[str, Any]) -> dict[str, Any]:
    from nsray.quantities import SUMMARY_QUANTITIES

    prefixes = (*(quantity.name for quantity in SUMMARY_QUANTITIES), "log_bayes", "effective")
    return {key: value for key, value in summary.items() if key.startswith(prefixes)}


def _print_changes(
    summary: dict[str, Any],
    pulls: list[Pull],
    previous_summary: dict[str, Any] | None,
    last_input: str,
) -> None:
    from nsray.reports.observation_effect_tables import build_before_after_table, build_pull_table

    if previous_summary:
        print(f"\nBefore and after {last_input}:")
        print_table(*build_before_after_table(previous_summary, summary))
    if pulls:
        print_table(*build_pull_table(pulls))
        print("A pull is the value with an observation, less that without it.")


def _print_summary(summary: dict[str, Any]) -> None:
    from nsray.reports.posterior_tables import (
        build_prior_table,
        build_result_table,
        describe_prior_sensitivity,
        format_conclusions,
    )

    print_table(*build_result_table(summary))
    print("\n".join([*format_conclusions(summary), "", *summary["assumptions"]]))
    if len(summary["priors"]) > 1:
        print_table(*build_prior_table(summary["priors"]))
        print("\n".join(describe_prior_sensitivity(summary["priors"])))
