from contextlib import ExitStack
from itertools import count

import pytest

from daimon import Daimon
from tests.life.story import Golem


@pytest.fixture
def store(tmp_path):
    """Opens a fresh store with these sections of settings, and no model unless one is named."""
    folders = (tmp_path / f"store-{number}" for number in count())
    with ExitStack() as stack:

        def open_store(**settings):
            settings["memory"] = {"model": "none", **settings.get("memory", {})}
            return stack.enter_context(Daimon.open(next(folders), settings=settings))

        yield open_store


@pytest.fixture
def daimon(store):
    return store()


@pytest.fixture
def golem(daimon):
    return Golem(daimon, "c/first")
