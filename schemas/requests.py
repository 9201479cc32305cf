"""Questions and commands that want an answer.

A request is a journal event like any other, so it sees every write before it and replays the
same. Each stage that knows something about it adds that, and retrieval sends the reply.
"""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from daimon.schemas.events import GolemEvent, Name, Params, Text, Traits
from daimon.schemas.limits import VECTOR_LENGTH
from daimon.schemas.memory import Query
from daimon.schemas.pad import Pad

#: Longer than a name, since an inherited memory's id starts with its parent's name.
MemoryId = Annotated[str, Meta(min_length=1, max_length=4_096)]
MemoryIds = Annotated[list[MemoryId], Meta(max_length=1_000)]


class Ask(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="verb"):
    pass


class Recall(Ask, frozen=True, tag="recall"):
    """`mood` stands in for the golem's own. `widen` adds its activated concepts to the query."""

    query: Query
    mood: Pad | None = None
    widen: bool = False


class Feedback(Ask, frozen=True, tag="feedback"):
    memory: MemoryId
    good: bool


class Forget(Ask, frozen=True, tag="forget"):
    memory: MemoryId


class ListMemories(Ask, frozen=True, tag="memories"):
    after: MemoryId | None = None
    limit: Annotated[int, Meta(ge=1, le=1_000)] = 100


class Consolidate(Ask, frozen=True, tag="consolidate"):
    pass


class MoodSummaries(Ask, frozen=True, tag="mood_summaries"):
    pass


class CheckVector(Ask, frozen=True, tag="check_vector"):
    """Whether a memory with a vector of this size would be taken."""

    size: Annotated[int, Meta(ge=0, le=VECTOR_LENGTH)]


class Reembed(Ask, frozen=True, tag="reembed"):
    pass


class Rpc(Ask, frozen=True, tag="rpc"):
    """As JSON text, so that what is wrong with it gets a JSON-RPC error."""

    requests: str


class AskGut(Ask, frozen=True, tag="gut"):
    """With `peek`, a match neither fires nor tightens advice."""

    situation: Traits = []
    params: Params = {}
    object: Name | None = None
    peek: bool = False


class AskLearned(Ask, frozen=True, tag="learned"):
    pass


class Propose(Ask, frozen=True, tag="propose"):
    """Unchecked here: what a model got wrong is refused piece by piece, and logged."""

    proposal: dict[str, Any]


class PlanDream(Ask, frozen=True, tag="dream_plan"):
    pass


class Dream(Ask, frozen=True, tag="dream"):
    ids: MemoryIds | None = None
    validated: MemoryIds = []

    def __post_init__(self) -> None:
        # Here, because the mood is calmed before retrieval sees the request.
        if self.ids is not None and (stray := set(self.validated) - set(self.ids)):
            raise ValueError(f"{min(stray)!r} is validated but was not dreamt; add it to `ids`")


class AskTestament(Ask, frozen=True, tag="testament"):
    pass


AnyAsk = (
    Recall | Feedback | Forget | ListMemories | Consolidate | MoodSummaries | CheckVector | Reembed
    | Rpc | AskGut | AskLearned | Propose | PlanDream | Dream | AskTestament
)  # fmt: skip
_READS = (ListMemories, MoodSummaries, CheckVector, AskLearned, PlanDream, AskTestament)


def is_read_only(ask: AnyAsk) -> bool:
    """Such a request is never remembered for a retry, since asking again changes nothing."""
    if isinstance(ask, Recall):
        return ask.query.at_ms is not None
    return ask.peek if isinstance(ask, AskGut) else isinstance(ask, _READS)


class Request(GolemEvent, kw_only=True, tag="memory.request"):
    """A repeat of its `id` is not carried out again, and gets the same reply."""

    ask: AnyAsk


class Reply(Struct, tag="Reply"):
    id: str
    golem: str
    result: Raw = Raw(b"null")
    error: Text | None = None
