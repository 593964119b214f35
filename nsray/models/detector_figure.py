"""The `nsray score` figure of a flow or third-family detector."""

from matplotlib.figure import Figure

from nsray.models.detector import Detector, format_p_value
from nsray.observations.measured.stars import Stars
from nsray.reports.escaping import escape_mathtext
from nsray.reports.page import create_panels
from nsray.reports.star_ellipses import draw_star_ellipses


def build_figure(model: Detector, stars: Stars) -> Figure:
    """Plot stars in the mass-radius plane, with the detector's p-values in the title.

    Parameters
    ----------
    model : Detector
        A flow or third-family detector.
    stars : Stars
        One set of stars.

    Returns
    -------
    Figure

    Raises
    ------
    InputError
        If `model` rejects `stars`.
    """
    figure, axes = create_panels()
    verdict = model.score(stars)
    status = "detected" if verdict.detected else "not detected"
    title = f"{status}, p = {verdict.p_value_text}"
    if verdict.break_p_value is not None:
        break_text = format_p_value(verdict.break_p_value)
        title = f"p = {break_text} for a break,\np = {verdict.p_value_text} for a second branch"
    axes.set_title(f"{escape_mathtext(model.card.name)}: {title}")
    draw_star_ellipses(axes, stars)
    return figure
