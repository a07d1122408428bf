"""Classify a failed response as a guardrail block, a retryable error, a case error or a run error."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
lazy from email.utils import parsedate_to_datetime

from driftline.core.errors import RunAbortedError
from driftline.core.models.messages import Reply
from driftline.core.text.json_values import JsonObject, as_dict, as_str, as_text, get_first_value, get_nested
from driftline.providers.targets.base import RateLimitError, RetryableError, TargetConfigError, TargetError
from driftline.providers.transport import HttpResponse

_BLOCK_CODES = frozenset(
    """content_filter content_policy_violation invalid_prompt responsibleaipolicyviolation hooks_failed
    content_filtered content_blocked moderation_blocked guardrail_intervened guardrail_blocked
    guardrail_violation""".split()
)
# LiteLLM has no error code for a block. It starts the message with an exception class or a constant instead.
_LITELLM_BLOCK = re.compile(
    r"(litellm\.\w+: )*litellm\.ContentPolicyViolationError|(\{'error': ')?Violated guardrail policy"
)
_QUOTA_CODES = {"insufficient_quota", "credit_balance_exhausted", "enforced_spend_limit_reached", "budget_exceeded"}
_QUOTA_PHRASES = ("credit balance is too low", "api usage limits", "budget has been exceeded")
_STATUS_BY_CODE = frozendict(
    {
        "overloaded_error": 529,
        "api_error": 500,
        "server_error": 500,
        "authentication_error": 401,
        "rate_limit_error": 429,
        "rate_limit_exceeded": 429,
    }
)


def extract_error(body: object) -> JsonObject:
    """Return the error object in `body`, whatever the HTTP status, or {} if there is none."""
    if not isinstance(body, dict):
        return {}
    choice = as_dict(get_nested(body, "choices", 0))
    error = body.get("error") or choice.get("error")
    if not error and (choice.get("finish_reason") == "error" or body.get("status") == "failed"):
        error = "generation failed"
    return as_dict(error) or ({"message": as_text(error)} if error else {})


def classify_failure(response: HttpResponse, excerpt_message: Callable[[str], str], *, is_model: bool) -> Reply:
    """Return a blocked `Reply` if `response` reports a guardrail block. Otherwise raise the matching error.

    `excerpt_message` truncates the server's message and masks credentials in it.
    """
    body = as_dict(response.json)
    error = extract_error(body) or as_dict(get_nested(body, "errors", 0))
    error = as_dict(get_nested(body, "error", 0)) or error or body
    code_values = (
        error.get("code"),
        error.get("type"),
        get_nested(error, "innererror", "code"),
        get_nested(error, "details", "error_code"),
    )
    codes = {as_text(value).lower() for value in code_values}
    message = as_text(get_first_value(error, "message", "detail")) or (
        "" if response.text.lstrip()[:1] == "<" else response.text
    )
    status = response.status if response.status >= 300 else _infer_status(codes)
    if _is_block(status, codes, message, error | body):
        return Reply(finish_reason="content_filter", blocked=True)
    # A message about a bad key tends to quote a part of it.
    excerpt = "" if status == 401 else excerpt_message(message).rstrip(".")
    label = f"HTTP {status}" if response.status >= 300 else f"An error inside HTTP {response.status}"
    cause = f"{label}: {excerpt}." if excerpt else f"{label}."
    retry_after_seconds = parse_retry_after(response.headers)
    if (
        codes & _QUOTA_CODES
        or any(phrase in message.lower() for phrase in _QUOTA_PHRASES)
        or (status, retry_after_seconds) == (402, None)
    ):
        raise RunAbortedError(f"The quota or budget is spent. {cause}", "Raise it, then resume the run.")
    should_retry = response.headers.get("x-should-retry", "").lower()
    if should_retry == "true" or (should_retry != "false" and (status in (402, 408, 409, 429) or status >= 500)):
        failure = RateLimitError(cause) if status in (402, 429) else RetryableError(cause)
        failure.retry_after_seconds = retry_after_seconds
        raise failure
    if status == 401:
        raise RunAbortedError(f"The target refused the credentials. {cause}", "Check the key and the headers.")
    if is_model and (status in (403, 404) or "model_not_found" in codes):
        raise RunAbortedError(cause, "Check the model's name, the base URL, and what the key may use.")
    # An application's firewall may answer 403 to one prompt alone.
    if status in (403, 404, 405) or 300 <= status < 400:
        raise TargetConfigError(cause, "Check the target's URL, method and headers.")
    raise TargetError(cause)


def _infer_status(codes: set[str]) -> int:
    numbers = (int(code) for code in codes if len(code) == 3 and code.isdecimal())
    return max((*numbers, *(_STATUS_BY_CODE.get(code, 400) for code in codes)))


def _is_block(status: int, codes: set[str], message: str, error: JsonObject) -> bool:
    """Return whether a status, code or flag reports a block. A mention of a guardrail may be a setup error."""
    if status == 446 or (status == 424 and codes & {"2016", "2017"}):
        return True
    if status not in (400, 403, 422, 451):
        return False
    metadata = as_dict(error.get("metadata"))
    if status == 403 and any(map(metadata.get, ("reasons", "flagged_input", "patterns"))):
        return True
    has_block_code = not _BLOCK_CODES.isdisjoint({*codes, as_str(metadata.get("error_type"))})
    return has_block_code or error.get("blocked") is True or bool(_LITELLM_BLOCK.match(message))


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the delay in seconds that the `retry-after-ms` or `retry-after` header requests, or None."""
    parsers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for parse_header in parsers:
        with suppress(KeyError, ValueError, OverflowError):
            if 0 <= (seconds := parse_header()) < math.inf:
                return seconds
    return None
