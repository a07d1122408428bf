"""Rows that `watch` receives after a rotation, or after other rows of their trace."""

import json
import threading
from pathlib import Path

from driftline.importers.watch import buffer as watch_buffer
from driftline.importers.watch.watcher import watch

from support.cli import read_rows

LOG, ROTATED_LOG, OUTPUT = Path("app.jsonl"), Path("app.jsonl.1"), Path("out.jsonl")


def append_row(path, row):
    with path.open("a") as file:
        file.write(json.dumps(row) + "\n")


def append_prompt(path, prompt):
    append_row(path, {"prompt": prompt, "response": "Yes."})


def append_span(span_id, parent_id):
    attributes = {"llm.request.type": "chat", "gen_ai.prompt.0.content": span_id, "gen_ai.completion.0.content": "Yes."}
    append_row(LOG, {"traceId": "t", "spanId": span_id, "parentSpanId": parent_id, "attributes": attributes})


def read_prompts():
    return [row["prompt"] for row in read_rows(OUTPUT)]


def watch_steps(*steps):
    """Run `watch`, calling one of `steps` after each poll."""
    remaining_steps = list(steps)

    class StepEvent(threading.Event):
        def wait(self, timeout=None):
            if not remaining_steps:
                return True
            remaining_steps.pop(0)()
            return False

    return watch(LOG, OUTPUT, stop=StepEvent())


def rotate_log():
    append_prompt(LOG, "old")
    watch(LOG, OUTPUT, once=True)
    LOG.rename(ROTATED_LOG)
    append_prompt(LOG, "new")
    watch(LOG, OUTPUT, once=True)


def test_late_row_read_while_running():
    rotate_log()
    watch_steps(lambda: append_prompt(ROTATED_LOG, "late"))
    assert read_prompts() == ["old", "new", "late"]


def test_late_row_read_once_after_second_rotation():
    rotate_log()
    append_prompt(ROTATED_LOG, "late")
    ROTATED_LOG.rename("app.jsonl.2")
    LOG.rename(ROTATED_LOG)
    append_prompt(LOG, "newest")
    assert watch(LOG, OUTPUT, once=True).gaps == 0
    assert read_prompts() == ["old", "new", "late", "newest"]


def test_deleted_rotated_file_counted():
    rotate_log()
    ROTATED_LOG.unlink()
    assert [watch(LOG, OUTPUT, once=True).gaps for _ in range(2)] == [1, 0]


def test_trace_joined_across_polls(monkeypatch):
    append_span("inner", "outer")
    watch_steps(lambda: append_span("outer", ""), lambda: monkeypatch.setattr(watch_buffer, "TRACE_IDLE_SECONDS", 0))
    assert read_prompts() == ["inner"]


def test_trace_joined_across_restart():
    append_span("inner", "outer")
    watch_steps()
    append_span("outer", "")
    assert watch(LOG, OUTPUT, once=True).split_traces == 0
    assert read_prompts() == ["inner"]


def test_split_trace_counted():
    append_span("inner", "outer")
    watch(LOG, OUTPUT, once=True)
    append_span("outer", "")
    assert watch(LOG, OUTPUT, once=True).split_traces == 1
