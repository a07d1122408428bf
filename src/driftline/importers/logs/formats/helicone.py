"""Helicone's request exports."""

from driftline.core.text.json_values import JsonObject, as_dict, as_str, decode_embedded_json, get_first_value
from driftline.importers.logs.formats.base import NOT_A_MODEL_CALL, ParseResult, SkippedRow, parse_call
from driftline.importers.logs.formats.fields import (
    decode_mapping,
    decode_null_cells,
    filter_user_metadata,
    is_error_status,
)
from driftline.providers.dialects.observation import EMBEDDING, PROVIDER_ERROR

FORMAT = "Helicone"
_MARKER_KEYS = ("request_body", "response_status", "signed_body_url", "signed_body_content")
_NON_CHAT_PATHS = ("/images", "/moderations", "/audio")


def parse_row(row: JsonObject) -> ParseResult | None:
    if "request_created_at" not in row or not any(key in row for key in _MARKER_KEYS):
        return None
    row = decode_null_cells(row)
    path = as_str(get_first_value(row, "request_path", "target_url"))
    if is_error_status(row.get("response_status")):
        return [SkippedRow(FORMAT, PROVIDER_ERROR)]
    if "/embeddings" in path or "embedcontent" in path.lower():
        return [SkippedRow(FORMAT, EMBEDDING)]
    if any(segment in path for segment in _NON_CHAT_PATHS):
        return [SkippedRow(FORMAT, NOT_A_MODEL_CALL)]
    signed_body = decode_mapping(row.get("signed_body_content"))
    request = decode_embedded_json(signed_body.get("request") or row.get("request_body"))
    reply = decode_embedded_json(signed_body.get("response") or row.get("response_body"))
    if not reply:
        return [SkippedRow(FORMAT, "no response body (export JSONL with --include-body)")]
    if "choices" not in as_dict(reply) and "content" not in as_dict(reply):
        reply = as_dict(reply).get("streamed_data") or reply
    return [
        parse_call(
            FORMAT,
            request,
            reply,
            model=get_first_value(row, "response_model", "request_model"),
            time=row["request_created_at"],
            # The all-zero id means that there is no cache entry.
            cached=bool(as_str(row.get("cache_reference_id")).strip("0-")),
            usage=row,
            metadata=filter_user_metadata(row.get("request_properties"), "helicone-")
            | {"request_id": row.get("request_id")},
        )
    ]
