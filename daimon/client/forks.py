"""A forked child has its parent's objects, but none of its threads, and shares its files."""

import os
from abc import ABC, abstractmethod
from weakref import WeakSet


class ForkAware(ABC):
    def __init__(self) -> None:
        _alive.add(self)

    @abstractmethod
    def _after_fork(self) -> None:
        """Called first thing in the child. Any lock may be held by a thread that is gone."""


_alive: WeakSet[ForkAware] = WeakSet()


def _in_child() -> None:
    for each in list(_alive):
        each._after_fork()


os.register_at_fork(after_in_child=_in_child)
