import asyncio
import inspect
import json
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace as Object

import pytest

from driftline.importers.capture.decorator import capture

from support.cli import read_rows

LOG = Path("log.jsonl")
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


@pytest.fixture
def log():
    return capture(LOG)


def flush_rows(log):
    assert log.flush()
    return read_rows(LOG) if LOG.exists() else []


def flush_pairs(log):
    return [(row["prompt"], row["response"]) for row in flush_rows(log)]


def run_script(body):
    preamble = "from driftline import capture\nlog = capture('log.jsonl')\nask = log(lambda prompt: 'ok')\n"
    process = subprocess.run([sys.executable, "-c", preamble + body], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


@pytest.mark.parametrize(
    ("function", "args", "kwargs"),
    [
        (lambda **body: "Hello", (), {"model": "m", "messages": MESSAGES, "api_key": "hunter2"}),
        (lambda **body: "Hello", (), {"system": "Be brief.", "messages": MESSAGES[1:], "tools": object()}),
        (lambda **body: "Hello", (), {"instructions": "Be brief.", "input": "Hi"}),
        (lambda user, turns: "Hello", ("hunter2", MESSAGES), {}),
        (lambda body: "Hello", ({"messages": MESSAGES},), {}),
        (lambda user, prompt, system="Be brief.": "Hello", ("hunter2", "Hi"), {}),
        (lambda api_key, model, question, system: "Hello", ("hunter2", "m", "Hi", "Be brief."), {}),
        (lambda question, history: "Hello", ("Hi", MESSAGES[:1]), {}),
    ],
)
def test_request_is_extracted_from_arguments(log, function, args, kwargs):
    assert log(function)(*args, **kwargs) == "Hello"
    [row] = flush_rows(log)
    assert (row["system"], row["prompt"], row["response"]) == ("Be brief.", "Hi", "Hello")
    assert row["time"]
    assert "hunter2" not in LOG.read_text()


def test_custom_extractors():
    log = capture(LOG, request=lambda ticket: ticket["body"], reply=lambda result: result[1])
    log(lambda ticket: (200, "Hello"))({"body": "Hi"})
    assert flush_pairs(log) == [("Hi", "Hello")]


def test_later_mutation_is_not_logged(log):
    @log
    def create_message(messages):
        messages[-1]["content"] = "changed"
        messages.append({"role": "assistant", "content": "Hello"})
        return messages[-1]

    create_message([{"role": "user", "content": "Hi"}])["content"] = "changed"
    assert flush_pairs(log) == [("Hi", "Hello")]


def test_sdk_reply_objects(log):
    call = Object(id="c1", type="function", function=Object(name="find", arguments='{"n": 1}'))
    message = Object(role="assistant", content=None, tool_calls=[call])
    openai = Object(object="chat.completion", model="m", choices=[Object(message=message, finish_reason="tool_calls")])
    block = Object(type="tool_use", id="c1", name="find", input={"n": 1})
    anthropic = Object(type="message", role="assistant", model="m", content=[block], stop_reason="tool_use")
    for reply in (openai, anthropic):
        assert log(lambda prompt, reply=reply: reply)("Hi") is reply
    expected = ([{"name": "find", "arguments": {"n": 1}, "id": "c1"}], "m")
    assert [(row["tool_calls"], row["model"]) for row in flush_rows(log)] == [expected] * 2


def test_structured_result_is_logged_as_json(log):
    @dataclass
    class Ticket:
        team: str
        urgent: bool

    log(lambda prompt: Ticket("billing", True))("Hi")
    assert json.loads(flush_rows(log)[0]["response"]) == {"team": "billing", "urgent": True}


def test_methods_and_coroutines(log):
    class Bot:
        @log
        async def convert_text(self, text):
            return text.upper()

        @log
        @classmethod
        def create_awaitable(cls, text):
            return asyncio.sleep(0, "soon")

    assert inspect.iscoroutinefunction(Bot.convert_text)
    assert (asyncio.run(Bot().convert_text("hi")), asyncio.run(Bot.create_awaitable("when"))) == ("HI", "soon")
    assert flush_pairs(log) == [("hi", "HI"), ("when", "soon")]


def test_generator_protocol_is_preserved(log):
    @log
    def stream_chunks(prompt):
        try:
            yield (yield "a")
        except KeyError:
            yield "c"
        return 7

    chunks = stream_chunks("Hi")
    assert [next(chunks), chunks.send("b"), chunks.throw(KeyError())] == ["a", "b", "c"]
    assert flush_rows(log) == []
    with pytest.raises(StopIteration, match="7"):
        next(chunks)
    assert flush_pairs(log) == [("Hi", "abc")]


def test_abandoned_async_stream_is_not_logged(log, caplog):
    closed = []

    @log
    async def stream_chunks(prompt):
        try:
            yield "Hel"
            yield "lo"
        finally:
            await asyncio.sleep(0)
            closed.append(prompt)

    async def read_chunks():
        abandoned_stream = stream_chunks("left")
        await anext(abandoned_stream)
        return abandoned_stream, [chunk async for chunk in stream_chunks("Hi")]

    assert asyncio.run(read_chunks())[1] == ["Hel", "lo"]
    assert (flush_pairs(log), closed) == ([("Hi", "Hello")], ["Hi", "left"])
    assert log.counts().missed == {"a stream was not read to its end": 1}
    assert [record.name for record in caplog.records] == ["driftline.capture"]


def test_sdk_stream_keeps_identity(log):
    class Stream:
        def __init__(self):
            chunks = [Object(choices=[Object(index=0, delta=Object(content=text))]) for text in ("Hel", "lo")]
            chunks[-1].choices[0].finish_reason = "stop"
            self._iterator = (chunk for chunk in chunks)

        def __iter__(self):
            return self._iterator

    stream = Stream()
    assert log(lambda prompt: stream)("Hi") is stream
    assert len(list(stream)) == 2
    assert flush_pairs(log) == [("Hi", "Hello")]


def test_exception_propagates_unlogged(log):
    with pytest.raises(ZeroDivisionError):
        log(lambda prompt: 1 / 0)("Hi")
    assert (flush_rows(log), log.counts().missed) == ([], {})


def test_redaction_follows_config():
    Path("driftline.yaml").write_text("redact:\n  patterns: ['ACME-\\d+']\n")
    for redact in (True, False):
        log = capture(LOG, redact=redact)
        log(lambda prompt: "ACME-7731 \ud83d")("Mail ada.byron@gmail.com")
    redacted, raw = map(str, flush_pairs(log))
    assert [(secret in redacted, secret in raw) for secret in ("ada.byron", "7731")] == [(False, True)] * 2


def test_invalid_config_prevents_logging(log):
    Path("driftline.yaml").write_text("redact: [")
    assert log(lambda prompt: "Hello")("Hi") == "Hello"
    assert flush_rows(log) == []
    assert "driftline.yaml" in next(iter(log.counts().missed))


def test_failures_warn_once_per_reason(log, caplog):
    LOG.mkdir()
    circular = [{"role": "user"}]
    circular[0]["content"] = circular
    for argument in ["Hi", circular, 7] * 3:
        assert log(lambda value: "Hello")(argument) == "Hello"
    assert log.flush()
    assert (log.counts().written, list(log.counts().missed.values()), len(caplog.records)) == (0, [3, 3, 3], 3)


def test_locked_file_does_not_block_calls(log):
    fcntl = pytest.importorskip("fcntl")
    ask = log(lambda prompt: "Hello")
    with LOG.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        for _ in range(10_500):
            ask("Hi")
        assert not log.flush(0.01)
    assert log.flush(60)
    assert 0 < sum(log.counts().missed.values()) == 10_500 - len(flush_rows(log))


def test_partial_line_does_not_corrupt_next_row():
    LOG.write_text('{"prompt": "cut')
    run_script("ask('Hi')")
    assert json.loads(LOG.read_text().splitlines()[1])["prompt"] == "Hi"


def test_forked_processes_share_log():
    run_script("""
import multiprocessing, warnings
warnings.simplefilter("ignore", DeprecationWarning)
def work(name):
    for _ in range(40):
        ask(name + " long" * 4000)
work("parent")
children = [multiprocessing.get_context("fork").Process(target=work, args=(name,)) for name in "abc"]
for child in children:
    child.start()
work("parent")
""")
    assert Counter(row["prompt"].split()[0] for row in read_rows(LOG)) == {"parent": 80, "a": 40, "b": 40, "c": 40}


def test_decoration_is_lazy():
    heavy_modules = "{'click', 'yaml', 'phonenumbers', 'asyncio', 'pydantic'}"
    assert (
        run_script(f"import sys, threading; print(threading.active_count(), {heavy_modules} & set(sys.modules))")
        == "1 set()\n"
    )
