"""The troubles that one row shows. This runs for every row, so a sound golem costs little."""

from collections.abc import Mapping

from daimon.processors.mood.alerts.conditions import ActiveCondition, Finding
from daimon.processors.mood.alerts.statistics import AlertBaseline
from daimon.processors.mood.state import MoodState
from daimon.schemas.alarms import Threat
from daimon.schemas.emotions import Phase
from daimon.schemas.log import Row, Severity
from daimon.schemas.records import Birth, EventDetail, PositionUpdated, PriceReading, Revival
from daimon.schemas.settings import AdviceSettings, Settings
from daimon.schemas.times import DAY_MS, HOUR_MS, span_text
from daimon.schemas.wording import texts_of

_PHASE_LEVELS: dict[Phase, int] = {"conservation": 1, "declining": 2, "terminal": 3}
#: Of `advice.drawdown_limit`, where advice is about to halve.
_DEEP_DRAWDOWN = 2 / 3
#: A drawdown stands until it is back to this share of what raised it.
_DRAWDOWN_OVER = 0.75
#: The next four hold at this `usual_scale`, and shrink or grow with it.
_USUAL_SCALE = AdviceSettings().usual_scale
#: A cut leaves at most this scale. A slide with mild turbulence leaves a little more.
_CUT_TO = 0.3
#: It takes at least this much off, and stands while the second is still missing.
_LEAST_CUT = 0.25
_CUT_OVER = 0.15
#: So that a slow decline is no cut, and a scale that stays low becomes the usual one.
_HIGH_SCALE_SINKS_PER_MS = 0.05 / DAY_MS
#: The golem brought these changes of scale on itself, or asked for them.
_OWN_CHOICES = frozenset({"strategy.position", "gut"})
#: Rows that say nothing of whether the golem itself is still running.
_EXTERNAL_TRIGGERS = frozenset({"contagion", "market.price", "market.regime", "market.anomaly"})
_SILENCES_TO_LEARN = 5
#: A silence is alarming at this many times the longest, plus a margin for having seen few.
_TIMES_LONGEST_SILENCE = 4
_MARGIN = 40
#: At each of its events, so that one outage does not hide every later one.
_SILENCE_KEPT = 0.98
_DANGERS = ("exploit", "depeg")


def findings(
    row: Row,
    state: MoodState,
    detail: EventDetail | None,
    invested: bool,
    standing: Mapping[str, ActiveCondition],
    settings: Settings,
) -> list[Finding]:
    """Of a living golem. What is `standing` already is easier to keep than it was to raise."""
    found: list[Finding] = []
    usual = state.alert_stats.usual
    if usual is None:
        usual = state.alert_stats.usual = AlertBaseline(row.as_of, row.risk_scale, row.risk_scale)
    reading = detail if type(detail) is PriceReading else None
    brings_danger = (
        reading.depeg_reason
        if reading
        else type(detail) in (Threat, PositionUpdated, Birth, Revival)
    )
    if standing or brings_danger or state.risk.alarms:
        _dangers(found, row, state, detail, standing)
    if row.drawdown_pct:
        _drawdown(found, row.drawdown_pct, standing, settings)
    if level := _PHASE_LEVELS.get(row.phase):
        severity: Severity = "warning" if row.phase == "conservation" else "critical"
        found.append(Finding("phase", severity, f"in the {row.phase} phase", level))

    elapsed_ms = row.as_of - usual.at_ms
    scale = row.risk_scale
    unit = settings.advice.usual_scale / _USUAL_SCALE
    high = usual.high_scale - elapsed_ms * _HIGH_SCALE_SINKS_PER_MS * unit
    if high - scale > _CUT_OVER * unit:
        if cut := standing.get("scale_cut"):
            found.append(cut.finding)
        elif row.trigger in _OWN_CHOICES or row.status == "warming":
            high = scale
        elif scale < usual.scale and scale <= min(
            high - _LEAST_CUT * unit, high / 2, _CUT_TO * unit
        ):
            _scale_cut(found, row, state, reading, invested, high, settings)
    usual.high_scale = high if high > scale else scale
    usual.scale = scale
    usual.at_ms = row.as_of

    if reading:
        # Capped, since a market that was shut is no sign that the golem has stopped.
        most_ms = 2 * reading.typical_gap_ms
        usual.quiet_ms += elapsed_ms if elapsed_ms < most_ms else most_ms
    elif usual.quiet_ms and row.trigger not in _EXTERNAL_TRIGGERS:
        usual.longest_quiet_ms = max(usual.quiet_ms, _SILENCE_KEPT * usual.longest_quiet_ms)
        usual.silences += 1
        usual.quiet_ms = 0.0
    if (
        usual.silences >= _SILENCES_TO_LEARN
        and usual.quiet_ms > settings.alerts.silent_hours * HOUR_MS
        and usual.quiet_ms
        > (_TIMES_LONGEST_SILENCE + _MARGIN / usual.silences) * usual.longest_quiet_ms
    ):
        text = f"has sent nothing in {span_text(usual.quiet_ms)} of prices"
        found.append(Finding("silent", "warning", text))
    return found


def despite_correction(standing: Mapping[str, ActiveCondition]) -> Mapping[str, ActiveCondition]:
    """A corrected drawdown must be deep by itself, since it may never have been."""
    return {key: condition for key, condition in standing.items() if key != "drawdown"}


def user_rule_findings(row: Row, settings: Settings) -> list[Finding]:
    """By the user's own rules."""
    return [
        Finding(rule.name, rule.severity, rule.text, linger_ms=round(rule.linger_hours * HOUR_MS))
        for rule in settings.alerts.rules
        if rule.holds(row)
    ]


def _drawdown(
    found: list[Finding],
    drawdown_pct: float,
    standing: Mapping[str, ActiveCondition],
    settings: Settings,
) -> None:
    deep_pct = settings.alerts.drawdown_pct or _DEEP_DRAWDOWN * settings.advice.drawdown_limit
    # Rounded, so that a loss of exactly the threshold reaches it.
    depth = round(drawdown_pct / deep_pct, 9)
    if depth >= (_DRAWDOWN_OVER if "drawdown" in standing else 1):
        text = f"{drawdown_pct:.0f}% below its peak"
        found.append(Finding("drawdown", "critical", text, max(1, int(depth))))


def _scale_cut(
    found: list[Finding],
    row: Row,
    state: MoodState,
    reading: PriceReading | None,
    invested: bool,
    high: float,
    settings: Settings,
) -> None:
    by_market = row.trigger.startswith("market.")
    if reading:
        # Turbulence cuts a winning position too, and one bad print cuts until the next.
        is_hit = (
            not reading.suspect_reason
            and state.risk.holdings[reading.asset].exposure * reading.crash_ratio < 0
        )
    elif by_market:
        is_hit = invested and not any(finding.cause in _DANGERS for finding in found)
    else:
        is_hit = not found  # Otherwise a drawdown or a phase says it better.
    if is_hit:
        reasons = row.reasons
        if reading:
            reasons = texts_of(state.risk.asset_scale(reading.asset, row.as_of, settings.advice)[1])
        why = f" ({reasons[0]})" if reasons else ""
        text = f"scale cut from {high:.2f} to {row.risk_scale:.2f}{why}"
        found.append(Finding("scale_cut", "critical" if by_market else "warning", text))


def _dangers(
    found: list[Finding],
    row: Row,
    state: MoodState,
    detail: EventDetail | None,
    standing: Mapping[str, ActiveCondition],
) -> None:
    """Exploits and depegs: of the row's asset, of everything, and those that were found before."""
    risk = state.risk
    assets = {t.finding.subject for t in standing.values() if t.finding.cause in _DANGERS}
    if type(detail) is Birth:
        assets.update(alarm.threat.asset or "" for alarm in detail.alarms)
    elif type(detail) is Revival:
        assets.update(held.asset for held in detail.holdings)
    assets.update(("", row.asset or ""))
    for asset in sorted(assets):
        if not asset:
            alarms = [a for a in risk.alarms if a.until_ms > state.affect.at_ms]
            severity: Severity = "critical"
        elif holding := risk.holdings.get(asset):
            alarms = risk.alarms_on(asset, state.affect.at_ms) if holding.alarms else []
            severity = "critical" if holding.exposure else "warning"
            if holding.reading and holding.reading.depeg_reason:
                found.append(
                    Finding("depeg", severity, holding.reading.depeg_reason, subject=asset)
                )
        else:
            continue
        found += (
            Finding(alarm.threat.kind, severity, alarm.reason, subject=asset)
            for alarm in alarms
            if alarm.threat.severity and alarm.threat.kind in _DANGERS
        )
