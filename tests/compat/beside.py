"""A recall that only the embedding model can answer, in one process with the agent frameworks."""

import importlib
import sys
from tempfile import TemporaryDirectory

from daimon import Daimon
from tests.compat.requirements import FRAMEWORKS


def refuse_network(event: str, arguments: tuple[object, ...]) -> None:
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError(f"this check must use no network, but tried {event}{arguments}")


def main() -> None:
    sys.addaudithook(refuse_network)
    for module in FRAMEWORKS.values():
        importlib.import_module(module)

    with TemporaryDirectory() as folder, Daimon.open(folder, settings={}) as daimon:
        # No word of the question is in the answer, and on a tie the later memory would win.
        for text in ("lunch is at noon", "the service is down", "my cat sleeps all day"):
            daimon.remember("a/b", text)
        hits = daimon.recall("a/b", "server outage")

    assert not hits.notes, hits.notes
    assert (hits[0].text, hits[0].bm25) == ("the service is down", 0), hits
    print(f"recalled by meaning alone, at cosine {hits[0].cosine:.4f}")


if __name__ == "__main__":
    main()
