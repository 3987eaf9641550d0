"""What Windows and macOS need, as far as it can be shown on another system."""

import fcntl
import sys
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from cbir_faiss.backends.folder import files
from cbir_faiss.backends.folder.connections import file_uri
from tests.backends.folder.support import contents, make


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\server\share\a b"), "file:////server/share/a%20b"),
        (PureWindowsPath(r"C:\photos\x"), "file:///C:/photos/x"),
        (PurePosixPath("/a?b#c%"), "file:///a%3Fb%23c%25"),
    ],
)
def test_the_catalogs_uri_never_has_a_host(path, uri):
    assert file_uri(path) == uri


def test_an_index_works_under_a_name_that_a_uri_would_misread(tmp_path):
    assert contents(make(tmp_path / "é ?mode=ro#%41\udcff", 1)) == {"1": 1}


def test_macos_is_asked_to_empty_the_drives_cache(empty, tmp_path, monkeypatch):
    with empty.store.writing() as writer:
        assert writer.connection.execute("PRAGMA fullfsync").fetchone() == (1,)
    asked = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: asked.append(command))
    files.write_whole(tmp_path / "file", [b"content"])
    assert asked == [51]
