"""Python, the command, HTTP and MLflow give the same result or error for each stars file."""

import io
import json
import logging

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import nsray
from nsray.cli.commands.score import score as run_score_command
from nsray.cluster.pyfunc import _load_pyfunc
from nsray.models.registry import SHIPPED_DIRECTORY
from nsray.models.scoring import RecordSource, score_input
from nsray.service.api import create_api
from nsray.service.page.sources import load_shipped_sources

MODEL_NAMES = ("third-family", "sound-speed", "posterior")
RADII = [
    {"name": f"S{index}", "mass": round(1.1 + 0.06 * index, 2), "mass_error": 0.05}
    | {"radius": 12.2, "radius_error": 0.3}
    for index in range(15)
]
EXTRA_ROWS = {
    "two-sided errors": {"mass": 1.4, "mass_error": 0.1, "radius": 12.0}
    | {"radius_error_low": 0.3, "radius_error_high": 0.5},
    "radio mass": {"mass": 2.01, "mass_error": 0.04},
    "merger": {"chirp_mass": 1.19, "lambda_tilde": 400.0, "lambda_tilde_error": 150.0},
    "tidal deformability": {"mass": 1.4, "tidal_deformability": 400.0}
    | {"tidal_deformability_error": 100.0},
    "moment of inertia": {"mass": 1.338, "moment_of_inertia": 1.4, "moment_of_inertia_error": 0.1},
    "large error": {"mass": 1.4, "mass_error": 0.1, "radius": 12.0, "radius_error": 4.0},
}
# For each of MODEL_NAMES, what happens to the extra row
OUTCOMES = {
    "radii": ("used", "used", "used"),
    "semicolons": ("used", "used", "used"),
    "tabs": ("used", "used", "used"),
    "two-sided errors": ("averaged", "averaged", "used"),
    "radio mass": ("omitted", "omitted", "used"),
    "merger": ("used", "omitted", "used"),
    "tidal deformability": ("used", "omitted", "rejected"),
    "moment of inertia": ("omitted", "omitted", "rejected"),
    "large error": ("rejected", "rejected", "rejected"),
}
SEPARATORS = {"semicolons": ";", "tabs": "\t"}


@pytest.fixture(scope="module")
def models():
    return {name: nsray.load_model(name) for name in MODEL_NAMES}


@pytest.fixture(scope="module")
def post_score(models):
    client = TestClient(create_api(models, None, None), "http://localhost")

    def post(model_name, **body):
        content_type = "text/csv" if "content" in body else "application/json"
        route = f"/v1/models/{model_name}/score"
        return client.post(route, headers={"Content-Type": content_type}, **body)

    return post


@pytest.mark.parametrize("model_name", MODEL_NAMES)
@pytest.mark.parametrize("file_kind", OUTCOMES)
def test_all_interfaces_agree(models, post_score, tmp_path, capsys, caplog, file_kind, model_name):
    rows = [*RADII, {"name": "extra"} | EXTRA_ROWS[file_kind]] if file_kind in EXTRA_ROWS else RADII
    separator, path = SEPARATORS.get(file_kind, ","), tmp_path / "stars.csv"
    pd.DataFrame(rows).to_csv(path, sep=separator, index=False)
    outcome = OUTCOMES[file_kind][MODEL_NAMES.index(model_name)]
    caplog.set_level(logging.INFO, "nsray")
    responses = [
        post_score(model_name, content=path.read_bytes()),
        post_score(model_name, json={"stars": rows}),
    ]
    calls = {
        "python": lambda: score_input(models[model_name], path),
        "command": lambda: run_score_command(model_name, [str(path)], json=True),
        "mlflow": lambda: _load_pyfunc(SHIPPED_DIRECTORY / model_name).predict(
            pd.read_csv(path, sep=separator)
        ),
    }

    if outcome == "rejected":
        assert [response.status_code for response in responses] == [422, 422]
        messages = {response.json()["detail"] for response in responses}
        for call in calls.values():
            with pytest.raises(nsray.InputError, match="extra") as raised:
                call()
            messages.add(str(raised.value))
        assert len(messages) == 1
        return

    result, model_input = calls["python"]()
    expected = result.as_json()
    calls["command"]()
    assert json.loads(capsys.readouterr().out) == expected
    assert [record.message for record in caplog.records if record.name.startswith("nsray")] == (
        model_input.notes
    )
    assert calls["mlflow"]() == expected | {"notes": model_input.notes}
    text_result, json_result = (response.json() for response in responses)
    assert text_result.get("notes", []) == model_input.warnings
    for http_result in (text_result, json_result):
        notes = " ".join(http_result.pop("notes", []))
        assert http_result == expected
        assert ("extra" in notes) == (outcome != "used")
        assert ("left out" in notes) == (outcome == "omitted")
    radii_result = models[model_name].score(nsray.Stars.from_rows(RADII)).as_json()
    if file_kind in EXTRA_ROWS:
        assert (expected == radii_result) == (outcome == "omitted")


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_served_model_rejects_row_that_names_samples(post_score, tmp_path, model_name):
    samples = np.random.default_rng(0).normal([1.4, 12], 0.1, (999, 2))
    np.savetxt(path := tmp_path / "samples.txt", samples, header="mass radius")
    rows = [*RADII, {"name": "extra", "samples": str(path)}]
    text = pd.DataFrame(rows).to_csv(index=False)
    response = post_score(model_name, content=text)
    assert response.status_code == 422
    assert response.json()["detail"] == "line 17: no file can be opened here"
    assert post_score(model_name, json={"stars": rows}).status_code == 422
    with pytest.raises(nsray.InputError, match="line 17: no file can be opened here"):
        _load_pyfunc(SHIPPED_DIRECTORY / model_name).predict(pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize("model_name", ["third-family", "posterior"])
def test_page_sources_give_result_of_file(models, model_name):
    model, sources = models[model_name], load_shipped_sources().values()
    expected = score_input(model, "data-2025")
    for source in (
        RecordSource([source.record for source in sources]),
        [source.observation for source in sources],
    ):
        result, model_input = score_input(model, source)
        assert model_input.warnings == expected.input.warnings
        assert result.format_table() == expected.result.format_table()


def test_http_and_file_reader_reject_invalid_utf8(models, post_score, tmp_path):
    rows = [RADII[0] | {"name": "Müller"}, *RADII[1:]]
    pd.DataFrame(rows).to_csv(path := tmp_path / "stars.csv", index=False, encoding="latin-1")
    with pytest.raises(nsray.InputError, match="not UTF-8"):
        score_input(models["third-family"], path)
    response = post_score("third-family", content=path.read_bytes())
    assert response.status_code == 422 and "not UTF-8" in response.json()["detail"]
