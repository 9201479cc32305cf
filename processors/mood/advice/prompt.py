"""The `<daimon>` block for an agent's prompt."""

from html import escape

from daimon.schemas.emotions import describe
from daimon.schemas.outputs import Advice, Cortical, Recent

_CAUSE_LENGTH = 48


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def safe_line(text: str, length: int) -> str:
    """Users' text as one short line that cannot open or close a tag."""
    line = one_line(text[: 4 * length])
    return escape(line if len(line) <= length else line[: length - 1] + "…")


def block(advice: Advice, cortical: Cortical | None, recent: list[Recent], learned: bool) -> str:
    """`recent` is oldest first. With `learned`, beliefs and the rolling text are added."""
    # What is as usual goes unsaid, to save tokens.
    mood = advice.mood
    status = "" if advice.status == "ok" else f' status="{advice.status}"'
    lines = [
        "<daimon>",
        f'<mood p="{mood.pleasure:z.1f}" a="{mood.arousal:z.1f}" d="{mood.dominance:z.1f}" '
        f'label="{advice.mood_label}" tone="{advice.tone}"/>',
        f'<advice risk="{advice.risk_scale:.2f}"{status}/>',
    ]
    # A golem that is short of funds spends no tokens on its recent past.
    if recent and (cortical is None or cortical.phase in ("thriving", "stable")):
        lines.append("<recent>")
        lines += [
            f"{describe(felt.emotion, felt.intensity)} ({safe_line(felt.cause, _CAUSE_LENGTH)})"
            for felt in reversed(recent)
        ]
        lines.append("</recent>")
    if cortical and learned:
        lines += [f"<belief>{safe_line(belief, 160)}</belief>" for belief in cortical.beliefs]
        if cortical.notes:
            lines.append(f"<notes>{safe_line(cortical.notes, 1_000)}</notes>")
    if cortical:
        phase = "" if cortical.phase == "thriving" else f' phase="{cortical.phase}"'
        lines.append(f'<mortality vitality="{cortical.vitality:.2f}"{phase}/>')
    return "\n".join([*lines, "</daimon>"])
