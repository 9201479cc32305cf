"""The token of a server with no keys, and requests that other origins cause."""

import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from daimon import Daimon
from daimon.server.keys import Keyring
from daimon.server.routes import ROUTES
from tests.server.browsing import press, settle, shows, visit
from tests.server.serving import NO_MODEL, backlog, client, served, swings
from tests.stack import DAIMON, cli, environment

GROUP_STREAM = "/v1/stream?group=desk&from_start=true&follow=false"


def test_every_route_needs_the_token_and_says_where_it_is(site):
    wrong = ["dmn_" + "A" * 43, site.token[:-1], site.keyring.find(site.token).sha256]
    attempts = [{}, {"Authorization": "Bearer"}, {"X-API-Key": ""}]
    attempts += [{"Authorization": f"Bearer {secret}"} for secret in wrong]
    for route in ROUTES:
        for headers in attempts:
            refused = site.anonymous.request(route.method, route.path, headers=headers)
            assert refused.status_code == 401, (route.path, headers)
            assert "the file `token` in the server's data folder" in refused.text
    assert site.anonymous.head(GROUP_STREAM).status_code == 401
    assert site.anonymous.get("/v1/fleet", params={"token": site.token}).status_code == 401


def test_the_token_is_sent_as_a_key_is(site):
    for headers in ({"Authorization": f"Bearer {site.token}"}, {"X-API-Key": site.token}):
        assert site.anonymous.get("/v1/fleet", headers=headers).status_code == 200


def test_public_paths_reveal_neither_the_token_nor_a_golem(site):
    site.daimon.publish(swings("private/x"))
    for path in ("/", "/health", "/openapi.json", "/asyncapi.json", "/schema.json"):
        answer = site.anonymous.get(path)
        assert answer.status_code == 200
        assert site.token not in answer.text
        assert "private/x" not in answer.text


def test_a_keyring_with_no_keys_and_no_token_accepts_nothing(tmp_path):
    assert Keyring(tmp_path / "keys.json").find("") is None


def test_the_tokens_stream_groups_are_those_of_earlier_releases(site):
    site.daimon.publish(swings("a/x"))
    assert backlog(site.http, group="desk")
    assert (site.keyring.path.parent / "subscribers/http/local/desk.json").is_file()


@pytest.mark.usefixtures("starts_server")
def test_the_token_is_private_and_outlives_its_server(tmp_path):
    with served("--data", tmp_path) as first:
        assert (first.dashboard, first.keys) == (f"{first.url}/#token={first.token}", False)
    assert (tmp_path / "token").read_text() == f"{first.token}\n"
    assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600

    with served("--data", tmp_path) as second, client(second.url, first.token) as http:
        assert http.get("/v1/fleet").status_code == 200

    (tmp_path / "token").unlink()
    with served("--data", tmp_path) as third, client(third.url, first.token) as http:
        assert http.get("/v1/fleet").status_code == 401


@pytest.mark.usefixtures("starts_server")
def test_a_server_with_keys_makes_no_token_and_ignores_an_old_one(tmp_path):
    keyring = Keyring(tmp_path / "keys.json")
    old = keyring.load_token(tmp_path)
    keyring.add("bot", None, "read", 1)
    with served("--data", tmp_path) as server, client(server.url, old) as http:
        assert (server.token, server.dashboard, server.keys) == (None, server.url, True)
        assert http.get("/v1/fleet").status_code == 401
    assert keyring.load_token(tmp_path / "other") is None
    assert not (tmp_path / "other").exists()


def test_servers_that_start_together_share_one_token(tmp_path):
    together = threading.Barrier(8, timeout=60)

    def start(folder):
        together.wait()
        return Keyring(folder / "keys.json").load_token(folder)

    with ThreadPoolExecutor(together.parties) as pool:
        for folder in (tmp_path / str(attempt) for attempt in range(10)):
            tokens = set(pool.map(start, [folder] * together.parties))
            assert tokens == {(folder / "token").read_text().strip()}
            assert {path.name for path in folder.iterdir()} == {"token", "token.lock"}


@pytest.mark.parametrize(
    ("content", "mode", "reason"),
    [
        (b"", 0o600, "empty or damaged"),
        (b"dmn_cut", 0o600, "empty or damaged"),
        (b"\xff" * 47, 0o600, "empty or damaged"),
        (b"dmn_" + b"A" * 43, 0o644, "has mode 0644"),
    ],
    ids=["empty", "truncated", "binary", "readable"],
)
def test_serve_refuses_an_unsafe_token_file(tmp_path, content, mode, reason):
    (tmp_path / "token").write_bytes(content)
    (tmp_path / "token").chmod(mode)
    done = cli("serve", "--data", tmp_path, "--port", 0, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr
    assert "delete it" in done.stderr


@pytest.mark.usefixtures("starts_server")
def test_the_printed_address_signs_in_and_leaves_no_token_behind(page, tmp_path):
    with Daimon.open(tmp_path, settings=NO_MODEL) as daimon:
        daimon.publish(swings("a/x"))
    command = [*DAIMON, "serve", "--port", "0", "--data", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    requests = []
    page.on("request", lambda request: requests.append(request))
    with subprocess.Popen(command, env=environment(), **pipes) as server:
        try:
            page.goto(server.stdout.readline().split()[-1])
            token = (tmp_path / "token").read_text().strip()
            page.get_by_role("link", name="a/x").last.wait_for()
            assert "token" not in page.url
            page.get_by_role("link", name="a/x").last.click()
            page.reload()
            shows(page, ".history", "12 ticks")
            sent = [(request.url.partition("#")[0], request.all_headers()) for request in requests]
        finally:
            server.terminate()
        logged = server.stdout.read() + server.stderr.read()

    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    assert len(history) == 3, "a blank tab, the fleet and the golem"
    assert [entry for entry in history if token in entry["url"]] == []
    assert [url for url, _ in sent if token in url] == []
    carriers = {name for _, headers in sent for name, value in headers.items() if token in value}
    assert carriers == {"authorization"}
    assert token not in logged


def test_a_sign_in_link_works_in_an_open_tab_and_keeps_its_place(page, site):
    site.daimon.publish(swings("a/x"))
    for unusable in ({}, {"token": ""}, {"token": "not\nfor a header ☃"}):
        visit(page, site.url, **unusable)
        shows(page, "main", "Open the address that")
    visit(page, site.url, token="outdated")
    shows(page, "main", "the token is wrong")

    visit(page, site.dashboard, golem="a/x")
    shows(page, ".history", "12 ticks")
    assert page.url == f"{site.url}/#golem=a/x"

    press(page, "Sign out")
    page.reload()
    shows(page, "#mode", "Signed out")


@pytest.mark.parametrize("fetch_site", ["cross-site", "same-site"])
@pytest.mark.parametrize("destination", ["image", "script", "iframe", "empty", "document"])
def test_another_origin_cannot_advance_a_group_even_with_the_token(site, fetch_site, destination):
    site.daimon.publish(swings("a/x"))
    headers = {"Sec-Fetch-Site": fetch_site, "Sec-Fetch-Dest": destination}

    assert site.http.get(GROUP_STREAM, headers=headers).status_code == 403
    assert backlog(site.http, group="desk") == backlog(site.http) != []
    page_status = site.anonymous.get("/", headers=headers).status_code
    assert page_status == (200 if destination == "document" else 403)


@contextmanager
def other_site(folder, html):
    """Serves `html` on another port of loopback, which it yields."""
    (folder / "index.html").write_text(html)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"], ids=["cross-site", "same-site"])
def test_another_sites_page_can_link_to_the_dashboard_and_no_more(page, site, tmp_path, host):
    site.daimon.publish(swings("a/x"))
    stream = site.url + GROUP_STREAM
    html = f'<img src="{stream}"><a href="{stream}">stream</a> <a href="{site.dashboard}">fleet</a>'
    with other_site(tmp_path, html) as port:
        page.goto(f"http://{host}:{port}")
        with page.expect_response(lambda r: r.request.is_navigation_request()) as followed:
            page.get_by_role("link", name="stream").click()
        assert followed.value.status == 403

        page.goto(f"http://{host}:{port}")
        page.get_by_role("link", name="fleet").click()
        settle(page)
        expect(page.locator("tbody tr")).to_contain_text("a/x")
    assert backlog(site.http, group="desk") == backlog(site.http) != []
