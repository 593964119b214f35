"""Journal fonts and sizes, and the helpers that all posterior figures share."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.legend import Legend

COLUMN_WIDTH, DOUBLE_COLUMN_WIDTH = 3.4, 7.0  # Inches

FigureData = dict[str, np.ndarray]  # Columns of equal length

_JOURNAL_RC_PARAMS = {
    "font.family": ["STIXGeneral", "DejaVu Sans"], "mathtext.fontset": "stix", "font.size": 9,
    "pdf.fonttype": 42, "axes.linewidth": 0.6, "lines.linewidth": 1.2, "hatch.linewidth": 0.4,
    "xtick.direction": "in", "ytick.direction": "in", "xtick.top": True, "ytick.right": True,
    "xtick.major.width": 0.6, "ytick.major.width": 0.6, "axes.labelpad": 2.5, "axes.titley": 1.0,
}  # fmt: skip


def journal_style() -> AbstractContextManager[None]:
    """Return a context manager that applies the Matplotlib style of nsray's PDF figures.

    Both create and save the figure inside ``with journal_style():``.

    Returns
    -------
    context manager
        Restores the previous style on exit.
    """
    return matplotlib.style.context(["default", _JOURNAL_RC_PARAMS])


def create_journal_figure(
    width: float = COLUMN_WIDTH,
    height: float = 2.7,
    column_count: int = 1,
    left_margin: float = 0.52,
    **options: Any,
) -> tuple[Figure, Any]:
    """Create a figure with one row of axes and fixed margins.

    Automatic layout is not used, because it draws the figure twice.

    Parameters
    ----------
    width, height : float, default 3.4 and 2.7
        Size of the figure in inches.
    column_count : int, default 1
        Number of axes.
    left_margin : float, default 0.52
        In inches.
    **options
        Passed to `Figure.subplots`.

    Returns
    -------
    figure : Figure
    axes : Axes or ndarray of Axes
        As `Figure.subplots` returns them.
    """
    figure = Figure(figsize=(width, height))
    margins = {"left": left_margin / width, "right": 1 - 0.15 / width, "top": 1 - 0.08 / height}
    figure.subplots_adjust(**margins, bottom=0.42 / height)
    return figure, figure.subplots(1, column_count, **options)


def format_percent(level: float) -> str:
    """Format a credible level as a percentage.

    Parameters
    ----------
    level : float
        Between 0 and 1.

    Returns
    -------
    str
        For example "90%".
    """
    return f"{100 * level:g}%"


def truncate_middle(name: str, max_length: int) -> str:
    """Replace the middle of a long name with an ellipsis.

    Both ends are kept, because names in a series often differ at only one end.

    Parameters
    ----------
    name : str
        Text to truncate.
    max_length : int
        Maximum number of characters in the result.

    Returns
    -------
    str
    """
    return (
        name
        if len(name) <= max_length
        else f"{name[: max_length // 2 - 1]}…{name[-max_length // 2 :]}"
    )


def add_legend(axes: Any, entries: Mapping[str, Any], **options: Any) -> Legend:
    """Add a legend. Unlike Matplotlib's automatic one, it keeps labels that start with "_".

    Parameters
    ----------
    axes : Axes
        Axes to draw on.
    entries : mapping
        Legend handles by label.
    **options
        Passed to `Axes.legend`, overriding the default style.

    Returns
    -------
    Legend
    """
    style = {
        "fontsize": "small",
        "edgecolor": "0.8",
        "framealpha": 0.92,
        "fancybox": False,
        "borderpad": 0.35,
        "borderaxespad": 0.7,
        "handlelength": 1.8,
        "labelspacing": 0.3,
    }
    legend = axes.legend([*entries.values()], [*entries], **style | options)
    legend.get_frame().set_linewidth(0.4)
    for text in legend.get_texts():
        text.set_usetex(False)  # TeX would interpret % and _.
    return legend


def concatenate_tables(parts: Iterable[Mapping[str, Any]]) -> FigureData:
    """Concatenate tables row-wise, over the union of their columns.

    Parameters
    ----------
    parts : iterable of mapping
        Tables as columns by name. A scalar is broadcast to the length of its table.

    Returns
    -------
    dict of str to ndarray
        Missing cells are "" in a text column and NaN otherwise.
    """
    tables = [
        dict(zip(part, np.broadcast_arrays(*map(np.atleast_1d, part.values())), strict=True))
        for part in parts
    ]
    lengths = [len(next(iter(table.values()))) for table in tables]
    fill_values = {
        name: "" if column.dtype.kind == "U" else np.nan
        for table in tables
        for name, column in table.items()
    }
    return {
        name: np.concatenate(
            [
                table.get(name, np.full(length, fill_value))
                for table, length in zip(tables, lengths, strict=True)
            ]
        )
        for name, fill_value in fill_values.items()
    }
