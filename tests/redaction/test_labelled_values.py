"""Values that are sensitive because of a key, a label, a table header or the link that holds them."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.core.config.settings import RedactSettings
from driftline.core.models.messages import Observation, Tool, ToolCall
from driftline.core.text.patterns import Pattern
from driftline.redaction import get_redactor, redact_file, scan_file
from driftline.redaction.detectors import fields, identity
from driftline.redaction.scanner import RULES

from support.cli import run_cli, write_rows

REDACTOR = get_redactor(RedactSettings())
SENSITIVE = [
    ("| Field | Value |\n|---|---|\n| User | admin |\n| Password | {} |", "Tr0ub4dor!x"),
    ("| Field | Value |\n|---|---|\n| **Password** | `{}` |", "swordfish"),
    ("| Password | {} |", "hunter2"),
    ("Logins:\n\n| User | Password | Role |\n|---|---|---|\n| a | b1 | c |\n| root | {} | admin |", "plumtree"),
    ("User | Password\n--- | ---\nroot | {}", "Zx81plum"),
    ("  | User | Password |\r\n  |---|---|\r\n  | | {} |\r\n", "Zx81plum"),
    ("| Service | API key (live) |\n|---|---|\n| maps | {} |", "q8Zr2LmX0pWv"),
    ("| Name | Email |\n|---|---|\n| {} | none |", "Orla Quenby"),
    ("| Item | SSN |\n|---|---|\n| 1 | {} |", "536904399"),
    ("Open https://shop.test/reset?token={} today.", "kqzmwpxrtbvn"),
    ("Open https://shop.test/reset-password?uid=7&t={}.", "9f86d081884c7d65"),
    ("[Reset](https://shop.test/accounts/reset/MQ/{}/)", "c3k2xq-9f86d081884c7d65"),
    ("https://shop.test/verify-email/{}", "550e8400-e29b-41d4-a716-446655440000"),
    ("https://shop.test/callback?code={}&state=xyz", "SplxlOBeZQQYbYS6WxSbIA"),
    ("https://shop.test/?code={}&scope=email", "4/0AX4XfWh8kq2LmZ"),
    ("https://shop.test/oauth/done?code={}", "abc123"),
    ("My account number {} is locked.", "483920175634"),
    ("Acct #: {}", "4839-2017-5634"),
    ("accountNumber={}", "48392017"),
    ("Name: {}\nPlan: basic", "Orla Quenby"),
    ("- **Full name:** {}", "Jürgen van der Öst"),
    ("Hi, my name is {} and I need help.", "Orla O'Quenby"),
    ("hi my name is {}, where is my order", "orla quenby"),
    ("create(first_name='{}')", "Quenby"),
    ("{{'lastName': '{}'}}", "quenby"),
    ("Please ship to: {}. Thanks!", "742 Alder Terrace, Apt 4B, Testville, OR 97403"),
    ("Shipping address:\n{}\n\nThanks", "Orla Quenby\n12 Alder Road\nTestville AB1 2CD"),
    ("My address is {} and I am home.", "Erlenstraße 12, 10115 Berlin"),
    ("I live at {}.", "12 alder street"),
    ("DOB: {}", "04/12/1987"),
    ("My date of birth is {}.", "March 4th, 1987"),
]
SENSITIVE_OBJECTS = [
    {"full_name": "Orla Quenby"},
    {"Full Name": "orla quenby"},
    {"customerLastName": "Quenby"},
    {"DATE-OF-BIRTH": "1987-04-12"},
    {"dob": 19870412},
    {"birthDate": {"year": 1987}},
    {"shipping_address": "Alder House, Testville"},
    {"shipping_address": ["12 Alder Road", "Testville"]},
    {"billingAddress": {"line1": "12 Alder Road", "city": "Testville", "name": "Orla Quenby", "country": "GB"}},
    {"address": "12 Alder Road"},
    {"customer": {"name": "Orla Quenby"}},
    {"passengers": [{"name": "Orla"}, {"name": "Quenby"}]},
    {"name": "Orla Quenby", "email": None},
    {"name": {"first": "Orla", "last": "Quenby"}},
    {"name": "full_name", "value": "Orla Quenby"},
    {"name": "Orla Quenby", "address": None},
    {"recipient": "Orla Quenby"},
]
HARMLESS = [
    "| Field | Type | Notes |\n|---|---|---|\n| password | string | The password |\n| token | varchar(255) | |",
    "| User | Password | Role |\n|---|---|---|\n| root | ******** | admin |\n| ann | Required | guest |",
    "| Name | Price |\n|---|---|\n| Trail Tent | 120 |",
    "https://shop.test/cart?code=SAVE10 and https://shop.test/login?code=SUMMER2024SALE",
    "https://shop.test/help/reset-password/step-by-step-guide-2024 https://shop.test/reset?token=YOUR_TOKEN",
    "Order number 483920175634. Your account number is on the bill. Take into account 2024.",
    "Please address the issue. Address: see below. IP address: 10.0.0.5. We ship to 40 countries.",
    "Name: [Your Name]\nAddress: [Your Address]\nDate of birth: YYYY-MM-DD",
    "Product name: Trail Tent. File name: Report",
    "Name: Trail Tent\nPrice: 120",
    "My name is not on the list. My name is misspelled. My name is Claude.",
    '{"name": "Trail Tent", "price": 120} {"full_name": "acme/tent", "address": "0x7ffe1234"}',
    '{"full_name": "<name>", "first_name": "string", "email_address": "none", "dob": null}',
    "The three readings were 250 300 1200.",
    "Widths: 415 867 2290, then 138 1234 5678",
]


@pytest.mark.parametrize(("template", "value"), SENSITIVE)
def test_labelled_value_replaced_whole(template, value):
    text = template.format(value)
    prefix, suffix = template.format("\0").split("\0")
    for depth in range(3):
        redacted = REDACTOR.redact_text(text)
        for _ in range(depth):
            redacted = json.loads(redacted)["text"]
        assert redacted.removeprefix(prefix).removesuffix(suffix).startswith(("redacted-", "7357", "900-"))
        assert redacted.endswith(suffix)
        assert value[-4:] not in redacted
        text = json.dumps({"text": text})


@pytest.mark.parametrize("value", SENSITIVE_OBJECTS, ids=json.dumps)
def test_keyed_value_replaced_everywhere(value):
    for observation in (
        Observation("Hi", "", (ToolCall("save", value),)),
        Observation("Hi", "Hello", metadata={"extra": value}),
        Observation(f"Save {json.dumps(value, indent=2)}", "Saved"),
        Observation(f"Save {value!r}" if "value" not in value else "Hi", json.dumps(json.dumps(value))),
    ):
        redacted = repr(REDACTOR.redact_observation(observation)).lower()
        assert not [word for word in ("orla", "quenby", "1987", "alder", "testville") if word in redacted]


@pytest.mark.parametrize("text", HARMLESS)
def test_harmless_text_unchanged(text):
    observation = Observation(text, json.dumps({"text": text}))
    assert REDACTOR.redact_observation(observation) == observation


def test_tool_schema_unchanged():
    field = {"type": "string", "title": "Street", "description": "Such as a house", "maxLength": 200}
    address = {"type": "object", "properties": {"street": field, "name": field}, "required": ["street"]}
    schema = {"properties": {"full_name": field, "email": field, "name": field, "shipping_address": address}}
    observation = Observation(json.dumps(schema), "", (ToolCall("Save", {}),), tools=(Tool("Save", "", schema),))
    assert REDACTOR.redact_observation(observation) == observation


def test_recurring_parts_replaced():
    prompt = json.dumps({"full_name": "Ann Quenby", "home_address": "12 Alder Road, Testville"})
    reply = REDACTOR.redact_observation(Observation(prompt, "Ann, Ms Quenby: 12 Alder Road. Annual fee.")).response
    assert not [word for word in ("Ann,", "Quenby", "Alder") if word in reply]
    assert reply.endswith("Annual fee.")


@pytest.mark.parametrize("text", ["Call 250 300 1200", "250 300 1200 is my number", "(250) 300 1200", "250-300-1200"])
def test_phone_with_cue_replaced(text):
    assert "1200" not in REDACTOR.redact_text(text)


def test_suite_holds_no_labelled_value(tmp_path):
    texts = [template.format(value) for template, value in SENSITIVE] + list(map(json.dumps, SENSITIVE_OBJECTS))
    log = write_rows(tmp_path / "log.jsonl", [{"prompt": text, "response": text} for text in texts])
    run_cli("suite", log, "--all-cases", "--out", tmp_path / "suite.json", expected_exit_code=0)
    content = (tmp_path / "suite.json").read_text(encoding="utf-8")
    assert not [value for _, value in SENSITIVE if value in content]
    assert scan_file(tmp_path / "suite.json").findings == ()


FRAGMENTS = [template.format(value) for template, value in SENSITIVE] + HARMLESS + ["Orla Quenby", "12 Alder Road"]
KEYS = ["name", "value", "email", "user", "customer", "address", "city", "first", "fullName", "dob", "text"]
TEXTS = st.builds(str.join, st.sampled_from([" ", "\n", "\t"]), st.lists(st.sampled_from(FRAGMENTS), max_size=2))
VALUES = st.recursive(
    TEXTS | st.sampled_from([19870412, None, "Orla Quenby", *SENSITIVE_OBJECTS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(VALUES, st.booleans())
def test_redaction_invariants_hold(value, ascii_only):
    encoded = json.dumps(value, ensure_ascii=ascii_only)
    redacted = REDACTOR.create_scope().redact_value(value)
    assert redacted == value or REDACTOR.may_match(encoded.encode())
    assert REDACTOR.redact_value(redacted) == redacted
    json.loads(REDACTOR.redact_text(encoded))


TRIGGERED_PATTERNS = [
    (identity.KEYWORD, fields.FIELD),
    *((rule.trigger, rule.pattern.source) for rule in RULES if rule.trigger),
]


@pytest.mark.parametrize(("trigger", "source"), TRIGGERED_PATTERNS, ids=range(len(TRIGGERED_PATTERNS)))
@settings(derandomize=True, max_examples=100, deadline=None)
@given(data=st.data())
def test_every_match_contains_trigger(trigger, source, data):
    python_source = re.sub(r"\\x\{(\w+)\}", lambda match: chr(int(match[1], 16)), source.replace("(?i:", "(?:"))
    text = data.draw(st.from_regex(re.compile(python_source.replace(r"\b", ""), re.ASCII), fullmatch=True)).encode()
    assert Pattern(trigger).has_match(text) or not Pattern(source).has_match(text)


@pytest.mark.parametrize("value", SENSITIVE_OBJECTS, ids=json.dumps)
@pytest.mark.parametrize(
    "format_document",
    [
        lambda value: json.dumps(value, indent=2),
        lambda value: json.dumps(value, indent="\t").replace("\n", "\r\n"),
        lambda value: json.dumps(value, separators=(",\n", ": ")),
        lambda value: json.dumps(value).replace("[", "[\n").replace("]", "\n]"),
    ],
    ids=["spaces", "tabs", "line_per_comma", "line_per_item"],
)
def test_indented_json_uses_key_context(value, format_document):
    document = [{"name": "Trail Tent", "price": 120}, value, {"headers": [["x-api-key", "q8Zr2LmX0pWv4kT7"]]}]
    Path("raw.json").write_bytes(format_document(document).encode())
    assert redact_file("raw.json", "redacted.json").found >= 2
    assert Path("redacted.json").read_bytes().decode() == format_document(REDACTOR.redact_value(document))
    assert scan_file("redacted.json").found == 0


def test_indented_json_reports_value_line():
    Path("raw.json").write_text('{\n  "name": "Orla Quenby",\n  "plan": "basic",\n  "email": null\n}\n')
    assert [(finding.line, finding.kind) for finding in scan_file("raw.json").findings] == [(2, "name")]


@pytest.mark.parametrize("damage", ['{"address": ["a"', '{"text": "trunca', "[" * 5000, '{"id": 1e}', "plain text"])
def test_damaged_row_does_not_affect_later_rows(damage):
    lines = ['{"id": 1}', damage, '{"note": "Fine"}', '{"password": "plumtree"}', "password=Plum7tree"]
    Path("raw.jsonl").write_text("\n".join(lines))
    assert [finding.line for finding in redact_file("raw.jsonl", "redacted.jsonl").findings] == [4, 5]
    assert Path("redacted.jsonl").read_text().split("\n")[:3] == lines[:3]
