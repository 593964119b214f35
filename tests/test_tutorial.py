"""The tutorial, as a reader would type it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"


@pytest.mark.slow
def test_the_tutorial_does_all_its_jobs(tmp_path):
    lines = ["set -e", 'nsray() { "$PYTHON" -m nsray "$@"; }']
    for language, block in re.findall(r"^```(bash|py)\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        lines.append(block if language == "bash" else f"\"$PYTHON\" - <<'END'\n{block}END")
    run = subprocess.run(
        ["bash", "-c", "\n".join(lines)],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert "Before and after new.csv" in run.stdout and "in tension" not in run.stdout
    assert re.search(r"NL3 +14\.\d\d +2\.77 +\S+e-\d\d", run.stdout)
    assert "On 2 of the repeats, which infer answered too" in run.stdout
    assert len(list(tmp_path.glob("draws/*.dat"))) == 100
    made = "result/figures/last_input.pdf", "bounds/median/eos.thermo", "again/report.html"
    assert all((tmp_path / name).exists() for name in (*made, "models.pdf"))
