"""The commands under the default text encoding of Windows."""

import os

import pytest

CP1252 = {
    "PYTHONIOENCODING": "cp1252",
    "PYTHONWARNDEFAULTENCODING": "1",
    "PYTHONWARNINGS": "always::EncodingWarning",
}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--help", "Msun"),
        ("solve FSU2R --mass 1.4 --plot curve.png", "Lambda"),
        ("observations data-2025", "GW170817"),
        ("score third-family nicer", "branch"),
        ("infer nicer --out result", "Lambda"),
    ],
)
def test_commands_print_under_cp1252(command, tmp_path, arguments, expected):
    run = command(*arguments.split(), cwd=tmp_path, env=os.environ | CP1252, encoding="cp1252")
    assert run.returncode == 0, run.stderr
    assert expected in run.stdout and "\\u" not in run.stdout
    warnings = [line for line in run.stderr.splitlines() if "EncodingWarning" in line]
    assert not [line for line in warnings if "site-packages" not in line]
