"""Moments and stretches in a sixth of the memory, for a life is long and seldom read.

It is a story and no ledger, so its numbers keep four decimal places.
"""

from msgspec import msgpack

from daimon.schemas.emotions import Emotion
from daimon.schemas.experience import Moment
from daimon.schemas.pad import Pad

_UNIT = 10_000

Axes = tuple[int, int, int]
PackedMoment = tuple[int, int, str, Emotion, int, Axes, str]

encode = msgpack.Encoder().encode
EMPTY = encode([])


def pack_pad(pad: Pad) -> Axes:
    return round(pad.pleasure * _UNIT), round(pad.arousal * _UNIT), round(pad.dominance * _UNIT)


def unpack_pad(axes: Axes) -> Pad:
    return Pad(axes[0] / _UNIT, axes[1] / _UNIT, axes[2] / _UNIT)


def pack_moment(m: Moment) -> PackedMoment:
    intensity = round(m.intensity * _UNIT)
    return m.tick, m.ts, m.event_id, m.emotion, intensity, pack_pad(m.pad), m.cause


def unpack_moment(packed: PackedMoment) -> Moment:
    tick, ts, event_id, emotion, intensity, axes, cause = packed
    return Moment(tick, ts, event_id, emotion, intensity / _UNIT, unpack_pad(axes), cause)


def height(packed: PackedMoment) -> int:
    """What ranks the peaks of a life: intensity times arousal."""
    return packed[4] * abs(packed[5][1])
