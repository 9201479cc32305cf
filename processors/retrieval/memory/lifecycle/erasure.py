"""Forgetting, erasing and retracting: which memories go, and which stored texts go with them.

An erasure is given the key of its own place among the texts, and reaches only earlier ones. So when
it is folded again, it spares what was written since.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from daimon.processors.retrieval.memory.lifecycle import forgetting
from daimon.processors.retrieval.memory.storage.records import StoredMemory
from daimon.processors.retrieval.memory.storage.store import MemoryStore, RemovedMemory
from daimon.schemas.digests import digest
from daimon.schemas.events import Knowledge, partition_key_of_golem
from daimon.schemas.parsing import stored_event
from daimon.schemas.records import KnowledgeRetracted
from daimon.schemas.texts import Erased, TextKind, Texts, text_fingerprint


class Eraser:
    """Each method changes the memory store, and gives what the caller must erase elsewhere."""

    def __init__(self, store: MemoryStore, texts: Texts) -> None:
        self._store = store
        self._texts = texts

    def forget(self, golem: str, memory_id: str, before_key: str | None) -> Erased:
        """Shared knowledge is one text, so all its listeners forget it."""
        entry = self._store.memories(golem).find(memory_id)
        owners = self._store.clade(golem) if entry and _is_from_peer(entry) else [golem]
        with self._store.recording_removals() as removed:
            for owner in owners:
                forgetting.forget(self._store, owner, memory_id)
        keys = self._texts.of_events(golem, "memory", [memory_id], before_key) if before_key else []
        return self._erased(removed, keys, before_key)

    def erase(self, scope: str, user: str | None, before_key: str | None) -> Erased:
        """`scope` is a golem or a clade."""
        user = digest(user)
        golems = [scope] if "/" in scope else self._store.members(scope)
        entries = (entry for golem in golems for entry in self._entries(golem))
        to_remove = [
            entry for entry in entries if user is None or digest(entry.content.user) == user
        ]
        keys = self._texts.of_scope(scope, user, before_key) if before_key else []
        return self._remove(to_remove, keys, before_key)

    def retract_knowledge(self, retraction: KnowledgeRetracted) -> Erased:
        before_key = retraction.text_key
        keys = (
            self._texts.of_events(retraction.golem, "knowledge", [retraction.event_id], before_key)
            if before_key
            else []
        )
        events = (stored_event(self._texts, key) for key in keys)
        said = {
            text_fingerprint(each.text) for each in events if type(each) is Knowledge and each.text
        }
        said.update([retraction.fingerprint] if retraction.fingerprint else ())

        def is_retracted(entry: StoredMemory) -> bool:
            content = entry.content
            if said:
                return text_fingerprint(content.text) in said
            # It had no text, or a crash followed its erasure. Others from that moment have theirs.
            told = (content.ts, content.source, list(content.tags))
            if told != (retraction.at_ms, retraction.source, retraction.traits):
                return False
            fingerprint = text_fingerprint(content.text)
            return not (
                before_key
                and self._texts.of_fingerprint(entry.golem, "knowledge", fingerprint, before_key)
            )

        return self._remove(
            list(filter(is_retracted, self._peer_memories_in_clade(retraction.golem))),
            keys,
            before_key,
        )

    def _remove(
        self, to_remove: list[StoredMemory], keys: list[str], before_key: str | None
    ) -> Erased:
        by_golem: dict[str, list[str]] = {}
        for entry in to_remove:
            by_golem.setdefault(entry.golem, []).append(entry.id)
        with self._store.recording_removals() as removed:
            for golem, ids in by_golem.items():
                forgetting.forget(self._store, golem, *ids)
        return self._erased(removed, keys, before_key)

    def _erased(
        self, removed: list[RemovedMemory], keys: list[str], before_key: str | None
    ) -> Erased:
        found = {*keys, *(self._keys_of(removed, set(keys), before_key) if before_key else ())}
        memories = [(entry.golem, entry.id) for entry, _ in removed]
        aliases = [(entry.golem, alias) for entry, aliases in removed for alias in aliases]
        return Erased(sorted(found), memories, aliases)

    def _keys_of(
        self, removed: list[RemovedMemory], known: set[str], before_key: str
    ) -> Iterator[str]:
        """A text is found by its event's id. If it had none, it is found by its fingerprint."""
        #: By whose memories are searched: the fingerprints of those that are left.
        left: dict[tuple[str, bool], set[bytes]] = {}
        for entry, aliases in removed:
            content, golem = entry.content, entry.golem
            # A move makes a text of every memory, whatever its origin.
            by_id = self._texts.of_events(golem, "memory", [entry.id, *aliases], before_key)
            yield from by_id
            if content.origin != "remembered" or content.lineage:
                continue
            fingerprint = text_fingerprint(content.text)
            kind: TextKind = "knowledge" if content.from_peer else "memory"
            others = set(
                self._texts.of_fingerprint(golem, kind, fingerprint, before_key)
            ).difference(by_id)
            if not others.issubset(known):
                searched = (
                    partition_key_of_golem(golem) if content.from_peer else golem,
                    content.from_peer,
                )
                if searched not in left:
                    entries = (
                        self._peer_memories_in_clade(golem)
                        if content.from_peer
                        else self._entries(golem)
                    )
                    left[searched] = {text_fingerprint(each.content.text) for each in entries}
                yield from () if fingerprint in left[searched] else others

    def _entries(self, golem: str) -> Iterable[StoredMemory]:
        return self._store.memories(golem).entries.values()

    def _peer_memories_in_clade(self, golem: str) -> Iterator[StoredMemory]:
        """What anyone in the golem's clade has been told."""
        clade = self._store.clade(golem)
        return (entry for each in clade for entry in self._entries(each) if _is_from_peer(entry))


def _is_from_peer(entry: StoredMemory) -> bool:
    return entry.content.from_peer and not entry.content.lineage


def fingerprints(store: MemoryStore) -> set[tuple[str, bytes]]:
    """Of all that callers and peers gave: each with its golem, or its clade if it was heard."""
    return {
        (
            partition_key_of_golem(golem) if content.from_peer else golem,
            text_fingerprint(content.text),
        )
        for golem in store.golems()
        for content in (entry.content for entry in store.memories(golem).entries.values())
        if content.origin == "remembered" and not content.lineage
    }


def reword_causes(store: MemoryStore, reword: Callable[[str], str]) -> None:
    """Wherever a row's cause is quoted: in episodes, their insights, tags and summaries."""
    for golem in store.golems():
        for entry in store.memories(golem).entries.values():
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
