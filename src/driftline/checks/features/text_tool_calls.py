"""Parse tool calls that a model wrote as text: as JSON, in tags, or as `name(argument=1)`."""

import ast
import re
import warnings
from typing import Any

import msgspec

from driftline.core.models.messages import ToolCall

MAX_CHARACTERS = 20_000
_NAME_KEYS = ("name", "tool", "function", "tool_name", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input", "tool_input")
_TAGGED = re.compile(r"<(?:tool_call|function_call)>([^<]*)")
_OPENS_AS_CALL = re.compile(r"\[?\s*[A-Za-z_][\w.]{0,80}\((?:\s*\w{1,80}\s*=|\))")


def parse_text_tool_calls(text: str, json_value: Any) -> tuple[ToolCall, ...]:
    """Return the calls of which the stripped `text` consists. `json_value` is its JSON, or None."""
    if "_call>" in text:
        return _parse_json_calls([_decode_json(body) for body in _TAGGED.findall(text)])
    if json_value is not None:
        return _parse_json_calls(json_value)
    code = text.strip("`").removeprefix("python").strip() if text.startswith("`") else text
    return _parse_python_calls(code) if len(code) <= MAX_CHARACTERS and _OPENS_AS_CALL.match(code) else ()


def _decode_json(value: Any) -> Any:
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except msgspec.DecodeError, RecursionError:
        return value


def _parse_json_calls(value: Any) -> tuple[ToolCall, ...]:
    if isinstance(value, dict):
        value = value.get("tool_calls") or value.get("function_call") or value
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            return ()
        call = item["function"] if isinstance(item.get("function"), dict) else item
        name = next((call[key] for key in _NAME_KEYS if isinstance(call.get(key), str)), "")
        arguments = next((_decode_json(call[key]) for key in _ARGUMENT_KEYS if key in call), None)
        if not name or " " in name or len(call) > 4 or not isinstance(arguments, dict):
            return ()
        calls.append(ToolCall(name, arguments))
    return tuple(calls)


def _parse_python_calls(code: str) -> tuple[ToolCall, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(code).body
        values = [statement.value for statement in statements if isinstance(statement, ast.Expr)]
        nodes = [node for value in values for node in getattr(value, "elts", [value])]
        calls = [node for node in nodes if isinstance(node, ast.Call) and not node.args]
        if len(values) < len(statements) or len(calls) < len(nodes):
            return ()
        return tuple(
            ToolCall(
                ast.unparse(call.func),
                {str(keyword.arg): _evaluate_literal(keyword.value) for keyword in call.keywords},
            )
            for call in calls
        )
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return ()


def _evaluate_literal(node: ast.expr) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(node)))
    except ValueError, TypeError:
        return ast.unparse(node)
