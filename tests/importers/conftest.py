import pytest

from tests.importers.support import Reader


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)
