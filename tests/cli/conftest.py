import sys

import pytest

from cbir_faiss_cli.app import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command line in the test's folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["cbir-faiss", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        printed = capsys.readouterr()
        assert exit.value.code == status, printed.err
        return printed

    return run
