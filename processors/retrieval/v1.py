"""The rules of retrieval in version 1, where later versions differ."""

from math import inf

from daimon.processors.retrieval.variants import Variants

VARIANTS = Variants(rpc_steps=lambda settings: inf, tables_letters=False)
