"""Serialization of observations to JSON records that reproduce their likelihoods.

A record has a `name`, `kind`, `reading` and `type`, and under `values` the arguments that rebuild
that type. It may have a `reference` and, if a detector accepts the observation, its `moments`.
"""

import numpy as np

from nsray.errors import FileFormatError
from nsray.io.observation_classes import CLASSES_BY_RECORD_TYPE
from nsray.io.observation_files import Record
from nsray.observations.base import UNSTORED_TYPE, Observation
from nsray.references import Reference

_TEXT_KEYS = ("name", "kind", "reading")


def serialize_observation(observation: Observation) -> Record:
    """Convert an observation to a record.

    Parameters
    ----------
    observation : Observation
        One without a `record_type` gets the type "code", with no values.

    Returns
    -------
    dict
        The JSON-serializable record.
    """
    record = {key: getattr(observation, key) for key in _TEXT_KEYS}
    if observation.reference:
        record["reference"] = observation.reference._asdict()
    if observation.record_type == UNSTORED_TYPE:
        return record | {"type": UNSTORED_TYPE, "values": {}}
    if moments := observation.compute_moments():
        record["moments"] = moments
    values = {
        key: value.tolist() if isinstance(value, np.ndarray) else value
        for key, value in observation.to_values().items()
    }
    return record | {"type": observation.record_type, "values": values}


def deserialize_observation(record: Record) -> Observation:
    """Rebuild an observation from its record.

    Parameters
    ----------
    record : dict
        From `serialize_observation`.

    Returns
    -------
    Observation
        With the same likelihood as the original.

    Raises
    ------
    FileFormatError
        If the record is incomplete or invalid, or no imported class has its type.
    """
    if (record_type := str(record.get("type"))) not in CLASSES_BY_RECORD_TYPE:
        raise FileFormatError(
            f"the record of {record.get('name')} is damaged, or the class with the record_type "
            f"{record_type!r} has not been imported"
        )
    try:
        observation = CLASSES_BY_RECORD_TYPE[record_type].from_values(record["values"])
        for key in _TEXT_KEYS:
            setattr(observation, key, str(record[key]))
        if "reference" in record:
            observation.reference = Reference(**record["reference"])
    except (LookupError, TypeError, ValueError, np.linalg.LinAlgError) as error:
        raise FileFormatError(
            f"the record of {record.get('name')} is damaged: {error!r}"
        ) from error
    return observation
