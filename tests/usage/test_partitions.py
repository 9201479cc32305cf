"""A slow partition does not hold up the others in its worker."""

import sys
from concurrent.futures import ThreadPoolExecutor

from daimon.schemas.events import partition_of
from tests.stack import eventually

#: Retrieval stays in any RPC for as long as the file `hold` exists.
HOLDING = """
import pathlib, sys, time
from daimon.schemas.events import partition_of
from daimon.cli import main
from daimon.processors.retrieval.associations import Associations

def rpc(*args, carry_out=Associations.rpc):
    pathlib.Path("held").touch()
    while pathlib.Path("hold").exists():
        time.sleep(0.05)
    return carry_out(*args)

Associations.rpc = rpc
sys.exit(main())
"""


def test_requests_are_answered_while_another_partition_is_held_up(fleet):
    slow, quick = (next(n for n in "abcdefgh" if partition_of(n, 2) == p) for p in (0, 1))
    (fleet.folder / "hold").touch()
    worker = fleet.start("all", launcher=[sys.executable, "-c", HOLDING])
    with fleet.connect() as daimon, ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(daimon.rpc, slow, {"method": "network_size"})
            eventually((fleet.folder / "held").exists, 180)
            behind_it = pool.submit(daimon.memories, slow)
            for _ in range(3):
                assert daimon.memories(quick) == []
            assert not first.done() and not behind_it.done()
        finally:
            (fleet.folder / "hold").unlink()
        assert first.result()[0]["result"]["synapses"] == 0
        assert behind_it.result() == []
    worker.terminate()
    assert worker.wait(60) == 0
