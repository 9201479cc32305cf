"""SQL for the hourly and daily rollups of `emotion_log`, stored as additive partial aggregates.

A rollup row covers some of one golem's rows in one hour or day. Late rows only add another rollup
row, so nothing is updated in place. The views combine the rollups with the rows not yet rolled up.
"""

HOURS = "mood_hours"
DAYS = "mood_days"
#: This maps each rollup table to the view that it serves.
VIEWS = {HOURS: "mood_by_hour", DAYS: "mood_by_day"}
_WIDTHS = {HOURS: "INTERVAL 1 HOUR", DAYS: "INTERVAL 1 DAY"}

_PAD_AXES = ("pleasure", "arousal", "dominance")
# `tick` belongs to the strongest emotion, and breaks ties in intensity.
_COLUMNS = (
    "pleasure, arousal, dominance, primary_emotion, intensity, risk_scale, attention, tier, tick"
)


def of_rows(rows: str) -> str:
    """Turn each log row into a rollup of one row."""
    return f"(SELECT golem, clade, ts, 1::BIGINT AS ticks, {_COLUMNS} FROM {rows})"


def in_windows(table: str, partials: str) -> str:
    """Move each rollup's time to the start of its hour or day, according to `table`."""
    return f"(SELECT * REPLACE (time_bucket({_WIDTHS[table]}, ts) AS ts) FROM {partials})"


def combined(partials: str) -> str:
    """Combine the rollups that have the same golem and time."""
    return f"""(
        SELECT golem, clade, ts, sum(ticks)::BIGINT AS ticks,
               {", ".join(f"sum({axis}) AS {axis}" for axis in _PAD_AXES)},
               arg_max(primary_emotion, (s.intensity, s.tick)) AS primary_emotion,
               max(intensity) AS intensity, min(risk_scale) AS risk_scale,
               max(attention) AS attention, max(tier) AS tier,
               arg_max(s.tick, (s.intensity, s.tick)) AS tick
        FROM {partials} AS s GROUP BY golem, clade, ts
    )"""


def to_store(partials: str) -> str:
    """Combine and sort, so that a query for one golem skips most of a large part."""
    return f"FROM {combined(partials)} ORDER BY golem, ts"


def view(table: str, stored: str, unsummed_rows: str) -> str:
    """Return a query equal to the macro `mood_windows` over all rows, expired ones included."""
    partials = f"(FROM {stored} UNION ALL FROM {in_windows(table, of_rows(unsummed_rows))})"
    means = ", ".join(f"{axis} / ticks AS {axis}" for axis in _PAD_AXES)
    return f"SELECT * EXCLUDE (tick) REPLACE ({means}) FROM {combined(partials)}"
