"""Saving and loading of a result directory: posteriors, with their data, settings and seed."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from nsray.errors import FileFormatError, InputError
from nsray.inference.multiple_priors import Posteriors, index_by_prior
from nsray.inference.posterior_sampling import summarize_priors
from nsray.inference.results import Posterior
from nsray.inference.saving.draw_arrays import select_group, serialize_draws
from nsray.inference.saving.manifest_entries import (
    deserialize_posterior,
    get_file_chiral_bands,
    get_user_observations,
    serialize_posterior,
)
from nsray.io.observation_files import OBSERVATIONS_FILE_NAME, encode_records, read_records
from nsray.io.observation_records import deserialize_observation, serialize_observation
from nsray.io.stored import storage
from nsray.io.stored.output_directory import OutputDirectory
from nsray.io.text.table_reader import prefix_errors

FORMAT_VERSION = 1
MANIFEST, DRAWS = "result.json", "draws.npz"
FILES = (
    MANIFEST,
    DRAWS,
    OBSERVATIONS_FILE_NAME,
    "settings.yaml",
    "summary.json",
    "samples.parquet",
)


def save_result(posteriors: Posteriors, directory: storage.Location) -> None:
    """Write the files of ``nsray infer --out``, except its report.

    Parameters
    ----------
    posteriors : Posterior or mapping of str to Posterior or InputError
        The result of `infer` or `infer_each`.
    directory : str or path-like
        The output directory. An earlier, unmodified result in it is replaced.

    Raises
    ------
    InputError
        If there is no posterior, the posteriors have different observations, or the result would
        overwrite a file that nsray did not write.
    """
    successful = index_by_prior(posteriors)
    summary = summarize_priors(posteriors if isinstance(posteriors, Mapping) else successful)
    with OutputDirectory(directory, FILES) as output, output.stage_files() as staging_directory:
        write_result(successful, summary, staging_directory)


def write_result(
    posteriors: Mapping[str, Posterior], summary: dict[str, Any], staging_directory: str
) -> None:
    """Write `FILES` into a directory, without checking for existing files.

    Parameters
    ----------
    posteriors : mapping of str to Posterior
        By prior name. The first supplies settings.yaml and samples.parquet.
    summary : dict
        The content of summary.json.
    staging_directory : str
        The directory to write to.

    Raises
    ------
    InputError
        If the posteriors have different observations.
    """
    import yaml

    first = next(iter(posteriors.values()))
    user_observations = get_user_observations(first)
    if any(
        get_user_observations(posterior) != user_observations for posterior in posteriors.values()
    ):
        raise InputError("The posteriors in one result must share their observations.")
    entries, arrays = {}, dict[str, np.ndarray]()
    for prior_index, (name, posterior) in enumerate(posteriors.items()):
        entries[name] = serialize_posterior(posterior)
        for hypothesis, outcome in posterior.outcomes.items():
            for stage, draws in (("prior", outcome.prior), ("posterior", outcome.draws)):
                if draws:
                    group = f"{prior_index}/{hypothesis}/{stage}"
                    arrays |= {
                        f"{group}/{key}": values
                        for key, values in serialize_draws(*draws.parts).items()
                    }
    user_observations += get_file_chiral_bands(first)
    contents = {
        DRAWS: _encode_npz(arrays),
        OBSERVATIONS_FILE_NAME: encode_records([*map(serialize_observation, user_observations)]),
    }
    digests = {name: _compute_digest(content) for name, content in contents.items()}
    settings = yaml.safe_dump(next(iter(entries.values()))["settings"], sort_keys=False)
    command_comment = f"# nsray infer FOLDER --config FOLDER/settings.yaml --seed {first.seed}\n"
    for name, content in (
        contents | {"settings.yaml": (command_comment + settings).encode()}
    ).items():
        storage.write_bytes(f"{staging_directory}/{name}", content)
    manifest = {"format_version": FORMAT_VERSION, "digests": digests, "priors": entries}
    storage.write_json(f"{staging_directory}/{MANIFEST}", manifest)
    storage.write_json(f"{staging_directory}/summary.json", summary)
    first.write_samples(f"{staging_directory}/samples.parquet")


def load_result(directory: storage.Location, prior: str | None = None) -> Posterior:
    """Load a posterior from a result directory.

    Parameters
    ----------
    directory : str or path-like
        Written by `save_result` or ``nsray infer --out``.
    prior : str, optional
        The name of the prior; by default, the first.

    Returns
    -------
    Posterior
        Its curves are solved again from the stored EOS tables.

    Raises
    ------
    FileFormatError
        If a file is damaged or belongs to another result.
    InputError
        If there is no result, or none for `prior`.
    """
    directory = storage.normalize_location(directory)
    manifest_path = f"{directory}/{MANIFEST}"
    if not storage.get_file_type(manifest_path):
        raise InputError(
            f"{directory} has no {MANIFEST}. Make one with nsray infer --out.", path=directory
        )
    manifest = storage.read_versioned(manifest_path, FORMAT_VERSION)
    try:
        names = list(manifest["priors"])
        if prior is not None and prior not in names:
            raise InputError(
                f"{directory} holds no prior {prior}, only {', '.join(names)}.", path=directory
            )
        contents = {
            name: storage.read_bytes(f"{directory}/{name}")
            for name in (DRAWS, OBSERVATIONS_FILE_NAME)
        }
        for name, content in contents.items():
            if content is None or _compute_digest(content) != manifest["digests"][name]:
                path = f"{directory}/{name}"
                raise FileFormatError(
                    f"{path} is missing, or its digest does not match {MANIFEST}.", path=path
                )
        with np.load(io.BytesIO(contents[DRAWS] or b""), allow_pickle=False) as file:
            arrays = select_group(file, str(names.index(prior or names[0])))
        with prefix_errors(directory):
            user_observations = [
                *map(deserialize_observation, read_records(f"{directory}/{OBSERVATIONS_FILE_NAME}"))
            ]
            return deserialize_posterior(
                manifest["priors"][prior or names[0]], user_observations, arrays
            )
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise FileFormatError(
            f"{manifest_path} is damaged: {error!r}", path=manifest_path
        ) from error


def _encode_npz(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Encode as `np.savez_compressed` does, at a compression level that is several times faster."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, values, allow_pickle=False)
    return content.getvalue()


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
