"""Parse token counts in any dialect, for live responses and logs alike."""

import math
from typing import Any

from driftline.core.models.usage import Usage
from driftline.core.text.json_values import JsonObject, get_first_value

USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata")
_INPUT_KEYS = ("prompt_tokens", "input_tokens", "inputTokens", "promptTokenCount", "prompt_token_count", "input")
_OUTPUT_KEYS = (
    *("completion_tokens", "output_tokens", "outputTokens"),
    *("candidatesTokenCount", "candidates_token_count", "output"),
)
_CACHED_KEYS = ("cached_tokens", "cache_read", "cachedContentTokenCount", "cached_content_token_count")
_MAX_DIGIT_COUNT = 11


def parse_usage(fields: Any) -> Usage:
    """Return the token counts in a provider's usage object. A missing or invalid count is None.

    `input_tokens` of the result includes the tokens that were read from or written to the prompt cache.
    """
    if not isinstance(fields, dict):
        return Usage()
    input_count, output_count = _parse_count(fields, *_INPUT_KEYS), _parse_count(fields, *_OUTPUT_KEYS)
    # OpenAI, LangChain and Gemini include cached tokens in the input count.
    details = get_first_value(fields, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    cached_count = _parse_count(details if isinstance(details, dict) else fields, *_CACHED_KEYS)
    if cached_count is None and input_count is not None:
        # Anthropic and Bedrock Converse exclude them. A gateway or tracer may copy their cache fields beside an
        # inclusive count, which is then named `prompt_tokens` or already adds up to the total.
        cached_count = _parse_count(fields, "cache_read_input_tokens", "cacheReadInputTokens")
        total_count = _parse_count(fields, "total_tokens", "totalTokens", "total")
        if "prompt_tokens" not in fields and total_count != input_count + (output_count or 0):
            written_count = _parse_count(fields, "cache_creation_input_tokens", "cacheWriteInputTokens")
            input_count += (cached_count or 0) + (written_count or 0)
    return Usage(input_count, output_count, cached_count)


def normalize_usage(fields: Any) -> JsonObject:
    """Return the known values in the usage object `fields`, under the keys of an imported row's `metadata.usage`."""
    if not isinstance(fields, dict):
        return {}
    usage = parse_usage(fields)
    values = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_input_tokens or None,
        "cost": parse_amount(fields.get("cost")),
    }
    return {name: value for name, value in values.items() if value is not None}


def parse_amount(value: Any) -> float | None:
    """Return `value`, a number or a CSV cell, if it is finite and not negative."""
    if value is None:
        return None
    try:
        amount = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    return None if isinstance(value, bool) or not 0 <= amount < math.inf else value if type(value) is int else amount


def _parse_count(fields: JsonObject, *keys: str) -> int | None:
    """Return the first value at `keys` if it is a token count. CSV and OTLP exports write counts as strings."""
    value = get_first_value(fields, *keys)
    if isinstance(value, str) and value.isdecimal() and len(value) <= _MAX_DIGIT_COUNT:
        return int(value)
    return value if type(value) is int and 0 <= value < 10**_MAX_DIGIT_COUNT else None
