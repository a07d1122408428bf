"""Convert promptfoo's prompts to a system prompt and a template for the probe."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from driftline.core.text.formatting import truncate_text
from driftline.importers.configs.promptfoo.context import (
    FILE_PREFIX,
    PROGRAM_PATTERN,
    VARIABLE_PATTERN,
    ConversionContext,
    UnsupportedConfigError,
    ensure_list,
)
from driftline.importers.results.promptfoo.cases import stringify_value
from driftline.providers.targets.template import PROMPT_PLACEHOLDER, quote_placeholders

_FILE_NAME = re.compile(r"[^\s{}]+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py|sh)(:\w+)?")


class ConvertedPrompt(NamedTuple):
    """`template` is empty if the probe is sent unchanged."""

    label: str
    system: str = ""
    template: str = ""


def convert_prompts(section: Any, variable: str, context: ConversionContext) -> list[ConvertedPrompt | None]:
    """Return each prompt in `section`, or None for an unsupported one. `variable` carries the probe, if known."""
    entries = (
        [{"id": key, "label": label} for key, label in section.items()]
        if isinstance(section, dict)
        else ensure_list(section)
    )
    sources = [source for entry in entries for source in _load_sources(entry, context)]
    prompts: list[ConvertedPrompt | None] = []
    for number, (label, content) in enumerate(sources, 1):
        try:
            prompts.append(_convert_prompt(label, content, variable, context))
        except UnsupportedConfigError as error:
            context.report_unsupported(f"prompts.{number}", str(error))
            prompts.append(None)
    return prompts or [ConvertedPrompt("")]


def _load_sources(entry: Any, context: ConversionContext) -> Iterator[tuple[str, Any]]:
    """Yield the label and the text or messages of each prompt in `entry`. A program's content is None."""
    fields = {"raw": entry} if not isinstance(entry, dict) else dict(entry)
    label, name = stringify_value(fields.pop("label", "")), fields.pop("id", "")
    raw = fields.pop("raw", None) or name
    context.report_unused_keys(fields, "prompts.", ("display",))
    if not isinstance(raw, str) or not (raw.startswith((FILE_PREFIX, "exec:")) or _FILE_NAME.fullmatch(raw)):
        yield label or truncate_text(stringify_value(raw), 40), raw
        return
    path = context.resolve_path(raw)
    for file in ("*" in path.name and sorted(path.parent.glob(path.name))) or [path]:
        if raw.startswith("exec:") or PROGRAM_PATTERN.search(file.name) or file.suffix in (".csv", ".jsonl"):
            yield file.name, None
        elif file.suffix in (".yaml", ".yml"):
            yield label or file.name, context.load_value(f"{FILE_PREFIX}{file.absolute()}")
        else:
            text = context.read_file(str(file.absolute()))
            parts = re.split(r"^---[ \t]*$", text, flags=re.MULTILINE) if file.suffix == ".txt" else [text]
            yield from ((label or file.name, part.strip()) for part in parts if part.strip())


def _convert_prompt(label: str, content: Any, variable: str, context: ConversionContext) -> ConvertedPrompt:
    if content is None:
        raise UnsupportedConfigError("only a text or a list of messages can be a prompt")
    system, template = _split_messages(content)
    if re.search(r"\{%|\{\{", VARIABLE_PATTERN.sub("", system + template)):
        raise UnsupportedConfigError("it uses Nunjucks tags or filters")
    variable_names = [name for name in VARIABLE_PATTERN.findall(system + template) if not name.startswith("env.")]
    variable = variable or next(
        (name for name in reversed(variable_names) if name not in context.variables), "".join(variable_names[-1:])
    )
    if variable not in VARIABLE_PATTERN.findall(template) or variable in VARIABLE_PATTERN.findall(system):
        raise UnsupportedConfigError("the probe's variable must be in the user's message, and only there")

    def replace_variable(match: re.Match[str]) -> str:
        name = match[1]
        if name == variable:
            return PROMPT_PLACEHOLDER
        if name in context.variables or name.startswith("env."):
            return (
                stringify_value(context.variables[name]) if name in context.variables else context.expand_env(match[0])
            )
        context.report_unsupported(f"vars.{name}", "a prompt uses it, and defaultTest.vars gives it no value")
        return ""

    system, template = VARIABLE_PATTERN.sub(replace_variable, system), VARIABLE_PATTERN.sub(replace_variable, template)
    return ConvertedPrompt(label, system, "" if template.strip() == PROMPT_PLACEHOLDER else template)


def _split_messages(content: Any) -> tuple[str, str]:
    """Return the system text and the user text of `content`."""
    if isinstance(content, str):
        if not re.match(r"\s*\[\s*\{\s*\"", content):
            return "", content
        try:
            content = msgspec.json.decode(quote_placeholders(content))
        except msgspec.DecodeError:
            raise UnsupportedConfigError("its messages are not plain JSON") from None
    turns = [turn if isinstance(turn, dict) else {} for turn in ensure_list(content)]
    roles = [turn.get("role") if isinstance(turn.get("content"), str) else None for turn in turns]
    if roles[-1:] != ["user"] or any(role not in ("system", "developer") for role in roles[:-1]):
        raise UnsupportedConfigError("only system messages and then one user's message, all of text, can be sent")
    return "\n\n".join(turn["content"] for turn in turns[:-1]), turns[-1]["content"]
