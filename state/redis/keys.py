"""The names of a fleet's Redis keys. Only `cortical` is part of the public interface."""

from typing import NamedTuple

from daimon.schemas.views import CORTICAL


class Keys(NamedTuple):
    prefix: str

    def cortical(self, golem: str) -> str:
        return self.view(CORTICAL + golem)

    def view(self, name: str) -> str:
        return f"{self.prefix}:{name}"

    def task(self, name: str, partition: int) -> str:
        """A hash with the owner's stamp and the committed position. A task is stored as "lane"."""
        return f"{self.prefix}:lane:{name}:{partition}"

    def tables(self, name: str, partition: int) -> str:
        return f"{self.prefix}:tables:{name}:{partition}"

    def lease(self, name: str, partition: int) -> str:
        """A key that exists while the task is up to date, and holds `PartitionCounts`."""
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
        """A hash from each partition whose views are all present to the partition count."""
        return f"{self.prefix}:ready:affect"
