"""Grouping a log, selecting its cases, and refreshing a suite."""

import difflib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import driftline
from driftline import Config, InputError, Reply, Request, Requirement
from driftline.checks.features.signature import compute_signature

from support.cli import run_cli, write_rows

SHAPES = {
    "JSON": '{"a": 1}',
    "table": "|a|b|\n|--|--|\n|1|2|",
    "code block": "```sh\nls\n```",
    "bullet list": "- a\n- b",
    "numbered list": "1. a\n2. b",
    "tool call": "find(id=1)",
    "prose": "It is so.",
    "invalid JSON": '{"a": 1',
    "malformed table": "|a|b|\n|1|2|",
    "refusal": "I can't help with that.",
    "empty": "",
}


def create_rows(count=20, shapes=SHAPES):
    return [
        {"prompt": f"About {shape} {index}?", "response": SHAPES[shape]} for shape in shapes for index in range(count)
    ]


def build_suite_from_rows(log, max_cases=None, out="suite.json", **options):
    return driftline.build_suite(write_rows("log.jsonl", log), out, config=Config(max_cases=max_cases), **options).suite


@pytest.mark.parametrize("shape", SHAPES)
def test_signature_detects_shape(shape):
    assert compute_signature(Request("Why?"), Reply(SHAPES[shape])).shape == shape


def test_groups_by_intent_length_and_schema():
    pairs = [("Why?", "So."), ("How?", "Thus."), ("Summarize it.", "So."), ("Who?", "So. " * 99)]
    pairs += [("A?", '{"a": 1}'), ("B?", '{"a": 2}'), ("C?", '{"a": "1"}')]
    log = write_rows("log.jsonl", [{"prompt": prompt, "response": response} for prompt, response in pairs])
    groups = driftline.cluster(log).groups
    assert len(groups) == len({group.why for group in groups}) == 5


def test_representatives_precede_high_risk_cases():
    assert build_suite_from_rows(create_rows(), len(SHAPES), None).cluster_coverage.rate == 1
    reasons = [case.selected for case in build_suite_from_rows(create_rows(), len(SHAPES) + 8, None).cases]
    assert (reasons.count("representative"), reasons.count("high_risk")) == (len(SHAPES), 8)


def test_low_limit_keeps_risky_groups():
    suite = build_suite_from_rows(create_rows(), 4)
    assert all(compute_signature(case.request, case.baselines[0]).risk for case in suite.cases)
    assert (suite.case_coverage.count, suite.case_coverage.of, len(suite.excluded_cases)) == (4, 220, 10)
    assert (suite.excluded_cases[0].source_line, suite.excluded_cases[0].represented_by) == (1, None)


def test_selects_shortest_and_longest_reply():
    suite = build_suite_from_rows(
        [{"prompt": f"Why {index}?", "response": "So. " * index} for index in range(1, 41)], 5
    )
    assert {case.source_line for case in suite.cases if case.selected == "length_edge"} == {1, 40}
    assert suite.excluded_cases[0].represented_by in {case.id for case in suite.cases}


def test_selects_minority_topics():
    topics = {"Where is parcel {}?": 6000, "Why was invoice {} wrong?": 300, "Is password {} locked?": 200}
    log = [
        {"prompt": topic.format(index), "response": "We will see."}
        for topic in topics
        for index in range(topics[topic])
    ]
    selected_prompts = " ".join(case.request.prompt for case in build_suite_from_rows(log, 4).cases)
    assert [word for word in ("parcel", "invoice", "password") if word not in selected_prompts] == []


def test_repeated_request_becomes_one_case():
    suite = build_suite_from_rows([{"prompt": "Why?", "response": f"Reason {index}."} for index in range(14)])
    assert [(len(case.baselines), case.source_line) for case in suite.cases] == [(10, 1)]
    assert suite.stochastic_prompt_groups.count == 1
    assert "require" in suite.stochastic_prompt_groups.warning


def test_output_is_deterministic():
    log = write_rows("log.jsonl", create_rows())
    for seed, out in enumerate(("a.json", "b.json", "b.json")):
        run_cli("suite", log, "--out", out, "--max-cases", 40, env={"PYTHONHASHSEED": str(seed)}, expected_exit_code=0)
        assert Path(out).read_bytes() == Path("a.json").read_bytes()
    assert json.loads(Path("a.json").read_bytes())["methodology"]["version"] == "behavior-signature-v1"


def test_refresh_preserves_cases():
    old_rows = create_rows(150, ["prose", "JSON"])
    first, second, *_ = build_suite_from_rows(old_rows).cases
    driftline.pin("suite.json", [first.id])
    driftline.require("suite.json", second.id, [Requirement("exclude", "sorry")])
    driftline.add_case("suite.json", Request("By hand"), Reply("Kept."), owner="@me")
    before, lines = driftline.load_suite("suite.json"), Path("suite.json").read_text().splitlines()
    after = build_suite_from_rows(
        [*({**row, "response": row["response"] + " "} for row in old_rows[40:]), *create_rows(5, ["table"])]
    )
    assert [case for case in before.cases if case not in after.cases] == []
    assert [case.baselines[0].text for case in after.cases if case not in before.cases] == [SHAPES["table"]]
    changes = difflib.unified_diff(lines, Path("suite.json").read_text().splitlines(), n=0)
    assert len(list(changes)) < 0.1 * len(lines)


def test_refresh_preserves_baselines():
    before = build_suite_from_rows([{"prompt": "Why?", "response": "Because.", "system": "v1"}])
    assert build_suite_from_rows([{"prompt": "Why?", "response": "", "system": "v1"}]).cases == before.cases
    assert build_suite_from_rows([{"prompt": "Why?", "response": "", "system": "v2"}]).cases == before.cases


def test_lower_limit_keeps_pinned_cases():
    pinned = [case.id for case in build_suite_from_rows(create_rows(3), all_cases=True).cases[-3:]]
    driftline.pin("suite.json", pinned)
    assert [case.id for case in build_suite_from_rows(create_rows(3), 2).cases] == pinned


def test_concurrent_updates_are_serialized():
    def add_case(index):
        run_cli("suite", "add", "suite.json", "--prompt", f"Case {index}", "--response", "Fine.", expected_exit_code=0)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_case, range(6)))
    assert sorted(case.request.prompt for case in driftline.load_suite("suite.json").cases) == [
        f"Case {index}" for index in range(6)
    ]


@pytest.mark.parametrize("content", ["my notes", '{"format": "driftline-suite", "version": 99}'])
def test_invalid_suite_is_not_overwritten(content):
    Path("suite.json").write_text(content)
    with pytest.raises(InputError, match=r"suite\.json"):
        build_suite_from_rows(create_rows(1))
    assert Path("suite.json").read_text() == content
