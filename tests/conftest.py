import os
from urllib.request import getproxies

import pytest
from hypothesis import HealthCheck, settings

from daimon import Daimon
from tests.releases import frozen
from tests.releases.release import Release
from tests.stack import Fleet, Stack

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("DAIMON_")]:
    del os.environ[name]
# Webhooks and token providers are on loopback, which a machine's proxy cannot reach.
if (proxies := getproxies()).keys() - {"no"} and proxies.get("no") != "*":
    os.environ["no_proxy"] = f"{proxies.get('no', '')},127.0.0.1"

SLOW_FOLDERS = {"faults", "kafka", "privacy", "releases"}


def pytest_collection_modifyitems(items):
    """Start the slow files first, so that no process is left to run one alone at the end."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """Shared by every test, so no test may stop or empty it. If it cannot start, tests fail."""
    stack = Stack(tmp_path_factory.mktemp("stack"))
    try:
        yield stack.up()
    finally:
        stack.down()


@pytest.fixture
def fleet(stack, tmp_path):
    with Fleet(stack, tmp_path / "fleet") as fleet:
        yield fleet


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return Release.frozen(frozen.V1, tmp_path_factory.mktemp("released"), rules_version=1)


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    return Release.frozen(frozen.V2, tmp_path_factory.mktemp("released"), rules_version=2)


@pytest.fixture
def embedded(tmp_path):
    with Daimon.open(tmp_path / "embedded", settings={}) as daimon:
        yield daimon


@pytest.fixture(scope="module", params=["embedded", "kafka", "http"])
def in_each_mode(request, tmp_path_factory):
    """A client with default settings, which a whole module shares."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "embedded":
        with Daimon.open(folder, settings={}) as client:
            yield client
        return
    if request.param == "http":
        from tests.server.serving import Site

        with Site(folder, settings={}) as site, site.connect() as client:
            yield client
        return
    with Fleet(request.getfixturevalue("stack"), folder) as fleet:
        fleet.start("all")
        with fleet.connect() as client:
            yield client
