import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.core.config.settings import RedactSettings
from driftline.core.text.patterns import compile_user_pattern
from driftline.redaction import get_redactor

SOURCES = [
    r"\w+", r"\W+", r"\d+", r"\D", r"\s", r"\S+", r"[\w.]+", r"[^\W\d_]+", r"[\s\S]", r"[^\s\d]+", r"\\w", r"[]\w]",
    r"\b\w+\b", r"\b\w{2}\b", r"\bü\w*", r"é\b", r"\Ba", r"\b(?:a|aa)\b", r"(?i)\bÜ",
]  # fmt: skip


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(SOURCES), st.text("aawüéЖ7٣_ \xa0.]\\😀", max_size=10))
def test_matches_equal_python(source, text):
    matches = [match.group().decode() for match in compile_user_pattern(source).finditer(text.encode())]
    assert matches == re.findall(source, text)
    assert bool(compile_user_pattern(source).search(text.encode())) == bool(matches)


@pytest.mark.parametrize(
    ("source", "text", "value"),
    [
        (r"Kunde:\s(\w+)", "Kunde:\xa0Müller.", "Müller"),
        (r"\bKunde (\w{1,100})\b", "Kunde José zahlt", "José"),
        (r"id ([\w-.]+)", "id Zoë-1.x!", "Zoë-1.x"),
        (r"\bCUST-\d{3}\b", "请联系CUST-123谢谢", "CUST-123"),
        (r"\Q\w\Eé", r"a \wé", r"\wé"),
    ],
)
def test_custom_pattern_replaces_whole_value(source, text, value):
    redacted = get_redactor(RedactSettings(patterns=(source,))).redact_text(text)
    prefix, suffix = map(re.escape, text.split(value))
    assert re.fullmatch(rf"{prefix}redacted-value-[a-z\d]+{suffix}", redacted)
