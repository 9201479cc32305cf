"""What keeps a refold the same on every machine, and what became of removed names."""

import builtins
import importlib
from typing import get_args

import pytest

from daimon import Daimon, InvalidSettings
from daimon.schemas import records
from daimon.streams.journal import wire
from tests.paths import ROOT
from tests.releases import frozen, golden


def test_the_rules_check_no_version():
    sources = (path.read_text() for path in (ROOT / "processors").rglob("*.py"))
    assert [text for text in sources if "rules_version" in text.lower()] == []


def test_no_rule_adds_floats_with_the_built_in_sum(monkeypatch):
    def whole_numbers_only(values, start=0, built_in=sum):
        values = list(values)
        assert float not in map(type, values), "use `add_up`"
        return built_in(values, start)

    monkeypatch.setattr(builtins, "sum", whole_numbers_only)
    assert golden.history()["replies"]


def test_the_frozen_fleets_have_and_decode_every_kind_of_record_that_their_releases_stored():
    found = set()
    for release in (frozen.V1, frozen.V2):
        topics = frozen.stored_fleet(release, "fleet")["topics"]
        for topic, kind in (("journal", records.JournalItem), ("log", records.LogItem)):
            for _, _, _, value, _ in (record for own in topics[topic] for record in own):
                found.update(
                    map(type, wire.BodyDecoder(list[kind]).read(wire.envelope(value, topic)))
                )
    kinds = {*get_args(records.JournalItem), *get_args(records.LogItem)}
    since = {"Accepted", "Upgrade", "Handover", "Upgraded", "Kept", "Untold", "Erased", "Adopted"}
    assert {kind.__struct_config__.tag for kind in kinds - found} == since


TREND = {"advice": {"sizing": "trend"}}


@pytest.mark.parametrize(
    ("settings", "variables", "replacement"),
    [
        ({"rules_version": 2}, {}, "daimon replay --into"),
        ({}, {"DAIMON_RULES_VERSION": "1"}, "DAIMON_RULES_VERSION.*daimon replay --into"),
        (TREND, {}, 'use "volatility"'),
        ({"clades": {"c": TREND}}, {}, 'use "volatility"'),
        ({}, {"DAIMON_ADVICE_SIZING": "trend"}, 'use "volatility"'),
    ],
)
def test_a_removed_setting_names_its_replacement(
    tmp_path, monkeypatch, settings, variables, replacement
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InvalidSettings, match=replacement):
        Daimon.open(tmp_path, settings=settings)


def test_a_what_if_refuses_the_pin_too(run, tmp_path):
    Daimon.open(tmp_path / "daimon-data", settings={"advice": {"sizing": "volatility"}}).close()
    assert "no longer exists" in run("replay", "--set", "rules_version=2", code=2).error


def test_the_moved_functions_name_their_new_place():
    with pytest.raises(ImportError, match="from daimon import band, valence_of"):
        importlib.import_module("daimon.processors.memory.valence")
