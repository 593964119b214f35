"""nsray outside its checkout. `.ci/run` makes the installs, and names their folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import nsray
from benchmarks.serve import find_free_port
from nsray.service.examples import STARS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installs():
    if "NSRAY_INSTALLS" not in os.environ:
        pytest.skip("NSRAY_INSTALLS is not set")
    return Path(os.environ["NSRAY_INSTALLS"])


@pytest.fixture(scope="module", params=["wheel", "git"])
def light(request, installs, tmp_path_factory):
    """Runs the light install's command, with that install read-only."""
    directory, home = installs / request.param, tmp_path_factory.mktemp("home")

    def run(*arguments):
        line = [directory / "bin/nsray", *arguments]
        return subprocess.run(
            line, cwd=home, env={"HOME": str(home)}, capture_output=True, text=True
        )

    if os.geteuid() == 0:  # Permissions do not stop root.
        lock, unlock = ["mount", "--bind", "-o", "ro", directory, directory], ["umount", directory]
    else:
        lock, unlock = (["chmod", "-R", mode, directory] for mode in ("u-w", "u+w"))
    if subprocess.run(lock).returncode:
        pytest.skip("a folder cannot be made read-only here")
    yield run
    subprocess.run(unlock, check=True)


def test_the_wheel_is_small(installs):
    (wheel,) = installs.glob("*.whl")
    assert wheel.stat().st_size < 10_000_000


def test_light_install_matches_checkout(light):
    def run_json_command(*arguments):
        run = light(*arguments, "--json")
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    heaviest = nsray.solve(nsray.read_eos("FSU2R")).max_mass
    assert run_json_command("solve", "FSU2R")["max_mass"] == pytest.approx(heaviest, rel=1e-9)
    speeds = nsray.load_model("sound-speed").score(nsray.read_stars("table1")).cs2
    assert run_json_command("score", "sound-speed", "table1")["cs2"] == pytest.approx(
        speeds, abs=1e-5
    )
    ours = nsray.infer(nsray.read_observations("nicer")).summary()
    theirs = run_json_command("infer", "nicer", "--out", "posterior")
    for key in ("radius_1_4", "max_mass", "log_bayes_factor_twins"):
        assert theirs[key] == pytest.approx(ours[key], abs=1e-3)
    assert "Compiling" not in light("solve", "FSU2R").stderr  # Though its folder is read-only


def test_the_light_install_runs_the_first_command_of_the_readme(light, tmp_path):
    run = light("infer", "data-2025", "--out", tmp_path / "today")
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "today/report.html").is_file()


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (("run", "quick", "--out", "study"), "cluster"),
        (("serve",), "serve"),
        (("serve", "models:/flow"), "cluster"),
    ],
)
def test_the_light_install_names_the_extra_that_it_lacks(light, arguments, extra):
    run = light(*arguments)
    assert (run.returncode, f'pip install ".[{extra}]"' in run.stderr) == (2, True)


def test_the_serve_extra_serves_without_the_trainers(installs, tmp_path, wait_until, is_server_up):
    (packages,) = installs.glob("serve/lib/*/site-packages")
    assert not any((packages / name).exists() for name in ("torch", "tensorflow", "mlflow"))
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    variables = os.environ | {"PYTHONPATH": "", "NSRAY_TOKEN": ""}
    command = [installs / "serve/bin/nsray", "serve", "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, env=variables) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_server_up(f"{url}/healthz"))
            with httpx.Client(base_url=url, timeout=180, trust_env=False) as client:
                assert "<title>" in client.get("/").text
                assert client.post("/v1/page/preview", json={}).is_success
                assert client.post(
                    "/v1/models/third-family/score", json={"stars": STARS}
                ).is_success
                posterior = client.post("/v1/infer", json={"stars": ["data-2025"]}).json()
                assert posterior["radius_1_4"]["median"] == pytest.approx(11.6, abs=0.2)
        finally:
            process.terminate()


def test_the_wheel_runs_the_quick_study_by_name(installs, command, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(installs / "package")}}
    where = subprocess.check_output([sys.executable, "-c", "import nsray; print(nsray)"], **options)
    assert str(installs) in where.decode()
    run = command("run", "quick", "--out", "study", "--json", **options)
    assert run.returncode == 0, run.stderr
    metrics = json.loads(run.stdout)["metrics"]
    assert metrics["flow"]["detection_of_1.0_km_at_1.5"] > 0.95
    assert metrics["sound-speed"]["loss_over_ignoring_the_stars"] < 0.86
