"""Build the tasks of an agent, as replies and as log rows."""

import json

from driftline.core.models.messages import Message, Reply, Step, ToolCall


def build_task(*calls, text="Done."):
    """Each of `calls` is `(name, arguments)`, `(name, arguments, result)`, or the text of a later user turn."""
    steps = []
    for index, call in enumerate(calls):
        if isinstance(call, str):
            steps.append(Step(Reply("Shall I go ahead?"), (Message("user", call),)))
        else:
            name, arguments, result = (*call, "ok")[:3]
            reply = Reply(tool_calls=(ToolCall(name, arguments, f"call_{index}"),))
            steps.append(Step(reply, (Message("tool", result, tool_call_id=f"call_{index}"),)))
    return Reply(text, steps=tuple(steps))


def build_call_rows(prompt, calls, text, tool_names=()):
    """Return one Chat Completions row for each model call of a task. `calls` are `(name, arguments, result)`."""
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in tool_names]
    messages, rows = [{"role": "user", "content": prompt}], []

    def add_row(message):
        request = {"model": "agent", "messages": list(messages)} | ({"tools": tools} if tools else {})
        rows.append({"request": request, "response": {"choices": [{"message": message}]}})
        messages.append(message)

    for index, (name, arguments, result) in enumerate(calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        tool_call = {"id": f"call_{index}", "type": "function", "function": function}
        add_row({"role": "assistant", "content": None, "tool_calls": [tool_call]})
        messages.append({"role": "tool", "tool_call_id": f"call_{index}", "content": json.dumps(result)})
    add_row({"role": "assistant", "content": text})
    return rows
