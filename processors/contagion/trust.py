"""Social memory. Words make a golem familiar with a peer; only outcomes move its trust."""

from msgspec import Struct

from daimon.processors.tables import Tables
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


class Circle(Struct, gc=False, array_like=True):
    #: The one least recently dealt with comes first.
    peers: dict[str, Peer] = {}
    forecasts: dict[str, Forecast] = {}

    def meet(self, name: str) -> Peer:
        peer = self.peers[name] = self.peers.pop(name, Peer(name))
        if len(self.peers) > _PEERS_KEPT:
            # An opinion is worth more than a mere acquaintance.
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
        self._circles = tables.open("circles", Circle)

    def weight(self, golem: str, sender: str) -> float:
        """On what is caught. A stranger has 1 and nobody more, so the contagion rates hold."""
        circle = self._circles.get(golem)
        peer = circle.peers.get(sender) if circle else None
        return min(1.0, 2 * peer.trust) if peer else 1.0

    def peers(self, golem: str) -> list[Peer]:
        return list(self._circles.get(golem, Circle()).peers.values())

    def hear(self, golem: str, sender: str, words: str, shared: Shared, at_ms: int) -> None:
        circle = self._circle(golem)
        peer = circle.meet(sender)
        peer.heard += 1
        peer.recent_speech = [*peer.recent_speech, words[:80]][-_SPEECH_KEPT:]
        if shared.valence:
            circle.forecasts[sender] = Forecast(shared.valence > 0, shared.traits, at_ms)

    def resolve(self, golem: str, result: Result, at_ms: int) -> None:
        if result.source:
            self._circle(golem).score(result.source, result.signal > 0)
        elif result.signal and golem in self._circles and self._circles[golem].forecasts:
            circle = self._circles.edit(golem)
            for sender, forecast in list(circle.forecasts.items()):
                if at_ms - forecast.at_ms > _FORECAST_MS:
                    del circle.forecasts[sender]
                elif at_ms >= forecast.at_ms and set(forecast.traits) <= set(result.traits):
                    del circle.forecasts[sender]
                    circle.score(sender, forecast.good == (result.signal > 0))

    def _circle(self, golem: str) -> Circle:
        return self._circles.put(golem, self._circles.get(golem) or Circle())
