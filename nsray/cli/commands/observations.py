"""`nsray observations`: list the rows of a data set."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nsray.cli.diagnostics import logger
from nsray.cli.output import JsonOption, print_json

if TYPE_CHECKING:
    from nsray.observations.base import Observation

InputsArgument = Annotated[
    list[str],
    Argument(help="Stars files, shipped data such as data-2025, or results: one data set."),
]
WithoutOption = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Leave out the first row of this source, such as J0614."),
]


def log_readings(observations: list[Observation], without: list[str] | None) -> None:
    """Log how each observation was interpreted, and which were excluded.

    Parameters
    ----------
    observations : list[Observation]
        The observations in use.
    without : list[str] | None
        Source names given to --without.
    """
    from nsray.models.scoring import describe_exclusions, describe_observations

    for message in describe_observations(observations) + describe_exclusions(without or ()):
        logger.info(message)


def list_observations(
    stars: InputsArgument, without: WithoutOption = None, json: JsonOption = False
) -> None:
    """List the rows of a data set, with how each was read and the paper to cite."""
    from nsray.io.observation_reader import read_observations

    rows = [
        {
            "name": observation.name,
            "kind": observation.kind,
            "reading": observation.reading or observation.kind,
            "reference": observation.reference and observation.reference._asdict(),
        }
        for observation in read_observations(*stars, without=without or ())
    ]
    if json:
        print_json({"observations": rows})
    else:
        print("\n".join(f"{row['name']}: {row['reading']}" for row in rows))
