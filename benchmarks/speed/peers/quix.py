"""Quix Streams, with RocksDB and a changelog.

Tuned beyond its usual style: state stays decoded in memory, and what changed goes to the store
once per checkpoint, not once per record. Checkpoints go by count so that the two coincide.
It has our worker's garbage-collector settings.
"""

import gc
import sys
from operator import itemgetter

from quixstreams import Application
from quixstreams.models import Serializer

from benchmarks.speed.peers.full_step import INTERNAL, FullStep
from benchmarks.speed.peers.step import INPUT, OUTPUTS, Step
from daimon.cli.fleet import SHORT_COLLECTIONS


class Value(Serializer):
    def __call__(self, output, ctx):
        return output[2]


def main(kafka: str, prefix: str, commit_every: int, *, same_outputs: bool) -> None:
    gc.set_threshold(*SHORT_COLLECTIONS)
    app = Application(
        kafka,
        consumer_group=prefix,
        auto_offset_reset="earliest",
        commit_every=commit_every,
        commit_interval=3_600,
        producer_extra_config={"linger.ms": 100},
        state_dir=f"{prefix}-state",
        loglevel="WARNING",
    )
    step = FullStep(prefix) if same_outputs else Step()
    names = (*OUTPUTS, *INTERNAL) if same_outputs else OUTPUTS
    topics = {name: app.topic(f"{prefix}.{name}", value_serializer=Value()) for name in names}

    def apply(payload, key, arrived_ms, headers, state):
        outputs = list(step.outputs(payload, arrived_ms))
        if step.count % commit_every == 0:
            for name, value in step.changes():
                if value is None:
                    state.delete(name)
                else:
                    state.set_bytes(name, value)
        return outputs

    events = app.dataframe(app.topic(f"{prefix}.{INPUT}", value_deserializer="bytes"))
    outputs = events.apply(apply, stateful=True, expand=True, metadata=True)
    outputs.to_topic(lambda output, *_: topics[output[0]], key=itemgetter(1))
    app.run()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), same_outputs="same-outputs" in sys.argv[4:])
