"""The dashboard in a real Chromium. `tests/server/install-browser` gets one."""

import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from daimon.cli import scenario
from daimon.dashboard import report
from tests.server.serving import START_MS, outcome, swings
from tests.stack import cli

BROWSERS = (
    "chromium",
    "google-chrome",
    "chromium-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
HOSTILE = "<img src=x onerror=alert(1)>\"'&{data}<!--<script>\u202e"


def installed_browser():
    """None leaves Playwright to use its own."""
    for path in filter(None, map(shutil.which, BROWSERS)):
        if subprocess.run([path, "--version"], capture_output=True).returncode == 0:
            return path
    return None


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed_browser())


@pytest.fixture
def page(browser):
    """Any script error, blocked resource or dialog fails the test."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        yield page
    assert faults == []


def press(page, label):
    page.get_by_role("button", name=label).click()


def test_from_the_fleet_to_the_event_behind_a_mood(page, demo):
    page.goto(demo.url)
    expect(page.locator("tbody tr").first).to_contain_text("alpha/long")
    expect(page.locator("tbody tr").last).to_contain_text("dead")
    page.get_by_role("link", name="alpha/long").click()
    expect(page.locator("canvas")).to_have_count(4)

    chart = page.locator(".u-over").first
    box = chart.bounding_box()
    crash_x = box["width"] * (scenario.CRASH_HOUR + 8) / scenario.HOURS
    chart.click(position={"x": crash_x, "y": 20})
    expect(page.locator(".when")).to_contain_text("2024-01-31")
    expect(page.locator(".stats")).to_contain_text("fear")
    page.locator("summary").first.click()
    expect(page.locator("details[open]")).to_contain_text("BTC@17066")

    start, end = ({"x": crash_x + offset, "y": 20} for offset in (-20, 20))
    chart.drag_to(chart, source_position=start, target_position=end)
    expect(page.locator("h2").first).not_to_contain_text("1,081 ticks")
    press(page, "Whole life")
    expect(page.locator("h2").first).to_contain_text("1,081 ticks")

    page.get_by_role("link", name="alpha", exact=True).click()
    expect(page.locator(".flow title").first).to_contain_text("alpha/analyst from alpha/long")


def test_looking_does_not_change_a_golem(page, demo):
    def state():
        daimon, golem = demo.daimon, "beta/treasury"
        return daimon.cortical(golem), daimon.memories(golem), daimon.learned(golem)

    before = state()
    page.goto(f"{demo.url}/#golem=beta/treasury")
    page.get_by_label("Recall").fill("a stablecoin lost parity with the dollar")
    press(page, "Recall")
    expect(page.locator(".hit").first).to_contain_text("peg")
    expect(page.locator(".hit").first.locator(".bar")).to_have_count(4)
    expect(page.locator(".testament")).to_contain_text("Peaks")
    assert state() == before


@pytest.mark.parametrize("live", [True, False], ids=["server", "report"])
def test_hostile_text_stays_text(page, site, tmp_path, live):
    golem, sibling = f"{HOSTILE}/{HOSTILE}", f"{HOSTILE}/__proto__"
    text = f"</script><script>alert(2)</script>{HOSTILE}"
    quotes = [{"type": "market.price", "golem": golem, "ts": START_MS, "price": 1}] * 2
    site.daimon.publish(
        [
            {"type": "mortality.born", "golem": sibling, "ts": START_MS},
            *(quote | {"asset": f"{text}{n}"} for n, quote in enumerate(quotes)),
            *(outcome(golem, -40, n, id=f"{text}{n}", situation=[text]) for n in range(4)),
            {"type": "memory.remember", "golem": golem, "text": text, "ts": START_MS},
            {"type": "mortality.died", "golem": golem, "cause": text, "ts": START_MS + 10**8},
        ]
    )
    report.write(report.gather(site.daimon, site.views), tmp_path / "report.html")

    def shows(selector, words):
        expect(page.locator(selector).first).to_contain_text(words)
        assert page.locator("body img, main script").count() == 0

    page.goto(site.url if live else (tmp_path / "report.html").as_uri())
    shows("tbody", golem)
    page.locator("tbody tr").last.get_by_role("link").first.click()
    shows(".u-legend", text)
    shows(".why", text)
    page.get_by_label("Asset").select_option(index=1)
    shows(".u-legend", f"{text}1")
    page.get_by_label("Recall").fill("alert")
    press(page, "Recall")
    shows("ol", text)
    shows(".testament", text)
    page.locator("nav a").last.click()
    shows(".flow", sibling)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_ten_thousand_golems_are_paged_and_searched(page, site):
    born = [{"type": "mortality.born", "golem": f"c{n % 50}/g{n}"} for n in range(10_000)]
    failing = {"type": "mortality.vitals", "golem": "c27/g7777", "economic": 0.05, "epistemic": 0.5}
    site.daimon.publish([*born, failing])

    page.goto(site.url)
    rows = page.locator("tbody tr")
    expect(page.locator(".tile").first).to_contain_text("10,000")
    expect(rows).to_have_count(50)
    expect(rows.first).to_contain_text("c27/g7777")
    press(page, "Next")
    expect(page.locator(".pager")).to_contain_text("2 of 200")
    page.get_by_label("Find a golem").fill("g9999")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("c49/g9999")


def test_a_key_is_asked_for_and_scopes_the_page(page, site):
    site.daimon.publish(swings("a/x") + swings("b/x"))
    secret = site.keyring.add("viewer", ["a"], "read", 100)

    page.goto(site.url)
    page.get_by_label("Key").fill("wrong")
    press(page, "Open")
    expect(page.locator("main")).to_contain_text("unknown or revoked")
    page.get_by_label("Key").fill(secret)
    press(page, "Open")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.goto(f"{site.url}/#{urlencode({'golem': 'b/x'})}")
    expect(page.get_by_role("alert")).to_contain_text("outside this key's clades")


def test_the_demo_ends_by_naming_a_report_that_loads_nothing_else(page, tmp_path):
    last_line = cli("demo", "--data", tmp_path).stdout.splitlines()[-1]
    url, requested = Path(last_line.partition(" open ")[2]).as_uri(), []
    page.on("request", lambda request: requested.append(request.url))

    page.goto(url)
    page.get_by_role("link", name=scenario.FARMER).click()
    expect(page.locator("canvas")).to_have_count(4)
    expect(page.locator(".testament")).to_contain_text("liquidated in the depeg")
    page.locator(".u-over").first.click(position={"x": 5, "y": 20})
    expect(page.locator(".when")).to_contain_text("2024-01-01")
    assert requested == [url]
