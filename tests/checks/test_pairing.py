"""Pairing by key, by masked request and by question."""

import json
import random
import uuid

import pytest

import driftline
from driftline import Config

from support.cli import write_rows

PASSAGES = [f"Policy {name} allows returns within {index + 10} days." for index, name in enumerate("ABCDEFGHIJKLMNOP")]
NAMES = ["Alice Moreau", "Bob Tanaka", "Carol Singh", "Dmitri Okafor", "Eva Lindgren"]
OLD_TEMPLATE = "Answer from the context in under 100 words.\n\nContext:\n{context}\n\nQuestion: {question}"
NEW_TEMPLATES = [
    "Use only the context. Answer in under 150 words.\n\nContext:\n{context}\n\nQuestion: {question}",
    "You are a support agent.\nCustomer question: {question}\n\nDocuments:\n{context}\n\nBe concise.",
    "<context>\n{context}\n</context>\n<question>{question}</question>",
]


def make_row(prompt, response="Done.", **fields):
    return {"prompt": prompt, "response": response, **fields}


def make_question(index):
    return f"Where is order {1000 + index}?"


def make_reply(index):
    return f"Order {1000 + index} is on its way."


def make_timestamp(rng):
    return f"2026-03-{rng.randint(10, 28)}T{rng.randint(10, 23)}:{rng.randint(10, 59)}:{rng.randint(10, 59)}Z"


def fill_volatile_values(template, rng, **fields):
    request_id = uuid.UUID(int=rng.getrandbits(128))
    return template.format(time=make_timestamp(rng), uuid=request_id, hex=f"a{request_id.hex[:11]}", **fields)


def make_retrieval_rows(template, seed=None, format_passage="{1}".format):
    rows, rng = [], random.Random(seed)
    for index in range(30):
        passages = random.Random(index).sample(PASSAGES, 4)
        if seed is not None:
            rng.shuffle(passages)
        context = "\n".join(format_passage(number, text) for number, text in enumerate(passages, 1))
        rows.append(make_row(template.format(context=context, question=make_question(index)), make_reply(index)))
    return rows


def check_rows(baseline, candidate, **settings):
    paths = write_rows("base.jsonl", baseline), write_rows("new.jsonl", candidate)
    return driftline.check(*paths, config=Config(**settings))


def build_suite(rows, **settings):
    return driftline.build_suite(write_rows("base.jsonl", rows), "suite.json", config=Config(**settings))


def get_statuses(report):
    return [case.status for case in sorted(report.cases, key=lambda case: case.source_line)]


@pytest.mark.parametrize(
    "template",
    [
        "[{time}] {question}",
        "Current time: {time}\n{question}",
        "{question} (sent at {time})",
        "{question}\n{time}",
        "It is {time}. {question}",
        "request_id={hex} trace_id={uuid}\n{question}",
        "{question}\n\nRequest ID: {uuid}",
        '{{"timestamp": "{time}", "question": "{question}"}}',
    ],
)
def test_volatile_user_turn_pairs(template):
    rng = random.Random(0)
    baseline, candidate = (
        [make_row(fill_volatile_values(template, rng, question=make_question(n)), make_reply(n)) for n in range(30)]
        for _ in range(2)
    )
    report = check_rows(baseline, candidate[::-1])
    assert (report.candidate.by_masked_request, report.statuses["neutral"]) == (30, 30)


def test_volatile_system_text_makes_samples():
    rng = random.Random(0)
    baseline, candidate = (
        [
            make_row(make_question(n), f"{make_reply(n)}{'!' * repeat}", system=f"Be kind. Now: {make_timestamp(rng)}")
            for repeat in range(3)
            for n in range(30)
        ]
        for _ in range(2)
    )
    cases = build_suite(baseline).suite.cases
    assert [(len(case.baselines), case.id) for case in cases] == [(3, case.request.compute_id()) for case in cases]
    for rows in (baseline, candidate):
        report = driftline.diff("suite.json", write_rows("new.jsonl", rows))
        assert (report.gate, report.counts.graded, report.candidate.unmatched) == ("pass", 90, 0)
    assert (build_suite(candidate).added, len(cases)) == (0, 30)


@pytest.mark.parametrize(("amount", "status"), [(20, "neutral"), (2000, "missing")])
def test_tool_result_masks_only_metadata(amount, status):
    def make_tool_row(**result):
        steps = [
            {"role": "assistant", "tool_calls": [{"id": "1", "name": "get_order", "arguments": {}}]},
            {"role": "tool", "tool_call_id": "1", "content": json.dumps(result)},
        ]
        return make_row("Refund it", steps=steps)

    baseline = make_tool_row(request_id="a81", at="2026-03-01T10:00:07Z", latency_ms=31, amount=20)
    candidate = make_tool_row(request_id="f02", at="2026-03-02T11:30:41Z", latency_ms=8, amount=amount)
    assert get_statuses(check_rows([baseline], [candidate], unit="call")) == [status]


@pytest.mark.parametrize(
    "template",
    [
        "What happened at {time}?",
        "Convert to Unix time:\n{time}",
        "Which weekday is this?\n{time}",
        "Book a table, at {time}",
        "Cancel order {uuid}",
        "Cancel my order ({uuid})",
        "Request id {hex} failed, why?",
        "Why did this request fail?\nrequest_id: {hex}",
        "How long did it take?\n{time} Start\n2026-03-29T10:00:01Z End",
        "{time}",
    ],
)
def test_subject_value_is_not_masked(template):
    rng = random.Random(0)
    baseline, candidate = ([make_row(fill_volatile_values(template, rng))] for _ in range(2))
    assert get_statuses(check_rows(baseline, candidate)) == ["missing"]


def test_quoted_id_is_not_masked():
    rows = [make_row(f"Explain the failure.\nrequest_id: {value}", f"{value} timed out.") for value in ("ab1", "cd2")]
    assert get_statuses(check_rows(rows, [rows[1] | {"system": "New."}])) == ["missing", "neutral"]


@pytest.mark.parametrize("format_passage", ["{1}".format, "[{}] {}".format, "Document {}: {}\n".format])
@pytest.mark.parametrize("template", [OLD_TEMPLATE, *NEW_TEMPLATES])
def test_question_pairs_across_templates_and_orders(template, format_passage):
    baseline = make_retrieval_rows(OLD_TEMPLATE, None, format_passage)
    report = check_rows(baseline, make_retrieval_rows(template, 1, format_passage)[::-1])
    assert (report.candidate.by_question + report.candidate.by_request, report.statuses["neutral"]) == (30, 30)


def test_inline_template_edit_pairs():
    baseline, candidate = (
        [make_row(f"{prefix} {make_question(n)}", make_reply(n)) for n in range(30)]
        for prefix in ("Answer briefly:", "You are a support agent. Reply to the customer:")
    )
    assert check_rows(baseline, candidate).candidate.by_question == 30


def test_refresh_and_accept_use_question():
    case_ids = [case.id for case in build_suite(make_retrieval_rows(OLD_TEMPLATE)).suite.cases]
    candidate = [row | {"response": row["response"] + " Thanks!"} for row in make_retrieval_rows(NEW_TEMPLATES[1], 1)]
    assert [case.id for case in build_suite(candidate).suite.cases] == case_ids
    driftline.diff("suite.json", write_rows("new.jsonl", candidate))
    assert list(driftline.accept("suite.json", everything=True).accepted) == case_ids


def test_popular_question_is_not_template():
    baseline, candidate = (
        [make_row(f"Report {n} is attached.\n{questions[n % 2]}") for n in range(30)]
        for questions in (("Who wrote it?", "Is it signed?"), ("How long is it?", "Is it dated?"))
    )
    assert check_rows(baseline, candidate).statuses["missing"] == 30


def test_question_under_two_templates_is_missing():
    candidate = [*make_retrieval_rows(f"{tone}\n{OLD_TEMPLATE}") for tone in ("Be formal.", "Be casual.")]
    assert check_rows(make_retrieval_rows(OLD_TEMPLATE), candidate).statuses["missing"] == 30


@pytest.mark.parametrize(
    ("template", "swapped"),
    [
        ("From: Alice\nTo: Bob\nSend {}.", "From: Bob\nTo: Alice\nSend {}."),
        ("Pick for {}.\nA. The sky is blue at noon.\nB. The sky is red at noon.", None),
        ("Summarize this.\nReport {}", "Translate this.\nReport {}"),
    ],
)
def test_meaningful_change_is_missing(template, swapped):
    swapped = swapped or template.replace("blue", "?").replace("red", "blue").replace("?", "red")
    baseline, candidate = (
        [make_row(templates[n % 2].format(n)) for n in range(30)]
        for templates in ((template, swapped), (swapped, template))
    )
    assert check_rows(baseline, candidate).statuses["missing"] == 30


@pytest.mark.parametrize("seed", range(60))
def test_different_values_never_pair(seed):
    rng = random.Random(seed)
    field = rng.choice(["order", "name", "amount"])
    layout = rng.choice(
        [
            "Refund ${amount} to {name} for order {order}. It is ticket {index}.",
            "Order: {order}\nCustomer: {name}\nAmount: ${amount}\nWhat about ticket {index}?",
            "Context:\nOrder {order} belongs to {name}.\nIts total is ${amount}.\n\nIs ticket {index} valid?",
            "Customer: {name}. Order {order} cost {amount} dollars. Ticket {index} is open.",
            "{name}\n#{order}\n{amount} EUR\nTicket {index}",
        ]
    )
    pool_size = rng.choice([1, 2, 30])
    header = rng.choice(["", "[{time}] ", "request_id: {uuid}\n"])

    def make_rows(offset, instruction):
        rows = []
        for index in range(20):
            numbers = dict.fromkeys(["order", "name", "amount"], index % pool_size * 2)
            numbers[field] += offset
            values = {"order": 1041 + numbers["order"], "amount": 20 + numbers["amount"], "index": index}
            prompt = fill_volatile_values(header + layout, rng, name=NAMES[numbers["name"] % 5], **values)
            rows.append(make_row(f"{prompt}\n{instruction}"))
        return rows

    baseline, instruction = make_rows(0, "Be brief."), rng.choice(["Be brief.", "Answer politely."])
    assert check_rows(baseline, make_rows(0, instruction)).statuses["missing"] == 0
    assert check_rows(baseline, make_rows(1, instruction)).statuses["missing"] == 20


def test_declared_key_joins_different_requests():
    baseline = [make_row(f"Wording {n}", f"Reply {n}.", id="a") for n in range(3)]
    assert [len(case.baselines) for case in build_suite(baseline, key="id").suite.cases] == [3]
    candidate = [make_row("Another", "Reply 0.", id="a"), make_row("Wording 0", id="b")]
    pairing = driftline.diff("suite.json", write_rows("new.jsonl", candidate)).candidate
    assert (pairing.by_key, pairing.unmatched) == (1, 1)


@pytest.mark.parametrize("key", ["", "case_id"])
def test_two_keys_make_two_cases(key):
    rows = [make_row("Hi", "Hello.", case_id="a"), make_row("Hi", "Hello.", case_id="b")]
    report = check_rows(rows, [rows[1] | {"response": ""}, rows[0]], key=key)
    assert get_statuses(report) == ["neutral", "regression"]
    assert [case.id for case in check_rows(rows[::-1], rows, key=key).cases] == [case.id for case in report.cases]
    assert get_statuses(check_rows(rows, rows[:1], key=key)) == ["neutral", "missing"]
    assert [build_suite(part, key=key).added for part in (rows[:1], rows, rows)] == [1, 1, 0]


def test_detected_key_pairs_reworded_request():
    baseline, candidate = (
        [make_row(text.format(n), make_reply(n), test_id=n) for n in range(1, 4)]
        for text in ("Find {}", "{} is where?")
    )
    assert check_rows(baseline, candidate).candidate.by_key == 3


@pytest.mark.parametrize("keys", [(2, 3, 1), (7, 8, 9), (1, 1, 1)])
def test_unreliable_detected_key_is_ignored(keys):
    baseline, candidate = (
        [make_row(make_question(n), make_reply(n), task_id=key) for n, key in enumerate(values)]
        for values in ((1, 2, 3), keys)
    )
    for report in (check_rows(baseline, candidate), check_rows(candidate, baseline)):
        assert (report.candidate.by_request, report.statuses["neutral"]) == (3, 3)


def test_missing_case_has_nearest_request():
    others = [make_row(f"Unrelated text number {n}") for n in range(300)]
    report = check_rows([make_row("Please refund order 1041 now")], [*others, make_row("Please refund order 1042 now")])
    nearest = report.cases[0].nearest_request
    differences = [(difference.part, difference.baseline, difference.candidate) for difference in nearest.differences]
    assert (nearest.source_line, differences) == (301, [("prompt", "1041", "1042")])
