import pytest

from tests.operations.conftest import run  # noqa: F401
from tests.releases.release import Release


@pytest.fixture(scope="session")
def next_release(tmp_path_factory):
    return Release.next(tmp_path_factory.mktemp("next"))
