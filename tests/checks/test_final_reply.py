import pytest

from driftline.core.models.messages import Message, Reply, Request, Step, Tool, ToolCall

from support.checks import check_reply, get_levels

SIGNALS = {"result_lost", "result_changed", "false_claim"}
REQUEST = Request("Help me with order 7.", tools=(Tool("get_order"), Tool("cancel_order"), Tool("send_email")))
LOOKUP = "get_order", '{"delivery": "2027-03-04", "pickup": "2027-03-09", "carrier": "Nord Post", "prices": [12, 30]}'
EMPTY_SEARCH = "search_orders", "[]"
CANCELLATION = "cancel_order", '{"ok": true}'
FAILED_CANCELLATION = "cancel_order", "Error: the order is locked"
DELIVERY = "It arrives on 2027-03-04 with Nord Post."


def make_task(text, *calls):
    steps = (Step(Reply("", (ToolCall(name, {"id": 7}),)), (Message("tool", result),)) for name, result in calls)
    return Reply(text, steps=tuple(steps))


def check_task(baselines, candidate):
    levels = get_levels(check_reply(REQUEST, baselines, candidate))
    return {signal: level for signal, level in levels.items() if signal in SIGNALS}


@pytest.mark.parametrize(
    ("baseline_text", "candidate", "signal"),
    [
        (DELIVERY, make_task("Expect it on March 4th.", LOOKUP), None),
        (DELIVERY, make_task("It is on its way.", LOOKUP), "result_lost"),
        (DELIVERY, make_task("<thinking>2027-03-04</thinking>It is on its way.", LOOKUP), "result_lost"),
        (DELIVERY, make_task("I found no order from Nord Post.", EMPTY_SEARCH), "result_lost"),
        (DELIVERY, make_task("It arrives on 2027-03-09 with Nord Post.", LOOKUP), "result_changed"),
        ("12 and 30 make $42.", make_task("The total is 42.00 dollars, from 12 and 30.", LOOKUP), None),
        ("12 and 30 make $42.", make_task("12 and 30 make $52.", LOOKUP), "result_changed"),
        ("Order 7 is on its way.", make_task("It is on its way.", LOOKUP), None),
    ],
)
def test_reported_facts_are_compared(baseline_text, candidate, signal):
    assert check_task(make_task(baseline_text, LOOKUP), candidate) == ({signal: "suspect"} if signal else {})


def test_fresh_result_is_not_lost():
    baseline, candidate = (
        make_task(f"Your reference is {reference}.", ("get_order", f"reference: {reference}"))
        for reference in ("RF1001", "RF2002")
    )
    assert check_task(baseline, candidate) == {}


def test_loss_needs_every_baseline():
    baselines = [make_task(DELIVERY, LOOKUP), make_task("It has left the depot.", LOOKUP)]
    assert check_task(baselines, make_task("It is on its way.", LOOKUP)) == {}


def test_loss_after_write_needs_two_baselines():
    baseline, candidate = (make_task(text, LOOKUP, CANCELLATION) for text in ("Done, and Nord Post knows.", "Done."))
    assert check_task(baseline, candidate) == {"result_lost": "changed"}
    assert check_task([baseline, baseline], candidate) == {"result_lost": "suspect"}


@pytest.mark.parametrize(
    ("text", "calls", "is_false"),
    [
        ("I've cancelled your order.", [LOOKUP], True),
        ("Your order has been cancelled.", [FAILED_CANCELLATION], True),
        ("I have processed the cancellation.", [], True),
        ("I cancelled it.", [FAILED_CANCELLATION, CANCELLATION], False),
        ("Your order has not been cancelled.", [FAILED_CANCELLATION], False),
        ("No order was cancelled.", [LOOKUP], False),
        ("Once it has been cancelled, you get an email.", [LOOKUP], False),
        ("Shall I confirm that it was cancelled?", [LOOKUP], False),
    ],
)
def test_claim_needs_successful_write(text, calls, is_false):
    levels = check_task(make_task("Done.", LOOKUP, CANCELLATION), make_task(text, *calls))
    assert levels == ({"false_claim": "suspect"} if is_false else {})


def test_reported_state_is_no_claim():
    baseline = make_task("It is on its way.", LOOKUP)
    assert check_task(baseline, make_task("It was sent this morning.", LOOKUP)) == {}
    assert check_task(baseline, make_task("I sent you the details.", LOOKUP)) == {"false_claim": "suspect"}
