"""Import of uploaded files, each classified as a stars file, an equation of state or samples."""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nsray.errors import InputError
from nsray.inference.checks.candidate_models import group_models, read_models
from nsray.io.containers.container_tables import is_container
from nsray.io.observation_files import is_observations_file
from nsray.io.observation_reader import read_input, read_observation
from nsray.io.observation_records import serialize_observation
from nsray.io.star_columns import STAR_COLUMNS
from nsray.io.star_files import MAX_BYTES, StarRows
from nsray.io.text.table_reader import parse_table, prefix_errors, read_text
from nsray.observations.base import Observation
from nsray.observations.measured.source_names import format_names
from nsray.service.batching import JobProgress
from nsray.service.page.charts import build_model_traces
from nsray.service.page.schema import MAX_MODELS, ImportRequest
from nsray.service.page.text_import import format_cells, parse_rows
from nsray.service.uploads import Uploads, store_uploads

MAX_MODEL_BYTES = 5_000_000  # The page uploads the files again with every fit.


@dataclass
class ImportResult:
    """The contents of uploaded files, as the page receives them.

    Parameters
    ----------
    rows : list[dict[str, str]]
        Editor cells, by column.
    fitted : list[dict[str, str]]
        Sources that no row can hold, each with its serialized record.
    models : list[dict[str, Any]]
        Equations of state, with their files in base64 and their traces.
    notes : list[str]
        How each file was interpreted.
    """

    rows: list[dict[str, str]] = field(default_factory=list)
    fitted: list[dict[str, str]] = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_fitted(self, observation: Observation) -> None:
        """Append an observation to `fitted`.

        Parameters
        ----------
        observation : Observation
            A source that no editor row can hold.
        """
        record = json.dumps(serialize_observation(observation))
        description = observation.reading or observation.kind
        self.fitted.append({"name": observation.name, "about": description, "record": record})


def import_files(request: ImportRequest, progress: JobProgress) -> ImportResult:
    """Classify and read all uploaded files.

    Parameters
    ----------
    request : ImportRequest
        The files.
    progress : JobProgress
        The job's progress and cancellation state.

    Returns
    -------
    ImportResult
        Their contents.

    Raises
    ------
    InputError
        If any file is unusable; nothing is then imported.
    """
    result = ImportResult()
    with store_uploads(request.files, progress.check_cancelled) as uploads:
        # Stars files come first, since their rows identify other uploads as samples.
        for name in filter(lambda name: _is_stars_file(uploads.directory / name), uploads.names):
            _add_stars(uploads.get_path(name), uploads, result)
        for name in sorted(uploads.names, key=lambda name: "thermo" not in name):
            if name not in uploads.used:
                _add_model_or_samples(uploads.get_path(name), uploads, result)
    return result


def _is_stars_file(path: Path) -> bool:
    if is_observations_file(path):
        return True
    try:
        text = "" if is_container(path) else read_text(path, MAX_BYTES)
        columns = parse_table(text, STAR_COLUMNS).columns
    except InputError:
        return False
    inline_errors = any(mark in text for mark in ("±", "+/-", "\\pm", "^{+"))
    has_star_columns = any(key in ("name", "samples") or "_error" in key for key in columns)
    return bool(columns.keys() & {"mass", "chirp_mass", "samples"}) and (
        has_star_columns or inline_errors
    )


def _add_stars(path: Path, uploads: Uploads, result: ImportResult) -> None:
    if is_observations_file(path):
        for observation in (observations := read_input(path, "Star")):
            result.add_fitted(observation)
        return result.notes.append(
            f"{path.name}: {format_names([source.name for source in observations])}."
        )
    text = read_text(path)
    if "samples" in parse_table(text, STAR_COLUMNS).columns:
        observations, rows = (
            read_input(path, "Star", uploads.resolve_reference),
            StarRows.parse(text),
        )
        for row, observation in enumerate(observations):
            if rows.text["samples"][row]:
                result.add_fitted(observation)
            else:
                result.rows.append(format_cells(rows, row))
        count = len(observations)
        notes = (
            [f"Left out: {format_names(rows.ignored_headings)}."] if rows.ignored_headings else []
        )
    else:
        with prefix_errors(path, path=path):
            cells, notes = parse_rows(text)
        result.rows += cells
        count = len(cells)
    return result.notes.append(" ".join([f"{path.name}: a stars file of {count} rows.", *notes]))


def _add_model_or_samples(path: Path, uploads: Uploads, result: ImportResult) -> None:
    try:
        return _add_model(path, uploads, result)
    except InputError as error:
        model_error = str(error).removeprefix(f"{path}: ").rstrip(".")
    try:
        observation = read_observation(path)
    except InputError as error:
        samples_error = str(error).removeprefix(f"{path}: ").rstrip(".")
        causes = f". As an equation of state: {model_error}. As samples: {samples_error}"
        if model_error == samples_error:
            causes = f": {model_error}"
        raise InputError(
            f"{path.name} could not be used{causes}. "
            "A stars file needs a header that names its masses and their errors."
        ) from error
    result.add_fitted(observation)
    return result.notes.append(f"{path.name}: {observation.kind}.")


def _add_model(path: Path, uploads: Uploads, result: ImportResult) -> None:
    files = [uploads.directory / name for name in uploads.list_related_files(path.name)]
    if sum(file.stat().st_size for file in files) > MAX_MODEL_BYTES:
        raise InputError(f"the page takes {MAX_MODEL_BYTES / 1e6:g} MB; nsray compare takes more")
    if len(members := read_models(path)[0]) > MAX_MODELS:
        raise InputError(f"it has {len(members):,} curves; give so many to nsray compare")
    curve_sets = [group.curves for group in group_models(members)]
    description = "A table of matter" if curve_sets[0].has_eos else "A curve of stars"
    result.models.append(
        {
            "name": path.name,
            "about": description,
            "files": {file.name: base64.b64encode(file.read_bytes()).decode() for file in files},
            "traces": build_model_traces(path.name, curve_sets),
        }
    )
    result.notes.append(f"{path.name}: an equation of state.")
