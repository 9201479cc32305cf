"""From spans to events, for the server and for files alike.

A call's golem and id come from its own span alone, never from a parent, which may be exported in
another batch. So a span that is sent again gives the same id, and the engine counts it once.
"""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from daimon.importers.reading import Line
from daimon.importers.traces import conventions
from daimon.importers.traces.events import (
    Malformed,
    as_name,
    call_line,
    faulty_line,
    run_line,
    stable_id,
)
from daimon.importers.traces.otlp import Attributes, BadSpan, OtlpSpan

#: The golem and name of each run that has calls in one trace, and when the last of them ended.
Runs = dict[tuple[str, str], int]

_NS_PER_MS = 1_000_000
_RECENT_TRACES = 10_000
_RUNS_PER_TRACE = 16


class RecentTraces:
    """Which runs a trace's root span will end, since it is exported after its calls."""

    def __init__(self) -> None:
        self._runs = OrderedDict[str, Runs]()
        self._mutex = threading.Lock()

    def runs(self, trace_id: str) -> Runs:
        with self._mutex:
            return dict(self._runs.get(trace_id, {}))

    def add(self, trace_id: str, runs: Runs) -> None:
        with self._mutex:
            known = self._runs.pop(trace_id, {}) | runs
            self._runs[trace_id] = dict(islice(known.items(), _RUNS_PER_TRACE))
            if len(self._runs) > _RECENT_TRACES:
                self._runs.popitem(last=False)


class MappedSpans(NamedTuple):
    #: By end time, and then the malformed.
    lines: list[Line]
    #: The number of spans that are not tool calls and end no run.
    skipped: int
    repeated: int


class SpanMapper:
    """Maps one batch of spans. `recent` carries what it must know of earlier batches."""

    def __init__(
        self, golem_of: Callable[[Attributes], str], recent: RecentTraces, *, keep_content: bool
    ) -> None:
        self._golem_of = golem_of
        self._recent = recent
        self._keep_content = keep_content
        self._runs: dict[str, Runs] = {}
        self._ended: set[tuple[str, str, str]] = set()
        self._timed: list[tuple[int, Line]] = []
        self._faulty: list[Line] = []

    def map(self, spans: Iterable[OtlpSpan | BadSpan]) -> MappedSpans:
        distinct, repeated = self._distinct(spans)
        roots = Counter(_trace_or_none(span) for span in distinct if span.is_root)
        used = set()
        for span in distinct:
            if conventions.is_call(span.attributes):
                used.add(span.location)
                is_whole_trace = span.is_root and roots[_trace_or_none(span)] == 1
                self._call(span, is_whole_trace)
        # A verdict that the agent gave comes before the status of the trace's root.
        for span in sorted(distinct, key=lambda span: conventions.RUN_OK not in span.attributes):
            if self._end(span):
                used.add(span.location)
        for trace_id, runs in self._runs.items():
            self._recent.add(trace_id, runs)
        self._timed.sort(key=lambda timed: timed[0])
        lines = [line for _, line in self._timed] + self._faulty
        return MappedSpans(lines, sum(span.location not in used for span in distinct), repeated)

    def _distinct(self, spans: Iterable[OtlpSpan | BadSpan]) -> tuple[list[OtlpSpan], int]:
        distinct: dict[object, OtlpSpan] = {}
        total = 0
        for span in spans:
            if isinstance(span, BadSpan):
                self._faulty.append(faulty_line(span.fault, span.location))
                continue
            total += 1
            identity: object = total
            with suppress(Malformed):
                identity = (span.trace_id, span.span_id)
            distinct.setdefault(identity, span)
        return list(distinct.values()), total - len(distinct)

    def _call(self, span: OtlpSpan, is_whole_trace: bool) -> None:
        """A call that is a whole trace gets no run, so that a loop of such calls is detected."""
        golem = ""
        try:
            golem = self._golem_of(span.attributes)
            trace_id = span.trace_id
            end_ns = span.end_ns
            run = conventions.named_run(span.attributes) or (None if is_whole_trace else trace_id)
            line = call_line(
                span.location,
                end_ns // _NS_PER_MS,
                keep_content=self._keep_content,
                id=f"{trace_id}:{span.span_id}",
                golem=golem,
                run=run,
                **conventions.call_fields(span),
            )
        except Malformed as fault:
            self._faulty.append(faulty_line(fault, span.location, golem))
            return
        self._timed.append((end_ns, line))
        if run:
            runs = self._runs.setdefault(trace_id, {})
            runs[golem, run] = max(end_ns, runs.get((golem, run), 0))

    def _end(self, span: OtlpSpan) -> bool:
        """Ends the runs that `span` closes. False if there are none."""
        golem = ""
        try:
            runs = self._runs_closed_by(span)
            for (golem, run), last_call_ns in runs.items():
                self._end_run(span, golem, run, max(span.end_ns, last_call_ns))
        except Malformed as fault:
            self._faulty.append(faulty_line(fault, span.location, golem))
            return True
        return bool(runs)

    def _runs_closed_by(self, span: OtlpSpan) -> Runs:
        attributes = span.attributes
        has_verdict = conventions.RUN_OK in attributes
        if not has_verdict and (not span.is_root or conventions.is_call(attributes)):
            return {}
        trace_id = _trace_or_none(span) or ""
        runs = self._recent.runs(trace_id) | self._runs.get(trace_id, {})
        if not has_verdict and not conventions.is_agent(attributes):
            # Any other root may be one step of a conversation, so it ends only its own trace.
            return {key: at_ns for key, at_ns in runs.items() if key[1] == trace_id}
        named = conventions.named_run(attributes)
        own = {key: at_ns for key, at_ns in runs.items() if key[1] == named}
        return own or runs or {(self._golem_of(attributes), named or span.trace_id): 0}

    def _end_run(self, span: OtlpSpan, golem: str, run: str, at_ns: int) -> None:
        if (span.trace_id, golem, run) in self._ended:
            return
        ok = span.attributes.get(conventions.RUN_OK, not span.failed)
        if not isinstance(ok, bool):
            raise Malformed("ok", f"`{conventions.RUN_OK}` is not true or false")
        line = run_line(
            span.location,
            at_ns // _NS_PER_MS,
            # Not the span's id, so that the root does not end again a run that has had a verdict.
            id=f"{span.trace_id}:end:{stable_id(run)}",
            golem=golem,
            run=run,
            ok=ok,
            task=as_name(span.attributes.get(conventions.TASK)),
            user=conventions.user_of(span.attributes),
            reason=None if ok else as_name(span.attributes.get("error.type")),
        )
        self._ended.add((span.trace_id, golem, run))
        self._timed.append((at_ns, line))


def _trace_or_none(span: OtlpSpan) -> str | None:
    try:
        return span.trace_id
    except Malformed:
        return None
