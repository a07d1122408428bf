"""Find the credentials that an endpoint is given, and remove them from what it returns."""

import base64
import html
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import msgspec

from driftline.core.config.settings import TargetSettings
from driftline.core.text.url_keys import find_path_keys
lazy from driftline.providers.targets import template

CREDENTIAL_PLACEHOLDER = "[redacted credential]"
_CREDENTIAL_NAME = re.compile(r"secret|(key|token|pass(word|wd)?|credentials?|auth\w*|cookie|sig(nature)?)$", re.I)
_OPAQUE_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{20,}")
_ASSIGNMENT = re.compile(r"""([\w-]+)["']?\s*[=:]\s*["']?([^\s"'&,;]+)""")
# A shorter value, such as the dummy key "ollama", also occurs in ordinary text. Replacing it would change verdicts.
_MIN_LENGTH, _MIN_WORD_LENGTH = 6, 12


class CredentialFilter:
    """Replaces each credential, verbatim or in a common encoding, with `CREDENTIAL_PLACEHOLDER`."""

    def __init__(self, credentials: Iterable[str]) -> None:
        values = {
            value for value in credentials if len(value) >= (_MIN_WORD_LENGTH if value.isalpha() else _MIN_LENGTH)
        }
        self._forms = sorted({form for value in values for form in _encode_forms(value)}, key=len, reverse=True)

    def redact_text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, CREDENTIAL_PLACEHOLDER)
        return text

    def redact_record[Struct: msgspec.Struct](self, record: Struct) -> Struct:
        """Return `record` with every string redacted, at any depth and in mapping keys."""
        if not self._forms:
            return record
        fields = {name: self._redact_value(value) for name, value in msgspec.structs.asdict(record).items()}
        return type(record)(**fields)

    def _redact_value(self, value: Any) -> Any:
        match value:
            case str():
                return self.redact_text(value)
            case msgspec.Struct():
                return self.redact_record(value)
            case dict():
                return {self._redact_value(key): self._redact_value(item) for key, item in value.items()}
            case list() | tuple():
                return type(value)(map(self._redact_value, value))
        return value


def mask_environment_keys(text: str) -> str:
    """Return a program's error `text` with `***` in place of each key that it inherited from the environment."""
    for name, value in list(os.environ.items()):
        if len(value) >= 8 and any(word in name.upper() for word in ("KEY", "TOKEN", "SECRET", "PASSWORD")):
            text = text.replace(value, "***")
    return text


def _encode_forms(value: str) -> set[str]:
    value = value.encode(errors="replace").decode()
    escaped = json.dumps(value)[1:-1]
    forms = {value, escaped, escaped.replace("/", r"\/"), html.escape(value), quote(value), quote_plus(value)}
    return forms | {quote(value, safe=""), base64.b64encode(value.encode()).decode().rstrip("=")}


def find_credentials(settings: TargetSettings, *, inherits_environment: bool) -> Iterator[str]:
    """Yield the credentials in `settings` and in the environment variables that the endpoint receives."""
    prefix, _, address = settings.id.partition(":")
    templates = [settings.id, settings.headers, settings.body]
    names = {name.removeprefix("env.") for name in template.find_placeholders(templates) if name.startswith("env.")}
    yield from _find_named_values({name: os.environ.get(name, "").strip() for name in names}.items())
    yield from find_header_credentials(settings.headers)
    yield from _find_nested_credentials([settings.body, settings.parameters])
    if inherits_environment:
        yield from (value.strip() for name, value in list(os.environ.items()) if _CREDENTIAL_NAME.search(name))
    if prefix == "exec":
        arguments = shlex.split(address)
        yield from (value for flag, value in pairwise(arguments) if flag[:1] == "-" and _CREDENTIAL_NAME.search(flag))
        yield from _find_nested_credentials(arguments)


def find_header_credentials(headers: Mapping[str, str]) -> Iterator[str]:
    """Yield each secret header value, without its scheme: the token of `Bearer TOKEN`, and each cookie's value."""
    for name, value in headers.items():
        value = _expand_variables(value).strip()
        if name.lower() == "cookie":
            yield from _find_named_values(_ASSIGNMENT.findall(value))
            yield from (cookie.partition("=")[2].strip() for cookie in value.split(";") if "sess" in cookie.lower())
        scheme, _, token = value.rpartition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                yield base64.b64decode(token).decode().partition(":")[2]
        yield from _find_named_values([("token" if scheme.lower() == "bearer" else name, token)])


def find_url_credentials(url: str) -> Iterator[str]:
    """Yield the user information of `url`, the keys in its path, and its secret query values."""
    parts = urlsplit(url)
    if parts.username is not None:
        yield unquote(parts.password or parts.username)
        yield unquote(f"{parts.username}:{parts.password or ''}")
    yield from find_path_keys(parts.path)
    yield from _find_named_values(parse_qsl(parts.query))


def _find_nested_credentials(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (
            _expand_variables(item) for name, item in _ASSIGNMENT.findall(value) if _CREDENTIAL_NAME.search(name)
        )
    elif isinstance(value, list):
        for item in value:
            yield from _find_nested_credentials(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if not isinstance(item, str):
                yield from _find_nested_credentials(item)
            elif _CREDENTIAL_NAME.search(str(name)):
                yield _expand_variables(item)


def _find_named_values(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    return (
        _expand_variables(value)
        for name, value in pairs
        if _CREDENTIAL_NAME.search(name) or _OPAQUE_TOKEN.fullmatch(value)
    )


def _expand_variables(text: str) -> str:
    """Fill the environment placeholders in `text`. Any other placeholder, or an unset variable, stays as its name."""
    names = template.find_placeholders(text)
    return template.fill_text(text, {name: os.environ.get(name.removeprefix("env."), name).strip() for name in names})
