"""A tick's row of the log: the mood, and the advice that follows from it."""

from daimon.processors.mood.advice import effort
from daimon.processors.mood.advice.portfolio import PortfolioSummary
from daimon.processors.mood.advice.risk import alarm_attention
from daimon.processors.mood.state import MoodState
from daimon.schemas import reasons
from daimon.schemas.emotions import Feeling
from daimon.schemas.log import Row, Status
from daimon.schemas.outputs import Effort, Recent
from daimon.schemas.pad import NEUTRAL, Pad, clamp
from daimon.schemas.records import ActionResult, AppraisedEvent, CaughtEmotion, PriceReading
from daimon.schemas.settings import AdviceSettings, Settings
from daimon.schemas.wording import Reason, codes_of, texts_of

#: The dominance that is lost as the size that markets and drawdown allow falls from usual to none.
_CONTROL = 0.6


def _control(state: MoodState, portfolio: PortfolioSummary, settings: AdviceSettings) -> float:
    share = state.risk.drawdown_scale(settings)
    if portfolio.weight and settings.usual_scale:
        share *= portfolio.scale / settings.usual_scale
    return _CONTROL * (min(share, 2.0) - 1)


def next_row(
    name: str,
    state: MoodState,
    item: AppraisedEvent | CaughtEmotion,
    feeling: Feeling,
    before: Pad,
    portfolio: PortfolioSummary,
    settings: Settings,
) -> Row:
    """The row for `item`. `before` is the mood as it would have been without it."""
    affect = state.affect
    tick = state.next_tick
    as_of = state.time_of(item)
    affect.control = _control(state, portfolio, settings.advice)
    mood = state.mood(as_of, settings)
    shifted_from = affect.update_emotion(feeling, item.cause.text, tick, settings.mood)
    if feeling.intensity:
        affect.note(Recent(tick, item.at_ms, feeling.emotion, feeling.intensity, item.cause.text))

    advice = settings.advice
    golem_scale, why = state.risk.golem_scale(state.phase, advice)
    why += portfolio.reasons
    # Rounded, so that float error cannot exceed a cap. `round(scale, 12)` is several times slower.
    risk_scale = round(golem_scale * portfolio.scale * 1e12) / 1e12
    ceiling = state.ceiling
    if ceiling and (golem_scale > ceiling.golem_scale or risk_scale > ceiling.risk_scale):
        golem_scale = min(golem_scale, ceiling.golem_scale)
        risk_scale = min(round(golem_scale * portfolio.scale * 1e12) / 1e12, ceiling.risk_scale)
        why.append(reasons.LATE_EVENTS())
    if state.alert_stats.helpless:
        why.append(reasons.HELPLESS())
    if affect.reason:
        why.append(Reason(reasons.EMOTION.code, affect.reason))
    danger = portfolio.attention
    if state.risk.alarms:
        danger = max(danger, alarm_attention(state.risk.alarms))
    # Alertness leaves out prices, which are in `danger`, and what was caught. The mood's own
    # arousal is mostly the noise of prices, which on a quiet market would drown their danger.
    arousal = 0.8 * affect.caught_arousal(as_of, settings.contagion)
    attention = clamp(max(danger, affect.alertness, arousal), 0.0, 1.0)
    temperature = effort.temperature(mood, affect.curiosity, state.streak, advice)
    run = state.run
    tier = 0
    if not state.dead:
        budget = state.tier_budget(as_of, advice)
        budget.advance_time(as_of, advice)
        tier = budget.choose(max(attention, run.attention if run else 0.0), state.phase, advice)
    state.fresh_run = None
    if run:
        state.fresh_run = Effort(attention, tier if attention >= run.attention else 0, temperature)
        attention = max(attention, run.attention)
        temperature = effort.temperature(
            mood, affect.curiosity, max(state.streak, run.streak), advice
        )
        if run.stuck:
            temperature = effort.temperature_when_stuck(temperature, advice)
            why.insert(0, reasons.STUCK(why=run.stuck))
    if tier and portfolio.needs_watching and attention == danger:
        why.append(reasons.NEEDS_WATCHING(asset=portfolio.needs_watching))
    status: Status = "warming" if tick < advice.warmup_ticks else "ok"
    bereaved = tick <= state.bereaved_until_tick

    asset = price = pnl_pct = asset_scale = long_scale = short_scale = sender = None
    if isinstance(item, AppraisedEvent):
        trigger = item.trigger
        asset = item.asset
        price = item.detail.price if type(item.detail) is PriceReading else None
        pnl_pct = item.detail.pnl_pct if type(item.detail) is ActionResult else None
        if asset in state.risk.holdings:
            asset_scale, _ = state.asset_scale(asset, advice)
            short = state.risk.holdings[asset].short
            other, _ = state.risk.trade_scale(asset, not short, affect.at_ms, advice)
            long_scale, short_scale = (other, asset_scale) if short else (asset_scale, other)
    else:
        trigger = "contagion"
        sender = item.sender
    felt = feeling.pad if feeling.intensity else NEUTRAL
    valid_until = portfolio.valid_until or state.valid_until(advice)
    state.last_row = Row(
        golem=name,
        clade=item.clade,
        tick=tick,
        ts=item.at_ms,
        event_id=item.event_id,
        trigger=trigger,
        primary_emotion=feeling.emotion,
        intensity=feeling.intensity,
        pleasure=mood.pleasure,
        arousal=mood.arousal,
        dominance=mood.dominance,
        regime=state.regime,
        phase=state.phase,
        risk_scale=risk_scale,
        attention=attention,
        tier=tier,
        cause=item.cause.text,
        goal=feeling.goal,
        relevance=feeling.relevance,
        felt_pleasure=felt.pleasure,
        felt_arousal=felt.arousal,
        felt_dominance=felt.dominance,
        caught_from=sender,
        asset=asset,
        price=price,
        asset_scale=asset_scale,
        golem_scale=golem_scale,
        vitality=state.vitality,
        held_emotion=affect.emotion,
        held_intensity=affect.intensity,
        shifted_from=shifted_from,
        mood_trend=affect.report(mood, settings.mood),
        status="dead" if state.dead else status,
        temperature=temperature,
        probe_sensitivity=effort.probe_sensitivity(mood, advice),
        reasons=texts_of(why),
        as_of=as_of,
        valid_until=valid_until,
        sharing_threshold=effort.sharing_threshold(
            mood, state.vitality, state.hazard, bereaved=bereaved
        ),
        moved=mood.distance(before),
        pnl_pct=pnl_pct,
        drawdown_pct=state.risk.drawdown_pct,
        long_scale=long_scale,
        short_scale=short_scale,
        stuck=run.stuck if run else None,
        cause_code=item.cause.code,
        reason_codes=codes_of(why),
        new_regime=item.cause.fields.get("regime"),
    )
    return state.last_row
