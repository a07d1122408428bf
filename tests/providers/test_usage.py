"""Token counts in each provider's format, from live targets and from logs."""

import pytest

from driftline.core.models.usage import Usage
from driftline.providers.dialects import build_observation
from driftline.providers.dialects.usage import parse_usage

from support.mock_llm import build_anthropic_response, serve_model
from support.targets import send_request

ANTHROPIC_CACHE = {"cache_read_input_tokens": 800, "cache_creation_input_tokens": 100}
# The same call in each format: 910 input tokens, of which 800 were read from the cache, and 5 output tokens.
USAGE_BY_FORMAT = {
    "chat": {"prompt_tokens": 910, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 800}},
    "responses": {"input_tokens": 910, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 800}},
    "anthropic": {"input_tokens": 10, "output_tokens": 5, **ANTHROPIC_CACHE},
    "gemini": {"promptTokenCount": 910, "candidatesTokenCount": 5, "cachedContentTokenCount": 800},
    "gemini-sdk": {"prompt_token_count": 910, "candidates_token_count": 5, "cached_content_token_count": 800},
    "converse": {
        "inputTokens": 10,
        "outputTokens": 5,
        "totalTokens": 915,
        "cacheReadInputTokens": 800,
        "cacheWriteInputTokens": 100,
    },
    "langchain": {"input_tokens": 910, "output_tokens": 5, "input_token_details": {"cache_read": 800}},
    "gateway": {"prompt_tokens": 910, "completion_tokens": 5, **ANTHROPIC_CACHE},
    "inclusive-tracer": {"input_tokens": 910, "output_tokens": 5, "total_tokens": 915, **ANTHROPIC_CACHE},
    "exclusive-tracer": {"input": "10", "output": "5", "total": "915", **ANTHROPIC_CACHE},
}


@pytest.mark.parametrize("format_name", USAGE_BY_FORMAT)
def test_target_and_log_agree(format_name):
    usage_key = "usageMetadata" if format_name == "gemini" else "usage"
    body = build_anthropic_response("ok", **{"usage": None, usage_key: USAGE_BY_FORMAT[format_name]})[2]
    with serve_model(lambda _: (200, {}, body)) as server:
        assert send_request(id=server.url).usage == Usage(910, 5, 800)
    logged_usage = build_observation("hi", body).metadata["usage"]
    assert logged_usage == {"input_tokens": 910, "output_tokens": 5, "cached_tokens": 800}


@pytest.mark.parametrize("count", [None, True, -1, "-1", 1.5, "many", [1], 10**11, "9" * 5000], ids=range(9))
def test_invalid_count_is_unknown(count):
    assert parse_usage({"input_tokens": count, "output_tokens": 0}) == Usage(output_tokens=0)


@pytest.mark.parametrize("fields", [None, "12", [], {}, ANTHROPIC_CACHE])
def test_missing_usage_is_unknown(fields):
    assert parse_usage(fields) == Usage()
