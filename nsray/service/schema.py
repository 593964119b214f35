"""Request schemas. No field is a path: a name refers to shipped data or to an upload."""

import base64
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    WrapValidator,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from nsray.eos.priors.registry import NAMED_PRIORS
from nsray.errors import FileFormatError
from nsray.io.star_columns import STAR_COLUMNS

MAX_ROWS, MAX_FILES, MAX_MODELS = 2000, 100, 100
STRICT_CONFIG = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

Text = Annotated[str, Field(max_length=200)]


class StarsFile(NamedTuple):
    """A request body that is a stars file instead of JSON.

    Parameters
    ----------
    content : bytes
        The raw body.
    """

    content: bytes

    def decode_text(self) -> str:
        """Decode the body as UTF-8, or raise `FileFormatError`, as the reader of files does."""
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise FileFormatError(f"The body is not UTF-8 text: {error.reason}.") from error


class ErrorResponse(BaseModel):
    """The cause of a failed request."""

    detail: str


def _create_record_type(
    name: str, description: str, numeric_fields: Iterable[str], text_fields: Iterable[str]
) -> Any:
    fields = dict.fromkeys(text_fields, Text) | dict.fromkeys(numeric_fields, float)
    record = TypedDict(name, fields, total=False)  # type: ignore[misc]
    record.__doc__ = description
    return with_config(STRICT_CONFIG)(record)


TEXT_COLUMNS = ("name", "samples", "columns")
_NUMERIC_COLUMNS = [key for key in STAR_COLUMNS if key not in TEXT_COLUMNS]
Star: Any = _create_record_type("Star", "A measured star or merger.", _NUMERIC_COLUMNS, ["name"])
Row: Any = _create_record_type("Row", "A row of a stars file.", _NUMERIC_COLUMNS, TEXT_COLUMNS)

# Stopping at the first error keeps a large invalid request from costing more than a valid one.
StarSet = Annotated[list[Star], Field(min_length=1, fail_fast=True)]
Numbers = Annotated[list[float], Field(max_length=100_000, fail_fast=True)]


@with_config(STRICT_CONFIG)
class ScoreRequest(TypedDict, total=False):
    """One set as `stars`, or many of one size as `sets`."""

    stars: Annotated[StarSet, Field(max_length=MAX_ROWS)]
    sets: Annotated[list[StarSet], Field(min_length=1, fail_fast=True)]


ScoreRequestOrFile = Annotated[
    ScoreRequest,
    WrapValidator(lambda body, validate: body if type(body) is StarsFile else validate(body)),
]


@with_config(STRICT_CONFIG)
class SolveRequest(TypedDict, total=False):
    """A built-in `name`, or a table in MeV/fm³. `masses` are the stars to report, in M☉."""

    name: Text
    energy_density: Numbers
    pressure: Numbers
    crust: bool
    masses: Annotated[list[float], Field(max_length=1000, fail_fast=True)]


def _decode_base64(content: Any) -> Any:
    return base64.b64decode(content, validate=True) if isinstance(content, str) else content


RowOrName = Annotated[
    Annotated[Row, Tag("")] | Annotated[Text, Tag(" ")],
    Discriminator(lambda entry: " " if isinstance(entry, str) else ""),
]
Content = Annotated[
    bytes, BeforeValidator(_decode_base64), WithJsonSchema({"type": "string", "format": "byte"})
]
Files = Annotated[
    dict[Text, Content], Field(max_length=MAX_FILES, description="Uploads by name, in base64.")
]
PriorName: Any = Literal[tuple(NAMED_PRIORS)]
PriorOrAll: Any = Literal[(*NAMED_PRIORS, "all")]
Seed = Annotated[int, Field(ge=0, lt=2**53)]


class Request(BaseModel):
    """A request body with no unknown fields, NaN or infinity."""

    # Not strict, since a form gives its numbers as text
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class InferenceRequest(Request):
    """The fields that /infer and /compare share."""

    stars: list[RowOrName] = Field(
        min_length=1,
        max_length=MAX_ROWS,
        fail_fast=True,
        description="Rows, shipped data such as data-2025, and names of uploads: one data set.",
    )
    files: Files = {}
    without: list[Text] = Field([], max_length=100, description="Sources to leave out.")
    seed: Seed = 0
    pqcd: bool = False
    hypothesis: Literal["all", "smooth", "kinked", "twins", "one_branch"] = "all"

    @model_validator(mode="before")
    @classmethod
    def _convert_stars_file(cls, body: Any) -> Any:
        if isinstance(body, StarsFile):
            return {"stars": ["stars.csv"], "files": {"stars.csv": body.content}}
        return body


class InferRequest(InferenceRequest):
    """Observations and settings, as for `nsray infer`."""

    prior: PriorOrAll = "agnostic"
    level: float = Field(0.9, gt=0, lt=1)


class CompareRequest(InferenceRequest):
    """Observations, equations of state and settings, as for `nsray compare`."""

    models: list[Text] = Field(
        min_length=1, max_length=MAX_MODELS, description="Built-in names, and names of uploads."
    )
    prior: PriorName = "agnostic"
    columns: Text | None = None
    units: Text | None = None


def format_validation_error(error: dict[str, Any]) -> str:
    """Format a validation error as a sentence that names the star and the field.

    Parameters
    ----------
    error : dict[str, Any]
        One entry of pydantic's ``errors()``.

    Returns
    -------
    str
        The sentence, with sets, stars and rows counted from 1.
    """
    location = error["loc"][1:]
    numbers = [part + 1 for part in location if isinstance(part, int)]
    names = [part[:100].strip() for part in location if isinstance(part, str)]
    prefix = ""
    if names and names[0] in ("stars", "sets") and numbers:
        labels = ("set", "star") if names.pop(0) == "sets" else ("star",)
        prefix = " of ".join(
            f"{label} {number}" for label, number in reversed([*zip(labels, numbers, strict=False)])
        )
    elif numbers:
        prefix = f"row {numbers[0]}"
    prefix = ", ".join(filter(None, [prefix.capitalize(), *names])) or "The request"
    return f"{prefix}: {error['msg']}."
