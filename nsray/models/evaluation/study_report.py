"""The study report: datasets, loss curves, and a section per model kind."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from nsray.io.stored.datasets import SPLITS, Dataset
from nsray.models.evaluation.rate_formatting import describe_noise
from nsray.models.kinds import MODEL_KINDS
from nsray.models.serialization import ModelCard, read_card
from nsray.reports.escaping import escape_mathtext
from nsray.reports.page import BLUE, MASS_LABEL, RADIUS_LABEL, Page, create_panels

MAX_PLOTTED_CURVES = 300


def build_study_page(
    title: str,
    datasets: dict[str, Dataset],
    model_directories: dict[str, str],
    results: dict[str, Any],
) -> Page:
    """Build the report of a study.

    Parameters
    ----------
    title : str
        Name of the study.
    datasets : dict of str to Dataset
        Ensembles and mock datasets by name.
    model_directories : dict of str to str
        Directory of each trained model, by model name.
    results : dict of str to dict
        Evaluation results by model name.

    Returns
    -------
    Page
    """
    page = Page(f"nsray study: {title}")
    cards = {name: read_card(directory) for name, directory in model_directories.items()}
    if datasets:
        _add_dataset_section(page, datasets)
    if cards:
        _add_loss_section(page, cards)
    for kind in MODEL_KINDS.values():
        if kind_results := {
            name: results[name] | _describe_mock_data(card)
            for name, card in cards.items()
            if card.kind == kind.name
        }:
            kind.import_module("report").add_sections(page, kind_results)
    return page


def _describe_mock_data(card: ModelCard) -> dict[str, str]:
    """Describe the star count and noise of the model's mock dataset, if it has exactly one."""
    if not (data := card.config["models"][card.name].get("data")):
        return {}
    mocks = card.config["mocks"][data]
    noise, errors = mocks["noise"], "the errors of the real sources in Chatterjee et al.'s Table 1"
    if noise["kind"] == "uniform":
        errors = describe_noise(f"{noise['mass_error']:g} M☉, {noise['radius_error']:g} km")
    elif noise["kind"] == "campaign":
        errors = "the masses and errors of their campaign"
    return {"mocks": f"{mocks['stars']} stars with {errors}"}


def _create_grid(count: int) -> tuple[Any, Any]:
    figure, grid = create_panels(min(count, 3), -(-count // 3), squeeze=False)
    for unused_axes in grid.flat[count:]:
        unused_axes.remove()
    return figure, grid.flat


def _add_dataset_section(page: Page, datasets: dict[str, Dataset]) -> None:
    page.add_heading("Datasets")
    ensembles = {name: data for name, data in datasets.items() if "ensemble" not in data.manifest}
    rows = []
    for name, data in datasets.items():
        table, unit = ("parameters", "curves") if name in ensembles else ("sets", "sets")
        causes = [f"{cause}: {count:,}" for cause, count in data.manifest["rejections"].items()]
        counts = (f"{data.count_rows(table, split):,}" for split in SPLITS)
        rows.append((name, unit, *counts, "; ".join(causes)))
    page.add_table(("Dataset", "Of", *map(str.capitalize, SPLITS), "Rejected"), rows)
    figure, grid = _create_grid(len(ensembles))
    for axes, (name, data) in zip(grid, ensembles.items(), strict=False):
        curves = data.split_shards()[0].read_branches()
        lines = np.dstack([curves.radius, curves.mass])[
            : curves.offsets[: MAX_PLOTTED_CURVES + 1][-1]
        ]
        axes.add_collection(LineCollection(list(lines), color=BLUE, alpha=0.2, linewidth=0.6))
        axes.set(
            xlabel=RADIUS_LABEL,
            ylabel=MASS_LABEL,
            title=escape_mathtext(name),
            xlim=(8, 18),
            ylim=(0.5, None),
        )
    caption = "The stable branches of the first curves of each ensemble."
    if any((data.config["prior"] or {}).get("kind") == "mean_field" for data in ensembles.values()):
        caption += (
            " The mean-field prior is rebuilt from the model and the constraints of Malik et al. "
            "(2023); it is not their Set 0."
        )
    page.add_figure(figure, caption)


def _add_loss_section(page: Page, cards: dict[str, ModelCard]) -> None:
    page.add_heading("Losses")
    figure, grid = _create_grid(len(cards))
    for axes, (name, card) in zip(grid, cards.items(), strict=False):
        style = {"marker": "." if len(card.history) < 40 else "", "linewidth": 1}
        for key in ("train", "validation"):
            epochs, loss = np.transpose(
                [(row["epoch"], row[f"{key}_loss"]) for row in card.history]
            )
            axes.plot(epochs, loss, label=key, **style)
        axes.set(
            xlabel="Epoch", ylabel=MODEL_KINDS[card.kind].loss_label, title=escape_mathtext(name)
        )
        axes.locator_params("x", integer=True)
        axes.legend()
    caption = (
        "The training loss is the mean over an epoch, the validation loss its value at the end."
    )
    kind_captions = dict.fromkeys(MODEL_KINDS[card.kind].loss_caption for card in cards.values())
    page.add_figure(figure, " ".join([caption, *filter(None, kind_captions)]))
