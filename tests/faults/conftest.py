import pytest

from tests.faults.rig import Rig
from tests.stack import Stack


@pytest.fixture(scope="package")
def own_stack(tmp_path_factory):
    """Apart from the shared one, since these tests stop and empty it."""
    stack = Stack(tmp_path_factory.mktemp("faults"))
    try:
        yield stack.up()
    finally:
        stack.down()


@pytest.fixture
def rig_with(own_stack, tmp_path):
    # Up again, in case a test failed in the middle of a restart.
    return lambda **options: Rig(own_stack.up(), tmp_path / "fleet", **options)


@pytest.fixture
def rig(rig_with):
    with rig_with() as rig:
        yield rig
