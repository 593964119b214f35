"""The stored form of a model: an ONNX graph, calibration arrays, and a card that names both."""

import hashlib
import io
import re
from typing import Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from nsray.config import Settings, format_validation_error
from nsray.errors import FileFormatError, InputError
from nsray.io.stored import storage
from nsray.models.kinds import MODEL_KINDS
from nsray.observations.measured.measured_fields import UNITS
from nsray.observations.measured.stars import Stars
from nsray.observations.measured.universal_relations import (
    EQUIVALENT_RADIUS_COLUMNS,
    pad_tidal_columns,
)

FORMAT_VERSION = 2
MAX_STARS_PER_CHUNK = 4096  # Keeps a graph's intermediate values in the CPU cache
MAX_STANDARD_DEVIATIONS = 4  # By which a measurement may lie outside the range of true values
FILE_NAME_PATTERN = re.compile(r"(graph|calibration)-[0-9a-f]{12}\.(onnx|npz)")

Range = tuple[float, float]


class InputDomain(Settings):
    """The input domain on which a model was trained.

    Attributes
    ----------
    stars : tuple[int, int]
        Minimum and maximum number of stars in a set.
    mass_error, radius_error : float
        Maximum standard errors, in M☉ and km.
    mass, radius : tuple of float or None
        Ranges of the true masses (M☉) and radii (km). None disables the check.
    tidal : dict[str, Range]
        Ranges of Λ and merger columns, by name. Empty if the model accepts only radii.
    """

    stars: tuple[int, int]
    mass_error: float
    radius_error: float
    mass: Range | None = None
    radius: Range | None = None
    tidal: dict[str, Range] = Field(default_factory=dict)

    def validate_stars(self, stars: Stars, model_name: str) -> None:
        """Validate stars against the domain.

        Parameters
        ----------
        stars : Stars
            One set or many.
        model_name : str
            Name for the error message.

        Raises
        ------
        InputError
            If the count, kind or errors of the stars are outside the domain, or a mass, a radius or
            a set's mean of either is outside by more than 4 standard errors.
        """
        min_count, max_count = self.stars
        if not min_count <= stars.count <= max_count:
            expected = (
                f"exactly {max_count}" if min_count == max_count else f"{min_count} to {max_count}"
            )
            raise InputError(f"{model_name} takes {expected} stars, but there are {stars.count}.")
        if stars.tidal.any() and not self.tidal:
            label = stars.format_label(np.argwhere(stars.tidal)[0])
            raise InputError(
                f"{model_name} takes only radii, and {label} has a Λ. "
                "Use `stars.with_radii()` to leave such rows out."
            )
        bounds = {"mass_error": self.mass_error, "radius_error": self.radius_error}
        ranges = {field: (0.0, bound * (1 + 1e-7)) for field, bound in bounds.items()}
        stars.require_within(ranges | self.tidal, f"{model_name} was trained on")
        for column, field in enumerate(("mass", "radius")):
            if getattr(self, field):
                self._validate_values(stars, column, field, model_name)

    def _validate_values(self, stars: Stars, column: int, field: str, model_name: str) -> None:
        low, high = getattr(self, field)
        values, errors = (
            stars.equivalent_radii[..., column],
            stars.equivalent_radii[..., column + 2],
        )
        unit = UNITS[field]
        range_text = f"outside the {low:g} to {high:g}{unit} that {model_name} was trained on."
        outside = abs(values - values.clip(low, high)) > MAX_STANDARD_DEVIATIONS * errors
        if outside.any():
            index = tuple(np.argwhere(outside)[0])
            measured = f"{values[index]:.4g} ± {errors[index]:.4g}{unit}"
            verb = "implies" if stars.tidal[index] else "has"
            raise InputError(
                f"{stars.format_label(index)} {verb} a {field} of {measured}, {range_text}",
                column=None if stars.tidal[index] else field,
            )
        # Stars that are individually within tolerance can be far outside it jointly.
        mean, error = values.mean(axis=-1), np.linalg.norm(errors, axis=-1) / stars.count
        outside = abs(mean - mean.clip(low, high)) > MAX_STANDARD_DEVIATIONS * error + 1e-9
        if outside.any():
            raise InputError(
                f"The stars' mean {field} is {mean[outside][0]:.3g}{unit}, {range_text}",
                column=field,
            )


class ModelCard(Settings):
    """Model metadata, stored as ``card.json``.

    Attributes
    ----------
    format_version : int
        Version of the stored format.
    name, kind : str
        Name of the model, and its key in the registry.
    valid_for : InputDomain
        Accepted input.
    threshold : float or None
        A flow's fixed detection threshold, independent of the errors.
    fingerprint : str
        Hash of the settings that produced the model.
    config : dict[str, Any]
        Those settings.
    history : list[dict[str, float]]
        Losses of each epoch.
    graph, calibration : str
        Names of the ONNX and NPZ files.
    """

    format_version: int = FORMAT_VERSION
    name: str
    kind: Literal[*MODEL_KINDS]  # type: ignore[valid-type]
    valid_for: InputDomain
    threshold: float | None = None
    fingerprint: str
    config: dict[str, Any]
    history: list[dict[str, float]]
    graph: str = ""
    calibration: str = ""


class OnnxGraph:
    """An ONNX graph, evaluated on one CPU thread.

    Parameters
    ----------
    content : bytes
        The serialized graph.
    """

    def __init__(self, content: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self.content = content
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._input_name = self._session.get_inputs()[0].name
        self._has_tidal_columns = self._session.get_inputs()[0].shape[-1] == len(
            EQUIVALENT_RADIUS_COLUMNS
        )

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return OnnxGraph, (self.content,)  # An inference session cannot be pickled.

    def add_missing_columns(self, table: np.ndarray) -> np.ndarray:
        """Add the tidal columns to a table if the graph requires them.

        Parameters
        ----------
        table : ndarray, shape (set_count, star_count, column_count)
            Sets of stars.

        Returns
        -------
        ndarray
            The table with all input columns of the graph.
        """
        return pad_tidal_columns(table) if self._has_tidal_columns else table

    def __call__(self, table: np.ndarray) -> np.ndarray:
        """Evaluate the graph in single precision.

        Parameters
        ----------
        table : ndarray, shape (set_count, star_count, column_count)
            Sets of stars.

        Returns
        -------
        ndarray, shape (set_count, ...)
            Outputs, converted to float64.
        """
        table = self.add_missing_columns(table.astype(np.float32, copy=False))
        chunk_size = MAX_STARS_PER_CHUNK // table.shape[1]
        chunks = (table[start : start + chunk_size] for start in range(0, len(table), chunk_size))
        outputs = [self._session.run(None, {self._input_name: chunk})[0] for chunk in chunks]
        return np.concatenate(outputs, dtype=float)


def write_model(
    directory: storage.Location,
    card: ModelCard,
    graph: OnnxGraph,
    calibration: dict[str, np.ndarray],
) -> None:
    """Write a model, atomically replacing any that is there.

    The replacement is atomic because file names hold a content hash and the card is written last.

    Parameters
    ----------
    directory : str or path-like
        Output path or URI.
    card : ModelCard
        Metadata. The file names are filled in.
    graph : OnnxGraph
        The exported network.
    calibration : dict[str, ndarray]
        Calibration arrays, stored without pickling.
    """
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **calibration)
    files = {}
    for role, suffix, content in (
        ("graph", "onnx", graph.content),
        ("calibration", "npz", arrays.getvalue()),
    ):
        files[role] = f"{role}-{_compute_digest(content)}.{suffix}"
        storage.write_bytes(f"{directory}/{files[role]}", content)
    storage.write_json(f"{directory}/card.json", card.model_dump(mode="json") | files)


def read_card(directory: storage.Location) -> ModelCard:
    """Read the metadata of a model.

    Parameters
    ----------
    directory : str or path-like
        Path or URI of the model.

    Returns
    -------
    ModelCard
        The validated card.

    Raises
    ------
    InputError
        If the card is missing, damaged or in an unsupported format.
    """
    path = f"{directory}/card.json"
    record = storage.read_versioned(path, FORMAT_VERSION)
    try:
        return ModelCard.model_validate(record)
    except ValidationError as error:
        raise FileFormatError(
            f"{path} is damaged: {format_validation_error(error)}", path=path
        ) from error


def read_model_files(directory: storage.Location) -> dict[str, bytes]:
    """Verify a model and read its files, ignoring any others in the directory.

    Parameters
    ----------
    directory : str or path-like
        Path or URI of the model.

    Returns
    -------
    dict[str, bytes]
        Contents by file name, with the card last.

    Raises
    ------
    InputError
        As for `read_model`.
    """
    card = read_model(directory)[0]
    names = card.graph, card.calibration, "card.json"
    return {name: storage.read_bytes(f"{directory}/{name}") or b"" for name in names}


def read_model(directory: storage.Location) -> tuple[ModelCard, OnnxGraph, dict[str, np.ndarray]]:
    """Read a model and verify its checksums.

    Parameters
    ----------
    directory : str or path-like
        Path or URI of the model.

    Returns
    -------
    card : ModelCard
        Metadata.
    graph : OnnxGraph
        The network.
    calibration : dict[str, ndarray]
        Calibration arrays.

    Raises
    ------
    InputError
        If `read_card` fails; a `FileFormatError` if another file is missing or damaged.
    """
    card = read_card(directory)
    contents = []
    for name in (card.graph, card.calibration):
        path = f"{directory}/{name}"
        content = storage.read_bytes(path) if FILE_NAME_PATTERN.fullmatch(name) else None
        if content is None or _compute_digest(content) not in name:
            raise FileFormatError(
                f"The model {card.name} is damaged: {path} is missing or fails its checksum.",
                path=path,
            )
        contents.append(content)
    return card, OnnxGraph(contents[0]), dict(np.load(io.BytesIO(contents[1]), allow_pickle=False))


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
