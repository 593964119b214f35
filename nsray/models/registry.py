"""Load a model of any registered kind, by its shipped name or its directory."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from nsray.errors import InputError
from nsray.io.stored import storage
from nsray.models.base import Model
from nsray.models.kinds import MODEL_KINDS
from nsray.models.serialization import read_model

if TYPE_CHECKING:
    from nsray.models.detector import Detector
    from nsray.models.posterior.model import NeuralPosterior
    from nsray.models.sound_speed.model import SoundSpeedEstimator

SHIPPED_DIRECTORY = Path(__file__).with_name("shipped")


def list_shipped_models() -> list[str]:
    """Return the sorted names of the models that ship with nsray."""
    return sorted(card.parent.name for card in SHIPPED_DIRECTORY.glob("*/card.json"))


@overload
def load_model(source: Literal["third-family"]) -> Detector: ...
@overload
def load_model(source: Literal["sound-speed"]) -> SoundSpeedEstimator: ...
@overload
def load_model(source: Literal["posterior"]) -> NeuralPosterior: ...
@overload
def load_model(source: storage.Location) -> Model: ...
def load_model(source: storage.Location) -> Model:
    """Load a shipped model or a model directory.

    Parameters
    ----------
    source : str or path-like
        The name of a shipped model, such as "third-family", "sound-speed" or "posterior", or the
        path or URI of a directory with a ``card.json``. A shipped name takes precedence.

    Returns
    -------
    Model
        The model, ready for `Model.score`.

    Raises
    ------
    InputError
        If `source` is neither, or its files are damaged or in a newer format.
    """
    if isinstance(source, str) and source in list_shipped_models():
        source = SHIPPED_DIRECTORY / source
    elif storage.read_bytes(f"{source}/card.json") is None:
        names = ", ".join(list_shipped_models())
        raise InputError(
            f"{source} is neither a model directory nor a shipped model ({names}).", path=source
        )
    card, graph, calibration = read_model(source)
    return MODEL_KINDS[card.kind].import_module("model").MODEL_CLASS(card, graph, calibration)
