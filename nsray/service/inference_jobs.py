"""The `infer` and `compare` jobs, which make the commands' calls on a request's uploads."""

from pathlib import Path
from typing import Any

from nsray.eos.mean_field import mean_field_eos
from nsray.eos.priors.registry import NAMED_PRIORS
from nsray.errors import InputError
from nsray.inference.checks import comparison
from nsray.inference.hypotheses import Inference
from nsray.inference.posterior_sampling import infer_each, summarize_priors
from nsray.io.observation_builder import as_observations
from nsray.io.observation_reader import exclude_observations, read_input, read_row
from nsray.io.star_columns import STAR_COLUMNS
from nsray.io.star_files import EXAMPLES_DIRECTORY
from nsray.observations.base import MAX_OBSERVATIONS, Observation
from nsray.service.batching import JobProgress
from nsray.service.schema import TEXT_COLUMNS, CompareRequest, InferenceRequest, InferRequest
from nsray.service.uploads import Uploads, store_uploads

SHIPPED_DATA_PATHS = {path.stem: path for path in sorted(EXAMPLES_DIRECTORY.iterdir())}


def run_inference(request: InferRequest, progress: JobProgress) -> dict[str, Any]:
    """Sample the posterior under the requested priors.

    Parameters
    ----------
    request : InferRequest
        The observations and the settings.
    progress : JobProgress
        The job's progress and cancellation state.

    Returns
    -------
    dict[str, Any]
        What ``nsray infer --json`` prints.

    Raises
    ------
    InputError
        If the input is invalid, or inference gives no result.
    """
    with store_uploads(request.files, progress.check_cancelled) as uploads:
        observations = _read_observations(request, uploads)
        uploads.require_all_used()
    # Priors are passed as objects, since a name might also be that of a local file.
    priors = [
        prior_class()
        for name, prior_class in NAMED_PRIORS.items()
        if request.prior in (name, "all")
    ]
    settings = Inference(pqcd=request.pqcd, hypothesis=request.hypothesis)
    posteriors = infer_each(
        observations, priors, request.seed, settings, progress.set_stage, progress.update_fraction
    )
    return summarize_priors(posteriors, request.level) | {"without": request.without}


def run_comparison(request: CompareRequest, progress: JobProgress) -> dict[str, Any]:
    """Compare equations of state with observations.

    Parameters
    ----------
    request : CompareRequest
        The observations, the models and the settings.
    progress : JobProgress
        The job's progress and cancellation state.

    Returns
    -------
    dict[str, Any]
        What ``nsray compare --json`` prints.

    Raises
    ------
    InputError
        If the input is invalid.
    """
    prior = NAMED_PRIORS[request.prior]()
    settings = Inference(prior=prior, pqcd=request.pqcd, hypothesis=request.hypothesis)
    if len(set(request.models)) < len(request.models):
        raise InputError(f"A model is named twice in `models`: {', '.join(request.models)}.")
    with store_uploads(request.files, progress.check_cancelled) as uploads:
        observations = _read_observations(request, uploads)
        models: list[Any] = [
            uploads.get_path(name) if name in request.files else mean_field_eos(name)
            for name in request.models
        ]
        uploads.require_all_used()
        table_options: dict[str, Any] = {"columns": request.columns, "units": request.units}
        return comparison.compare(
            observations,
            models,
            request.seed,
            settings,
            progress.set_stage,
            progress.update_fraction,
            **table_options,
        ).summary()


def _read_observations(request: InferenceRequest, uploads: Uploads) -> list[Observation]:
    inputs, count = [], 0
    for number, entry in enumerate(request.stars, 1):
        if isinstance(entry, str):
            default_name = "Star" if len(request.stars) == 1 else f"{entry}, row"
            inputs.append(
                read_input(
                    _resolve_stars_file(entry, uploads), default_name, uploads.resolve_reference
                )
            )
        else:
            inputs.append([_read_row(entry, number, uploads)])
        if (count := count + len(inputs[-1])) > MAX_OBSERVATIONS + len(request.without):
            raise InputError(f"infer takes 1 to {MAX_OBSERVATIONS} observations.")
    return as_observations(exclude_observations(inputs, request.without))


def _resolve_stars_file(name: str, uploads: Uploads) -> Path:
    if name.partition(":")[0] in uploads.names:
        return uploads.resolve_reference(name)
    if name not in SHIPPED_DATA_PATHS:
        raise InputError(
            f"{name} is neither an upload nor shipped data ({', '.join(SHIPPED_DATA_PATHS)})."
        )
    return SHIPPED_DATA_PATHS[name]


def _read_row(row: dict[str, Any], number: int, uploads: Uploads) -> Observation:
    name, file, columns = (row.get(key, "") for key in TEXT_COLUMNS)
    values = {key: row[key] for key in STAR_COLUMNS if key in row and key not in TEXT_COLUMNS}
    name = name or Path(file).stem or f"Star {number}"
    return read_row(name, values, file, columns, uploads.resolve_reference)
