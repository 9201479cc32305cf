import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daimon import Call, Daimon, Failure, Run
from daimon.schemas.masking import error_pattern, mask_error
from tests.alerts.receiver import receiver
from tests.privacy.search import contents_of_folder, places_of
from tests.stack import eventually
from tests.usage.test_docs import blocks, page

#: An error, its call's arguments, what must go, and what even other runs must still be told.
CASES = [
    (
        "429 Client Error: Too Many Requests for url: https://api.test/q?symbol=IBM&apikey=madeup",
        None,
        ["madeup", "IBM"],
        ["429", "Too Many Requests", "api.test"],
    ),
    ("HTTP 401: Authorization: Bearer abc.def-ghi rejected", None, ["abc.def"], ["HTTP 401"]),
    ("Authorization: Basic Ym9iOnB3ZA== is wrong", None, ["Ym9i"], ["is wrong"]),
    ("cannot reach postgres://bob:p@ss@db.test/app", None, ["bob", "p@ss"], ["db.test"]),
    ("card 4111 1111 1111 1111 of al@mail.test declined", None, ["4111", "al@"], ["declined"]),
    ("call +1 (555) 010-4567: status 503", None, ["555", "4567"], ["status 503"]),
    (
        "Command 'git push --force' returned non-zero exit status 128.",
        {"command": "git push --force"},
        ["git push"],
        ["[command]", "exit status 128"],
    ),
    ("no user Jane Doe", {"filter": [{"name": "Jane Doe"}]}, ["Jane"], ["no user [name]"]),
    ("Error 404: no order 88213", {"order": 88213, "page": 404}, ["88213"], ["404", "[order]"]),
    ("没有找到用户张三丰的订单", {"name": "张三丰"}, ["张三丰"], ["[name]"]),
    (f"cannot parse {'lorem ipsum ' * 4}...", {"q": "lorem ipsum " * 40}, ["lorem"], ["[q]"]),
    ("KeyError: 'payment_id'", {"payment_id": "x"}, [], ["KeyError: 'payment_id'"]),
    ("TypeError: book() is missing the argument 'origin'", None, [], ["TypeError", "'origin'"]),
    (
        '{"error": {"code": 403, "message": "key revoked", "api_key": "madeup"}}',
        None,
        ["madeup"],
        ["403", "key revoked"],
    ),
    ("Incorrect API key provided: sk-proj-madeUpLetters", None, ["madeUp"], ["Incorrect API key"]),
    ("DB_PASSWORD=madeup; exit code 3221225477", None, ["madeup"], ["exit code 3221225477"]),
    ("POST https://hooks.test/T0/B0/x7Kp2mQ9vLw4: 500", None, ["x7Kp"], ["hooks.test", "500"]),
    ("invalid token hf_madeUpLettersOnly", None, ["madeUp"], ["invalid token"]),
    ("Invalid API key: madeup", None, ["madeup"], ["Invalid API key"]),
    ("authorization: basic madeup, Cookie: a=b; sid=madeup", None, ["madeup"], ["basic"]),
    ("Command '['tool', '--password', 'madeup']' failed", None, ["madeup"], ["failed"]),
    ("curl -u al:madeup postgres://al:made/up@db 415.555.0123", None, ["made", "0123"], ["curl"]),
    ("GET /bot1:AAHdqMaDeUpXyZkLmNoPqRsT/send", None, ["MaDeUp"], ["GET"]),
    ("Error code: 429 - {'error': {'message': 'slow down'}}", None, [], ["429", "slow down"]),
    (
        'Traceback (most recent call last):\n  File "a.py", line 1\n    madeup()\n'
        "sqlite3.OperationalError: locked\n(Background on this error at: the manual)",
        None,
        ["madeup"],
        ["sqlite3.OperationalError: locked"],
    ),
    ("Traceback (most recent call last):\n  token = 'madeup'\nOSError: full", None, ["madeup"], []),
]


@pytest.mark.parametrize(("error", "args", "gone", "left"), CASES)
def test_values_go_and_the_kind_of_error_stays(error, args, gone, left):
    masked = mask_error(error, args)
    assert [each for each in gone if each in masked] == []
    assert [each for each in left if each not in error_pattern(masked)] == []


def test_a_pattern_is_the_same_whatever_the_values():
    errors = (
        f"seat {seat} for '{who}' costs ${n}.50"
        for seat, who, n in (("3A", "Al", 9), ("12C", "Bo Ek", 80))
    )
    assert {error_pattern(mask_error(each)) for each in errors} == {
        "seat [value] for [value] costs [value]"
    }


WORDS = st.sampled_from([word for error, *_ in CASES for word in error.split()])


@given(st.lists(WORDS, max_size=60).map(" ".join))
def test_masking_again_changes_nothing(error):
    masked = mask_error(error)
    assert mask_error(masked) == masked
    assert len(masked) <= 200


@pytest.mark.usefixtures("starts_server")
def test_a_secret_reaches_no_file_prompt_or_webhook(tmp_path):
    error = "429 Client Error for url: https://api.test/quote?apikey=MADEUPKEY"
    call = {"golem": "desk/ann", "run": "r", "tool": "quote", "ok": False, "error": error}
    with receiver() as hook, Daimon.open(tmp_path, settings={}, webhook=hook.url) as daimon:
        daimon.publish([Call(**call)] * 3)
        daimon.publish(Failure(golem="desk/ann", action="quote", reason=error))
        daimon.publish(Run(golem="desk/ann", run="other", ok=False, reason=error))
        text = json.dumps({"type": "strategy.call", **call, "args": {"pin": "RAWARGS"}})
        daimon.publish(
            [text.replace("false", "NaN"), text[:-9], text.replace(f'"{error}"', f'["{error}"]')]
        )
        assert daimon.sql("SELECT count(*) FROM dead_letters").fetchone() == (3,)
        prompt = daimon.brief("desk/bob", "a price?", tool="quote").text
        posted = repr(eventually(lambda: [each for each in hook.posts if "stuck" in repr(each)]))
    for text in (prompt, posted):
        assert "429 Client Error" in text
        assert "MADEUPKEY" not in text
    assert places_of(["MADEUPKEY", "RAWARGS"], contents_of_folder(tmp_path)) == {}


def test_a_runs_error_is_shown_to_that_run_and_others_get_the_pattern(in_each_mode):
    daimon = in_each_mode
    error = "seat 14C of 'Jane Doe' is taken"
    daimon.publish([Call(golem="air/ann", run="one", tool="seat", ok=False, error=error)] * 2)
    assert error in daimon.brief("air/ann", run="one").text
    other = daimon.brief("air/ann", run="two").text + daimon.context("air/ann")
    assert "seat [value] of [value] is taken" in other
    assert "Jane" not in other


def test_a_users_pattern_is_shown_to_others_once_two_users_have_met_it(in_each_mode):
    daimon = in_each_mode

    def fails(user, error):
        call = Call(golem="bank/ann", run=user, user=user, tool="pay", ok=False, error=error)
        daimon.publish([call] * 3)
        daimon.flush()
        told = daimon.brief("bank/bob", tool="pay").text + daimon.brief("bank/ann", run="x").text
        return told + repr(daimon.sql("SELECT message FROM alerts").fetchall())

    assert "frozen" not in fails("jane", "account 31 is frozen")
    assert "account 31 is frozen" in daimon.brief("bank/ann", run="jane").text
    assert daimon.advise("bank/ann", run="jane").stuck
    assert "Smith" not in fails("sam", "Smith has no funds")
    assert "account [value] is frozen" in fails("kim", "account 72 is frozen")
    query = "SELECT DISTINCT error FROM calls WHERE \"user\" = 'jane'"
    assert daimon.sql(query).fetchall() == [("account 31 is frozen",)]


def test_errors_that_differ_only_in_an_arguments_value_are_not_one_error(embedded):
    for name in ("anna", "bert", "carl", "dora"):
        error = f"no user {name}"
        embedded.publish(Call(golem="g", tool="find", ok=False, args={"name": name}, error=error))
    assert embedded.advise("g").stuck is None


def test_the_documented_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/privacy.md", "python")[0])
    raised, masked, pattern = re.findall(r"\| `(seat .*?)` \|", page("docs/privacy.md"))
    assert mask_error(raised, {"name": "Jane Doe"}) == masked
    assert error_pattern(masked) == pattern
