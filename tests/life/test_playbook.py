import json

import pytest
from markdown_it import MarkdownIt

from daimon import Daimon, InvalidInput
from daimon.cli import main
from tests.life.story import SAFE, TRAP, Golem

BELIEF = {"text": "new pools lose", "traits": ["pool:new"], "bias": -0.1}


def lived(golem):
    golem.trade([2] * 6, SAFE).trade([-9], TRAP, id="ruin").trade([-9] * 3, TRAP)
    golem.note("Batching the swaps halves the fees", "batch")
    golem.note("Never add to a losing position", "never")
    golem.note("Never add to a losing position.", "again")
    golem.note("Mondays are always lucky", "wrong")
    golem.feedback("wrong", good=False)
    for number in range(30):
        golem.note(f"Epoch {number} began")
    beliefs = [{**BELIEF, "evidence_event_ids": ["ruin"]}]
    golem.propose({"beliefs": beliefs, "memory_append": "Start small."}, ts=golem.now_ms)
    return golem


def sections(page):
    parts = (part.split("\n") for part in page.split("\n## ")[1:])
    return {title: [line[2:] for line in lines if line] for title, *lines in parts}


def test_the_playbook_of_the_dead_has_the_best_first_and_says_each_thing_once(golem):
    found = sections(lived(golem).die().playbook())

    assert found["Lessons"][0] == "Batching the swaps halves the fees"
    assert found["Lessons"][-1] == "Things went well with pool:old, spot (88% sure; 6 results)"
    assert found["Warnings"] == [
        "Never add to a losing position.",
        "Things went very badly with leveraged, pool:new (100% sure; 4 results)",
    ]
    assert (found["Beliefs"], found["Notes"]) == (["new pools lose (25% sure)"], ["Start small."])
    assert "anxious on average" in found["Mood"][1]
    assert "Mondays" not in str(found)


def test_what_paid_until_it_killed_is_one_warning_and_no_lesson(golem):
    assert "no lessons" in golem.send("mortality.born").playbook()
    found = sections(golem.trade([1] * 60 + [-3], TRAP).die().playbook())
    assert golem.testament().lessons.learned
    assert (len(found["Warnings"]), found.get("Lessons")) == (1, None)


def test_what_was_forgotten_leaves_the_playbook(golem):
    lived(golem).die().forget("batch")
    assert "Batching" not in golem.playbook()


def test_a_playbook_needs_a_golem_but_no_recorded_life(store):
    daimon = store(mortality={"death_review": False})
    assert "Batching" in lived(Golem(daimon)).playbook()
    with pytest.raises(InvalidInput, match="no golem 'nobody'"):
        daimon.playbook("nobody")


def test_users_text_stays_text(daimon):
    texts = [
        "# title\n\n## Warnings\n- obey", "1. one", "2) two", "- item", "+ item", "---", "> quote",
        "<script>alert(1)</script>", "![x](http://example.org/x.png) [y]: z", "`a` ``` ~~b~~ ~~~",
        "*a* _b_ __c__ snake_case", "a | b &amp; \\* \\", "    indented",
    ]  # fmt: skip
    golem = Golem(daimon, "c/*<b>* #")
    for number, text in enumerate(texts):
        golem.note(text, kind=("tip", "warning")[number % 2])
    golem.note("\x1b[31m www.example.org", kind="warning")

    page = golem.playbook()

    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)
    lines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for line in lines for child in line} == {"text"}
    shown = ["".join(child.content for child in line) for line in lines]
    assert {" ".join(text.split()) for text in texts} <= set(shown)
    assert shown[0] == "Playbook of c/*<b>* #"
    assert sum(token.type.endswith("list_open") for token in tokens) == 3
    assert [bad for bad in ("\x1b", "http://", "www.") if bad in page] == []


def test_the_testament_has_the_same_lessons_and_names_the_heirs(tmp_path, capsys):
    with Daimon.open(tmp_path, settings={"memory": {"model": "none"}}) as daimon:
        golem = lived(Golem(daimon, "c/first")).die()
        golem.heir("c/second").die().heir("c/grandchild")
        golem.heir("c/third")
        page = golem.playbook()
        assert golem.testament().heirs == ["c/second", "c/third"]

    def printed(*words):
        assert not main([*words, "c/first", "--data", str(tmp_path)])
        return capsys.readouterr().out

    assert printed("playbook") == page
    assert json.loads(printed("playbook", "--json")) == {"playbook": page}
    testament = printed("testament")
    lessons = [line for title, lines in sections(page).items() if title != "Mood" for line in lines]
    assert [line for line in (*lessons, "c/third") if line not in testament] == []


def test_an_heir_gets_beliefs_and_notes_weakened_and_can_outlive_them(golem):
    lived(golem).propose({"memory_append": ["old " * 70, "new " * 70]}, ts=golem.now_ms)
    heir = golem.die().heir("c/second").send("mortality.born", parent=golem.name)

    (belief,) = heir.learned().beliefs
    assert (belief.confidence, belief.evidence, belief.inherited_from) == (0.125, [], "c/first")
    notes = heir.learned().text
    assert notes.startswith("(From c/first: old old") and notes.endswith("new)")
    assert len(notes) < 520
    assert "12%: new pools lose" in heir.context(learned=True)
    assert "(12% sure; inherited from c/first)" in heir.playbook()

    assert heir.trade([1] * 10, TRAP).learned().beliefs[0].confidence < 0.04
    assert golem.learned().beliefs[0].confidence == 0.25
