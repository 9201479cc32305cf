"""The rules of retrieval that differ between rules versions, as they are now."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from daimon.processors.retrieval.memory import words
from daimon.processors.retrieval.memory.entries import StoredMemory
from daimon.processors.valence.lean import lean_of
from daimon.schemas.associations import AssociationSettings
from daimon.schemas.events import Remember
from daimon.schemas.memory import Consolidated, MemorySettings, Query
from daimon.schemas.pad import Pad

if TYPE_CHECKING:
    from daimon.processors.retrieval.memory.budget import Steps
    from daimon.processors.retrieval.memory.candidates import Candidates
    from daimon.processors.retrieval.memory.relevance import Relevance
    from daimon.processors.retrieval.memory.store import Store


class Variants(NamedTuple):
    #: The work budget of one batch of JSON-RPC calls.
    rpc_steps: Callable[[AssociationSettings], float]
    #: Whether its dead letters go to the `dead_letters` table, and not only to the topic.
    tables_letters: bool
    #: The work budget of one recall.
    memory_steps: Callable[[MemorySettings], float]
    #: The words that a text is indexed under.
    stems: Callable[[str], list[str]]
    #: Who says a text, if it may be a turn of dialogue.
    speaker: Callable[[str], str]
    #: How far a new memory's words make it a caution or an opportunity, if they are to be read.
    lean: Callable[[Remember, int], float | None]
    #: The valence, of either sign, from which a new memory is pinned.
    pinning_valence: Callable[[MemorySettings], float]
    #: What the mood is compared with. Its length is at most 1.
    feeling: Callable[[StoredMemory], Pad]
    measure: Callable[[Store, Candidates, Query, bytes | None, int, Steps], Relevance]
    consolidate: Callable[[Store, str, int], Consolidated]


def on_demand(module: str, function: str) -> Callable[..., Any]:
    """A function of this stage whose module loads numpy, which a golem may never need."""
    return lambda *args: getattr(import_module(f"{__package__}.{module}"), function)(*args)


CURRENT = Variants(
    rpc_steps=lambda settings: settings.max_steps,
    tables_letters=True,
    memory_steps=lambda settings: settings.max_steps,
    stems=words.stems,
    speaker=words.person_speaking,
    lean=lambda event, valence: lean_of(event.text, valence) if event.valence is None else None,
    pinning_valence=lambda settings: settings.flashbulb_valence,
    feeling=lambda entry: entry.feeling,
    measure=on_demand("memory.relevance", "measure"),
    consolidate=on_demand("memory.consolidation", "consolidate"),
)
