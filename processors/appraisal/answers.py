"""Appraisal's part in requests: gut feelings, proposals, and what has been learnt."""

from typing import Any

from msgspec import json

from daimon.processors.appraisal.beliefs import MAX_BIAS, Beliefs
from daimon.processors.appraisal.judge import check_vector
from daimon.processors.appraisal.markers import Markers, Situation
from daimon.processors.appraisal.proposals import Proposals
from daimon.processors.appraisal.roster import Roster
from daimon.processors.repeats import Window, id_mark
from daimon.processors.sums import add_up
from daimon.processors.tables import Tables
from daimon.schemas import requests
from daimon.schemas.errors import InvalidInput
from daimon.schemas.experience import Gut, Learned, Verdict
from daimon.schemas.log import Proposed
from daimon.schemas.pad import clamp
from daimon.schemas.records import Asked, Entry
from daimon.schemas.requests import Request, is_read_only
from daimon.schemas.settings import MarkerSettings

#: Of confidence before a gut feeling has a verdict, and of valence before it takes a side.
_NOTABLE = 0.3
_SHOWN = 5


class Answers:
    def __init__(
        self, tables: Tables, roster: Roster, markers: Markers, beliefs: Beliefs, ids: Window
    ) -> None:
        self._roster, self._markers, self._beliefs = roster, markers, beliefs
        self._proposals = Proposals(tables, markers, beliefs, ids)
        # Apart from events' ids, or a thousand recalls would let a fill count twice.
        self._asked = Window(tables, "requests")

    def answer(
        self, request: Request, entry: Entry, settings: MarkerSettings, out: list[Any]
    ) -> None:
        if request.id is None:
            raise InvalidInput("`id` is missing; a request needs one for its reply")
        golem = request.golem
        asked = Asked(entry.origin, entry.at_ms, golem, str(request.id), request.ask)
        if not is_read_only(request.ask):
            asked.repeat = self._asked.has(golem, id_mark(request.id))
            if not asked.repeat:
                self._asked.add(golem, id_mark(request.id))
        if not asked.repeat:
            try:
                asked.answer = json.encode(self._result(asked, settings, out))
            except InvalidInput as error:
                asked.error = str(error)
        out.append(asked)

    def _result(self, asked: Asked, settings: MarkerSettings, out: list[Any]) -> object:
        name, golem = asked.golem, self._roster.golems.get(asked.golem)
        match asked.ask:
            case requests.AskGut(situation=traits, object=thing, params=params):
                return self._gut(name, Situation(traits, thing, params), settings)
            case requests.AskLearned():
                creed = self._beliefs.of(name)
                return Learned(self._markers.of(name), list(creed.beliefs.values()), creed.text)
            case requests.AskTestament():
                return self._markers.lessons(name)
            case requests.Propose(proposal=proposal):
                self._roster.check(name)
                rulings = list(self._proposals.rule(name, proposal, asked.at_ms, settings))
                out += [
                    Proposed(name, asked.at_ms, r.kind, r.target, r.outcome, r.applied, r.reason)
                    for r in rulings
                ]
                out.append(self._beliefs.noted(name))
                return rulings
            case requests.CheckVector(size=size):
                self._roster.check(name)
                check_vector(golem, size)
            case requests.Dream():
                self._roster.check(name)
            case requests.Reembed() if golem:
                self._roster.golems.edit(name).vector_size = None
        return None

    def _gut(self, golem: str, situation: Situation, settings: MarkerSettings) -> Gut:
        if not settings.enabled:
            return Gut(0.0, 0.0, "unknown", [], [], [])
        valence, confidence, markers = self._markers.hunch(golem, situation)
        beliefs = self._beliefs.about(golem, situation.traits)
        bias = clamp(
            add_up(belief.bias * belief.confidence for belief in beliefs), -MAX_BIAS, MAX_BIAS
        )
        # No belief talks a golem out of a warning that experience gave it.
        valence = clamp(valence + (min(0.0, bias) if valence < -_NOTABLE else bias))
        verdict: Verdict = "warning" if valence < 0 else "confident"
        if confidence < _NOTABLE - 1e-9 or abs(valence) <= _NOTABLE:
            verdict = "neutral" if confidence >= _NOTABLE - 1e-9 else "unknown"
        episodes = dict.fromkeys(event_id for marker in markers for event_id, _ in marker.episodes)
        keys = [marker.key for marker in markers]
        texts = [belief.text for belief in beliefs]
        return Gut(valence, confidence, verdict, list(episodes)[:_SHOWN], keys[:_SHOWN], texts)
