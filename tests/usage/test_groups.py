"""Subscribers that resume by group. Each test runs embedded and on Kafka."""

import json
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace
from uuid import uuid4

import pytest

from daimon import AsyncDaimon, Daimon, InvalidInput, InvalidSettings
from tests.driver import outcome
from tests.stack import Fleet, cli_json, environment, eventually

pytestmark = pytest.mark.slow

KIND = "DaimonAppraisal"
SESSION_S = 1.5


@pytest.fixture(scope="module")
def running(stack, tmp_path_factory):
    settings = {"DAIMON_MEMORY_MODEL": "none", "DAIMON_SESSION_TIMEOUT": 3}
    with Fleet(stack, tmp_path_factory.mktemp("groups"), **settings) as fleet:
        fleet.start("affect", "materializer")
        yield fleet


def site_on(daimon, env):
    """Golems and a group that no other test has. Each outcome gives one appraisal."""
    clade = uuid4().hex[:8]
    sent = []

    def send(count):
        ids = [f"e{len(sent) + n}" for n in range(count)]
        sent.extend(ids)
        daimon.publish([outcome(1, golem=f"{clade}/g{int(id[1:]) % 8}", id=id) for id in ids])
        daimon.flush()
        return set(ids)

    def subscribe(client=daimon, **options):
        return client.subscribe(
            **{"clade": clade, "types": KIND, "group": clade, "timeout": 60} | options
        )

    return SimpleNamespace(daimon=daimon, env=env, name=clade, send=send, subscribe=subscribe)


@pytest.fixture
def on_kafka(running):
    with running.connect(session_timeout=SESSION_S) as daimon:
        yield site_on(daimon, running.env | {"DAIMON_SESSION_TIMEOUT": str(SESSION_S)})


@pytest.fixture
def in_process(embedded, tmp_path):
    return site_on(embedded, environment(DAIMON_DATA=tmp_path / "embedded"))


@pytest.fixture(params=["in_process", pytest.param("on_kafka", marks=pytest.mark.server)])
def site(request):
    return request.getfixturevalue(request.param)


def take(outputs, count):
    return [next(outputs).event_id for _ in range(count)]


def test_a_group_goes_on_where_it_stopped_and_a_clean_close_repeats_nothing(site):
    site.send(3)
    site.subscribe().close()  # It begins here, though it hears nothing.
    wanted = site.send(10)
    with site.subscribe(from_start=True) as outputs:
        heard = take(outputs, 4)
    wanted |= site.send(5)
    with site.subscribe() as outputs:
        heard += take(outputs, 11)
        assert outputs.poll(0.3) == []
    assert sorted(heard) == sorted(wanted)
    with site.subscribe(group="mood", from_start=True) as other:  # Not the workers' group.
        assert len(set(take(other, 18))) == 18


def test_the_event_that_a_handler_failed_at_comes_again(site):
    wanted = site.send(6)
    with suppress(ZeroDivisionError), site.subscribe(from_start=True) as outputs:
        *handled, _ = take(outputs, 3)
        raise ZeroDivisionError
    with site.subscribe() as outputs:
        assert sorted(handled + take(outputs, 4)) == sorted(wanted)


def test_a_subscription_that_is_dropped_unclosed_gives_up_its_share(site):
    wanted = site.send(8)
    next(site.subscribe(from_start=True))
    assert set(take(site.subscribe(), 8)) == wanted


async def test_the_async_client_resumes_too(site):
    wanted, heard = site.send(6), []
    daimon = AsyncDaimon(site.daimon)
    for _ in range(2):
        async with site.subscribe(daimon, from_start=True) as outputs:
            heard += [(await anext(outputs)).event_id for _ in range(3)]
    assert sorted(heard) == sorted(wanted)


def test_tail_resumes(site):
    wanted = site.send(6)
    flags = ("--clade", site.name, "--group", site.name, "--type", KIND, "--from-start")
    runs = [cli_json("tail", *flags, "-n", count, env=site.env) for count in (2, 4)]
    assert sorted(line["event_id"] for run in runs for line in run) == sorted(wanted)


DOOMED = """
import json, os, signal, sys, time
from daimon import Daimon
name, lasts = sys.argv[1], int(sys.argv[2])
daimon = Daimon.connect() if "DAIMON_KAFKA" in os.environ else Daimon.open()
outputs = daimon.subscribe(clade=name, group=name, types="DaimonAppraisal", from_start=True)
for number, output in enumerate(outputs):
    if number == lasts:
        time.sleep(0.6)  # Long enough to save its place, with this event still in hand.
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.02)
    print(json.dumps(output.event_id), flush=True)
"""


def test_a_subscriber_killed_twice_misses_nothing(site):
    wanted, heard = set(), []
    for _ in range(2):
        wanted |= site.send(40)
        command = [sys.executable, "-c", DOOMED, site.name, "30"]
        life = subprocess.run(command, env=site.env, capture_output=True, text=True, timeout=120)
        assert life.returncode == -9, life.stderr
        heard += map(json.loads, life.stdout.splitlines())
    wanted |= site.send(40)
    with site.subscribe() as outputs:
        while set(heard) != wanted:
            heard += take(outputs, 1)
    assert len(heard) < len(wanted) + 30, "it went back to the start"


def test_members_on_kafka_share_the_work_by_golem(on_kafka):
    with on_kafka.subscribe() as first, on_kafka.subscribe() as second:
        wanted = on_kafka.send(64)
        shares = {first: [], second: []}

        def has_all():
            for member, share in shares.items():
                share += member.poll(0.05)
            return sum(map(len, shares.values())) >= len(wanted)

        eventually(has_all)
        ours, theirs = ({output.golem for output in share} for share in shares.values())
        assert ours.isdisjoint(theirs)
        assert sorted(o.event_id for share in shares.values() for o in share) == sorted(wanted)
        first.close()
        second.poll()
        later = on_kafka.send(16)
        assert set(take(second, 16)) == later


def test_a_member_that_joins_takes_over_what_another_had_fetched(on_kafka):
    wanted = on_kafka.send(64)
    with on_kafka.subscribe(from_start=True) as first:
        heard = take(first, 5)
        first.wait(0)
        with on_kafka.subscribe() as second:

            def has_all():
                heard.extend(o.event_id for member in (first, second) for o in member.poll(0.05))
                return set(heard) == wanted

            eventually(has_all)
    assert len(heard) == len(wanted)


def test_embedded_a_second_member_waits_its_turn(in_process):
    wanted = in_process.send(6)
    with in_process.subscribe(from_start=True) as first, in_process.subscribe() as second:
        heard = take(first, 2)
        assert second.poll() == []
        first.close()
        assert sorted(heard + take(second, 4)) == sorted(wanted)


def test_embedded_each_type_keeps_its_own_place(embedded):
    embedded.publish([outcome(-18)] * 5)
    options = {"from_start": True, "timeout": 0}
    both = list(embedded.subscribe(**options))
    heard = [
        output
        for types in ("EmotionalShift", None, None)
        for output in embedded.subscribe(types=types, group="g", **options)
    ]
    assert len({type(output) for output in both}) == 2
    assert sorted(o.id for o in heard) == sorted(o.id for o in both)


@pytest.mark.parametrize("group", ["", "../up", "a b", ".", "x" * 101, "a\n", 7])
def test_a_name_that_could_not_be_kept_is_refused(embedded, group):
    with pytest.raises(InvalidInput, match="`group` is"):
        embedded.subscribe(group=group)


def test_a_place_in_another_history_is_refused(embedded, tmp_path):
    embedded.subscribe(group="g").close()
    with Daimon.open(tmp_path / "other") as other:
        (tmp_path / "embedded/subscribers").rename(tmp_path / "other/subscribers")
        with pytest.raises(InvalidSettings, match="another history; delete it"):
            other.subscribe(group="g")
