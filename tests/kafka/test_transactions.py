"""What is published behind another producer's open transaction cannot be read until that ends."""

import json

import pytest
from confluent_kafka import Producer

from daimon.schemas.errors import Unavailable
from tests.operations.support import outcome


def test_flush_waits_for_an_event_that_is_behind_an_open_transaction(fleet):
    fleet.start("all")
    other = Producer({"bootstrap.servers": fleet.stack.kafka, "transactional.id": fleet.prefix})
    other.init_transactions(60)
    with fleet.connect() as daimon:
        daimon.publish(outcome("ours", 1))
        daimon.flush()
        for ticks, end in ((2, other.abort_transaction), (3, other.commit_transaction)):
            other.begin_transaction()
            other.produce(f"{fleet.prefix}.strategy", json.dumps(outcome("theirs", 1)))
            assert other.flush(60) == 0
            daimon.publish(outcome("ours", 1))

            with pytest.raises(Unavailable, match=r"intake stage is still .* transaction open"):
                daimon.flush(timeout=1)
            end(60)
            daimon.flush()

            assert daimon.advise("ours").tick == ticks
        assert daimon.advise("theirs").tick == 1
