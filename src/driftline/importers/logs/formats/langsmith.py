"""LangSmith runs: SDK dumps, and ingestion captures that split a run into a post and a patch."""

from typing import Any

from driftline.core.text.json_values import JsonObject, as_dict, as_list, get_nested
from driftline.importers.logs.formats.base import ParseResult
from driftline.importers.logs.formats.fields import (
    decode_id,
    decode_mapping,
    decode_null,
    decode_reply_field,
    decode_structure,
    filter_user_metadata,
)
from driftline.importers.logs.formats.tool_spans import ToolSpan
from driftline.importers.logs.formats.traces import Span, create_fragment, list_document_texts
from driftline.providers.dialects.observation import PROVIDER_ERROR

FORMAT = "LangSmith"
_OPERATIONS = ("post", "patch")


def parse_row(row: JsonObject) -> ParseResult | None:
    if "run_type" in row or ("id" in row and (row.get("operation") in _OPERATIONS or "dotted_order" in row)):
        return _parse_run_tree(row) if "id" in row or "inputs" in row else None
    if "post" not in row and "patch" not in row:
        return None
    runs = [run for operation in _OPERATIONS for run in as_list(row.get(operation)) if get_nested(run, "id")]
    return [*_parse_run_tree(run) for run in runs] or None


def _parse_run_tree(root: JsonObject) -> ParseResult:
    trace_id = decode_id(root.get("trace_id")) or decode_id(root.get("id"))
    items: ParseResult = []
    pending = [(root, "")]
    while pending:
        run, parent_id = pending.pop()
        span = _build_span(run, parent_id)
        items.append(create_fragment(FORMAT, trace_id, span, is_partial=True))
        pending += ((as_dict(child), span.id) for child in reversed(as_list(decode_structure(run.get("child_runs")))))
    return items


def _build_span(run: JsonObject, parent_id: str) -> Span:
    span = Span(decode_id(run.get("id")), decode_id(run.get("parent_run_id")) or parent_id)
    if run_type := decode_null(run.get("run_type")):
        span.kind = "model" if run_type == "llm" else "other"
    extra = decode_mapping(run.get("extra"))
    span.fields = as_dict(extra.get("metadata")) | {"tags": decode_structure(run.get("tags"))}
    if example_id := decode_id(run.get("reference_example_id")):
        span.fields.setdefault("example_id", example_id)
    # A patch does not name its run's type.
    if run_type == "tool" or not run_type:
        span.tool = ToolSpan(
            *(run.get("name"), decode_structure(run.get("inputs")), decode_structure(run.get("outputs"))),
            call_id=extra.get("tool_call_id"),
            time=run.get("start_time"),
            error=decode_null(run.get("error")),
        )
    if run_type == "retriever" or (not run_type and "documents" in decode_mapping(run.get("outputs"))):
        span.documents = list_document_texts(run.get("outputs"))
    if span.kind == "other":
        return span
    span.end_time = run.get("end_time")
    span.skip_reason = PROVIDER_ERROR if decode_null(run.get("error")) else ""
    span.request, span.reply = (
        decode_structure(run.get("inputs")),
        _decode_outputs(decode_structure(run.get("outputs"))),
    )
    served_model = get_nested(span.reply, "llm_output", "model_name") or get_nested(span.reply, "model")
    span.details = {
        "model": served_model or get_nested(extra, "metadata", "ls_model_name"),
        "time": run.get("start_time"),
        "settings": as_dict(extra.get("invocation_params")),
        "usage": get_nested(span.reply, "llm_output", "token_usage"),
        "metadata": filter_user_metadata(extra.get("metadata"), "langsmith_", "langchain_")
        | {"trace_id": decode_id(run.get("trace_id"))},
    }
    return span


def _decode_outputs(outputs: Any) -> Any:
    """Decode a traced function's return value, which `outputs` stores under one key unless it is a mapping."""
    if isinstance(outputs, dict) and outputs.keys() - {"usage_metadata"} in ({"output"}, {"outputs"}):
        outputs = outputs.get("output", outputs.get("outputs"))
    return decode_reply_field(outputs)
