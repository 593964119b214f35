"""The flow is scored as a detector that names its training ensemble."""

from nsray.models.detector import FlowDetector

MODEL_CLASS = FlowDetector
