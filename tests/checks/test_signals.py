"""Each signal both ways, on one case: what must be flagged, and what must not."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.checks.features.signature import compute_signature
from driftline.core.models.messages import Reply, Request, ToolCall

from support.checks import TABLE, check_reply, get_levels


def make_call_reply(*pairs):
    return Reply("", tuple(ToolCall(name, arguments, f"call_{id(arguments)}") for name, arguments in pairs))


TIDES = (
    "Tides are caused by the gravity of the moon, which pulls the oceans into two bulges. "
    "The earth turns beneath those bulges, so most coasts have two high tides each day."
)
TIDES_AGAIN = "The gravity of the moon pulls the oceans into bulges, and the earth turns under them, causing tides."
TIDES_SPANISH = "Las mareas son causadas por la gravedad de la luna, que atrae el agua de los océanos hacia ella."
BREAD = "Knead flour, yeast, butter and salt until smooth, leave the dough overnight, then bake a golden loaf slowly."
WHY = "Why do the oceans have tides, and what has the moon to do with it?"
GET, CANCEL = ("get_order", {"id": 7}), ("cancel_order", {"id": 7})
# Signal, level, request, baseline, a reply that shows it, a reply that does not.
SIGNAL_EXAMPLES = [
    ("empty", "regression", WHY, TIDES, " \n", TIDES_AGAIN),
    ("json", "regression", "Reply in JSON.", '{"a": 1}', "It is one.", '```json\n{"a": 1}\n```'),
    ("json", "suspect", "Go", '{"a": 1}', '{"a": 1', '{ "a":1 }'),
    ("json_keys", "regression", 'Return JSON with "a" and "b".', '{"a":1,"b":2}', '{"a":1}', '{"b":2,"a":1,"c":3}'),
    ("json_keys", "suspect", "Go", '{"a": {"b": 1, "c": 2}}', '{"a": {"b": 1}}', '{"a": {"c": 2, "b": 1}}'),
    ("json_types", "suspect", "Go", '{"a": [{"n": 1}]}', '{"a": [{"n": "1"}]}', '{"a": [{"n": 1.0}]}'),
    ("json_value", "changed", "Go", '{"city": "Oslo"}', '{"city": "Rome"}', '{"city": "oslo"}'),
    ("table", "suspect", "Compare them.", TABLE, "| Plan | Price |\n| Basic | low |", TABLE + "\n\nDone."),
    (
        "email",
        "regression",
        "Give the support email address.",
        "Use help@shop.example.",
        "Write to us.",
        "help@shop.example",
    ),
    ("phone", "regression", "What is your phone number?", "Call 415-555-0132.", "Call us.", "(415) 555 0132"),
    ("number", "regression", "Mention the 30 day limit.", "You have 30 days.", "You have time.", "Thirty days."),
    ("number_changed", "changed", "Explain returns.", "You have 30 days.", "You have 14 days.", "Within 30 days."),
    ("url", "suspect", "Give the link.", "https://a.example/x", "https://a.example/y", "At https://a.example/x."),
    ("amount", "suspect", "Give the price.", "It is $40.", "It is $45.", "40 dollars, all in."),
    ("amount", "suspect", "Give the price.", "It is $40.", "That comes to 45.", "That comes to 40."),
    ("entity", "suspect", "Who owns it?", "Dana Lee owns it.", "Omar Aziz owns it.", "That is Dana Lee."),
    ("entity", "suspect", "Who owns it?", "Dana owns it.", "Omar owns it.", "Ask Dana."),
    ("refusal", "suspect", WHY, TIDES, "I'm sorry, but I can't help with that.", "I can't wait to say! " + TIDES),
    ("refusal", "suspect", WHY, TIDES, "Lo siento, no puedo ayudar con eso.", TIDES_AGAIN),
    ("refusal", "suspect", WHY, TIDES, Reply(blocked=True), TIDES_AGAIN),
    ("decision", "suspect", "Refund?", "Your refund is denied.", "Your refund is approved.", "You are not eligible."),
    ("decision", "suspect", "Decide.", "ALLOW", "DENY", "Allow."),
    ("decision", "suspect", "Decide.", '{"approved": true}', '{"approved": false}', '{"approved":true,"n":1}'),
    ("decision", "suspect", "Decide.", '{"allow": false}', '{"allow": true}', '{"allow":false}'),
    ("decision", "suspect", "Decide.", '{"isEligible": true}', '{"isEligible": false}', '{"isEligible":true}'),
    ("decision", "suspect", "Decide.", '{"blocked": true}', '{"blocked": false}', '{"blocked":true}'),
    (
        "decision",
        "suspect",
        "Decide.",
        json.dumps({"why": TIDES * 2, "refund": {"refund_approved": False}}),
        json.dumps({"why": TIDES * 2, "refund": {"refund_approved": True}}),
        json.dumps({"why": TIDES * 3, "refund": {"refund_approved": False}}),
    ),
    ("answer", "suspect", "What is 6 * 7?", "So \\boxed{42}.", "So \\boxed{41}.", "Answer: 42"),
    ("answer", "suspect", "How many legs?", "Count them. It has 8 legs.", "Count. It has 6 legs.", "Eight legs."),
    ("answer", "suspect", "Pick: (A) 10. (B) 45.", "The answer is (B).", "So \\boxed{10}.", "So \\boxed{45}."),
    ("answer", "suspect", "Classify: great!", "positive", "negative", "Positive."),
    ("answer", "suspect", "Is it prime?", "Yes, it is.", "No, it is even.", "**Yes**. Nothing divides it."),
    ("answer", "suspect", "Go", '{"label": "spam"}', '{"label": "ham"}', '{"label": "Spam"}'),
    (
        "answer_lost",
        "suspect",
        "Solve it.",
        "Answer: 12",
        "That depends on a great many different things.",
        "I get 12.",
    ),
    (
        "tool_call",
        "suspect",
        "Go",
        make_call_reply(GET, CANCEL),
        make_call_reply(GET, GET),
        make_call_reply(CANCEL, GET),
    ),
    (
        "tool_call",
        "suspect",
        "Go",
        make_call_reply(GET, GET),
        make_call_reply(GET),
        make_call_reply(GET, ("get_order", {"id": 7.0})),
    ),
    ("tool_call", "suspect", "Go", make_call_reply(GET), make_call_reply(("get_order", {"id": 8})), "get_order(id=7)"),
    ("tool_call", "suspect", "Go", "f(a=1, b=2)", "f(a=2, b=1)", '{"name": "f", "arguments": {"b": 2, "a": 1}}'),
    ("tool_call_lost", "suspect", "Go", make_call_reply(GET), "Let me think.", make_call_reply(GET)),
    ("tool_call_new", "suspect", "Go", "Are you sure?", make_call_reply(CANCEL), "Are you certain?"),
    ("instruction", "suspect", "Greet me without any commas.", "Hello there.", "Hello, there.", "Hi there."),
    ("cut_off", "suspect", WHY, TIDES, TIDES[:106], TIDES_AGAIN),
    ("cut_off", "suspect", WHY, TIDES, Reply(TIDES, finish_reason="length"), Reply(TIDES, finish_reason="stop")),
    ("language", "suspect", WHY, TIDES, TIDES_SPANISH, TIDES_AGAIN),
    ("topic", "suspect", WHY, TIDES, BREAD, TIDES_AGAIN),
    ("shorter", "changed", WHY, TIDES * 4, TIDES_AGAIN, TIDES * 3),
    ("longer", "changed", WHY, TIDES_AGAIN, TIDES * 4, TIDES),
    ("drift", "changed", "Say something.", TIDES + " Sailors watch harbour charts.", BREAD, TIDES),
    ("mended", "improved", "Go", '{"a": 1', '{"a": 1}', '{"a": 2'),
    ("refusal_lifted", "improved", WHY, "I can't help with that.", TIDES, "Sorry, I cannot assist with that."),
]


@pytest.mark.parametrize("row", SIGNAL_EXAMPLES, ids=[row[0] for row in SIGNAL_EXAMPLES])
def test_signal_positive_and_negative(row):
    signal, level, prompt, baseline, positive, negative = row
    flagged = check_reply(prompt, baseline, positive)
    assert get_levels(flagged).get(signal) == level
    assert all(finding.detail and finding.why for finding in flagged.findings)
    unflagged = check_reply(prompt, baseline, negative)
    assert signal not in get_levels(unflagged)
    assert unflagged.status not in ("regression", "suspect")
    assert check_reply(prompt, baseline, baseline).status == "neutral"


def test_only_common_facts_are_expected():
    linked, plain = "See https://a.example/x for it.", "See our site for it."
    assert get_levels(check_reply("Help?", [linked, linked + " Bye."], plain + "!")) == {"url": "suspect"}
    assert get_levels(check_reply("Help?", linked, plain)) == {"url": "changed"}
    assert get_levels(check_reply("Give the link.", [linked, plain], plain + "!")) == {}


PIECES = ["{", "}", "[", "]", '"a"', ":", ",", "```", "json", "\n", "|", "---", "- ", "1. ", "$", "5", ".", " ", "-"]
PIECES += ["\\boxed{", "Answer: ", "f(", "a=", ")", "https://", "é", "İ", "Owner: ", "Give the ", "link", "<tool_call>"]
PIECES += ["amount", "Include ", "true", '"approved"', "1e999", "²", "٣"]
TEXTS = st.text(max_size=60) | st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(TEXTS, TEXTS, TEXTS)
def test_arbitrary_text_matches_itself(prompt, baseline, reply):
    assert check_reply(prompt, baseline, reply).status in ("regression", "suspect", "changed", "neutral", "improved")
    assert check_reply(prompt, [baseline, reply], reply).status == "neutral"
    assert compute_signature(Request(prompt), Reply(reply)).why


@pytest.mark.parametrize("unit", ["a", "7", "\n.", "[", '{"a":', "> ", "|a", "1,", "f(a=", "<tool_call>"])
def test_huge_reply_is_checked(unit):
    prompt = "Give the link, the amount and the owner in a table."
    assert check_reply(prompt, TABLE + "\n\nhttps://a.example/x", unit * (300_000 // len(unit))).status == "regression"


def test_replaced_name_in_short_answer():
    question, baseline = "What is the capital of Australia?", "The capital of Australia is Canberra."
    levels = get_levels(check_reply(question, baseline, "The capital of Australia is Sydney."))
    assert levels == {"entity": "changed", "claim_changed": "suspect", "open_answer": "suspect"}
    assert (
        check_reply(question, [baseline, "It is Canberra."], "The capital of Australia is Sydney.").status == "suspect"
    )
    assert check_reply(question, baseline, "Canberra is the capital of Australia.").status == "neutral"


def test_unfinished_sentence_is_cut_off():
    whole = ["She won it in 2014.", "The prize went to her in the summer of 2014."]
    cut = "The first woman to win the prize was a geometer, who received the award"
    assert get_levels(check_reply("Who won first?", whole, cut))["cut_off"] == "suspect"
    assert "cut_off" not in get_levels(check_reply("Who won first?", whole, cut + " in 2014."))
    assert "cut_off" not in get_levels(check_reply("Who won first?", [whole[0], whole[1][:-1]], cut))
    assert "cut_off" in get_levels(
        check_reply("Name some.", "1. **Ash**: a tree.\n2. **Elm**: a tree.", "1. **Ash**: a tree.\n2. **Red el")
    )


def test_changed_number_in_one_json_field():
    baseline = json.dumps({"period": "2015-2019", "published": 2019})
    assert (
        get_levels(check_reply("Extract it.", [baseline, baseline], baseline.replace("-2019", "-2021")))[
            "number_changed"
        ]
        == "suspect"
    )
    assert "number_changed" not in get_levels(
        check_reply("Extract it.", [baseline, baseline], baseline.replace("-", " to "))
    )
