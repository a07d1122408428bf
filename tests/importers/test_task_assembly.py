"""Reading a log with `unit: task`."""

import json
import random
from pathlib import Path

import pytest

from driftline import Config, import_logs
from driftline.checks.tasks.calls import list_calls
from driftline.core.errors import InputError
from driftline.core.models.import_stats import Tally
from driftline.core.models.trajectory import Trajectory
from driftline.importers.logs.reader import map_log
from driftline.importers.logs.tasks import has_tool_results
from driftline.providers.dialects.requests import parse_messages

LOG = "log.jsonl"


def write_log(rows):
    Path(LOG).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return LOG


def read_entries(log, **settings):
    return [*entries for entries in map_log(log, Config(**{"unit": "task"} | settings), Tally(), list)]


def read_tasks(rows, **settings):
    """Return the tasks of `rows`, after asserting that importing them first gives the same ones."""
    tasks = [entry.observation for entry in read_entries(write_log(rows), **settings)]
    import_logs(LOG, "imported.jsonl", config=Config(**settings))
    imported = [entry.observation for entry in read_entries("imported.jsonl", **settings)]
    assert [(task.request, task.reply, task.key) for task in imported] == [
        (task.request, task.reply, task.key) for task in tasks
    ]
    return tasks


def list_tool_names(task):
    return [call.name for call in Trajectory.from_reply(task.reply).tool_calls]


def create_conversation(order, call_id="call", result="ok"):
    messages = [{"role": "user", "content": f"Refund order {order}."}]
    for name in ("get_order", "refund"):
        call = {"id": f"{call_id}_{name}", "function": {"name": name, "arguments": json.dumps({"order": order})}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return [*messages, {"role": "assistant", "content": f"Order {order} is refunded."}]


def split_calls(messages, start=0, **fields):
    return [
        {"request": {"messages": messages[:index]}, "response": {"choices": [{"message": message}]}, **fields}
        for index, message in enumerate(messages)
        if message["role"] == "assistant" and index >= start
    ]


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_repeats_stay_separate(seed):
    generator, rows = random.Random(seed), []
    for order, repeat in ((order, repeat) for order in range(5) for repeat in range(3)):
        fields = {"trace_id": f"{order}-{repeat}"} if seed & 1 else {}
        conversation = create_conversation(order, f"call{order}{repeat}" if seed & 2 else "call")
        rows += split_calls(conversation, latency_ms=250, usage={"input_tokens": 7}, **fields)
    generator.shuffle(rows)
    tasks = read_tasks(rows)
    assert sorted(task.prompt for task in tasks) == [f"Refund order {index // 3}." for index in range(15)]
    assert all(list_tool_names(task) == ["get_order", "refund"] for task in tasks)
    usages = {Trajectory.from_reply(task.reply).usage for task in tasks}
    assert [(usage.input_tokens, usage.latency_seconds) for usage in usages] == [(21, 0.75)]
    assert len({task.reply.compute_id() for task in tasks}) == 5


def test_calls_equal_whole_conversation():
    (whole,), (assembled,) = map(
        read_tasks, ([{"messages": create_conversation(1)}], split_calls(create_conversation(1)))
    )
    assert (whole.request, whole.reply) == (assembled.request, assembled.reply)


def test_tasks_keep_first_row_order():
    first, second = split_calls(create_conversation(1)), split_calls(create_conversation(2))
    entries = read_entries(write_log([second[2], *first, *second[:2]]))
    assert [(entry.line, entry.observation.prompt) for entry in entries] == [
        (1, "Refund order 2."),
        (2, "Refund order 1."),
    ]


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("fields", [{}, {"trace_id": "a"}])
def test_duplicate_call_is_dropped(index, fields):
    rows = split_calls(create_conversation(1), **fields)
    assert list(map(list_tool_names, read_tasks([*rows, rows[index]]))) == [["get_order", "refund"]]


def test_absent_call_is_bridged():
    assert list(map(list_tool_names, read_tasks(split_calls(create_conversation(1))[::2]))) == [["get_order", "refund"]]


def test_changing_system_text_is_linked():
    rows = split_calls(create_conversation(1))
    for index, row in enumerate(rows):
        row["request"]["system"] = f"The time is 10:0{index}."
    assert [(task.system, len(task.earlier_steps)) for task in read_tasks(rows)] == [("The time is 10:00.", 2)]


def test_trimmed_history_is_linked():
    rows = split_calls(create_conversation(1))
    del rows[2]["request"]["messages"][1:3]
    assert list(map(list_tool_names, read_tasks(rows))) == [["get_order", "refund"]]


def test_examples_stay_in_request():
    examples = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    direct = [{"role": "user", "content": "Thanks."}, {"role": "assistant", "content": "Welcome."}]
    tasks = read_tasks([*split_calls(examples + create_conversation(1), 2), *split_calls(examples + direct, 2)])
    assert [(task.prompt, len(task.history)) for task in tasks] == [("Refund order 1.", 2), ("Thanks.", 2)]


def test_trace_joins_unrelated_calls():
    router = {"prompt": "Classify: refund", "response": "billing", "trace_id": "a"}
    (task,) = read_tasks([router, *split_calls(create_conversation(1), trace_id="a")])
    assert (task.prompt, task.response) == ("Classify: refund", "Order 1 is refunded.")
    assert list_tool_names(task) == ["get_order", "refund"]


def test_reused_trace_id_gives_samples():
    rows = [*split_calls(create_conversation(1, call_id), trace_id="a") for call_id in "xy"]
    assert list(map(list_tool_names, read_tasks(rows))) == [["get_order", "refund"]] * 2


def test_final_tool_result_is_kept():
    messages = create_conversation(1)[:-1]
    messages[-1]["is_error"] = True
    (task,) = read_tasks([{"messages": messages}])
    assert [(result.content, result.is_error) for result in task.reply.results] == [("ok", True)]
    assert read_entries(write_log([{"messages": messages, "model": "m"}]))[0].observation.reply == task.reply


@pytest.mark.parametrize("message_count", [5, 6])
def test_flagged_result_is_failed_call(message_count):
    messages = create_conversation(1)[:message_count]
    result = {"type": "tool_result", "tool_use_id": "call_refund", "content": "Later.", "is_error": True}
    messages[4] = {"role": "user", "content": [result]}
    (task,) = read_tasks([{"messages": messages}])
    assert [(call.result, call.is_successful) for call in list_calls(task.reply)] == [
        ("ok", True),
        ("Later.", False),
    ]


def test_final_user_turn_is_ignored():
    (task,) = read_tasks([{"messages": [*create_conversation(1), {"role": "user", "content": "Bye."}]}])
    assert task.response == "Order 1 is refunded."


def test_task_is_one_redaction_scope():
    messages = create_conversation(1, result=json.dumps({"password": "correct-horse-77"}))
    messages[-1]["content"] = "It was correct-horse-77."
    (task,) = read_tasks(split_calls(messages))
    assert "correct-horse" not in repr(task)


def test_annotations_keep_case_id():
    tools = [[{"name": "refund", "parameters": {}} | hints] for hints in ({}, {"annotations": {"readOnlyHint": True}})]
    plain, annotated = read_tasks([{"messages": create_conversation(1), "tools": offered} for offered in tools])
    assert annotated.tools[0].annotations == {"readOnlyHint": True}
    assert plain.request.compute_id() == annotated.request.compute_id()


@pytest.mark.parametrize(
    "row",
    [{"prompt": "a", "response": "b"}, {"messages": create_conversation(1)}, split_calls(create_conversation(1))[0]],
)
def test_key_is_read(row):
    assert read_tasks([row | {"task_id": 0}])[0].key == "0"
    assert read_tasks([row | {"task_id": 0, "test": {"name": "x"}}], key="test.name")[0].key == "x"
    with pytest.raises(InputError, match="'ticket'"):
        read_entries(LOG, key="ticket")


def test_import_keeps_shared_fields():
    fields = {"trace_id": "a", "usage": {"input_tokens": 3}, "latency_ms": 9, "tags": ["x"], "context": ["A passage."]}
    import_logs(write_log(split_calls(create_conversation(1), **fields)[:1]), "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text())["metadata"] == fields


@pytest.mark.parametrize("seed", range(5))
def test_chat_fast_path_equals_general_parser(seed):
    generator = random.Random(seed)

    def create_message():
        arguments = generator.choice(["", "{}", '{"a": 1}', "{cut", None, {"a": 1}, "null"])
        call = {
            "id": "c",
            "type": "function",
            "function": {"name": generator.choice(["f", "f", ""]), "arguments": arguments},
        }
        options = {
            "content": [None, "", " ", "text"],
            "tool_calls": [None, [], [call]],
            "tool_call_id": ["c"],
            "name": ["n"],
        }
        fields = {name: generator.choice(values) for name, values in options.items() if generator.random() < 0.8}
        return {"role": generator.choice(["system", "user", "assistant", "tool"])} | fields

    for _ in range(300):
        messages = [create_message() for _ in range(3)]
        assert parse_messages(messages) == parse_messages([message | {"unknown": 1} for message in messages])


def test_tool_results_are_detected():
    rows = split_calls(create_conversation(1))
    assert has_tool_results(write_log(rows), Config())
    assert not has_tool_results(write_log([rows[0], {"prompt": 'Define "tool".', "response": "No."}]), Config())


def test_detection_keeps_standard_input(monkeypatch):
    with Path(write_log(split_calls(create_conversation(1)))).open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert has_tool_results("-", Config())
        assert len(read_entries("-", unit="call")) == 3


def create_otel_span(span_id, second, attributes, is_error=False):
    times = {"start_time": f"2027-01-01T00:00:0{second}Z", "end_time": f"2027-01-01T00:00:0{second}.5Z"}
    status = {"status": {"code": "ERROR"}} if is_error else {}
    return {"trace_id": "t", "span_id": span_id, "attributes": attributes} | times | status


def create_genai_spans(calls, tools):
    yield create_otel_span("root", 0, {"case_id": "k", "tags": ["billing"]})
    for second, messages, reply in calls:
        attributes = {"gen_ai.input.messages": json.dumps(messages), "gen_ai.output.messages": json.dumps([reply])}
        yield create_otel_span(f"s{second}", second, {"gen_ai.operation.name": "chat"} | attributes)
    for second, name, is_error in tools:
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.result": "ok"}
        yield create_otel_span(f"s{second}", second, {"gen_ai.operation.name": "execute_tool"} | attributes, is_error)


def create_openinference_spans(calls, tools):
    yield create_otel_span("root", 0, {"metadata": '{"case_id": "k"}', "tag.tags": ["billing"]})
    for second, messages, reply in calls:
        attributes = {"input.value": json.dumps({"messages": messages}), "output.value": json.dumps(reply)}
        yield create_otel_span(f"s{second}", second, {"openinference.span.kind": "LLM"} | attributes)
    for second, name, is_error in tools:
        attributes = {"openinference.span.kind": "TOOL", "tool.name": name, "output.value": "ok"}
        yield create_otel_span(f"s{second}", second, attributes, is_error)


def create_langfuse_spans(calls, tools):
    def create_span(second, **fields):
        times = {"startTime": f"2027-01-01T00:00:0{second}Z", "endTime": f"2027-01-01T00:00:0{second}.5Z"}
        return {"id": f"s{second}", "traceId": "t"} | times | fields

    yield {"trace": {"id": "t", "tags": ["billing"], "metadata": {"case_id": "k"}}, "observations": []}
    for second, messages, reply in calls:
        yield create_span(second, type="GENERATION", input=messages, output=reply)
    for second, name, is_error in tools:
        yield create_span(second, type="TOOL", name=name, output="ok", level="ERROR" if is_error else "DEFAULT")


def create_langsmith_spans(calls, tools):
    def split_run(second, post, patch):
        run = {"id": f"s{second}", "trace_id": "t"}
        yield run | {"operation": "post", "start_time": f"2027-01-01T00:00:0{second}"} | post
        yield run | {"operation": "patch", "end_time": f"2027-01-01T00:00:0{second}.5"} | patch

    root = {"run_type": "chain", "name": "agent", "tags": ["billing"], "extra": {"metadata": {"case_id": "k"}}}
    yield from split_run(0, root, {"outputs": {"output": "done"}})
    for second, messages, reply in calls:
        yield from split_run(second, {"run_type": "llm", "inputs": {"messages": messages}}, {"outputs": reply})
    for second, name, is_error in tools:
        patch = {"outputs": {"output": "ok"}, "error": "Timeout" if is_error else None}
        yield from split_run(second, {"run_type": "tool", "name": name}, patch)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("call_count", [2, 3])
@pytest.mark.parametrize(
    "create_spans", [create_genai_spans, create_openinference_spans, create_langfuse_spans, create_langsmith_spans]
)
def test_tool_spans_give_results(create_spans, call_count, seed):
    messages = create_conversation(1)
    calls = [(second, messages[:index], messages[index]) for second, index in ((1, 1), (4, 3), (6, 5))]
    rows = list(create_spans(calls[:call_count], [(2, "get_order", False), (3, "audit", False), (5, "refund", True)]))
    random.Random(seed).shuffle(rows)
    (task,) = read_tasks(rows)
    results = [*(*step.messages for step in task.earlier_steps), *task.reply_results]
    assert list_tool_names(task) == ["get_order", "audit", "refund"]
    assert [(result.content, result.is_error) for result in results] == [("ok", False), ("ok", False), ("ok", True)]
    assert (task.key, task.metadata["tags"], task.reply.usage.latency_seconds) == ("k", ["billing"], 0.5)


def test_retriever_documents_become_context():
    documents = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "A passage."}
    messages = create_conversation(1)
    spans = create_openinference_spans([(2, messages[:1], messages[-1])], [])
    assert read_tasks([create_otel_span("r", 1, documents), *spans])[0].metadata["context"] == ["A passage."]


def test_reused_call_id_links_nothing():
    unfinished, other = create_conversation(1, "a")[:2], create_conversation(2, "b")
    unfinished[1]["tool_calls"][0]["id"] = "b_refund"
    tasks = read_tasks([*split_calls(unfinished), split_calls(other)[-1]])
    assert [task.prompt for task in tasks] == ["Refund order 1.", "Refund order 2."]
