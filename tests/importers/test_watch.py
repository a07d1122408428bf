import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.core.errors import InputError
from driftline.core.text.json_rows import MAX_ROW_BYTES
from driftline.importers.watch.watcher import watch

from support.cli import read_rows, run_cli
from support.polling import wait_until

LOG, OUTPUT, STATE = Path("app.jsonl"), Path("out.jsonl"), Path(".driftline/out.jsonl.watch.json")


def format_rows(*numbers):
    return "".join(json.dumps({"prompt": f"q{number}", "response": "Yes."}) + "\n" for number in numbers)


def append_text(text, path=LOG):
    with Path(path).open("a") as file:
        file.write(text)


def read_prompt_numbers(path=OUTPUT):
    return [int(row["prompt"][1:]) for row in read_rows(path)]


def watch_once(**options):
    return watch(LOG, OUTPUT, once=True, **options)


def wait_for_rows(row_count):
    wait_until(lambda: OUTPUT.exists() and OUTPUT.read_bytes().count(b"\n") >= row_count)


@contextmanager
def start_watcher():
    command = [sys.executable, "-m", "driftline", "watch", LOG, "--out", OUTPUT, "--interval", "0.01"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Ctrl-C stops" in process.stderr.readline()
            yield process
        finally:
            process.kill()


def rotate_log(log, style):
    for number in range(20, 0, -1):
        for suffix in ("", ".gz"):
            if (old := Path(f"{log}.{number}{suffix}")).exists():
                old.rename(f"{log}.{number + 1}{suffix}")
    if style == "rename":
        log.rename(f"{log}.1")
    elif style == "copy":
        shutil.copy(log, f"{log}.1")
    else:
        Path(f"{log}.1.gz").write_bytes(gzip.compress(log.read_bytes()))
        log.unlink()
    log.write_text("")


def test_restart_appends_only_new_rows():
    append_text(format_rows(1, 1))
    assert "Added 2 observations" in run_cli("watch", LOG, "--out", OUTPUT, "--once", expected_exit_code=0).stdout
    append_text(format_rows(1, 2))
    assert (
        json.loads(run_cli("watch", LOG, "--out", OUTPUT, "--once", "--json", expected_exit_code=0).stdout)[
            "observations"
        ]
        == 2
    )
    assert watch_once().observations == 0
    assert read_prompt_numbers() == [1, 1, 1, 2]


def test_rows_are_redacted():
    append_text(json.dumps({"prompt": "Write to ada.byron@gmail.com", "response": "Done."}) + "\n")
    watch_once()
    assert "Write to" in OUTPUT.read_text()
    assert "ada.byron" not in OUTPUT.read_text() + STATE.read_text()


def test_partial_line_is_deferred():
    append_text(format_rows(1) + format_rows(2)[:20])
    assert (watch_once().skipped, read_prompt_numbers()) == ([], [1])
    append_text(format_rows(2)[20:-1])
    assert (watch_once().skipped, read_prompt_numbers()) == ([], [1, 2])
    append_text("\n{broken\n" + "x" * (MAX_ROW_BYTES + (3 << 20)) + "\n" + format_rows(3))
    assert [skip.places for skip in watch_once().skipped] == [["app.jsonl:3"], ["app.jsonl:4"]]
    assert read_prompt_numbers() == [1, 2, 3]


def test_from_end_applies_to_first_run():
    append_text(format_rows(1) + format_rows(2)[:9])
    watch_once(from_end=True)
    append_text(format_rows(2)[9:] + format_rows(3))
    watch_once(from_end=True)
    assert read_prompt_numbers() == [2, 3]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(style=st.sampled_from(["rename", "copy", "gzip"]), steps=st.text("wwrc", max_size=12))
def test_any_write_and_rotation_order(tmp_path_factory, style, steps):
    directory = tmp_path_factory.mktemp("rotation")
    log, out, row_count = directory / LOG, directory / OUTPUT, 0
    for step in "wc" + steps + "c":
        if step == "w":
            append_text(format_rows(row_count), log)
            row_count += 1
        elif step == "r":
            rotate_log(log, style)
        else:
            assert watch(log, out, once=True).gaps == 0
    assert read_prompt_numbers(out) == list(range(row_count))


def test_renamed_log_is_drained():
    append_text(format_rows(1))
    watch_once()
    append_text(format_rows(2))
    LOG.rename("archive")
    append_text(format_rows(9), "app-2.jsonl")
    append_text(format_rows(1, 3))
    watch_once()
    assert read_prompt_numbers() == [1, 2, 1, 3]


@pytest.mark.parametrize("hole", ["", "\0" * 50])
def test_truncation_counts_gap(hole):
    append_text(format_rows(1))
    watch_once()
    LOG.write_text(hole + format_rows(2, 3))
    assert (watch_once().gaps, read_prompt_numbers()) == (1, [1, 2, 3])


def test_longer_copy_is_not_repeated():
    append_text(format_rows(1))
    watch_once()
    append_text(format_rows(1, 2), "synced")
    Path("synced").replace(LOG)
    assert (watch_once().gaps, read_prompt_numbers()) == (0, [1, 2])


def test_restored_log_is_not_repeated():
    append_text(format_rows(1))
    watch_once()
    Path("away").mkdir()
    LOG.rename("away/log")
    watch_once()
    Path("away/log").rename(LOG)
    append_text(format_rows(2))
    assert (watch_once().gaps, read_prompt_numbers()) == (0, [1, 2])


def test_live_watcher_follows_rotation():
    with start_watcher() as process:
        for number, style in enumerate(["rename", "copy", "gzip", "rename"]):
            append_text(format_rows(2 * number))
            wait_for_rows(2 * number + 1)
            append_text(format_rows(2 * number + 1))
            rotate_log(LOG, style)
        wait_for_rows(8)
        assert "Another process" in run_cli("watch", LOG, "--out", OUTPUT, "--once", expected_exit_code=2).stderr
        process.send_signal(signal.SIGTERM)
        assert "observations to out.jsonl" in process.communicate()[0]
        assert process.returncode == 0
    assert read_prompt_numbers() == list(range(8))


def test_stop_event_ends_watch():
    append_text(format_rows(1))
    stop = threading.Event()
    report = watch(LOG, OUTPUT, stop=stop, progress=lambda report: report.observations and stop.set())
    assert report.observations == 1


def test_sigkill_during_rotation():
    row_count = 0
    for restart_index in range(4):
        with start_watcher():
            for _ in range(10 + 3 * restart_index):
                append_text(format_rows(*range(row_count, row_count + 100)))
                row_count += 100
                time.sleep(0.004)
        rotate_log(LOG, "rename")
    watch_once()
    assert read_prompt_numbers() == list(range(row_count))


KILL_AT_FSYNC_SCRIPT = """
import os, sys
from driftline import watch
remaining_count, sync = int(sys.argv[1]), os.fsync
def fsync_or_kill(file):
    global remaining_count
    if (remaining_count := remaining_count - 1) == 0:
        os.kill(os.getpid(), 9)
    sync(file)
os.fsync = fsync_or_kill
watch("app.jsonl", "out.jsonl", once=True)
"""


@pytest.mark.parametrize(("fsync_number", "truncated_byte_count"), [(1, 0), (2, 0), (3, 0), (3, 10), (4, 0)])
def test_sigkill_at_each_fsync(fsync_number, truncated_byte_count):
    append_text(format_rows(1))
    watch_once()
    append_text(format_rows(2, 3))
    assert subprocess.run([sys.executable, "-c", KILL_AT_FSYNC_SCRIPT, str(fsync_number)]).returncode == -9
    os.truncate(OUTPUT, OUTPUT.stat().st_size - truncated_byte_count)
    watch_once()
    assert read_prompt_numbers() == [1, 2, 3]
    assert list(STATE.parent.glob(".*.partial")) == []


@pytest.mark.parametrize(
    ("modify_files", "expected_message"),
    [
        (STATE.unlink, "no record of writing it"),
        (lambda: append_text(format_rows(7), OUTPUT), "changed by something other"),
        (lambda: OUTPUT.write_text(OUTPUT.read_text().replace("q1", "q7")), "changed by something other"),
        (lambda: STATE.write_text('{"version": 2}'), "version 2"),
        (lambda: STATE.write_text("{"), "damaged"),
    ],
)
def test_modified_output_is_rejected(modify_files, expected_message):
    append_text(format_rows(1))
    watch_once()
    append_text(format_rows(2))
    modify_files()
    before = OUTPUT.read_bytes()
    with pytest.raises(InputError, match=expected_message):
        watch_once()
    assert OUTPUT.read_bytes() == before


def test_deleted_output_restarts():
    append_text(format_rows(1))
    watch_once()
    OUTPUT.unlink()
    watch_once()
    assert read_prompt_numbers() == [1]


@pytest.mark.parametrize(
    ("log", "out", "expected_message"),
    [
        (LOG, LOG, "is an input"),
        ("missing.jsonl", "new.jsonl", "does not exist"),
        ("other.jsonl", OUTPUT, "another log"),
        (".", OUTPUT, "not a regular"),
    ],
)
def test_invalid_paths_raise(log, out, expected_message):
    append_text(format_rows(1))
    watch_once()
    with pytest.raises(InputError, match=expected_message):
        watch(log, out, once=True)
