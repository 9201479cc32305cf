"""The hourly and daily aggregates of `emotion_log`, in a form that can be added up.

A row of sums stands for some of one golem's rows in one hour or day. Late rows only add another,
so nothing is ever corrected in place. The views add them all up, together with the newest rows,
which no sums stand for yet.
"""

HOURS = "mood_hours"
DAYS = "mood_days"
#: By table: the view that it serves, and the width of its windows.
VIEWS = {HOURS: "mood_by_hour", DAYS: "mood_by_day"}
_WIDTHS = {HOURS: "INTERVAL 1 HOUR", DAYS: "INTERVAL 1 DAY"}

_MOOD = ("pleasure", "arousal", "dominance")
# `tick` is that of the strongest emotion, and breaks ties between them.
_KEPT = (
    "pleasure, arousal, dominance, primary_emotion, intensity, risk_scale, attention, tier, tick"
)


def of_rows(rows: str) -> str:
    """Each row of the log as the sums of itself alone."""
    return f"(SELECT golem, clade, ts, 1::BIGINT AS ticks, {_KEPT} FROM {rows})"


def in_windows(table: str, sums: str) -> str:
    """Sums with their times moved to the start of the windows of `table`."""
    return f"(SELECT * REPLACE (time_bucket({_WIDTHS[table]}, ts) AS ts) FROM {sums})"


def added_up(sums: str) -> str:
    """One row for each golem and time."""
    return f"""(
        SELECT golem, clade, ts, sum(ticks)::BIGINT AS ticks,
               {", ".join(f"sum({axis}) AS {axis}" for axis in _MOOD)},
               arg_max(primary_emotion, (s.intensity, s.tick)) AS primary_emotion,
               max(intensity) AS intensity, min(risk_scale) AS risk_scale,
               max(attention) AS attention, max(tier) AS tier,
               arg_max(s.tick, (s.intensity, s.tick)) AS tick
        FROM {sums} AS s GROUP BY golem, clade, ts
    )"""


def to_store(sums: str) -> str:
    """Sorted, so that a query for one golem skips most of a large part."""
    return f"FROM {added_up(sums)} ORDER BY golem, ts"


def view(table: str, stored: str, unsummed_rows: str) -> str:
    """What `mood_windows` would give from all the rows."""
    sums = f"(FROM {stored} UNION ALL FROM {in_windows(table, of_rows(unsummed_rows))})"
    means = ", ".join(f"{axis} / ticks AS {axis}" for axis in _MOOD)
    return f"SELECT * EXCLUDE (tick) REPLACE ({means}) FROM {added_up(sums)}"
