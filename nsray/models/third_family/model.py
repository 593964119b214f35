"""The set classifier is scored as a calibrated detector."""

from nsray.models.detector import Detector

MODEL_CLASS = Detector
