"""The rules of retrieval that differ between rules versions, as they are now."""

from collections.abc import Callable
from typing import NamedTuple

from daimon.schemas.associations import AssociationSettings


class Variants(NamedTuple):
    #: The work budget of one batch of JSON-RPC calls.
    rpc_steps: Callable[[AssociationSettings], float]
    #: Whether its dead letters go to the `dead_letters` table, and not only to the topic.
    tables_letters: bool


CURRENT = Variants(rpc_steps=lambda settings: settings.max_steps, tables_letters=True)
