"""Where things are in Redis. Only `cortical` is public."""

from typing import NamedTuple

from daimon.schemas.views import CORTICAL


class Keys(NamedTuple):
    prefix: str

    def cortical(self, golem: str) -> str:
        return self.view(CORTICAL + golem)

    def view(self, name: str) -> str:
        return f"{self.prefix}:{name}"

    def task(self, stage: str, partition: int) -> str:
        """A hash of the owner's stamp and the committed position. "lane" is its stored name."""
        return f"{self.prefix}:lane:{stage}:{partition}"

    def tables(self, stage: str, partition: int) -> str:
        return f"{self.prefix}:tables:{stage}:{partition}"

    @property
    def quarantines(self) -> str:
        """The quarantines in the ledger up to some offset, as JSON."""
        return f"{self.prefix}:quarantines"

    def ready(self, stage: str) -> str:
        """A hash with a field for each partition whose views are all present. Each holds the
        number of partitions."""
        return f"{self.prefix}:ready" if stage == "mood" else f"{self.prefix}:ready:{stage}"
