"""The behaviour signature by which observations are grouped."""

from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

from driftline.checks.features.intent import detect_intent
from driftline.checks.features.reply import ReplyFeatures
from driftline.checks.tasks.effects import infer_effect
from driftline.core.models.messages import Reply, Request, Tool
from driftline.core.text.formatting import truncate_text
from driftline.core.text.json_extraction import get_json_type, get_top_level_keys

_LENGTH_BOUNDS = (200, 1000, 4000)
_LENGTHS = {
    "short": "under 200 characters",
    "medium": "200 to 999 characters",
    "long": "1,000 to 3,999 characters",
    "very long": "4,000 characters or more",
}
_LENGTH_NAMES = tuple(_LENGTHS)
_MAX_SCHEMA_KEYS = 12
_SHAPE_WORDS = {"JSON": "JSON", "prose": "prose", "empty": "empty"}


class Signature(NamedTuple):
    """`schema` is a JSON reply's keys and types, or the names of the tools called. `risk` is its defect, if any.

    The `schema` of a task is the tools that it wrote with, or if there are none, the sequence of tools that it called.
    """

    intent: str
    shape: str
    length: str
    schema: str = ""
    risk: str = ""

    @property
    def name(self) -> str:
        task_risk = self.risk if self.shape == "task" else ""
        return " / ".join(filter(None, (self.intent, self.shape, self.length, self.schema, task_risk)))

    @property
    def why(self) -> str:
        if self.shape == "task":
            risk = f" ({self.risk})" if self.risk else ""
            ending = f"its final reply is {_LENGTHS[self.length]}{risk}"
            return f"The prompts ask to {self.intent}; each task {self.schema}, and {ending}."
        shape = _SHAPE_WORDS.get(self.shape) or (self.shape if "JSON" in self.shape else f"a {self.shape}")
        schema = f" ({self.schema})" if self.schema else ""
        return f"The prompts ask to {self.intent}; each reply is {shape}{schema}, {_LENGTHS[self.length]}."


def _get_shape_and_schema(features: ReplyFeatures) -> tuple[str, str]:
    if features.tool_calls:
        return "tool call", ", ".join(sorted({call.name for call in features.tool_calls}))
    if features.json_value is not None:
        is_array = isinstance(features.json_value, list)
        first_item = features.json_value[0] if is_array and features.json_value else features.json_value
        keys = ", ".join(
            f"{truncate_text(key, 40)}: {get_json_type(first_item[key])}"
            for key in get_top_level_keys(features.json_value)[:_MAX_SCHEMA_KEYS]
        )
        return "JSON", f"[{{{keys}}}]" if is_array and keys else "[]" if is_array else f"{{{keys}}}"
    structure = features.structure
    if structure.table:
        return "table", ""
    if structure.code_block:
        return "code block", ""
    if structure.numbered_list:
        return "numbered list", ""
    return "bullet list" if structure.bullet_list else "prose", ""


def _is_write(tool: Tool) -> bool:
    return infer_effect(tool) == "write" if tool.annotations else _is_described_as_write(tool.name, tool.description)


@lru_cache(maxsize=1024)
def _is_described_as_write(name: str, description: str) -> bool:
    return infer_effect(Tool(name, description)) == "write"


def _describe_task(request: Request, features: ReplyFeatures) -> str:
    """Return the sorted successful write tools of a task, or else all its tools in order of first call."""
    calls, definitions = features.executed_calls, {tool.name: tool for tool in request.tools}
    successful_names = {executed.call.name for executed in calls if executed.is_successful}
    writes = sorted(name for name in successful_names if _is_write(definitions.get(name) or Tool(name)))
    names = writes or list(dict.fromkeys(executed.call.name for executed in calls))
    labels = [truncate_text(name, 40) for name in names[:_MAX_SCHEMA_KEYS]]
    return f"writes {', '.join(labels)}" if writes else f"calls {' > '.join(labels)}"


def compute_signature(request: Request, reply: Reply) -> Signature:
    return compute_signature_from_features(request, ReplyFeatures(reply))


def compute_signature_from_features(request: Request, features: ReplyFeatures) -> Signature:
    intent = detect_intent(request.prompt, request.system)
    length = _LENGTH_NAMES[bisect_right(_LENGTH_BOUNDS, len(features.text))]
    if features.reply.steps and features.executed_calls:
        return Signature(intent, "task", length, _describe_task(request, features), features.defect or "")
    if defect := features.defect:
        return Signature(intent, defect.removesuffix(" reply"), length, risk=defect)
    shape, schema = _get_shape_and_schema(features)
    return Signature(intent, shape, length, schema)
