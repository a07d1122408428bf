"""Phone, card and IP numbers that are identified by their context or written in full-width digits."""

import json
import re

import pytest

from driftline.core.config.settings import RedactSettings
from driftline.redaction import get_redactor

REDACTOR = get_redactor(RedactSettings())


@pytest.mark.parametrize(
    ("sentence", "value"),
    [
        ("You can reach me anytime on {}.", "4158672290"),
        ("My new number is {}", "9876543210"),
        ("{} is my mobile", "07911123456"),
        ("Send an SMS to {}", "14158672290"),
        ('{{"caller_id": "{}"}}', "4158672290"),
        ("Llámame al {}", "612345678"),
        ("请拨打{}", "13812345678"),
        ("電話番号は{}です", "０９０１２３４５６７８"),
        ("（至急）{}まで、１２時に", "０３ー１２３４ー５６７８"),
        ("Try {} tomorrow", "＋８１　９０－１２３４－５６７８"),
        ("カード {}", "４５３９１４８８０３４３６４６７"),
        ("Login from {} after the update", "3.11.4.150"),
        ("The app runs on {}", "3.11.4.150"),
        ("{}", "3.11.4.150"),
    ],
)
def test_value_replaced_within_sentence(sentence, value):
    before, after = sentence.format("\0").split("\0")
    text = sentence.format(value)
    for redacted in (REDACTOR.redact_text(text), json.loads(REDACTOR.redact_text(json.dumps([text])))[0]):
        assert value[:4] not in redacted
        assert value[-4:] not in redacted
        assert (redacted[: len(before)], redacted[len(redacted) - len(after) :]) == (before, after)


@pytest.mark.parametrize(
    "text",
    [
        "Python 3.11.4.150 crashes",
        "3.11.4.150 was released today",
        "I called and my order is 4158672290",
        "Call us, your invoice number is 4158672290",
        "The call ended at 1700000000. Set the cell to 2147483647.",
        '{"text": "4158672290", "sms_id": 4158672290}',
        "２０２４年１２月３１日、１２３，４５６円",
    ],
)
def test_non_contact_number_unchanged(text):
    assert REDACTOR.redact_text(text) == text


def test_wide_digits_share_pseudonym():
    assert REDACTOR.redact_text("０９０－１２３４－５６７８") == REDACTOR.redact_text("090-1234-5678")


def test_pseudonym_after_label_is_stable():
    redacted = REDACTOR.redact_text("ssn536-90-4399 and ssn536-90-4398")
    assert redacted == REDACTOR.redact_text(redacted)
    assert re.fullmatch(r"ssn900-00-\d{14} and ssn900-00-\d{14}", redacted)


def test_quoted_label_applies_to_value():
    assert "41586" not in str(REDACTOR.redact_value({"name": '"phone"', "value": 4158672290}))
