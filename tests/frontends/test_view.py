"""`driftline view`, as a subprocess, through a browser and over HTTP."""

import http.client
import json
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from inline_snapshot import snapshot

from driftline import api
from driftline.api.catalog import compute_run_key
from driftline.core.io.suite_file import load_suite
from driftline.core.models.run import GraderIdentity
from driftline.runner.history import export_run, list_runs, load_stored_run

from support.cli import run_cli, write_rows
from support.run_records import make_probes, make_run_record

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"


def create_failed_run(count=4):
    """Build a suite and gate replies that lack its URLs. Return the case ids."""
    prompts = [f"Where can I read the policy on topic {number}?" for number in range(count)]
    old = [
        {"prompt": prompt, "response": f"The policy is at https://example.com/policy/{index} for you."}
        for index, prompt in enumerate(prompts)
    ]
    new = [{"prompt": prompt, "response": f"The policy is on our site for you. {MARKUP}"} for prompt in prompts]
    api.build_suite(write_rows("old.jsonl", old), "suite.json", all_cases=True)
    return [case.id for case in api.diff("suite.json", write_rows("new.jsonl", new)).cases]


class ViewerClient:
    def __init__(self, url):
        self.url = url
        parts = urlsplit(url)
        self.port, self.token = parts.port, parts.path.strip("/")
        self.origin = f"http://{parts.netloc}"

    def send_request(self, path, body=None, prefix=None, **header_overrides):
        """Send a request as the page would. A header set to None is omitted. `prefix` replaces the token."""
        headers, path = {}, (f"/{self.token}" if prefix is None else prefix) + path
        if body is not None:
            headers |= {"Origin": self.origin, "X-Driftline-Token": self.token}
        headers |= {name.replace("_", "-"): value for name, value in header_overrides.items()}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            payload = json.dumps(body) if isinstance(body, dict) else body
            sent_headers = {name: value for name, value in headers.items() if value is not None}
            connection.request("GET" if body is None else "POST", path, payload, sent_headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def get_start_page(self):
        return self.send_request(self.send_request("/").headers["Location"], prefix="").text

    def build_action(self, case, do="pin"):
        state = json.loads(self.get_start_page().split('id="review-data">')[1].split("</script>")[0])
        return {"run": state["run"], "version": state["version"], "case": case, "do": do}


@contextmanager
def start_viewer(*args):
    command = [sys.executable, "-m", "driftline", "view", *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield ViewerClient(process.stdout.readline().strip())
        finally:
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=30)
    assert (process.returncode, errors) == (0, "")


def press_key(page, key, expected_message):
    """Press `key`, wait for `expected_message`, and return the current case from the suite file."""
    name = page.evaluate("driftline.current().id")
    page.keyboard.press(key)
    page.locator("#said", has_text=expected_message).filter(has_text=name[:8]).wait_for()
    return load_suite("suite.json").get_case(name)


@pytest.mark.browser
def test_review_actions_persist(page):
    create_failed_run(5)
    with start_viewer() as viewer:
        page.goto(viewer.url)
        assert page.inner_text("#reviewed") == snapshot("0 of 5 reviewed")
        assert MARKUP in page.inner_text("#case")

        assert press_key(page, "p", "Pinned").pinned
        assert [mark.verdict for mark in press_key(page, "e", "expected").judgments] == ["expected"]

        page.keyboard.press("m")
        page.keyboard.type(f"a rare gap {MARKUP}\n")
        (mark,) = press_key(page, "r", "regression").judgments
        assert (mark.verdict, mark.note) == ("regression", f"a rare gap {MARKUP}")

        assert "our site" in press_key(page, "a", "Accepted").baselines[0].text

        page.keyboard.press("q")
        case = press_key(page, "Enter", "lacks the required")
        (rule,) = case.requirements
        assert rule.kind == "include"
        assert "example.com/policy" in rule.value
        assert rule.value in case.baselines[0].text

        last = page.evaluate("driftline.current().id")
        page.click("nav >> text=Readiness")
        assert "3 of 5" in page.inner_text(".scores")
        page.click("nav >> text=Review")
        page.wait_for_selector("#case .buttons")
        assert page.inner_text("#reviewed") == snapshot("4 of 5 reviewed")
        assert page.evaluate("driftline.current().id") == last
        for label in ("expected, pinned", "marked regression", "accepted", "rule added"):
            assert label in page.inner_text("#list")
        page.click("button:has-text('Expected')")
        page.locator("#said", has_text="All are reviewed").wait_for()
    statuses = api.diff("suite.json", "new.jsonl").statuses
    assert (statuses["regression"], statuses["changed"], statuses["neutral"]) == (2, 2, 1)


@pytest.mark.browser
def test_rejected_action_and_rule_form(page):
    create_failed_run()
    with start_viewer("suite.json") as viewer:
        page.goto(viewer.url)
        press_key(page, "r", "regression")
        page.keyboard.press("k")
        assert "marked regression" in page.inner_text("#case")
        page.keyboard.press("a")
        page.locator("#said", has_text="Not accepted: its reply is marked as a regression").wait_for()

        page.keyboard.press("u")
        page.wait_for_selector("#row-1[aria-selected=true]")
        page.locator(".side:last-child .text").select_text()
        page.click("button:has-text('Require')")
        assert page.input_value("[name=kind]") == "exclude"
        assert page.input_value("[name=value]").startswith("The policy is on our site")
        page.select_option("[name=kind]", "regex")
        page.fill("[name=value]", "(")
        page.keyboard.press("Enter")
        page.wait_for_selector("#require .notice")
        page.fill("[name=value]", "https?://")
        assert [rule.value for rule in press_key(page, "Enter", "does not match").requirements] == ["https?://"]
    assert all("422" in error for error in page.faults)
    page.faults.clear()


@pytest.mark.browser
def test_stale_page_preserves_suite(page):
    case_ids = create_failed_run()
    with start_viewer() as viewer:
        page.goto(viewer.url)
        api.pin("suite.json", case_ids[:1])
        newer = Path("suite.json").read_bytes()
        page.keyboard.press("a")
        page.locator("#said", has_text="has changed since it was shown").wait_for()
        assert Path("suite.json").read_bytes() == newer
        with page.expect_navigation():
            page.click("#said button")
        press_key(page, "a", "Accepted")
    assert load_suite("suite.json").get_case(case_ids[0]).pinned
    assert ["409" in error for error in page.faults] == [True]
    page.faults.clear()


@pytest.mark.browser
def test_accept_key_keeps_newer_baseline(page):
    create_failed_run()
    run_id = load_stored_run("latest").id
    Path("newer.jsonl").write_text(Path("old.jsonl").read_text().replace("for you", "today"))
    api.diff("suite.json", "newer.jsonl")
    api.accept("suite.json", everything=True)
    expected_content = Path("suite.json").read_bytes()
    with start_viewer() as viewer:
        page.goto(f"{viewer.url}run-{compute_run_key(load_stored_run(run_id))}.html")
        page.keyboard.press("a")
        page.locator("#said .bad", has_text="baseline changed").wait_for()
    assert Path("suite.json").read_bytes() == expected_content
    assert ["422" in error for error in page.faults] == [True]
    page.faults.clear()


@contextmanager
def record_requests():
    """Yield the URL of a second loopback server and the list of request heads that it receives."""
    request_heads = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_heads.append(f"{self.requestline}\n{self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>Second server</h1>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", request_heads
        finally:
            server.shutdown()


@pytest.mark.browser
def test_token_never_reaches_other_port(page):
    create_failed_run()
    with start_viewer() as viewer, record_requests() as (other_url, request_heads):
        page.goto(viewer.url)
        press_key(page, "p", "Pinned")
        page.evaluate("url => { location.href = url }", other_url)
        page.wait_for_url(other_url)
        assert page.evaluate("[document.referrer, document.cookie, window.name]") == ["", "", ""]
        page.goto(other_url + "typed")
        assert len(request_heads) >= 2
        assert not [head for head in request_heads if "Cookie" in head or viewer.token in head]
        assert page.context.cookies() == []


@pytest.mark.browser
def test_navigation_keeps_token(page):
    create_failed_run()
    with start_viewer() as viewer:
        page.goto(viewer.url)
        page.reload()
        with page.context.expect_page() as opened:
            page.click("nav >> text=Runs", modifiers=["ControlOrMeta"])
        opened.value.click("nav >> text=Review")
        opened.value.wait_for_selector("#case .buttons")
        assert press_key(opened.value, "p", "Pinned").pinned
        assert page.goto(viewer.url + "no/such/page").status == 404
        page.click("text=See the runs")
        assert "suite.json" in page.inner_text("main")
    assert ["404" in error for error in page.faults] == [True]
    page.faults.clear()


@pytest.mark.browser
def test_trend_gap_links_to_explanation(page):
    cases, other_judge = make_probes(range(20)), GraderIdentity(uses_judge=True, requested_judge="judge-2")
    runs = [
        make_run_record(cases, range(9), reply_variant=None, started="2026-01-01T00:00:00Z"),
        make_run_record(cases, range(8), reply_variant=None, started="2026-02-01T00:00:00Z"),
        make_run_record(cases, range(2), reply_variant=None, started="2026-03-01T00:00:00Z", grader=other_judge),
    ]
    for number, record in enumerate(runs):
        export_run(record, f"records/{number}.json")
    with start_viewer("records") as viewer:
        page.goto(viewer.url)
        page.locator(".chart.full a").nth(1).click()
        assert "INSTRUMENT" in page.inner_text("h1")
        assert page.locator(".waterfall tr:has(rect) .number").all_inner_texts() == ["8 of 20", "−6", "2 of 20"]
        assert page.locator(".halves h3").count() == 4

        page.click("nav >> text=Runs")
        page.select_option("[name=before]", compute_run_key(runs[0]))
        page.click("text=Explain the change")
        assert page.inner_text(".lead") == snapshot(
            "Failures went from 9 of 20 to 2 of 20, but the grader changed, so that is no measure of the target."
        )
        page.click("nav >> text=Audit")
        assert "rbac" in page.inner_text("#audit")


def test_unauthorized_requests_are_rejected():
    case_ids = create_failed_run()
    before = Path("suite.json").read_bytes()
    with start_viewer() as viewer:
        assert viewer.send_request("").headers["Location"] == viewer.send_request("/").headers["Location"]
        headers = viewer.send_request("/runs.html").headers
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert all(part in headers["Content-Security-Policy"] for part in ("default-src 'none'", "frame-ancestors"))
        assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")

        invalid_prefixes = [{"prefix": prefix} for prefix in ("", "/%C3%A9", f"/{viewer.token[:-1]}")]
        for header_overrides in (*invalid_prefixes, {"Host": "example.com"}, {"Origin": "http://example.com"}):
            response = viewer.send_request("/runs.html", **header_overrides)
            assert (response.status, "suite.json" in response.text, viewer.token in response.text) == (
                403,
                False,
                False,
            )
        action = viewer.build_action(case_ids[0])
        assert viewer.send_request("/review", action, prefix="").status == 403
        for name in ("Origin", "X_Driftline_Token"):
            assert {viewer.send_request("/review", action, **{name: value}).status for value in (None, "other")} == {
                403
            }
        for body, status in (
            ("{", 400),
            (action | {"suite": "other.json"}, 400),
            (action | {"note": "x" * 100_000}, 413),
            (action | {"run": "unknown"}, 404),
            (action | {"case": "unknown"}, 422),
            (action | {"version": ""}, 409),
        ):
            assert viewer.send_request("/review", body).status == status
        assert {viewer.send_request(path).status for path in ("/suite.json", "/run-0.html", "/compare", "/a/b")} == {
            404
        }
        assert Path("suite.json").read_bytes() == before
        assert [viewer.send_request("/review", action).status for _ in range(2)] == [200, 409]


def test_run_without_suite_is_read_only():
    case_ids = create_failed_run()
    before = Path("suite.json").read_bytes()
    export_run(load_stored_run("latest"), "record.json")
    Path("record.json").write_text(Path("record.json").read_text().replace(load_stored_run("latest").id, "elsewhere"))
    run_cli("ingest", "record.json", expected_exit_code=0)
    api.check("old.jsonl", "new.jsonl")
    with start_viewer("suite.json") as viewer:
        for summary in list_runs():
            if summary.header.id == "elsewhere" or summary.header.suite.name is None:
                key = compute_run_key(summary.header)
                html = viewer.send_request(f"/run-{key}.html").text
                assert "Read-only. This" in html
                assert "review-data" not in html
                assert viewer.send_request("/review", viewer.build_action(case_ids[0]) | {"run": key}).status == 422
    assert Path("suite.json").read_bytes() == before


def test_start_page_tracks_project_state():
    with start_viewer() as viewer:
        assert "No runs yet" in viewer.get_start_page()
        assert "No trend yet" in viewer.send_request("/trend.html").text
        assert not Path(".driftline").exists()
        case_ids = create_failed_run()
        assert "review-data" in viewer.get_start_page()
        suite_text = Path("suite.json").read_text()
        Path("suite.json").write_text(suite_text[:300])
        assert "Read-only. suite.json" in viewer.get_start_page()
        Path("suite.json").unlink()
        assert "If it has moved" in viewer.get_start_page()
    Path("moved.json").write_text(suite_text)
    with start_viewer("moved.json") as viewer:
        assert viewer.send_request("/review", viewer.build_action(case_ids[0])).status == 200
    assert load_suite("moved.json").get_case(case_ids[0]).pinned


def test_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"Port {port} is in use" in run_cli("view", "--port", port, expected_exit_code=2).stderr


@pytest.mark.parametrize("name", ["absent.json", "log.jsonl"])
def test_invalid_input_fails_before_serving(name):
    write_rows("log.jsonl", [{"prompt": "a", "response": "b"}])
    process = run_cli("view", name, expected_exit_code=2)
    assert (name in process.stderr, process.stdout) == (True, "")
