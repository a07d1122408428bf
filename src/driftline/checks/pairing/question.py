"""Reduce a request to its question: its text without the template, and with its context passages sorted."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from driftline.core.models.messages import Message, Request
from driftline.core.text.hashing import compute_digest

SAMPLE_SIZE = 1000
_MIN_TEMPLATE_COUNT = 3
_MIN_TEMPLATE_RATE = 0.1
_UBIQUITOUS_RATE = 0.9
# A segment belongs to one log's template only if it is this many times rarer in the other log.
_MIN_RATE_RATIO = 10

_SEGMENT_BOUNDARY = re.compile(r"(?<=[.!?:]) |(</?[A-Za-z_][^<>]{0,80}>)")
_TAG = re.compile(r"</?[A-Za-z_][^<>]*>")
_PASSAGE_NOUNS = "context|passage|document|doc|source|snippet|excerpt|reference|article|chunk|result"
_CONTEXT_MARKER = re.compile(rf"(?im)\b(?:(?:{_PASSAGE_NOUNS})s?|knowledge|retrieved)\b|^\[1\]")
_ENUMERATOR = re.compile(
    rf"(?:[-*•]|\[(?:(?:{_PASSAGE_NOUNS}) ?)?\d\d?\]:?|\(?\d\d?[.)]"
    rf"|(?:#+ )?(?:{_PASSAGE_NOUNS}) ?[#\[]?\d\d?\]?(?::|$))(?: |$)",
    re.IGNORECASE,
)
_CHOICE = re.compile(r"\b(?:options?|choices?|steps?)\b.{0,20}:$", re.IGNORECASE)
_WORD = re.compile(r"\w")
_TOKEN = re.compile(r"[$€£¥]|\w+(?:[.,@-]\w+)*")
_FIELD = re.compile(r"([^:]+:) (\S+(?: \S+){0,2})(?<![:.!?>])(\.?)")
# A version of the template, or a limit on the length of the reply.
_NOT_A_VALUE = re.compile(r"v\d|\S+ (?:word|sentence|paragraph|character|token|line|bullet)", re.IGNORECASE)
# After the first word of a sentence, it shows that this word is a subject and not an imperative.
_FINITE_VERB = re.compile(r"(?!this$|as$|based$)[a-z]*(?:s|ed)")


class Question(NamedTuple):
    """`digest` identifies the question. `template` has the segments that were removed to get it."""

    digest: str
    template: frozenset[str]


@lru_cache(maxsize=4096)
def _split_segments(line: str) -> tuple[str, ...]:
    """Return the sentences, labels and markup tags of `line`, with whitespace normalized."""
    return tuple(filter(None, (part and part.strip() for part in _SEGMENT_BOUNDARY.split(" ".join(line.split())))))


def _iter_lines(text: str) -> Iterator[tuple[str, ...]]:
    """Yield the segments of each line of `text`. Passage numbers are removed if `text` has context passages."""
    has_context, is_in_choices = bool(_CONTEXT_MARKER.search(text)), False
    for line in map(str.strip, text.splitlines()):
        enumerator = _ENUMERATOR.match(line) if has_context and not is_in_choices else None
        if line.endswith(":"):
            is_in_choices = bool(_CHOICE.search(line))
        yield _split_segments(line[enumerator.end() :] if enumerator else line)


class RequestSample:
    """The distinct requests with the lowest digests: a sample of bounded size that does not depend on their order."""

    def __init__(self) -> None:
        self._heap: list[int] = []
        self._segments: dict[int, set[str]] = {}

    def accepts_digest(self, digest: str) -> bool:
        priority = -int(digest, 16)
        return priority not in self._segments and (len(self._heap) < SAMPLE_SIZE or priority > self._heap[0])

    def add_request(self, digest: str, request: Request) -> None:
        """Add `request`, for whose `digest` `accepts_digest` must be true."""
        texts = (message.content for message in request.list_messages() if message.role == "user")
        lines = [line for text in texts for line in _iter_lines(text)]
        self._segments[-int(digest, 16)] = {*map(" ".join, lines), *(*line for line in lines)}
        heapq.heappush(self._heap, -int(digest, 16))
        if len(self._heap) > SAMPLE_SIZE:
            del self._segments[heapq.heappop(self._heap)]

    def compute_rates(self) -> dict[str, float]:
        """Return, for each segment and each whole line, the proportion of the requests that have it."""
        counts = Counter(segment for segments in self._segments.values() for segment in segments)
        return {segment: count / len(self) for segment, count in counts.items()}

    def __len__(self) -> int:
        return len(self._heap)


def _is_bare_value(line: str) -> bool:
    """Return whether `line` holds only a name or a number, rather than an instruction or a heading."""
    tokens = _TOKEN.findall(line)
    is_value = 0 < len(tokens) <= 3 and (all(map(str.istitle, tokens)) or any(map(str.isdigit, line)))
    return is_value and not (
        line.endswith((":", ".", "!", "?", ">"))
        or line.startswith("# ")
        or "##" in line
        or _CONTEXT_MARKER.search(line)
    )


def _find_exclusive_segments(rates: dict[str, float], size: int, other_rates: dict[str, float]) -> frozenset[str]:
    min_rate = max(_MIN_TEMPLATE_RATE, _MIN_TEMPLATE_COUNT / max(size, 1))
    return frozenset(
        segment
        for segment, rate in rates.items()
        if rate >= min_rate
        and other_rates.get(segment, 0) * _MIN_RATE_RATIO < rate
        and (rate >= _UBIQUITOUS_RATE or not segment.endswith("?"))  # Otherwise it is only a popular question.
    )


class Template(NamedTuple):
    """The segments that recur in a log: `exclusive` ones only there, `shared` ones in nearly every request of both.

    Any other segment that both logs have may tell two requests apart, so it is part of the question.
    `constant_lines` are in nearly every request of this log.
    """

    exclusive: frozenset[str] = frozenset()
    shared: frozenset[str] = frozenset()
    constant_lines: frozenset[str] = frozenset()

    def extract_question(self, request: Request) -> Question | None:
        """Return the question of `request`, or None if its user turns hold nothing but the template."""
        removed: set[str] = set()
        messages = [self._reduce_message(message, removed) for message in request.list_messages()]
        if not any(message.role == "user" and _WORD.search(message.content) for message in messages):
            return None
        return Question(Request("", history=tuple(messages)).compute_id(), frozenset(removed))

    def _reduce_message(self, message: Message, removed: set[str]) -> Message:
        if message.role == "assistant":
            return message
        template = self if message.role == "user" else Template()
        return replace(message, content=template._reduce_text(message.content, removed))

    def _reduce_text(self, text: str, removed: set[str]) -> str:
        """Return the interrogative lines of `text`, its other lines in order, and its sorted passages."""
        has_context = bool(_CONTEXT_MARKER.search(text))
        questions: list[str] = []
        blocks: list[list[_Line]] = [[]]
        heading = ""
        for segments in _iter_lines(text):
            is_constant = " ".join(segments) in self.constant_lines and not _is_bare_value(" ".join(segments))
            for previous, segment in zip(("", *segments), segments, strict=False):
                if is_constant or segment in self.exclusive:
                    removed.add(f"{previous} {segment}" if previous.endswith(":") else segment)
            kept = [segment for segment in segments if segment not in self.exclusive]
            line = " ".join(segment for segment in kept if not _TAG.fullmatch(segment) or segment not in self.shared)
            if len(segments) == 1 and segments[0].endswith(":") and len(segments[0].split()) <= 3:
                heading = line
                blocks.append([] if not line or line in self.shared else [_Line(line, is_passage=False)])
                blocks.append([])
            elif not line or (is_constant and self.shared.issuperset(kept)) or line.strip("-=*_#`") == "":
                blocks.append([])
            elif line.endswith("?"):
                questions.append(line)
            else:
                is_labelled = segments[0].endswith(":") and (
                    segments[0] in self.exclusive or segments[0] in self.shared
                )
                is_passage = line.count(" ") >= (2 if has_context else 5) and (has_context or line.endswith("."))
                blocks[-1].append(_Line(line if is_labelled else f"{heading}\t{line}", is_passage))
        return "\n".join([*questions, *_sort_passages(blocks)])


class _Line(NamedTuple):
    text: str
    is_passage: bool


def _sort_passages(blocks: list[list[_Line]]) -> list[str]:
    """Return the lines that are not passages, in order, and then the sorted passages.

    If several blocks mix both kinds of line, as a title and its text do, each of them is one passage.
    """
    is_mixed = [len({line.is_passage for line in block}) == 2 for block in blocks]
    has_block_passages = sum(is_mixed) > 1
    lines: list[_Line] = []
    for block, is_block_mixed in zip(blocks, is_mixed, strict=True):
        if has_block_passages and is_block_mixed:
            lines.append(_Line("\n".join(line.text for line in block), is_passage=True))
        else:
            lines += block
    return [line.text for line in lines if not line.is_passage] + sorted(line.text for line in lines if line.is_passage)


def infer_templates(baseline: RequestSample, candidate: RequestSample) -> tuple[Template, Template]:
    """Return the templates of the `baseline` log and of the `candidate` log."""
    baseline_rates, candidate_rates = baseline.compute_rates(), candidate.compute_rates()
    baseline_constants, candidate_constants = (
        frozenset(
            text for text, rate in rates.items() if rate >= _UBIQUITOUS_RATE and len(baseline) >= _MIN_TEMPLATE_COUNT
        )
        for rates in (baseline_rates, candidate_rates)
    )
    shared = baseline_constants & candidate_constants
    return (
        Template(_find_exclusive_segments(baseline_rates, len(baseline), candidate_rates), shared, baseline_constants),
        Template(
            _find_exclusive_segments(candidate_rates, len(candidate), baseline_rates), shared, candidate_constants
        ),
    )


def compute_setup_digest(request: Request, question: Question) -> str:
    """Return a hash of what `question` omits from `request`, other than the order of lines."""
    system_lines = sorted(_iter_lines(request.system)) if request.system else ()
    return compute_digest((sorted(question.template), system_lines, request.tools, request.defining_parameters))


def _index_values(segments: Iterable[str]) -> dict[str, set[str]]:
    """Return the numbers, ids, names and field values in `segments`, by the word or label next to each."""
    values = defaultdict(set)
    for segment in segments:
        if (field := _FIELD.fullmatch(segment)) and (not field[3] or _is_bare_value(field[2])):
            values[field[1].lower()].add(field[2])
        elif _is_bare_value(segment):
            values[""].add(segment)
        tokens = _TOKEN.findall(segment)
        for previous, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
            is_number = any(map(str.isdigit, token)) and not _NOT_A_VALUE.match(f"{token} {following}")
            is_name = token.istitle() and not (segment.endswith(":") or _CONTEXT_MARKER.match(token))
            if previous and (
                is_number or (is_name and not (f": {token}" in segment and segment.endswith((".", "!", "?"))))
            ):
                values[previous.lower()].add(token)
            elif is_number or (is_name and _FINITE_VERB.fullmatch(following)):
                values[f" {following}"].add(token)
    return values


@lru_cache(maxsize=1024)
def has_substituted_value(baseline_template: frozenset[str], candidate_template: frozenset[str]) -> bool:
    """Return whether the templates hold different values in the same position, as "order 1041" and "order 1042" do."""
    baseline, candidate = _index_values(baseline_template), _index_values(candidate_template)
    return any(
        baseline[word] - candidate[word] and candidate[word] - baseline[word] for word in baseline.keys() & candidate
    )
