"""Export and import, embedded."""

import gzip
import subprocess

import pytest

from daimon import Daimon
from daimon.client.local import LocalBackend
from daimon.streams.journal import importing
from tests.operations.support import log_of, outcome, select
from tests.stack import DAIMON, environment

LETTERS = "SELECT source, reason, bytes FROM dead_letters ORDER BY ALL"


def without_line(text, number):
    lines = text.splitlines(keepends=True)
    del lines[number]
    return b"".join(lines)


DAMAGE = {
    "empty": (lambda text: b"", "cut short"),
    "cut at a line": (lambda text: without_line(text, -1), "cut short"),
    "cut in a line": (lambda text: text[:-60], "not a line of"),
    "cut gzip": (lambda text: gzip.compress(text)[:-4], "ended before"),
    "no header": (lambda text: without_line(text, 0), "not the output of"),
    "line lost": (lambda text: without_line(text, 9), "added or removed"),
    "two in one": (lambda text: text + text, "added or removed"),
    "digit changed": (lambda text: text.replace(b"-16.0", b"-18.0", 1), "damaged or edited"),
    "events": (lambda text: b'{"type": "market.price"}\n', "not a line of"),
    "later format": (
        lambda text: text.replace(b'format_version":3', b'format_version":99'),
        "upgrade",
    ),
    "later rules": (
        lambda text: text.replace(b'rules_version":3', b'rules_version":99'),
        "rules version 99",
    ),
}


@pytest.mark.parametrize("name", ["backup.jsonl", "backup.jsonl.gz"])
def test_a_backup_restores_the_log_and_the_dead_letters(run, data, tmp_path, name):
    run("export", name)
    for _ in range(2):
        run("import", name, "--data", "restored")
        assert log_of(tmp_path / "restored") == log_of(data)
        assert select(tmp_path / "restored", LETTERS) == select(data, LETTERS)


def test_a_restored_store_knows_which_rows_of_a_file_it_has_had(run, original):
    for _ in range(2):
        run("import", original.export)
    assert run("run", original.events).rows[0]["events"] == 0


def test_an_export_can_be_piped_into_an_import(original, tmp_path):
    export = [*DAIMON, "export", "--data", original.data]
    with subprocess.Popen(export, stdout=subprocess.PIPE, env=environment()) as source:
        import_ = [*DAIMON, "import", "-", "--data", tmp_path]
        subprocess.run(import_, stdin=source.stdout, env=environment(), check=True)
    assert log_of(tmp_path) == log_of(original.data)


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_file_changes_nothing(run, original, tmp_path, name):
    damage, complaint = DAMAGE[name]
    (tmp_path / "backup").write_bytes(damage(original.export.read_bytes()))
    assert complaint in run("import", "backup", code=2).error
    assert not (tmp_path / "daimon-data").exists()


def test_a_file_that_passed_through_windows_is_read(run, original, tmp_path):
    text = b"\xef\xbb\xbf" + original.export.read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
    (tmp_path / "backup").write_bytes(text)
    run("import", "backup")
    assert log_of(tmp_path / "daimon-data") == log_of(original.data)


def test_a_journal_with_events_refuses_an_import(run, data, original):
    assert "already has events" in run("import", original.export, code=2).error
    assert log_of(data) == log_of(original.data)


def test_a_failed_export_leaves_the_last_backup(run, tmp_path):
    with Daimon.open("daimon-data", settings={}) as daimon:
        daimon.publish(outcome("scout", 1))
        daimon.flush()
        run("export", "backup.jsonl")
        daimon._backend.engine.store.append(b"rot", (), ())
    good = (tmp_path / "backup.jsonl").read_bytes()
    assert "record 2" in run("export", "backup.jsonl", code=1).error
    assert (tmp_path / "backup.jsonl").read_bytes() == good
    assert {path.name for path in tmp_path.iterdir()} == {"backup.jsonl", "daimon-data"}
    assert "cannot write" in run("export", "absent/backup.jsonl", code=1).error


@pytest.mark.parametrize("chunks", [1, -3], ids=["among the rows", "among the events"])
def test_an_interrupted_import_goes_on_and_what_was_published_meanwhile_is_not_lost(
    run, original, tmp_path, monkeypatch, chunks
):
    def append_some(backend, items, notes, append=LocalBackend.append):
        if not next(allowed, None):
            raise KeyboardInterrupt
        append(backend, items, notes)

    data = tmp_path / "daimon-data"
    total = len(original.export.read_bytes().splitlines()) // 100
    allowed = iter([True] * (chunks % total))
    monkeypatch.setattr(importing, "_CHUNK_ITEMS", 100)
    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "append", append_some)
        run("import", original.export, code=130)
    with Daimon.open(data, settings={"mood": {"pull": 0.9}}) as daimon:
        daimon.publish(outcome("early", 1))
    run("import", original.export)

    assert log_of(data) == log_of(original.data)
    with Daimon.open(data) as imported, Daimon.open(original.data) as exported:
        assert imported.cortical("alpha/long") == exported.cortical("alpha/long")
    run("dead-letters", "resend", "--reason", "an import is unfinished")
    assert run("advise", "early").rows[0]["tick"] == 1
