import json
from collections import defaultdict
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inline_snapshot import snapshot

from driftline import Config
from driftline.importers.logs.containers import RowBatch
from driftline.importers.logs.formats.base import Fragment, ParsedCall, SkippedRow
from driftline.importers.logs.formats.registry import join_fragments, parse_builtin_row
from driftline.importers.logs.reader import extract_in_process

USER_MESSAGES = [{"role": "user", "content": "Hi"}]
ASSISTANT_MESSAGE = {"role": "assistant", "content": "Hello"}
REQUEST = {"model": "m", "messages": USER_MESSAGES}
REPLY = {"choices": [{"message": ASSISTANT_MESSAGE}]}
LEGACY_ATTRIBUTES = {
    "llm.request.type": "chat",
    "gen_ai.prompt.0.content": "Hi",
    "gen_ai.completion.0.content": "Hello",
}
IDS = {"traceId": "t", "spanId": "s"}


def parse_rows(*rows):
    items, fragments = [], defaultdict(list)
    for item in (item for row in rows for item in parse_builtin_row(row) or []):
        if isinstance(item, Fragment):
            fragments[item.format, item.key].append(json.loads(json.dumps(item.payload)))
        else:
            items.append(item)
    return items + [item for (label, _), payloads in fragments.items() for item in join_fragments(label, payloads)]


def parse_pairs(*rows):
    return [
        (item.observation.prompt, item.observation.response)
        for item in parse_rows(*rows)
        if isinstance(item, ParsedCall)
    ]


def tag_attributes(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


def build_otlp_export(attributes):
    return {"resourceSpans": [{"scopeSpans": [{"spans": [IDS | {"attributes": tag_attributes(attributes)}]}]}]}


def build_log_record(name, body):
    record = IDS | {"eventName": name, "body": body}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def build_bedrock_row(request, reply):
    return {
        "schemaType": "ModelInvocationLog",
        "input": {"inputBodyJson": request},
        "output": {"outputBodyJson": reply},
    }


def build_generation(id, output, parent=None):
    return {
        "id": id,
        "traceId": "t",
        "parentObservationId": parent,
        "type": "GENERATION",
        "input": USER_MESSAGES,
        "output": output,
    }


def build_batch_rows(prompt, reply):
    result = {"status_code": 200, "body": {"choices": [{"message": {"content": reply}}]}}
    return {"custom_id": "1", "body": {"input": prompt}}, {"custom_id": "1", "response": result, "error": None}


PARTS = [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]
DATADOG = {"kind": "llm", "input": {"messages": USER_MESSAGES}, "output": {"messages": [ASSISTANT_MESSAGE]}}
EXPORTS = [
    ("OpenAI chat", [{"sent": json.dumps(REQUEST), "got": REPLY}]),
    ("OpenAI chat", [REQUEST | REPLY]),
    ("OpenAI chat", [{"prompt": "Hi", "response": REPLY}]),
    ("Requests and responses", [{"messages": USER_MESSAGES, "response": "Hello"}]),
    ("OpenAI batch", build_batch_rows("Hi", "Hello")[::-1]),
    (
        "Anthropic batch",
        [
            {"requests": [{"custom_id": "1", "params": REQUEST}]},
            {"custom_id": "1", "result": {"type": "succeeded", "message": ASSISTANT_MESSAGE}},
        ],
    ),
    (
        "OpenAI fine-tuning",
        [
            {
                "messages": [
                    *USER_MESSAGES,
                    ASSISTANT_MESSAGE,
                    *USER_MESSAGES,
                    {"role": "assistant", "content": "Go", "weight": 0},
                ]
            }
        ],
    ),
    (
        "OpenAI fine-tuning",
        [{"input": {"messages": USER_MESSAGES}, "preferred_output": [ASSISTANT_MESSAGE], "non_preferred_output": []}],
    ),
    ("ShareGPT", [{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]}]),
    ("Alpaca", [{"instruction": "Hi", "input": "", "output": "Hello", "history": [["a", "b"]]}]),
    ("Bedrock", [{"events": [{"message": json.dumps(build_bedrock_row({"prompt": "Hi"}, {"generation": "Hello"}))}]}]),
    ("Bedrock", [build_bedrock_row({"inputText": "Hi"}, {"results": [{"outputText": "Hello"}]})]),
    (
        "Bedrock",
        [build_bedrock_row({"prompt": "Hi"}, [{"generation": "Hel"}, {"generation": "lo", "stop_reason": "stop"}])],
    ),
    ("Bedrock", [build_bedrock_row({"message": "Hi"}, {"text": "Hello"})]),
    ("LiteLLM", [{"call_type": "acompletion", "startTime": 1, "proxy_server_request": REQUEST, "response": REPLY}]),
    ("Helicone", [{"request_created_at": "", "signed_body_content": {"request": REQUEST, "response": REPLY}}]),
    (
        "Langfuse",
        [{"data": [build_generation("a", "Hello"), build_generation("b", json.dumps(ASSISTANT_MESSAGE), parent="a")]}],
    ),
    ("Langfuse", [{"trace": {"id": "t", "input": '"Hi"', "output": json.dumps('"Hello"')}, "observations": []}]),
    (
        "LangSmith",
        [
            {"post": [{"id": "r", "trace_id": "t", "run_type": "llm", "inputs": REQUEST, "error": "None"}]},
            {"operation": "patch", "id": "r", "trace_id": "t", "outputs": REPLY},
        ],
    ),
    (
        "Braintrust",
        [{"span_attributes": '{"type": "llm"}', "input": json.dumps(USER_MESSAGES), "output": "Hello", "error": ""}],
    ),
    ("Datadog", [{"data": {"attributes": {"spans": [{"span_id": "s", "meta": DATADOG}]}}}]),
    ("OpenTelemetry GenAI", [build_otlp_export(LEGACY_ATTRIBUTES)]),
    (
        "OpenTelemetry GenAI",
        [build_otlp_export({"gen_ai.input.messages": json.dumps(PARTS), "gen_ai.completion": "Hello"})],
    ),
    (
        "OpenTelemetry GenAI",
        [
            {
                "data": [
                    {
                        "spans": [
                            {
                                "spanID": "s",
                                "operationName": "",
                                "tags": [{"key": key, "value": LEGACY_ATTRIBUTES[key]} for key in LEGACY_ATTRIBUTES],
                            }
                        ]
                    }
                ]
            }
        ],
    ),
    (
        "OpenTelemetry GenAI",
        [
            build_log_record("gen_ai.user.message", {"kvlistValue": {"values": tag_attributes({"content": "Hi"})}}),
            build_log_record("gen_ai.choice", {"stringValue": json.dumps({"index": 0, "message": ASSISTANT_MESSAGE})}),
            build_otlp_export({"gen_ai.operation.name": "chat"}),
        ],
    ),
    (
        "OpenInference",
        [
            {
                "context.span_id": "s",
                "span_kind": "LLM",
                "attributes.llm.input_messages": repr([{"message.role": "user", "message.content": "Hi"}]),
                "attributes.llm.output_messages": repr([{"message.content": "Hello"}]),
            }
        ],
    ),
]


@pytest.mark.parametrize(("label", "rows"), EXPORTS)
def test_export_yields_one_call(label, rows):
    assert parse_pairs(*rows) == [("Hi", "Hello")]
    assert {item.format for item in parse_rows(*rows)} == {label}


@pytest.mark.parametrize(
    "row", [7, {}, {"input": "Hi", "output": '{"text": "Hello"}'}, {"prompt_tokens": 3}, {"data": [{"a": 1}]}]
)
def test_unknown_row_is_declined(row):
    assert parse_builtin_row(row) is None


@pytest.mark.parametrize("text", ['{"text":  "Hello"}', '{"choices": ["a", "b"]}', '{"error": "none"}', "[1,2]"])
def test_json_reply_keeps_formatting(text):
    assert parse_pairs(build_generation("a", text)) == [("Hi", text)]


def test_unpaired_batch_record_is_skipped():
    request, result = build_batch_rows("Hi", "Hello")
    assert [parse_rows(row)[0].reason for row in (request, result)] == snapshot(
        ["no result (give the batch's output file too)", "no request (give the batch's input file too)"]
    )


def test_shared_custom_id_skipped():
    first, second = build_batch_rows("a", "1"), build_batch_rows("b", "2")
    for rows in (*permutations((*first, *second)), (*first, second[1])):
        assert [type(result) for result in parse_rows(*rows)] == [SkippedRow, SkippedRow]


def test_repeated_batch_request_paired():
    assert parse_pairs(*build_batch_rows("a", "1"), *build_batch_rows("a", "2")) == [("a", "1"), ("a", "2")]


def test_scorer_call_is_skipped():
    score = {"root_span_id": "t", "span_id": "a", "span_attributes": {"type": "score"}}
    judge = score | {"span_id": "b", "span_parents": ["a"], "span_attributes": {"type": "llm"}}
    assert parse_rows(judge | {"input": USER_MESSAGES, "output": "Good"}, score)[0] == SkippedRow(
        "Braintrust", "a scorer's call"
    )


def test_span_without_content_is_skipped():
    assert parse_rows(build_otlp_export({"gen_ai.operation.name": "chat"}))[0].reason == snapshot(
        "no messages logged (is content capture on?)"
    )


def corrupt_value(value, data):
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 5)):
        copy = value.copy()
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        copy[key] = corrupt_value(value[key], data)
        return copy
    return data.draw(st.sampled_from([None, 7, True, "", "{", [], {}, [[]], [None], {"type": []}, [{"role": {}}]]))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(EXPORTS), st.data())
def test_corrupted_row_is_read_or_counted(export, data):
    rows = [*(corrupt_value(row, data) for row in export[1]), {"prompt": "Control", "response": "Intact"}]
    entries, stats = extract_in_process([RowBatch("log", lines="\n".join(map(json.dumps, rows)).encode())], Config())
    prompts = [entry.observation.prompt for entry in entries]
    assert prompts.count("Control") == 1
    assert all(prompt.strip() for prompt in prompts)
    assert all(skip.reason for skip in stats.skipped)
    assert stats.observations + stats.skipped_row_count >= 2, "The corrupted export was neither read nor counted."
