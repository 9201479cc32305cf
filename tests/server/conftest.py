import pytest
from playwright.sync_api import expect, sync_playwright

from daimon.cli import scenario
from tests.server.browsing import installed_browser, opened
from tests.server.serving import Site


@pytest.fixture
def site(tmp_path, starts_server):
    with Site(tmp_path / "data") as site:
        yield site


@pytest.fixture(scope="package")
def demo(tmp_path_factory, starts_server):
    """The demo's fleet. It is shared, so tests only look."""
    with Site(tmp_path_factory.mktemp("demo"), settings={}) as site:
        site.daimon.publish([*scenario.history(7), *scenario.agent_history(7)])
        yield site


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed_browser())


@pytest.fixture
def page(browser):
    with opened(browser) as page:
        yield page
