"""Forgetting, erasing and retracting: which memories go, and which stored texts go with them.

An erasure is given the key of its own place among the texts, and reaches only earlier ones. So when
it is folded again, it spares what was written since.
"""

from collections.abc import Iterable, Iterator

from daimon.processors.retrieval.memory import forgetting
from daimon.processors.retrieval.memory.entries import StoredMemory
from daimon.processors.retrieval.memory.store import Removed, Store
from daimon.schemas.digests import digest
from daimon.schemas.events import Knowledge, partition_key_of_golem
from daimon.schemas.parsing import stored_event
from daimon.schemas.records import KnowledgeRetracted
from daimon.schemas.texts import Erased, TextKind, Texts, text_fingerprint


class Eraser:
    """Each method changes the memory store, and gives what the caller must erase elsewhere."""

    def __init__(self, store: Store, texts: Texts) -> None:
        self._store = store
        self._texts = texts

    def forget(self, golem: str, memory_id: str, place: str | None) -> Erased:
        """Shared knowledge is one text, so all its listeners forget it."""
        entry = self._store.shelf(golem).find(memory_id)
        owners = self._store.clade(golem) if entry and _is_heard(entry) else [golem]
        with self._store.noting_removals() as removed:
            for owner in owners:
                forgetting.forget(self._store, owner, memory_id)
        keys = self._texts.of_events(golem, "memory", [memory_id], place) if place else []
        return self._erased(removed, keys, place)

    def erase(self, scope: str, user: str | None, place: str | None) -> Erased:
        """`scope` is a golem or a clade."""
        user = digest(user)
        golems = [scope] if "/" in scope else self._store.members(scope)
        entries = (entry for golem in golems for entry in self._entries(golem))
        doomed = [entry for entry in entries if user is None or digest(entry.content.user) == user]
        keys = self._texts.of_scope(scope, user, place) if place else []
        return self._remove(doomed, keys, place)

    def untell(self, untold: KnowledgeRetracted) -> Erased:
        place = untold.text_key
        keys = (
            self._texts.of_events(untold.golem, "knowledge", [untold.event_id], place)
            if place
            else []
        )
        events = (stored_event(self._texts, key) for key in keys)
        said = {
            text_fingerprint(each.text) for each in events if type(each) is Knowledge and each.text
        }
        said.update([untold.fingerprint] if untold.fingerprint else ())

        def is_retracted(entry: StoredMemory) -> bool:
            content = entry.content
            if said:
                return text_fingerprint(content.text) in said
            # It had no text, or a crash followed its erasure. Others from that moment have theirs.
            told = (content.ts, content.source, list(content.tags))
            if told != (untold.at_ms, untold.source, untold.traits):
                return False
            wording = text_fingerprint(content.text)
            return not (
                place and self._texts.of_fingerprint(entry.golem, "knowledge", wording, place)
            )

        return self._remove(list(filter(is_retracted, self._heard_by(untold.golem))), keys, place)

    def _remove(self, doomed: list[StoredMemory], keys: list[str], place: str | None) -> Erased:
        by_golem: dict[str, list[str]] = {}
        for entry in doomed:
            by_golem.setdefault(entry.golem, []).append(entry.id)
        with self._store.noting_removals() as removed:
            for golem, ids in by_golem.items():
                forgetting.forget(self._store, golem, *ids)
        return self._erased(removed, keys, place)

    def _erased(self, removed: list[Removed], keys: list[str], place: str | None) -> Erased:
        found = {*keys, *(self._keys_of(removed, set(keys), place) if place else ())}
        memories = [(entry.golem, entry.id) for entry, _ in removed]
        aliases = [(entry.golem, alias) for entry, aliases in removed for alias in aliases]
        return Erased(sorted(found), memories, aliases)

    def _keys_of(self, removed: list[Removed], known: set[str], place: str) -> Iterator[str]:
        """A text is found by its event's id. If it had none, it is found by its wording."""
        #: By whose memories are searched: the wordings of those that are left.
        left: dict[tuple[str, bool], set[bytes]] = {}
        for entry, aliases in removed:
            content, golem = entry.content, entry.golem
            # A move makes a text of every memory, whatever its origin.
            by_id = self._texts.of_events(golem, "memory", [entry.id, *aliases], place)
            yield from by_id
            if content.origin != "remembered" or content.lineage:
                continue
            wording = text_fingerprint(content.text)
            kind: TextKind = "knowledge" if content.heard else "memory"
            others = set(self._texts.of_fingerprint(golem, kind, wording, place)).difference(by_id)
            if not others.issubset(known):
                searched = (
                    partition_key_of_golem(golem) if content.heard else golem,
                    content.heard,
                )
                if searched not in left:
                    entries = self._heard_by(golem) if content.heard else self._entries(golem)
                    left[searched] = {text_fingerprint(each.content.text) for each in entries}
                yield from () if wording in left[searched] else others

    def _entries(self, golem: str) -> Iterable[StoredMemory]:
        return self._store.shelf(golem).entries.values()

    def _heard_by(self, golem: str) -> Iterator[StoredMemory]:
        """What anyone in the golem's clade has been told."""
        clade = self._store.clade(golem)
        return (entry for each in clade for entry in self._entries(each) if _is_heard(entry))


def _is_heard(entry: StoredMemory) -> bool:
    return entry.content.heard and not entry.content.lineage
