"""Social memory. Words make a golem familiar with a peer; only outcomes move its trust."""

from msgspec import Struct

from daimon.processors.fold.tables import Tables, by_name
from daimon.schemas.experience import Peer
from daimon.schemas.records import Result, Shared
from daimon.schemas.times import DAY_MS

_PEERS_KEPT = 32
_SPEECH_KEPT = 2
_RATE = 0.2
#: A forecast that nothing has tested in this long counts neither way.
_FORECAST_MS = DAY_MS


class Forecast(Struct, frozen=True, gc=False, array_like=True):
    good: bool
    traits: list[str]
    at_ms: int


class KnownPeers(Struct, gc=False, array_like=True):
    #: The one least recently dealt with comes first.
    peers: dict[str, Peer] = {}
    forecasts: dict[str, Forecast] = {}

    def meet(self, name: str) -> Peer:
        peer = self.peers[name] = self.peers.pop(name, Peer(name))
        if len(self.peers) > _PEERS_KEPT:
            # Drop first a peer whose word was never tested: no trust has been learnt of it.
            untested = (n for n, p in self.peers.items() if not p.held + p.failed and n != name)
            gone = next(untested, next(iter(self.peers)))
            del self.peers[gone]
            self.forecasts.pop(gone, None)
        return peer

    def score(self, name: str, held: bool) -> None:
        peer = self.meet(name)
        peer.trust += _RATE * (held - peer.trust)
        peer.held += held
        peer.failed += not held


class Trust:
    def __init__(self, tables: Tables) -> None:
        self._known = tables.open("circles", KnownPeers, by_name)

    def weight(self, golem: str, sender: str) -> float:
        """The factor on what `golem` catches from `sender`: 1, or less if it is distrusted."""
        known = self._known.get(golem)
        peer = known.peers.get(sender) if known else None
        return min(1.0, 2 * peer.trust) if peer else 1.0

    def peers(self, golem: str) -> list[Peer]:
        return list(self._known.get(golem, KnownPeers()).peers.values())

    def hear(self, golem: str, sender: str, words: str, shared: Shared, at_ms: int) -> None:
        known = self._edit(golem)
        peer = known.meet(sender)
        peer.heard += 1
        peer.recent_speech = [*peer.recent_speech, words[:80]][-_SPEECH_KEPT:]
        if shared.valence:
            known.forecasts[sender] = Forecast(shared.valence > 0, shared.traits, at_ms)

    def resolve(self, golem: str, result: Result, at_ms: int) -> None:
        if result.source:
            self._edit(golem).score(result.source, result.signal > 0)
        elif result.signal and golem in self._known and self._known[golem].forecasts:
            known = self._known.edit(golem)
            for sender, forecast in list(known.forecasts.items()):
                if at_ms - forecast.at_ms > _FORECAST_MS:
                    del known.forecasts[sender]
                elif at_ms >= forecast.at_ms and set(forecast.traits) <= set(result.traits):
                    del known.forecasts[sender]
                    known.score(sender, forecast.good == (result.signal > 0))

    def _edit(self, golem: str) -> KnownPeers:
        return self._known.put(golem, self._known.get(golem) or KnownPeers())
