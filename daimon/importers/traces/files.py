"""Tells whether a file holds agents' traces, and of which kind, and reads it."""

import re
from pathlib import Path

import msgspec

from daimon.decoding import to_text
from daimon.importers.event_files import EVENT_TYPE
from daimon.importers.options import ReadOptions
from daimon.importers.reading import Line, abridged, default_golem, lines_text, plural
from daimon.importers.size_limits import MOST_STRAY_RECORDS
from daimon.importers.traces import conventions, otlp
from daimon.importers.traces.conversations import MessageLog
from daimon.importers.traces.events import FaultyLine, Malformed, faulty_line
from daimon.importers.traces.records import JsonRecord, entries_in
from daimon.importers.traces.runs import run_lines, verdict_of
from daimon.importers.traces.spans import RecentTraces, SpanMapper
from daimon.schemas.errors import UnreadableFile
from daimon.schemas.events import FAMILIES

_SIGNS = re.compile(
    rb'"(?:resource_?[sS]pans"|scopeSpans"|gen_ai\.|openinference\.|tool_(?:call|use)_id\\?"'
    rb'|role\\?"\s*+:\s*+\\?"(?:user|assistant|tool)\\?"|function_call(?:_output)?")'
)
_SIGNS_OF_STEPS = (re.compile(rb'"steps"\s*+:\s*+\['), re.compile(rb'"tool"\s*+:'))
_FAMILIES = tuple(f"{family}." for family in FAMILIES)


class _EventSummary(msgspec.Struct):
    type: str
    ok: bool


def read_traces(
    data: bytes, file: Path | None, options: ReadOptions, notes: list[str]
) -> list[Line] | None:
    """None if `data` is events, or shows no sign of being traces.

    Traces that cannot be made out are refused here. Read as events, they would become dead
    letters with all their content.
    """
    if not (_SIGNS.search(data) or all(sign.search(data) for sign in _SIGNS_OF_STEPS)):
        return None
    entries = entries_in(to_text(data))
    broken = [entry for entry in entries if isinstance(entry.value, Malformed)]
    if any(map(_is_event, entries)) or (len(broken) == len(entries) and EVENT_TYPE.search(data)):
        return None
    if len(broken) == len(entries) or len(broken) > MOST_STRAY_RECORDS:
        raise UnreadableFile("these traces are not valid JSON, and may be cut short")
    valid = [entry for entry in entries if not isinstance(entry.value, Malformed)]
    if any(otlp.is_request(entry.value) for entry in valid):
        lines = _read_spans(valid, options, notes)
    else:
        lines = _read_log(valid, file, options, notes)
    lines += [faulty_line(entry.value, entry.location) for entry in broken]
    _summarise(lines, notes)
    return lines


def _is_event(entry: JsonRecord) -> bool:
    kind = entry.value.get("type") if isinstance(entry.value, dict) else None
    return isinstance(kind, str) and ("golem" in entry.value or kind.startswith(_FAMILIES))


def _read_spans(entries: list[JsonRecord], options: ReadOptions, notes: list[str]) -> list[Line]:
    spans: list[otlp.OtlpSpan | otlp.BadSpan] = []
    others = []
    for location, request in entries:
        if not otlp.is_request(request):
            others.append(location.number)
            continue
        try:
            spans += otlp.spans_in(request, location.number)
        except Malformed as fault:
            spans.append(otlp.BadSpan(location, fault))
    mapped = SpanMapper(
        lambda attributes: options.golem or conventions.golem_of(attributes),
        RecentTraces(),
        keep_content=options.keep_call_content,
    ).map(spans)
    if others:
        notes.append(f"skipped {lines_text(others)}, with no `resourceSpans`")
    if mapped.skipped:
        notes.append(f"skipped {plural(mapped.skipped, 'span')} other than tool calls")
    if mapped.repeated:
        notes.append(f"left out {plural(mapped.repeated, 'repeated span')}")
    return mapped.lines


def _read_log(
    entries: list[JsonRecord], file: Path | None, options: ReadOptions, notes: list[str]
) -> list[Line]:
    log = MessageLog()
    others = [location.number for location, record in entries if not log.add(record, location)]
    if len(others) == len(entries):
        raise UnreadableFile(
            "this looks like an agent's trace, but holds no OTLP `resourceSpans`, no OpenAI or "
            "Anthropic messages, and no `steps`"
        )
    golem = options.golem or default_golem(file, "calls", notes)
    if others:
        notes.append(f"skipped {lines_text(others)}, with no message or step")
    if log.unanswered:
        notes.append(f"left out {plural(log.unanswered, 'call')} with no result")
    runs = log.runs
    if unlabelled := sum(bool(run.steps) and verdict_of(run.labels) is None for run in runs):
        notes.append(f"the log does not say how {plural(unlabelled, 'run')} ended")
    return list(run_lines(runs, golem, keep_content=options.keep_call_content))


def _summarise(lines: list[Line], notes: list[str]) -> None:
    if causes := [line.cause for line in lines if isinstance(line, FaultyLine)]:
        notes.append(f"malformed: {abridged(causes, most=3, separator='; ', width=200)}")
    decode = msgspec.json.Decoder(_EventSummary).decode
    events = [decode(line.payload) for line in lines if not isinstance(line, FaultyLine)]
    calls = [event.ok for event in events if event.type == "strategy.call"]
    runs = [event.ok for event in events if event.type == "strategy.run"]
    notes.append(
        f"read {plural(len(calls), 'call')}, {calls.count(False):,} failed; "
        f"{plural(len(runs), 'finished run')}, {runs.count(False):,} failed"
    )
