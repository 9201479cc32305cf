"""A testament as a page to read."""

from collections.abc import Iterable

from daimon.client.playbook import in_words, largest_first
from daimon.schemas.emotions import describe, name_mood
from daimon.schemas.experience import Moment, Testament
from daimon.schemas.times import to_iso

_BARS = "▁▂▃▄▅▆▇█"
_PEAKS_SHOWN = 5


def _moment(moment: Moment) -> str:
    return f"{to_iso(moment.ts)}  {describe(moment.emotion, moment.intensity)}: {moment.cause}"


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"  {' '.join(line.splitlines())}" for line in lines]
    return ["", title, *body] if body else []


def testament_page(testament: Testament) -> str:
    end = "still alive" if testament.died is None else f"died {to_iso(testament.died)}"
    if testament.cause:
        end += f" ({' '.join(testament.cause.splitlines())})"
    parent = f" of {testament.parent}" if testament.parent else ""
    course = "".join(_BARS[min(7, int(4 * (1 + pleasure)))] for _, pleasure in testament.trajectory)
    turns = (
        f"{to_iso(turn.ts)}  from {name_mood(turn.before).mood} to {name_mood(turn.after).mood}"
        + (f": {turn.moment.cause}" if turn.moment else "")
        for turn in testament.turning_points
    )
    lessons = in_words(testament.lessons)
    lines = [
        f"Testament of {testament.golem}",
        f"Born{parent} {to_iso(testament.born)}, {end}, after {testament.ticks:,} ticks.",
        f"A {testament.arc} life. {testament.summary}",
        *([course] if course else []),
        *_section("Peaks", map(_moment, largest_first(testament.peaks)[:_PEAKS_SHOWN])),
        *_section("Milestones", (f"{k}: {_moment(m)}" for k, m in testament.milestones.items())),
        *_section("Turning points", turns),
        *(line for title, items in lessons.items() for line in _section(title, items)),
        *_section("Left unresolved", testament.tensions),
        *_section("Heirs", testament.heirs),
    ]
    return "\n".join(lines)
