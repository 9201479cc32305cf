import json
import os
import stat

import pytest

from daimon import Daimon
from tests.operations.support import outcome
from tests.releases import frozen


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(folder):
    paths = (folder, *folder.rglob("*"))
    return [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def use(data, **options):
    with Daimon.open(data, settings={}, **options) as daimon:
        daimon.publish(outcome("g", -20))
        daimon.remember("g", "a note")
        daimon.recall("g", "note")
        with daimon.subscribe(group="readers", from_start=True) as subscription:
            subscription.poll(0.1)
        return open_to_others(data)


@pytest.mark.usefixtures("model_files")
@pytest.mark.parametrize("made_by", ["daimon", "the user", "release 0.2"])
def test_the_data_folder_and_all_in_it_are_private(run, tmp_path, made_by):
    data = tmp_path / "data"
    if made_by == "the user":
        data.mkdir()
    elif made_by == "release 0.2":
        frozen.unpack("embedded", tmp_path, frozen.V2).joinpath("data").rename(tmp_path / "old")
        data = tmp_path / "old"
        assert "daimon.sqlite" in open_to_others(data)
    assert use(data) == open_to_others(data) == []
    assert (data / "vectors.sqlite").exists()
    run("report", "--data", data)
    assert "daimon-report.html" not in open_to_others(tmp_path)


@pytest.mark.usefixtures("model_files")
def test_a_folder_with_other_files_keeps_its_mode(tmp_path):
    (data := tmp_path / "project").mkdir()
    (data / "notes.txt").touch()
    assert use(data) == ["project", "notes.txt"]


@pytest.mark.usefixtures("model_files")
def test_a_shared_folder_is_left_to_the_umask(tmp_path):
    use(data := tmp_path / "data", shared_folder=True)
    assert len(open_to_others(data)) == len([data, *data.rglob("*")]) > 10


def test_a_trace_that_is_not_recognised_is_refused_and_nothing_is_stored(run, tmp_path):
    calls = [{"name": "read_file", "result": "DB_PASSWORD=made-up"}]
    session = {"sessionId": "s", "messages": [{"type": "gemini", "toolCalls": calls}]}
    (tmp_path / "session.json").write_text(json.dumps(session, indent=1))
    assert "no events" in run("run", "session.json", code=2).error
    assert not (tmp_path / "daimon-data").exists()
