"""Infer tool definitions from recorded calls, for a log that has none."""

from collections.abc import Iterable, Sequence
from typing import Any

from driftline.checks.tasks.calls import list_calls
from driftline.checks.tasks.catalog import ToolCatalog
from driftline.core.models.messages import Tool
from driftline.core.models.suite import Case
from driftline.core.text.json_values import JsonObject, as_dict

_JSON_TYPES = frozendict({str: "string", bool: "boolean", int: "number", float: "number"})
_MAX_SCHEMA_DEPTH = 5


def infer_tools(cases: Iterable[Case], catalog: ToolCatalog) -> tuple[Tool, ...]:
    """Return a definition of each tool that `cases` call: the one in `catalog`, or else one from its arguments."""
    arguments: dict[str, list[JsonObject]] = {}
    for executed in (*list_calls(baseline) for case in cases for baseline in case.baselines):
        arguments.setdefault(executed.call.name, []).append(as_dict(executed.call.arguments))
    return tuple(
        catalog.definitions.get(name) or Tool(name, parameters=_infer_schema(values, 0))
        for name, values in sorted(arguments.items())
    )


def _infer_schema(values: Sequence[Any], depth: int) -> JsonObject:
    """Return a JSON Schema for `values`. It has types and keys only, because values would reveal the expected calls."""
    values = [value for value in values if value is not None]
    if not values or depth > _MAX_SCHEMA_DEPTH:
        return {}
    if all(isinstance(value, dict) for value in values):
        keys = sorted({*value for value in values})
        return {
            "type": "object",
            "properties": {key: _infer_schema([value.get(key) for value in values], depth + 1) for key in keys},
            "required": [key for key in keys if all(value.get(key) is not None for value in values)],
        }
    if all(isinstance(value, list) for value in values):
        return {"type": "array", "items": _infer_schema([*value for value in values], depth + 1)}
    type_name, *other_names = {_JSON_TYPES.get(type(value)) for value in values}
    return {"type": type_name} if type_name and not other_names else {}
