"""Placement of contour labels with minimal overlap. Lengths are in typographic points."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nsray.compilation.decorators import FloatArray
from nsray.reports.escaping import escape_mathtext

_ANCHOR_COUNT, _LEADER_LENGTHS = 24, np.array([4.0, 10, 18, 27, 37, 48, 60, 74, 90, 108])
_CHARACTER_ASPECT_RATIO = 0.56  # Width over height
_MAX_OBSTACLES = 3000


class Label(NamedTuple):
    """The label of a contour.

    Attributes
    ----------
    text : str
        Plain text.
    contour : ndarray, shape (point_count, 2)
        (x, y) in data coordinates: a closed loop, or a line of two points.
    color : str
        Color of the text and of its leader line.
    """

    text: str
    contour: FloatArray
    color: str


def draw_labels(axes: Axes, labels: Sequence[Label], avoided_points: FloatArray) -> None:
    """Draw labels with leader lines, placing each in turn at its position of least cost.

    The cost penalizes leaving the axes, overlapping the legend or an earlier label, covering
    contours or `avoided_points`, and long leader lines.

    Parameters
    ----------
    axes : Axes
        Axes to draw on. Their limits and legend must be final.
    labels : sequence of Label
        At least one label, in order of priority.
    avoided_points : ndarray, shape (point_count, 2)
        Points in data coordinates that labels should not cover.
    """
    scale, height = 72 / axes.figure.dpi, 0.75 * rcParams["font.size"]
    frame = axes.bbox.get_points() * scale
    contours = [
        resample_polyline(axes.transData.transform(label.contour) * scale) for label in labels
    ]
    obstacles = np.vstack([*contours, axes.transData.transform(avoided_points) * scale])
    obstacles = obstacles[:: 1 + len(obstacles) // _MAX_OBSTACLES]
    occupied = np.empty((0, 2, 2))
    if legend := axes.get_legend():
        occupied = legend.get_window_extent().get_points()[None] * scale

    def to_data(points: FloatArray) -> FloatArray:
        return axes.transData.inverted().transform(points / scale)

    leaders = []
    for label, contour in zip(labels, contours, strict=True):
        half_size = np.array([_CHARACTER_ASPECT_RATIO * len(label.text) / 2, 0.5]) * height + 0.5
        anchors, ends, centers = _generate_candidates(contour, half_size)
        low, high = centers - half_size, centers + half_size
        overflow = np.maximum(frame[0] + 4 - low, high - frame[1] + 4).clip(0).sum(axis=1)
        overlaps = (
            ((low[:, None] < occupied[:, 1]) & (occupied[:, 0] < high[:, None])).all(2).sum(1)
        )
        leader_points = anchors + np.linspace(0.1, 1, 8)[:, None, None] * (ends - anchors)
        crossings = (
            (occupied[:, 0] < leader_points[..., None, :])
            & (leader_points[..., None, :] < occupied[:, 1])
        ).all(3)
        x, y = (abs(obstacles[:, k] - centers[:, k, None]) < half_size[k] + 1.5 for k in (0, 1))
        costs = 100 * overflow + 200 * overlaps + 4 * crossings.any(0).sum(1) + (x & y).sum(axis=1)
        lengths = np.linalg.norm(ends - anchors, axis=1)
        best = np.argmin(costs + min(0.12, 2.5 / len(labels)) * lengths)
        occupied = np.append(occupied, [[low[best], high[best]]], axis=0)
        leaders.append(to_data(np.array([anchors[best], ends[best]])))
        # Align the text on the leader's side, because its width is only an estimate.
        side = int(1.001 * (centers[best, 0] - ends[best, 0]) / half_size[0])
        x, y = to_data(centers[best] - [side * (half_size[0] - 1), 0])
        style: Any = {"ha": ("center", "left", "right")[side], "va": "center_baseline"}
        axes.text(
            x, y, escape_mathtext(label.text), c=label.color, size=height, usetex=False, **style
        )
    colors = [label.color for label in labels]
    axes.add_collection(LineCollection(leaders, colors=colors, linewidths=0.35), autolim=False)


def resample_polyline(polyline: FloatArray, point_count: int | None = None) -> FloatArray:
    """Resample a polyline at equal steps of arc length.

    Parameters
    ----------
    polyline : ndarray, shape (vertex_count, 2)
        Vertices.
    point_count : int, optional
        By default one point per 3 units of length, clipped to between 24 and 300.

    Returns
    -------
    ndarray, shape (point_count, 2)
    """
    arc_length = np.append(0, np.linalg.norm(np.diff(polyline, axis=0), axis=1).cumsum())
    positions = np.linspace(
        0, arc_length[-1], point_count or int(np.clip(arc_length[-1] / 3, _ANCHOR_COUNT, 300))
    )
    return np.column_stack(
        [np.interp(positions, arc_length, coordinate) for coordinate in polyline.T]
    )


def _generate_candidates(
    contour: FloatArray, half_size: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the start and end of each candidate leader line, and the center of its label."""
    anchors = contour[np.linspace(0, len(contour) - 1, _ANCHOR_COUNT).astype(int)]
    directions = (anchors - contour.mean(axis=0)) / (np.ptp(contour, axis=0) + 1e-9)
    if np.ptp(contour[:, 1]) < 1e-6:  # A horizontal line is labeled above or below.
        directions = np.resize([[0.0, 1.0], [0.0, -1.0]], anchors.shape)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    ends = anchors + _LEADER_LENGTHS[:, None, None] * directions
    centers = ends + half_size * (2 * directions).clip(-1, 1)
    return np.tile(anchors, (len(_LEADER_LENGTHS), 1)), ends.reshape(-1, 2), centers.reshape(-1, 2)
