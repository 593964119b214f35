"""python -m benchmarks [NAME] [--json]"""

import argparse
import json
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def measure(name: str) -> dict[str, Any]:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Keep libraries' chatter out of the result.
    return {"name": name, **import_module(f"benchmarks.{name.replace('-', '_')}").run()}


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [m.name.replace("_", "-") for m in modules if m.name not in ("__main__", "timing")]
    parser = argparse.ArgumentParser(description="Time nsray beside its peers.")
    parser.add_argument("name", nargs="?", choices=names)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    os.environ.update(dict.fromkeys(ONE_THREAD, "1"))
    rows = []
    for name in [arguments.name] if arguments.name else names:
        # A fresh process each, so that no library's threads or caches reach the next row.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows.append(pool.submit(import_module("benchmarks.__main__").measure, name).result())
        if not arguments.json:
            for key, value in rows[-1].items():
                print(f"{key:32} {value:.4g}" if isinstance(value, float) else f"{key:32} {value}")
            print()
    if arguments.json:
        print(json.dumps(rows[0] if arguments.name else rows, indent=2))


if __name__ == "__main__":
    main()
