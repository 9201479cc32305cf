"""A made-up history that reaches nearly every rule, for a release to be frozen with.

It may grow for later releases. What an earlier one made of it is in that release's fixtures.
"""

import json

from tests.releases.scenario import agents, associations, lives, markets, memories, sweeps
from tests.releases.scenario.building import Script

_OWN_RULES = """
[[rules]]
type = "strategy.tests"
when = ["failed > 0", 'tags contains "unit"']
emotion = "sadness"
intensity = { field = "failed", full = 10 }
cause = "{failed} tests failed on {suite.name}"

[[rules]]
type = "strategy.tests"
when = "skipped >= 1"
emotion = "neutral"

[[rules]]
type = "strategy.tests"
when = "failed == 0"
emotion = "joy"
pad = { pleasure = 0.5, dominance = 0.4 }
"""
_DEFAULTS = '[memory]\nmodel = "none"\n' + _OWN_RULES
_TIGHT_LIMITS = """
mood = { personality = "thanatos", pull = 0.3, wandering_ticks = 7 }
markers = { max_markers = 100 }
contagion = { cooldown_minutes = 0 }
advice = { tier_budget = 0.002 }
appraisal = { mode = "llm", grounding_validation = false }

[memory]
model = "none"
index_budget_mb = 0
max_episodes = 6
rumination_recalls = 4
contrarian_window = 4
contrarian_share = 0.5
prune_remembered = true
max_inherited = 12

[associations]
max_synapses = 16
max_transitions = 6
max_concepts = 3
max_aliases = 1
max_batch = 40
"""
_SWITCHED_OFF = """
mood = { wandering_ticks = 0 }
markers = { enabled = false }
contagion = { enabled = false }
mortality = { death_review = false, age_drag = 0 }
advice = { tier_budget = 0 }
appraisal = { mode = "rule_based" }
associations = { outcome_importance = 0 }
memory = { model = "none", scoring = "literal", contrarian_share = 0, relevance_weight = 0 }
"""
_SCOPED = f"""{_DEFAULTS}
[clades.scalpers.mood]
pull = 0.2
[clades.guild.memory]
max_episodes = 50
[golems."scalpers/scout".advice]
drawdown_limit = 15
"""

_STRETCHES = (
    (_DEFAULTS, (agents.drawdown,)),
    (_DEFAULTS, (*markets.ALL, *lives.ALL, *memories.ALL, *associations.ALL, *sweeps.ALL)),
    (_TIGHT_LIMITS, (*lives.AT_LIMITS, *memories.AT_LIMITS, *associations.AT_LIMITS)),
    (_SWITCHED_OFF, (lives.switched_off, memories.switched_off)),
    (_DEFAULTS, (lives.afterwards,)),
    (_SCOPED, agents.ALL),
)

#: By stage: the id of the event that it is told to skip. They open the second stretch.
QUARANTINED = {stage: f"skip-{stage}" for stage in ("appraisal", "contagion", "mood", "retrieval")}


def stretches():
    """Each daimon.toml in turn, with the records that are published under it."""
    script = Script()
    for number, (settings, parts) in enumerate(_STRETCHES):
        for event_id in QUARANTINED.values() if number == 1 else ():
            script.send("memory.remember", golem="skipper", id=event_id, text="never stored")
        for part in parts:
            part(script)
        yield settings, [_encode(record) for record in script.take()]


def _encode(record):
    return record if isinstance(record, bytes) else json.dumps(record).encode()
