"""Frozen, validated settings, and the YAML files that hold them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from nsray.errors import ConfigError, InputError

MAX_CONFIG_BYTES = 1_000_000


class Settings(BaseModel):
    """Base class of immutable, validated settings.

    Parameters
    ----------
    **values : Any
        Field values by name.

    Raises
    ------
    ConfigError
        If a key is unknown or a value is invalid. Its `column` is the dotted key.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise _build_config_error(type(self).__name__, error) from error

    @model_validator(mode="wrap")
    @classmethod
    def _reject_unknown_keys(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        if isinstance(values, dict):
            unknown_keys = [key for key in values if key not in cls.model_fields]
            if unknown_keys:
                valid_keys = ", ".join(cls.model_fields)
                raise ConfigError(
                    f"unknown key {unknown_keys[0]!r}; the valid keys are {valid_keys}",
                    column=str(unknown_keys[0]),
                )
        return validate(values)


def format_validation_error(error: ValidationError) -> str:
    """Format the first error of a failed validation as one line.

    Parameters
    ----------
    error : ValidationError
        The exception that pydantic raised.

    Returns
    -------
    str
        The message, preceded by the dotted key if there is one.
    """
    location, message, _ = _unwrap_validation_error(error)
    return f"{'.'.join(location)}: {message}" if location else message


def _unwrap_validation_error(error: ValidationError) -> tuple[list[str], str, Exception | None]:
    """Return the key path, message and cause of the first error, through nested settings."""
    details = error.errors()[0]
    location = [str(key) for key in details["loc"]]
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, InputError) and isinstance(cause.__context__, ValidationError):
        nested_location, message, nested_cause = _unwrap_validation_error(cause.__context__)
        return location + nested_location, message, nested_cause
    return location, details["msg"].removeprefix("Value error, "), cause


def _build_config_error(
    label: object, error: ValidationError, path: Path | None = None
) -> ConfigError:
    """Convert a validation error to a `ConfigError` whose `column` is the dotted key."""
    location, _, cause = _unwrap_validation_error(error)
    if isinstance(cause, ConfigError) and cause.column and cause.path is None:
        location.append(cause.column)
    message = f"{label}: {format_validation_error(error)}"
    return ConfigError(message, path=path, column=".".join(location) or None)


def find_config(source: str | Path, subdirectory: str = "") -> Path:
    """Resolve a path, or the name of a shipped config, to a YAML file.

    Parameters
    ----------
    source : str or Path
        A file path, which takes precedence, or the stem of a shipped config.
    subdirectory : str, default ""
        The subdirectory of the shipped configs to search.

    Returns
    -------
    Path
        The file.

    Raises
    ------
    ConfigError
        If `source` is neither.
    """
    package = Path(__file__).parent
    # A wheel holds the configs inside the package, a checkout beside it.
    shipped = {
        path.stem: path
        for root in (package.parent, package)
        for path in (root / "configs" / subdirectory).glob("*.yaml")
    }
    if Path(source).is_file():
        return Path(source)
    if str(source) in shipped:
        return shipped[str(source)]
    names = ", ".join(sorted(shipped))
    kind = subdirectory or "configs"
    raise ConfigError(
        f"There is no config file {source}. The shipped {kind} are {names}.", path=source
    )


def read_settings[S: Settings](source: str | Path, model: type[S]) -> S:
    """Read and validate a YAML config.

    Parameters
    ----------
    source : str or Path
        A file path or the name of a shipped config.
    model : type[S]
        The `Settings` subclass to validate against.

    Returns
    -------
    Settings
        An instance of `model`. An empty file gives the defaults.

    Raises
    ------
    ConfigError
        If the file is missing, exceeds `MAX_CONFIG_BYTES`, is not valid YAML, repeats a key, or
        fails validation.
    """
    import yaml

    path = find_config(source)
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise ConfigError(
            f"{source} is larger than the limit of {MAX_CONFIG_BYTES:,} bytes.", path=path
        )
    try:
        content = path.read_bytes()
        _reject_duplicate_keys(yaml.compose(content, yaml.SafeLoader), source, path)
        return model.model_validate(yaml.safe_load(content) or {})
    except RecursionError as error:
        raise ConfigError(
            f"{source} is nested too deeply, or has a recursive alias.", path=path
        ) from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ConfigError(
            f"{source} is not valid YAML: {' '.join(str(error).split())}",
            path=path,
            line=mark.line + 1 if mark else None,
        ) from error
    except ValidationError as error:
        raise _build_config_error(source, error, path) from error


def _reject_duplicate_keys(node: Any, source: str | Path, path: Path) -> None:
    """Reject a repeated key, of which YAML would silently keep the last value."""
    if node is None or node.id != "mapping":
        return
    previous_keys = set()
    for key, value in node.value:
        if str(key.value) in previous_keys:
            line = key.start_mark.line + 1
            raise ConfigError(
                f"{source}, line {line}: the key {key.value!r} is given twice.",
                path=path,
                line=line,
                column=str(key.value),
            )
        previous_keys.add(str(key.value))
        if value.start_mark.index > key.start_mark.index:  # An alias was checked at its anchor.
            _reject_duplicate_keys(value, source, path)
