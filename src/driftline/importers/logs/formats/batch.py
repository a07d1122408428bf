"""OpenAI and Anthropic batches: requests in one file, results in another, joined by `custom_id`."""

from typing import Any

import msgspec

from driftline.core.text.json_values import JsonObject, as_str
from driftline.importers.logs.formats.base import Fragment, ParsedCall, ParseResult, SkippedRow, parse_call
from driftline.importers.logs.formats.fields import decode_id, decode_mapping, decode_null, is_error_status
from driftline.providers.dialects.observation import EMBEDDING, PROVIDER_ERROR, UNFINISHED

OPENAI, ANTHROPIC = FORMATS = ("OpenAI batch", "Anthropic batch")


class _BatchRecord(msgspec.Struct, array_like=True):
    custom_id: str
    is_request: bool
    body: Any
    skip_reason: str = ""


def parse_row(row: JsonObject) -> ParseResult | None:
    if "custom_id" not in row:
        return None
    key = decode_id(row["custom_id"])
    if "params" in row:
        label, record = ANTHROPIC, _BatchRecord(key, True, decode_mapping(row["params"]))
    elif "type" in (result := decode_mapping(row.get("result"))):
        skip_reason = (
            "" if result["type"] == "succeeded" else PROVIDER_ERROR if result["type"] == "errored" else UNFINISHED
        )
        label, record = ANTHROPIC, _BatchRecord(key, False, result.get("message"), skip_reason)
    elif "body" in row:
        is_embedding = "embeddings" in as_str(row.get("url"))
        label, record = OPENAI, _BatchRecord(key, True, decode_mapping(row["body"]), EMBEDDING if is_embedding else "")
    elif "request" not in row and ("body" in (response := decode_mapping(row.get("response"))) or "error" in row):
        has_failed = decode_null(row.get("error")) or is_error_status(response.get("status_code"))
        body = decode_mapping(response.get("body"))
        skip_reason = PROVIDER_ERROR if has_failed else EMBEDDING if body.get("object") == "list" else ""
        label, record = OPENAI, _BatchRecord(key, False, None if skip_reason else body, skip_reason)
    else:
        return None
    return [Fragment(label, key, msgspec.to_builtins(record))]


def join_records(label: str, payloads: list[Any]) -> list[ParsedCall | SkippedRow]:
    """Pair the request and result `payloads` that share one `custom_id`."""
    records = [msgspec.convert(payload, _BatchRecord) for payload in payloads]
    requests = [record for record in records if record.is_request]
    results = [record for record in records if not record.is_request]
    if not (requests and results):
        reason = (
            "no result (give the batch's output file too)"
            if requests
            else "no request (give the batch's input file too)"
        )
        return [SkippedRow(label, record.skip_reason or reason) for record in records]
    # An input file does not name its batch, and file order is arbitrary. A surplus result is from another batch.
    distinct_result_count = len({msgspec.json.encode(result) for result in results})
    if distinct_result_count <= len(requests) and all(request == requests[0] for request in requests):
        return [_parse_pair(label, requests[0], result) for result in results]
    return [SkippedRow(label, "custom_id used by several batches (import each batch separately)")] * len(results)


def _parse_pair(label: str, request: _BatchRecord, result: _BatchRecord) -> ParsedCall | SkippedRow:
    if skip_reason := request.skip_reason or result.skip_reason:
        return SkippedRow(label, skip_reason)
    return parse_call(label, request.body, result.body, metadata={"custom_id": request.custom_id})
