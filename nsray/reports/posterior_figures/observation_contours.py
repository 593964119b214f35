"""Observations in the mass-radius plane, drawn as 68% credible contours."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from nsray.compilation.decorators import FloatArray
from nsray.observations.base import Observation
from nsray.observations.measured.source_names import format_names
from nsray.reports.page import GREEN, RED
from nsray.reports.posterior_figures.label_placement import Label, draw_labels
from nsray.reports.posterior_figures.style import truncate_middle

CONTOUR_LEVEL = 0.68
MAX_NAMED_SOURCES, MAX_NUMBERED_SOURCES = 12, 40  # More labels would obscure the figure.
_MAX_NAME_LENGTH = 24
_DECLINATION_HYPHEN = re.compile(r"\b(J\d{4})-(?=\d)")  # Typeset as a minus sign
# Dark enough for text, and distinct from the blue and orange of the bands
_SOURCE_COLORS = ("#000000", RED, GREEN, "#AA4499", "#8C510A", "#332288", "#A50026", "#767600")
_NEUTRAL_COLOR = "#444444"  # For mass-only and numbered sources


class Source(NamedTuple):
    """An observation with its contours in the mass-radius plane.

    Attributes
    ----------
    number : int
        Position among all observations, counted from 1.
    observation : Observation
        The observation.
    contours : list of ndarray, shape (point_count, 2)
        Rows of (radius in km, mass in M☉), the contour with most points first. A mass-only
        measurement has its two 1σ limits, with NaN radii.
    """

    number: int
    observation: Observation
    contours: list[FloatArray]

    @property
    def has_radius(self) -> bool:
        """Whether the contours constrain the radius, and not only the mass."""
        return not np.isnan(self.contours[0][0, 0])

    def to_columns(self) -> list[dict[str, Any]]:
        """Return one table per contour, for `concatenate_tables`."""
        name = self.observation.name
        return [
            {
                "series": name,
                "mass": mass,
                "radius": radius,
                "level": CONTOUR_LEVEL,
                "outline": number,
            }
            for number, (radius, mass) in enumerate((contour.T for contour in self.contours), 1)
        ]


def build_plot_sources(
    observations: Sequence[Observation], excluded: Sequence[Observation] = ()
) -> list[Source]:
    """Compute the contours of the plottable observations.

    Parameters
    ----------
    observations : sequence of Observation
        Observations of any kind.
    excluded : sequence of Observation, optional
        For each of these, the first remaining observation of the same name is skipped.

    Returns
    -------
    list of Source
    """
    excluded_counts, sources = Counter(observation.name for observation in excluded), []
    for number, observation in enumerate(observations, 1):
        if excluded_counts[observation.name]:
            excluded_counts[observation.name] -= 1
        elif observation.contour_style:
            sources.append(Source(number, observation, observation.compute_contours(CONTOUR_LEVEL)))
    return sources


def collect_contour_points(sources: Sequence[Source]) -> FloatArray:
    """Concatenate the points of all contours.

    Parameters
    ----------
    sources : sequence of Source
        Possibly empty.

    Returns
    -------
    ndarray, shape (point_count, 2)
        Rows of (radius in km, mass in M☉). The radius of a mass-only source is NaN.
    """
    return np.vstack(
        [np.empty((0, 2)), *(contour for source in sources for contour in source.contours)]
    )


def draw_sources(axes: Axes, sources: Sequence[Source], avoided_points: FloatArray) -> None:
    """Draw and label the contours, and a horizontal strip for each mass-only source.

    Parameters
    ----------
    axes : Axes
        Axes to draw on. Their limits and legend must be final.
    sources : sequence of Source
        Sources to draw.
    avoided_points : ndarray, shape (point_count, 2)
        (radius in km, mass in M☉) that labels should not cover.
    """
    named_numbers = _select_named_sources(sources)
    left, right = axes.get_xlim()
    foreground, background, strips, labels, palette = [], [], [], [], cycle(_SOURCE_COLORS)
    for source in sources:
        name, contour = source.observation.name, source.contours[0]
        color = (
            next(palette)
            if source.number in named_numbers and source.has_radius
            else _NEUTRAL_COLOR
        )
        if source.has_radius:
            linestyle = (0, (3, 1.5)) if source.observation.contour_style == "dashed" else "-"
            if source.number in named_numbers:
                foreground += [(path, color, linestyle, 0.8) for path in source.contours]
            else:
                translucent_color = ("black", min(0.6, 0.05 + 18 / len(sources)))
                background += [
                    (path, translucent_color, linestyle, 0.4) for path in source.contours
                ]
        else:
            low, high = contour[:, 1]
            strips.append([(left, low), (right, low), (right, high), (left, high)])
            # Avoid the strip's edges too, so that no label lies between two adjacent strips.
            edges = np.linspace([(left, low), (left, high)], [(right, low), (right, high)], 50)
            avoided_points = np.vstack([avoided_points, *edges])
            contour = np.array([(left, (low + high) / 2), (right, (low + high) / 2)])
            foreground.append((contour, color, ":", 0.5))
        if source.number in named_numbers:
            short_name = truncate_middle(name, _MAX_NAME_LENGTH)
            labels.append(
                Label(
                    _DECLINATION_HYPHEN.sub(r"\1−", short_name.replace("PSR J", "J")),
                    contour,
                    color,
                )
            )
        elif len(sources) <= MAX_NUMBERED_SOURCES:
            labels.append(Label(str(source.number), contour, color))
    if strips:
        axes.add_collection(
            PolyCollection(strips, facecolors=_NEUTRAL_COLOR, alpha=0.14, linewidths=0)
        )
    # Unnamed contours go below the medians, which they would otherwise obscure.
    for group, zorder in ((background, 1), (foreground, 2.5)):
        if group:
            # Lists, because Matplotlib reads a 2-tuple as one color or one dash pattern.
            lines, colors, styles, widths = map(list, zip(*group, strict=True))
            style: Any = {"colors": colors, "linestyles": styles, "linewidths": widths}
            axes.add_collection(LineCollection(lines, zorder=zorder, **style))
    if labels:
        labels.sort(key=lambda label: label.text.isdigit())  # Place names before numbers.
        draw_labels(axes, labels, avoided_points)


def _select_named_sources(sources: Sequence[Source]) -> set[int]:
    """Return the numbers of all sources or, if too many, of those with a reference, or none."""
    cited = [source for source in sources if source.observation.reference]
    selected = next((group for group in (sources, cited) if len(group) <= MAX_NAMED_SOURCES), [])
    return {source.number for source in selected}


def describe_sources(observations: Sequence[Observation]) -> str:
    """Explain how observations are drawn, and list those that are not.

    Parameters
    ----------
    observations : sequence of Observation
        All observations of the figure.

    Returns
    -------
    str
        Sentences for a caption.
    """
    plotted = [observation for observation in observations if observation.contour_style]
    styles = {observation.contour_style for observation in plotted}
    sentences = [f"Outlines hold {CONTOUR_LEVEL:.0%} of each measurement."] if plotted else []
    if "strip" in styles:
        sentences.append("Strips are masses, with 1σ errors.")
    if "dashed" in styles:
        sentences.append(
            "A dashed outline holds a merger's stars, at the one radius that gives its Λ̃ by the "
            "fit of Yagi and Yunes (2017); the likelihood does not use that fit."
        )
    if len(plotted) > MAX_NUMBERED_SOURCES:
        sentences.append("The sources are too many to label; the CSV names each outline.")
    elif len(plotted) > MAX_NAMED_SOURCES:
        sentences.append("Numbers are rows of the table of observations.")
    if others := [
        observation.name for observation in observations if not observation.contour_style
    ]:
        sentences.append(f"Not in this plane: {format_names(others, 5)}.")
    return " ".join(sentences)
