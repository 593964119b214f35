"""Compare a stage's output with recorded values: the same fingerprint must give the same output."""

import json
import os
from pathlib import Path

import pytest

RECORDED = Path(__file__).with_name("recorded_outputs.json")
RECORD_COMMAND = 'NSRAY_RECORD_STAGES=1 pytest tests/stages -m ""'


@pytest.fixture(scope="session")
def check_output():
    def check(case, stage, fingerprint, values, **tolerance):
        cases = json.loads(RECORDED.read_text())
        recorded = cases.get(case, {})
        if recorded.get("fingerprint") == fingerprint:
            assert values == pytest.approx(recorded["values"], **tolerance), (
                f"The output of {case} changed under the same fingerprint, so users would reuse "
                f"stale results. Increment the version of {stage!r} in STAGE_VERSIONS or "
                f"MODEL_KINDS, or that of the earlier stage that changed, then run: "
                f"{RECORD_COMMAND}"
            )
        elif os.environ.get("NSRAY_RECORD_STAGES"):
            rounded = {name: float(f"{value:.8g}") for name, value in values.items()}
            cases[case] = {"fingerprint": fingerprint, "values": rounded}
            RECORDED.write_text(json.dumps(cases, indent=1, sort_keys=True) + "\n")
        else:
            pytest.fail(
                f"The fingerprint of {case} changed, so users will recompute it. If a version, "
                f"a default or an input was meant to change, run: {RECORD_COMMAND}"
            )

    return check
