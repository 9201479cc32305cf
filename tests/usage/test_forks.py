"""After a fork, a client works or raises at once. Each case runs in a process of its own."""

import subprocess
import sys

import pytest

from tests.stack import environment

pytestmark = pytest.mark.slow

PRELUDE = """
import asyncio, os, signal, sys, traceback
from daimon import AsyncDaimon, Daimon, Unavailable

def outcome(name):
    return {"type": "strategy.outcome", "golem": "g", "id": name, "pnl_pct": -30}

def fork(work):
    if pid := os.fork():
        return pid
    signal.alarm(100)
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)

def join(pid):
    assert os.waitpid(pid, 0)[1] == 0

def refused(call):
    try:
        call()
    except Unavailable as error:
        return "fork" in str(error)

def logged(daimon):
    daimon.flush()
    print(*sorted(id for id, in daimon.sql("SELECT event_id FROM emotion_log").fetchall()))
"""


def run(program, folder, env):
    command = [sys.executable, "-c", PRELUDE + program]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_child_cannot_write_through_its_parents_embedded_client(tmp_path):
    program = """
daimon = Daimon.open("data")
daimon.publish(outcome("before"))

def child():
    assert refused(lambda: daimon.publish(outcome("lost")))
    assert refused(daimon.flush)
    assert daimon.advise("g").status == "unavailable"
    daimon.close()

join(fork(child))
daimon.publish(outcome("after"))
logged(daimon)
"""
    assert run(program, tmp_path, environment()) == "after before"


def test_a_child_does_not_keep_the_folder_locked(tmp_path):
    program = """
daimon = Daimon.open("data")
daimon.publish(outcome("before"))
child = fork(signal.pause)
daimon.close()
try:
    with Daimon.open("data") as daimon:
        daimon.publish(outcome("after"))
        logged(daimon)
finally:
    os.kill(child, signal.SIGKILL)
"""
    assert run(program, tmp_path, environment()) == "after before"


def test_a_child_uses_its_parents_fleet_clients_and_leaves_them_working(fleet):
    program = """
options = {"timeout": 10, "request_timeout": 90}
daimon = Daimon.connect(**options)
awaitable = AsyncDaimon.connect(**options)
moods = daimon.subscribe(timeout=90)
daimon.publish(outcome("before"))
daimon.learned("g")
asyncio.run(awaitable.flush())

def child():
    daimon.publish(outcome("child"))
    daimon.flush()
    assert daimon.advise("g").tick == daimon.testament("g").ticks == 2
    asyncio.run(awaitable.publish(outcome("child-async")))
    assert refused(moods.poll)
    daimon.close()

join(fork(child))
daimon.publish(outcome("after"))
assert next(moods).golem == "g"
logged(daimon)
"""
    fleet.start("all")
    assert run(program, fleet.folder, fleet.env) == "after before child child-async"
