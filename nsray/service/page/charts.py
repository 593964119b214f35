"""The page's three charts, as Plotly's layouts and traces."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.observations.intervals import Band
from nsray.quantities import get_quantity
from nsray.reports.posterior_figures.observation_contours import MAX_NAMED_SOURCES
from nsray.reports.posterior_figures.style import truncate_middle
from nsray.service.page.sources import Source, load_shipped_sources
from nsray.stellar.branches import Branches, CurveSet

Trace = dict[str, Any]

BAND_QUANTITIES = {
    "radius": "radius",
    "pressure": "pressure_at_density",
    "sound": "sound_speed_squared",
}
# For each EOS chart: the EOS method, the density that it takes, and the grid (fm⁻³ or MeV/fm³)
EOS_CHARTS = {
    "pressure": ("pressure_at_density", "density", np.geomspace(0.08, 1.6, 200)),
    "sound": ("sound_speed_squared_at", "energy_density", np.geomspace(100, 2000, 200)),
}
_BLUE, _AMBER, _GREY = "0, 114, 178", "209, 138, 0", "119, 119, 119"
_SHIPPED_COLORS = ("#222222", "#D55E00", "#009E73", "#AA4499", "#8C510A", "#767600")
_USER_COLOR, _MAX_CONTOUR_POINTS = "#C8102E", 60
_LABEL_FONT = {"color": _USER_COLOR, "weight": "bold", "shadow": "auto"}


def _build_axis(title: str, **options: Any) -> dict[str, Any]:
    style = {"ticks": "outside", "showline": True, "mirror": True, "linecolor": "#98a2ad"}
    grid = {"gridcolor": "#eef1f4", "zeroline": False, "automargin": True, "hoverformat": ".3r"}
    return {"title": {"text": title, "standoff": 8}, **style, **grid, **options}


def build_layouts() -> dict[str, dict[str, Any]]:
    """Return the Plotly layout of each chart, by the chart's name."""
    mass = _build_axis(get_quantity("mass").html_label)
    density = _build_axis(get_quantity("density").html_label, range=[0.1, 1.4], dtick=0.2)
    pressure = _build_axis(
        get_quantity("pressure").html_label, type="log", range=[0, 3.35], dtick=1
    )
    energy = _build_axis(get_quantity("energy_density").html_label, type="log", range=[2, 3.302])
    sound = _build_axis("Speed of sound <i>c</i><sub>s</sub><sup>2</sup>/<i>c</i><sup>2</sup>")
    conformal = {
        **{"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1 / 3, "y1": 1 / 3},
        "line": {"color": "#555", "width": 1, "dash": "dash"},
        "label": {"text": " conformal", "textposition": "start", "yanchor": "bottom"},
    }
    shared = {
        "margin": {"l": 8, "r": 18, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2733"},
        "showlegend": False,  # The page's HTML legend wraps without shrinking the chart.
        "uirevision": "keep the zoom",
    }
    axes: dict[str, dict[str, Any]] = {
        "radius": {"xaxis": _build_axis(get_quantity("radius").html_label), "yaxis": mass},
        "pressure": {"xaxis": density, "yaxis": pressure | {"tickformat": "d"}},
        "sound": {
            "xaxis": energy | {"tickvals": [100, 200, 500, 1000, 2000], "tickformat": "d"},
            "yaxis": sound | {"range": [0, 1]},
            "shapes": [conformal],
        },
    }
    return {chart: shared | layout for chart, layout in axes.items()}


def compute_axis_limits(sources: Sequence[Source], bands: Iterable[Band]) -> dict[str, list[float]]:
    """Compute the M-R chart's limits, which are fixed unless the data extend beyond them.

    Parameters
    ----------
    sources : Sequence[Source]
        The enabled sources.
    bands : Iterable[Band]
        Bands of radius against mass.

    Returns
    -------
    dict[str, list[float]]
        The ranges of "radius" in km and "mass" in M☉.
    """
    loops = [loop for source in sources for loop in source.loops]
    edges = [np.column_stack([side, band.x]) for band in bands for side in (band.low, band.high)]
    points = np.vstack([(8.5, 0.9), (15.5, 2.8), *loops, *edges])
    radii, masses = np.column_stack([np.nanmin(points, axis=0), np.nanmax(points, axis=0)])
    return {"radius": radii.tolist(), "mass": masses.tolist()}


def build_band_traces(chart: str, bands: Mapping[str, Band], prior: Band) -> list[Trace]:
    """Draw credible bands, paler and without a median where under half of the draws reach.

    Parameters
    ----------
    chart : str
        "radius", "pressure" or "sound".
    bands : Mapping[str, Band]
        Up to two bands, by legend name.
    prior : Band
        The prior's band.

    Returns
    -------
    list[Trace]
        The prior's area, then two areas and a median for each band.
    """
    traces = [_build_area(chart, prior, "Prior, 90%", f"rgba({_GREY}, 0.1)")]
    for (name, band), color in zip(bands.items(), (_BLUE, _AMBER), strict=False):
        majority_band = Band(*np.array(band)[:, band.share >= 0.499 * np.nanmax(band.share)])
        median = _build_line(
            _orient_points(chart, majority_band.x, majority_band.median),
            name,
            color=f"rgb({color})",
        )
        traces += [
            _build_area(chart, band, "", f"rgba({color}, 0.16)"),
            _build_area(chart, majority_band, f"{name}, 90%", f"rgba({color}, 0.26)"),
            median | {"legend_text": ""},
        ]
    return traces


def build_max_density_trace(density: float) -> Trace:
    """Mark the largest central density, above which stars do not constrain the EOS.

    Parameters
    ----------
    density : float
        In the unit of the EOS chart's x axis.

    Returns
    -------
    Trace
        A vertical line.
    """
    line = np.array([[density, 1e-3], [density, 1e4]])
    return _build_line(line, "Densest star", color="#555", width=1, dash="dashdot")


def build_outline_traces(chart: str, bands: Mapping[str, Band]) -> list[Trace]:
    """Draw bands as dotted outlines, to overlay on a later result.

    Parameters
    ----------
    chart : str
        "radius", "pressure" or "sound".
    bands : Mapping[str, Band]
        The bands, by name.

    Returns
    -------
    list[Trace]
        One trace for all of them.
    """
    loops = [_compute_band_outline(chart, band) for band in bands.values()]
    return [_build_line(_join_lines(loops), "Kept, 90%", color="#444", width=1.3, dash="dot")]


def build_source_traces(sources: Sequence[Source]) -> list[Trace]:
    """Draw the sources in the M-R plane.

    Parameters
    ----------
    sources : Sequence[Source]
        The enabled sources.

    Returns
    -------
    list[Trace]
        A strip for each mass-only source, contours for the others, and labels for the user's
        sources if they are few.
    """
    outlined = [source for source in sources if source.loops]
    strips = [source.loops[0][:, 1] for source in outlined if np.isnan(source.loops[0][0, 0])]
    corners = [np.column_stack([[0, 100, 100, 0], masses.repeat(2)]) for masses in strips]
    filled = {"fill": "toself", "fillcolor": "rgba(68, 68, 68, 0.13)"}
    traces = [_build_line(_join_lines(corners), "Masses alone", width=0) | filled] if strips else []
    colors, user_sources = dict(zip(load_shipped_sources(), _SHIPPED_COLORS, strict=False)), []
    for source in (source for source in outlined if not np.isnan(source.loops[0][0, 0])):
        if source is load_shipped_sources().get(source.name):
            name = source.name.removeprefix("PSR ")
            traces += _build_contour_traces([source], name, color=colors[source.name], width=1.2)
        else:
            user_sources.append(source)
    show_names = len(user_sources) <= MAX_NAMED_SOURCES
    traces += _build_contour_traces(
        user_sources, "Your sources", color=_USER_COLOR, width=2 if show_names else 0.7
    )
    if not show_names:
        return traces
    for source in user_sources:
        top = source.loops[0][[source.loops[0][:, 1].argmax()]]
        label = {"mode": "text", "textposition": "top center", "textfont": _LABEL_FONT}
        text = _escape_html(truncate_middle(source.name, 20))
        traces.append(_build_line(top, source.name) | label | {"text": [text], "legend_text": ""})
    return traces


def _build_contour_traces(sources: Sequence[Source], name: str, **style: Any) -> list[Trace]:
    """Return a solid trace for the stars, and a dashed one for the mergers."""
    by_dash: dict[str, list[FloatArray]] = {}
    for source in sources:
        loops = by_dash.setdefault(
            "dash" if source.observation.population == "merger" else "solid", []
        )
        loops += [
            np.vstack([loop[:: 1 + len(loop) // _MAX_CONTOUR_POINTS], loop[-1]])
            for loop in source.loops
        ]
    return [
        _build_line(_join_lines(loops), name, dash=dash, **style) for dash, loops in by_dash.items()
    ]


def build_model_traces(name: str, curve_sets: Sequence[CurveSet]) -> dict[str, list[Trace]]:
    """Draw an uploaded model's stable branches, and its EOS if it has one.

    Parameters
    ----------
    name : str
        The legend name.
    curve_sets : Sequence[CurveSet]
        The curves of the file.

    Returns
    -------
    dict[str, list[Trace]]
        The traces, by chart.
    """
    branches = Branches.concatenate([curves.sample_branches() for curves in curve_sets])
    lines = {"radius": list(np.dstack([branches.radius, branches.mass]))}
    tables = [eos for curves in curve_sets if curves.has_eos for eos in curves.ensemble]
    for chart, (method, _, x) in EOS_CHARTS.items():
        lines[chart] = [np.column_stack([x, getattr(table, method)(x)]) for table in tables]
    return {
        chart: [_build_line(_join_lines(chart_lines), name, width=2.2)]
        for chart, chart_lines in lines.items()
    }


def _build_line(points: FloatArray, name: str, **style: Any) -> Trace:
    x, y = np.round(points, 4).T.tolist()
    hover = {"hoverinfo": "x+y+name", "hoverlabel": {"namelength": -1}}
    names = {"name": _escape_html(name), "legend_text": name}
    return {"mode": "lines", "line": style, **names, "x": x, "y": y, **hover}


def _escape_html(text: str) -> str:
    """Escape text for Plotly, which interprets HTML tags."""
    return html.escape(text, quote=False)


def _build_area(chart: str, band: Band, name: str, color: str) -> Trace:
    filled = {"fill": "toself", "fillcolor": color, "hoverinfo": "skip"}
    return _build_line(_compute_band_outline(chart, band), name, width=0) | filled


def _compute_band_outline(chart: str, band: Band) -> FloatArray:
    x, _, low, high, _ = np.array(band)[:, np.isfinite(band.low + band.high)]
    loop = _orient_points(chart, np.append(x, x[::-1]), np.append(low, high[::-1]))
    return np.vstack([loop, loop[:1]])


def _orient_points(chart: str, x: FloatArray, values: FloatArray) -> FloatArray:
    return np.column_stack((values, x) if chart == "radius" else (x, values))


def _join_lines(lines: Iterable[FloatArray]) -> FloatArray:
    """Concatenate lines, with a row of NaN after each to make a gap."""
    return np.vstack([np.empty((0, 2)), *(np.vstack([line, [np.nan] * 2]) for line in lines)])
