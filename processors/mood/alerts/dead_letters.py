"""Alerts on bursts of dead letters, counted for each clade."""

from daimon.processors.fold.tables import Tables
from daimon.processors.mood.alerts.conditions import Finding, group_of
from daimon.processors.mood.alerts.incidents import SHARED_CLOCK, IncidentTracker
from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import MarketEvent, clade_of
from daimon.schemas.log import Alert, DeadLetter
from daimon.schemas.parsing import Parser, parser_for
from daimon.schemas.scoped import ScopedSettings
from daimon.schemas.times import ERA_MS, HOUR_MS, to_ms


class DeadLetterMonitor:
    """A burst often has no golem whose clock could end it, so it uses the partition's clock."""

    def __init__(self, tables: Tables) -> None:
        self.incidents = IncidentTracker(tables, "letter", lambda golem: SHARED_CLOCK)
        #: For each group, the total count and the times of the latest dead letters.
        self._counts = tables.open("letter_counts", tuple[int, list[int]])
        self._clock = tables.open("letter_clock", int)
        self._parser: Parser | None = None

    def count(self, letter: DeadLetter, scoped: ScopedSettings) -> list[Alert]:
        self._parser = self._parser or parser_for(scoped.fleet)
        sender = _sender(letter, self._parser)
        group = group_of(sender)
        # A clade has one count, so the settings of its individual golems do not apply.
        clade = clade_of(sender)
        settings = scoped.of_clade(clade) if clade else scoped.of(sender)
        burst = settings.alerts.dead_letters
        total, times = self._counts.get(group, (0, []))
        # Keep times from a later era, so that a backtest's dead letters do not hide a live burst.
        later = [ms for ms in times if ms - letter.ts > ERA_MS][-burst:]
        times = [*(ms for ms in times if abs(letter.ts - ms) < HOUR_MS), letter.ts][-burst:]
        self._counts.put(group, (total + 1, [*later, *times]))
        if len(times) == burst and "dead_letters" not in settings.alerts.mute:
            text = f"{burst} or more events refused within an hour, such as: {letter.reason:.200}"
            # Without the partition's clock, each old letter among live events would be a burst.
            over_ms = max(letter.ts, self._clock.get(SHARED_CLOCK, letter.ts)) + HOUR_MS
            found = Finding("dead_letters", "warning", text)
            self.incidents.report(sender, found, letter.ts, total, over_ms)
        return self.advance_time(letter.ts)

    def advance_time(self, now_ms: int) -> list[Alert]:
        if not self.incidents.conditions:
            return []
        self._clock.put(SHARED_CLOCK, max(now_ms, self._clock.get(SHARED_CLOCK, now_ms)))
        return self.incidents.collect_notices(SHARED_CLOCK, now_ms)


def _sender(letter: DeadLetter, parser: Parser) -> str:
    """Return the golem or `clade/` that a record was for, or "" if intake refused the record."""
    try:
        event = parser.parse(letter.payload)
        if event.ts is not None and to_ms(event.ts) != letter.ts:
            return ""
    except InvalidInput:
        return ""
    if isinstance(event, MarketEvent) and event.clade and not event.golem:
        return f"{event.clade}/"
    return event.golem or ""
