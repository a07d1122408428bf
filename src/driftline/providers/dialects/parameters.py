"""Parse a request's tools and parameters into the names of OpenAI's Chat Completions API."""

from typing import Any

from driftline.core.models.messages import Tool
from driftline.core.text.json_values import (
    JsonObject,
    as_dict,
    as_list,
    as_str,
    decode_embedded_json,
    get_first_value,
    get_nested,
)

_NUMERIC_PARAMETERS = frozendict(
    {
        **{name: name for name in ("temperature", "seed", "top_p", "top_k", "frequency_penalty", "presence_penalty")},
        "topP": "top_p",
        "p": "top_p",
        "topK": "top_k",
        "k": "top_k",
        "frequencyPenalty": "frequency_penalty",
        "presencePenalty": "presence_penalty",
        **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"), "max_tokens"),
        **dict.fromkeys(("maxTokens", "maxOutputTokens", "maxTokenCount"), "max_tokens"),
        **dict.fromkeys(("max_gen_len", "max_tokens_to_sample"), "max_tokens"),
    }
)
_GROUPS = ("generationConfig", "generation_config", "config", "inferenceConfig", "textGenerationConfig")
_GROUPS_WITH_TOOLS = (*_GROUPS, "toolConfig", "tool_config")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema", "schema")
_TOOL_CHOICE_MODES = frozendict({"auto": "auto", "none": "none", "any": "required", "required": "required"})
_BARE_KEYS = {"model", "messages", "input", "contents", "system", "instructions"}


def flatten_settings(body: JsonObject) -> JsonObject:
    """Return `body` with its nested settings groups merged into the top level."""
    for group in _GROUPS_WITH_TOOLS:
        if isinstance(group_settings := body.get(group), dict):
            body = group_settings | body
    return body


def parse_tools(value: Any) -> list[Tool]:
    """Return the functions in the tool list `value`. Built-in provider tools have no schema, so they are omitted."""
    tools = []
    for entry in (as_dict(decode_embedded_json(item)) for item in as_list(decode_embedded_json(value))):
        if declarations := get_first_value(entry, "functionDeclarations", "function_declarations"):
            tools += parse_tools(declarations)
            continue
        tool = as_dict(get_first_value(entry, "function", "toolSpec", "custom")) or entry
        schema = as_dict(decode_embedded_json(get_first_value(tool, *_SCHEMA_KEYS)))
        is_function = schema or entry.get("type") in (None, "function", "custom")
        if is_function and (name := as_str(tool.get("name"))):
            schema = as_dict(decode_embedded_json(schema.get("json") or schema.get("jsonSchema"))) or schema
            annotations = as_dict(tool.get("annotations") or entry.get("annotations"))
            tools.append(Tool(name, as_str(tool.get("description")), schema, annotations))
    return tools


def parse_parameters(body: JsonObject) -> JsonObject:
    """Return the settings of a flattened `body` that affect the reply. Keys, headers and the rest are dropped."""
    if body.keys() <= _BARE_KEYS:
        return {}
    parameters: JsonObject = {
        _NUMERIC_PARAMETERS[key]: number
        for key, value in body.items()
        if key in _NUMERIC_PARAMETERS and (number := _parse_number(value)) is not None
    }
    stop = decode_embedded_json(get_first_value(body, "stop", "stop_sequences", "stopSequences"))
    effort = body.get("reasoning_effort") or get_nested(decode_embedded_json(body.get("reasoning")), "effort")
    other_parameters = {
        "stop": [stop]
        if isinstance(stop, str)
        else [sequence for sequence in as_list(stop) if isinstance(sequence, str)],
        "response_format": _parse_response_format(body),
        "tool_choice": _parse_tool_choice(body),
        "reasoning_effort": as_str(decode_embedded_json(effort or get_nested(body, "output_config", "effort"))),
        "verbosity": as_str(body.get("verbosity") or get_nested(decode_embedded_json(body.get("text")), "verbosity")),
    }
    if body.get("parallel_tool_calls") is False or get_nested(body, "tool_choice", "disable_parallel_tool_use"):
        parameters["parallel_tool_calls"] = False
    return parameters | {name: value for name, value in other_parameters.items() if value}


def _parse_number(value: Any) -> float | None:
    if isinstance(value, str) and len(value) < 20 and value.removeprefix("-").replace(".", "", 1).isdecimal():
        return float(value) if "." in value else int(value)
    return value if type(value) in (int, float) and abs(value) < 2**63 else None


def _parse_response_format(body: JsonObject) -> JsonObject | None:
    output_format = as_dict(
        decode_embedded_json(get_first_value(body, "response_format", "output_format"))
        or get_nested(decode_embedded_json(body.get("text")), "format")
        or get_nested(body, "output_config", "format")
    )
    if output_format.get("type") == "json_object" or isinstance(output_format.get("json_schema"), dict):
        return output_format
    schema = output_format.get("schema") or get_first_value(
        body, "responseJsonSchema", "response_json_schema", "responseSchema", "response_schema"
    )
    if isinstance(schema, dict):
        schema_fields = {"name": "response"} | {
            key: output_format[key] for key in ("name", "strict") if output_format.get(key) is not None
        }
        return {"type": "json_schema", "json_schema": schema_fields | {"schema": schema}}
    is_json = get_first_value(body, "responseMimeType", "response_mime_type") == "application/json"
    return {"type": "json_object"} if is_json else None


def _parse_tool_choice(body: JsonObject) -> JsonObject | str | None:
    """Return the tool choice of `body`. "auto" gives None: it is the default, and only some logs record it."""
    choice = decode_embedded_json(get_first_value(body, "tool_choice", "toolChoice", "function_call"))
    if gemini_config := as_dict(get_first_value(body, "functionCallingConfig", "function_calling_config")):
        allowed_names = as_list(get_first_value(gemini_config, "allowedFunctionNames", "allowed_function_names"))
        choice = as_str(gemini_config.get("mode")).lower()
        choice = {"name": allowed_names[0]} if choice == "any" and len(allowed_names) == 1 else choice
    if isinstance(choice, dict):
        if name := as_str((as_dict(get_first_value(choice, "function", "tool")) or choice).get("name")):
            return {"type": "function", "function": {"name": name}}
        choice = choice.get("type") or next(iter(choice), "")
    mode = _TOOL_CHOICE_MODES.get(as_str(choice))
    return None if mode == "auto" else mode
