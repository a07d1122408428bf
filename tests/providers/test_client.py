"""Retries, rate limits, run aborts and cache detection."""

import itertools
import socket
import time
from email.utils import formatdate

import pytest

from driftline.providers.error_classification import parse_retry_after
from driftline.providers.targets import RunAbortedError, TargetError

from support.mock_llm import build_openai_response, serve_model
from support.targets import (
    RETRY_IMMEDIATELY,
    SIMPLE_REQUEST,
    build_error_response,
    get_model_settings,
    respond_in_order,
    send_request,
    send_requests,
)


@pytest.fixture
def closed_port():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.mark.parametrize(
    "response",
    [
        *(build_error_response(status, RETRY_IMMEDIATELY) for status in (402, 408, 409, 429, 500, 529)),
        build_error_response(400, RETRY_IMMEDIATELY | {"x-should-retry": "true"}),
        build_error_response(200, RETRY_IMMEDIATELY, code=502),
        (
            200,
            RETRY_IMMEDIATELY,
            {"choices": [{"finish_reason": "error", "error": {"code": 503}, "message": {"content": "a"}}]},
        ),
        (200, RETRY_IMMEDIATELY, 'data: {"choices": []}\n\ndata: {"error": {"type": "overloaded_error"}}\n\n'),
        (502, RETRY_IMMEDIATELY, "<html>Bad gateway</html>"),
        None,
    ],
)
def test_transient_error_is_retried(response):
    with serve_model(respond_in_order(response, "ok")) as server:
        assert send_request(**get_model_settings(server)).reply.text == "ok"


@pytest.mark.parametrize(
    "response",
    [
        *(build_error_response(status) for status in (401, 402, 403, 404)),
        build_error_response(429, type="insufficient_quota", code=None),
        build_error_response(429, code="insufficient_quota"),
        build_error_response(429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        build_error_response(400, message="You have reached your specified API usage limits."),
        build_error_response(422, type="budget_exceeded"),
        build_error_response(429, {"retry-after": "3600"}),
    ],
)
def test_permanent_error_aborts_run(response):
    with serve_model(lambda _: response) as server:
        errors = send_requests([SIMPLE_REQUEST] * 2, **get_model_settings(server))
    assert list(map(type, errors)) == [RunAbortedError, RunAbortedError]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "response",
    [
        *(build_error_response(status) for status in (400, 413, 422)),
        build_error_response(500, {"x-should-retry": "false"}),
        (200, {}, "not JSON"),
        (200, {}, {"choices": []}),
        (200, {}, {"object": "response", "status": "failed"}),
        (200, {}, b"[" * 100_000),
        (200, {}, b" " * (17 * 2**20)),
    ],
    ids=itertools.count(),
)
def test_case_error_does_not_abort_run(response):
    with serve_model(respond_in_order(response, "ok")) as server:
        error, target_response = send_requests([SIMPLE_REQUEST, SIMPLE_REQUEST], **get_model_settings(server))
    assert isinstance(error, TargetError)
    assert target_response.reply.text == "ok"


def test_cache_hit_headers():
    hits = ["Helicone-Cache=HIT", "cf-aig-cache-status=HIT", "x-portkey-cache-status=SEMANTIC HIT", "Age=3"]
    hits += ["X-OpenRouter-Cache-Status=HIT", "X-Cache=Hit from cloudfront", "Cache-Status=Edge; hit"]
    hits += ["x-litellm-cache-key=abc"]
    misses = ["x-portkey-cache-status=SEMANTIC MISS", "Age=0", "Cache-Status=White; fwd=miss"]
    with serve_model(
        respond_in_order(*(build_openai_response("a", headers=dict([item.split("=", 1)])) for item in hits + misses))
    ) as server:
        target_responses = send_requests([SIMPLE_REQUEST] * len(hits + misses), **get_model_settings(server))
    assert [bool(target_response.cache_hit_reason) for target_response in target_responses] == [True] * len(hits) + [
        False
    ] * len(misses)


@pytest.mark.parametrize(
    ("ids", "texts", "is_cache_hit"), [("aba", "xyx", True), ("aaa", "xxx", False), ("aba", "xyz", False)]
)
def test_duplicate_response_is_cache_hit(ids, texts, is_cache_hit):
    with serve_model(
        respond_in_order(*(build_openai_response(text, id=item) for item, text in zip(ids, texts, strict=True)))
    ) as server:
        target_responses = send_requests([SIMPLE_REQUEST] * 3, **get_model_settings(server))
    assert [bool(target_response.cache_hit_reason) for target_response in target_responses] == [
        False,
        False,
        is_cache_hit,
    ]


def test_parse_retry_after():
    assert parse_retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert parse_retry_after({"retry-after-ms": "-1", "retry-after": "1.5"}) == 1.5
    assert 0 < parse_retry_after({"retry-after": formatdate(time.time() + 1000, usegmt=True)}) <= 1000
    assert [parse_retry_after({"retry-after": value}) for value in ("-3", "nan", "inf", "soon")] == [None] * 4


def test_rate_limit_delays_later_requests():
    started = time.monotonic()
    with serve_model(respond_in_order(build_error_response(429, {"retry-after-ms": "300"}), *"abc")) as server:
        send_requests([SIMPLE_REQUEST] * 4, {"retries": 0, "rate_limit": 600}, **get_model_settings(server))
    assert time.monotonic() - started >= 0.5


def test_max_calls_counts_retries():
    with serve_model(lambda _: build_error_response(500, RETRY_IMMEDIATELY)) as server:
        results = send_requests([SIMPLE_REQUEST] * 4, {"max_calls": 6}, concurrently=True, **get_model_settings(server))
    assert (len(server.requests), {type(item) for item in results}) == (6, {RunAbortedError})


def test_closed_port_aborts_run(closed_port):
    results = send_requests([SIMPLE_REQUEST] * 6, {"retries": 0}, id=closed_port)
    assert [isinstance(item, RunAbortedError) for item in results] == [False] * 4 + [True] * 2


def test_connect_error_is_always_retried(closed_port):
    assert "cap of 1 call" in send_request(id=closed_port, limits={"max_calls": 1}).cause


@pytest.mark.parametrize("method", ["POST", "GET", "PUT"])
@pytest.mark.parametrize(
    "response", [build_error_response(503, RETRY_IMMEDIATELY), build_error_response(429, RETRY_IMMEDIATELY), None]
)
def test_non_idempotent_target_is_not_retried(method, response):
    with serve_model(lambda _: response) as server:
        error = send_request(id=server.url + "?q={{prompt}}", method=method)
    assert (len(server.requests), "safe_to_repeat" in error.next_step) == (1, True)


def test_idempotent_target_is_retried():
    with serve_model(respond_in_order(build_error_response(503, RETRY_IMMEDIATELY), "ok")) as server:
        assert send_request(id=server.url, safe_to_repeat=True).reply.text == "ok"
