"""A rerun keeps what it supersedes, until `nsray prune`. Stored models stand in for training."""

import json
import shutil
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import httpx
import pytest

import nsray
from benchmarks.serve import find_free_port
from nsray.cluster.config import Study
from nsray.cluster.stages.training import Training
from nsray.cluster.tracking import (
    Tracker,
    build_default_tracking_uri,
    load_registered_model,
    open_mlflow_client,
)
from nsray.config import read_settings
from nsray.io.stored import datasets, storage
from nsray.io.stored.datasets import Dataset
from nsray.io.stored.output_directory import OutputDirectory
from nsray.io.stored.output_record import RECORD_FILE
from nsray.io.stored.pruning import prune_directory
from nsray.models.serialization import read_card, read_model_files

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIRST, SECOND = FIXTURES / "format-1/models/flow", FIXTURES / "format-2/models/detector"
FROZEN_STUDY = FIXTURES / "format-1/study"  # Without its large files: MLflow, results, the page


def rerun_study(output_directory, source, name="flow"):
    """Make the model in `source` the current one, and return whether it had to be trained."""
    key = read_card(source).fingerprint
    study = read_settings(FROZEN_STUDY / "study.yaml", Study)
    training = replace(
        Training.from_study(study, "flow", str(output_directory)), name=name, key=key
    )
    work = {f"models/{name}": None, f"datasets/sets-{key}": datasets.DATASET_FILES}
    with OutputDirectory(output_directory, [f"models/{name}/card.json"], work, "run") as output:
        storage.write_json(f"{output_directory}/datasets/sets-{key}/manifest.json", key)
        if is_trained := not training.reuse_model(output):
            training.publish(output, str(source))
        output.mark_superseded()
    return is_trained


def read_files(directory):
    names = set(storage.list_file_sizes(directory)) - {".nsray.lock"}
    return {name: storage.read_bytes(f"{directory}/{name}") for name in names}


def list_models(directory):
    """The files of each model that loads."""
    cards = [name for name in storage.list_file_sizes(directory) if name.endswith("card.json")]
    models = []
    for card in cards:
        try:
            models.append(read_model_files(f"{directory}/{card.removesuffix('/card.json')}"))
        except nsray.InputError:
            assert card.startswith("superseded/"), "only an unfinished copy may fail to load"
    return models


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def output_directory(request, tmp_path, monkeypatch, run_server, wait_until, is_server_up):
    if request.param == "local":
        yield str(tmp_path)
        return
    port = find_free_port()
    endpoint = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    with run_server(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port):
        wait_until(lambda: is_server_up(endpoint))
        httpx.put(f"{endpoint}/bucket-{port}", trust_env=False).raise_for_status()
        yield f"s3://bucket-{port}/study"


def test_superseded_model_is_kept_reused_and_pruned(output_directory, caplog):
    assert [rerun_study(output_directory, source) for source in (FIRST, SECOND)] == [True, True]
    _, dataset, archive, advice = (line.strip() for line in caplog.messages[-1].splitlines())
    assert advice == f"To delete them, run: nsray prune {output_directory}"
    assert nsray.load_model(archive).card == read_card(FIRST)
    assert storage.read_json(f"{dataset}/manifest.json") == read_card(FIRST).fingerprint
    assert read_files(f"{output_directory}/models/flow") == read_model_files(SECOND)

    assert [rerun_study(output_directory, source) for source in (FIRST, SECOND, FIRST)] == [0] * 3
    assert len(storage.list_directory(f"{output_directory}/superseded")) == 2
    before = read_files(output_directory)
    preview = prune_directory(output_directory, dry_run=True)
    assert read_files(output_directory) == before
    assert prune_directory(output_directory) == preview
    current = "models/flow/", f"datasets/sets-{read_card(FIRST).fingerprint}/", RECORD_FILE
    assert set(read_files(output_directory)) == {n for n in before if n.startswith(current)}
    assert read_model_files(f"{output_directory}/models/flow") == read_model_files(FIRST)
    assert prune_directory(output_directory) == []


def test_renamed_model_stays_until_it_is_pruned(tmp_path):
    rerun_study(tmp_path, FIRST, "old")
    (tmp_path / "models/old/notes.txt").write_text("mine")
    rerun_study(tmp_path, FIRST, "new")
    assert read_model_files(tmp_path / "models/old") == read_model_files(FIRST)
    assert [(p.path, p.retained_file_count) for p in prune_directory(tmp_path)] == [
        ("models/old", 1)
    ]
    assert read_files(tmp_path / "models/old") == {"notes.txt": b"mine"}
    assert read_model_files(tmp_path / "models/new") == read_model_files(FIRST)


def interrupt_storage(patch, operation_count):
    """Raise `KeyboardInterrupt` in place of each write or deletion after `operation_count`."""
    counter = count()

    def wrap(operation):
        def run_or_interrupt(*arguments):
            if next(counter) >= operation_count:
                raise KeyboardInterrupt
            operation(*arguments)

        return run_or_interrupt

    for name in ("write_bytes", "delete"):
        patch.setattr(storage, name, wrap(getattr(storage, name)))


def test_interruption_at_any_write_loses_no_model(tmp_path):
    for operation_count in count():
        directory = tmp_path / str(operation_count)
        rerun_study(directory, FIRST)
        try:
            with pytest.MonkeyPatch.context() as patch:
                interrupt_storage(patch, operation_count)
                rerun_study(directory, SECOND)
            break
        except KeyboardInterrupt:
            assert read_model_files(FIRST) in list_models(directory)
        rerun_study(directory, SECOND)
        assert read_model_files(directory / "models/flow") == read_model_files(SECOND)
        assert not rerun_study(directory, FIRST)
    assert operation_count > 15


def test_interrupted_prune_can_be_repeated(tmp_path):
    for operation_count in count():
        directory = tmp_path / str(operation_count)
        for source in (FIRST, SECOND):
            rerun_study(directory, source)
        try:
            with pytest.MonkeyPatch.context() as patch:
                interrupt_storage(patch, operation_count)
                prune_directory(directory)
            break
        except KeyboardInterrupt:
            prune_directory(directory)
        assert list_models(directory) == [read_model_files(SECOND)]
        assert not storage.list_file_sizes(directory / "superseded")
    assert operation_count > 5


def test_prune_command_reports_and_refuses(tmp_path, command):
    for source in (FIRST, SECOND):
        rerun_study(tmp_path, source)
    with OutputDirectory(tmp_path, []):
        assert "Another run is using" in command("prune", tmp_path).stderr
    assert f"it has no {RECORD_FILE}" in command("prune", tmp_path / "missing").stderr
    assert not (tmp_path / "missing").exists()
    assert "Would delete" in command("prune", tmp_path, "--dry-run").stdout
    paths = json.loads(command("prune", tmp_path, "--json").stdout)["paths"]
    assert paths[1]["byte_count"] == sum(map(len, read_model_files(FIRST).values()))
    assert list_models(tmp_path) == [read_model_files(SECOND)]


def test_format_1_study_opens_and_its_model_can_be_superseded(tmp_path):
    shutil.copytree(FROZEN_STUDY, tmp_path, dirs_exist_ok=True)
    mocks = Dataset(next(tmp_path.glob("datasets/sets-*")))
    assert (len(mocks.read("sets")["eos"]), len(mocks.ensemble.read_branches())) == (800, 40)
    assert prune_directory(tmp_path) == []
    rerun_study(tmp_path, SECOND, "renamed")
    assert storage.read_json(tmp_path / RECORD_FILE)["format_version"] == 2
    contents = read_files(tmp_path)
    assert [n for n, old in read_files(FROZEN_STUDY).items() if contents[n] != old] == [RECORD_FILE]
    superseded = {entry.path.partition("-")[0] for entry in prune_directory(tmp_path)}
    assert superseded == {"datasets/curves", "datasets/sets", "checkpoints/flow", "models/flow"}
    assert not storage.list_file_sizes(tmp_path / "checkpoints")


@pytest.mark.slow
def test_rerun_of_a_format_1_study_loses_nothing(tmp_path, command, monkeypatch):
    shutil.copytree(FROZEN_STUDY, tmp_path, dirs_exist_ok=True)
    earlier_card = read_card(tmp_path / "models/flow")
    with open_mlflow_client(store := build_default_tracking_uri(str(tmp_path))) as client:
        tracker = Tracker(client, "frozen", str(tmp_path))
        run = tracker.open("flow", f"flow-{earlier_card.fingerprint}", earlier_card.config)
        tracker.register(run, "flow", str(tmp_path / "models/flow"))
    result = command("run", tmp_path / "study.yaml", "--out", tmp_path)
    assert result.returncode == 0, result.stderr

    contents = set(read_files(tmp_path).values())
    missing = [
        name for name, content in read_files(FROZEN_STUDY).items() if content not in contents
    ]
    assert set(missing) == {RECORD_FILE, ".nsray.run.json"}
    (archive,) = tmp_path.glob("superseded/flow-*")
    assert str(archive) in result.stderr
    assert nsray.load_model(archive).card == earlier_card
    assert command("prune", tmp_path).returncode == 0
    assert len(list(tmp_path.glob("datasets/*"))) == 2
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    assert load_registered_model("models:/flow/1").card == earlier_card
    assert load_registered_model("models:/flow@current").card == read_card(tmp_path / "models/flow")
