"""Where things are in Redis. Only `cortical` is public."""

from typing import NamedTuple

from daimon.schemas.views import CORTICAL


class Keys(NamedTuple):
    prefix: str

    def cortical(self, golem: str) -> str:
        return self.view(CORTICAL + golem)

    def view(self, name: str) -> str:
        return f"{self.prefix}:{name}"

    def task(self, name: str, partition: int) -> str:
        """A hash of the owner's stamp and the committed position. "lane" is its stored name."""
        return f"{self.prefix}:lane:{name}:{partition}"

    def tables(self, name: str, partition: int) -> str:
        return f"{self.prefix}:tables:{name}:{partition}"

    def lease(self, name: str, partition: int) -> str:
        """A key that exists while the task is up to date, and holds the fleet's `Layout`."""
        return f"{self.prefix}:current:{name}:{partition}"

    @property
    def flushes(self) -> str:
        """The channel on which clients ask tasks to commit."""
        return f"{self.prefix}:flushes"

    @property
    def quarantines(self) -> str:
        """The quarantines in the ledger up to some offset, as JSON."""
        return f"{self.prefix}:quarantines"

    @property
    def ready(self) -> str:
        """A hash with a field for each partition whose views are all present. Each holds the
        number of partitions."""
        return f"{self.prefix}:ready:affect"
