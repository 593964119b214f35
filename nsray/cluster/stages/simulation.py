"""The simulation stage: one task for each missing shard."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from nsray.cluster.config import Study
from nsray.errors import InputError
from nsray.forecasting.trials import ProgressCallback
from nsray.io.curve_files import read_curve_table
from nsray.io.fixed_priors import FixedPrior, is_fixed_set
from nsray.io.stored import datasets
from nsray.io.stored.datasets import Dataset, Shard
from nsray.simulation import ensembles, mock_sets

ShardFactory = Callable[[np.random.Generator], Shard]
JobRunner = Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]  # Jobs' results, in any order


def _build_shard(
    factory: ShardFactory, location: str, index: int, seed: list[int]
) -> tuple[int, dict[str, Any]]:
    shard = factory(np.random.default_rng([*seed, index]))
    return index, datasets.write_shard(location, index, shard)


def simulate(
    study: Study, output_directory: str, run_jobs: JobRunner, progress: ProgressCallback
) -> dict[str, Dataset]:
    """Generate the missing shards of each dataset of a study.

    Parameters
    ----------
    study : Study
    output_directory : str
    run_jobs : callable
        Runs functions without parameters, and yields their results in any order.
    progress : callable
        Called with a label, the completed count and the total.

    Returns
    -------
    dict of str to Dataset

    Raises
    ------
    InputError
        If a split is empty.
    """
    datasets_by_name: dict[str, Dataset] = {}
    for name, settings in (study.ensembles | study.mocks).items():
        header = {"name": name, "config": settings.model_dump(mode="json"), "seed": study.seed}
        factories: list[ShardFactory]
        if isinstance(settings, mock_sets.MockSettings):
            source = datasets_by_name[settings.ensemble]
            header["ensemble"] = study.compute_dataset_directory(settings.ensemble)
            factories = [
                partial(mock_sets.make_shard, settings, part) for part in source.split_shards()
            ]
        elif settings.file:
            file, size = settings.file, settings.shard_size
            is_directory = is_fixed_set(file)
            sequences = (
                FixedPrior(source=file).list_stable_sequences()
                if is_directory
                else read_curve_table(file)
            )
            factories = [
                partial(ensembles.import_shard, settings, sequences[start : start + size], index)
                for index, start in enumerate(range(0, len(sequences), size))
            ]
        else:
            shard_count = math.ceil((settings.count or 0) / settings.shard_size)
            factories = [
                partial(ensembles.draw_shard, settings, index) for index in range(shard_count)
            ]
        location = f"{output_directory}/datasets/{study.compute_dataset_directory(name)}"
        report_progress = partial(progress, f"simulate {name}")
        _write_missing_shards(
            location, header, factories, study.derive_seed(name), run_jobs, report_progress
        )
        datasets_by_name[name] = dataset = Dataset(location)
        table = "sets" if name in study.mocks else "parameters"
        if empty_splits := [
            split for split in datasets.SPLITS if not dataset.count_rows(table, split)
        ]:
            raise InputError(
                f"The {empty_splits[0]} split of {name} is empty: too few curves pass the cuts."
            )
    return datasets_by_name


def _write_missing_shards(
    location: str,
    header: dict[str, Any],
    factories: Sequence[ShardFactory],
    seed: list[int],
    run_jobs: JobRunner,
    progress: Callable[[int, int], None],
) -> None:
    shards = datasets.find_intact_shards(location, len(factories))
    missing = [index for index, shard in enumerate(shards) if not shard]
    completed_count, last_write_time = len(shards) - len(missing), time.monotonic()
    progress(completed_count, len(shards))
    for index, entry in run_jobs(
        partial(_build_shard, factories[k], location, k, seed) for k in missing
    ):
        shards[index] = entry
        completed_count += 1
        if (
            completed_count == len(shards)
            or time.monotonic() > last_write_time + 1 + len(shards) / 1000
        ):
            datasets.write_manifest(location, header, shards)
            last_write_time = time.monotonic()
        progress(completed_count, len(shards))
