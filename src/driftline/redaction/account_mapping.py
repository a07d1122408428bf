"""Exchange pseudonyms for the user's test accounts, which a live backend can look up."""

import re
from collections.abc import Mapping

from driftline.core.models.messages import Reply, Request
from driftline.redaction.pseudonyms import PSEUDONYM_PATTERN
from driftline.redaction.translation import has_pseudonyms
from driftline.redaction.traversal import map_texts


def list_pseudonym_spellings(value: object) -> tuple[str, ...]:
    """Return the distinct pseudonyms in the record or text `value`, as they are spelled there."""
    spellings: list[str] = []

    def collect_spellings(text: str, _key: str) -> str:
        spellings.extend(PSEUDONYM_PATTERN.findall(text))
        return text

    if has_pseudonyms(value):
        map_texts(value, collect_spellings)
    return tuple(dict.fromkeys(spellings))


def substitute_test_accounts(request: Request, mapping: Mapping[str, str]) -> Request:
    """Return `request` with each pseudonym in `mapping` replaced by its test account."""
    return _replace_values(request, mapping)


def restore_pseudonyms(reply: Reply, mapping: Mapping[str, str]) -> Reply:
    """Return `reply` with each test account in `mapping` replaced by its pseudonym."""
    return _replace_values(reply, {account: pseudonym for pseudonym, account in mapping.items()})


def _replace_values[RecordType: (Request, Reply)](record: RecordType, mapping: Mapping[str, str]) -> RecordType:
    alternation = "|".join(re.escape(text) for text in sorted(mapping, key=len, reverse=True) if text)
    if not alternation:
        return record
    # Whole values only: `redacted-key-1` is not the start of `redacted-key-12`.
    pattern = re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:{alternation})(?![A-Za-z0-9])")
    replaced: RecordType = map_texts(record, lambda text, _: pattern.sub(lambda match: mapping[match[0]], text))
    return replaced
