"""An event-sourced affect engine for fleets of autonomous agents.

The names exported here are the public Python interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daimon.client.subscription import Subscription
from daimon.client.sync import Daimon
from daimon.schemas.emotions import nearest_emotion, octant, plutchik_word
from daimon.schemas.errors import (
    DaimonError,
    InvalidInput,
    InvalidSettings,
    StageFailed,
    Unavailable,
)
from daimon.schemas.events import (
    Anomaly,
    Born,
    Died,
    Failure,
    Knowledge,
    Outcome,
    Position,
    Prediction,
    Price,
    Regime,
    Remember,
    Vitals,
)
from daimon.schemas.outputs import Advice, Cortical, DaimonAppraisal, EmotionalShift, MoodUpdate
from daimon.schemas.pad import Pad

if TYPE_CHECKING:
    from daimon.client.aio import AsyncDaimon

__all__ = [
    "Advice", "Anomaly", "AsyncDaimon", "Born", "Cortical", "Daimon", "DaimonAppraisal",
    "DaimonError", "Died", "EmotionalShift", "Failure", "InvalidInput", "InvalidSettings",
    "Knowledge", "MoodUpdate", "Outcome", "Pad", "Position", "Prediction", "Price", "Regime",
    "Remember", "StageFailed", "Subscription", "Unavailable", "Vitals", "nearest_emotion",
    "octant", "plutchik_word",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # Deferred, since asyncio is slow to import and most commands never need it.
    if name == "AsyncDaimon":
        return import_module("daimon.client.aio").AsyncDaimon
    raise AttributeError(f"module 'daimon' has no attribute {name!r}")
