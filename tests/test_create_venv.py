"""The search for an interpreter, on a PATH that holds only what each test puts there."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts/create_venv.sh"


@pytest.fixture
def create_venv(tmp_path):
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    (tmp_path / "cat").symlink_to(shutil.which("cat"))
    # A pyenv shim without its interpreter, and a default Python of another version
    for name, body in {"python3.14": "exit 127", "python3": "echo 3.15"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
        (tmp_path / name).chmod(0o755)
    options = {"cwd": tmp_path, "env": {"PATH": str(tmp_path)}, "encoding": "utf-8"}
    return lambda: subprocess.run([SCRIPT], capture_output=True, **options)


def test_a_missing_interpreter_gives_install_instructions(create_venv, tmp_path):
    run = create_venv()
    assert run.returncode == 1
    assert run.stderr.startswith("nsray needs Python 3.14") and "pyenv install 3.14" in run.stderr
    assert not (tmp_path / ".venv").exists()


def test_only_an_outdated_environment_is_replaced(create_venv, tmp_path):
    (tmp_path / "python").symlink_to(Path(sys.executable).resolve())
    (marker := tmp_path / ".venv/marker").parent.mkdir()
    marker.touch()
    (tmp_path / ".venv/pyvenv.cfg").touch()
    assert create_venv().returncode == 0
    assert (tmp_path / ".venv/bin/pip").exists() and not marker.exists()
    marker.touch()
    assert create_venv().returncode == 0 and marker.exists()
