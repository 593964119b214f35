import os
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever local modules are imported, and has no setting for
# it. A test's examples would then depend on the tests that ran before it.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def public_data():
    """The folder of public tables and observations, which are not part of the project."""
    if "NSRAY_PUBLIC_DATA" not in os.environ:
        pytest.skip("NSRAY_PUBLIC_DATA is not set")
    return Path(os.environ["NSRAY_PUBLIC_DATA"])


@pytest.fixture(scope="session")
def command():
    """Run `nsray ARGUMENTS...` as a user would."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "nsray", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=900, **options)

    return run


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)
        return result

    return wait


@pytest.fixture(scope="session")
def is_server_up():
    """Whether a server of ours on loopback is up."""

    def is_reachable(url):
        try:
            return httpx.get(url, trust_env=False).status_code == 200
        except httpx.TransportError:
            return False

    return is_reachable
