"""The reply cache is invalidated when the target's code changes."""

import shlex
import sys
from functools import partial
from pathlib import Path

import pytest

from driftline.api.evaluation import evaluate
from driftline.core.config.settings import Config, RunSettings
from driftline.runner.history import load_stored_run
from driftline.runner.job import RunOptions

from support.cli import write_rows
from support.faults import create_project, run_command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with Linux's limits")
PYTHON = f"exec:{shlex.quote(sys.executable)} -S"


@pytest.mark.parametrize(
    ("target", "edited"),
    [
        ("python:bot:answer", "bot.py"),
        ("python:bot:answer", "parts/words.py"),
        ("python:bot:answer", "prompts/system.txt"),
        (f"{PYTHON} bot.py", "parts/words.py"),
        ("exec:./bot", "bot"),
        ("exec:sh ../beside/bot.sh", "../beside/words.sh"),
    ],
)
def test_source_edit_invalidates_cache(target, edited, monkeypatch):
    files = {
        "work/bot.py": "from parts.words import DAY\nanswer = lambda prompt: DAY\nprint(DAY)\n",
        "work/parts/words.py": "DAY = 'Friday'\n",
        "work/prompts/system.txt": "Be brief.\n",
        "work/bot": "#!/bin/sh\necho Friday\n",
        "beside/bot.sh": ". ../beside/words.sh\n",
        "beside/words.sh": "echo Friday\n",
    }
    for name, text in files.items():
        write_rows(name, []).write_text(text)
    monkeypatch.chdir("work")
    Path("bot").chmod(0o755)
    create_project(1)

    def count_replays():
        run_command(f"eval suite.json --cache --target {shlex.quote(target)} --out-json report.json --out-md report.md")
        assert load_stored_run("latest").counts.graded == 1
        return load_stored_run("latest").counts.replayed

    assert [count_replays(), count_replays()] == [0, 1]
    Path(edited).write_text(Path(edited).read_text() + "# Edited\n")
    assert count_replays() == 0


def test_cache_key_includes_bound_arguments():
    def build_reply(prompt, day):
        return f"Your order ships on {day}."

    create_project(1)
    cached = Config(run=RunSettings(cache=True))
    functions = [partial(build_reply, day=day) for day in ("Friday", "Friday", "Monday")]
    reports = [evaluate("suite.json", options=RunOptions(target=function), config=cached) for function in functions]
    assert [report.counts.replayed for report in reports] == [0, 1, 0]
