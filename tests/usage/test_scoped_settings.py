"""Settings for one clade or one golem."""

import json

import pytest

from daimon import Daimon, InvalidSettings, configuration
from tests.driver import HOUR, Driver, busy_fleet, outcome
from tests.stack import invoke, invoke_json

TOML = """
[advice]
step = 0.3
[clades.a.mood]
pull = 0.2
[clades.a.advice]
drawdown_limit = 20
[golems."a/x".advice]
drawdown_limit = 10
"""
TUNED = {
    "mood": {"pull": 0.3, "half_life_hours": 2, "personality": "eros"},
    "mortality": {"age_drag": 1, "lifespan_days": 2},
    "contagion": {"threshold": 0.3, "cooldown_minutes": 90, "pleasure": 0.6},
    "markers": {"loss_aversion": 3},
    "advice": {"usual_scale": 0.5, "drawdown_limit": 10, "tier_budget": 0.3},
}


def test_a_tuned_clade_feels_as_in_a_fleet_tuned_so_and_the_others_as_before():
    def rows(**settings):
        found = Driver(**settings).send(*busy_fleet(600, seed=3))
        return [r for r in found if r.clade == "a"], [r for r in found if r.clade != "a"]

    plain, everywhere, scoped = rows(), rows(**TUNED), rows(clades={"a": TUNED})
    assert scoped == (everywhere[0], plain[1])
    assert plain[0] != everywhere[0]


def test_memory_is_kept_by_each_golems_own_settings(tmp_path):
    settings = {"memory": {"model": "none"}, "golems": {"a/x": {"memory": {"dream_episodes": 1}}}}
    with Daimon.open(tmp_path, settings=settings) as daimon:
        for golem in ("a/x", "a/y"):
            daimon.publish(outcome(-15 - n, n * 9 * HOUR, golem) for n in range(3))
        assert [len(daimon.dream_plan(golem).episodes) for golem in ("a/x", "a/y")] == [1, 3]


def test_they_are_journalled_shown_and_open_to_what_if(tmp_path):
    (tmp_path / "daimon.toml").write_text(TOML)
    losses = (json.dumps(outcome(-12, golem=golem)) for golem in ("a/x", "a/y", "b/z"))
    (tmp_path / "events.jsonl").write_text("\n".join(losses))
    invoke("run", "events.jsonl", cwd=tmp_path)
    (tmp_path / "daimon.toml").unlink()

    shown = invoke_json("settings", "a/x", "--changed", cwd=tmp_path)
    assert [tuple(row.values()) for row in shown] == [
        ("mood.pull", 0.2, "clade a"),
        ("advice.step", 0.3, "fleet"),
        ("advice.drawdown_limit", 10, "golem a/x"),
    ]
    tried = invoke_json("replay", "--set", "clades.a.advice.drawdown_limit=50", cwd=tmp_path)
    scales = {row["golem"]: (row["risk_scale"], row["replay_risk_scale"]) for row in tried}
    assert scales == {"a/x": (0.1, 0.1), "a/y": (pytest.approx(0.82), 1), "b/z": (1, 1)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clades": {"a": {"mood": {"pul": 1}}}}, r'clades."a".*did you mean `mood.pull`'),
        ({"golems": {"a/x": {"mood": {"pull": 7}}}}, r'golems."a/x".*mood.pull'),
        ({"clades": {"a": {"pull": 1}}}, "`pull` is not a section"),
        ({"clades": {"a": {"memory": {"model": "none"}}}}, "only for the whole fleet"),
        ({"clades": {"a/x": {}}}, "without `/`"),
        (
            {
                "clades": {"a": {"advice": {"max_temperature": 0.5}}},
                "golems": {"a/x": {"advice": {"min_temperature": 0.6}}},
            },
            "min_temperature is above",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_place(settings, message):
    with pytest.raises(InvalidSettings, match=message):
        configuration.load(settings)
