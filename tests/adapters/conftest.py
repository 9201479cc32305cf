import logging

import pytest

from daimon import Daimon


@pytest.fixture(scope="module")
def restore_what_freqtrade_changes():
    from freqtrade.persistence import Trade  # Slow to import, and other adapters do not need it.

    root = logging.getLogger()
    level = root.level
    handlers = root.handlers[:]
    yield
    root.setLevel(level)
    root.handlers[:] = handlers
    Trade.use_db = True


@pytest.fixture
def published(monkeypatch):
    """Every event that reaches Daimon, which still takes it."""
    events, publish = [], Daimon.publish
    monkeypatch.setattr(Daimon, "publish", lambda d, new: (events.extend(new), publish(d, new)))
    return lambda kind: [event for event in events if event.type == f"strategy.{kind}"]
