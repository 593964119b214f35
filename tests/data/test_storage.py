import ntpath
from types import SimpleNamespace

import pytest

from nsray.io.stored import storage


@pytest.mark.parametrize(
    ("directory", "expected"), [(r"C:\runs\quick", "C:/runs/quick"), ("C:\\", "C:/")]
)
def test_windows_paths_match_pyarrow_listings(monkeypatch, directory, expected):
    """With Windows' path rules, and a listing in the forward slashes that PyArrow gives there."""
    entry = SimpleNamespace(path=f"{expected.rstrip('/')}/sets/part.parquet", size=3, is_file=True)
    filesystem = SimpleNamespace(get_file_info=lambda selector: [entry])
    monkeypatch.setattr(storage, "os", SimpleNamespace(path=ntpath, sep=ntpath.sep))
    monkeypatch.setattr("pyarrow.fs.LocalFileSystem", lambda: filesystem)
    assert storage.resolve(directory) == (filesystem, expected)
    assert storage.list_file_sizes(directory) == {"sets/part.parquet": 3}
