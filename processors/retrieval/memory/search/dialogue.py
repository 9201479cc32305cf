"""Relevance that a turn of a conversation takes from the turns around it.

"Yes, last Tuesday" answers a query only together with the question before it. A conversation is
a run of `name: text` memories, close in time, with more than one speaker. Other memories stand
alone: being written one after another does not relate them.
"""

import numpy as np

from daimon.processors.retrieval.memory.search.candidates import GolemCandidates
from daimon.processors.retrieval.memory.storage import analyzer
from daimon.processors.retrieval.memory.storage.index import Column, Floats, Index, Mask, Rows
from daimon.schemas.memory import MemorySettings
from daimon.schemas.times import MINUTE_MS

# These are multiples of `context_weight`. A turn gains the best share of a neighbour's relevance, a
# share of its conversation's best, and a fixed bonus if the query names its speaker.
FROM_QUESTION = 1.5
FROM_ADJACENT = 1.0
FROM_NEXT_BUT_ONE = 0.6
FROM_CONVERSATION = 0.8
NAMED_SPEAKER = 4.0


def add_context(
    part: GolemCandidates, relevance: Floats, text: str, settings: MemorySettings
) -> bool:
    """Raise the `relevance` of the turns of dialogue in place. Return False if there are none."""
    index = part.index
    turns = np.flatnonzero(index.column(Column.SPEAKER, part.rows) != 0)
    if len(turns) < 2 or not settings.context_weight:
        return False
    rows = part.rows[turns]
    linked, starts, sizes, is_dialogue = _runs(index, rows, settings)
    if not is_dialogue.any():
        return False

    match = np.maximum(relevance[turns], 0)
    is_question = index.column(Column.IS_QUESTION, rows)
    forward = FROM_ADJACENT + (FROM_QUESTION - FROM_ADJACENT) * is_question
    two_apart = FROM_NEXT_BUT_ONE * (linked[:-1] & linked[1:])
    gain = np.zeros(len(rows))
    for gains, from_neighbour in (
        (gain[1:], match[:-1] * forward[:-1] * linked),
        (gain[:-1], match[1:] * FROM_ADJACENT * linked),
        (gain[2:], match[:-2] * two_apart),
        (gain[:-2], match[2:] * two_apart),
    ):
        np.maximum(gains, from_neighbour, out=gains)
    gain += np.repeat(FROM_CONVERSATION * np.maximum.reduceat(match, starts), sizes)
    gain += NAMED_SPEAKER * index.rows_with_any(analyzer.speaker_terms(text))[rows]
    relevance[turns] += settings.context_weight * gain * np.repeat(is_dialogue, sizes)
    return True


def in_conversation(index: Index, settings: MemorySettings) -> Mask:
    mask: Mask = index.alive() & (index.column(Column.SPEAKER) != 0)
    rows = np.flatnonzero(mask)
    if len(rows):
        _, _, sizes, is_dialogue = _runs(index, rows, settings)
        mask[rows] = np.repeat(is_dialogue, sizes)
    return mask


def _runs(index: Index, rows: Rows, settings: MemorySettings) -> tuple[Mask, Rows, Rows, Mask]:
    """Return which turns are close to the next, and each run's start, size and `is_dialogue`."""
    speakers = index.column(Column.SPEAKER, rows)
    linked = np.abs(np.diff(index.column(Column.TS, rows))) <= settings.context_minutes * MINUTE_MS
    starts = np.flatnonzero(np.append(True, ~linked))
    sizes = np.diff(starts, append=len(rows))
    is_dialogue = np.minimum.reduceat(speakers, starts) != np.maximum.reduceat(speakers, starts)
    return linked, starts, sizes, is_dialogue
