"""The tables of what golems hold: which stored state each is made from, embedded and on Kafka.

They are made from checkpoints, not by the stages, so an event costs no more for them.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from typing import NamedTuple

from msgspec import msgpack

from daimon.processors.appraisal import held as appraisal
from daimon.processors.contagion import held as contagion
from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval import held as retrieval
from daimon.schemas import held
from daimon.schemas.held import HELD_TABLES, HeldRow
from daimon.state.warehouse.tables import Staged
from daimon.state.warehouse.writer import Replacement, Warehouse


class HeldTable(NamedTuple):
    kind: type[HeldRow]
    stage: str
    #: What the keys of its rows in the stage's checkpoint begin with.
    prefix: str
    make_rows: Callable[[Tables], Iterable[HeldRow]]

    def rows(self, saved: Mapping[str, bytes]) -> Iterable[HeldRow]:
        return self.make_rows(Tables(saved))

    def replacement(
        self,
        warehouse: Warehouse,
        saved: Mapping[str, bytes],
        paced: Callable[[Iterable[HeldRow]], Iterable[HeldRow]] = iter,
    ) -> Replacement | None:
        """None if the warehouse has these very rows. They are read through `paced`."""
        source = blake2b(msgpack.encode(saved, order="sorted"), digest_size=16).hexdigest()
        if source == warehouse.source_of(self.kind):
            return None
        return Replacement(self.kind, Staged.of(self.kind, paced(self.rows(saved))), source)


HELD = (
    HeldTable(held.MarkerRow, "appraisal", "markers:", appraisal.markers),
    HeldTable(held.BeliefRow, "appraisal", "creeds:", appraisal.beliefs),
    HeldTable(held.PeerRow, "contagion", "circles:", contagion.peers),
    HeldTable(held.HearsayRow, "contagion", "hearsay:", contagion.hearsay),
    HeldTable(held.MemoryRow, "retrieval", "memory.", retrieval.memories),
    HeldTable(held.SynapseRow, "retrieval", "assoc_synapses:", retrieval.synapses),
)


def named_in(text: str) -> list[HeldTable]:
    """Those that a query may read. A word that only looks like one costs time and nothing else."""
    words = set(re.findall(r"\w+", text.lower()))
    return [table for table in HELD if HELD_TABLES[table.kind] in words]
