"""The page's request bodies. The service is stateless, so each holds all of a user's data."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nsray.quantities import MEASURED_QUANTITIES, QUANTITIES
from nsray.service.schema import MAX_FILES, MAX_ROWS, Files, PriorName, Request, Seed, Text

MAX_MODELS = 8
ROW_QUANTITIES = [*MEASURED_QUANTITIES, *QUANTITIES["auxiliary"].values()]
COLUMNS = (
    "name",
    *(quantity.name for quantity in ROW_QUANTITIES),
    *(f"{quantity.name}_error" for quantity in MEASURED_QUANTITIES),
)
Column: Any = Literal[COLUMNS]


class AnalysisRequest(Request):
    """The enabled sources and the settings."""

    without: list[Text] = Field([], max_length=20, description="Rows of data-2025 that are off.")
    rows: list[dict[Column, Text]] = Field([], max_length=MAX_ROWS, fail_fast=True)
    fitted: list[str] = Field([], max_length=MAX_FILES, description="Records that drop gave.")
    prior: PriorName = "agnostic"
    seed: Seed = 0
    pqcd: bool = False


class PasteRequest(Request):
    """Text that holds rows of a table."""

    text: Annotated[str, Field(max_length=1_000_000)]


class ImportRequest(Request):
    """Files to classify and read."""

    files: Files


class UploadedModel(ImportRequest):
    """An equation of state, as the files that define it."""

    name: Text  # The key in `files` to read
    label: Annotated[str, Field(max_length=210)]


class FitRequest(Request):
    """Equations of state to compare with the sources."""

    sheet: AnalysisRequest
    models: list[UploadedModel] = Field(min_length=1, max_length=MAX_MODELS)


class DownloadRequest(Request):
    """A file to generate from the posterior."""

    sheet: AnalysisRequest
    file: Literal["report.html", "samples.parquet", "result.zip"]
