"""The training stage: Ray Train runs each model's loop, and resumes it from its checkpoints."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import train
from ray.train.backend import BackendConfig

from nsray.cluster.capacity import WorkerResources
from nsray.cluster.config import Study
from nsray.cluster.ray_internals import create_trainer
from nsray.errors import InputError
from nsray.io.stored import storage
from nsray.io.stored.datasets import Dataset
from nsray.io.stored.output_directory import OutputDirectory
from nsray.models.kinds import MODEL_KINDS
from nsray.models.serialization import read_card, read_model, read_model_files
from nsray.models.training.session import History, Session

MAX_RESTARTS = 3
# The patterns of what nsray and Ray Train leave in a checkpoint directory
CHECKPOINT_FILES = (
    "history.json",
    "checkpoint_????-??-??_??-??-??.*/state.npz",
    "checkpoint_manager_snapshot.json",
    ".validate_storage_marker",
    "model/card.json",
    "model/graph-*.onnx",
    "model/calibration-*.npz",
)


@dataclass(frozen=True)
class Training:
    """The training of one model of a study.

    Attributes
    ----------
    study : Study
        Reduced to this model and its datasets.
    name : str
        The model's name.
    output_directory : str
    inputs : dict of str to str
        The location of each dataset.
    run_name : str
        The name of the Ray Train run and of its checkpoint directory.
    key : str
        The fingerprint of the saved model.
    """

    study: Study
    name: str
    output_directory: str
    inputs: dict[str, str]
    run_name: str
    key: str

    @classmethod
    def from_study(cls, study: Study, name: str, output_directory: str) -> Training:
        """Create the training of one model.

        Parameters
        ----------
        study : Study
        name : str
            A key of ``study.models``.
        output_directory : str
            An absolute path or a URI.

        Returns
        -------
        Training
        """
        # Ray Train resumes any run of the same name, so the name includes the fingerprint.
        run_name = f"{name}-{study.compute_training_key(name)}"
        inputs = {
            data: f"{output_directory}/datasets/{directory_name}"
            for data, directory_name in study.get_input_directories(name).items()
        }
        return cls(
            study.select_model(name),
            name,
            output_directory,
            inputs,
            run_name,
            study.compute_model_key(name),
        )

    @property
    def framework(self) -> str:
        """The name of the model's framework: "torch" or "tensorflow"."""
        return self.study.models[self.name].framework

    @property
    def model_directory(self) -> str:
        """The directory of the published model."""
        return f"{self.output_directory}/models/{self.name}"

    @property
    def staging_directory(self) -> str:
        """The directory in which a worker saves the model, since only the driver may publish."""
        return f"{self.output_directory}/checkpoints/{self.run_name}/model"

    @property
    def history_file(self) -> str:
        """The JSON file of the losses of each completed epoch."""
        return f"{self.output_directory}/checkpoints/{self.run_name}/history.json"

    @property
    def config(self) -> dict[str, Any]:
        """The settings that produce this model, as a config for `nsray run`."""
        return self.study.model_dump(mode="json", exclude={"report", "tracking"})

    def open_datasets(self) -> dict[str, Dataset]:
        """Open the model's datasets, and return them by name."""
        return {name: Dataset(location) for name, location in self.inputs.items()}

    def reuse_model(self, output: OutputDirectory) -> bool:
        """Make an earlier model with this fingerprint the current one, if there is any.

        Parameters
        ----------
        output : OutputDirectory
            The study's output directory, whose superseded models are searched too.

        Returns
        -------
        bool
            False if the model has to be trained.
        """
        if self._matches_model(self.model_directory):
            return True
        source = next(filter(self._matches_model, output.list_archives(self.name)), None)
        if source:
            self.publish(output, source)
        return source is not None

    def publish(self, output: OutputDirectory, source: str | None = None) -> None:
        """Copy a saved model to `models/NAME`, and archive the model that was there.

        Parameters
        ----------
        output : OutputDirectory
            The study's output directory.
        source : str, optional
            The saved model's directory; by default, where the worker saved it.
        """
        output.replace_directory(
            f"models/{self.name}", read_model_files(source or self.staging_directory)
        )

    def _matches_model(self, directory: str) -> bool:
        try:
            # The card first, since loading the graph of every archive would be slow.
            return read_card(directory).fingerprint == self.key and bool(read_model(directory))
        except InputError:
            return False

    def run(self, worker: WorkerResources) -> None:
        """Train and save the model, resuming from its latest checkpoint.

        Parameters
        ----------
        worker : dict of str to float
            The Ray resources of each worker.
        """
        scaling = train.ScalingConfig(
            num_workers=self.study.resources.workers,
            use_gpu="GPU" in worker,
            resources_per_worker=worker,
        )
        config = train.RunConfig(
            name=self.run_name,
            storage_path=storage.resolve(f"{self.output_directory}/checkpoints")[1],
            storage_filesystem=storage.resolve(self.output_directory)[0],
            failure_config=train.FailureConfig(max_failures=MAX_RESTARTS),
            checkpoint_config=train.CheckpointConfig(num_to_keep=2),
        )
        create_trainer(
            self._run_worker,
            scaling_config=scaling,
            backend_config=self._build_backend_config(),
            run_config=config,
        ).fit()

    def _build_backend_config(self) -> BackendConfig:
        if self.study.resources.workers == 1:
            return BackendConfig()  # One worker needs no rendezvous, so it opens no port.
        if self.framework == "torch":
            from ray.train.torch import TorchConfig

            return TorchConfig()
        from ray.train.tensorflow import TensorflowConfig

        return TensorflowConfig()

    def _run_worker(self) -> None:
        context, recipe = train.get_context(), self.study.models[self.name]
        session = Session(
            seed=self.study.seed,
            rank=context.get_world_rank(),
            workers=context.get_world_size(),
            threads=self.study.resources.cpus_per_worker,
            gpu=bool(ray.get_gpu_ids()),
            cuda_graphs=self.study.resources.cuda_graphs,
            report=self._report_epoch,
        )
        if checkpoint := train.get_checkpoint():
            with checkpoint.as_directory() as directory:
                session.checkpoint = Path(directory, "state.npz").read_bytes()
        datasets = self.open_datasets()
        trainer = MODEL_KINDS[recipe.kind].import_module("training")
        network = trainer.train_network(recipe, datasets, session)
        if session.rank == 0:
            card = {
                "name": self.name,
                "kind": recipe.kind,
                "fingerprint": self.key,
                "config": self.config,
                "history": session.history,
            }
            trainer.save_model(
                network, recipe, datasets, self.staging_directory, card, self.study.seed
            )

    def _report_epoch(self, history: History, state: bytes) -> None:
        if train.get_context().get_world_rank() > 0:
            return train.report(history[-1])
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "state.npz").write_bytes(state)
            train.report(history[-1], train.Checkpoint.from_directory(directory))
        return storage.write_json(self.history_file, history)
