"""What keeps the next change of rules from reaching into the past."""

import builtins
import json
import re
from importlib.metadata import requires
from typing import get_args

import pytest
from msgspec import msgpack

from daimon import InvalidInput, configuration
from daimon.schemas import events, parsing, records, v1
from daimon.schemas.settings import Settings
from daimon.schemas.versions import RULES_VERSION
from tests.paths import ROOT
from tests.releases import frozen, surface
from tests.releases.test_rules import refold


def test_stored_settings_mean_version_1_and_written_ones_the_newest(monkeypatch):
    assert msgpack.decode(msgpack.encode({}), type=Settings).rules_version == 1
    assert configuration.load({})[1].rules_version == RULES_VERSION
    monkeypatch.setenv("DAIMON_RULES_VERSION", "1")
    assert configuration.load({})[1].rules_version == 1


def test_version_1_parses_events_as_its_release_did():
    """Before an event gains a field or a bound, copy its present definition to schemas/v1.py."""
    kinds = [kind for kind in v1.KINDS if kind is not v1.Request]  # The fixture has only events.
    assert surface.event_schemas(kinds) == json.loads((frozen.V1 / "events.json").read_text())


def test_a_new_kind_is_unknown_to_version_1(monkeypatch):
    class Yawn(events.GolemEvent, tag="strategy.yawn"):
        pass

    monkeypatch.setitem(parsing._KINDS_BY_RULES_VERSION, RULES_VERSION, (*events.BUILT_IN, Yawn))
    payload = b'{"type": "strategy.yawn", "golem": "g"}'
    assert parsing.parser_for(Settings(rules_version=RULES_VERSION)).parse(payload) == Yawn(
        golem="g"
    )
    with pytest.raises(InvalidInput, match="is unknown"):
        parsing.parser_for(Settings(rules_version=1)).parse(payload)


def test_an_old_event_is_read_by_its_old_definition_and_handed_on_as_the_new():
    class OutcomeWithoutAsset(events.GolemEvent, kw_only=True, tag="strategy.outcome"):
        pnl_pct: float

    payload = b'{"type": "strategy.outcome", "golem": "g", "pnl_pct": 1e40, "asset": 7}'
    parsed = parsing.Parser(kinds=[OutcomeWithoutAsset]).parse(payload)
    assert parsed == events.Outcome(golem="g", pnl_pct=1e40)


def test_the_current_rules_check_no_version():
    """A stage picks its variants once, when it is configured."""
    mentions = {
        line.strip()
        for path in (ROOT / "processors").rglob("*.py")
        for line in path.read_text().splitlines()
        if "rules_version" in line.lower()
    }
    assert mentions
    assert [line for line in mentions if "_BY_RULES_VERSION" not in line] == []
    assert [line for line in mentions if re.search(r"\bif\b|[<>=!]=|[<>]", line)] == []


def test_no_rule_adds_floats_with_the_built_in_sum(monkeypatch):
    def whole_numbers_only(values, start=0, built_in=sum):
        values = list(values)
        assert float not in map(type, values), "use `add_up`"
        return built_in(values, start)

    monkeypatch.setattr(builtins, "sum", whole_numbers_only)
    assert refold().outputs["retrieval"]


def test_the_libraries_that_rules_read_words_with_are_pinned():
    pinned = {each.partition("==")[0].lower() for each in requires("golem-daimon") if "==" in each}
    assert pinned >= {"pystemmer", "vadersentiment"}


def test_the_frozen_fleet_has_a_record_of_every_kind_that_version_1_stored():
    """So a class that is renamed without its tag stops these records from decoding."""

    def tags(value):
        if isinstance(value, list) and value:
            yield value[0] if isinstance(value[0], str) else None
            for inner in value:
                yield from tags(inner)

    stored = [frozen.items(topic, list) for topic in ("journal", "felt", "log")]
    kinds = [*get_args(records.JournalItem), *get_args(records.AffectItem)]
    kinds += [*get_args(records.LogItem), *get_args(records.Detail)]
    since = {
        "Told",
        "Revival",
        "Retracted",
        "Resumed",
        "Unremembered",
        "RunProgress",
        "CallRow",
        "RunEnd",
        "LetGo",
        "Ended",
    }
    assert {kind.__struct_config__.tag for kind in kinds} - since <= set(tags(stored))
