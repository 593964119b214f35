import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import event

from nsray.compilation import kernel_cache
from nsray.compilation.decorators import compiled, inlined

SCRIPT = """
import sys
from numba.core import event
from nsray.compilation.decorators import compiled
@compiled
def double(x):
    return 2 * x
with event.install_recorder("numba:compile") as recorder:
    print(*(double(eval(argument)) for argument in sys.argv[1:]), bool(recorder.buffer))
"""


@pytest.fixture
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_cache, "__file__", "/dev/null/read-only/kernel_cache.py")
    return tmp_path / "nsray-kernels"


def run_kernel(callee="1", **constants):
    """Define a kernel afresh; return its value and whether it came from the cache."""
    inner, outer = {"__name__": __name__, **constants}, {"__name__": __name__}
    exec(f"def get_value(): return {callee}", inner)
    outer["get_value"] = inlined(inner["get_value"])
    exec("def double(): return 2 * get_value()", outer)
    with event.install_recorder("numba:compile") as recorder:
        return compiled(outer["double"])(), not recorder.buffer


@pytest.fixture
def start_script(tmp_path):
    def start(directory_name, *arguments):
        (script := tmp_path / directory_name / "script.py").parent.mkdir()
        script.write_text("# A comment\n" * len(directory_name) + SCRIPT, encoding="utf-8")
        variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, script, *arguments]
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, encoding="utf-8")

    return start


def test_concurrent_processes_fill_a_cache_that_a_copy_of_the_code_reuses(start_script):
    processes = [start_script("a", "3", "0.25"), start_script("b", "0.25", "1j")]
    outputs = [process.communicate()[0].split()[:2] for process in processes]
    assert outputs == [["6", "0.5"], ["0.5", "2j"]]
    assert start_script("copy", "3", "0.25", "1j").communicate()[0] == "6 0.5 2j False\n"


def test_an_edit_to_a_callee_or_to_its_constants_recompiles(cache_root):
    assert [run_kernel(callee) for callee in "112"] == [(2, False), (2, True), (4, False)]
    assert [run_kernel("A", A=value) for value in (1, 3, 1)] == [(2, False), (6, False), (2, True)]
    first, second = np.zeros(2000), np.zeros(2000)
    second[1000] = 4  # An element that the array's repr omits
    assert [run_kernel("A[1000]", A=array) for array in (first, second)] == [(0, False), (8, False)]
    module = type(sys)("constants")
    for module.A in (1, 5):
        assert run_kernel("constants.A", constants=module) == (2 * module.A, False)


def test_a_cache_that_other_users_can_access_is_ignored(cache_root):
    run_kernel()
    paths = sorted(cache_root.rglob("*"))
    cache_root.chmod(0o755)
    assert [run_kernel(), run_kernel("7")] == [(2, False), (14, False)]
    assert sorted(cache_root.rglob("*")) == paths


@pytest.mark.parametrize("pattern", ["*", "*.nbc", "*.nbi", "checksum"])
@pytest.mark.parametrize("truncate", [False, True])
def test_a_damaged_cache_is_rebuilt(cache_root, pattern, truncate):
    run_kernel()
    for path in cache_root.glob(f"*/{pattern}"):
        with path.open("r+b") as stream:
            stream.seek(path.stat().st_size // 4)
            stream.truncate() if truncate else stream.write(bytes(4096))
    assert [run_kernel(), run_kernel()] == [(2, False), (2, True)]


def test_kernels_run_without_a_cache_directory(cache_root, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "/dev/null/cache")
    assert [run_kernel(), run_kernel()] == [(2, False), (2, False)]


def test_kernels_run_on_a_full_disk(cache_root, monkeypatch):
    def fail_to_replace(*paths):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail_to_replace)
        assert run_kernel() == (2, False)
    assert [run_kernel(), run_kernel()] == [(2, False), (2, True)]


def test_the_cache_of_other_numba_functions_is_not_redirected(cache_root):
    def get_one():
        return 1

    expected = numba.njit(cache=True)(get_one).stats.cache_path
    run_kernel()
    assert numba.njit(cache=True)(get_one).stats.cache_path == expected
    assert not numba.config.CACHE_LOCATOR_CLASSES
