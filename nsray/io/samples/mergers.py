"""Derive a merger's source-frame masses and tidal deformabilities from the available columns."""

from collections.abc import Callable, Collection

import numpy as np

from nsray.errors import FileFormatError, InputError
from nsray.io.text.parsed_table import Table
from nsray.observations.measured.binaries import UNMEASURED_RATIO_RANGE, compute_component_masses

_VALIDATORS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    "mass_ratio": (lambda q: q > 0, "a mass_ratio must be positive"),
    "symmetric_mass_ratio": (
        lambda eta: (eta > 0) & (eta <= 0.25 + 1e-6),
        "a symmetric_mass_ratio must be 0 to 0.25",
    ),
    "redshift": (lambda z: (z >= 0) & (z < 20), "a redshift must be 0 to 20"),
}


def select_merger_keys(table: Table, redshift: float | None) -> list[str]:
    """Select the columns that describe a merger.

    Parameters
    ----------
    table : Table
        A table parsed with `SAMPLE_COLUMNS`.
    redshift : float or None
        From the stars file. It overrides the table's, because it is usually the host galaxy's.

    Returns
    -------
    list[str]
        The canonical names, masses first. Empty if the table has no masses of a binary.

    Raises
    ------
    InputError
        If there is no tidal deformability, or detector-frame masses have no redshift.
    """
    available = table.columns.keys()
    source_keys = _select_mass_keys(available, "_source")
    other_keys = _select_mass_keys(available, "_detector") or _select_mass_keys(available, "")
    if not (source_keys or other_keys):
        return []
    tidal_keys = ["lambda_1", "lambda_2"] if "lambda_1" in available else ["lambda_2"]
    if not available >= {"lambda_1", "lambda_2"} and "lambda_tilde" in available:
        tidal_keys = ["lambda_tilde"]
    if missing := [key for key in tidal_keys if key not in available]:
        raise FileFormatError(
            f"these samples of a merger have no {missing[0]}, and no lambda_tilde",
            line=table.layout.header_line,
            column=missing[0],
        )
    if redshift is not None and other_keys:
        return other_keys + tidal_keys
    if source_keys:
        # Both detector-frame masses with a redshift take precedence over a chirp mass alone.
        if len(source_keys) > 1 or len(other_keys) < 2 or "redshift" not in available:
            return source_keys + tidal_keys
    elif "redshift" not in available and _is_redshifted(table, other_keys[0]):
        raise InputError(
            f"its {table.columns[other_keys[0]].heading} is in the detector frame, and the file "
            "has no redshift. Give one in the stars file, in a column headed redshift: GW170817's "
            "is 0.0099, and 0 says that the masses are in the source frame",
            column="redshift",
        )
    return (
        [*other_keys, *tidal_keys, "redshift"]
        if "redshift" in available
        else other_keys + tidal_keys
    )


def _select_mass_keys(available: Collection[str], frame: str) -> list[str]:
    pair, chirp = [f"mass_1{frame}", f"mass_2{frame}"], f"chirp_mass{frame}"
    ratio = [key for key in ("mass_ratio", "symmetric_mass_ratio") if key in available][:1]
    if all(key in available for key in pair):
        return pair
    return [chirp, *ratio] if chirp in available else []


def _is_redshifted(table: Table, key: str) -> bool:
    """Test for the detector frame, which mass_1 implies in bilby, LALInference and PESummary."""
    is_sampler_output = {
        "log_likelihood",
        "distance",
    } & table.columns.keys() or "posterior" in table.label
    return key.endswith("_detector") or bool(is_sampler_output)


def check_merger_columns(table: Table, keys: Collection[str]) -> None:
    """Validate the mass ratios and the redshifts of a block of samples.

    Parameters
    ----------
    table : Table
        The block.
    keys : Collection[str]
        The canonical names of the columns in use.

    Raises
    ------
    FileFormatError
        At the first value that is out of range.
    """
    for key, (is_valid, reason) in _VALIDATORS.items():
        if key in keys:
            table.reject_rows(~is_valid(table.values[:, table.columns[key].index]), reason, key)


def compute_merger_values(
    arrays: dict[str, np.ndarray], redshift: float | None
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Compute the arguments of a `Merger`.

    Parameters
    ----------
    arrays : dict[str, ndarray]
        The validated columns of `select_merger_keys`, in that order.
    redshift : float or None
        From the stars file.

    Returns
    -------
    values : dict[str, ndarray]
        Source-frame mass_1 and mass_2 in M☉, with lambda_1 and lambda_2, or lambda_tilde.
    notes : list of str
        Notes on the frame and the mass ratio.

    Raises
    ------
    InputError
        If a chirp mass has component deformabilities but no mass ratio.
    """
    first_key, *other_keys = arrays
    masses = [arrays[first_key], arrays[other_keys[0]]]
    notes: list[str] = []
    if first_key.startswith("chirp_mass"):
        masses = list(
            compute_component_masses(arrays[first_key], _compute_mass_ratio(arrays, notes))
        )
    if "redshift" in arrays:
        masses = [mass / (1 + arrays["redshift"]) for mass in masses]
        notes.append(f"detector frame, at the file's redshift of {arrays['redshift'].mean():.3g}")
    elif first_key.endswith("_source"):
        notes.append(
            "source frame, so the row's redshift is not needed" if redshift else "source frame"
        )
    elif redshift is not None:
        masses = [mass / (1 + redshift) for mass in masses]
        notes.append(f"detector frame, at the row's redshift of {redshift:g}")
    else:
        notes.append("taken to be in the source frame")
    tidal = {key: values for key, values in arrays.items() if key.startswith("lambda")}
    if tidal.keys() == {"lambda_2"}:
        tidal["lambda_1"] = np.zeros_like(masses[0])
    return {"mass_1": masses[0], "mass_2": masses[1]} | tidal, notes


def _compute_mass_ratio(arrays: dict[str, np.ndarray], notes: list[str]) -> np.ndarray:
    if "mass_ratio" in arrays:
        return arrays["mass_ratio"]
    if "symmetric_mass_ratio" in arrays:
        eta = arrays["symmetric_mass_ratio"]
        difference = np.sqrt(np.maximum(1 - 4 * eta, 0))
        return (1 - difference) / (1 + difference)
    if "lambda_tilde" not in arrays:
        raise InputError(
            "a chirp mass with lambda_1 and lambda_2 also needs a mass_ratio", column="mass_ratio"
        )
    notes.append(
        "no mass ratio, so it is taken as uniform on {} to {}".format(*UNMEASURED_RATIO_RANGE)
    )
    # Repeated rows must stay identical, so the ratio is a hash of the row's Λ̃.
    return np.interp(arrays["lambda_tilde"] * 1e3 * np.pi % 1, [0, 1], UNMEASURED_RATIO_RANGE)
