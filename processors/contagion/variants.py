"""The rules of contagion that differ between rules versions, as they are now."""

from collections.abc import Callable
from typing import NamedTuple

from daimon.processors.contagion import telling
from daimon.processors.contagion.hearsay import Hearsay
from daimon.processors.contagion.trust import Trust
from daimon.schemas.records import Appraised, Shared, Told
from daimon.schemas.scoped import Scoped


class Variants(NamedTuple):
    #: What shared knowledge leaves in all whom it is for.
    tell: Callable[[Trust, Hearsay, Appraised, Shared, list[str], Scoped], list[Told]]
    #: What it leaves besides in those who catch its feeling.
    after_catching: Callable[[Trust, Appraised, Shared, list[str]], None]


CURRENT = Variants(tell=telling.tell, after_catching=lambda trust, item, shared, receivers: None)
