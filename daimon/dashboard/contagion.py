"""Who in a clade caught what from whom."""

from typing import TYPE_CHECKING, Any

from daimon.dashboard.responses import CaughtEmotion, Contagion, ContagionLink, ContagionSender

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CAUGHT = "FROM emotion_log WHERE clade = ? AND caught_from IS NOT NULL"
_TOTALS = "count(*), sum(moved) AS pull, histogram(primary_emotion)"
_LINKS = f"""
SELECT count(*) OVER (), caught_from, golem, {_TOTALS} {_CAUGHT}
GROUP BY caught_from, golem ORDER BY pull DESC, caught_from, golem LIMIT 200
"""
_SENDERS = f"""
SELECT count(*) OVER (), caught_from, count(DISTINCT golem) AS reach, {_TOTALS} {_CAUGHT}
GROUP BY caught_from ORDER BY reach DESC, pull DESC, caught_from LIMIT 50
"""
_CATCHES = f"""
SELECT count(*) OVER (), epoch_ms(as_of), caught_from, golem, primary_emotion, intensity, cause,
       tick
{_CAUGHT} ORDER BY as_of DESC, golem, tick DESC LIMIT 100
"""


def read_contagion(log: "DuckDBPyConnection", clade: str) -> Contagion:
    def first_of(query: str) -> tuple[int, list[tuple[Any, ...]]]:
        """How many rows there would be with no limit, and those within it."""
        rows = log.execute(query, [clade]).fetchall()
        return rows[0][0] if rows else 0, [row[1:] for row in rows]

    total, catches = first_of(_CATCHES)
    total_links, links = first_of(_LINKS)
    total_senders, senders = first_of(_SENDERS)
    return Contagion(
        total=total,
        catches=[CaughtEmotion(*row) for row in catches],
        total_links=total_links,
        links=[ContagionLink(*_with_commonest(row)) for row in links],
        total_senders=total_senders,
        senders=[ContagionSender(*_with_commonest(row)) for row in senders],
    )


def _with_commonest(row: tuple[Any, ...]) -> tuple[Any, ...]:
    *totals, emotions = row
    return *totals, max(emotions, key=emotions.get), emotions
