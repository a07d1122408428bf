"""Logs with unusual nesting, column names or encodings."""

import json
from pathlib import Path

import pytest

from driftline import import_logs
from driftline.core.errors import InputError

from support.cli import read_rows, write_rows

REQUEST_BODY = {"messages": [{"role": "user", "content": "Hi"}]}
RESPONSE_BODY = {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}


def import_rows(log):
    import_logs(log, "out.jsonl")
    return read_rows(Path("out.jsonl"))


def import_prompts(*rows):
    return [row["prompt"] for row in import_rows(write_rows(Path("log.jsonl"), rows))]


@pytest.mark.parametrize(
    ("trace_input", "prompt"),
    [
        ({"question": "Hi"}, "Hi"),
        ('{"query": "Hi"}', "Hi"),
        ({"args": [], "kwargs": {"question": "Hi"}}, "Hi"),
        ({"question": "Hi", "chat_history": [["human", "a"], ["ai", "b"]]}, "Hi"),
        ({"question": "Hi", "context": "Tides"}, '{"question": "Hi", "context": "Tides"}'),
    ],
)
def test_application_input_becomes_prompt(trace_input, prompt):
    assert import_prompts({"id": "t", "timestamp": "", "projectId": "p", "input": trace_input, "output": "Hello"}) == [
        prompt
    ]


@pytest.mark.parametrize("outer", ["chain", "llm"])
@pytest.mark.parametrize(
    "patch", [{}, {"trace_id": "a"}, {"trace_id": "a", "dotted_order": "x", "inputs": REQUEST_BODY}]
)
def test_split_langsmith_runs_count_once(outer, patch):
    posts = [
        {"id": "a", "trace_id": "a", "run_type": outer, "inputs": REQUEST_BODY},
        {"id": "b", "trace_id": "a", "run_type": "llm", "inputs": REQUEST_BODY, "parent_run_id": "a"},
    ]
    marked_patch = patch if "dotted_order" in patch else patch | {"operation": "patch"}
    patches = [marked_patch | {"id": name, "outputs": RESPONSE_BODY} for name in "ba"]
    assert import_prompts(*posts, *patches) == import_prompts(*patches, {"post": posts}) == ["Hi"]


@pytest.mark.parametrize("header", ["ID,TRACEID,TYPE,INPUT,OUTPUT", "Id,Trace Id,Type,Input,Output"])
def test_langfuse_column_case_is_ignored(header):
    Path("log.csv").write_text(f"{header}\na,t,TOOL,7,Shipped\nb,t,GENERATION,Hi,Hello\n")
    assert [row["prompt"] for row in import_rows("log.csv")] == ["Hi"]


def test_non_utf8_header_names_cause():
    Path("log.csv").write_text("prompt,response,Qualité\nHi,Hello,good\n", encoding="cp1252")
    with pytest.raises(InputError, match="not UTF-8"):
        import_rows("log.csv")


def test_json_encoded_messages_are_parsed():
    request = {"model": "m", "messages": json.dumps(REQUEST_BODY["messages"])}
    assert import_prompts({"request_created_at": "", "request_body": request, "response_body": RESPONSE_BODY}) == ["Hi"]


def test_pasted_chat_survives_reimport():
    pasted = json.dumps(REQUEST_BODY["messages"])
    rows = import_rows(
        write_rows(Path("a.jsonl"), [{"messages": [{"role": "user", "content": pasted}], "response": "Ok"}])
    )
    assert import_prompts(*rows) == [pasted]


def test_row_resembling_provider_body_is_kept():
    row = {"prompt": '[[{"message": {"role": "assistant"}}]]', "response": '{"choices": 0.5}', "tool_calls": []}
    assert import_prompts(row) == [row["prompt"]]
