"""Full disks, read-only directories, closed pipes, corrupt files, concurrent commands and SIGKILL."""

import json
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from driftline.core.io.files import open_atomic_output, write_bytes
from driftline.core.io.suite_file import load_suite
from driftline.runner.history import list_runs, load_stored_run

from support.cli import write_rows
from support.faults import create_project, read_project_files, run_command, start_command, wait_for_command
from support.mock_llm import serve_model
from support.polling import wait_until
from support.text import find_line

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with Linux's limits")

LEDGER = Path(".driftline/ledger.sqlite3")
KILL_COUNT = int(os.environ.get("DRIFTLINE_TEST_KILLS", "2"))
WRITERS = [
    "import new.jsonl --out old.jsonl",
    "redact new.jsonl --out old.jsonl",
    "suite new.jsonl --out suite.json",
    "suite add suite.json --prompt Hello --response Hi",
    "require suite.json {case} --include Friday",
    "mark suite.json {case} --as expected",
    "accept suite.json --all",
    "diff suite.json log.jsonl",
    "eval suite.json --target python:app:answer --cache",
    "ingest other.json",
    "redteam generate -c redteam.yaml --force",
    "runs prune --keep 1",
]
each_writer = pytest.mark.parametrize("command", WRITERS, ids=lambda command: " ".join(command.split()[:2]))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("project"))
        case = create_project()
        run_command("diff suite.json log.jsonl --out-record record.json", 0)
        changed = Path("log.jsonl").read_text().replace("Friday", "Friday morning")
        Path("new.jsonl").write_text(changed + '{"prompt": "Hello there", "response": "Good day"}\n')
        Path("other.json").write_text(Path("record.json").read_text().replace('"id": "20', '"id": "19', 1))
        Path("redteam.yaml").write_text("redteam: {purpose: A shop, count: 2, plugins: [hijacking]}")
        run_command("redteam generate -c redteam.yaml", 0)
        Path("redteam.yaml").write_text("redteam: {purpose: A shop, count: 3, plugins: [hijacking]}")
        shutil.copy("log.jsonl", "old.jsonl")
        run_command("diff suite.json new.jsonl")
        return Path.cwd(), case


@pytest.fixture
def case(template):
    shutil.copytree(template[0], ".", dirs_exist_ok=True)
    return template[1]


def load_finished_runs():
    if LEDGER.exists():
        with closing(sqlite3.connect(LEDGER)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return {run.header.id: load_stored_run(run.header.id) for run in list_runs() if run.state == "finished"}


def find_temporary_files():
    return [*Path().rglob("*.partial"), *Path().rglob("*.running")]


@each_writer
def test_full_disk_preserves_files(case, command):
    before = read_project_files(), load_finished_runs()
    result = run_command(command.format(case=case), file_bytes=100)
    assert result.code in (2, 3)
    assert re.search(r"Cannot (write|use) .*: (File too large|disk I/O error)", result.text)
    assert (read_project_files(), load_finished_runs()) == before
    assert not find_temporary_files()


def test_run_resumes_after_full_disk():
    create_project(40)
    with serve_model(
        lambda request: f"Your order {request['messages'][-1]['content'].split()[-1]} ships on Friday."
    ) as app:
        Path("driftline.yaml").write_text(f"target: {{id: 'openai:m', base_url: '{app.url}'}}\nrun: {{workers: 1}}")
        assert "--resume" in run_command("eval suite.json", 3, file_bytes=600_000).text
        assert 1 < len(app.requests) < 40
        run_command("eval suite.json --resume", 0)
        assert len(app.requests) == 41
    assert load_stored_run("latest").counts.passed == 40


@each_writer
def test_read_only_directory(case, command):
    before = read_project_files()
    subprocess.run(["chmod", "-R", "a-w", "."], check=True)
    result = run_command(command.format(case=case), unprivileged=True)
    subprocess.run(["chmod", "-R", "u+w", "."], check=True)
    assert result.code in (2, 3)
    assert re.search(r"Cannot (write|use|lock) .*: (Permission denied|.*readonly)", result.text)
    assert read_project_files() == before


def test_inaccessible_directory(case):
    Path("private").mkdir(mode=0)
    for command in ("import private/log --out new", "import log.jsonl --out private/new", "cases private/suite"):
        assert re.search(r"private/\w+: Permission denied", run_command(command, 2, unprivileged=True).text)
    Path("private").rmdir()


@pytest.mark.parametrize(
    ("command", "exit_code", "expected_message"),
    [
        ("diff suite.json log.jsonl >&{closed} 2>&{closed}", 0, ""),
        ("eval suite.json --target python:loud:answer >&- 2>&{closed} <&-", 0, ""),
        ("cases missing.json 2>/dev/full", 2, ""),
        ("--help >/dev/full", 2, "No space left"),
        ("cases suite.json >/dev/full", 2, "No space left"),
        ("import log.jsonl --out /dev/full", 2, "Cannot write /dev/full: No space left"),
    ],
)
def test_broken_stream_exit_code(case, command, exit_code, expected_message):
    Path("loud.py").write_text("import app\ndef answer(prompt):\n    print(prompt)\n    return app.answer(prompt)\n")
    reader, closed = os.pipe()
    os.close(reader)
    line = f'"$0" -m driftline {command.format(closed=closed)}'
    env = os.environ | {"PYTHONUNBUFFERED": ""}
    result = subprocess.run(
        ["bash", "-c", line, sys.executable], pass_fds=[closed], capture_output=True, text=True, env=env
    )
    os.close(closed)
    assert (result.returncode, expected_message in result.stderr, "Internal" in result.stderr) == (
        exit_code,
        True,
        False,
    ), result.stderr


def test_stdout_file_is_appended(case):
    with Path("old.jsonl").open("a") as output:
        command = [sys.executable, "-m", "driftline", "import", "new.jsonl", "--out", "/dev/stdout"]
        subprocess.run(command, stdout=output, check=True)
    assert Path("old.jsonl").read_text().startswith(Path("log.jsonl").read_text())
    assert "Good day" in Path("old.jsonl").read_text()


@pytest.mark.parametrize(
    ("corruption", "command", "expected_message"),
    [
        ("PRAGMA user_version = 99", "diff suite.json log.jsonl", "written by a newer driftline"),
        ("UPDATE run SET header = x'00'", "runs prune --keep 0", "is damaged"),
        ("UPDATE run SET record = '{}'", "runs show", "is damaged"),
        ("UPDATE attempt SET data = 7", "accept suite.json --all", "is damaged"),
        ("DROP TABLE attempt", "diff suite.json log.jsonl", "is damaged"),
        (20_000, "runs", "is damaged"),
    ],
)
def test_corrupt_ledger_is_preserved(case, corruption, command, expected_message):
    if isinstance(corruption, int):
        os.truncate(LEDGER, corruption)
    else:
        with closing(sqlite3.connect(LEDGER)) as database:
            database.executescript(corruption)
    before = LEDGER.read_bytes(), read_project_files()
    assert expected_message in run_command(command, 2).text
    assert (LEDGER.read_bytes(), read_project_files()) == before


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"version": ', '"version": 9', "Upgrade driftline"),
        ('"cases": [', '"cases": [[', "{}"),
        ('"cases": [', '"cases": ' + "[" * 100_000, "{}"),
        ('"prompt": "', '"prompt": 7, "x": "', "{}"),
    ],
    ids=["newer", "malformed", "deep", "mistyped"],
)
def test_corrupt_file_is_preserved(case, old, new, expected_message):
    for name, command in (("suite.json", "suite new.jsonl --out suite.json"), ("other.json", "ingest other.json")):
        Path(name).write_text(Path(name).read_text().replace(old, new, 1))
        before = read_project_files(), load_finished_runs()
        assert expected_message.format(name) in run_command(command, 2).text
        assert (read_project_files(), load_finished_runs()) == before


def test_invalid_record_suggests_export(case):
    record_text = Path("other.json").read_text()
    for damaged in (record_text[:500], record_text.replace('"passed": ', '"passed": -1', 1)):
        Path("other.json").write_text(damaged)
        assert "driftline runs export" in run_command("ingest other.json", 2).text


def test_custom_case_id_survives_refresh(case):
    Path("suite.json").write_text(Path("suite.json").read_text().replace(case, "refund-case"))
    run_command("suite log.jsonl --out suite.json", 0)
    assert [stored_case.id for stored_case in load_suite("suite.json").cases][2:] == ["refund-case"]


def test_concurrent_commands(case):
    shutil.rmtree(".driftline")
    commands = [f"require suite.json {case} --exclude word{number}" for number in range(4)]
    commands += ["diff suite.json log.jsonl", "eval suite.json --target python:app:answer --cache"] * 2
    for started in [start_command(command) for command in commands]:
        wait_for_command(started, 0)
    assert len(load_suite("suite.json").get_case(case).requirements) == 4
    assert [run.counts.passed for run in load_finished_runs().values()] == [3] * 4
    assert not find_temporary_files()


def test_resumed_run_is_locked(case):
    may_respond = threading.Event()
    with serve_model(lambda _: may_respond.wait() and "Your order ships on Friday.") as app:
        command = f"eval suite.json --target {app.origin} --workers 1"
        may_respond.set()
        run_command(f"{command} --max-calls 1", 3)
        may_respond.clear()
        resumed = start_command(f"{command} --resume")
        try:
            wait_until(lambda: len(app.requests) == 2)
            assert "Another process" in run_command(f"{command} --resume", 2).text
            assert find_line(run_command("runs prune --keep 0", 0).text, "Deleted") == snapshot(
                "Deleted 2 runs and 0 cache rows."
            )
        finally:
            may_respond.set()
        wait_for_command(resumed)
    assert [run.counts.graded for run in load_finished_runs().values()] == [3]


def test_atomic_writers_are_independent():
    with open_atomic_output("out") as slow:
        slow.write(b"slow")
        write_bytes("out", b"quick")
    assert read_project_files() == {"out": b"slow"}


def strip_timestamps(files):
    return {name: re.sub(rb'"time": "[^"]*"', b"", data) for name, data in files.items() if ".partial" not in name}


@each_writer
@pytest.mark.slow
def test_kill_leaves_consistent_files(template, tmp_path, monkeypatch, command):
    def enter_project_copy(name):
        monkeypatch.chdir(shutil.copytree(template[0], tmp_path / name))

    command = command.format(case=template[1])
    enter_project_copy("whole")
    old, old_runs = strip_timestamps(read_project_files()), load_finished_runs()
    steps = int(run_command(command, 0, kill_at=0).text.split()[-1])
    new, new_runs = strip_timestamps(read_project_files()), load_finished_runs()
    assert (new, new_runs) != (old, old_runs)
    for step in random.Random(command).sample(range(1, steps), min(KILL_COUNT, steps - 1)):
        enter_project_copy(str(step))
        run_command(command, -signal.SIGKILL, kill_at=step)
        assert strip_timestamps(read_project_files()) in (old, new)
        runs = load_finished_runs()
        assert all(runs[name] == run for name, run in old_runs.items() if name in new_runs)
        assert all(len(run.outcomes) == 3 for run in runs.values())
        run_command(command, 0)
        assert (strip_timestamps(read_project_files()), find_temporary_files()) == (new, [])


def test_killed_import_leaves_no_workers():
    write_rows("rows", [{"prompt": "Hello", "response": "Some words. " * 1000}] * 100)
    os.mkfifo("log")
    for _ in range(2):
        started = start_command("import log --out out.jsonl --processes 2")
        children = Path(f"/proc/{started[0].pid}/task/{started[0].pid}/children")
        with subprocess.Popen(["sh", "-c", f"exec cat {'rows ' * 8} - > log"], stdin=subprocess.PIPE) as feeder:
            try:
                wait_until(lambda children=children: len(children.read_text().split()) == 2)
            finally:
                started[0].kill()
                feeder.kill()
        wait_for_command(started, -signal.SIGKILL)
        assert len(find_temporary_files()) == 1
    run_command("import rows --out out.jsonl", 0)
    assert json.loads(Path("out.jsonl").read_text().splitlines()[99])["prompt"] == "Hello"
    assert not find_temporary_files()
