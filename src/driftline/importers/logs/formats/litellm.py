"""LiteLLM's standard logging payloads and spend logs."""

from driftline.core.text.json_values import JsonObject, as_str, get_first_value, get_nested
from driftline.importers.logs.formats.base import NOT_A_MODEL_CALL, ParsedCall, ParseResult, SkippedRow, parse_call
from driftline.importers.logs.formats.fields import (
    decode_mapping,
    decode_null_cells,
    decode_reply_field,
    decode_request_field,
    decode_structure,
    is_true,
)
from driftline.importers.logs.row_fields import get_latency_field
from driftline.providers.dialects.observation import EMBEDDING, PROVIDER_ERROR

FORMAT = "LiteLLM"
_SYNC_CALL_TYPES = ("completion", "text_completion", "responses", "anthropic_messages", "generate_content")
_CALL_TYPES = {prefix + name for name in _SYNC_CALL_TYPES for prefix in ("", "a")}


def parse_row(row: JsonObject) -> ParseResult | None:
    if "call_type" not in row or "startTime" not in row:
        return None
    row = decode_null_cells(row)
    call_type = as_str(row["call_type"])
    if row.get("status") not in (None, "success") or row.get("error_str"):
        return [SkippedRow(FORMAT, PROVIDER_ERROR)]
    if call_type not in _CALL_TYPES:
        return [SkippedRow(FORMAT, EMBEDDING if "embedding" in call_type else NOT_A_MODEL_CALL)]
    proxy_request = decode_mapping(row.get("proxy_server_request"))
    # The proxy's metadata holds key hashes and addresses.
    proxy_request = (decode_mapping(proxy_request.get("body")) or proxy_request) | {"metadata": None}
    reply = decode_reply_field(row.get("response"))
    result = parse_call(
        FORMAT,
        decode_request_field(row.get("messages")) or proxy_request,
        reply,
        model=get_nested(reply, "model") or row.get("model"),
        time=row["startTime"],
        settings=proxy_request | decode_mapping(row.get("model_parameters")),
        cached=is_true(row.get("cache_hit")),
        usage=row,
        metadata={
            "request_id": get_first_value(row, "id", "request_id"),
            "model_group": row.get("model_group"),
            "tags": decode_structure(row.get("request_tags")),
        }
        | get_latency_field(row["startTime"], row.get("endTime")),
    )
    if (
        isinstance(result, ParsedCall)
        and "litellm_truncated" in result.observation.prompt + result.observation.response
    ):
        return [SkippedRow(FORMAT, "text cut short by the exporter")]
    return [result]
