import json

import pytest

from daimon.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `daimon eval` in an empty folder, and gives its exit code, output and notes."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: (main(["eval", *map(str, args)]), *capsys.readouterr())


@pytest.fixture
def result(command):
    def result(*args):
        code, out, err = command(*args, "--json")
        assert code == 0, err
        return json.loads(out)

    return result
