import json
import shutil
from pathlib import Path

import pytest

from nsray import InputError
from nsray.errors import FileFormatError, OutputConflictError
from nsray.io.stored import storage
from nsray.io.stored.datasets import DATASET_FILES
from nsray.io.stored.output_directory import OutputDirectory
from nsray.io.stored.output_record import RECORD_FILE
from nsray.io.stored.pruning import prune_directory

FROZEN = Path(__file__).parents[1] / "fixtures/format-1"


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def list_contents(directory):
    files = (
        p
        for p in directory.rglob("*")
        if p.is_file() and p.name not in (RECORD_FILE, ".nsray.lock")
    )
    return {str(path.relative_to(directory)): path.read_text("latin-1") for path in files}


def simulate(directory, key, job="run"):
    path = f"datasets/a-{key}"
    with OutputDirectory(directory, [], {path: DATASET_FILES}, job) as output:
        write_files(directory / path, {"manifest.json": "{}", "curves/part-00000.parquet": key})
        output.mark_superseded()


@pytest.mark.parametrize(
    "mine", ["best.yaml", "report/index.html", "report", "best.yaml/notes", "mlflow.db"]
)
def test_conflicting_file_is_rejected_before_recording(tmp_path, mine):
    write_files(tmp_path, {mine: "mine"})
    directory = OutputDirectory(
        tmp_path, ["best.yaml", "report/index.html"], {"mlflow.db": ()}, "", "a"
    )
    with (
        pytest.raises(OutputConflictError, match="is in the way: nsray did not write it"),
        directory,
    ):
        pass
    assert list_contents(tmp_path) == {mine: "mine"}
    assert not (tmp_path / RECORD_FILE).exists()


def test_a_result_is_replaced_until_the_user_edits_it(tmp_path, caplog):
    for text in ("first", "second"):
        with (
            OutputDirectory(tmp_path, ["best.yaml"]) as directory,
            directory.stage_files() as draft,
        ):
            write_files(Path(draft), {"best.yaml": text})
    assert list_contents(tmp_path) == {"best.yaml": "second"}
    assert caplog.messages == [f"Replaced {tmp_path}/best.yaml"]
    write_files(tmp_path, {"best.yaml": "edited"})
    with (
        pytest.raises(OutputConflictError, match="changed since"),
        OutputDirectory(tmp_path, ["best.yaml"]),
    ):
        pass


def test_a_file_that_appears_during_the_work_is_not_overwritten(tmp_path):
    with OutputDirectory(tmp_path, ["best.yaml"]) as directory:
        write_files(tmp_path, {"best.yaml": "mine"})
        with pytest.raises(OutputConflictError, match="in the way"):
            directory.write("best.yaml", b"theirs")
    assert list_contents(tmp_path) == {"best.yaml": "mine"}


def test_prune_deletes_only_recorded_files(tmp_path):
    mine = {"datasets/a-202601041230/manifest.json": "{}", "datasets/a-2/curves/notes.txt": "mine"}
    for key in "123":
        simulate(tmp_path, key)
    write_files(tmp_path, mine)
    assert len(list_contents(tmp_path)) == 8
    assert prune_directory(tmp_path) == [("datasets/a-1", 3, 0), ("datasets/a-2", 3, 1)]
    assert {k: v for k, v in list_contents(tmp_path).items() if "a-3" not in k} == mine
    assert not (tmp_path / "datasets/a-1").exists()
    simulate(tmp_path, "2")


def test_prune_keeps_a_dataset_until_no_job_uses_it(tmp_path):
    for key, job in (("1", "tune"), ("1", "run"), ("2", "run")):
        simulate(tmp_path, key, job)
    assert prune_directory(tmp_path) == []
    simulate(tmp_path, "2", "tune")
    assert [entry.path for entry in prune_directory(tmp_path)] == ["datasets/a-1"]


def test_unfinished_job_supersedes_nothing(tmp_path):
    simulate(tmp_path, "1")
    with OutputDirectory(tmp_path, [], {"results/a-2.json": ()}, "run"):
        write_files(tmp_path, {"results/a-2.json": "{}"})
    assert prune_directory(tmp_path) == []
    simulate(tmp_path, "1")
    assert prune_directory(tmp_path) == [("results/a-2.json", 2, 0)]
    assert not (tmp_path / "results/a-2.json").exists()


def test_prune_keeps_the_mlflow_store_of_an_earlier_run(tmp_path):
    with OutputDirectory(tmp_path, [], {"mlflow.db": ()}, "run"):
        write_files(tmp_path, {"mlflow.db": "runs"})
    simulate(tmp_path, "1")
    assert prune_directory(tmp_path) == []


def test_changed_results_are_archived_and_edited_archives_survive_pruning(tmp_path):
    for text in ("first", "first", "second"):
        with (
            OutputDirectory(tmp_path, ["best.yaml"]) as directory,
            directory.stage_files("sweep") as draft,
        ):
            write_files(Path(draft), {"best.yaml": text, "report/sweep.html": "page"})
    (archive,) = tmp_path.glob("superseded/sweep-*")
    assert list_contents(archive) == {"best.yaml": "first", "sweep.html": "page"}
    write_files(archive, {"best.yaml": "edited"})
    prune_directory(tmp_path)
    assert list_contents(archive) == {"best.yaml": "edited"}


def test_another_study_and_a_second_run_are_refused(tmp_path):
    with (
        OutputDirectory(tmp_path, [], study="first"),
        pytest.raises(OutputConflictError, match="Another run"),
        OutputDirectory(tmp_path, []),
    ):
        pass
    second = OutputDirectory(tmp_path, [], study="second")
    with pytest.raises(OutputConflictError, match="holds the study 'first', not 'second'"), second:
        pass


@pytest.mark.parametrize("out", ["file/out", "/proc/out"])
def test_unwritable_directory_fails_on_entry(tmp_path, out):
    write_files(tmp_path, {"file": ""})
    with pytest.raises(InputError, match="Cannot write"), OutputDirectory(tmp_path / out, []):
        pass


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 3}, "Upgrade"), ({"files": {"../x": []}}, "damaged"), ({}, "damaged")],
)
def test_a_record_that_is_newer_or_damaged_is_refused(tmp_path, change, message):
    record = {"format_version": 1, "study": None, "work": {}} | change
    write_files(tmp_path, {RECORD_FILE: json.dumps(record)})
    with pytest.raises(FileFormatError, match=message), OutputDirectory(tmp_path, []):
        pass


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        *((f"first-release/{job}", ".") for job in ("infer", "calibration", "sweep")),
        ("datasets/ensemble", "datasets/ensemble-0123456789ab"),
    ],
)
def test_first_release_directory_is_refused_untouched(tmp_path, source, destination):
    shutil.copytree(FROZEN / source, tmp_path / destination, dirs_exist_ok=True)
    before = storage.list_file_sizes(tmp_path)
    with pytest.raises(OutputConflictError, match=r"nsray 0\.1\.0"), OutputDirectory(tmp_path, []):
        pass
    assert storage.list_file_sizes(tmp_path) == before


@pytest.mark.parametrize("arguments", ["run quick --out", "tune flow_search --out", "prune"])
def test_commands_write_no_log_in_legacy_directory(tmp_path, command, arguments):
    write_files(tmp_path, {".lock": "", "mlflow.db": "runs"})
    run = command(*arguments.split(), tmp_path)
    (message,) = run.stderr.splitlines()
    assert (run.returncode, "nsray 0.1.0" in message) == (2, True)
    assert storage.list_file_sizes(tmp_path) == {".lock": 0, "mlflow.db": 4}


def test_tilde_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    storage.write_json("~/one.json", 1)
    assert list_contents(tmp_path) == {"one.json": "1\n"} and storage.read_json("~/one.json") == 1
