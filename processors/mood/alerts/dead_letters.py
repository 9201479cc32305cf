"""Bursts of dead letters, counted by the clade that they were for."""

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
    """A burst often has no golem whose time could end it, so any time in the partition does."""

    def __init__(self, tables: Tables) -> None:
        self.incidents = IncidentTracker(tables, "letter", lambda golem: SHARED_CLOCK)
        #: By group: how many there have ever been, and the times of the latest.
        self._counts = tables.open("letter_counts", tuple[int, list[int]])
        self._clock = tables.open("letter_clock", int)
        self._parser: Parser | None = None

    def count(self, letter: DeadLetter, scoped: ScopedSettings) -> list[Alert]:
        self._parser = self._parser or parser_for(scoped.fleet)
        sender = _sender(letter, self._parser)
        group = group_of(sender)
        # A clade's count is one for all its golems, so none of them has a say in it.
        clade = clade_of(sender)
        settings = scoped.of_clade(clade) if clade else scoped.of(sender)
        burst = settings.alerts.dead_letters
        total, times = self._counts.get(group, (0, []))
        # Those of a later era stay, so that a backtest's letters do not hide a live burst.
        later = [ms for ms in times if ms - letter.ts > ERA_MS][-burst:]
        times = [*(ms for ms in times if abs(letter.ts - ms) < HOUR_MS), letter.ts][-burst:]
        self._counts.put(group, (total + 1, [*later, *times]))
        if len(times) == burst and "dead_letters" not in settings.alerts.mute:
            text = f"{burst} or more events refused within an hour, such as: {letter.reason:.200}"
            # Not by the letter's time alone, or among live events each old one would be a burst.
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
    """A golem, or `clade/`. Empty for what intake refused, which is all in the first partition."""
    try:
        event = parser.parse(letter.payload)
        if event.ts is not None and to_ms(event.ts) != letter.ts:
            return ""
    except InvalidInput:
        return ""
    if isinstance(event, MarketEvent) and event.clade and not event.golem:
        return f"{event.clade}/"
    return event.golem or ""
