import pytest

from daimon.cli import scenario
from tests.server.serving import Site


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "data") as site:
        yield site


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    """The demo's fleet. It is shared, so tests only look."""
    with Site(tmp_path_factory.mktemp("demo"), settings={}) as site:
        site.daimon.publish(scenario.history(7))
        yield site
