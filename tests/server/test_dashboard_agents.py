"""Runs, tools, the playbook and the briefing, against what SQL and the verbs say."""

import pytest
from playwright.sync_api import expect

from daimon.cli import scenario
from daimon.cli.testament_page import testament_page as page_of
from daimon.dashboard.queries import read_life
from tests.server.browsing import press, report_of, shows, visit
from tests.server.serving import START_MS, call, outcome


@pytest.mark.parametrize("live", [True, False], ids=["server", "report"])
def test_a_run_opens_where_it_got_stuck_and_the_address_keeps_the_choice(
    page, site, tmp_path, live
):
    def end(run, minute):
        ts = START_MS + minute * 60_000
        return {"type": "strategy.run", "golem": "a/x", "run": run, "ok": True, "ts": ts}

    events = [call("a/x", "search", n, run="job", args=n) for n in range(30)]
    events += [call("a/x", "pay", 30 + n, run="job", args=1, error="denied") for n in range(3)]
    events += [call("a/x", "search", 33 + n, run="job", args=n) for n in range(30)]
    events += [end("job", 70), call("a/x", "look", 71, run="job"), end("job", 72)]
    for n in range(100, 310):
        events += [call("a/x", "search", n, run=f"r{n}"), end(f"r{n}", n)]
    site.daimon.publish([*events, call("a/x", "unnamed", 400), call("a/y", "pay", 401)])
    url = site.dashboard if live else report_of(site, tmp_path, "a/x")

    visit(page, url, golem="a/x")
    shows(page, ".steps", "calls with no run")
    shows(page, ".runs", "And 13 more runs")
    shows(page, ".reliability tbody tr", "pay75%3 of 4denied")
    page.get_by_label("Which runs").select_option("stuck")
    page.get_by_role("link", name="job").click()
    page.reload()
    [(step, why)] = site.daimon.sql(
        "select stuck_at_step, stuck from runs where stuck <> ''"
    ).fetchall()
    shows(page, ".steps dl", f"at step {step}: {why}")
    shows(page, ".steps .is-stuck", f"Step {step}payfailed")
    shows(page, ".steps .is-stuck", f"same arguments as step {step - 1}")
    expect(page.locator(".runs li")).to_have_count(1)
    page.get_by_role("link", name=f"Step {step}").click()
    shows(page, ".why .event", "pay")
    if not live:
        shows(page, ".steps", "only this page of steps, which is 2 of 3")
        return
    press(page, "Next")
    page.reload()
    shows(page, ".steps li", "Step 51")
    visit(page, url, golem="a/x", run="job")
    shows(page, ".steps li", "look")
    visit(page, url, golem="a/x", run="nothing")
    shows(page, ".steps", "no such run")


def test_a_lone_golem_has_tools_of_its_own(site):
    site.daimon.publish([call("a", "mine"), call("b", "theirs"), call("a/x", "the clade's")])
    tools = site.http.get("/v1/tools?golem=a").json()["tools"]
    assert [each["tool"] for each in tools] == ["mine"]


def test_the_playbook_has_the_sentences_of_the_verb(page, demo):
    visit(page, demo.dashboard, golem=scenario.HEIR)
    lessons = demo.daimon.playbook(scenario.HEIR).partition("## Mood")[0].replace("\\", "")
    sentences = [line[2:] for line in lessons.splitlines() if line.startswith("- ")]
    assert sentences
    expect(page.locator(".playbook h3 + ul li")).to_have_text(sentences)


def test_the_briefing_is_that_of_the_verb_and_leaves_no_trace(page, site):
    for lesson in ("Refunds need the order number", "Search before booking"):
        site.daimon.remember("a/x", lesson, ts=START_MS)
    site.daimon.publish(outcome("a/x"))
    before = site.daimon.cortical("a/x"), site.daimon.memories("a/x")

    visit(page, site.dashboard, golem="a/x")
    page.get_by_label("Query").fill("refunds")
    press(page, "Brief")
    page.reload()
    shows(page, ".briefing pre", "Refunds need the order number")
    assert (site.daimon.cortical("a/x"), site.daimon.memories("a/x")) == before
    assert page.locator(".briefing pre").text_content() == site.daimon.brief("a/x", "refunds").text


def test_of_tied_peaks_the_largest_is_shown_first(site):
    site.daimon.publish([outcome("a/x", -60 - n, 1000 * n) for n in range(8)])
    testament = site.daimon.testament("a/x")
    assert "-67%" not in testament.peaks[0].cause, "they tie"
    assert "-67%" in read_life(site.daimon, "a/x").testament.peaks[0].cause
    assert "-67%" in page_of(testament).partition("Peaks\n")[2].splitlines()[0]
