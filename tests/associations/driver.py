from typing import Any

from daimon.processors.fold.tables import Tables
from daimon.processors.retrieval.associations import Associations
from daimon.processors.retrieval.associations.vectors import Embed
from daimon.schemas.associations import AssociationSettings

GOLEM = "alpha/scout"


def must_not_embed(text: str) -> None:
    raise AssertionError(f"the model was loaded for {text!r}")


class Driver:
    """One golem's network, called as a user would call it."""

    def __init__(
        self, embed: Embed = must_not_embed, saved: dict[str, bytes] | None = None, **settings: Any
    ) -> None:
        self.tables = Tables(saved)
        self.network = Associations(self.tables, embed)
        self.network.settings = AssociationSettings(**settings)

    def rpc(self, requests: object) -> list[dict[str, Any]]:
        return self.network.rpc(GOLEM, requests)

    def call(self, method: str, **params: Any) -> Any:
        (reply,) = self.rpc({"method": method, "params": params})
        assert "error" not in reply, reply
        return reply["result"]

    def refused(self, method: str, **params: Any) -> dict[str, Any]:
        """The error of a call that must fail and change nothing."""
        self.tables.take_changes()
        (reply,) = self.rpc({"method": method, "params": params})
        assert self.tables.take_changes() == {}
        error: dict[str, Any] = reply["error"]
        return error

    def link(self, src: str, tgt: str, importance: float = 1.0, **params: Any) -> Any:
        return self.call("reinforce_association", src=src, tgt=tgt, importance=importance, **params)

    def weight(self, src: str, tgt: str) -> float | None:
        synapse = self.call("get_synapse", src=src, tgt=tgt)
        return None if synapse is None else float(synapse["weight"])

    def meet(self, concept: str, **params: Any) -> dict[str, float]:
        self.call("propagate_activation", concept=concept, **params)
        return dict(self.call("get_activations"))
