import json
import os
import shutil
from types import SimpleNamespace

import pytest

from daimon.cli import main
from tests.operations.secured import SecuredStack
from tests.operations.support import history, write_events


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    """The `daimon` command in this process, which saves starting an interpreter for each call."""
    monkeypatch.chdir(tmp_path)

    def run(*args, fleet=None, code=0):
        with monkeypatch.context() as patch:
            for name, value in (fleet.env if fleet else {}).items():
                if name not in os.environ:
                    patch.setenv(name, value)
            capfd.readouterr()
            returned = main([*map(str, args), "--json"])
        out, err = capfd.readouterr()
        assert returned == code, err
        return SimpleNamespace(rows=[json.loads(line) for line in out.splitlines()], error=err)

    return run


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    stack = SecuredStack(tmp_path_factory.mktemp("secured"))
    try:
        yield stack.up()
    finally:
        stack.down()


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """An embedded run and its export, which no test may change."""
    folder = tmp_path_factory.mktemp("original")
    events = write_events(folder / "events.jsonl", history())
    data, export = folder / "data", folder / "journal.jsonl"
    assert main(["run", str(events), "--data", str(data)]) == 0
    assert main(["export", str(export), "--data", str(data)]) == 0
    return SimpleNamespace(events=events, data=data, export=export)


@pytest.fixture
def data(original, tmp_path):
    """A copy of the original, in the default folder of `run`."""
    return shutil.copytree(original.data, tmp_path / "daimon-data")
