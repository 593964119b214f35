"""`nsray score`: evaluate a saved model on observations."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nsray.cli.commands.observations import InputsArgument, WithoutOption
from nsray.cli.diagnostics import logger
from nsray.cli.long_runs import require_cluster_extra
from nsray.cli.output import JsonOption, print_json, print_table

if TYPE_CHECKING:
    from nsray.models.base import Model


def score(
    model: Annotated[
        str, typer.Argument(help="A shipped model, a model's folder, or models:/NAME@ALIAS.")
    ],
    stars: InputsArgument,
    without: WithoutOption = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the result (.png, .pdf, .svg).")] = None,
    json: JsonOption = False,
) -> None:
    """Score your stars with a saved model: third-family, sound-speed, posterior or your own."""
    from nsray.models.scoring import FileSource, score_input

    loaded_model = find_model(model)
    result, model_input = score_input(loaded_model, FileSource(stars, without or ()))
    if plot:
        from nsray.models.kinds import MODEL_KINDS
        from nsray.reports.page import save_figure

        figure_module = MODEL_KINDS[loaded_model.card.kind].import_module("figure")
        save_figure(figure_module.build_figure(loaded_model, model_input.data), plot)
    for message in model_input.notes:
        (logger.info if json else print)(message)
    if json:
        print_json(result.as_json())
    else:
        header, rows, footnote = result.format_table()
        print_table(header, rows)
        if footnote:
            print(footnote)


def find_model(name: str) -> Model:
    """Load a model from disk or from the MLflow registry.

    Parameters
    ----------
    name : str
        A shipped model's name, a model directory, or ``models:/NAME@ALIAS``.

    Returns
    -------
    Model
        The loaded model.

    Raises
    ------
    InputError
        If there is no such model, or a registry URI lacks the `cluster` extra.
    """
    if not name.startswith("models:/"):
        from nsray.models.registry import load_model

        return load_model(name)
    require_cluster_extra()
    from nsray.cluster.tracking import load_registered_model

    return load_registered_model(name)
