"""A sweep's config: a study of one model, and the settings of that model to vary."""

import json
from itertools import product
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from nsray.cluster.config import Study
from nsray.config import Settings, format_validation_error
from nsray.io.stored.fingerprints import compute_fingerprint

MAX_TRIALS = 10_000

Point = dict[str, Any]


class Interval(Settings):
    """A range of values to search.

    Parameters
    ----------
    low, high : int or float
        The bounds. Only integers are sampled if both are integers.
    log : bool, default False
        Whether to sample on a logarithmic scale.
    """

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


class Search(Settings):
    """A hyperparameter search. Trials that differ only in `training.seed` are ranked together.

    Parameters
    ----------
    space : dict
        A list of values or an `Interval` for each dotted key of the model's settings, such as
        ``network.width``.
    trials : int, optional
        The number of Optuna samples, which ASHA stops early. By default the whole grid runs.
    """

    space: dict[str, tuple[bool | int | float | str, ...] | Interval] = Field(min_length=1)
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)

    @model_validator(mode="after")
    def _validate_space(self) -> Self:
        size = 1
        for key, values in self.space.items():
            if not key.startswith(("network.", "training.")):
                raise ValueError(f"{key} must begin with network. or training.")
            if isinstance(values, Interval):
                if self.trials is None:
                    raise ValueError(f"{key} is an interval, so give the number of trials")
            elif not values or len(set(values)) < len(values):
                raise ValueError(f"{key} needs a list of distinct values")
            else:
                size *= len(values)
        if self.trials is None and size > MAX_TRIALS:
            raise ValueError(f"the grid has {size:,} points, and the limit is {MAX_TRIALS:,}")
        return self

    @property
    def trial_count(self) -> int:
        """The number of trials of the whole search."""
        return self.trials or len(self.build_grid())

    def build_grid(self) -> list[Point]:
        """Return every combination of the values in `space`, which must contain no interval."""
        return [
            dict(zip(self.space, values, strict=True)) for values in product(*self.space.values())
        ]


class Sweep(Study):
    """The config of `nsray tune`: a `Study` with exactly one model.

    Parameters
    ----------
    sweep : Search
    """

    sweep: Search

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        if len(self.models) != 1:
            raise ValueError("a sweep needs exactly one entry under models")
        for key, values in self.sweep.space.items():
            for value in (values.low, values.high) if isinstance(values, Interval) else values:
                try:
                    self.build_study({key: value})
                except ValidationError as error:
                    raise ValueError(f"sweep.space: {format_validation_error(error)}") from error
        return self

    @property
    def model(self) -> str:
        """The name of the model that is tuned."""
        return next(iter(self.models))

    @property
    def key(self) -> str:
        """The fingerprint of the sweep."""
        # As text, since an interval from 1 to 8 is not one from 1.0 to 8.0.
        search = json.dumps(self.sweep.model_dump(mode="json", exclude_none=True), sort_keys=True)
        return compute_fingerprint("sweep", self.compute_training_key(self.model), search)

    def build_study(self, point: Point) -> Study:
        """Build the study at one point of the search space.

        Parameters
        ----------
        point : dict
            The value of each dotted key.

        Returns
        -------
        Study
        """
        config = self.model_dump(mode="json", exclude={"sweep"})
        config["ensembles"] = self.ensembles  # A user-defined prior has no JSON form.
        for key, value in point.items():
            section, _, name = key.partition(".")
            config["models"][self.model][section][name] = value
        return Study.model_validate(config)
