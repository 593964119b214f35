"""A stage's fingerprint: a hash of its version, its settings and its input files.

Only config keys and values are hashed, never the name of a module, class or function of nsray.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args

import numpy as np

from nsray.config import Settings
from nsray.eos.priors import Prior
from nsray.io.observation_records import serialize_observation
from nsray.io.star_files import read_stars
from nsray.io.stored.stage_versions import STAGE_VERSIONS
from nsray.io.stored.storage import convert_os_error
from nsray.io.stored.user_source import collect_source, is_user_defined
from nsray.observations.base import Observation


def compute_fingerprint(stage: str, *inputs: Any, version: int | None = None) -> str:
    """Hash a stage's version and its inputs.

    Parameters
    ----------
    stage : str
        The stage's name.
    *inputs
        Settings, arrays and JSON values, nested in any way.
    version : int, optional
        Defaults to ``STAGE_VERSIONS[stage]``.

    Returns
    -------
    str
        Twelve hexadecimal digits.
    """
    version = STAGE_VERSIONS[stage] if version is None else version
    text = json.dumps([stage, version, _encode_value(inputs)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def hash_file(source: str) -> str:
    """Hash the content of an input file.

    Parameters
    ----------
    source : str
        A file, or a directory whose files are hashed in the order of their paths.

    Returns
    -------
    str
        The SHA-256 digest, in hexadecimal.
    """
    path, digest = Path(source).expanduser(), hashlib.sha256()
    try:
        for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    except OSError as error:
        raise convert_os_error(error, "read", source) from error
    return digest.hexdigest()


@cache
def read_example_values(name: str) -> list[Any]:
    """Read a shipped stars file as an input of a fingerprint, without its layout or comments.

    Parameters
    ----------
    name : str
        Such as ``"table1"``, which every stage that simulates observations may read.

    Returns
    -------
    list
        The masses, the radii, and the errors of both.
    """
    stars = read_stars(name)
    return np.stack([stars.mass, stars.radius, stars.mass_error, stars.radius_error]).tolist()


def encode_observations(observations: Iterable[Observation]) -> list[Any]:
    """Encode observations by the values that were read, wherever their files are.

    Parameters
    ----------
    observations : iterable of Observation

    Returns
    -------
    list
        The type and the values of each, as a result directory stores them.
    """
    return [
        [record["type"], record["values"]] for record in map(serialize_observation, observations)
    ]


def _encode_value(value: Any) -> Any:
    match value:
        case Settings():
            return _encode_settings(value)
        case float() if value.is_integer():  # A default is not coerced to its field's type.
            return int(value)
        case None | str() | int() | float():
            return value
        case np.ndarray() if value.dtype != object:
            return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
        case Mapping():
            return {str(key): _encode_value(item) for key, item in value.items()}
        case list() | tuple() | np.ndarray():
            return [_encode_value(item) for item in value]
        case set() | frozenset():
            return sorted(map(str, value))
    # Only a field of a user's subclass holds another type.
    return collect_source(value) if hasattr(value, "__qualname__") else str(value)


def _encode_settings(settings: Settings) -> dict[str, Any]:
    """Encode every field, defaults included, and omit those that hold their type's empty value."""
    # Each type has one empty value, so no two configs collide, and a new field that is off by
    # default (None, False, 0 or empty) leaves existing fingerprints as they are.
    values, fields = {}, type(settings).model_fields
    for key, field in fields.items():
        value = _encode_value(getattr(settings, key))
        is_optional = type(None) in get_args(field.annotation)
        if value or (is_optional and value is not None):
            values[key] = value
    if isinstance(settings, Prior) and settings.input_path:
        values["file content"] = hash_file(settings.input_path)
    if is_user_defined(type(settings)):
        values["all fields"] = _encode_value([getattr(settings, key) for key in fields])
        values["source code"] = [
            collect_source(base)
            for base in type(settings).__mro__
            if issubclass(base, Settings) and is_user_defined(base)
        ]
        if isinstance(settings, Prior):  # It may be defined in a notebook, or read a file.
            values["sample draws"] = [f"{knot:.6g}" for knot in settings.sample(8).knots.flat]
    return values
