"""`driftline dashboard`."""

import errno
import json
import re
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from driftline import Config, InputError, api
from driftline.core.models.run import RunCase
from driftline.frontends.web.dashboard import write_dashboard
from driftline.runner.history import export_run

from support.cli import run_cli, write_rows
from support.run_records import make_probes, make_run_record
from support.text import find_line

MARKUP = "<img src=x onerror=alert(1)>"


def export_monthly_runs(count=3):
    cases = [*make_probes(range(12)), RunCase("marked-up", MARKUP, "rubric-1", "rbac")]
    runs = [
        make_run_record(
            cases, range(4 * month, 13), id=f"../{MARKUP}{month}", started=f"2026-0{month + 1}-01T00:00:00Z"
        )
        for month in range(count)
    ]
    for month, record in enumerate(runs):
        export_run(record, f"records/{month}.json")
    return runs


def read_pages():
    return {path.name: path.read_text() for path in Path("site").glob("*.html")}


def test_links_resolve_to_complete_pages():
    export_monthly_runs()
    old = write_rows("old.jsonl", [{"prompt": "Give the status as JSON.", "response": '{"status": "open"}'}])
    api.build_suite(old, "suite.json")
    api.diff("suite.json", old)
    api.diff("suite.json", write_rows("new.jsonl", [{"prompt": "Give the status as JSON.", "response": MARKUP}]))
    result = json.loads(
        run_cli("dashboard", "records", "--out", "site", "--suite", "suite.json", "--json", expected_exit_code=0).stdout
    )
    pages = read_pages()
    assert (result["runs"], set(result["pages"])) == (5, set(pages))
    kinds = [re.split("[-.]", name)[0] for name in pages]
    assert [kinds.count(kind) for kind in ("run", "audit", "explain", "suite")] == [5, 3, 3, 1]
    linked = {link for text in pages.values() for link in re.findall(r'<a [^>]*?href="([^"#]+)', text)}
    assert linked == set(pages) - {"index.html"}
    assert "FAIL" in pages["index.html"]
    for name, text in pages.items():
        assert not any(part in text for part in (MARKUP, "review-data", "connect-src", "<form class", str(Path.cwd())))
        assert re.search(r"\d of \d", text)
        assert name == "runs.html" or re.search("Method|Clopper", text)


@pytest.mark.browser
def test_navigation_from_file_urls(page):
    export_monthly_runs()
    run_cli("dashboard", "records", "--out", "site", expected_exit_code=0)
    page.goto(Path("site/index.html").resolve().as_uri())
    page.locator(".chart.full a").first.click()
    assert page.inner_text(".lead") == snapshot(
        "Failures went from 13 of 13 to 9 of 13: 4 fixed, 0 newly failing, within chance (p = 0.12). The records "
        "do not show whether the grader changed and whether the target changed."
    )
    page.locator(".finding a").first.click()
    assert MARKUP in page.inner_text("table")
    page.click("nav >> text=Latest run")
    assert page.inner_text("h1") == snapshot("5 of 13 graded failed")


def test_replaces_only_own_pages():
    export_monthly_runs()
    run_cli("dashboard", "records", "--out", "site", expected_exit_code=0)
    expected_pages = {"saved.html": read_pages()["trend.html"], "run-0123456789abcdef.html": "mine"}
    for name, text in expected_pages.items():
        Path("site", name).write_text(text)
    assert find_line(
        run_cli("dashboard", "records", "--out", "site", "--last", 1, expected_exit_code=0).stdout, "Left out"
    ) == snapshot("site/index.html: 5 pages on 1 run. Left out: 2 older runs; --last N shows more.")
    assert len(read_pages()) == len(expected_pages) + 5
    expected_pages = read_pages()
    run_cli("dashboard", "absent.json", "--out", "site", expected_exit_code=2)
    run_cli("dashboard", "--suite", "absent.json", "--out", "site", expected_exit_code=2)
    assert read_pages() == expected_pages

    Path("site/index.html").write_text("my home page")
    assert find_line(
        run_cli("dashboard", "records", "--out", "site", expected_exit_code=2).stderr, "index.html"
    ) == snapshot("Error: site/index.html is not a dashboard's page, and stays as it is.")
    assert read_pages() == expected_pages | {"index.html": "my home page"}


def test_empty_dashboard_suggests_command():
    run_cli("dashboard", "--out", "site", expected_exit_code=0)
    assert "driftline diff" in read_pages()["index.html"]


def test_audit_includes_hits_beyond_last():
    months = [(range(4), {0, 1}), (range(1, 5), ()), (range(5, 9), ())]
    for month, (numbers, failed) in enumerate(months, 1):
        export_run(
            make_run_record(make_probes(numbers), failed, started=f"2026-0{month}-01T00:00:00Z"),
            f"records/{month}.json",
        )
    run_cli("dashboard", "records", "--out", "site", "--last", 1, expected_exit_code=0)
    (audit,) = (text for name, text in read_pages().items() if name.startswith("audit-"))
    assert "1 earlier hit" in audit


def test_failed_replace_restores_pages(monkeypatch):
    export_monthly_runs()
    run_cli("dashboard", "records", "--out", "site", "--last", 1, expected_exit_code=0)
    expected, replace_path = read_pages(), Path.replace

    def fail_on_index(source, destination):
        if destination == Path("site/index.html") and source.parent.name != "previous":
            raise OSError(errno.EIO, "Input/output error")
        return replace_path(source, destination)

    monkeypatch.setattr(Path, "replace", fail_on_index)
    with pytest.raises(InputError):
        write_dashboard("site", None, ["records"], Config(), 200)
    assert read_pages() == expected
    assert not list(Path("site").glob(".*"))
