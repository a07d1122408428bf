"""Summarize the behaviour groups of a log and the cases of a suite for display."""

from driftline.checks.owners import compute_case_signature
from driftline.core.models.base import Result
from driftline.core.models.import_stats import Tally
from driftline.core.models.proportion import Proportion
from driftline.core.models.suite import METHODOLOGY, Case, Methodology, SelectionReason
from driftline.core.text.formatting import truncate_text
from driftline.redaction import list_pseudonym_spellings
from driftline.suites.log_index import LogIndex


class Cluster(Result, frozen=True):
    name: str
    why: str
    intent: str
    shape: str
    length: str
    schema: str
    risk: str
    rows: Proportion
    requests: int
    shortest_reply: int
    longest_reply: int
    example_line: int
    example_prompt: str


class Clusters(Result, frozen=True):
    """The behaviour groups of a log, largest first."""

    groups: tuple[Cluster, ...]
    requests: int
    stochastic_prompt_groups: int
    log: Tally
    methodology: Methodology = METHODOLOGY


class CaseSummary(Result, frozen=True):
    id: str
    prompt: str
    group: str
    risk: str
    selected: SelectionReason
    source_line: int | None
    baselines: int
    requirements: int
    judgments: int
    pinned: bool
    owner: str
    stand_ins: tuple[str, ...]


def describe_groups(log_index: LogIndex) -> Clusters:
    groups = []
    for group in log_index.sort_groups_by_size():
        example = log_index.read_entry(min(group.sample_rows))
        groups.append(
            Cluster(
                group.signature.name,
                group.signature.why,
                *group.signature,
                rows=Proportion(group.row_count, log_index.import_stats.observations),
                requests=group.request_count,
                shortest_reply=log_index.reply_lengths[group.shortest_row],
                longest_reply=log_index.reply_lengths[group.longest_row],
                example_line=example.line,
                example_prompt=truncate_text(example.observation.prompt),
            )
        )
    return Clusters(tuple(groups), len(log_index.first_rows), log_index.stochastic_count, log_index.import_stats)


def describe_case(case: Case) -> CaseSummary:
    group = compute_case_signature(case)
    return CaseSummary(
        id=case.id,
        prompt=truncate_text(case.request.prompt, 200),
        group=group.name,
        risk=group.risk,
        selected=case.selected,
        source_line=case.source_line,
        baselines=len(case.baselines),
        requirements=len(case.requirements),
        judgments=len(case.judgments),
        pinned=case.pinned,
        owner=case.owner,
        stand_ins=list_pseudonym_spellings(case.request),
    )
