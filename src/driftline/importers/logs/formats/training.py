"""Training data: fine-tuning conversations, preference rows, ShareGPT, Alpaca and Dolly."""

from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from driftline.core.text.json_values import JsonObject, as_list, as_str, as_text, get_first_value, get_nested
from driftline.importers.logs.formats.base import ParsedCall, ParseResult, SkippedRow, parse_call
from driftline.importers.logs.formats.fields import decode_mapping, decode_structure, get_other_fields
from driftline.providers.dialects.messages import get_role, unwrap_message
from driftline.providers.dialects.observation import NO_REPLY
from driftline.providers.dialects.requests import parse_messages

FINE_TUNING = "OpenAI fine-tuning"
_FORMATS_BY_KEY = {
    "messages": FINE_TUNING,
    "conversations": "ShareGPT",
    "conversation": "ShareGPT",
    "contents": "Gemini tuning",
}


def parse_row(row: JsonObject) -> ParseResult | None:
    if "preferred_output" in row:
        return [parse_call(FINE_TUNING, decode_mapping(row.get("input")), decode_structure(row["preferred_output"]))]
    if isinstance(row.get("instruction"), str) and ("output" in row or "response" in row):
        return [_parse_instruction(row)]
    for key, label in _FORMATS_BY_KEY.items():
        if key in row:
            turns = [unwrap_message(turn) for turn in as_list(decode_structure(row[key]))]
            if any(map(get_role, turns)):
                return [_parse_conversation(label, row, turns)]
    return None


def _parse_conversation(label: str, row: JsonObject, turns: list[JsonObject]) -> ParsedCall | SkippedRow:
    """Use the last assistant turn as the reply, ignoring turns with a `weight` of 0, which are negative examples."""
    reply_indexes = (
        index
        for index in reversed(range(len(turns)))
        if get_role(turns[index]) == "assistant" and turns[index].get("weight") != 0
    )
    if (index := next(reply_indexes, None)) is None:
        return SkippedRow(label, NO_REPLY)
    call = parse_call(label, turns[:index], turns[index], settings=row, metadata=get_other_fields(row))
    if isinstance(call, SkippedRow) or index == len(turns) - 1:
        return call
    next_messages = parse_messages(list(takewhile(lambda turn: get_role(turn) != "assistant", turns[index + 1 :])))
    # A row that names a model and does not end with a reply may be a request, whose history has the earlier replies.
    may_be_request = label == FINE_TUNING and "model" in row and get_role(turns[-1]) != "assistant"
    return ParsedCall(label, replace(call.observation, next_messages=next_messages), (), may_be_request)


def _parse_instruction(row: JsonObject) -> ParsedCall | SkippedRow:
    label = "Alpaca" if "output" in row else "Dolly"
    prompt = "\n\n".join(filter(str.strip, [row["instruction"], as_text(get_first_value(row, "input", "context"))]))
    turns: list[Any] = [
        {"role": role, "content": get_nested(pair, index)}
        for pair in as_list(decode_structure(row.get("history")))
        for index, role in enumerate(("user", "assistant"))
    ]
    if not prompt:
        turns.clear()
    request = {"system": as_str(row.get("system")), "messages": [*turns, {"role": "user", "content": prompt}]}
    reply = row["output" if "output" in row else "response"]
    return parse_call(
        label, request, None if reply is None else as_text(reply), metadata={"category": row.get("category")}
    )
