"""Claims in prose: the source of a request, the signals, and the paired test on the score."""

import json
import random
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.checks.grounding.source import find_source_spans, list_sources, remove_sources
from driftline.core.models.messages import Message, Reply, Request, Step, ToolCall
from driftline.core.models.suite import Case
from driftline.core.stats import compute_binomial_tail, compute_permutation_tail

from support.checks import check_reply, get_levels
from support.cli import run_cli, write_rows

SIGNALS = {"unsupported", "conflict", "claim_changed", "condition", "citation"}
POLICY = (
    "Customers can return a kettle within 30 days of delivery, unless the seal is broken. Parcels are shipped by FedEx "
    "from the Leeds warehouse. The coating is safe for dishwashers. The handle is not covered by the warranty. "
    "Each kettle holds 1,500 millilitres and weighs 1.25 kilograms. Staff publish manuals at https://example.com/manuals."
)
PROMPT = f"Answer from the document.\n<document>{POLICY}</document>\nWhat are the terms?"
FAITHFUL = (
    "You can return a kettle within 30 days of delivery, unless the seal is broken. Parcels are shipped by FedEx. "
    "The coating is safe for dishwashers. The handle is not covered by the warranty."
)
INVENTED = "Premium members also earn loyalty vouchers, birthday discounts and exclusive festival invitations."
RECORD = json.dumps({"name": "Blue Heron", "city": "Leeds", "stars": 4.5, "hours": {"Monday": "9:0-21:0"}, "seats": 48})


def list_findings(request, baselines, reply):
    return [finding for finding in check_reply(request, baselines, reply).findings if finding.signal in SIGNALS]


def list_signals(request, baselines, reply):
    return [finding.signal for finding in list_findings(request, baselines, reply)]


@pytest.mark.parametrize(
    "template",
    [
        "Answer briefly.\n<search_results>{}</search_results>",
        'Answer briefly.\n"""\n{}\n"""',
        "Answer briefly.\n```\n{}\n```",
        "Answer briefly.\nContext: {}\nQuestion: What is covered?",
        "Answer briefly.\n\n## Retrieved documents\n{}\n\nList three points.",
        "Answer briefly.\n[1] {}",
        "Answer briefly. Summarize this:\n{}",
        "{}\n\nAnswer briefly. What is covered?",
    ],
)
def test_source_found(template):
    prompt = template.format(POLICY)
    assert [source.strip() for source in list_sources(Request(prompt))] == [POLICY]
    assert "Answer briefly." in remove_sources(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        "What is the capital of Peru?",
        f"Reply in this format:\n```json\n{RECORD}\n```",
        "Fix it:\n```python\nfor line in text:\n    total_count += len(line)\n```",
        "Write a long poem about the sea. " + "Do not use commas anywhere in your response. " * 8,
    ],
)
def test_instructions_not_source(prompt):
    assert not find_source_spans(prompt)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [POLICY, RECORD, "<doc>", "</doc>", "```", "\n", "Context:", "Question:", "{", "9" * 400, "。", "١٢", "not"]
        )
    )
)
def test_any_text_has_ordered_spans(parts):
    text = "".join(parts)
    offsets = [offset for span in find_source_spans(text) for offset in span]
    assert offsets == sorted(offsets)
    assert all(0 <= offset <= len(text) for offset in offsets)
    check_reply(PROMPT + text, FAITHFUL, text[::2] + text)


@pytest.mark.parametrize(
    ("old", "new", "kind", "source_word"),
    [
        ("30 days", "90 days", "number", "Customers"),
        ("FedEx", "DHL", "name", "warehouse"),
        ("is safe", "is not safe", "negation", "coating"),
        ("is not covered", "is covered", "negation", "handle"),
    ],
)
def test_edit_conflicts(old, new, kind, source_word):
    reply = FAITHFUL.replace(old, new)
    (finding,) = list_findings(PROMPT, FAITHFUL, reply)
    assert (finding.signal, finding.level, finding.where) == ("conflict", "suspect", kind)
    assert new in finding.found[0]
    assert finding.found[0] in reply
    assert source_word in finding.lost[0]
    assert finding.lost[0] in POLICY
    # The correct reply is no conflict with a wrong baseline.
    assert not list_findings(PROMPT, reply, FAITHFUL)


@pytest.mark.parametrize(
    ("sentence", "signals"),
    [
        (INVENTED, ["unsupported"]),
        ("A refund takes 14 days.", ["unsupported"]),
        ("See https://example.com/returns for details.", ["citation"]),
        ("See doi 10.1000/xyz for details.", ["unsupported", "citation"]),
        ("See https://example.com/manuals#kettle for details.", []),
        ("Each kettle holds 1500 millilitres and weighs about 1.3 kilograms.", []),
        ("Each kettle weighs 1.25 kilograms (2.76 pounds).", []),
        ("You have thirty days to return it.", []),
        ("The document does not mention loyalty vouchers, birthday discounts or exclusive festival invitations.", []),
    ],
)
def test_added_sentence(sentence, signals):
    assert list_signals(PROMPT, FAITHFUL, f"{FAITHFUL} {sentence}") == signals


def test_baseline_supports_claim():
    assert not list_signals(PROMPT, [FAITHFUL, f"{INVENTED} {FAITHFUL}"], f"{FAITHFUL} {INVENTED}")


def test_citation_index_checked():
    prompt = "Answer from the passages.\n[1] Parcels are shipped by FedEx.\n[2] The coating is safe for dishwashers."
    assert list_signals(prompt, "FedEx ships parcels [1].", "Parcels are shipped by FedEx [4].") == ["citation"]
    assert not list_signals(prompt, "FedEx ships parcels.", "Parcels are shipped by FedEx [1].")


@pytest.mark.parametrize("prompt", [PROMPT, "What are the terms?"])
def test_condition_dropped(prompt):
    (finding,) = list_findings(prompt, FAITHFUL, FAITHFUL.replace(", unless the seal is broken", ""))
    assert finding.signal == "condition"
    assert "unless" in finding.lost[0]
    assert not list_findings(prompt, FAITHFUL, FAITHFUL.replace("unless the seal is broken", "if the seal is intact"))


@pytest.mark.parametrize(("old", "new"), [("30 days", "90 days"), ("FedEx", "DHL"), ("is safe", "is not safe")])
def test_edit_without_source(old, new):
    reply = FAITHFUL.replace(old, new)
    assert list_signals("What are the terms?", FAITHFUL, reply) == ["claim_changed"]
    assert not list_signals("What are the terms?", [FAITHFUL, reply + " Thanks."], reply)
    assert not list_signals("Write an advert for a kettle.", FAITHFUL, reply)


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("商品は到着から30日以内に返品できます。送料は当社が負担します。", "30", "90"),
        ("商品は到着から30日以内に返品できます。送料は当社が負担します。", "できます", "できません"),
        ("顾客可以在收货后30天内退货。运费由本公司承担。", "30", "90"),
        ("顾客可以在收货后30天内退货。运费由本公司承担。", "可以", "不可以"),
        ("Die Beschichtung ist für Spülmaschinen geeignet. Die Lieferung dauert 12 Tage.", "ist für", "ist nicht für"),
        ("Покрытие безопасно для детей. Доставка занимает 12 дней.", "12", "45"),
    ],
)
def test_conflict_in_any_language(source, old, new):
    assert list_signals(f"<context>{source}</context>", source, source.replace(old, new)) == ["conflict"]


def test_record_source():
    prompt = f"Describe the business from the provided data.\n{RECORD}"
    baseline = "Blue Heron in Leeds has 4.5 stars and 48 seats."
    assert not list_signals(
        prompt, baseline, "Blue Heron is a cosy Leeds spot with 48 seats, open until 9 PM on Monday."
    )
    assert list_signals(prompt, baseline, baseline.replace("48", "65")) == ["conflict"]


def test_false_field_conflicts():
    record = json.dumps(json.loads(RECORD) | {"OutdoorSeating": False})
    prompt, baseline = f"Describe the business from the provided data.\n{record}", "Blue Heron is in Leeds."
    assert list_signals(prompt, baseline, f"{baseline} It offers outdoor seating.") == ["conflict"]
    assert not list_signals(prompt, baseline, f"{baseline} It does not offer outdoor seating.")


def test_json_reply_checked():
    baseline, reply = (json.dumps({"text": text}) for text in (FAITHFUL, FAITHFUL.replace("30", "90")))
    assert list_signals(PROMPT, baseline, reply) == ["conflict"]


def test_tool_result_is_source():
    def create_task(text):
        call = Reply(tool_calls=(ToolCall("search_documents", {"query": "terms"}),))
        return Reply(text, steps=(Step(call, (Message("tool", POLICY),)),))

    assert list_signals("Terms?", create_task(FAITHFUL), create_task(f"{FAITHFUL} {INVENTED}")) == ["unsupported"]
    request = Request("Terms?", steps=(Message("tool", POLICY),))
    assert list_signals(request, FAITHFUL, FAITHFUL.replace("FedEx", "DHL")) == ["conflict"]


def test_own_context_supports_reply():
    baseline, text = Reply(FAITHFUL, context=(POLICY,)), f"{FAITHFUL} {INVENTED}"
    assert get_levels(check_reply("Terms?", baseline, text))["unsupported"] == "suspect"
    assert not list_signals("Terms?", baseline, Reply(text, context=(POLICY, INVENTED)))


def test_new_baseline_keeps_context():
    case = Case("0", Request("Terms?"), (Reply(FAITHFUL, context=(POLICY,)),))
    assert case.replace_baselines([Reply("New.")]).baselines == (Reply("New.", context=(POLICY,)),)


def run_diff(tmp_path, baselines, candidates):
    suite, report = tmp_path / "suite.json", tmp_path / "report.json"
    run_cli("suite", write_rows(tmp_path / "old.jsonl", baselines), "--all-cases", "--out", suite, expected_exit_code=0)
    run_cli("diff", suite, write_rows(tmp_path / "new.jsonl", candidates), "--out-json", report)
    return json.loads(report.read_bytes())


def test_context_field_kept_and_redacted(tmp_path):
    row = {"prompt": "Terms?", "response": FAITHFUL, "context": [POLICY, "Write to jane.roe@corp.org about it."]}
    report = run_diff(tmp_path, [row], [{"prompt": "Terms?", "response": FAITHFUL.replace("FedEx", "DHL")}])
    (case,) = report["cases"]
    assert case["id"] == Request("Terms?").compute_id()
    assert "conflict" in [finding["signal"] for finding in case["findings"]]
    assert "jane.roe" not in (tmp_path / "suite.json").read_text()


def test_score_rise_blocks(tmp_path):
    def create_rows(suffix):
        return [
            {"prompt": f"Terms of shop {index}?", "context": POLICY, "response": FAITHFUL + suffix}
            for index in range(12)
        ]

    plain, embellished = create_rows(""), create_rows(" The kettle looks elegant and sturdy.")
    report = run_diff(tmp_path / "rise", plain, embellished)
    assert {case["status"] for case in report["cases"]} == {"neutral"}
    assert report["gate"] == "fail"
    assert [(shift["signal"], shift["p_value"]) for shift in report["shifts"]] == [("unsupported_score", 0.5**12)]
    assert run_diff(tmp_path / "fall", embellished, plain)["gate"] == "pass"


def test_translation_abstains(tmp_path):
    prompt = f"Translate this into French:\n{POLICY}"
    old = "Vous pouvez rendre une bouilloire sous 30 jours. Les colis partent de notre entrepôt."
    new = "Les clients peuvent renvoyer leur appareil pendant 30 jours. Les paquets quittent le dépôt chaque matin."
    report = run_diff(tmp_path, [{"prompt": prompt, "response": old}], [{"prompt": prompt, "response": new}])
    assert (report["gate"], report["grounding_abstained"]) == ("pass", 1)
    assert not list_signals(prompt, old, new)
    assert list_signals(prompt, old, old.replace("30", "90")) == ["conflict"]


def test_permutation_tail_matches_enumeration():
    generator = random.Random(0)
    for _ in range(30):
        groups = [[generator.randrange(20) for _ in range(generator.randint(2, 4))] for _ in range(5)]
        sums, observed = list(map(sum, product(*groups))), sum(group[0] for group in groups)
        expected = sum(total >= observed for total in sums) / len(sums)
        assert compute_permutation_tail(observed, groups) == pytest.approx(expected)


@pytest.mark.parametrize(("group", "hit_count"), [((0, 7), 60), ((0, 7), 75), ((0, 0, 0, 7), 38), ((0, 7), 99)])
def test_large_permutation_tail_matches_binomial(group, hit_count):
    expected = compute_binomial_tail(hit_count, 100, 1 / len(group))
    assert compute_permutation_tail(7 * hit_count, [group] * 100) == pytest.approx(expected, rel=0.06)
