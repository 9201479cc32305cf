"""Trust in peers and hearsay as rows for users' queries, from a copy of the stage's state."""

from collections.abc import Iterator

from daimon.processors.contagion.hearsay import Hearsay
from daimon.processors.contagion.trust import Trust
from daimon.processors.fold.tables import Tables
from daimon.schemas.events import clade_of
from daimon.schemas.experience import situation_key
from daimon.schemas.state_rows import HearsayRow, PeerRow


def peers(tables: Tables) -> Iterator[PeerRow]:
    trust = Trust(tables)
    for golem in tables.opened["circles"]:
        for peer in trust.peers(golem):
            yield PeerRow(
                golem=golem,
                clade=clade_of(golem),
                peer=peer.name,
                trust=peer.trust,
                held=peer.held,
                failed=peer.failed,
                heard=peer.heard,
            )


def hearsay(tables: Tables) -> Iterator[HearsayRow]:
    store = Hearsay(tables, Trust(tables))
    for golem in tables.opened["hearsay"]:
        for claim in store.claims(golem):
            yield HearsayRow(
                golem=golem,
                clade=clade_of(golem),
                key=situation_key(claim.traits),
                source=claim.source,
                valence=claim.valence,
                event_id=claim.event_id,
                ts=claim.at_ms,
            )
