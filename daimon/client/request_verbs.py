"""The verbs that wait for an answer: memory, gut feelings, dreams, proposals and testaments."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from uuid import uuid4

import msgspec

from daimon.client.advice_query import AdviceQuery
from daimon.client.adviser import Adviser
from daimon.client.backend import Backend, former_names
from daimon.client.encoding import checked, plain, request_payload, traits_of
from daimon.client.playbook import markdown
from daimon.schemas import requests
from daimon.schemas.config import Config
from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.events import Remember
from daimon.schemas.experience import (
    DreamPlan,
    DreamReport,
    Gut,
    Learned,
    Ruling,
    Testament,
    unknown_gut,
)
from daimon.schemas.memory import Consolidated, Factors, Hit, Memory, MoodSummary, Recalled
from daimon.schemas.pad import Pad
from daimon.schemas.times import TimeLike, to_ms

T = TypeVar("T")

_PAGE = 100
_WAREHOUSE_WAIT_S = 10.0


class Hits(list[Hit]):
    """Best first. `notes` say if the search was degraded, as to BM25 alone."""

    def __init__(self, recalled: Recalled) -> None:
        super().__init__(recalled.hits)
        self.notes: tuple[str, ...] = recalled.notes
        self.weights: Factors = recalled.weights
        self.ruminating: bool = recalled.ruminating


class RequestVerbs:
    """Each sees every earlier write of this client. A refusal raises `InvalidInput`, and no
    answer within `request_timeout` raises `Unavailable`. Where a verb takes `request_id`, a
    retry with the same one is not carried out twice."""

    def __init__(self, backend: Backend, config: Config) -> None:
        self._backend = backend
        self._config = config
        self._adviser = Adviser(backend, config)
        self._vector_sizes: dict[str, int] = {}

    def remember(
        self,
        /,
        golem: str,
        text: str,
        *,
        id: str | None = None,
        ts: TimeLike | None = None,
        **fields: Any,
    ) -> str:
        """Store a memory and return its id. `fields` are those of `memory.remember`.

        The same memory can be sent again under its `id`. Another can have that id only once the
        first has been forgotten.
        """
        if unknown := fields.keys() - set(Remember.__struct_fields__):
            raise InvalidInput(f"a memory has no field `{min(unknown)}`")
        given_id = None if id is None else str(id)
        id = uuid4().hex if id is None else id
        event = {"type": "memory.remember", "golem": golem, "text": text, "id": id, "ts": ts}
        payload, parsed = checked(event | fields)
        assert isinstance(parsed, Remember)
        size = len(parsed.vector or ())
        if parsed.vector and not any(parsed.vector):
            raise InvalidInput("`vector` is all zeros, so it points nowhere")
        if given_id or self._vector_sizes.get(golem) != size:
            if self._ask(golem, requests.CheckMemory, size=size, memory=given_id):
                self._ask(golem, requests.ReleaseId, memory=given_id)
            self._vector_sizes[golem] = size
        self._backend.publish_confirmed(payload, golem)
        return id

    def recall(
        self,
        /,
        golem: str,
        text: str = "",
        k: int = 10,
        *,
        at: TimeLike | None = None,
        mood: Pad | None = None,
        widen: bool = False,
        request_id: str | None = None,
        **filters: Any,
    ) -> Hits:
        """The `k` best memories by recency, importance, relevance and mood.

        With `at`, nothing later is returned and nothing changes. An unknown filter is an error.
        """
        query = {"text": text, "k": k, **filters}
        if not self._config.enabled or self._config.shadow:
            query["mode"] = "plain"
        if at is not None:
            query["at_ms"] = to_ms(at, "at")
            mood = mood or self._adviser.advise(AdviceQuery(golem), to_ms(at, "at"))[0].mood
        ask = {"query": query, "mood": mood, "widen": widen}
        return Hits(self._ask(golem, requests.Recall, request_id, **ask))

    def feedback(
        self, golem: str, id: str, good: bool = True, *, request_id: str | None = None
    ) -> Memory:
        """Say whether a recalled memory helped."""
        return self._ask(golem, requests.Feedback, request_id, memory=id, good=good)

    def forget(self, golem: str, id: str) -> int:
        """Erase a memory and all that was made from it. Returns how many memories went."""
        return self._erase(golem, requests.Forget, memory=id)

    def erase(self, scope: str, user: str | None = None) -> int:
        """Erase all that names `user` in a golem or a clade, or with no user all its text.

        That is memories, the errors of calls, the tasks of runs, and dead letters. Returns how many
        memories went.
        """
        return self._erase(scope, requests.Erase, user=user)

    def _erase(self, golem: str, verb: type[requests.Ask[int]], **fields: Any) -> int:
        count = self._ask(golem, verb, **fields)
        # A golem that has moved has left its texts, its calls and its heirs under its former names.
        for present, names in former_names(self._backend, golem).items():
            for name in names if verb is requests.Erase or present == golem else ():
                self._ask(name, verb, **fields)
        # For the warehouse. A materializer that is down erases when it comes back.
        with suppress(Unavailable):
            wait_s = min(_WAREHOUSE_WAIT_S, self._config.request_timeout)
            self._backend.flush(wait_s, lambda lag: None)
        return count

    def memories(
        self, golem: str, *, after: str | None = None, limit: int | None = None
    ) -> list[Memory]:
        """In the order written: all of them, or `limit` after the one whose id is `after`."""
        if limit is not None and limit < 0:
            raise InvalidInput(f"`limit` is {limit}; it must be 0 or more")
        return list(self._pages(golem, after, limit))

    def consolidate(self, golem: str) -> Consolidated:
        """Merge near-duplicates, form insights, prune faded episodes and summarise the mood."""
        return self._ask(golem, requests.Consolidate)

    def mood_summaries(self, golem: str) -> list[MoodSummary]:
        """Those that consolidations left and those inherited, oldest first."""
        return self._ask(golem, requests.MoodSummaries)

    def reembed(self, golem: str) -> int:
        """Drop the vectors that came with memories, so that the model embeds their texts."""
        self._vector_sizes.pop(golem, None)
        return self._ask(golem, requests.Reembed)

    def rpc(self, golem: str, calls: Any, *, request_id: str | None = None) -> list[dict[str, Any]]:
        """JSON-RPC 2.0 on the associative network: one request or a batch, or their JSON text."""
        if isinstance(calls, bytes):
            calls = calls.decode(errors="replace")
        try:
            # Not msgspec, which would turn a NaN into null before it could be refused.
            text = calls if isinstance(calls, str) else json.dumps(calls, default=plain)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidInput(f"nothing was sent: {error}") from None
        return self._ask(golem, requests.Rpc, request_id, requests=text)

    def gut(
        self,
        golem: str,
        situation: str | Iterable[str] | None = None,
        params: Mapping[str, float | bool | str] | None = None,
        *,
        object: str | None = None,
        peek: bool = False,
    ) -> Gut:
        """How things like this have turned out. A warning tightens advice, unless you `peek`."""
        traits = traits_of(situation)
        ask = {"situation": traits, "params": params or {}, "object": object, "peek": peek}
        gut = self._ask(golem, requests.AskGut, None, **ask)
        silenced = not self._config.enabled or self._config.shadow
        return unknown_gut() if silenced else gut

    def learned(self, golem: str) -> Learned:
        """Its markers, beliefs, rolling text and trust in others."""
        return self._ask(golem, requests.AskLearned)

    def propose(
        self,
        golem: str,
        proposal: Mapping[str, Any],
        *,
        ts: TimeLike | None = None,
        request_id: str | None = None,
    ) -> list[Ruling]:
        """Offer a model's `valence_changes`, `beliefs` and `memory_append`, each to be ruled on."""
        return self._ask(golem, requests.Propose, request_id, ts, proposal=proposal)

    def dream_plan(self, golem: str) -> DreamPlan:
        """The emotional load, whether a dream is urgent, and what it would replay."""
        return self._ask(golem, requests.PlanDream)

    def dream(
        self,
        golem: str,
        ids: Sequence[str] | None = None,
        *,
        validated: Sequence[str] = (),
        request_id: str | None = None,
    ) -> DreamReport:
        """One cycle: calm the planned episodes, or `ids`, strengthen `validated`, consolidate."""
        return self._ask(golem, requests.Dream, request_id, ids=ids, validated=validated)

    def testament(self, golem: str) -> Testament:
        """The review of a golem's life; for one that is alive, of its life so far."""
        return self._ask(golem, requests.AskTestament)

    def playbook(self, golem: str) -> str:
        """Markdown with its best lessons, warnings and beliefs, and a summary of its mood."""
        return markdown(self._ask(golem, requests.AskPlaybook))

    def _pages(self, golem: str, after: str | None, limit: int | None) -> Iterator[Memory]:
        while limit is None or limit > 0:
            size = _PAGE if limit is None else min(_PAGE, limit)
            page = self._ask(golem, requests.ListMemories, after=after, limit=size)
            yield from page
            if len(page) < size:
                return
            after = page[-1].id
            limit = None if limit is None else limit - size

    def _ask(
        self,
        golem: str,
        verb: type[requests.Ask[T]],
        request_id: str | None = None,
        ts: TimeLike | None = None,
        /,
        **fields: Any,
    ) -> T:
        request_id = request_id or uuid4().hex
        payload = request_payload(golem, verb, request_id, ts, fields)
        reply = self._backend.ask(payload, golem, request_id)
        if reply.error is not None:
            raise InvalidInput(reply.error)
        try:
            return verb.decode(reply.result)
        except msgspec.ValidationError:
            raise InvalidInput(f"`request_id` {request_id!r} was used for another verb") from None
