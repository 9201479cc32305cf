from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daimon.processors.valence.score import BANDS, band, valence_of
from daimon.schemas.errors import InvalidInput
from daimon.schemas.limits import TEXT_LENGTH


def sign(text: str) -> str:
    valence = valence_of(text)
    return "-" if valence < -10 else "+" if valence > 10 else "0"


def sentences(section: str) -> list[str]:
    text = Path(__file__).with_name("valence_sentences.txt").read_text(encoding="utf-8")
    return text.partition(f"[{section}]\n")[2].partition("\n\n")[0].splitlines()


@pytest.mark.parametrize(("section", "size"), [("development", 255), ("held out", 120)])
def test_most_sentences_get_the_right_sign(section: str, size: int) -> None:
    lines = sentences(section)
    assert len(lines) == size
    assert sum(sign(line[2:]) == line[0] for line in lines) >= 0.8 * size


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("0 failed, 212 passed", "3 failed, 209 passed"),
        ("passed=48 failed=0", "passed=0 failed=48"),
        ("latency dropped", "throughput dropped"),
        ("error rate is down 60%", "the service is down"),
        ("p99 went from 2s to 300ms", "p99 went from 300ms to 2s"),
        ("PnL +3.2%", "PnL \u22123.2%"),
        ("drawdown narrowed", "drawdown -14%"),
        ("outage resolved", "outage not resolved"),
        ("the errors stopped", "the errors have not stopped"),
        ("the scan did not find any bugs", "the server did not start"),
        ("the job crashed but we recovered", "the job started well but crashed"),
        ("exited with code 0", "exited with code 137"),
        ("What a lovely day", "He wants to kill my dog"),
        ("not bad at all", "I am not happy"),
        ("deploy \u2705", "deploy \u274c"),
    ],
)
def test_like_sentences_are_told_apart(good: str, bad: str) -> None:
    assert (sign(good), sign(bad)) == ("+", "-")


@pytest.mark.parametrize(
    "text", ["", "kill the process", "the error log is rotated daily", "stop loss at 1,850"]
)
def test_jargon_is_neutral(text: str) -> None:
    assert valence_of(text) == 0


def test_worse_news_falls_in_a_lower_band() -> None:
    texts = ["data loss", "slow query", "routine backup", "tests passed", "a major breakthrough"]
    assert [band(valence_of(text)) for text in texts] == list(BANDS)


@pytest.mark.parametrize(
    ("source", "valence"),
    [("error", -45), ("Tool_Error", -45), ("warning", -20), ("praise", 55), ("chat", 0), (None, 0)],
)
def test_a_source_shifts_the_valence(source: str | None, valence: int) -> None:
    assert valence_of("job 12", source) == valence


def test_the_bands_cover_the_byte_once() -> None:
    covered = [valence for low, high in BANDS.values() for valence in range(low, high + 1)]
    assert covered == list(range(-128, 128))
    assert [band(-11), band(-10), band(10)] == ["mildly_negative", "neutral", "neutral"]
    with pytest.raises(InvalidInput, match="128"):
        band(128)


@pytest.mark.parametrize(
    ("piece", "expected"), [("\U0001f600", "+"), ("error ", "-"), ("not ", "0"), ("9", "0")]
)
def test_the_longest_text_is_scored(piece: str, expected: str) -> None:
    assert sign(piece * (TEXT_LENGTH // len(piece))) == expected


WORDS = ["no", "0", "-3%", "1.2.3", "to", "up", "errors", "fixed", "very", "but", ":", "none", "."]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(WORDS) | st.text()), st.sampled_from([None, "fatal", "praise"]))
def test_any_text_fits_a_signed_byte(words: list[str], source: str | None) -> None:
    assert -128 <= valence_of(" ".join(words), source) <= 127


def test_what_ended_in_trouble_did_not_end_the_trouble():
    for text in ("The trade ended in a loss", "The run stopped with an error"):
        assert valence_of(text, None) < -10
    for text in ("The outage ended at noon", "That stopped the errors"):
        assert valence_of(text, None) > 10
