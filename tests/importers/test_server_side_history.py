"""A call whose conversation history is stored by the provider cannot be replayed, so it is skipped."""

from pathlib import Path

import pytest

from driftline import Config, Fields, watch

from support.cli import write_rows

LOG, OUTPUT = Path("app.jsonl"), Path("out.jsonl")


@pytest.mark.parametrize("body_name", ["request", "response"])
@pytest.mark.parametrize("reference", [{"previous_response_id": "resp_1"}, {"conversation": {"id": "conv_1"}}])
def test_server_side_history_skipped(body_name, reference):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    row = {
        "request": {"model": "m", "input": "Yes", "previous_response_id": None},
        "response": {"object": "response", "output": [message]},
    }
    write_rows(LOG, [row, row | {body_name: row[body_name] | reference}])
    report = watch(LOG, OUTPUT, once=True)
    assert (report.observations, report.skipped_row_count) == (1, 1)


def test_imported_row_without_history_skipped():
    write_rows(LOG, [{"prompt": "Yes", "response": "Done.", "metadata": {"previous_response_id": "resp_1"}}])
    report = watch(LOG, OUTPUT, once=True)
    assert (report.observations, report.skipped_row_count) == (0, 1)


def test_named_fields_without_history_skipped():
    write_rows(LOG, [{"call": {"input": "Yes", "previous_response_id": "resp_1"}, "text": "Done."}])
    report = watch(LOG, OUTPUT, once=True, config=Config(fields=Fields(prompt="call.input", response="text")))
    assert (report.observations, report.skipped_row_count) == (0, 1)
