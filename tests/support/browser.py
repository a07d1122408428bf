"""Launch the Chromium on PATH through Playwright, for tests of HTML pages."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

_LOOPBACK_HOSTS = {"127.0.0.1", "localhost", "::1"}
_LOG_VIOLATIONS_SCRIPT = (
    "addEventListener('securitypolicyviolation', event => console.error('policy: ' + event.violatedDirective))"
)


@contextmanager
def launch_chromium() -> Iterator:
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        abort_test = pytest.fail if os.environ.get("DRIFTLINE_REQUIRE_BROWSER") == "1" else pytest.skip
        abort_test("browser tests need Chromium on PATH (on Debian: apt-get install chromium)")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def open_monitored_page(browser, **options) -> Iterator:
    """Yield a page that fails its test on a console error, a policy violation or a request to a non-loopback host.

    A test that expects an error asserts on `page.faults`, and then clears it.
    """
    faults: list[str] = []

    def block_request(route) -> None:
        faults.append(f"request off loopback: {route.request.url}")
        route.abort()

    with browser.new_context(viewport={"width": 1280, "height": 800}, **options) as context:
        context.set_default_timeout(15_000)
        context.route(lambda url: urlsplit(url).hostname not in (None, *_LOOPBACK_HOSTS), block_request)
        context.add_init_script(_LOG_VIOLATIONS_SCRIPT)
        context.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        page = context.new_page()
        page.faults = faults
        yield page
    assert not faults
