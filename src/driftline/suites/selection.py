"""Select the rows of a log that become cases, in priority order."""

import heapq
from collections import Counter
from collections.abc import Iterator

from driftline.checks.features.reply import extract_terms
from driftline.core.models.suite import SelectionReason
from driftline.suites.log_index import LogIndex

CASES_PER_RISKY_GROUP = 3
_POOL_SIZES = (4_000, 25_000)
_PROMPT_EDGE_LENGTH = 200


def select_representatives(log_index: LogIndex, covered_groups: set[int]) -> Iterator[tuple[int, SelectionReason]]:
    """Yield a row for each group not in `covered_groups`. High-risk groups come first, as the budget may run out."""
    for group in sorted(log_index.sort_groups_by_size(), key=lambda group: not group.signature.risk):
        if log_index.group_indexes[group.sample_rows[0]] not in covered_groups:
            sorted_rows = sorted(group.sample_rows, key=log_index.reply_lengths.__getitem__)
            yield sorted_rows[len(sorted_rows) // 2], "representative"


def select_additional_rows(
    log_index: LogIndex, selected_ids: set[int], budget: int
) -> Iterator[tuple[int, SelectionReason]]:
    """Yield rows to add after each group has a case. The caller adds each accepted request to `selected_ids`."""
    groups = log_index.sort_groups_by_size()
    for group in groups:
        if group.signature.risk:
            unselected_rows = [row for row in group.sample_rows if log_index.request_ids[row] not in selected_ids]
            for row in unselected_rows[: max(0, CASES_PER_RISKY_GROUP - len(group.sample_rows) + len(unselected_rows))]:
                yield row, "high_risk"
    edges = [
        row
        for group in groups
        if log_index.reply_lengths[group.longest_row] >= 2 * log_index.reply_lengths[group.shortest_row] + 20
        for row in (group.shortest_row, group.longest_row)
    ]
    # Length extremes get at most half of the remaining budget, so that diverse samples get the rest.
    for row in edges[: max(1, (budget - len(selected_ids)) // 2)]:
        yield row, "length_edge"
    for row in _select_by_topic(log_index, selected_ids, budget):
        yield row, "diverse_sample"


def _select_by_topic(log_index: LogIndex, selected_ids: set[int], budget: int) -> Iterator[int]:
    """Yield rows greedily, by how common their terms are in their group. A selected prompt's terms have no weight."""
    min_pool_size, max_pool_size = _POOL_SIZES
    # The rows are in the order of their ids, so a prefix is a uniform sample that the log's order does not affect.
    pool = log_index.first_rows[: max(min(max_pool_size, len(log_index.first_rows) // 25), min_pool_size, 2 * budget)]
    selected_rows = [rows[0] for rows in log_index.find_rows(selected_ids).values()]
    terms = {row: _hash_topic_terms(log_index, row) for row in (*pool, *selected_rows)}
    term_weights = Counter(term for row in pool for term in terms[row])
    for row in selected_rows:
        for term in terms[row]:
            term_weights[term] = 0

    def get_sort_key(row: int) -> tuple[float, int, int]:
        return -sum(term_weights[term] for term in terms[row]) / (len(terms[row]) + 2), log_index.request_ids[row], row

    queue = sorted(map(get_sort_key, pool))
    while queue:
        current = get_sort_key(heapq.heappop(queue)[2])
        if queue and current > queue[0]:
            heapq.heappush(queue, current)
            continue
        yield current[2]
        for term in terms[current[2]]:
            term_weights[term] = 0


def _hash_topic_terms(log_index: LogIndex, row: int) -> list[int]:
    prompt, group = log_index.read_entry(row).observation.prompt, log_index.group_indexes[row]
    edges = (
        prompt
        if len(prompt) <= 2 * _PROMPT_EDGE_LENGTH
        else f"{prompt[:_PROMPT_EDGE_LENGTH]} {prompt[-_PROMPT_EDGE_LENGTH:]}"
    )
    return [hash((group, term)) for term in extract_terms(edges)]
