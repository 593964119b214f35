"""python scripts/check_images.py: no two packages in an image overwrite each other's files.

pip's resolver picks the wheels, and only their lists of files are fetched. It must also find a
clash where both frameworks get their CUDA libraries, which is why there are two images. pip needs
to be offered PyTorch's CPU wheels too, as by PIP_EXTRA_INDEX_URL.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path
from urllib.request import url2pathname
from zipfile import ZipFile

from pip._internal.network.lazy_wheel import LazyZipOverHTTP
from pip._internal.network.session import PipSession

ROOT = Path(__file__).parents[1]
TORCH = re.findall(r"^torch==(.*)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[0]
IMAGES = {
    "torch": [f"torch==={TORCH}"],
    "tensorflow": [f"torch==={TORCH}+cpu", "tensorflow[and-cuda]"],
    "both": [f"torch==={TORCH}", "tensorflow[and-cuda]"],
}


def resolve(requirements: list[str]) -> dict[str, str]:
    """The address of each wheel that pip would install, by its name and version."""
    line = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--quiet"]
    line += ["--use-feature=fast-deps", "--report=-", "--constraint=constraints.txt", ".[cluster]"]
    report = json.loads(subprocess.check_output(line + requirements, cwd=ROOT))
    return {
        "{name} {version}".format(**entry["metadata"]): url
        for entry in report["install"]
        if (url := entry["download_info"]["url"]).endswith(".whl")
    }


@cache
def read_checksums(url: str) -> dict[str, int]:
    """Each file's checksum."""
    path = url2pathname(url.removeprefix("file://"))
    with ZipFile(path if url.startswith("file:") else LazyZipOverHTTP(url, PipSession())) as wheel:
        return {entry.filename: entry.CRC for entry in wheel.infolist()}


def find_conflicts(wheels: dict[str, str]) -> dict[str, list[str]]:
    """The owners of each file on which they differ. MLflow's three packages share equal ones."""
    owners: dict[str, dict[str, int]] = defaultdict(dict)
    for name, url in wheels.items():
        for file, checksum in read_checksums(url).items():
            owners[file][name] = checksum
    return {file: list(entry) for file, entry in owners.items() if len({*entry.values()}) > 1}


if __name__ == "__main__":
    has_failed = False
    for image, requirements in IMAGES.items():
        conflicts = find_conflicts(wheels := resolve(requirements))
        print(f"{image}: {len(wheels)} wheels, {len(conflicts)} files in conflict")
        for names, file in {tuple(names): file for file, names in conflicts.items()}.items():
            print(f"  {' and '.join(names)}, such as {file}")
        has_failed |= bool(conflicts) != (image == "both")
    sys.exit(has_failed)
