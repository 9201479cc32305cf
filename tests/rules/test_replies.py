import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daimon.processors.appraisal.llm_reply import PROMPT_FRAGMENT, ReportedEmotion, read_reply
from daimon.schemas.emotions import PROTOTYPES, Emotion
from daimon.schemas.errors import InvalidInput
from daimon.schemas.pad import NEUTRAL, Pad

FEAR = ReportedEmotion("fear", Pad(-0.55, 0.75, -0.25), 0.65, "ETH fell 8%", 0.2, 0.85)
FIELDS = {
    "pad": {"p": -0.55, "a": 0.75, "d": -0.25},
    "label": {"primary": "fear", "intensity": 0.65},
    "trigger": "ETH fell 8%",
    "control": "low",
    "value": "high",
}
JSON = json.dumps(FIELDS)
BLOCK = f"<daimon>{JSON}</daimon>"
CONTEXT = """<daimon>
  <mood p="0.9" a="0.1" d="0.8" label="mild trust" />
  <recent>tick 7: mild joy (a fill)</recent>
</daimon>"""
YAML = """
pad:
  p: -0.55  # unpleasant
  a: 0.75
  d: -0.25
label:
  primary: fear
  intensity: 0.65
trigger: ETH fell 8%
control: low
value: high
"""
REST = "trigger: ETH fell 8%\ncontrol: low\nvalue: high"
FORMS = {
    "plain": BLOCK,
    "prose": f"I would sell. Reason: risk.\n{BLOCK}\nValue: none to add.",
    "fence outside": f"```xml\n{BLOCK}\n```",
    "fence inside": f"<daimon>\n```json\n{json.dumps(FIELDS, indent=2)}\n```\n</daimon>",
    "named fence": f"```daimon\n{JSON}\n```",
    "nested": json.dumps({"action": "sell", "reason": "risk", "daimon": FIELDS}),
    "nested in tag": f"<daimon>{json.dumps({'daimon': FIELDS})}</daimon>",
    "unnamed": JSON,
    "in a string": json.dumps({"answer": BLOCK}),
    "compact": f"<daimon>{json.dumps(FIELDS, separators=(',', ':'))}</daimon>",
    "second thoughts": f'<daimon>{{"label": "joy"}}</daimon> No, rather: {BLOCK}',
    "echoes before": f"{PROMPT_FRAGMENT}\n{CONTEXT}\n{BLOCK}",
    "echoes after": f"{BLOCK}\n{PROMPT_FRAGMENT}\n{CONTEXT}",
    "single quotes": BLOCK.replace('"', "'"),
    "curly quotes": BLOCK.replace('"', "\u201d").replace("-", "\u2212"),
    "unquoted": BLOCK.replace('"', ""),
    "trailing commas": BLOCK.replace("}", ",}"),
    "comments": BLOCK.replace('"pad"', '// label: joy\n/* p: 1 */ "pad"'),
    "yaml": f"```yaml\ndaimon:{YAML}```",
    "windows lines": f"<DAIMON>{YAML}</DAIMON>".replace("\n", "\r\n"),
    "yaml list": f"daimon:\npad:\n - -0.55\n - 0.75\n - -0.25\nlabel: fear (0.65)\n{REST}",
    "list": f"<daimon>pad: [-0.55, 0.75, -0.25]\nemotion: Anxiety\nintensity: 65%\n{REST}</daimon>",
    "markdown": "**Daimon:**\n- **Pleasure:** -.55\n- **Arousal:** +0.75\n- **Dominance:** -0.25\n"
    f"- **Primary emotion:** FEAR\n- **Intensity:** 6.5/10\n{REST}",
    "one line": "[daimon] \np=-0.55 a=0.75 d=-0.25 label=fear i=0.65 trigger='ETH fell 8%' "
    "control=low value=high",
    "attributes": '<daimon p="-0.55" a="0.75" d="-0.25" emotion="fear" intensity="0.65" '
    'trigger="ETH fell 8%" control="low" value="high"/>',
    "child tags": '<daimon><pad p="-0.55" a="0.75" d="-0.25"/><label><primary>fear</primary>'
    "<intensity>0.65</intensity></label><trigger>ETH fell 8%</trigger>"
    "<control>low</control><value>high</value></daimon>",
}
quick = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def block(**fields: object) -> str:
    return f"<daimon>{json.dumps(fields)}</daimon>"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_claim(form: str) -> None:
    assert read_reply(FORMS[form]) == FEAR


@pytest.mark.parametrize(
    ("label", "emotion", "intensity"),
    [
        ("terror", "fear", 0.85),
        ("moderate fear", "fear", 0.5),
        ("mild_joy", "joy", 0.2),
        ("Frustrated", "anger", 0.5),
        ("serenity", "joy", 0.2),
        ("neutral", "neutral", 0.0),
    ],
)
def test_a_label_alone_takes_its_prototype(label: str, emotion: Emotion, intensity: float) -> None:
    pad = PROTOTYPES.get(emotion, NEUTRAL)
    assert read_reply(block(label=label)) == ReportedEmotion(emotion, pad, intensity)


def test_a_pad_alone_takes_the_nearest_label() -> None:
    assert read_reply(block(pad=[-0.5, 0.7, 0.6])) == ReportedEmotion(
        "anger", Pad(-0.5, 0.7, 0.6), 0.5
    )


def test_numbers_out_of_range_are_clamped() -> None:
    claim = read_reply(block(pad=[-3, 2, 0], label="fear", intensity=7, control=-1))
    assert claim == ReportedEmotion("fear", Pad(-1, 1, 0), 1.0, control=0.0)


@pytest.mark.parametrize("trigger", ['it said "p: 1", twice', "it's down \U0001f4c9", "a} <b> #1"])
def test_a_trigger_is_never_read_as_syntax(trigger: str) -> None:
    claim = read_reply(block(trigger=trigger, pad=[0.1, 0.2, 0.3]))
    assert (claim.trigger, claim.pad) == (trigger, Pad(0.1, 0.2, 0.3))


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "no daimon block"),
        ("I feel fear.", "no daimon block"),
        (CONTEXT, "no daimon block"),
        (PROMPT_FRAGMENT, "neither a known emotion"),
        (block(label="hungry", pad={"p": 0.1}), "neither a known emotion"),
        (block(label="joy|trust|fear|anger"), "neither a known emotion"),
        (BLOCK + BLOCK.replace("0.75", "NaN"), "finite"),
        (BLOCK.replace("0.65", "1e999"), "finite"),
    ],
)
def test_an_unusable_reply_is_refused_with_a_reason(reply: str, reason: str) -> None:
    with pytest.raises(InvalidInput, match=reason):
        read_reply(reply)


@pytest.mark.parametrize("form", ["plain", "yaml", "attributes", "child tags", "list"])
def test_a_cut_off_value_is_never_used(form: str) -> None:
    for end in range(len(FORMS[form])):
        with suppress(InvalidInput):
            claim = read_reply(FORMS[form][:end])
            assert claim.pad == FEAR.pad
            assert claim.intensity in (FEAR.intensity, 0.5)
            assert claim.trigger in (FEAR.trigger, "")


def test_what_came_before_the_cut_is_kept() -> None:
    assert read_reply(BLOCK[: BLOCK.index("fell")]) == ReportedEmotion("fear", FEAR.pad, 0.65)


@pytest.mark.parametrize("junk", ["<daimon>", "p:", 'x:"', "/*", " ", "9", "a:[", "daimon:"])
def test_a_block_is_found_after_a_flood(junk: str) -> None:
    assert read_reply("<daimon>" + junk * (200_000 // len(junk)) + BLOCK) == FEAR


@quick
@given(
    st.sampled_from(list(FORMS.values())),
    st.lists(
        st.tuples(
            st.integers(0, 250),
            st.integers(0, 6),
            st.text(max_size=4) | st.sampled_from([*"\"'{}[]<>:,\n\\", "nan", "1e9", "\\ud800"]),
        ),
        max_size=6,
    ),
)
def test_a_damaged_reply_is_valid_or_refused(reply: str, edits: list[tuple[int, int, str]]) -> None:
    for at, length, text in edits:
        reply = reply[:at] + text + reply[at + length :]
    with suppress(InvalidInput):
        claim = read_reply(reply)
        assert msgspec.json.decode(msgspec.json.encode(claim), type=ReportedEmotion) == claim
        assert all(
            0 <= (share or 0) <= 1 for share in (claim.intensity, claim.control, claim.value)
        )


@quick
@given(st.tuples(*[st.floats(-1, 1)] * 3), st.sampled_from(list(PROTOTYPES)), st.floats(0, 1))
def test_any_well_formed_block_is_read_exactly(
    axes: tuple[float, float, float], emotion: Emotion, intensity: float
) -> None:
    reply = block(pad=axes, label={"primary": emotion, "intensity": intensity})
    assert read_reply(reply) == ReportedEmotion(emotion, Pad(*axes), intensity)
