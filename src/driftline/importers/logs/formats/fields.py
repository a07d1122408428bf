"""Decode envelope fields, which may be JSON values, JSON strings or CSV cells."""

import ast
import json
import warnings
from typing import Any

from driftline.core.text.json_values import JsonObject, as_dict, as_str, as_text, decode_embedded_json
from driftline.providers.dialects.replies import parse_provider_reply
from driftline.providers.dialects.requests import has_conversation

_NULLS = ("", "None", "null")
_MAX_LABEL_LENGTH = 200
_REQUEST_SETTINGS = ("model", "system", "instructions", "tools", "functions", "metadata")
_LANGCHAIN_KEYS = ("ls_", "langgraph_", "checkpoint_")


def decode_null_cells(row: JsonObject) -> JsonObject:
    """Replace empty and null cells with None if `row` is a CSV row. Return any other `row` unchanged."""
    if all(isinstance(value, str) for value in row.values()):
        return {key: None if value in _NULLS else value for key, value in row.items()}
    return row


def decode_null(value: Any) -> Any:
    """Return None if `value` is a null written as a string, and otherwise `value`."""
    return None if value in _NULLS else value


def decode_structure(value: Any) -> Any:
    """Decode an object or array from JSON, or from the `repr` that pandas writes. Return other values unchanged."""
    value = decode_embedded_json(decode_null(value))
    if not (isinstance(value, str) and value.startswith(("{'", "[{'", "[[{'", "['"))):
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(value)))
    except ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
        return value


def decode_mapping(value: Any) -> JsonObject:
    return as_dict(decode_structure(value))


def decode_request_field(value: Any) -> Any:
    """Decode `value` if it is a request body. Return the user's own text unchanged."""
    decoded = decode_structure(value)
    is_plain_json = isinstance(value, str) and isinstance(decoded, dict) and not has_conversation(decoded)
    return value if isinstance(decoded, str) or is_plain_json else decoded


def decode_reply_field(value: Any) -> Any:
    """Decode `value` if it is a response body. Return any other reply as text, with its JSON formatting unchanged."""
    if value is None or value in ({}, []):
        return None
    decoded = decode_structure(value)
    body = as_dict(decoded)
    is_error = isinstance(body.get("error"), dict) and body.keys() <= {"error", "type", "request_id"}
    return decoded if is_error or parse_provider_reply(decoded) is not None else as_text(value)


def decode_id(value: Any) -> str:
    return str(value) if isinstance(value, int) else as_str(decode_null(value))


def is_true(value: Any) -> bool:
    return value in (True, "True", "true", "1")


def is_error_status(status: Any) -> bool:
    """Return whether the logged HTTP `status` is present and outside 200-299."""
    return decode_null(status) is not None and not (str(status).startswith("2") and str(status)[:3].isdecimal())


def get_other_fields(row: JsonObject, *parsed_keys: str | None) -> JsonObject:
    """Return the `metadata` of an application's own `row`, and its short scalars other than `parsed_keys`."""
    scalars = {
        key: value
        for key, value in row.items()
        if (len(value) <= _MAX_LABEL_LENGTH and value[:1] not in "{[" if isinstance(value, str) else type(value) is int)
        and key not in parsed_keys
        and key not in _REQUEST_SETTINGS
    }
    return scalars | decode_mapping(row["metadata"]) if "metadata" in row else scalars


def filter_user_metadata(value: Any, *library_prefixes: str) -> JsonObject:
    """Return the scalars in the metadata `value`, except keys that start with `library_prefixes` or LangChain's."""
    return {
        key: item
        for key, item in decode_mapping(value).items()
        if isinstance(item, str | int | float) and not key.lower().startswith(library_prefixes + _LANGCHAIN_KEYS)
    }
