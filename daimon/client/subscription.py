"""Output events as they happen, each once."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Self, get_args

from daimon.client.backend import Source
from daimon.client.forks import ForkAware
from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.events import clade_of
from daimon.schemas.outputs import AnyOutput, EmotionalShift, MoodUpdate, Output

Kinds = str | type[Output] | Iterable[str | type[Output]] | None
KINDS: dict[str, type[Output]] = {kind.__name__: kind for kind in get_args(AnyOutput)}

_POLL_S = 0.25


def kinds_of(types: Kinds) -> list[type[Output]]:
    if types is None:
        return [MoodUpdate, EmotionalShift]
    given = [types] if isinstance(types, str | type) else types
    names = [kind if isinstance(kind, str) else kind.__name__ for kind in given]
    if not names or not KINDS.keys() >= set(names):
        raise InvalidInput(f"`types` is {names}, but each must be one of {', '.join(KINDS)}")
    return [KINDS[name] for name in dict.fromkeys(names)]


class _InheritedSource:
    def poll(self, wait_s: float) -> list[AnyOutput]:
        raise Unavailable("this subscription was made before a fork; subscribe again in the child")

    def close(self) -> None:
        pass


class Subscription(ForkAware):
    """An iterator that ends when closed, or after `timeout` seconds with nothing to yield."""

    def __init__(
        self,
        source: Source,
        kinds: Sequence[type[Output]],
        golem: str | None,
        clade: str | None,
        timeout: float | None,
    ) -> None:
        super().__init__()
        self._source = source
        self._kinds = kinds
        self._golem = golem
        self._clade = clade
        self.timeout = timeout
        self.closed = False
        self._ready: deque[AnyOutput] = deque()
        # One golem's events of one type come in order, so a repeat never has a higher tick.
        self._ticks: dict[tuple[type, str], int] = {}

    def _after_fork(self) -> None:
        self._source = _InheritedSource()
        self._ready.clear()

    def poll(self, timeout: float = 0.0) -> list[AnyOutput]:
        """What has come, waiting up to `timeout` seconds for something."""
        self.wait(timeout)
        outputs = list(self._ready)
        self._ready.clear()
        return outputs

    def wait(self, timeout: float | None) -> bool:
        """Whether something is ready within `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self._ready and not self.closed:
            left_s = max(0.0, deadline - time.monotonic())
            heard = self._source.poll(min(_POLL_S, left_s))
            self._ready.extend(filter(self._is_news, heard))
            if not left_s:
                break
        return bool(self._ready)

    def _is_news(self, output: AnyOutput) -> bool:
        key = (type(output), output.golem)
        if (
            type(output) not in self._kinds
            or self._golem not in (None, output.golem)
            or self._clade not in (None, clade_of(output.golem))
            or output.tick <= self._ticks.get(key, 0)
        ):
            return False
        self._ticks[key] = output.tick
        return True

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._source.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> AnyOutput:
        if not self.wait(self.timeout):
            raise StopIteration
        return self._ready.popleft()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
