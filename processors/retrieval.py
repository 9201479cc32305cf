"""The retrieval stage: memories and associations, and the reply to every request."""

from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from daimon.processors.associations import Associations
from daimon.processors.memory.library import Library
from daimon.processors.stage import Stage
from daimon.processors.tables import Tables
from daimon.schemas import limits, requests
from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.experience import DreamPlan, DreamReport
from daimon.schemas.memory import Embedder
from daimon.schemas.records import Asked, Bequest, Lesson, LogItem, Memorable
from daimon.schemas.requests import Reply, is_read_only

_REPLIES_KEPT = 4
_WIDENING_TERMS = 8
_URGENT_LOAD = 0.5


class _KeptReply(Struct, frozen=True, gc=False, array_like=True):
    request_id: str
    result: bytes
    error: str | None


class Retrieval(Stage):
    name = "retrieval"

    def __init__(
        self, tables: Tables, quarantined: Container[str], open_model: Callable[[str], Embedder]
    ) -> None:
        super().__init__(tables, quarantined)
        self._open_model, self._model = open_model, self.settings.memory.model
        self.library = Library(tables, open_model(self._model))
        self._associations = Associations(tables, self._embed)
        #: For retries: each golem's last few replies, and how many it has had.
        self._replies = tables.open("replies", _KeptReply)
        self._reply_counts = tables.open("reply_counts", int)
        #: Golems with memories that are not embedded yet, for an idle worker to see to.
        self.cold: set[str] = set()
        self.configured()

    def configured(self) -> None:
        self.library.settings = self.settings.memory
        self._associations.settings = self.settings.associations
        if self._model != self.settings.memory.model:
            self._model = self.settings.memory.model
            self.library.embedder = self._open_model(self._model)

    def apply(self, item: LogItem, out: list[Any]) -> None:
        match item:
            case Memorable(episode=True, tag=tag, event=event) if tag:
                self.library.episode(
                    item.golem, item.id, item.at_ms, event.text, tag, event.tags or ()
                )
            case Memorable():
                self._remember(item, out)
            case Lesson():
                self._associations.learn_outcome(item.golem, item.traits, item.valence)
            case Bequest():
                self._associations.inherit(item.parent, item.golem)
                try:
                    self.library.inherit(item.parent, item.golem, item.at_ms, item.redemptive)
                except InvalidInput as error:
                    self.skip(item, str(error), out)
            case Asked():
                out.append(self._reply(item))

    def _remember(self, item: Memorable, out: list[Any]) -> None:
        try:
            self.library.remember(item.golem, item.id, item.at_ms, item.event, item.tag)
        except InvalidInput as error:
            self.skip(item, str(error), out)
        else:
            self.cold.add(item.golem)

    def _reply(self, asked: Asked) -> Reply:
        slots = [f"{slot}:{asked.golem}" for slot in range(_REPLIES_KEPT)]
        if asked.repeat:
            for kept in filter(None, map(self._replies.get, slots)):
                if kept.request_id == asked.id:
                    return Reply(asked.id, asked.golem, Raw(kept.result), kept.error)
            return Reply(asked.id, asked.golem, error="it was carried out, but its reply is gone")
        result, error = b"null", asked.error
        if error is None:
            try:
                result = json.encode(self._result(asked))
            except InvalidInput as refusal:
                error = str(refusal)
        if len(result) > limits.REPLY_BYTES:
            result, error = b"null", f"the reply is over {limits.REPLY_BYTES:,} bytes; ask for less"
        if not is_read_only(asked.ask):
            count = self._reply_counts.put(asked.golem, self._reply_counts.get(asked.golem, 0) + 1)
            self._replies.put(slots[count % _REPLIES_KEPT], _KeptReply(asked.id, result, error))
        return Reply(asked.id, asked.golem, Raw(result), error)

    def _result(self, asked: Asked) -> object:
        library, golem, now_ms = self.library, asked.golem, asked.clock_ms
        match asked.ask:
            case requests.Recall(query=query, mood=mood, widen=widen):
                if widen:
                    concepts = self._associations.widen(golem, _WIDENING_TERMS)
                    query = replace(query, terms=[*(query.terms or ()), *concepts])
                return library.recall(golem, query, mood or asked.mood, now_ms)
            case requests.Feedback(memory=memory_id, good=good):
                return library.feedback(golem, memory_id, good, now_ms)
            case requests.Forget(memory=memory_id):
                if forgotten := library.forget(golem, memory_id):
                    self._drop_replies(golem)
                return forgotten
            case requests.ListMemories(after=after, limit=limit):
                return library.list(golem, after, limit)
            case requests.Consolidate():
                return library.consolidate(golem, now_ms)
            case requests.MoodSummaries():
                return library.mood_summaries(golem)
            case requests.CheckVector(size=size):
                library.check_vector(golem, size)
            case requests.Reembed():
                return library.reembed(golem)
            case requests.Rpc(requests=text):
                return self._associations.rpc(golem, text)
            case requests.PlanDream():
                load = library.emotional_load(golem)
                episodes = library.dream_selection(golem, asked.mood, now_ms)
                return DreamPlan(load, load > _URGENT_LOAD, episodes)
            case requests.Dream(ids=ids, validated=validated):
                dreamt = library.dream(golem, asked.mood, now_ms, ids, validated)
                consolidated = library.consolidate(golem, now_ms)
                return DreamReport(
                    dreamt.replays, dreamt.load_before, dreamt.load_after, consolidated
                )
        return Raw(asked.answer)

    def _drop_replies(self, golem: str) -> None:
        """A kept reply, a sibling's too, may quote the memory that was just forgotten."""
        home = golem.partition("/")[0]
        for key in [k for k in self._replies if k.partition(":")[2].partition("/")[0] == home]:
            self._replies.drop(key)

    def _embed(self, text: str) -> memoryview | None:
        with suppress(Unavailable):
            return memoryview(self.library.embedder.embed([text], keep=False)[0]).cast("b")
        return None
