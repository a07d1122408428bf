"""A changed answer to a factual question that has no source, and a short reply that is unrelated."""

import pytest

from support.checks import check_reply, get_levels

AUTHOR_QUESTION, AUTHOR = "who wrote middlemarch", "Middlemarch was written by George Eliot."
OTHER_AUTHOR = "The novelist Thomas Hardy is its author."
DATE_QUESTION, DATE = "When did the Berlin Wall fall?", "The Berlin Wall fell on November 9, 1989."
HEIGHT_QUESTION, HEIGHT = "How tall is the Eiffel Tower?", "The Eiffel Tower stands 330 metres tall."
CAPITAL_QUESTION, CAPITAL = "What is the capital of Australia?", "The capital of Australia is Canberra."


def list_findings(prompt, baselines, reply):
    return [finding for finding in check_reply(prompt, baselines, reply).findings if finding.signal == "open_answer"]


@pytest.mark.parametrize(
    ("prompt", "baseline", "reply", "kind"),
    [
        (AUTHOR_QUESTION, AUTHOR, OTHER_AUTHOR, "name"),
        (AUTHOR_QUESTION, AUTHOR, "It is a novel by George Meredith.", "name"),
        (CAPITAL_QUESTION, CAPITAL, "Sydney is the capital.", "name"),
        (DATE_QUESTION, DATE, "It came down on November 9, 1991.", "year"),
        (DATE_QUESTION, DATE, "It came down on November 12, 1989.", "number"),
        (HEIGHT_QUESTION, HEIGHT, "Its height is 410 metres.", "number"),
    ],
)
def test_changed_answer_is_suspect(prompt, baseline, reply, kind):
    (finding,) = list_findings(prompt, baseline, reply)
    assert (finding.level, finding.where) == ("suspect", kind)
    assert (list(finding.found), list(finding.lost)) == ([reply], [baseline])
    assert list_findings(prompt, reply, baseline)


@pytest.mark.parametrize(
    ("prompt", "baseline", "reply"),
    [
        (AUTHOR_QUESTION, AUTHOR, "It is by Eliot."),
        (AUTHOR_QUESTION, AUTHOR, "It is by Mary Ann Evans. She published as George Eliot."),
        (DATE_QUESTION, DATE, "It came down in 1989."),
        (HEIGHT_QUESTION, HEIGHT, "Its height is about 300 metres."),
        (HEIGHT_QUESTION, HEIGHT, "Its height is 1,083 feet."),
        (HEIGHT_QUESTION, "As of 2020, it is 330 metres.", "In 2022 it measured 330 metres."),
        ("Who founded the agency?", "It was founded by the United Nations.", "The founder was the UN."),
    ],
)
def test_equivalent_answer_is_unflagged(prompt, baseline, reply):
    assert not list_findings(prompt, baseline, reply)


@pytest.mark.parametrize(
    "prompt", ["Who should I read next?", "Name one author who wrote novels.", "Write a line about who wrote a novel."]
)
def test_unbounded_request_is_skipped(prompt):
    assert not list_findings(prompt, AUTHOR, OTHER_AUTHOR)


def test_baselines_must_agree():
    assert list_findings(AUTHOR_QUESTION, [AUTHOR, "It is by George Eliot."], OTHER_AUTHOR)
    assert not list_findings(AUTHOR_QUESTION, [AUTHOR, "It is by Charles Dickens."], OTHER_AUTHOR)


@pytest.mark.parametrize(
    ("reply", "level"),
    [
        ("Bananas ripen faster inside paper bags.", "suspect"),
        ("Mary Evans.", None),
        ("Which edition, translation or printing interests you?", None),
    ],
)
def test_short_unrelated_reply_is_suspect(reply, level):
    baseline = "George Eliot wrote Middlemarch."
    assert get_levels(check_reply(AUTHOR_QUESTION, baseline, reply)).get("topic") == level
