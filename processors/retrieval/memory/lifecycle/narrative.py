"""The emotional story of a run of memories: an insight's provenance, and mood summaries."""

from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nlargest
from math import log2
from statistics import fmean

from daimon.processors.fold.sums import add_up
from daimon.processors.retrieval.memory.storage.records import StoredMemory
from daimon.processors.retrieval.memory.storage.store import MemoryStore
from daimon.schemas.emotions import PROTOTYPES, Emotion, describe
from daimon.schemas.log import Trend
from daimon.schemas.memory import Arc, MoodSummary, Provenance
from daimon.schemas.pad import Pad
from daimon.schemas.times import to_iso

KEPT_SUMMARIES = 32
#: The confidence that an insight gains from the greatest possible emotional diversity.
DIVERSITY_BONUS = 0.1
_LABELS = len(PROTOTYPES) + 1
#: An arc is `stable` unless pleasure changes by more than this.
_ARC_THRESHOLD = 0.2
#: The threshold for a trend is lower, because mood moves less than emotion does.
_TREND_THRESHOLD = 0.1


def provenance(sources: Sequence[StoredMemory]) -> Provenance:
    """`sources` must be in order of time."""
    tags = [entry.content.tag for entry in sources if entry.content.tag]
    return Provenance(
        average_pad=Pad.mean((tag.pad, 1.0) for tag in tags),
        discovery_emotion=tags[0].emotion if tags else "neutral",
        arc=arc([entry.narrative_pad.pleasure for entry in sources]),
        diversity=diversity([tag.emotion for tag in tags]),
        sources=tuple(entry.id for entry in sources),
    )


def diversity(labels: Sequence[Emotion]) -> float:
    """Return the entropy of the labels, as a share of the maximum for that many labels."""
    if len(labels) < 2:
        return 0.0
    shares = [count / len(labels) for count in Counter(labels).values()]
    return min(1.0, add_up(p * log2(1 / p) for p in shares) / log2(min(len(labels), _LABELS)))


def arc(pleasures: Sequence[float]) -> Arc:
    early, late = _early_and_late_means(pleasures)
    if late - early > _ARC_THRESHOLD:
        return "redemptive" if early < 0 < late else "progressive"
    return "contaminating" if early - late > _ARC_THRESHOLD else "stable"


def summarise(golem: str, entries: Iterable[StoredMemory]) -> MoodSummary | None:
    """Summarise the moods. Highlights never quote text, which `forget` would have to find."""
    moments = [
        (content.ts, content.tag)
        for content in (entry.content for entry in entries)
        if content.tag and content.origin != "insight" and not content.lineage
    ]
    if not moments:
        return None
    moments.sort(key=lambda moment: moment[0])
    early, late = _early_and_late_means([tag.mood.pleasure for _, tag in moments])
    trajectory: Trend = "stable"
    if abs(late - early) > _TREND_THRESHOLD:
        trajectory = "improving" if late > early else "declining"
    return MoodSummary(
        golem=golem,
        since_ms=moments[0][0],
        until_ms=moments[-1][0],
        average_mood=Pad.mean((tag.mood, 1.0) for _, tag in moments),
        highlights=tuple(
            f"{describe(tag.emotion, tag.intensity)} at {to_iso(ts)} ({tag.trigger})"
            for ts, tag in nlargest(3, moments, key=lambda moment: moment[1].intensity)
            if tag.emotion != "neutral"
        ),
        trajectory=trajectory,
    )


def unsummarised(store: MemoryStore, golem: str) -> MoodSummary | None:
    """Summarise the memories that no stored summary covers yet."""
    covered = store.counters(golem).summarised
    entries = store.memories(golem).entries.values()
    return summarise(golem, (entry for entry in entries if entry.stats.seq > covered))


def append_summaries(store: MemoryStore, golem: str, summaries: Sequence[MoodSummary]) -> None:
    if summaries:
        kept = [*store.summaries.get(golem, ()), *summaries]
        store.summaries.put(golem, kept[-KEPT_SUMMARIES:])


def _early_and_late_means(values: Sequence[float]) -> tuple[float, float]:
    """Return the means of the first and last third."""
    third = max(1, len(values) // 3)
    return fmean(values[:third]), fmean(values[-third:])
