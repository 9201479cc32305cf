"""What the maker of the format fixtures and their tests must agree on."""

from pathlib import Path

from daimon.processors.fold.tables import Tables
from daimon.streams.chain import Chain
from daimon.streams.folds import retrieval_for
from daimon.streams.topology import FOLDS

FIXTURES = Path(__file__).with_name("fixtures")
SETTINGS = '[memory]\nmodel = "none"\n[[rules]]\ntype = "strategy.audit"\nemotion = "joy"\n'
SNAPSHOTS = {role: f"snapshots.{role}" for role in ("intake", *FOLDS, "notifier")}
TOPICS = ("journal", "appraised", "felt", "log", "ledger", *SNAPSHOTS.values())
ROWS = """
SELECT golem, tick, epoch_ms(ts), event_id, primary_emotion, round(pleasure, 6),
       round(arousal, 6), round(dominance, 6), round(risk_scale, 6), tier
FROM emotion_log ORDER BY golem, tick
"""


def open_stages(tables):
    """Every fold, restored from its saved tables."""
    retrieval = retrieval_for(Tables(tables["retrieval"]), set(), "unused")
    return (*Chain(tables.__getitem__).stages, retrieval)
