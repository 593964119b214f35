"""The default figure style, and self-contained HTML pages of text, tables and figures."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from nsray.errors import InputError
from nsray.io.stored import storage
from nsray.quantities import get_quantity

# The Okabe-Ito palette, which is distinguishable with color vision deficiency.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = COLORS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#777777",
)  # fmt: skip
MASS_LABEL, RADIUS_LABEL = get_quantity("mass").title_label, get_quantity("radius").title_label
FIGURE_FORMATS = ("png", "pdf", "svg")
_DPI = 110


def create_panels(column_count: int = 1, row_count: int = 1, **options: Any) -> tuple[Figure, Any]:
    """Create a figure with a grid of axes in the default style.

    Parameters
    ----------
    column_count, row_count : int, default 1
        Size of the grid.
    **options
        Passed to `Figure.subplots`.

    Returns
    -------
    figure : Figure
    axes : Axes or ndarray of Axes
        As `Figure.subplots` returns them.
    """
    figure = Figure(figsize=(max(4.2 * column_count, 5.5), 3.7 * row_count), layout="constrained")
    axes = figure.subplots(row_count, column_count, **options)
    for panel in figure.axes:
        panel.set_prop_cycle(color=COLORS)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_figure(figure: Figure, location: storage.Location) -> None:
    """Write a figure to a file.

    Parameters
    ----------
    figure : Figure
        Figure to write.
    location : str or path-like
        Destination. Its suffix selects the format.

    Raises
    ------
    InputError
        If the suffix is not .png, .pdf or .svg.
    """
    file_format = Path(location).suffix.lower().lstrip(".")
    if file_format not in FIGURE_FORMATS:
        raise InputError(
            f"A figure's name must end in .png, .pdf or .svg, but is {location}.", path=location
        )
    storage.write_bytes(location, render_figure(figure, file_format))


@dataclass
class Page:
    """An HTML report, built by appending blocks. All text is escaped on rendering.

    Parameters
    ----------
    title : str
        Title of the page.
    blocks : list of dict, optional
        Content in display order, as the template page.html reads it. Empty by default.
    """

    title: str
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def add_heading(self, text: str) -> None:
        """Append a section heading, with a link in the navigation bar.

        Parameters
        ----------
        text : str
            Plain text.
        """
        self.blocks.append({"kind": "heading", "text": text})

    def add_paragraph(self, text: str) -> None:
        """Append a paragraph.

        Parameters
        ----------
        text : str
            Plain text.
        """
        self.blocks.append({"kind": "text", "text": text})

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Append a table.

        Parameters
        ----------
        header : sequence of str
            Column labels.
        rows : iterable of sequence
            Cells, which are converted with `str`.
        """
        self.blocks.append({"kind": "table", "header": header, "rows": list(rows)})

    def add_figure(
        self, figure: Figure, caption: str, zoom: float = 1.0, files: Sequence[str] = ()
    ) -> None:
        """Append a numbered figure, embedded as PNG.

        Parameters
        ----------
        figure : Figure
            Figure to render.
        caption : str
            Caption, without the figure number.
        zoom : float, default 1.0
            Factor on the resolution of 110 dpi and on the displayed width.
        files : sequence of str, optional
            Paths, relative to the page, that the caption links to.
        """
        number = 1 + sum(block["kind"] == "figure" for block in self.blocks)
        block = {
            "kind": "figure",
            "image": base64.b64encode(render_figure(figure, "png", _DPI * zoom)).decode(),
            "text": f"Figure {number}. {caption}",
            "width": round(figure.get_figwidth() * _DPI * zoom),
            "files": files,
        }
        self.blocks.append(block)

    def write(self, location: storage.Location) -> None:
        """Render the page and write it as one HTML file.

        Parameters
        ----------
        location : str or path-like
            Destination.
        """
        import jinja2

        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, ""), autoescape=True
        )
        html = templates.get_template("page.html").render(title=self.title, blocks=self.blocks)
        storage.write_bytes(location, html.encode())


def render_figure(figure: Figure, file_format: str, dpi: float = _DPI) -> bytes:
    """Render a figure to the content of an image file.

    Parameters
    ----------
    figure : Figure
        Figure to render.
    file_format : {"png", "pdf", "svg"}
        Output format.
    dpi : float, default 110
        Resolution in dots per inch.

    Returns
    -------
    bytes
    """
    buffer = io.BytesIO()
    # Omit the date, so that the same result gives a byte-identical PDF.
    metadata = {"CreationDate": None} if file_format == "pdf" else None
    figure.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()
