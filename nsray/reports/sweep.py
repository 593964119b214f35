"""Ranking of a hyperparameter sweep by validation loss, as a table and a figure."""

import csv
import io
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nsray.io.stored import storage

if TYPE_CHECKING:
    from nsray.reports.page import Page

SEED_KEY = "training.seed"
SWEEP_PAGE_PATH = "report/sweep.html"
MAX_PLOTTED_CANDIDATES = 40
PAPER_GRID_KEYS = ("training.optimizer", "network.activation")
ACTIVATIONS = ("relu", "gelu", "selu", "mish", "softmax", "swish")
# Chatterjee et al. (arXiv:2302.13648), Table 3: training losses after 1,000 epochs.
PUBLISHED_LOSSES = {
    "adam": (0.027976, 0.027839, 0.028231, 0.027882, 0.029248, 0.027707),
    "nadam": (0.028356, 0.028068, 0.028254, 0.027551, 0.087289, 0.027776),
    "rmsprop": (0.028107, 0.027911, 0.027972, 0.027926, 0.028012, 0.027943),
    "sgd": (0.028129, 0.028151, 0.078673, 0.027860, 0.102064, 0.028262),
}


@dataclass(frozen=True)
class Trial:
    """The result of one training run.

    Parameters
    ----------
    settings : dict
        Values of the swept settings, by dotted key.
    loss, train_loss : float
        Final validation and training loss.
    epochs : int
        Number of completed epochs.
    failure : str
        Cause of failure, or empty.
    """

    settings: dict[str, Any]
    loss: float
    train_loss: float
    epochs: int
    failure: str


@dataclass(frozen=True)
class Candidate:
    """One combination of settings, with its trials over all seeds.

    Parameters
    ----------
    settings : dict
        Values of the swept settings, without the seed.
    trials : list of Trial
        At least one trial.
    """

    settings: dict[str, Any]
    trials: list[Trial]

    @property
    def losses(self) -> list[float]:
        """The validation loss of each trial; infinite for a failed one."""
        return [math.inf if trial.failure else trial.loss for trial in self.trials]

    @property
    def loss(self) -> float:
        """The mean validation loss."""
        return float(np.mean(self.losses))

    @property
    def spread(self) -> float:
        """The sample standard deviation of the losses; NaN for one trial or after a failure."""
        is_defined = len(self.trials) > 1 and math.isfinite(self.loss)
        return float(np.std(self.losses, ddof=1)) if is_defined else math.nan

    @property
    def formatted_settings(self) -> list[str]:
        """The values of the settings as text, floats to 3 significant digits."""
        return [
            f"{value:.3g}" if isinstance(value, float) else str(value)
            for value in self.settings.values()
        ]


def rank_candidates(trials: list[Trial]) -> list[Candidate]:
    """Group trials that differ only in their seed, and sort the groups.

    Parameters
    ----------
    trials : list of Trial
        Trials of a sweep.

    Returns
    -------
    list of Candidate
        In ascending order of mean validation loss.
    """
    groups = defaultdict(list)
    for trial in trials:
        settings = tuple(item for item in sorted(trial.settings.items()) if item[0] != SEED_KEY)
        groups[settings].append(trial)
    candidates = [Candidate(dict(settings), group) for settings, group in groups.items()]
    return sorted(candidates, key=lambda candidate: candidate.loss)


def build_ranking_table(candidates: list[Candidate]) -> tuple[list[str], list[list[Any]]]:
    """Tabulate candidates, one per row.

    Parameters
    ----------
    candidates : list of Candidate
        Output of `rank_candidates`; not empty.

    Returns
    -------
    header : list of str
        Column labels.
    rows : list of list
        Rank, settings, loss, its standard deviation, trial count and minimum epoch count.
    """
    header = ["rank", *candidates[0].settings, "validation loss", "spread", "trials", "epochs"]
    rows = [
        [
            position,
            *candidate.formatted_settings,
            f"{candidate.loss:.6g}" if math.isfinite(candidate.loss) else "diverged",
            f"{candidate.spread:.2g}" if math.isfinite(candidate.spread) else "",
            len(candidate.trials),
            min(trial.epochs for trial in candidate.trials),
        ]
        for position, candidate in enumerate(candidates, 1)
    ]
    return header, rows


def abbreviate_ranking_table(
    header: list[str], rows: list[list[Any]]
) -> tuple[list[str], list[list[Any]]]:
    """Drop empty columns, and shorten dotted keys to their last component, for display.

    Parameters
    ----------
    header, rows : list
        Output of `build_ranking_table`.

    Returns
    -------
    header, rows : list
        The abbreviated table.
    """
    columns = [index for index in range(len(header)) if any(row[index] != "" for row in rows)]
    return [header[index].split(".")[-1] for index in columns], [
        [row[index] for index in columns] for row in rows
    ]


def describe_ranking_significance(candidates: list[Candidate]) -> str:
    """State whether the best candidate leads by at least two standard errors of the difference.

    Parameters
    ----------
    candidates : list of Candidate
        Output of `rank_candidates`, with at least one finite loss.

    Returns
    -------
    str
        One sentence.
    """
    best, *others = (candidate for candidate in candidates if math.isfinite(candidate.loss))
    if not (others and math.isfinite(best.spread)):
        return f"To learn whether the winner stands out, add several values of {SEED_KEY}."
    tie_count = sum(
        candidate.loss - best.loss
        < 2
        * math.sqrt(best.spread**2 / len(best.trials) + candidate.spread**2 / len(candidate.trials))
        for candidate in others
    )
    if tie_count:
        return (
            f"The winner does not stand out: {tie_count} more lie within the spread between seeds."
        )
    return "The winner stands out from the spread between seeds."


def write_sweep_report(output_directory: str, title: str, candidates: list[Candidate]) -> None:
    """Write ranking.csv and the HTML report of a sweep.

    Parameters
    ----------
    output_directory : str
        Directory of the sweep.
    title : str
        Name of the sweep.
    candidates : list of Candidate
        Output of `rank_candidates`, with at least one finite loss.
    """
    from nsray.reports.page import BLUE, Page, create_panels

    header, rows = build_ranking_table(candidates)
    buffer = io.StringIO()
    csv.writer(buffer).writerows([header, *rows])
    storage.write_bytes(f"{output_directory}/ranking.csv", buffer.getvalue().encode())
    page = Page(f"nsray sweep: {title}")
    page.add_paragraph(
        f"Ranked by the last validation loss, averaged over seeds. "
        f"{describe_ranking_significance(candidates)}"
    )
    plotted = [
        candidate
        for candidate in candidates[:MAX_PLOTTED_CANDIDATES]
        if math.isfinite(candidate.loss)
    ]
    figure, axes = create_panels(2, sharey=True)
    figure.set_size_inches(10, 1.5 + 0.24 * len(plotted))
    epochs = max(trial.epochs for candidate in plotted for trial in candidate.trials)
    for panel in axes:
        for position, candidate in enumerate(plotted):
            for trial in candidate.trials:
                fill = "full" if trial.epochs == epochs else "none"
                panel.plot(trial.loss, position, "o", color=BLUE, markersize=4, fillstyle=fill)
        panel.set_xlabel("Validation loss")
        panel.locator_params("x", nbins=5)
    min_loss, median_loss = (
        min(min(candidate.losses) for candidate in plotted),
        max(plotted[len(plotted) // 2].losses),
    )
    margin = 0.1 * (median_loss - min_loss) or 1e-3
    axes[1].set(xlim=(min_loss - margin, median_loss + margin), title="The better half")
    axes[0].set_yticks(
        range(len(plotted)), [", ".join(candidate.formatted_settings) for candidate in plotted]
    )
    axes[0].invert_yaxis()
    page.add_figure(
        figure,
        f"One point for each trial, hollow if it ran fewer than {epochs} epochs: "
        f"{', '.join(candidates[0].settings)}.",
    )
    page.add_table(*abbreviate_ranking_table(header, rows))
    if set(candidates[0].settings) == set(PAPER_GRID_KEYS):
        _add_paper_comparison(page, candidates)
    page.write(f"{output_directory}/{SWEEP_PAGE_PATH}")


def _add_paper_comparison(page: Page, candidates: list[Candidate]) -> None:
    train_losses = {
        tuple(candidate.settings[key] for key in PAPER_GRID_KEYS): np.mean(
            [trial.train_loss for trial in candidate.trials]
        )
        for candidate in candidates
    }
    rows = [
        [optimizer]
        + [
            f"{train_losses.get((optimizer, activation), math.nan):.5f} ({published_loss:.5f})"
            for activation, published_loss in zip(ACTIVATIONS, losses, strict=True)
        ]
        for optimizer, losses in PUBLISHED_LOSSES.items()
    ]
    page.add_paragraph(
        "Our training losses, and in brackets Table 3 of Chatterjee et al. at 1,000 epochs."
    )
    page.add_table(("", *ACTIVATIONS), rows)
