"""The page's downloads: the stars file, the equivalent command and the result files."""

import io
import re
import shlex
import tempfile
import threading
import zipfile
from decimal import Decimal
from pathlib import Path

from nsray.inference.posterior_sampling import summarize_priors
from nsray.inference.results import Posterior
from nsray.inference.saving.result_storage import write_result
from nsray.io.observation_files import OBSERVATIONS_FILE_NAME, encode_records
from nsray.io.star_columns import STAR_COLUMNS
from nsray.io.text.headers import is_comment
from nsray.reports.escaping import encode_csv
from nsray.reports.posterior import write_report
from nsray.service.batching import JobProgress
from nsray.service.page.schema import AnalysisRequest
from nsray.service.page.sources import SHIPPED_DATA_NAME, load_shipped_sources, read_sources
from nsray.service.relay import Event

_STARS_FILE_NAME = "stars.csv"
_PLOT_LOCK = threading.Lock()  # Matplotlib's style is global.
_FIGURE_LINKS = re.compile(rb' <a href="figures/[^"]*">\w+</a>')


def format_command(analysis: AnalysisRequest) -> str:
    """Format the `nsray infer` command that reproduces an analysis.

    Parameters
    ----------
    analysis : AnalysisRequest
        The enabled sources and the settings.

    Returns
    -------
    str
        A shell command, which reads the file from `build_stars_file`.
    """
    inputs = [
        OBSERVATIONS_FILE_NAME
    ]  # A CSV cannot hold a fit to samples, so this file has every source.
    if not analysis.fitted:
        inputs = [_STARS_FILE_NAME] if analysis.rows else []
        if load_shipped_sources().keys() - set(analysis.without):
            inputs.insert(0, SHIPPED_DATA_NAME)
            inputs += [word for name in analysis.without for word in ("--without", name)]
    options = ["--prior", analysis.prior, "--seed", str(analysis.seed)]
    if analysis.pqcd:
        options.append("--pqcd")
    return shlex.join(["nsray", "infer", *inputs, *options, "--out", "result"])


def build_stars_file(analysis: AnalysisRequest, _: JobProgress) -> Event:
    """Build the stars file that the command from `format_command` reads.

    Parameters
    ----------
    analysis : AnalysisRequest
        The enabled sources and the settings.
    _ : JobProgress
        Unused; every job takes its progress state.

    Returns
    -------
    Event
        An attachment: a CSV of the typed rows, or every source's record if some are fitted or none
        is typed.
    """
    sources = read_sources(analysis)
    if analysis.fitted or not analysis.rows:
        return _build_attachment(
            OBSERVATIONS_FILE_NAME, encode_records([source.record for source in sources])
        )
    rows = [
        _format_values(source.values)
        | {"name": f"'{source.name}" if is_comment(source.name) else source.name}
        for source in sources[-len(analysis.rows) :]
    ]
    used_columns = [key for key in STAR_COLUMNS if any(key in row for row in rows)]
    return _build_attachment(
        _STARS_FILE_NAME,
        encode_csv({key: [row.get(key, "") for row in rows] for key in used_columns}),
    )


def _format_values(values: dict[str, float]) -> dict[str, Decimal | str]:
    """Keep each value's full precision, and merge the two sides of a symmetric error."""
    cells: dict[str, Decimal | str] = {}
    for key, value in values.items():
        error_column = re.sub("_(low|high)$", "", key)
        is_symmetric = values.get(f"{error_column}_low") == values.get(f"{error_column}_high")
        cells[error_column if is_symmetric else key] = Decimal(repr(value))
    return cells


def build_result_file(name: str, posteriors: dict[str, Posterior]) -> Event:
    """Generate one file of a result directory, or an archive of all.

    Parameters
    ----------
    name : str
        "report.html", "samples.parquet" or "result.zip".
    posteriors : dict[str, Posterior]
        The posteriors, by prior name.

    Returns
    -------
    Event
        The file as an attachment. A standalone report has no links to figure files.
    """
    with tempfile.TemporaryDirectory(prefix="nsray-") as directory:
        if name != "report.html":
            write_result(posteriors, summarize_priors(posteriors), directory)
        if name != "samples.parquet":
            with _PLOT_LOCK:
                write_report(posteriors, directory)
        if name != "result.zip":
            content = Path(directory, name).read_bytes()
            standalone_content = (
                _FIGURE_LINKS.sub(b"", content) if name == "report.html" else content
            )
            return _build_attachment(name, standalone_content)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for path in sorted(Path(directory).rglob("*.*")):
                archive.write(path, "result" / path.relative_to(directory))
    return _build_attachment(name, buffer.getvalue())


def _build_attachment(name: str, content: bytes) -> Event:
    disposition = f'attachment; filename="{name}"'
    headers = {"Content-Type": "application/octet-stream", "Content-Disposition": disposition}
    return Event(200, content, headers)
