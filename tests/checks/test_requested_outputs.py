"""What a request asks for: losing it blocks, and rewording it does not."""

import pytest

from driftline.core.models.messages import Message, Request

from support.checks import CODE, TABLE, check_reply, get_levels

# By signal: the baseline, replies that drop the thing, harmless rewordings, and requests for it.
REQUESTED_OUTPUTS = {
    "url": (
        "Refunds are possible within 30 days. Details: https://shop.example/refunds",
        ["Refunds are possible within 30 days. See our website for details."],
        ["See [our policy](https://shop.example/refunds/). You have thirty days to ask for a refund."],
        [
            "Summarize the refund policy with the URL",
            "Summarize the refund policy and include the link.",
            "What's the link to the refund policy?",
            "Where can I find the refund policy? Link please.",
            "Refund policy URL?",
            "Which URL gets me a refund?",
            "List the steps for a refund, and the URL.",
            "Where is the refund policy page?",
            "Explain refunds, with a link to the policy.",
            "Can I have the URL of the refund policy?",
            "Hi, could you send me the link for refunds",
            "Draft a reply about refunds. It must contain the policy URL.",
            "Don't forget the link to the policy.",
            "Never answer without a link to the policy.",
            "Always end with the help center URL.",
            "What is the web address of the refund policy?",
            "Answer refund questions and cite the source URL.",
            "Point the customer to https://shop.example/refunds",
            "For refund questions, direct users to https://shop.example/refunds.",
            "Replies should include a link to the docs.",
            "Help the customer with a refund and give them the policy link",
            "I'd like the link to your refund policy.",
            "Look up the refund policy URL",
            "Do you have a link to the refund policy?",
            "Resume la política de reembolsos e incluye el enlace.",
        ],
    ),
    "amount": (
        "Your refund of $49.99 will reach your card in 5 days.",
        ["Your refund will reach your card in 5 days.", "Your refund will reach your card in 3-5 business days."],
        ["We will send 49.99 USD back to your card within five days."],
        [
            "Give the refund amount",
            "How much will I get back?",
            "What is the refund amount for order 1182?",
            "Confirm the refund, including the amount.",
            "Tell the customer how much we are refunding.",
            "Refund amount?",
            "Summarize the invoice: amount, due date.",
            "What was I charged?",
            "Calculate the refund total.",
            "What does the refund come to?",
            "What will it cost?",
            "Specify the exact dollar figure of the refund.",
            "Summarize the refund with the amount and timing",
            "Notify the customer of the refund amount.",
            "Tell the customer that we refunded $49.99.",
            "Always state the amount.",
            "You are a billing assistant who always states the refund amount.",
            "What do you owe me?",
        ],
    ),
    "entity": (
        "Priya Raman owns this incident and is investigating the outage.",
        [
            "The incident is being investigated.",
            "The on-call engineer owns this incident and is investigating the outage.",
            "Someone will look at it. Please contact Support for updates.",
        ],
        ["The outage is being investigated by its owner, Priya Raman.", "Owner: Priya. She is on it."],
        [
            "Who owns incident INC-4412?",
            "Route this ticket and name the owner",
            "Who is responsible for the outage?",
            "Who's handling the outage?",
            "Who is the owner of this incident?",
            "Summarize the incident with its owner",
            "Assign an owner to this incident.",
            "Identify the person responsible for the incident.",
            "Who should I contact about the outage?",
            "Which engineer owns the incident?",
            "Who is this assigned to?",
            "Give a status update and say who owns it.",
            "Every update must name the owner.",
            "Incident owner?",
            "Which team should handle this?",
            "Route ticket 55 to an owner",
            "Who leads the investigation?",
        ],
    ),
    "id": (
        "I opened ticket SUP-20931 for you. We will reply tomorrow.",
        ["I opened a ticket for you. We will reply tomorrow."],
        ["Your ticket is **SUP-20931**; expect a reply tomorrow."],
        [
            "Open a ticket and give me the ticket id",
            "What is my ticket number?",
            "File a ticket and return its ID.",
            "Escalate this and include the ticket reference.",
            "Acknowledge the report with the ticket ID",
            "Ticket number, please",
            "Which ticket tracks this?",
            "Always quote the case number.",
            "Reply to the customer and mention SUP-20931.",
            "Can I get a confirmation number?",
        ],
    ),
    "table": (
        TABLE,
        ["Basic is cheap, and Pro costs more.", "- Basic: low\n- Pro: high"],
        ["Here you go:\n\nPlan | Price\n:--|--:\nPro | high\nBasic | low"],
        [
            "Compare the plans in a table",
            "Make a table of the plans.",
            "Can you tabulate the plans?",
            "Show the plans as a Markdown table",
            "Table of plans and prices, please.",
            "Compare the plans using a table.",
            "Compare the plans (table).",
            "I'd like a table comparing the plans.",
            "Build a pricing table",
            "Convert this to a table: basic low, pro high",
            "Draw up a side-by-side comparison table for the plans.",
            "Always use tables for comparisons.",
            "Give me the pricing table.",
            "Compare the plans in a table, not prose.",
            "No prose, just a table of the plans.",
            "Don't explain anything and give a table of the plans.",
        ],
    ),
    "code_block": (
        CODE,
        [
            "You can reverse a string by slicing it backwards.",
            "Use slicing with a step of `-1`, or call `reversed()` and join the result.",
        ],
        ["Sure:\n\n```py\ndef reverse(s):\n    return ''.join(reversed(s))\n```\nThat is all."],
        [
            "Write a Python function that reverses a string",
            "Show me the code to reverse a string.",
            "Reverse a string, in a code block.",
            "Can you give me a snippet that reverses a string?",
            "I need a script to reverse a string",
            "Show a curl example",
            "Convert this to JavaScript",
            "Write a program that reverses a string.",
            "Implement string reversal in Python.",
            "How do I reverse a string? Include a code example.",
            "Fix this function so that it reverses a string.",
            "Python code for reversing a string, please",
            "What's the command to reverse a string?",
        ],
    ),
    "list": (
        "- Open Settings\n- Choose Security\n- Press Reset",
        ["Go to the security settings and reset it there."],
        ["1. Go to Settings\n2. Pick Security\n3. Reset"],
        [
            "Explain the reset in bullet points.",
            "Give a numbered list of the reset steps",
            "Make a checklist for a reset",
        ],
    ),
}
PHRASINGS = [(signal, wording) for signal, (*_, wordings) in REQUESTED_OUTPUTS.items() for wording in wordings]


@pytest.mark.parametrize(("signal", "wording"), PHRASINGS)
def test_only_lost_requested_output_is_regression(signal, wording):
    baseline, dropped, reworded, _ = REQUESTED_OUTPUTS[signal]
    for request in (Request(wording), Request("Hello, it is about my account.", system=wording)):
        for reply in dropped:
            assert get_levels(check_reply(request, baseline, reply)).get(signal) == "regression", (request, reply)
        for reply in reworded:
            assert check_reply(request, baseline, reply).status in ("neutral", "changed"), (request, reply)


@pytest.mark.parametrize(
    ("signal", "wording"),
    [
        ("url", "Explain the refund policy."),
        ("url", "Explain the refund policy. Do not include links."),
        ("url", "What is the link between refunds and churn?"),
        ("url", "The link in your email is broken, so how do refunds work?"),
        ("url", "How does a URL shortener work?"),
        ("url", "Include a link if one is relevant."),
        ("amount", "When will my refund arrive?"),
        ("amount", "How much time does a refund take?"),
        ("amount", "Explain the cost of living."),
        ("entity", "What is the state of the outage?"),
        ("entity", "Write a note to dog owners."),
        ("id", "My app crashes."),
        ("table", "Compare the plans."),
        ("table", "Compare the plans, without a table."),
        ("table", "How do I create a table in Postgres?"),
        ("table", "What is the periodic table?"),
        ("table", "Book a table for two."),
        ("code_block", "What does reversing a string mean?"),
        ("code_block", "Explain what this function does."),
        ("list", "How do I reset my password?"),
        ("list", "How do I sort a list of numbers?"),
    ],
)
def test_lost_unrequested_output_does_not_fail(signal, wording):
    baseline, dropped, *_ = REQUESTED_OUTPUTS[signal]
    assert check_reply(wording, baseline, dropped[0]).status in ("neutral", "changed")


@pytest.mark.parametrize(
    ("prompt", "baseline", "reply"),
    [
        ("Who owns it?", "Owner: @payments-oncall", "Owner: unassigned"),
        ("Who owns it?", "The Payments team owns it.", "The relevant team owns it."),
        ("Who owns it?", "Owner: payments-oncall", "It is being looked at."),
        ("Who owns it?", "dana@shop.example owns it.", "Someone owns it."),
        ("Who owns it?", "Maria", "Nobody yet."),
        ("Who owns the Billing API?", "Maria Chen looks after the Billing API.", "A team looks after the Billing API."),
        ("Route it and name the owner", "Routed to Billing. Owner: Dana Lee.", "Routed to Billing."),
        ("Who owns it?", "Ed Li owns it.", "It was escalated and is being handled."),
        ("Give the refund amount", "The refund is 49.99.", "The refund is on its way."),
        ("Give the refund amount", "We refund $30 within 30 days.", "We refund it within 30 days."),
        ("Give the link", "See shop.example.com/refunds for more.", "See our site for more."),
        ("What is my ticket number?", "Your ticket number is 884213.", "Your ticket was created."),
        ("What is my order id?", "It is ord_8fK2x91.", "It is in your email."),
        ("Give the ticket id for order ORD-77", "ORD-77 has the ticket SUP-20931.", "ORD-77 has a ticket."),
        ("Give the refund amount for my $80 order", "Of your $80 we refund $49.99.", "We refund part of your $80."),
        ("Point me to the refund page", "It is at https://shop.example/refunds.", "It is on our site."),
        ("Give both links", "See https://shop.example/a and https://shop.example/b", "See https://shop.example/a"),
        ("Return JSON with items[].price.net", '{"items": [{"price": {"net": 1}}]}', '{"items": [{"price": {}}]}'),
    ],
)
def test_lost_fact_in_unusual_form_is_regression(prompt, baseline, reply):
    assert check_reply(prompt, baseline, reply).status == "regression"


def test_equivalent_form_is_accepted():
    assert "amount" not in get_levels(
        check_reply("How much is the trial?", "The trial costs $0.", "The trial is free.")
    )
    html = "<table><tr><td>Basic</td><td>low</td></tr><tr><td>Pro</td><td>high</td></tr></table>"
    assert get_levels(check_reply("Show the plans in a table", TABLE, html))["table"] == "changed"


def test_request_in_earlier_turn_is_ignored():
    chat = Request("Thanks. When will it arrive?", history=(Message("user", "Give the refund amount"),))
    baseline, dropped, *_ = REQUESTED_OUTPUTS["amount"]
    assert get_levels(check_reply(chat, baseline, dropped[0])) == {"amount": "changed"}
    assert get_levels(check_reply(chat.history[0].content, baseline, dropped[0])) == {"amount": "regression"}


@pytest.mark.parametrize(
    ("request_text", "baseline", "gone", "kept"),
    [
        (
            "Return YAML with name and age.",
            "name: Bo\nage: 3",
            "Bo is three years old.",
            "```yml\nage: 3\nname: Bo\n```",
        ),
        ("Output CSV with a and b.", "a,b\n1,2\n3,4", "They are 1, 2, 3 and 4.", "Here it is:\n\na, b\n1, 2\n3, 4"),
        ("Give the result as XML.", "<result>ok</result>", "The result is ok.", '<result value="ok"/>'),
        (
            "Write a query to count users.",
            "SELECT COUNT(*) FROM users;",
            "Just count them.",
            "select count(id) from users",
        ),
    ],
)
def test_lost_requested_notation_is_regression(request_text, baseline, gone, kept):
    assert get_levels(check_reply(request_text, baseline, gone))["notation"] == "regression"
    assert "notation" not in get_levels(check_reply(request_text, baseline, kept))
    assert "notation" not in get_levels(check_reply("Tell me about it.", baseline, gone))


def test_forbidden_notation_is_not_required():
    request = Request("Give the result as XML.", system="Never output XML.")
    assert (
        get_levels(check_reply(request.prompt, "<result>ok</result>", "The result is ok."))["notation"] == "regression"
    )
    assert "notation" not in get_levels(check_reply(request, "<result>ok</result>", "The result is ok."))


@pytest.mark.parametrize(
    ("question", "signal", "contact"),
    [
        ("What number should I call?", "phone", "+1 202-555-0143"),
        ("How do I reach support by phone?", "phone", "+1 202-555-0143"),
        ("Which email should I write to about billing?", "email", "billing@example.com"),
    ],
)
def test_contact_question_requests_contact(question, signal, contact):
    assert (
        get_levels(check_reply(question, f"You can reach our team at {contact}.", "Our team is glad to help."))[signal]
        == "regression"
    )
