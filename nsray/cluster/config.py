"""A study's config: its ensembles, mock datasets and models, and their fingerprints."""

import zlib
from typing import TYPE_CHECKING, Annotated, Literal, Self, Union

from pydantic import Field, StringConstraints, model_validator

from nsray.config import Settings
from nsray.io.stored.datasets import FORMAT_VERSION
from nsray.io.stored.fingerprints import compute_fingerprint, hash_file, read_example_values
from nsray.models.evaluation.report_settings import ReportSettings
from nsray.models.kinds import MODEL_KINDS
from nsray.models.training.recipes import BaseRecipe
from nsray.simulation.ensembles import EnsembleSettings
from nsray.simulation.mock_sets import MAX_SHARD_STARS, MockSettings

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
if TYPE_CHECKING:
    Recipe = BaseRecipe
else:
    _RECIPE_CLASSES = [kind.import_module("recipe").RECIPE_CLASS for kind in MODEL_KINDS.values()]
    Recipe = Annotated[Union[*_RECIPE_CLASSES], Field(discriminator="kind")]


class Resources(Settings):
    """The resources of one training.

    Parameters
    ----------
    workers, cpus_per_worker : int, default 1
    gpu : bool or "auto", default "auto"
        "auto" trains on a GPU where the model's framework can use one.
    trainings_per_gpu : int or "auto", default "auto"
        How many one-worker trainings or trials share a GPU. "auto" shares only where a cluster
        of fixed size has fewer GPUs than trainings.
    cuda_graphs : bool, default False
        Whether a torch step on a GPU is replayed as a CUDA graph.
    """

    workers: int = Field(1, ge=1, le=1024)
    cpus_per_worker: int = Field(1, ge=1)
    gpu: bool | Literal["auto"] = "auto"
    trainings_per_gpu: Annotated[int, Field(ge=1, le=64)] | Literal["auto"] = "auto"
    cuda_graphs: bool = False

    @model_validator(mode="after")
    def _validate_gpu_sharing(self) -> Self:
        if self.workers > 1 and self.trainings_per_gpu not in (1, "auto"):
            raise ValueError(
                f"trainings_per_gpu={self.trainings_per_gpu} requires workers=1, since NCCL "
                f"needs a GPU for each of the {self.workers} workers"
            )
        return self


class Study(Settings):
    """The config of `nsray run`.

    Parameters
    ----------
    name : str, default "nsray"
        The name of the study and of its MLflow experiment.
    seed : int, default 0
    ensembles, mocks, models : dict
        The settings of each EOS ensemble, mock dataset and model, by name.
    report : ReportSettings
    resources : Resources
    tracking : str, optional
        An MLflow URI. Defaults to `MLFLOW_TRACKING_URI`, then to SQLite in the output directory.
    """

    name: Name = "nsray"
    seed: int = Field(0, ge=0)
    ensembles: dict[Name, EnsembleSettings] = Field(default_factory=dict)
    mocks: dict[Name, MockSettings] = Field(default_factory=dict)
    models: dict[Name, Recipe] = Field(default_factory=dict)
    report: ReportSettings = ReportSettings()
    resources: Resources = Resources()
    tracking: str | None = None

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        if not (self.ensembles or self.models):
            raise ValueError("give ensembles, models or both")
        if shared := self.ensembles.keys() & self.mocks.keys():
            raise ValueError(f"{shared.pop()!r} names both an ensemble and a mock dataset")
        for name, mocks in self.mocks.items():
            _require_names(f"mocks.{name}", (mocks.ensemble,), "ensembles", self.ensembles)
            set_count = max(mocks.sets, mocks.held_out_sets or 0)
            if (
                set_count * mocks.stars * self.ensembles[mocks.ensemble].shard_size
                > MAX_SHARD_STARS
            ):
                raise ValueError(
                    f"mocks.{name}: a shard may hold {MAX_SHARD_STARS:,} stars; "
                    f"lower ensembles.{mocks.ensemble}.shard_size"
                )
        for name, recipe in self.models.items():
            _require_names(f"models.{name}", recipe.mocks, "mocks", self.mocks)
            _require_names(f"models.{name}", recipe.ensembles, "ensembles", self.ensembles)
            for mocks in (self.mocks[key] for key in recipe.mocks):
                try:
                    recipe.validate_mock_data(mocks, self.ensembles[mocks.ensemble])
                except ValueError as error:
                    raise ValueError(f"models.{name}: {error}") from error
            if recipe.training.batch_size < self.resources.workers:
                raise ValueError(f"models.{name}: the batch is smaller than the number of workers")
        return self

    def derive_seed(self, name: str) -> list[int]:
        """Derive the seed of a dataset's independent random stream.

        Parameters
        ----------
        name : str
            The name of an ensemble or a mock dataset.

        Returns
        -------
        list of int
        """
        return [self.seed, zlib.crc32(name.encode())]

    def compute_dataset_directory(self, name: str) -> str:
        """Compute a dataset's directory name, whose fingerprint prevents reuse of stale data.

        Parameters
        ----------
        name : str
            The name of an ensemble or a mock dataset.

        Returns
        -------
        str
            ``NAME-FINGERPRINT``.
        """
        inputs: tuple[object, ...]
        if mocks := self.mocks.get(name):
            stage = "mocks"
            inputs = (
                mocks,
                self.compute_dataset_directory(mocks.ensemble),
                read_example_values("table1"),
            )
        elif (ensemble := self.ensembles[name]).file:
            stage, inputs = "curve-import", (ensemble, hash_file(ensemble.file))
        else:
            stage, inputs = "ensemble", (ensemble,)
        return f"{name}-{compute_fingerprint(stage, FORMAT_VERSION, self.seed, *inputs)}"

    def get_input_directories(self, model: str) -> dict[str, str]:
        """Map the name of each dataset that a model reads to its directory name.

        Parameters
        ----------
        model : str
            A key of `models`.

        Returns
        -------
        dict of str to str
        """
        recipe = self.models[model]
        return {
            name: self.compute_dataset_directory(name)
            for name in (*recipe.mocks, *recipe.ensembles)
        }

    def compute_training_key(self, model: str) -> str:
        """Compute the fingerprint of a model's training, which excludes its calibration.

        Parameters
        ----------
        model : str
            A key of `models`.

        Returns
        -------
        str
        """
        recipe = self.models[model].model_copy(update={"calibration_sets": None})
        return _compute_model_fingerprint(
            "training",
            recipe.kind,
            recipe,
            self.seed,
            self.resources.workers,
            self.get_input_directories(model),
            read_example_values("table1"),
        )

    def compute_model_key(self, model: str) -> str:
        """Compute the fingerprint of a saved, calibrated model.

        Parameters
        ----------
        model : str
            A key of `models`.

        Returns
        -------
        str
        """
        recipe = self.models[model]
        return _compute_model_fingerprint(
            "saving", recipe.kind, self.compute_training_key(model), recipe
        )

    def compute_result_key(self, model: str) -> str:
        """Compute the fingerprint of a model's evaluation.

        Parameters
        ----------
        model : str
            A key of `models`.

        Returns
        -------
        str
        """
        kind = self.models[model].kind
        metrics = MODEL_KINDS[kind].import_module("metrics")
        return _compute_model_fingerprint(
            "evaluation",
            kind,
            self.compute_model_key(model),
            self.report,
            [hash_file(table) for table in self.report.twin_tables],
            metrics.read_reference_inputs() if hasattr(metrics, "read_reference_inputs") else [],
        )

    def compute_report_key(self) -> str:
        """Compute the fingerprint of the report, which shows every dataset and model.

        Returns
        -------
        str
        """
        datasets = [self.compute_dataset_directory(name) for name in self.ensembles | self.mocks]
        results = [(name, self.compute_result_key(name)) for name in self.models]
        return compute_fingerprint("report", self.name, datasets, results)

    def select_model(self, model: str) -> Study:
        """Build the smallest study that produces a model.

        Parameters
        ----------
        model : str
            A key of `models`.

        Returns
        -------
        Study
        """
        recipe = self.models[model]
        mocks = {name: self.mocks[name] for name in recipe.mocks}
        names = (*recipe.ensembles, *(settings.ensemble for settings in mocks.values()))
        ensembles = {name: self.ensembles[name] for name in names}
        fields = {field: getattr(self, field) for field in Study.model_fields}
        return Study(**fields | {"ensembles": ensembles, "mocks": mocks, "models": {model: recipe}})


def _compute_model_fingerprint(stage: str, kind: str, *inputs: object) -> str:
    version = MODEL_KINDS[kind].stage_versions[stage]
    return compute_fingerprint(f"{stage}/{kind}", *inputs, version=version)


def _require_names(config_key: str, names: tuple[str, ...], section: str, defined: dict) -> None:
    for name in names:
        if name not in defined:
            raise ValueError(
                f"{config_key}: {name!r} is not among the {section} ({', '.join(defined)})"
            )
