import sys
from types import SimpleNamespace

import pytest

from depthcue.cli.main import main


@pytest.fixture
def depthcue(capsys, monkeypatch, tmp_path):
    """Runs a command in a scratch folder, as the console script would."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["depthcue", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run
