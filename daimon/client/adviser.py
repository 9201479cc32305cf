"""Advice on the trading path: it never raises for an outage, and never goes back in time."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from daimon.client.backend import Backend
from daimon.client.forks import ForkAware
from daimon.processors.mood.advice import reader
from daimon.schemas.config import Config
from daimon.schemas.errors import DaimonError, Unavailable
from daimon.schemas.limits import FUTURE_MS
from daimon.schemas.outputs import Advice, Cortical
from daimon.state.warehouse import queries
from daimon.state.warehouse.manifest import Manifest
from daimon.streams import clock

_decode = msgspec.json.Decoder(Cortical).decode
_THEN_AND_LATEST = """golem = $1 AND tick IN (
    SELECT unnest([max(tick) FILTER (as_of <= epoch_ms($2::BIGINT)), max(tick)])
    FROM emotion_log WHERE golem = $1
) ORDER BY tick"""


class Adviser(ForkAware):
    def __init__(self, backend: Backend, config: Config) -> None:
        super().__init__()
        self._backend = backend
        self._config = config
        #: By golem: the newest state seen, its bytes, and when it was last confirmed.
        self._seen: dict[str, tuple[Cortical, object, float]] = {}
        self._noting = threading.Lock()

    def _after_fork(self) -> None:
        self._noting = threading.Lock()

    def cortical(self, golem: str) -> Cortical | None:
        """Raises `Unavailable` rather than return a state older than one already returned."""
        # In this order: what another thread sees during the read is no sign of a rollback.
        seen = self._seen.get(golem)
        found = self._backend.cortical(golem)
        cortical: Cortical | None
        if isinstance(found, bytes):
            cortical = seen[0] if seen and seen[1] == found else _decode(found)
        else:
            cortical = found
        if seen and (cortical is None or cortical.tick < seen[0].tick):
            raise Unavailable("cortical state went back in time and is being rebuilt")
        if cortical is None:
            return None
        with self._noting:
            if (seen := self._seen.get(golem)) and seen[0].tick > cortical.tick:
                return seen[0]
            self._seen[golem] = (cortical, found, time.monotonic())
        return cortical

    def advise(
        self, golem: str, asset: str | None, at_ms: int | None
    ) -> tuple[Advice, Cortical | None]:
        """The advice, and the state it came from if that is the current one."""
        config = self._config
        now_ms = clock.now_ms() if at_ms is None else at_ms
        if not config.enabled or config.shadow:
            reason = "Daimon is in shadow mode" if config.enabled else "Daimon is switched off"
            return reader.neutral(golem, "ok", 1.0, reason, now_ms), None
        try:
            cortical = self.cortical(golem)
            if cortical and at_ms is not None and at_ms < cortical.advice.as_of:
                advice = _as_of(self._backend.warehouse, golem, asset, at_ms)
                cortical = None
            else:
                advice = _of(cortical, asset) if cortical else None
        except DaimonError as error:
            return self._in_outage(golem, asset, now_ms, str(error)), None
        if advice is None:
            reason = "nothing is known of this golem yet"
            return reader.neutral(
                golem, "warming", config.fallback_risk_scale, reason, now_ms
            ), None
        return reader.aged(advice, now_ms), cortical

    def _in_outage(self, golem: str, asset: str | None, now_ms: int, why: str) -> Advice:
        scale = self._config.fallback_risk_scale
        if (seen := self._seen.get(golem)) and seen[0].advice.as_of <= now_ms + FUTURE_MS:
            last = _of(seen[0], asset)
            if last.status == "dead" or time.monotonic() - seen[2] < self._config.outage_grace:
                return reader.stale(last, f"{why}; this is the last advice")
            scale = min(scale, last.risk_scale)
        return reader.neutral(golem, "unavailable", scale, why, now_ms)


def _of(cortical: Cortical, asset: str | None) -> Advice:
    return cortical.advice if asset is None else reader.for_asset(cortical, asset)


def _as_of(
    warehouse: Callable[[], Path], golem: str, asset: str | None, at_ms: int
) -> Advice | None:
    """From the log: the last row that was known by then."""
    root = warehouse()
    latest = "as_of <= epoch_ms(?::BIGINT) ORDER BY tick DESC LIMIT 1"
    if not Manifest.read_all(root):
        raise Unavailable(f"past advice is read from the log, and there is none in {root}")
    rows = queries.find_rows(root, _THEN_AND_LATEST, [golem, at_ms])
    # Only a later row shows that none is missing before it.
    if not rows or rows[-1].as_of <= at_ms:
        raise Unavailable("the log has not reached that moment yet")
    if len(rows) == 1:
        return None
    advice = reader.advice_of(rows[0])
    if asset is not None:
        about = f"golem = ? AND asset = ? AND asset_scale IS NOT NULL AND {latest}"
        for row in queries.find_rows(root, about, [golem, asset, at_ms]):
            advice = replace(advice, risk_scale=rows[0].golem_scale * (row.asset_scale or 0.0))
    return advice
