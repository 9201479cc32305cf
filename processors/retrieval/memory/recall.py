"""A recall from end to end: filter, score, make room for dissent, and leave a trace."""

import numpy as np
from msgspec.structs import replace

from daimon.processors.retrieval.memory import budget, spaces
from daimon.processors.retrieval.memory.candidates import Candidates, Filter
from daimon.processors.retrieval.memory.entries import quantised
from daimon.processors.retrieval.memory.habits import MOODY, Habits
from daimon.processors.retrieval.memory.index import Column, Rows
from daimon.processors.retrieval.memory.ranking import Scorer
from daimon.processors.retrieval.memory.relevance import measure
from daimon.processors.retrieval.memory.store import Store
from daimon.schemas.memory import Hit, Query, Recalled
from daimon.schemas.pad import NEUTRAL, Pad

#: How far behind in relevance a contrarian memory may be when it would displace the only hit.
_SOLE_HIT_LEAD = 1.0
#: Feedback compares a hit with at least this many of the best, so that k = 1 learns too.
_RIVALS = 10


def recall(
    store: Store, golem: str, query: Query, mood: Pad, now_ms: int, lessons: bool
) -> Recalled:
    settings = store.settings
    wanted = Filter(query, written_only=lessons)
    vector = None if query.vector is None else quantised(query.vector)
    spaces.check_query(store.shelf(golem), golem, vector)

    habits = store.habits.get(golem) or Habits()
    weights = habits.weights(settings, clade=query.clade)
    owners = store.searched_with(golem) if query.clade else [golem]
    steps = budget.Steps(settings.max_steps)
    for owner in owners:
        steps.spend(budget.search_steps(store.shelf(owner), own=owner == golem))
    indexes = [store.index(owner) for owner in owners if store.shelf(owner).entries]
    candidates = Candidates(indexes, wanted)
    live = query.at_ms is None
    if not candidates:
        return Recalled(hits=[], weights=weights, ruminating=live and habits.ruminating(settings))

    at_ms = now_ms if query.at_ms is None else query.at_ms
    measured = measure(store, candidates, query, vector, at_ms, steps)
    on_topic = measured.on_topic
    if lessons and measured.sway[on_topic].any():
        # A caution and its opposite are often worded apart, and mood must get to choose.
        on_topic = on_topic | (measured.sway == measured.sway.max())
    among = np.flatnonzero(on_topic) if query.on_topic else None
    if among is not None and not len(among):
        ruminating = live and habits.ruminating(settings)
        return Recalled(hits=[], weights=weights, notes=measured.notes, ruminating=ruminating)

    scorer = Scorer(candidates, measured, weights, settings, at_ms, as_of=not live)
    cue = {"congruent": mood, "cross": mood.scaled(-1), "plain": NEUTRAL}[query.mode]
    rivals = scorer.best(max(query.k, _RIVALS), cue, among)
    chosen = rivals[: query.k]
    hits = scorer.hits(chosen, cue)
    if not live:
        return Recalled(hits=hits, weights=weights, notes=measured.notes)

    store.habits.put(golem, habits)
    if query.mode == "congruent" and abs(mood.pleasure) >= MOODY:
        dissented = habits.contrarian_due(settings) and _dissent(scorer, chosen, hits, mood)
        habits.since_contrarian = 0 if dissented else habits.since_contrarian + 1
    unpleasant = np.count_nonzero(candidates.column(Column.PLEASURE, chosen) < 0)
    habits.note_recall(bool(mood.pleasure <= -MOODY and 2 * unpleasant > len(hits)), settings)

    usual = scorer.factors(rivals, cue).mean(axis=1, keepdims=True)
    edges = np.clip(scorer.factors(chosen, cue) - usual, -1, 1).T.tolist()
    for position, edge in zip(chosen, edges, strict=True):
        entry = candidates.entry(position)
        if entry.golem == golem:
            with store.editing(entry) as trace:
                trace.accessed_ms = max(trace.accessed_ms, now_ms)
                trace.edge = store.use.edges[entry.id] = tuple(edge)
    store.use.habits = (habits.since_contrarian, habits.brooding)
    return Recalled(
        hits=hits, weights=weights, notes=measured.notes, ruminating=habits.ruminating(settings)
    )


def _dissent(scorer: Scorer, chosen: Rows, hits: list[Hit], mood: Pad) -> bool:
    """Mark a relevant hit that opposes the mood, or put one in the last place, if there is one."""
    measured = scorer.relevance
    eligible = scorer.candidates.column(Column.PLEASURE) * mood.pleasure < 0
    eligible &= measured.on_topic
    if eligible[chosen].any():
        place = eligible[chosen].argmax()
        hits[place] = replace(hits[place], contrarian=True)
        return True
    if len(chosen) == 1:
        eligible &= measured.factor >= measured.factor[chosen[0]] - _SOLE_HIT_LEAD
    if not eligible.any():
        return False
    opposite = Pad(-mood.pleasure, mood.arousal, -mood.dominance)  # What was salient still is.
    chosen[-1:] = scorer.best(1, opposite, np.flatnonzero(eligible))
    hits[-1:] = scorer.hits(chosen[-1:], opposite, contrarian=True)
    return True
