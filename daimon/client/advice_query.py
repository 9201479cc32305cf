"""The subject of a request for advice, and the names of the views that the answer needs."""

from typing import NamedTuple, get_args

from daimon.schemas.errors import InvalidInput
from daimon.schemas.events import Side
from daimon.schemas.views import EFFORT, market_view_names, run_key


class AdviceQuery(NamedTuple):
    golem: str
    asset: str | None = None
    side: Side | None = None
    run: str | None = None

    def check(self) -> None:
        if self.side is not None and self.side not in get_args(Side):
            raise InvalidInput(f"`side` is {self.side!r}; it must be 'long' or 'short'")
        if self.side and self.asset is None:
            raise InvalidInput("`side` needs `asset`: it says which way that is to be traded")

    def effort_names(self) -> list[str]:
        return [] if self.run is None else [EFFORT + run_key(self.golem, self.run)]

    def market_view_names(self) -> list[str]:
        return market_view_names(self.golem, self.asset)
