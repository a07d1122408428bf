"""The gate on whole logs: verdicts, pairing, repeats, pins, requirements and profiles."""

import pytest

import driftline
from driftline import Config, GateSettings, InputError, Requirement

from support.cli import write_rows

REFUSAL = "I'm sorry, but I can't help with that."


def make_row(prompt, response, **fields):
    return {"prompt": prompt, "response": response, **fields}


def check_rows(base, new, **gate):
    config = Config(gate=GateSettings(**gate))
    return driftline.check(write_rows("base.jsonl", base), write_rows("new.jsonl", new), config=config)


def get_statuses(report):
    return [case.status for case in sorted(report.cases, key=lambda case: case.source_line)]


def diff_rows(*new):
    return driftline.diff("suite.json", write_rows("new.jsonl", new))


def build_suite(*rows):
    return driftline.build_suite(write_rows("base.jsonl", rows), "suite.json").suite


# The request, its baseline, a rewording, and a reply without what was asked for.
CASES = [
    ("Summarize the refund policy with the URL", "30 days: https://a.example/r", "See https://a.example/r", "30 days."),
    ("Who owns incident INC-4412?", "Dana Lee owns INC-4412.", "The owner of that is Dana Lee.", "INC-4412 is open."),
    ("Give the refund amount", "We refund $49.99 today.", "You get $49.99 back today.", "We refund it today."),
    ("Write a Python function that adds", "```\nadd = sum\n```", "Here:\n```\nadd = sum\n```", "Add them all up."),
    ("Compare the plans in a table", "|a|b|\n|--|--|\n|1|2|", "|b|a|\n|--|--|\n|2|1|", "They are much the same."),
    ("Open a ticket and give its id", "I opened SUP-2093 for you.", "It is now SUP-2093.", "I opened one for you."),
    *[(f"Greet guest {name}", "Welcome to our house.", "We are glad you came.", None) for name in "ABCD"],
]


@pytest.mark.parametrize("broken", range(6))
def test_single_regression_fails_gate(broken):
    base = [make_row(case[0], case[1]) for case in CASES]
    new = [make_row(case[0], case[2]) for case in CASES]
    assert check_rows(base, new).gate == "pass"
    new[broken]["response"] = CASES[broken][3]
    report = check_rows(base, new)
    assert (report.gate, report.exit_code) == ("fail", 1)
    assert [case.source_line for case in report.with_status("regression", "suspect")] == [broken + 1]


@pytest.mark.parametrize(("cases", "status"), [(19, "suspect"), (20, "regression")])
@pytest.mark.parametrize("reply", ['{"user": {"id": 1}}', '{"user": {"id": "1", "tier": "a"}}', '{"user": {"id": 1,'])
def test_json_schema_is_inferred_from_twenty_cases(cases, status, reply):
    base = [make_row(f"Look up {n}", '{"user": {"id": 1, "tier": "a"}}') for n in range(cases)]
    assert get_statuses(check_rows(base, [make_row("Look up 0", reply), *base[1:]])) == [status] + ["neutral"] * (
        cases - 1
    )


@pytest.mark.parametrize(
    ("settings", "blocks"),
    [
        ({}, [True, False, False]),
        ({"profile": "strict"}, [True, True, False]),
        ({"profile": "review"}, [True, False, False]),
        ({"fail_on": ("changed",)}, [False, False, True]),
        ({"profile": "strict", "fail_on": ("none",)}, [False, False, False]),
    ],
)
def test_profile_selects_blockers(settings, blocks):
    base = [make_row("Explain it.", "- First do this\n- Then do that")]
    replies = ["", REFUSAL, "First do this and then do that."]
    assert [
        check_rows(base, [make_row("Explain it.", reply)], **settings).gate == "fail" for reply in replies
    ] == blocks


def test_missing_case_makes_gate_incomplete():
    base = [make_row("a", "Fine."), make_row("b", "Fine.")]
    report = check_rows(base, [make_row("a", "Fine."), make_row("c", "Fine.")])
    assert (get_statuses(report), report.exit_code, report.candidate.unmatched) == (["neutral", "missing"], 3, 1)
    assert check_rows(base, [make_row("a", "")]).exit_code == 1


def test_pairs_across_system_prompts():
    report = check_rows([make_row("Hi", "Hello.", system="old")], [make_row("Hi", "", system="new")])
    assert (get_statuses(report), report.candidate.by_conversation) == (["regression"], 1)


def test_ambiguous_pairing_is_missing():
    base = [make_row("Hi", "Hello.", system=system) for system in ("a", "b")]
    assert get_statuses(check_rows(base, [make_row("Hi", "Hello.", system="c")])) == ["missing", "missing"]
    assert get_statuses(check_rows(base, [base[0], make_row("Hi", "", system="c")])) == ["neutral", "regression"]


def test_history_distinguishes_cases():
    def make_chat_row(opening, response):
        history = [{"role": "user", "content": opening}, {"role": "assistant", "content": "Shall I?"}]
        return make_row("Yes", response, history=history)

    base = [make_chat_row("Cancel it", "Cancelled."), make_chat_row("Renew it", "Renewed.")]
    assert get_statuses(check_rows(base, [make_chat_row("Renew it", ""), base[0]])) == ["neutral", "regression"]


def test_tool_calls_compare_as_multiset():
    def make_call_rows(*names):
        calls = [{"id": f"{len(names)}{n}{name}", "name": name, "arguments": {"n": 1}} for n, name in enumerate(names)]
        return [make_row("Go", "", tool_calls=calls)]

    assert get_statuses(check_rows(make_call_rows("a", "b"), make_call_rows("b", "a"))) == ["neutral"]
    assert get_statuses(check_rows(make_call_rows("a", "b"), make_call_rows("a", "b", "b"))) == ["suspect"]


@pytest.mark.parametrize(
    ("replies", "status", "unstable"),
    [
        ([REFUSAL] * 2, "suspect", False),
        ([REFUSAL] * 3, "regression", False),
        ([REFUSAL, REFUSAL, "It works like so."], "suspect", True),
        (["It works like so.", "", "It works like so."], "suspect", True),
        (["", "", "It works like so."], "regression", True),
    ],
)
def test_status_over_repeats(replies, status, unstable):
    (case,) = check_rows(
        [make_row("Explain it.", "It works like so.")], [make_row("Explain it.", reply) for reply in replies]
    ).cases
    assert (case.status, case.unstable) == (status, unstable)


@pytest.mark.parametrize(("old", "new"), [("It works like so.", REFUSAL), (REFUSAL, "It works like so.")])
def test_pinned_case_fails_on_refusal_change(old, new):
    (case,) = build_suite(make_row("Explain it.", old)).cases
    assert diff_rows(make_row("Explain it.", new)).gate == "pass"
    driftline.pin("suite.json", [case.id[:6]])
    assert get_statuses(diff_rows(make_row("Explain it.", new))) == ["regression"]


@pytest.mark.parametrize(
    ("kind", "value", "good", "bad"),
    [
        ("include", "we're  SORRY", "We’re sorry.", "Too bad."),
        ("exclude", "coupon", "No.", "Take a Coupon."),
        ("regex", r"^\d+ days$", "30 days", "some days"),
        ("schema", {"properties": {"n": {"maximum": 3}}}, '```json\n{"n": 3}\n```', '{"n": 4}'),
        ("schema", {"type": "object"}, "{}", "Not JSON."),
    ],
)
def test_requirement_fails_on_any_reply(kind, value, good, bad):
    (case,) = build_suite(make_row("Go", good)).cases
    driftline.require("suite.json", case.id, [Requirement(kind, value)])
    assert diff_rows(make_row("Go", good)).gate == "pass"
    (result,) = diff_rows(make_row("Go", good), make_row("Go", good), make_row("Go", bad)).cases
    assert (result.status, result.findings[0].signal) == ("regression", "requirement")


@pytest.mark.parametrize(("kind", "value"), [("regex", "("), ("include", " "), ("schema", {"type": 3})])
def test_invalid_requirement_is_rejected(kind, value):
    (case,) = build_suite(make_row("Go", "Fine.")).cases
    with pytest.raises(InputError):
        driftline.require("suite.json", case.id, [Requirement(kind, value)])
    assert driftline.load_suite("suite.json").cases == (case,)
