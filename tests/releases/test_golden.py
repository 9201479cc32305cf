"""Today's rules give the golden history. A store that they wrote is folded again on that trust."""

from daimon.schemas.versions import RULES_VERSION
from tests.releases import golden
from tests.releases.frozen import difference

ADVICE = (
    "a rule has changed. If this rules version is released, raise RULES_VERSION; "
    "then run `python -m tests.releases.golden`"
)


def test_the_rules_give_what_was_recorded_for_their_version():
    recorded = golden.recorded()
    assert recorded["rules_version"] == RULES_VERSION, ADVICE
    assert all(recorded["history"].values())
    assert difference(recorded["history"], golden.history()) is None, ADVICE
