import json

import numpy as np
import pandas as pd
import pytest

from nsray import InputError
from nsray.cluster.pyfunc import _load_pyfunc
from nsray.models.kinds import MODEL_KINDS
from nsray.models.registry import SHIPPED_DIRECTORY

MODELS = {"flow": "flow-set1-n15", "third_family": "third-family", "sound_speed": "sound-speed"}
MASSES = np.linspace(1.1, 2.0, 15)
STARS = {"M": MASSES, "R": 13 - MASSES / 3, "mass_error": 0.05, "radius_error": 0.1}


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_data_frame_score_matches_command(command, tmp_path, kind):
    name, names = MODELS.get(kind, kind), pd.Index([f"PSR {k}" for k in range(15)], name="name")
    frame = pd.DataFrame(STARS | {"telescope": "mine"}, names)
    frame.to_csv(tmp_path / "stars.csv")
    run = command("score", name, tmp_path / "stars.csv", "--json")
    assert run.returncode == 0, run.stderr
    result = _load_pyfunc(SHIPPED_DIRECTORY / name).predict(frame)
    assert result.pop("notes") == run.stderr.splitlines()
    assert "telescope" in run.stderr
    assert result == json.loads(run.stdout)


@pytest.mark.parametrize("name", ["third-family", "posterior"])
def test_a_data_frame_cannot_name_a_file(tmp_path, name):
    np.savetxt(tmp_path / "samples.txt", np.random.default_rng(0).normal([1.4, 12], 0.1, (999, 2)))
    frame = pd.DataFrame({"samples": [tmp_path / "samples.txt"], "columns": "mass radius"})
    with pytest.raises(InputError, match=r"no file can be opened|headed mass"):
        _load_pyfunc(SHIPPED_DIRECTORY / name).predict(frame)


def test_array_is_rejected():
    with pytest.raises(InputError, match="as a data frame"):
        _load_pyfunc(SHIPPED_DIRECTORY / "third-family").predict(np.ones((5, 4)))
