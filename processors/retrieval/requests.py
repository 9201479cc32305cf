"""Retrieval's part in requests. It is the last stage to see one, so it sends every reply."""

from typing import assert_never

from msgspec import Raw, Struct
from msgspec.structs import replace

from daimon.processors.fold.tables import Tables, by_name
from daimon.processors.retrieval.associations import Associations
from daimon.processors.retrieval.briefing import add_memories
from daimon.processors.retrieval.memory.library import Library
from daimon.schemas import limits, requests
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import home_of_golem
from daimon.schemas.experience import DreamPlan, DreamReport, Playbook
from daimon.schemas.records import Asked
from daimon.schemas.requests import Reply
from daimon.schemas.times import HOUR_MS

_REPLIES_KEPT = 4
_WIDENING_TERMS = 8
_URGENT_LOAD = 0.5
#: One dream may leave the load high, and the next turn must not dream again.
_BETWEEN_DREAMS_MS = HOUR_MS


class _KeptReply(Struct, frozen=True, gc=False, array_like=True):
    request_id: str
    result: bytes
    error: str | None


def _golem_of(slot: str) -> str:
    return slot.partition(":")[2]


class RetrievalRequests:
    def __init__(self, tables: Tables, library: Library, associations: Associations) -> None:
        self._tables = tables
        self._library = library
        self._associations = associations
        #: For retries: each golem's last few replies, and how many it has had.
        self._replies = tables.open("replies", _KeptReply, _golem_of)
        self._reply_counts = tables.open("reply_counts", int, by_name)
        #: When each golem last dreamt. It is kept only with `auto_dream`.
        self._dreamt_ms = tables.open("dreamt", int, by_name)

    def reply(self, asked: Asked) -> Reply:
        if not isinstance(asked.ask, requests.AskLearned):
            self._tables.bring_back(asked.golem)
        slots = [f"{slot}:{asked.golem}" for slot in range(_REPLIES_KEPT)]
        if asked.repeat:
            for kept in filter(None, map(self._replies.get, slots)):
                if kept.request_id == asked.id:
                    return Reply(asked.id, asked.golem, Raw(kept.result), kept.error)
            return Reply(asked.id, asked.golem, error="it was carried out, but its reply is gone")
        result = b"null"
        error = asked.error
        if error is None:
            try:
                result = self._carry_out(asked)
            except InvalidInput as refusal:
                error = str(refusal)
        if len(result) > limits.REPLY_BYTES:
            result = b"null"
            error = f"the reply is over {limits.REPLY_BYTES:,} bytes; ask for less"
        if not asked.ask.only_reads:
            count = self._reply_counts.put(asked.golem, self._reply_counts.get(asked.golem, 0) + 1)
            self._replies.put(slots[count % _REPLIES_KEPT], _KeptReply(asked.id, result, error))
        return Reply(asked.id, asked.golem, Raw(result), error)

    def _carry_out(self, asked: Asked) -> bytes:
        library = self._library
        golem = asked.golem
        now_ms = asked.clock_ms
        match ask := asked.ask:
            case requests.Recall():
                query = ask.query
                if ask.widen:
                    concepts = self._associations.widen(golem, _WIDENING_TERMS)
                    query = replace(query, terms=[*(query.terms or ()), *concepts])
                return ask.encode(library.recall(golem, query, ask.mood or asked.mood, now_ms))
            case requests.Feedback():
                return ask.encode(library.feedback(golem, ask.memory, ask.good, now_ms))
            case requests.Forget():
                if forgotten := library.forget(golem, ask.memory):
                    self._drop_replies(golem)
                return ask.encode(forgotten)
            case requests.ListMemories():
                return ask.encode(library.list(golem, ask.after, ask.limit))
            case requests.Consolidate():
                return ask.encode(library.consolidate(golem, now_ms))
            case requests.MoodSummaries():
                return ask.encode(library.mood_summaries(golem))
            case requests.CheckVector():
                library.check_vector(golem, ask.size)
                return ask.encode(None)
            case requests.Reembed():
                return ask.encode(library.reembed(golem))
            case requests.Rpc():
                return ask.encode(self._associations.rpc(golem, ask.requests))
            case requests.PlanDream():
                load = library.emotional_load(golem)
                episodes = library.dream_selection(golem, asked.mood, now_ms)
                return ask.encode(
                    DreamPlan(load=load, urgent=load > _URGENT_LOAD, episodes=episodes)
                )
            case requests.Brief():
                parts = ask.decode(asked.answer)
                add_memories(parts, library, golem, ask, asked.mood, now_ms)
                parts.dream_due = not ask.only_reads and self._is_dream_due(golem, now_ms)
                return ask.encode(parts)
            case requests.Dream():
                if library.settings.auto_dream:
                    self._dreamt_ms.put(golem, now_ms)
                dreamt = library.dream(golem, asked.mood, now_ms, ask.ids, ask.validated)
                report = DreamReport(
                    replays=dreamt.replays,
                    load_before=dreamt.load_before,
                    load_after=dreamt.load_after,
                    consolidated=library.consolidate(golem, now_ms),
                )
                return ask.encode(report)
            case requests.AskTestament():
                review = ask.decode(asked.answer)
                lessons = library.lessons(golem, review.lessons)
                return ask.encode(replace(review, lessons=lessons, heirs=library.heirs(golem)))
            case requests.AskPlaybook():
                lessons = library.lessons(golem, ask.decode(asked.answer).lessons)
                return ask.encode(Playbook(golem, lessons, asked.mood, library.mood_summary(golem)))
            case requests.AskGut() | requests.AskLearned() | requests.Propose():
                return asked.answer  # From earlier stages.
            case _:
                assert_never(ask)

    def _is_dream_due(self, golem: str, now_ms: int) -> bool:
        last_ms = self._dreamt_ms.get(golem)
        return (
            self._library.settings.auto_dream
            and (last_ms is None or now_ms - last_ms >= _BETWEEN_DREAMS_MS)
            and self._library.emotional_load(golem) > _URGENT_LOAD
        )

    def _drop_replies(self, golem: str) -> None:
        """A kept reply, a sibling's too, may quote the memory that was just forgotten."""
        home = home_of_golem(golem)
        for slot in [*self._replies, *self._tables.spilt_keys(self._replies)]:
            if home_of_golem(_golem_of(slot)) == home:
                self._tables.drop(self._replies, slot)
