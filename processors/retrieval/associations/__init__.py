"""What goes with what: each golem's associative network, and the JSON-RPC methods over it."""

from daimon.processors.retrieval.associations.jsonrpc import RpcMethod
from daimon.processors.retrieval.associations.service import GAIN, LOSS, Associations

__all__ = ["GAIN", "LOSS", "Associations", "RpcMethod"]
