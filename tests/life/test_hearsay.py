import random

import pytest

from daimon.schemas.times import HOUR_MS, MINUTE_MS
from tests.driver import event
from tests.life.story import SAFE, START_MS, TRAP, Golem, refusals
from tests.rules.test_scaling import lines_run

WORDS = "The new pool drained my deposit"


@pytest.fixture
def scout(golem, daimon):
    """A sibling of `golem`, which exists by now."""
    golem.send("mortality.born")
    return Golem(daimon, "c/scout", gap_ms=0)


def warn(sender, situation=TRAP, times=1, **fields):
    fields = {"text": WORDS, "valence": -0.8, "situation": situation, **fields}
    return sender.send("strategy.knowledge", times, **fields)


def heard(golem):
    return [memory for memory in golem.memories() if memory.source]


def discredit(sender, listener):
    for number in range(4):
        warn(sender, [f"scare:{number}"], text=None)
    for number in range(4):
        listener.trade([1], [f"scare:{number}"])


def test_a_warning_becomes_a_memory_and_a_marker_in_each_sibling(golem, scout, daimon):
    other, stranger = (Golem(daimon, name).send("mortality.born") for name in ("c/b", "d/b"))
    warn(scout, id="w")

    for each in (golem, other):
        (memory,) = heard(each)
        assert (memory.text, memory.source, memory.kind) == (WORDS, "c/scout", "warning")
        (marker,) = each.learned().markers
        assert (marker.source, marker.episodes) == ("c/scout", [("w", -0.8)])
        gut = each.gut([*TRAP, "night"])
        assert (gut.verdict, gut.sources) == ("warning", ["c/scout"])
    rows = daimon.sql("select golem, source, valence, epoch_ms(ts) from hearsay order by 1")
    assert rows.fetchall() == [(name, "c/scout", -0.8, START_MS) for name in ("c/b", "c/first")]
    assert golem.fired()[0].situation == "leveraged|pool:new"
    assert golem.gut(["pool:old", "leveraged"]).verdict == "unknown"
    for each in (scout, stranger):
        assert (heard(each), each.gut(TRAP).verdict) == ([], "unknown")


@pytest.mark.parametrize(
    ("text", "kind", "verdict"),
    [
        ("That pool is a scam and I lost everything", "warning", "warning"),
        ("Never deposit there", "warning", "warning"),
        ("It pays well, with excellent returns", "tip", "confident"),
        ("It opens at noon", "tip", "unknown"),
        ("It can be used at noon", "tip", "unknown"),
    ],
)
def test_without_a_valence_the_text_is_read(golem, scout, text, kind, verdict):
    warn(scout, text=text, valence=None)
    assert (heard(golem)[0].kind, golem.gut(TRAP).verdict) == (kind, verdict)


def test_a_cooldown_limits_feeling_and_drops_no_word(golem, scout):
    for number in range(5):
        warn(scout, [f"pool:{number}"], text=f"pool {number} is a trap")
    assert len(golem.log("tick", "trigger = 'contagion'")) == 1
    assert {golem.gut(f"pool:{number}").verdict for number in range(5)} == {"warning"}
    assert len(heard(golem)) == golem.learned().peers[0].heard == 5


def test_a_repeat_adds_no_copy_and_no_weight_and_a_peer_can_take_it_back(golem, scout, daimon):
    warn(scout)
    once = golem.gut(TRAP)
    golem.recall("pool")
    warn(scout, TRAP[::-1], times=30)
    assert golem.gut(TRAP) == once
    warn(Golem(daimon, "c/echo"))
    (memory,) = heard(golem)
    assert (memory.occurrences, memory.source, memory.importance) == (32, "c/scout", 0.5)
    assert [hit.id for hit in golem.recall("pool")] == [memory.id]

    warn(warn(scout, ["night"]), ["night"], text="It was a false alarm", valence=0)
    assert golem.gut("night").verdict == "unknown"


def test_own_results_overrule_hearsay_but_those_of_other_situations_do_not(golem, scout):
    golem.trade([1] * 20, ["pool:new", "spot"]).trade([1] * 20, ["pool:old", "leveraged"])
    golem.trade([1] * 20, SAFE)
    warn(warn(scout), SAFE)
    assert golem.gut(SAFE).verdict == "confident"
    assert golem.gut(TRAP).verdict == golem.gut([*TRAP, "night"]).verdict == "warning"

    assert golem.trade([1] * 2, TRAP).gut([*TRAP, "night"]).verdict == "neutral"
    assert golem.trade([1] * 10, TRAP).gut(TRAP).verdict == "confident"


def test_no_tip_lifts_a_warning(golem, scout, daimon):
    own = golem.trade([-1], TRAP).gut(TRAP)
    warn(scout, valence=1)
    assert golem.gut(TRAP) == own

    warn(warn(scout, ["night"], valence=1), ["thin"], valence=-0.5)
    assert golem.gut(["night", "thin"]).verdict == "warning"


def test_a_sibling_that_proves_unreliable_counts_for_less_even_in_what_it_said_before(golem, scout):
    warn(scout)
    before = golem.gut(TRAP)
    discredit(scout, golem)
    warn(scout, ["night"], text="Nights are ruinous")

    after = golem.gut(TRAP)
    assert (before.verdict, after.verdict) == ("warning", "unknown")
    assert before.valence < 2 * after.valence < 0
    assert heard(golem)[-1].importance == pytest.approx(0.5 * 0.8**4)


def test_a_crowd_of_strangers_does_not_drown_a_proven_sibling(golem, scout, daimon):
    golem.now_ms = warn(scout, ["night"]).now_ms
    golem.trade([-1], ["night"])
    warn(scout)
    for number in range(40):
        warn(Golem(daimon, f"c/{number}"), text=None, valence=-0.1)
    assert golem.gut(TRAP).sources[0] == "c/scout"
    assert len([marker for marker in golem.learned().markers if marker.source]) == 5


def test_hearsay_is_bounded_and_keeps_what_says_most(store):
    daimon = store(markers={"max_markers": 100})
    golem = Golem(daimon, "c/a").send("mortality.born")
    scout = warn(Golem(daimon, "c/b"))
    for number in range(120):
        warn(scout, [f"t{number}"], valence=0.2)
    assert len(golem.learned().markers) <= 100
    assert golem.gut(TRAP).verdict == "warning"


def test_to_names_the_one_listener_who_need_not_have_had_an_event(golem, scout, daimon):
    warn(scout, to="c/new")
    assert (daimon.gut("c/new", TRAP).verdict, golem.gut(TRAP).verdict) == ("warning", "unknown")
    golem.die()
    warn(warn(scout, to=golem.name))
    assert heard(golem) == []


def test_an_heir_keeps_what_its_parent_heard_from_those_it_believed(golem, scout, daimon):
    liar = warn(Golem(daimon, "c/liar", gap_ms=0), SAFE)
    discredit(liar, golem)
    warn(scout)
    heir = golem.die().heir("c/second")
    assert golem.gut(TRAP).valence < heir.gut(TRAP).valence < -0.3
    assert heir.gut(SAFE).sources == []
    assert f"{WORDS} (from c/scout; inherited from c/first)" in heir.playbook()


def test_a_golem_with_vectors_of_its_own_hears_too(golem, scout, daimon):
    warn(scout)
    golem.note("my own", vector=[1, 0])
    warn(scout, text="Gas is dear at noon")
    assert golem.recall("gas at noon", 1)[0].text == "Gas is dear at noon"
    assert golem.recall("", 1, vector=[1, 0])[0].text == "my own"
    assert refusals(daimon) == []


def test_an_owners_words_are_remembered_and_only_outcomes_move_trust_in_them(golem, scout, daimon):
    scout.send("mortality.born")
    for each in (golem, Golem(daimon, "alone")):
        each.send("strategy.knowledge", text="food here", valence=0.6, source="owner")
        (owner,) = each.learned().peers
        assert (owner.name, owner.recent_speech, owner.trust) == ("owner", ["food here"], 0.5)
        assert each.trade([1]).learned().peers[0].trust == 0.6
        assert heard(each)[0].source == "owner"
    assert (heard(scout), scout.log("tick", "trigger = 'contagion'")) == ([], [])

    golem.send("strategy.knowledge", source="owner", to="c/scout")
    assert "leave out `to`" in refusals(daimon)[0]


def test_sharing_costs_no_more_than_in_proportion_to_the_listeners():
    def shares(size):
        yield from (event("mortality.born", golem=f"c/{number}") for number in range(size))
        for number in range(5):
            fields = {"golem": f"c/{number}", "text": WORDS, "valence": -1, "situation": TRAP}
            yield event("strategy.knowledge", **fields)

    assert lines_run(shares(200)) < 4.4 * lines_run(shares(50))


def falls(daimon, clade, seed, *, sharing):
    """Eight golems each pick among three of twelve pools a round, by gut and one time in ten by
    chance. Three pools are traps, which mostly take a large loss. The others lose now and then
    too, and a golem that shares warns of every loss, so some warnings are false. Counts the
    visits to a trap in which a member of the clade has already lost."""
    rng = random.Random(seed)
    pools = [f"pool:{number}" for number in range(12)]
    traps = rng.sample(pools, 3)
    golems = [Golem(daimon, f"{clade}/{n}", MINUTE_MS).send("mortality.born") for n in range(8)]
    count, known = 0, set()
    for number in range(8):
        for golem in golems:
            golem.now_ms = START_MS + (number + 1) * HOUR_MS
            offered = rng.sample(pools, 3)
            explores, luck = rng.random() < 0.1, rng.random()
            pool = offered[0]
            if not explores:
                pool = next(
                    (p for p in offered if golem.gut(p, peek=True).verdict != "warning"), pool
                )
            pnl = (-8 if luck < 0.8 else 3) if pool in traps else (-1 if luck < 0.1 else 1)
            count += pool in known
            known |= {pool} if pnl == -8 else set()
            golem.trade([pnl], [pool])
            if sharing and pnl < 0:
                warn(golem, [pool], text=f"I lost {-pnl}% in {pool}", valence=None)
    return count


def test_a_clade_that_shares_warnings_falls_into_traps_less_than_half_as_often(daimon):
    shared, alone = (
        sum(falls(daimon, f"{sharing}{seed}", seed, sharing=sharing) for seed in range(10))
        for sharing in (True, False)
    )
    print(f"{shared} falls with sharing, {alone} without")
    assert 0 < shared < alone / 2
