"""Output events as they happen, each once."""

import re
import time
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Self, get_args

from daimon.client.backend import Delivery, SubscriptionSource
from daimon.client.forks import ForkAware
from daimon.schemas.errors import InvalidInput, Unavailable
from daimon.schemas.events import clade_of
from daimon.schemas.limits import GROUP_PATTERN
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


def check_group(group: object) -> None:
    if group is not None and not (isinstance(group, str) and re.match(GROUP_PATTERN, group)):
        raise InvalidInput(
            f"`group` is {group!r:.120}, but must be up to 100 letters, digits, `_`, `.` and `-`, "
            "and begin with none of the last two"
        )


class _InheritedSource(SubscriptionSource):
    def poll(self, wait_s: float) -> list[Delivery]:
        raise Unavailable("this subscription was made before a fork; subscribe again in the child")


class Subscription(ForkAware):
    """An iterator that ends when closed, or after `timeout` seconds with nothing to yield.

    A group is done with an event once its subscriber asks for more, or closes without an error.
    """

    def __init__(
        self,
        source: SubscriptionSource,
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
        self._ready: deque[Delivery] = deque()
        #: Events that the subscriber may still be handling, and skipped events after them.
        self._unacknowledged: deque[Delivery] = deque()
        # One golem's events of one type come in order, so a repeat never has a higher tick.
        self._ticks: dict[tuple[type, str], int] = {}
        # A subscription that is dropped without `close` must not keep its group's partitions.
        self._abandon = weakref.finalize(self, source.abandon)

    def _after_fork(self) -> None:
        self._abandon.detach()
        self._source = _InheritedSource()
        self._ready.clear()
        self._unacknowledged.clear()

    def poll(self, timeout: float = 0.0) -> list[AnyOutput]:
        """Return the events that have arrived, waiting up to `timeout` seconds for the first."""
        self.wait(timeout)
        return list(iter(self._take, None))

    def wait(self, timeout: float | None) -> bool:
        """Return whether an event is ready within `timeout`. A backlog is always read through."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        is_late = False
        while not self.closed:
            is_ready = self._skip_unwanted()
            self._acknowledge()
            if is_ready or is_late:
                return is_ready
            left_s = max(0.0, deadline - time.monotonic())
            self._ready.extend(self._source.poll(min(_POLL_S, left_s)))
            is_late = not (left_s or self._source.has_backlog)
        return bool(self._ready)

    def _take(self) -> AnyOutput | None:
        """Return the next event that has already arrived, if any."""
        if not self._skip_unwanted():
            return None
        self._unacknowledged.append(delivery := self._ready.popleft())
        assert delivery.output
        self._ticks[type(delivery.output), delivery.output.golem] = delivery.output.tick
        return delivery.output

    def _skip_unwanted(self) -> bool:
        while self._ready and not self._is_wanted(self._ready[0]):
            self._unacknowledged.append(self._ready.popleft())
        return bool(self._ready)

    def _is_wanted(self, delivery: Delivery) -> bool:
        output = delivery.output
        return (
            output is not None
            and type(output) in self._kinds
            and self._golem in (None, output.golem)
            and self._clade in (None, clade_of(output.golem))
            and output.tick > self._ticks.get((type(output), output.golem), 0)
            and self._source.is_still_assigned(delivery)
        )

    def _acknowledge(self) -> None:
        while self._unacknowledged:
            self._source.done(self._unacknowledged.popleft())

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._abandon.detach()
            try:
                self._acknowledge()
            finally:
                self._source.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> AnyOutput:
        while self.wait(self.timeout):
            if output := self._take():
                return output
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None = None, *_: object) -> None:
        if error:
            self._unacknowledged.clear()  # The error may be theirs, so the group gets them again.
        self.close()
