import os
from urllib.request import getproxies

import pytest
from hypothesis import HealthCheck, settings

from daimon import Daimon
from tests.model import default_model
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

#: A test that uses one of these fixtures, even through another, gets the mark, and `make check`
#: leaves it out. A fixture that needs a server for only some of its parameters marks those itself.
MARK_BY_FIXTURE = {
    "stack": "server",
    "own_stack": "server",
    "secured": "server",
    "starts_server": "server",
    "browser": "browser",
    "uses_hub": "model",
    "checkout": "build",
}
#: Marked `slow` as a whole: most of their tests start processes or fold long histories.
SLOW_FOLDERS = {"adapters", "compat", "examples", "faults", "operations", "privacy", "server"}
#: These run first and in this order, so that no process is left with a long file at the end.
LONGEST = (
    "tests/releases/test_fleet.py",
    "tests/releases/test_embedded.py",
    "tests/faults/test_workers.py",
    "tests/faults/",
    "tests/operations/",
    "tests/kafka/",
    "tests/server/",
    "tests/privacy/",
    "tests/releases/",
)
#: One process runs all of these, so that the Kafka with TLS and SASL is started only once.
SECURED = tuple(
    f"tests/operations/test_{name}.py" for name in ("acls", "hosted", "oauth", "security")
)


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects by mark.
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARK_BY_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARK_BY_FIXTURE[fixture])
        if item.path.parent.name in SLOW_FOLDERS:
            item.add_marker("slow")
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in LONGEST])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Make `--dist loadfile` treat the `SECURED` files as one."""
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "secured" if nodeid.startswith(SECURED) else super()._split_scope(nodeid)

    return Scheduling(config, log) if config.option.dist == "loadfile" else None


@pytest.fixture(scope="session")
def starts_server():
    """Declares that a test or fixture starts a Kafka, Redis or HTTP server of its own."""


@pytest.fixture(scope="session")
def uses_hub():
    """Declares that a test or fixture gets files from the Hugging Face hub or its cache."""


@pytest.fixture(scope="session")
def model_files(uses_hub):
    """The default embedding model, for a test that recalls by meaning."""
    return default_model()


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


@pytest.fixture(
    scope="module",
    params=[
        "embedded",
        pytest.param("kafka", marks=pytest.mark.server),
        pytest.param("http", marks=pytest.mark.server),
    ],
)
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
