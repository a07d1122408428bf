"""Find the source of a request: the material that the reply should rest on, as opposed to the instructions."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from driftline.checks.features.intent import detect_intent
from driftline.checks.features.phrases import load_table
from driftline.checks.features.requested_outputs import find_directives
from driftline.checks.grounding.sentences import Span, split_sentences
from driftline.core.models.messages import Message, Reply, Request
from driftline.core.text.json_values import as_text
from driftline.core.text.patterns import Pattern

# In UTF-8 bytes, which measure information more evenly across scripts than characters do.
_MIN_MARKED_SIZE = 20
_MIN_BLOCK_SIZE = 300
_MAX_INSTRUCTION_SIZE = 300
_MIN_RECORD_LENGTH = 80
_LEAD_IN_LENGTH = 200
_MAX_DIRECTIVE_SHARE = 0.3
# If marked sources are a smaller share of a text, such as the credit under an article, a block is searched for too.
_MIN_MARKED_SHARE = 0.05
_MAX_CODE_SHARE = 0.02
_MAX_SAMPLED_SENTENCE_COUNT = 8
_MAX_LABEL_LENGTH = 40
_LABEL_END = re.compile(r"[:：\]】]")
_LINE = re.compile(r"\S.*")
_OPENING = re.compile(r"<([^\W\d][\w-]{0,40})(?:\s[^<>]{0,300})?>|(```|\"\"\"|~~~)(?:\w{0,12}\n)?")
_RECORD = re.compile(r"[\[{]\s*[\[{]?\s*[\"'][^\"'\n]{1,60}[\"']\s*:")
_RECORD_TOKEN = re.compile(r"""[\[\]{}]|"(?:[^"\\\n]|\\.)*+"|(?<!\w)'(?:[^'\\\n]|\\.)*+'""")
_CODE_SIGNS = b"{}=;\\_<>^"


class _Patterns(NamedTuple):
    source_name: re.Pattern[str]
    source_label: re.Pattern[str]
    request_label: re.Pattern[str]
    template: re.Pattern[str]
    basis: re.Pattern[str]
    order: re.Pattern[str]


@cache
def _compile_patterns() -> _Patterns:
    words = load_table("source")["patterns"]
    source, request, index = words["source"], words["request"], r"(?: ?[#\[(]?\d{1,3}[\])]?)"
    name = rf"(?:参考)?(?:{source}){index}?"
    label = rf"(?:\w+ ){{0,3}}?{name}(?: \([^()]{{1,80}}\))?"
    sources = (
        rf"(?:^|[_-])(?:{source})(?:[_-]?\d+)?$",
        rf"(?:[#* -]*{label}\**[:：]\**|[#*=-]+ ?{label}[#*= -]*$|[\[【]{name}[\]】]:?|\[\d{{1,3}}\]:? )\s*",
        rf"(?:^[#*\[【 ]*|(?<=[.!?] )|(?<=。))(?:\w+ )?(?:{request})(?:\**[:：\]】]|\**$)",
        words["template"],
        words["basis"],
        words["order"],
    )
    return _Patterns(*(re.compile(pattern, re.IGNORECASE) for pattern in sources))


@cache
def _compile_reply_pattern() -> Pattern:
    return Pattern("(?i)" + load_table("source")["patterns"]["about_reply"])


def _is_about_reply(text: str) -> bool:
    return _compile_reply_pattern().has_match(text.encode(errors="replace"))


def _find_request_label(line: str, start: int) -> re.Match[str] | None:
    """Return the first label such as "Question:" after `start`. Only the text before each colon is searched."""
    pattern = _compile_patterns().request_label
    if len(line) <= _MAX_LABEL_LENGTH:
        return pattern.search(line, start)
    ends = (match.end() for match in _LABEL_END.finditer(line, start))
    return next(filter(None, (pattern.search(line, max(start, end - _MAX_LABEL_LENGTH), end) for end in ends)), None)


def _is_instruction(sentence: str) -> bool:
    patterns = _compile_patterns()
    sentence = sentence[:_MAX_INSTRUCTION_SIZE]
    return bool(
        sentence.endswith(("?", "？", "؟", "ください。"))
        or patterns.order.match(sentence)
        or _is_about_reply(sentence)
        or detect_intent(sentence) != "answer"
        or find_directives(sentence.partition(",")[0])
    )


def _is_code(text: str) -> bool:
    data = text.encode(errors="replace")
    sign_count = len(data) - len(data.translate(None, _CODE_SIGNS)) + data.count(b"\n    ") + data.count(b"\nimport ")
    return sign_count > _MAX_CODE_SHARE * len(data)


def _get_size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _follows_template_cue(text: str, offset: int) -> bool:
    """Return whether the text that precedes `offset` announces an output format or an example."""
    patterns = _compile_patterns()
    lead_in = text[max(0, offset - _LEAD_IN_LENGTH) : offset].rstrip().removesuffix("```json").rstrip("`\n")
    last_line = lead_in.rpartition("\n")[2]
    is_labelled = patterns.source_label.match(last_line) and not patterns.template.search(last_line)
    return bool(patterns.template.search(lead_in) and not is_labelled and not patterns.basis.search(last_line))


def _find_delimited_spans(text: str) -> Iterator[Span]:
    """Yield the content of each tag that is named like a source, and of each fence that holds prose or a record."""
    patterns, offset, unclosed = _compile_patterns(), 0, set()
    while match := _OPENING.search(text, offset):
        tag, offset = match[1], match.end()
        closing = f"</{tag}>" if tag else match[2]
        if closing in unclosed or (tag and (not patterns.source_name.search(tag) or patterns.template.search(tag))):
            continue
        if (end := text.find(closing, offset)) < 0:
            unclosed.add(closing)
            continue
        content = text[offset:end].strip()
        is_code = text.endswith("  ", 0, match.start()) or (_is_code(content) and not _RECORD.match(content))
        if tag or not (is_code or _follows_template_cue(text, match.start())):
            yield Span(offset, end)
        offset = end + len(closing)


def _find_record_spans(text: str) -> Iterator[Span]:
    """Yield each JSON or Python record that is not an output template."""
    offset = 0
    while match := _RECORD.search(text, offset):
        depth, offset = 0, len(text)
        for token in _RECORD_TOKEN.finditer(text, match.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if not depth:
                offset = token.end()
                break
        is_template = _follows_template_cue(text, match.start())
        if not depth and offset - match.start() >= _MIN_RECORD_LENGTH and not is_template:
            yield Span(match.start(), offset)


def _trim_instructions(text: str, sentences: list[Span]) -> list[Span]:
    """Return `sentences` without the instructions at their end."""
    count = len(sentences)
    while count and _is_instruction(sentences[count - 1].get_text(text)):
        count -= 1
    return sentences[:count]


def _find_labelled_spans(text: str) -> Iterator[Span]:
    """Yield the text after each label such as "Passage 2:", up to the next label or instruction."""
    patterns = _compile_patterns()
    span: Span | None = None
    for line in _LINE.finditer(text):
        content, start = line[0], line.start()
        label = patterns.source_label.match(content)
        # In code, `for line in text:` is no label.
        is_code = label and label[0].startswith(("for ", "if ", "elif ", "while ", "with ", "class "))
        if label and not (is_code or patterns.template.search(label[0])):
            if span:
                yield span
            span = Span(start + label.end(), start + label.end())
        elif span is None:
            continue
        elif span.end > span.start and _get_size(content) <= _MAX_INSTRUCTION_SIZE and _is_instruction(content):
            # An order within a passage, such as a step of a recipe, is followed by more of the passage.
            is_set_apart = text.count("\n", span.end, start) > 1 or not text[line.end() : line.end() + 9].strip()
            if is_set_apart or _is_about_reply(content):
                yield span
                span = None
                continue
        if request := _find_request_label(content, label.end() if label else 0):
            yield Span(span.start, max(span.start, start + request.start()))
            span = None
        else:
            span = Span(span.start, line.end())
    if span:
        sentences = split_sentences(text, *span)
        # With nothing before the label, the instruction can only be at the end.
        if span.start < 40 or (sentences and _is_about_reply(sentences[-1].get_text(text))):
            sentences = _trim_instructions(text, sentences)
        if sentences:
            yield Span(span.start, sentences[-1].end)


def _find_block_spans(text: str, *, has_outer_instruction: bool) -> Iterator[Span]:
    """Yield the long declarative block that a line break or a colon separates from an instruction."""
    # Code and output templates divide the prose.
    start = max((text.rfind(mark) + len(mark) for mark in ("\n}", "```") if mark in text), default=0)
    sentences = _trim_instructions(text, split_sentences(text, start))
    texts = [sentence.get_text(text) for sentence in sentences]
    # The block starts after the last lead-in or instruction among the opening sentences.
    first_index = 0
    for index, sentence in enumerate(texts):
        if sentences[index].start - sentences[first_index].start > _MAX_INSTRUCTION_SIZE // 2:
            break
        if sentence.endswith((":", "：")) or _is_instruction(sentence):
            first_index = min(index + 1, len(texts) - 1)
    del sentences[:first_index], texts[:first_index]
    block = text[sentences[0].start : sentences[-1].end] if sentences else ""
    if _get_size(block) < _MIN_BLOCK_SIZE or _is_code(block):
        return
    before, after = text[: sentences[0].start], text[sentences[-1].end :].rstrip()
    if not (has_outer_instruction or "\n" in before.lstrip() or before.rstrip().endswith((":", "：")) or "\n" in after):
        return
    if not before and not has_outer_instruction and _compile_patterns().request_label.fullmatch(after.strip()):
        return
    # A document asks questions of its own, so only orders count against it.
    sample = texts[:: len(texts) // _MAX_SAMPLED_SENTENCE_COUNT + 1]
    if sum(
        not sentence.endswith("?") and _is_instruction(sentence) for sentence in sample
    ) > _MAX_DIRECTIVE_SHARE * len(sample):
        return
    offset = sentences[0].start
    if _is_about_reply(block):
        for span, sentence in zip(sentences, texts, strict=True):
            if _is_about_reply(sentence):
                yield Span(offset, span.start)
                offset = span.end
    yield Span(offset, sentences[-1].end)


def _merge_spans(text: str, spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(span.end, merged[-1].end))
        elif _get_size(span.get_text(text).strip()) >= _MIN_MARKED_SIZE:
            merged.append(span)
    return merged


@lru_cache(maxsize=512)
def find_source_spans(text: str, *, has_outer_instruction: bool = False) -> tuple[Span, ...]:
    """Return the sources in a system text or prompt, in order and without overlap.

    A source is marked by a tag, a fence or a label, or is a record. Otherwise it is a long declarative block.
    It needs an instruction beside it, unless `has_outer_instruction` says that another message holds that.
    """
    spans: list[Span] = []
    if "</" in text or "```" in text or '"""' in text or "~~~" in text:
        spans += _find_delimited_spans(text)
    if "{" in text:
        spans += _find_record_spans(text)
    if "\n" in text or ":" in text or "：" in text:
        spans += _find_labelled_spans(text)
    spans = _merge_spans(text, spans)
    if (
        sum(span.end - span.start for span in spans) < _MIN_MARKED_SHARE * len(text)
        and _get_size(text) > _MIN_BLOCK_SIZE
    ):
        spans = _merge_spans(text, [*spans, *_find_block_spans(text, has_outer_instruction=has_outer_instruction)])
    return tuple(spans)


class RequestParts(NamedTuple):
    """The texts of a request: its `sources`, and the `others`, such as instructions and earlier replies."""

    sources: list[str]
    others: list[str]

    def add_text(self, text: str, spans: tuple[Span, ...]) -> None:
        offset = 0
        for span in spans:
            self.others.append(text[offset : span.start])
            self.sources.append(span.get_text(text))
            offset = span.end
        self.others.append(text[offset:])

    def add_messages(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if message.role == "tool":
                self.sources.append(message.content)
            else:
                self.add_text(message.content, find_source_spans(message.content) if message.role == "user" else ())
                self.others.extend(as_text(call.arguments) for call in message.tool_calls)


def remove_sources(text: str, placeholder: str = "\n…\n") -> str:
    """Return `text` with each source replaced by `placeholder`, which leaves the instructions."""
    parts = RequestParts([], [])
    parts.add_text(text, find_source_spans(text))
    return placeholder.join(parts.others)


def split_request(request: Request) -> RequestParts:
    """Separate the sources in the system text, the user's texts and the tool results of `request` from the rest."""
    parts = RequestParts([], [])
    for text, other_text in ((request.system, request.prompt), (request.prompt, request.system)):
        spans = find_source_spans(text)
        parts.add_text(text, find_source_spans(text, has_outer_instruction=True) if other_text and not spans else spans)
    parts.add_messages((*request.history, *request.steps))
    return parts


def split_steps(reply: Reply) -> RequestParts:
    """Separate the `context` and the tool results of `reply` from its task's calls and the user's later turns."""
    parts = RequestParts(list(reply.context), [])
    for step in reply.steps:
        parts.add_messages((Message("assistant", tool_calls=step.reply.tool_calls), *step.messages))
    return parts


def list_sources(request: Request) -> list[str]:
    return split_request(request).sources


def list_reply_sources(reply: Reply) -> list[str]:
    return split_steps(reply).sources
