"""Where things are in Redis. Only `cortical` is public."""

from typing import NamedTuple


class Keys(NamedTuple):
    prefix: str

    def cortical(self, golem: str) -> str:
        return f"{self.prefix}:cortical:{golem}"

    def task(self, stage: str, partition: int) -> str:
        """A hash of the owner's stamp and the committed position. "lane" is its stored name."""
        return f"{self.prefix}:lane:{stage}:{partition}"

    def tables(self, stage: str, partition: int) -> str:
        return f"{self.prefix}:tables:{stage}:{partition}"

    @property
    def quarantines(self) -> str:
        """The quarantines in the ledger up to some offset, as JSON."""
        return f"{self.prefix}:quarantines"

    @property
    def ready(self) -> str:
        """A hash with a field for each partition whose cortical keys are all present. Each holds
        the number of partitions."""
        return f"{self.prefix}:ready"
