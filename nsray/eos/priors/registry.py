"""The registry of priors that a config or a command can name."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, RootModel, SerializeAsAny

from nsray.config import read_settings
from nsray.eos.priors.agnostic import AgnosticPrior
from nsray.eos.priors.base import Prior
from nsray.eos.priors.mean_field import MeanFieldPrior
from nsray.eos.priors.metamodel import MetamodelPrior
from nsray.eos.priors.polytrope import PolytropePrior
from nsray.eos.priors.sound_speed import SoundSpeedPrior
from nsray.eos.priors.spectral import SpectralPrior
from nsray.errors import ConfigError

# Keyed by the `kind` of a mapping, whose other keys are the settings. `HybridPrior` adds itself,
# because its `hadronic` setting is parsed with this registry.
PRIOR_CLASSES: dict[str, type[Prior]] = {
    "agnostic": AgnosticPrior,
    "sound_speed": SoundSpeedPrior,
    "metamodel": MetamodelPrior,
    "spectral": SpectralPrior,
    "polytrope": PolytropePrior,
    "mean_field": MeanFieldPrior,
}
# Keyed by name. `--prior all` runs all of these.
NAMED_PRIORS: dict[str, Callable[[], Prior]] = {
    "agnostic": AgnosticPrior,
    "nodes": SoundSpeedPrior.continuous,
    "metamodel": MetamodelPrior,
    "spectral": SpectralPrior,
    "polytrope": PolytropePrior,
    "mean-field": MeanFieldPrior,
}


def find_prior(value: Any) -> Prior:
    """Resolve a prior from its name or its settings.

    Parameters
    ----------
    value : Prior, str or dict
        A prior, a key of `NAMED_PRIORS`, or a mapping with a `kind` and that family's settings.

    Returns
    -------
    Prior
        The prior.

    Raises
    ------
    ConfigError
        If the name or kind is unknown.
    pydantic.ValidationError
        If a setting is invalid.
    """
    if isinstance(value, Prior):
        return value
    if isinstance(value, str) and (name := value.lower().replace("_", "-")) in NAMED_PRIORS:
        return NAMED_PRIORS[name]()
    if (
        isinstance(value, dict)
        and (kind := str(value.get("kind")).replace("-", "_")) in PRIOR_CLASSES
    ):
        return PRIOR_CLASSES[kind].model_validate(value | {"kind": kind})
    raise ConfigError(
        f"a prior is a name ({', '.join(NAMED_PRIORS)}), or a mapping with a kind "
        f"({', '.join(PRIOR_CLASSES)})"
    )


# The type of a setting that takes a `Prior`, a prior's name, or a mapping with its `kind`.
AnyPrior = Annotated[SerializeAsAny[Prior], BeforeValidator(find_prior)]


def is_prior_source(source: str) -> bool:
    """Test whether a command-line argument denotes a prior.

    Parameters
    ----------
    source : str
        The argument.

    Returns
    -------
    bool
        True for a YAML path, and for the name of a prior unless a file has that name.
    """
    if Path(source).suffix.lower() in (".yaml", ".yml"):
        return True
    return source.lower().replace("_", "-") in NAMED_PRIORS and not Path(source).is_file()


def read_prior(source: str) -> Prior:
    """Resolve a named prior, or read one from a YAML file.

    Parameters
    ----------
    source : str
        A key of `NAMED_PRIORS`, or the path of a file with a `kind` and its settings.

    Returns
    -------
    Prior
        The prior.

    Raises
    ------
    InputError
        If the file is missing or invalid.
    """
    if not Path(source).suffix and is_prior_source(source):
        return find_prior(source)
    return read_settings(source, RootModel[AnyPrior]).root  # type: ignore[type-var]


def get_prior_name(prior: Prior) -> str:
    """Return the name under which a prior is reported.

    Parameters
    ----------
    prior : Prior
        Any prior.

    Returns
    -------
    str
        Its key in `NAMED_PRIORS` if it equals that entry, otherwise its `family`.
    """
    return next(
        (name for name, factory in NAMED_PRIORS.items() if factory() == prior), prior.family
    )
