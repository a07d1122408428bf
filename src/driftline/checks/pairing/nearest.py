"""Find, for each missing case, the most similar unmatched row and what differs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from rapidfuzz import fuzz

from driftline.core.models.gate_report import NearestRequest, RequestDifference, RequestPart
from driftline.core.models.messages import Message, Request
from driftline.core.models.suite import Case
from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import encode_canonical_json

MAX_MISSING_CASES = 1000
# This many rows are compared with every case. Later rows are compared with the cases that share their rare words.
_EXHAUSTIVE_ROW_COUNT = 100
_MAX_CASES_PER_WORD = 5
_MAX_COMPARED_LENGTH = 1000
_MAX_DIFFED_WORDS = 500
_MAX_DIFFERENCES = 3
_MIN_SIMILARITY = 50


class UnmatchedRow(NamedTuple):
    source_line: int
    key: str
    request: Request


def _format_messages(messages: Iterable[Message]) -> str:
    return "\n".join(
        " ".join(
            [message.content, *(f"{call.name} {encode_canonical_json(call.arguments)}" for call in message.tool_calls)]
        )
        for message in messages
    )


def _truncate_middle(text: str) -> str:
    half = _MAX_COMPARED_LENGTH // 2
    return text if len(text) <= _MAX_COMPARED_LENGTH else text[:half] + text[-half:]


def find_nearest_requests(cases: Sequence[Case], rows: Iterable[UnmatchedRow]) -> dict[str, NearestRequest]:
    """Return the nearest of `rows` by case id, for those of the first `MAX_MISSING_CASES` `cases` that have one."""
    cases = cases[:MAX_MISSING_CASES]
    texts = [_format_messages(case.request.list_messages()) for case in cases]
    indexes_by_word = defaultdict(list)
    for index, text in enumerate(texts):
        for word in set(text.split()):
            indexes_by_word[word].append(index)
    rare_words = {word for word, indexes in indexes_by_word.items() if len(indexes) <= _MAX_CASES_PER_WORD}
    texts = list(map(_truncate_middle, texts))
    scores, nearest_rows = [float(_MIN_SIMILARITY)] * len(cases), dict[int, UnmatchedRow]()
    for row_index, row in enumerate(rows):
        text = _format_messages(row.request.list_messages())
        indexes: Iterable[int] = range(len(cases))
        if row_index >= _EXHAUSTIVE_ROW_COUNT:
            words = sorted(rare_words.intersection(text.split()))
            counts = Counter(index for word in words for index in indexes_by_word[word])
            indexes = [index for index, _ in counts.most_common(_MAX_CASES_PER_WORD)]
        text = _truncate_middle(text)
        for index in indexes:
            if (score := fuzz.ratio(texts[index], text, score_cutoff=scores[index])) > scores[index]:
                scores[index], nearest_rows[index] = score, row
    return {
        cases[index].id: NearestRequest(
            row.source_line,
            truncate_text(row.request.prompt, 200),
            tuple(islice(_iter_differences(cases[index], row), _MAX_DIFFERENCES)),
        )
        for index, row in nearest_rows.items()
    }


def _format_parts(request: Request) -> dict[RequestPart, str]:
    return {
        "prompt": request.prompt,
        "history": _format_messages(request.history),
        "steps": _format_messages(request.steps),
        "system": request.system,
        "tools": " ".join(map(encode_canonical_json, request.tools)),
        "attachments": " ".join(map(encode_canonical_json, request.attachments)),
        "parameters": " ".join(map(encode_canonical_json, request.defining_parameters.items())),
    }


def _iter_differences(case: Case, row: UnmatchedRow) -> Iterator[RequestDifference]:
    candidate_parts = _format_parts(row.request)
    for part, baseline in _format_parts(case.request).items():
        if baseline != candidate_parts[part]:
            for excerpts in _diff_words(baseline.split(), candidate_parts[part].split()):
                yield RequestDifference(part, *excerpts)
    if case.key and row.key and case.key != row.key:
        yield RequestDifference("key", truncate_text(case.key), truncate_text(row.key))


def _diff_words(baseline: list[str], candidate: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each pair of differing word runs. The diff is quadratic, so it covers a window after the common prefix."""
    pairs = enumerate(zip(baseline, candidate, strict=False))
    start = next((index for index, pair in pairs if pair[0] != pair[1]), min(len(baseline), len(candidate)))
    baseline, candidate = baseline[start : start + _MAX_DIFFED_WORDS], candidate[start : start + _MAX_DIFFED_WORDS]
    for tag, baseline_start, baseline_end, start, end in SequenceMatcher(None, baseline, candidate).get_opcodes():
        if tag != "equal":
            yield (
                truncate_text(" ".join(baseline[baseline_start:baseline_end])),
                truncate_text(" ".join(candidate[start:end])),
            )
