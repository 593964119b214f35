"""The `nsray score` figure, which the detectors share."""

from nsray.models.detector_figure import build_figure

__all__ = ["build_figure"]
