"""Requests, replies and their content-derived ids."""

from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec

from driftline.core.models.base import Record
from driftline.core.models.usage import Usage
from driftline.core.text.hashing import compute_digest
lazy from driftline.core.text.passages import list_passages

# The parameters that are part of a case id. Sampling parameters are not: they do not change what is requested.
_DEFINING_PARAMETERS = ("response_format", "tool_choice")
_get_call_identity = attrgetter("name", "arguments")
_TRUNCATION_REASONS = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}

Severity = Literal["critical", "high", "medium", "low"]


class ToolCall(Record, frozen=True):
    """A tool call in a reply. `arguments` is decoded JSON, or the raw text if it is not valid JSON."""

    name: str
    arguments: Any
    id: str = ""


class Tool(Record, frozen=True):
    """A function that a request offers. `parameters` is its JSON Schema."""

    name: Annotated[str, msgspec.Meta(description="The function's name.")]
    description: Annotated[str, msgspec.Meta(description="What it does.")] = ""
    parameters: Annotated[dict[str, Any], msgspec.Meta(description="The JSON Schema of its arguments.")] = {}
    annotations: Annotated[dict[str, Any], msgspec.Meta(description="Its MCP hints, such as `readOnlyHint`.")] = {}


class Attachment(Record, frozen=True):
    """An image, audio clip or file in a message. Inline bytes cannot be redacted, so only their `digest` is kept."""

    kind: str
    url: str = ""
    digest: str = ""


class Message(Record, frozen=True):
    """One turn. `is_error` is True for a tool result that the log marks as failed."""

    role: Literal["user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    name: str = ""
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False


class Request(Record, frozen=True):
    """A model request. `prompt` is the last user text; `history` precedes it, and `steps` are later tool turns."""

    prompt: str
    system: str = ""
    history: tuple[Message, ...] = ()
    steps: tuple[Message, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    tools: tuple[Tool, ...] = ()
    parameters: dict[str, Any] = {}

    def compute_id(self) -> str:
        """Return the case id: a hash of the request without call ids, tool annotations and sampling parameters."""
        defining_values = list(map(self.parameters.get, _DEFINING_PARAMETERS))
        turns = list(map(_get_exact_identity, self.history)), list(map(_get_exact_identity, self.steps))
        tools = [
            Tool(tool.name, tool.description, tool.parameters) if tool.annotations else tool for tool in self.tools
        ]
        return compute_digest((self.prompt, self.system, turns, self.attachments, tools, defining_values))

    @property
    def defining_parameters(self) -> dict[str, Any]:
        """The parameters that are part of `compute_id()`."""
        return {name: self.parameters[name] for name in _DEFINING_PARAMETERS if name in self.parameters}

    def compute_conversation_id(self) -> str:
        """Return a hash that ignores whitespace and what is usually under test: system text, tools and parameters."""
        turns = list(map(_get_normalized_identity, self.history)), list(map(_get_normalized_identity, self.steps))
        return compute_digest((" ".join(self.prompt.split()), turns, self.attachments))

    def list_messages(self) -> tuple[Message, ...]:
        """Return the conversation in order, without the system text."""
        return (*self.history, Message("user", self.prompt, attachments=self.attachments), *self.steps)


def _get_message_identity(message: Message, content: object) -> object:
    return message.role, content, list(map(_get_call_identity, message.tool_calls)), message.attachments


def _get_exact_identity(message: Message) -> object:
    return _get_message_identity(message, message.content)


def _get_answer_identity(message: Message) -> object:
    return _get_exact_identity(message), message.is_error


def _get_normalized_identity(message: Message) -> object:
    return _get_message_identity(message, message.content.split())


class Reply(Record, frozen=True):
    """A model's reply.

    `finish_reason` is the provider's value, unchanged. `blocked` is True if a guardrail or content filter intervened.
    `steps` are the model calls of the same task that preceded this one. `usage` is that of this call alone.
    `results` answered the `tool_calls` of a task's final reply.
    `interruption` is the reason why `eval` ended the task at this reply, or "" if the task ran to its end.
    `context` holds the passages that the application retrieved for this reply, if its log has them apart.
    """

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str = ""
    blocked: bool = False
    steps: tuple[Step, ...] = ()
    usage: Usage | None = None
    results: tuple[Message, ...] = ()
    interruption: str = ""
    context: tuple[str, ...] = ()

    def compute_id(self) -> str:
        """Return a hash of `text`, `tool_calls`, `blocked`, `steps` and `results`, without call ids and usage."""
        steps = ((step.reply.compute_id(), list(map(_get_answer_identity, step.messages))) for step in self.steps)
        calls, results = list(map(_get_call_identity, self.tool_calls)), map(_get_answer_identity, self.results)
        return compute_digest((self.text, calls, self.blocked, *steps, *results))

    @property
    def is_truncated(self) -> bool:
        return self.finish_reason.lower() in _TRUNCATION_REASONS

    @property
    def is_empty(self) -> bool:
        """Whether there is no text, no guardrail block, and no tool call here or in `steps`."""
        has_content = self.tool_calls or self.blocked or self.text.strip()
        return not (has_content or any(step.reply.tool_calls for step in self.steps))


class Step(Record, frozen=True):
    """One model call of a task. `messages` answered its `reply`: tool results, or the user's next turn."""

    reply: Reply
    messages: tuple[Message, ...] = ()


class Observation(Record, frozen=True):
    """One request and its reply, as one flat row of an imported log. `time` is ISO 8601 in UTC.

    `key` is the value of the field that identifies its case. `next_messages` followed the reply: the results of tool
    spans, or the last turns of a conversation. Only a task has `earlier_steps`, `reply_results` and `reply_usage`.
    """

    prompt: str
    response: str
    # With a custom factory, `omit_defaults` keeps the empty list in the JSON, where scripts expect the field.
    tool_calls: tuple[ToolCall, ...] = msgspec.field(default_factory=lambda: ())
    system: str = ""
    history: tuple[Message, ...] = ()
    steps: tuple[Message, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    tools: tuple[Tool, ...] = ()
    parameters: dict[str, Any] = {}
    finish_reason: str = ""
    blocked: bool = False
    cached: bool = False
    model: str = ""
    time: str = ""
    metadata: dict[str, Any] = {}
    key: str = ""
    earlier_steps: tuple[Step, ...] = ()
    next_messages: tuple[Message, ...] = ()
    reply_results: tuple[Message, ...] = ()
    reply_usage: Usage | None = None

    @classmethod
    def from_exchange(cls, request: Request, reply: Reply, **details: Any) -> Observation:
        request_fields = msgspec.structs.asdict(request)
        reply_fields: dict[str, Any] = {
            "tool_calls": reply.tool_calls,
            "finish_reason": reply.finish_reason,
            "blocked": reply.blocked,
            "earlier_steps": reply.steps,
            "reply_results": reply.results,
        }
        return cls(response=reply.text, **request_fields, **reply_fields, **details)

    @property
    def is_text_only(self) -> bool:
        return not any(_get_nested_values(self))

    @property
    def request(self) -> Request:
        return Request(
            self.prompt, self.system, self.history, self.steps, self.attachments, self.tools, self.parameters
        )

    @property
    def reply(self) -> Reply:
        return Reply(
            self.response,
            self.tool_calls,
            self.finish_reason,
            self.blocked,
            self.earlier_steps,
            self.reply_usage,
            self.reply_results,
            context=list_passages(self.metadata) if self.metadata else (),
        )


_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(Observation)}
get_observation_texts = attrgetter(*(name for name, field_type in _FIELD_TYPES.items() if field_type is str))
_get_nested_values = attrgetter(*(name for name, field_type in _FIELD_TYPES.items() if field_type not in (str, bool)))
