import os
import signal

import pytest

from support.browser import launch_chromium, open_monitored_page

# A shell starts a background job with SIGINT ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

PROVIDER_PREFIXES = ("OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_", "GEMINI_", "GOOGLE_API_", "MISTRAL_", "GITHUB_")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Run each test in its own directory, with nothing of a provider or a CI runner in the environment."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(PROVIDER_PREFIXES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONWARNINGS", "error")  # Subprocesses fail on a warning too.
    monkeypatch.setenv("DRIFTLINE_REDACTION_KEY", "redaction key of the tests")  # Keeps the user's key file untouched.
    monkeypatch.setenv("COLUMNS", "110")  # pytest-xdist sets its own


@pytest.fixture(scope="module")
def browser():
    """Per module: while Playwright runs, it holds the event loop that other tests need."""
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    with open_monitored_page(browser) as monitored_page:
        yield monitored_page
