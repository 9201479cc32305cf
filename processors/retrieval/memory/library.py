"""The memories of all the golems in a partition."""

import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.memory import (
    dreams,
    encoding,
    forgetting,
    hearing,
    inheritance,
    moving,
    narrative,
    spaces,
)
from daimon.processors.retrieval.memory.entries import StoredMemory
from daimon.processors.retrieval.memory.erasure import Eraser
from daimon.processors.retrieval.memory.habits import Habits
from daimon.processors.retrieval.memory.lessons import with_memories
from daimon.processors.retrieval.memory.store import Store, Use
from daimon.schemas.emotions import episode_heading
from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.events import Remember, partition_key_of_golem
from daimon.schemas.experience import Lessons
from daimon.schemas.memory import (
    Consolidated,
    Dreamt,
    Embedder,
    EmotionalTag,
    Memory,
    MemorySettings,
    MoodSummary,
    Query,
    Recalled,
)
from daimon.schemas.pad import Pad
from daimon.schemas.records import KnowledgeDelivered
from daimon.schemas.texts import Texts, text_fingerprint


class Library:
    """All state is in `tables`: a library rebuilt from them behaves the same from then on.

    Every time is on the golem's own event clock. `InvalidInput` is raised before anything changes.
    numpy and the model load at the first `recall`, `consolidate` or `warm`. Not thread-safe.
    """

    def __init__(self, tables: Tables, embedder: Embedder) -> None:
        self._store = Store(tables, embedder)

    @property
    def settings(self) -> MemorySettings:
        """Its `model` is for whoever opens the embedder; set `embedder` when it changes."""
        return self._store.settings

    @settings.setter
    def settings(self, settings: MemorySettings) -> None:
        if settings != self._store.settings:
            self._store.settings = settings
            self._store.indexes.clear()

    def scope(self, settings_of: Callable[[str], MemorySettings]) -> None:
        """Give each golem settings of its own. Call it again whenever they change."""
        self._store.settings_of = settings_of
        self._store.indexes.clear()

    def act_for(self, golem: str) -> None:
        """Use its settings until the next call. A sibling's memories still fade by their own."""
        self._store.settings = self._store.settings_of(golem)

    @property
    def embedder(self) -> Embedder:
        return self._store.embedder

    @embedder.setter
    def embedder(self, embedder: Embedder) -> None:
        if embedder is not self._store.embedder:
            self._store.embedder = embedder
            self._store.indexes.clear()

    def remember(
        self, golem: str, memory_id: str, at_ms: int, event: Remember, tag: EmotionalTag | None
    ) -> None:
        """Store a caller's memory. An id in use is replaced, with its feedback and insights."""
        encoding.remember(self._store, golem, memory_id, at_ms, event, tag)

    def hear(self, told: KnowledgeDelivered) -> None:
        """Store what a peer said, in each of its listeners."""
        hearing.hear(self._store, told)

    def episode(
        self,
        golem: str,
        memory_id: str,
        at_ms: int,
        text: str,
        tag: EmotionalTag,
        traits: Sequence[str] = (),
    ) -> Memory | None:
        """Record an intense event; None if the id is in use or it repeats a recent episode."""
        entry = encoding.episode(self._store, golem, memory_id, at_ms, text, tag, traits)
        return entry.shown() if entry else None

    def recall(
        self, golem: str, query: Query, mood: Pad, now_ms: int, *, lessons: bool = False
    ) -> Recalled:
        """The best `query.k` memories. Unless `query.at_ms` is set, this changes state.

        With `lessons`, episodes and insights are left out, and a memory counts as on topic if it
        matches about as well as one that is.
        """
        from daimon.processors.retrieval.memory.recall import recall  # Loads numpy.

        recalled = recall(self._store, golem, query, mood, now_ms, lessons)
        self._store.trim_indexes()
        return recalled

    def take_use(self) -> Use:
        """What recalls have changed since the last call."""
        use, self._store.use = self._store.use, Use()
        return use

    def repeat_use(self, golem: str, use: Use, now_ms: int) -> None:
        """Change what those recalls did, in the memories that are still there."""
        store = self._store
        if use.habits:
            habits = store.habits.put(golem, store.habits.get(golem) or Habits())
            habits.since_contrarian, habits.brooding = use.habits
        for memory_id, edge in use.edges.items():
            if entry := store.shelf(golem).find(memory_id):
                with store.editing(entry) as trace:
                    trace.accessed_ms = max(trace.accessed_ms, now_ms)
                    trace.edge = edge
        for owner, seq in use.embedded.items():
            if store.shelf(owner).entries:
                totals = store.totals(owner)
                totals.embedded = min(seq, totals.written)

    def wordings(self) -> set[tuple[str, bytes]]:
        """Of all that callers and peers gave: each with its golem, or its clade if it was heard."""
        return {
            (
                partition_key_of_golem(golem) if content.heard else golem,
                text_fingerprint(content.text),
            )
            for golem in self._store.golems()
            for content in (entry.content for entry in self._store.shelf(golem).entries.values())
            if content.origin == "remembered" and not content.lineage
        }

    def reword_causes(self, reword: Callable[[str], str]) -> None:
        """Wherever a row's cause is quoted: in episodes, their insights, tags and summaries."""
        store = self._store
        for golem in store.golems():
            for entry in store.shelf(golem).entries.values():
                content = entry.content
                sources = content.provenance.sources if content.provenance else ()
                if content.origin == "episode" or any("episode:" in each for each in sources):
                    content = replace(content, text=reword(content.text))
                if tag := content.tag:
                    content = replace(content, tag=replace(tag, trigger=reword(tag.trigger)))
                if content.text != entry.content.text:
                    store.embedder.discard([entry.content.text])
                if content != entry.content:
                    store.rewrite(entry, content)
            summaries = store.summaries.get(golem, [])
            reworded = [replace(s, highlights=tuple(map(reword, s.highlights))) for s in summaries]
            if reworded != summaries:
                store.summaries.put(golem, reworded)

    def eraser(self, texts: Texts) -> Eraser:
        return Eraser(self._store, texts)

    def feedback(self, golem: str, memory_id: str, good: bool, now_ms: int) -> Memory:
        """Record whether a memory helped. The weights learn once per time it was recalled."""
        store = self._store
        entry = self._require(golem, memory_id)
        with store.editing(entry) as trace:
            if good:
                trace.validated += 1
                trace.strength += 1
                trace.accessed_ms = max(trace.accessed_ms, now_ms)
            else:
                trace.contradicted += 1
            if trace.edge:
                habits = store.habits.put(golem, store.habits.get(golem) or Habits())
                habits.learn(trace.edge, good, store.settings)
                trace.edge = None
        return entry.shown()

    def credit(self, golem: str, ids: Sequence[str], good: bool, now_ms: int) -> None:
        """Feedback from a result, once for each memory that is still there.

        A loss does not count against a caution, which it may well have borne out.
        """
        found = (self._store.shelf(golem).find(memory_id) for memory_id in ids)
        for entry in {entry.id: entry for entry in found if entry}.values():
            if good or not entry.is_caution:
                self.feedback(golem, entry.id, good, now_ms)

    def told_by(self, golem: str, memory_id: str) -> str | None:
        """The peer that a memory was heard from. A `source` that a caller gave may be anything."""
        content = self._require(golem, memory_id).content
        return content.source if content.heard else None

    def setbacks(self, golem: str) -> Iterator[tuple[str, tuple[str, ...]]]:
        """What happened in each unpleasant episode, and its tags. The most intense is first."""
        contents = (entry.content for entry in self._store.shelf(golem).episodes.values())
        felt = [(c.tag, c) for c in contents if c.tag and c.valence < 0]
        felt.sort(key=lambda pair: (pair[0].intensity, pair[1].ts, pair[1].text, pair[1].tags))
        for tag, content in reversed(felt):
            heading = episode_heading(tag.emotion, tag.intensity)
            yield content.text.removeprefix(heading), content.tags

    def forget(self, golem: str, memory_id: str) -> int:
        """Erase a memory, its insights and its descendants' copies. Returns how many went."""
        return forgetting.forget(self._store, golem, memory_id)

    def episode_of(self, golem: str, likely_id: str, at_ms: int, trigger: str | None) -> str | None:
        """The id of the episode that an event at `at_ms` left, or None if it left none.

        That is `likely_id`, unless an upgrade has numbered the event anew. With `trigger`, the
        episode is then found by that and the time. It may be gone while an heir still has a copy.
        """
        shelf = self._store.shelf(golem)
        likely = shelf.entries.get(likely_id)
        if likely and at_ms in (likely.content.ts, likely.trace.first_ms):
            return likely_id
        for entry in shelf.episodes.values() if trigger else ():
            tag = entry.content.tag
            if entry.content.ts == at_ms and tag and tag.trigger == trigger:
                return entry.id
        return None if likely else likely_id

    def get(self, golem: str, memory_id: str) -> Memory | None:
        """The id of a merged duplicate finds the memory that absorbed it."""
        entry = self._store.shelf(golem).find(memory_id)
        return entry.shown() if entry else None

    def count(self, golem: str) -> int:
        return len(self._store.shelf(golem).entries)

    def list(self, golem: str, after: str | None = None, limit: int = 100) -> builtins.list[Memory]:
        """Memories in the order written, starting after the one whose id is `after`."""
        if limit < 0:
            raise InvalidInput(f"`limit` is {limit}; it must be 0 or more")
        seq = 0 if after is None else self._require(golem, after).trace.seq
        entries = self._store.shelf(golem).entries.values()
        return [e.shown() for e in islice((e for e in entries if e.trace.seq > seq), limit)]

    def consolidate(self, golem: str, now_ms: int) -> Consolidated:
        """Summarise the mood, merge duplicates, form insights, and prune what has faded."""
        from daimon.processors.retrieval.memory.consolidation import consolidate  # Loads numpy.

        report = consolidate(self._store, golem, now_ms)
        self._store.trim_indexes()
        return report

    def mood_summary(self, golem: str, since_ms: int | None = None) -> MoodSummary | None:
        """Of the golem's own tagged memories from `since_ms` on; None if there are none."""
        entries = self._store.shelf(golem).entries.values()
        recent = (e for e in entries if since_ms is None or e.content.ts >= since_ms)
        return narrative.summarise(golem, recent)

    def mood_summaries(self, golem: str) -> builtins.list[MoodSummary]:
        """Those inherited and those that consolidations left, oldest first."""
        return [*self._store.summaries.get(golem, ())]

    def emotional_load(self, golem: str) -> float:
        """The mean absolute arousal of the last 50 emotional memories, as dreams left them."""
        return dreams.load(self._store.shelf(golem))

    def dream_selection(self, golem: str, mood: Pad, now_ms: int) -> builtins.list[Memory]:
        """What `dream` would replay. Changes nothing."""
        return [entry.shown() for entry in dreams.select(self._store, golem, mood, now_ms)]

    def dream(
        self,
        golem: str,
        mood: Pad,
        now_ms: int,
        ids: Sequence[str] | None = None,
        validated: Sequence[str] = (),
    ) -> Dreamt:
        """Calm `ids`, or the selection, and strengthen those `validated`. Skips ids now gone."""
        return dreams.dream(self._store, golem, mood, now_ms, ids, validated)

    def inherit(self, parent: str, child: str, at_ms: int, redemptive: bool = False) -> int:
        """Copy the parent's best memories and its mood summaries, once. Returns how many."""
        return inheritance.inherit(self._store, parent, child, at_ms, redemptive)

    def to_move(self, golem: str) -> Iterator[moving.MovedMemory]:
        return moving.memories_of(self._store, golem)

    def begin_adoption(self, golem: str) -> None:
        moving.clear(self._store, golem)

    def adopt(self, golem: str, moved: moving.MovedMemory) -> None:
        moving.adopt(self._store, golem, moved)

    def heirs(self, golem: str) -> builtins.list[str]:
        """In the order of their birth."""
        return [*self._store.heirs.get(golem, ())]

    def lessons(self, golem: str, lessons: Lessons) -> Lessons:
        """`lessons`, with the golem's best tips and warnings."""
        return with_memories(self._store, golem, lessons)

    def check_vector(self, golem: str, size: int) -> None:
        """Refuse now what `remember` would refuse for the size of its vector (0 for none)."""
        spaces.check_memory(self._store.shelf(golem), golem, "", bytes(size) or None)

    def reembed(self, golem: str) -> int:
        """Drop the caller's vectors, so that the model embeds the texts. Returns how many."""
        return spaces.reembed(self._store, golem)

    def warm(self, golem: str) -> None:
        """Index and embed now what the next recall would have to. Changes no state."""
        if self.count(golem):
            index = self._store.index(golem)
            if not index.dimension:
                with suppress(Unavailable):
                    self.embedder.require_model()
                    index.embed(index.alive().nonzero()[0], self.embedder)
            self._store.trim_indexes()

    def evict_idle(self) -> None:
        """Free the indexes not searched since the last call. Call it every few minutes."""
        indexes = self._store.indexes
        for golem, index in [*indexes.items()]:
            if not index.used:
                del indexes[golem]
            index.used = False

    def is_indexed(self, golem: str) -> bool:
        return golem in self._store.indexes

    def index_bytes(self) -> int:
        """An estimate of the RAM that indexes hold."""
        return sum(index.nbytes for index in self._store.indexes.values())

    def _require(self, golem: str, memory_id: str) -> StoredMemory:
        entry = self._store.shelf(golem).find(memory_id)
        if entry is None:
            raise InvalidInput(
                f"{golem!r} has no memory {memory_id!r}; it may have been forgotten or pruned, "
                "or belong to a sibling"
            )
        return entry
