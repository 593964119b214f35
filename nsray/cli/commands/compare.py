"""`nsray compare`: how well given equations of state fit."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nsray.cli.commands.observations import WithoutOption, log_readings
from nsray.cli.diagnostics import logger, register_compilation_notice
from nsray.cli.output import JsonOption, print_json, print_table

if TYPE_CHECKING:
    from nsray.inference.checks.comparison import Comparison

_MAX_DETAILED_MODELS = 12  # With more models, notes and likelihoods are not printed.


def compare(
    stars: Annotated[str, Argument(help="A stars file, or shipped data such as data-2025.")],
    eos: Annotated[list[str], Argument(help="Tables, curves, folders of them, or built-in names.")],
    add: Annotated[
        list[str] | None, Option(metavar="STARS", help="One more stars file. It may be repeated.")
    ] = None,
    without: WithoutOption = None,
    prior: Annotated[
        str | None,
        Option(help="What Bayes factors are against; as in infer.", show_default="agnostic"),
    ] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="The settings of infer.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    columns: Annotated[str | None, Option(help="The tables' columns; as in solve.")] = None,
    units: Annotated[str | None, Option(help="The tables' units; as in solve.")] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the models over the data (.png, .pdf, .svg).")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Is my model ruled out? Its likelihoods, its p-value and its Bayes factor."""
    from nsray.config import read_settings
    from nsray.inference.checks import comparison
    from nsray.inference.hypotheses import Inference
    from nsray.io.observation_reader import read_observations

    register_compilation_notice()
    settings = read_settings(config, Inference) if config else Inference()
    settings = Inference(**dict(settings) | {"prior": prior or settings.prior})
    observations = read_observations(stars, *add or (), without=without or ())
    log_readings([*observations, *settings.build_observations()], without)
    result = comparison.compare(
        observations, eos, seed, settings, logger.info, columns=columns, units=units
    )
    if json:
        print_json(result.summary())
    else:
        _print_comparison(result)
    if plot:
        _plot_comparison(result, plot)
        logger.info(f"Wrote {plot}")


def _plot_comparison(result: Comparison, path: Path) -> None:
    from nsray.reports.page import save_figure
    from nsray.reports.posterior_figures.mass_radius import draw_curves
    from nsray.reports.posterior_figures.style import (
        DOUBLE_COLUMN_WIDTH,
        create_journal_figure,
        journal_style,
    )

    with journal_style():
        figure, axes = create_journal_figure(DOUBLE_COLUMN_WIDTH, 5.2)
        draw_curves(axes, result.curves, result.observations)
        save_figure(figure, path)


def _print_comparison(result: Comparison) -> None:
    import numpy as np

    from nsray.eos.priors.registry import get_prior_name

    names, rows = [observation.name for observation in result.observations], []
    for model in result.models:
        applicable_count = np.count_nonzero(~np.isnan(model.misfits))
        worst_index = int(np.nanargmax(model.misfits)) if applicable_count else 0
        rows.append(
            [
                model.name,
                _format_number(model.curve.radius_at(1.4)[0], ".2f"),
                ("≥ " if model.ends_early else "") + _format_number(model.curve.max_mass[0], ".2f"),
                _format_number(model.p_value, ".2g"),
                _format_number(model.log_bayes_factor, "+.1f"),
                f"{applicable_count} of {len(names)}",
                f"{names[worst_index]} (χ² = {_format_number(model.misfits[worst_index], '.1f')})"
                if applicable_count
                else "—",
            ]
        )
    print_table(["Model", "R(1.4)", "M_max", "p-value", "ln B", "Judged by", "Worst fit"], rows)
    if len(result.models) <= _MAX_DETAILED_MODELS:
        log_likelihoods = [
            [_format_number(log, "z.2f") for log in model.log_likelihoods]
            for model in result.models
        ]
        print_table(
            ["ln L", *(model.name for model in result.models)],
            zip(names, *log_likelihoods, strict=True),
        )
        for model in result.models:
            for message in model.notes:
                print(f"{model.name}: {message}")
    else:
        print("--json gives each observation's likelihood, and says how each model was read.")
    prior = get_prior_name(result.settings.prior)
    print(f"ln B is against the {prior} prior, on the observations that the model is judged by.")
    for message in result.notes:
        print(message)


def _format_number(value: float, format_spec: str) -> str:
    return "—" if math.isnan(value) else format(value, format_spec).replace("inf", "∞")
