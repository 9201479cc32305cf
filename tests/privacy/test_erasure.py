import shutil
import signal
import subprocess
from random import Random

import pytest

from daimon import Born, Call, Daimon, Knowledge, Remember, Run
from tests.operations.support import outcome, select
from tests.privacy.search import contents_of_folder, places_of
from tests.releases import killing
from tests.releases.past import memories_of, rows_of
from tests.stack import environment

NO_MODEL = {"memory": {"model": "none"}}


@pytest.fixture
def data(tmp_path):
    return tmp_path / "daimon-data"


def opened(data):
    return Daimon.open(data, settings=NO_MODEL)


def left(data, *markers):
    return sorted(places_of(markers, contents_of_folder(data)))


def texts(daimon, golem):
    return [each.text for each in daimon.memories(golem) if each.origin != "episode"]


def test_erase_takes_one_users_text_in_its_scope_and_no_other(in_each_mode):
    daimon = in_each_mode
    for golem in ("shop/ann", "shop/bob", "mall/ann"):
        for user in ("jane", "sam", None):
            daimon.remember(golem, f"{user} likes tea", user=user)
            daimon.publish(Run(golem=golem, run=f"{user}", ok=True, task="buy tea", user=user))
    assert daimon.erase("shop/ann", "sam") == 1
    assert daimon.erase("shop", "jane") == 2
    assert daimon.erase("shop", "jane") == daimon.erase("nobody") == 0
    daimon.remember("shop/bob", "jane is back", user="jane")
    assert texts(daimon, "shop/ann") == ["None likes tea"]
    assert texts(daimon, "shop/bob") == ["sam likes tea", "None likes tea", "jane is back"]
    query = 'SELECT golem, run, "user" FROM run_ends WHERE task IS NOT NULL ORDER BY ALL'
    assert [row for row in daimon.sql(query).fetchall() if row[0].startswith("shop/")] == [
        ("shop/ann", "None", None),
        ("shop/bob", "None", None),
        ("shop/bob", "sam", "sam"),
    ]
    assert daimon.erase("shop") == 4
    assert len(texts(daimon, "mall/ann")) == 3
    assert daimon.cortical("shop") is None


def test_a_refold_spares_what_was_written_after_an_erasure(run, data):
    with opened(data) as daimon:
        daimon.remember("g", "the first", id="note", user="jane")
        daimon.erase("g", "jane")
        daimon.publish([Remember(golem="g", text="a twin", ts=1_700_000_000 + n) for n in range(2)])
        daimon.forget("g", daimon.memories("g")[0].id)
        daimon.remember("g", "the second", user="jane")
    for _ in range(2):
        run("replay")
    with opened(data) as daimon:
        assert texts(daimon, "g") == ["a twin", "the second"]


def test_a_refold_gives_the_same_rows_before_and_after_an_erasure(run, data):
    with opened(data) as daimon:
        daimon.publish([Born(golem="s/bob"), outcome("s/ann", -9, situation=["refund"])])
        daimon.publish(Knowledge(golem="s/ann", text="Never refund a fraud", situation=["refund"]))
        failed = Call(golem="s/ann", run="r", tool="pay", ok=False, error="no funds", user="jane")
        daimon.publish([failed] * 4)
        daimon.remember("s/ann", "a terrible loss", user="jane")
        daimon.brief("s/bob", "a refund?", situation=["refund"])
        tables = [f"FROM {name} ORDER BY ALL" for name in ("emotion_log", "events", "alerts")]
        before = [daimon.sql(query).fetchall() for query in tables]
        assert daimon.erase("s") > 1
    erased = rows_of(data)
    run("replay")
    assert [select(data, query) for query in tables] == before
    assert rows_of(data) == erased


def test_only_what_a_recall_changed_is_kept(run, data, tmp_path):
    with opened(data) as daimon:
        for number, text in enumerate(["apples are red", "the sea is wide", "apples are sweet"]):
            daimon.remember("g", text, ts=1_700_000_000 + number)
        daimon.publish(outcome("g", -20, ts=1_700_090_000))
        untouched = daimon.memories("g")
        hit, *_ = daimon.recall("g", "apples ASKED", k=1, terms=["WIDENED"])
        daimon.brief("g", "the sea BRIEFED")
        daimon.brief("g", "PEEKED", peek=True)
        daimon.feedback("g", hit.id)
        assert daimon.memories("g") != untouched
    memories = memories_of(data)
    run("export", data / "backup.jsonl.gz")
    assert left(data, "ASKED", "WIDENED", "BRIEFED", "PEEKED", "apples") == ["apples"]
    run("replay")
    run("replay", "--into", "copy")
    assert memories_of(data) == memories_of(tmp_path / "copy") == memories


def test_shared_knowledge_is_stored_once_and_a_retraction_erases_it_for_all(data):
    listeners = [f"s/{number}" for number in range(30)]
    with opened(data) as daimon:
        daimon.publish([Born(golem=name) for name in listeners])
        said = Knowledge(golem="s/ann", id="k", text="Never refund JANEDOE", situation=["refund"])
        daimon.publish([said, Born(golem="s/heir", parent="s/1")])
        assert daimon.learned("s/2").peers[0].recent_speech == ["Never refund JANEDOE"]
        assert daimon.gut("s/2", ["refund"], peek=True).sources == ["s/ann"]
    # The event, the clade's memory of it, and the heir's copy.
    assert (data / "daimon.sqlite").read_bytes().count(b"JANEDOE") == 3
    with opened(data) as daimon:
        assert texts(daimon, "s/2") == texts(daimon, "s/heir") == ["Never refund JANEDOE"]
        daimon.publish({"type": "strategy.retraction", "golem": "s/ann", "of": "k"})
        assert left(data, "JANEDOE") == []
        assert daimon.learned("s/2").peers[0].recent_speech == []
        assert daimon.gut("s/2", ["refund"], peek=True).sources == []


def test_forgetting_reaches_duplicates_insights_and_heirs(data):
    with opened(data) as daimon:
        notes = ["Jane lives at ELMSTREET"] * 2 + [f"Jane lives at ELMSTREET {n}" for n in "abc"]
        daimon.publish([Remember(golem="s/ann", text=text) for text in notes])
        report = daimon.consolidate("s/ann")
        assert report.merged
        assert report.insights
        daimon.publish(Born(golem="s/heir", parent="s/ann"))
    with opened(data) as daimon:
        for memory in daimon.memories("s/ann"):
            daimon.forget("s/ann", memory.id)
        assert left(data, "ELMSTREET") == []


def test_no_stale_copy_is_left_in_the_pages_of_a_large_store(data):
    """SQLite moves rows between pages, and `secure_delete` misses about one copy in 300."""
    random = Random(0)
    markers = [f"MARK{number:04}X" for number in range(3_000)]
    with opened(data) as daimon:
        daimon.publish(
            Remember(golem="g", text=f"{marker} {'x' * random.randrange(300)}", user=f"{n % 3}")
            for n, marker in enumerate(markers)
        )
        daimon.flush()
        assert daimon.erase("g", "0") + daimon.erase("g", "1") == 2_000
        assert left(data, *markers) == markers[2::3]


@pytest.mark.parametrize(
    "step",
    [
        "state.sqlite:SqliteStore.append",
        "state.warehouse.parts:PartWriter.rewrite",
        "state.warehouse.parts:PartWriter.delete_unlisted",
        "state.sqlite:SqliteStore.erase_texts",
        "state.sqlite:SqliteStore.commit",
    ],
)
def test_an_erasure_that_was_killed_is_finished_by_the_next_writer(run, data, step):
    with opened(data) as daimon:
        daimon.remember("g", "ELMSTREET", user="jane")
        daimon.publish(Run(golem="g", run="r", ok=True, task="OAKSTREET", user="jane"))
    command = [*killing.launcher(step), "erase", "g", "--user", "jane", "--data", data]
    assert subprocess.run(command, env=environment()).returncode == -signal.SIGKILL
    with opened(data) as daimon:
        daimon.publish(outcome("g", 1))
        assert left(data, "ELMSTREET", "OAKSTREET") == []


def test_imported_memories_can_be_erased_and_the_rest_survive_a_rebuild(run, data, tmp_path):
    with opened(tmp_path / "first") as daimon:
        daimon.publish([Born(golem="s/bob"), Knowledge(golem="s/ann", text="PINESTREET")])
        daimon.remember("s/ann", "ELMSTREET", user="jane")
        daimon.remember("s/ann", "OAKSTREET")
        daimon.publish(Call(golem="s/ann", tool="t", ok=False, error="ASHSTREET", user="jane"))
    run("export", "backup.jsonl", "--data", "first")
    run("import", "backup.jsonl")
    assert select(data, 'SELECT error, "user" FROM calls') == [("ASHSTREET", "jane")]
    assert run("erase", "s", "--user", "jane").rows == [{"erased": 1}]
    shutil.rmtree(data / "warehouse")
    run("replay")
    assert left(data, "ELMSTREET", "OAKSTREET", "ASHSTREET") == ["OAKSTREET"]
    with opened(data) as daimon:
        assert (texts(daimon, "s/ann"), texts(daimon, "s/bob")) == (["OAKSTREET"], ["PINESTREET"])


def test_a_refused_retraction_is_a_dead_letter_as_it_came(embedded):
    sent = '{"type": "strategy.retraction", "golem": "g", "of": "nothing"}'
    embedded.publish(sent)
    assert embedded.sql("SELECT payload FROM dead_letters").fetchall() == [(sent,)]


def test_a_new_text_does_not_take_the_key_of_an_imported_one(run, data, tmp_path):
    for folder, text in ((tmp_path / "first", "old"), (data, "new")):
        with opened(folder) as daimon:
            for number in range(6):
                daimon.publish(Remember(golem=text, text=f"{text} {number}", ts="2026-01-01"))
            assert texts(daimon, text) == [f"{text} {number}" for number in range(6)]
        if text == "old":
            run("export", "backup.jsonl", "--data", folder)
            run("import", "backup.jsonl")


def test_knowledge_that_came_with_a_retracted_piece_survives_a_replay(run, data):
    with opened(data) as daimon:
        said = [Knowledge(golem="s/ann", id=name, text=name) for name in ("elm", "oak", "ash")]
        daimon.publish([Born(golem="s/bob"), *said])
        daimon.publish({"type": "strategy.retraction", "golem": "s/ann", "of": "elm"})
        assert daimon.forget("s/ann", "oak") == 0
    run("replay")
    with opened(data) as daimon:
        assert texts(daimon, "s/bob") == ["oak", "ash"]


def test_a_move_carries_neither_erased_text_nor_an_erasure_to_another_memory(run, data):
    with opened(data) as daimon:
        daimon.publish(Remember(golem="g", text="ELMSTREET", user="jane"))
        daimon.publish([Remember(golem="g", text=text) for text in ("oak", "ash", "pine")])
        daimon.erase("g", "jane")
        daimon.forget("g", "memory:2")
    run("move", "g", "h")
    with opened(data) as daimon:
        assert texts(daimon, "h") == ["ash", "pine"]
    assert select(data, "FROM dead_letters") == left(data, "ELMSTREET") == []


OLD_LIFE = """
daimon.forget('s/ann', daimon.remember('s/ann', 'FORGOTTEN'))
daimon.remember('s/ann', 'REMEMBERED', id='note')
daimon.recall('s/ann', 'QUESTION')
[daimon.forget('s/bob', m.id) for m in daimon.memories('s/bob') if 'GOSSIP' in m.text]
""".strip().replace("\n", "; ")
ANN, LEAK = {"golem": "s/ann"}, "?key=MADEUPKEY"
OLD_EVENTS = [
    {"type": "mortality.born", "golem": "s/bob"},
    {"type": "strategy.knowledge", **ANN, "text": "GOSSIP", "valence": -1},
    {"type": "strategy.knowledge", **ANN, "text": "TIPOFF", "id": "tip"},
    {"type": "strategy.failure", **ANN, "action": "pay", "severity": 1, "reason": LEAK},
    *[{"type": "strategy.call", **ANN, "tool": "t", "ok": False, "error": LEAK}] * 3,
    {"type": "memory.remember", **ANN, "text": "REFUSED", "importance": 7},
]
OLD_MARKERS = ("FORGOTTEN", "GOSSIP", "MADEUPKEY", "QUESTION", "REFUSED", "REMEMBERED", "TIPOFF")


def test_an_upgrade_erases_what_was_forgotten_and_the_rest_can_be_erased(run, data, second_release):
    second_release.publish(data, OLD_EVENTS, then=OLD_LIFE)
    assert left(data, *OLD_MARKERS) == list(OLD_MARKERS)
    with opened(data) as daimon:
        daimon.publish(outcome("other", 1))
        assert left(data, *OLD_MARKERS) == ["REFUSED", "REMEMBERED", "TIPOFF"]
        assert texts(daimon, "s/bob") == ["TIPOFF"]
        assert "REFUSED" in daimon.sql("SELECT payload FROM dead_letters").fetchone()[0]
        daimon.forget("s/ann", "note")
        daimon.publish({"type": "strategy.retraction", "golem": "s/ann", "of": "tip"})
        daimon.erase("s/ann")
        assert left(data, *OLD_MARKERS) == []
    run("replay")
    assert left(data, *OLD_MARKERS) == []


def test_an_export_of_an_old_fleet_leaves_out_what_was_forgotten(
    run, fleet, second_release, tmp_path
):
    old = fleet.start("all", launcher=second_release.launcher)
    program = f"with Daimon.connect() as daimon: daimon.publish({OLD_EVENTS!r}); {OLD_LIFE}"
    second_release.python(f"from daimon import Daimon\n{program}", env=fleet.env)
    old.terminate()
    old.wait(60)
    fleet.start("all")
    run("status", "--wait", fleet=fleet)
    (backups := tmp_path / "backups").mkdir()
    run("export", backups / "backup.jsonl", fleet=fleet)
    run("import", backups / "backup.jsonl")
    for folder in (backups, tmp_path / "daimon-data"):
        assert left(folder, *OLD_MARKERS) == ["REFUSED", "REMEMBERED", "TIPOFF"]
