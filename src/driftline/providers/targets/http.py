"""The `http:` and `https:` target: an application behind any HTTP endpoint."""

import html
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any
from urllib.parse import quote, quote_plus, urlencode

import msgspec

from driftline.core.config.settings import JudgeSettings, TargetSettings
from driftline.core.errors import InputError
from driftline.core.models.messages import Reply, Request
from driftline.core.models.run import TargetIdentity
from driftline.core.text.json_values import JsonObject, as_dict, as_text
from driftline.providers.credentials import find_url_credentials
from driftline.providers.dialects.request_bodies import build_openai_messages, build_openai_tools
from driftline.providers.error_classification import classify_failure, extract_error
from driftline.providers.response_parsing import (
    build_target_response,
    create_missing_reply_error,
    find_reply,
    join_response_stream,
)
from driftline.providers.steps import find_steps
from driftline.providers.targets import template
from driftline.providers.targets.base import Target, TargetConfigError, TargetResponse, require_single_turn
from driftline.providers.tool_calls import find_tool_calls, mark_call_path
from driftline.providers.transport import (
    HttpConnection,
    HttpResponse,
    get_public_url,
    parse_json,
    split_url,
    validate_http_tokens,
)

_JSON, _FORM, _TEXT = "application/json", "application/x-www-form-urlencoded", "text/plain; charset=utf-8"


class HttpTarget(Target):
    """Fills a template with the request, and finds the reply in the response."""

    setting_names = ("method", "body", "reply_path")

    def __init__(self, settings: TargetSettings) -> None:
        super().__init__(settings)
        self._url = split_url(settings.id, "The target's id")
        self._path = self._url._replace(scheme="", netloc="", fragment="").geturl()
        self._method = settings.method.upper()
        validate_http_tokens([self._method], "method")
        validate_http_tokens(settings.headers, "header name")
        if any(template.find_placeholders(self._url.netloc)):
            raise InputError("The target's URL has a placeholder before its path.", "Put credentials in headers.")
        self._content_type = _infer_content_type(settings)
        self._body_template = _parse_body_template(settings.body, self._content_type)
        self._variables = template.find_variables(settings.headers, "headers")
        self._variables |= template.find_variables(self._path, "URL", template.REQUEST_PARTS)
        self._variables |= template.find_variables(self._body_template, "body", template.REQUEST_PARTS)
        self._has_default_body = settings.body is None and self._method != "GET"
        placeholder_names = template.find_placeholders([self._path, self._body_template])
        self._request_parts = set(template.REQUEST_PARTS if self._has_default_body else placeholder_names)
        if self._request_parts.isdisjoint(("prompt", "messages")):
            raise InputError("Neither `body` nor the URL of the target has {{prompt}}.", "Add it to one of them.")

    @property
    def supports_system_prompt(self) -> bool:
        return not self._request_parts.isdisjoint(("system", "messages"))

    @property
    def identity(self) -> TargetIdentity:
        return self._build_identity("http", get_public_url(self._url), self._variables, method=self._method)

    async def open(self) -> None:
        self._environment = template.read_variables(self._variables)
        configured_headers = template.fill_structure(self.settings.headers, self._environment)
        has_body = self._has_default_body or self._body_template is not None
        headers = {"content-type": self._content_type if has_body else ""} | configured_headers
        secrets = [*self._environment.values(), *configured_headers.values()]
        self._connection = HttpConnection(self._url, headers, secrets, keep_alive=self.is_idempotent)

    def _find_credentials(self) -> Iterator[str]:
        return chain(super()._find_credentials(), find_url_credentials(self._url.geturl()))

    async def close(self) -> None:
        await self._connection.close()

    async def fetch_response(self, request: Request) -> TargetResponse:
        values: JsonObject = {"prompt": request.prompt, "system": request.system, "tools": build_openai_tools(request)}
        values |= self._environment
        if "messages" in self._request_parts:
            values["messages"] = build_openai_messages(request, include_system="system" not in self._request_parts)
        else:
            require_single_turn(request, "Put {{messages}} in the target's body.")
        url = self._connection.build_url(template.fill_text(self._path, values, _escape_url_value))
        response = join_response_stream(
            await self._connection.send_request(self._method, url, self._build_body(request, values))
        )
        target_response = build_target_response(
            self._parse_reply(response), as_dict(response.json), self.settings, response
        )
        if steps := find_steps(response.json, self.settings.steps_path):
            target_response = msgspec.structs.replace(target_response, steps=steps)
        return mark_call_path(target_response, response.json, self.settings.tool_calls_path)

    def _build_body(self, request: Request, values: JsonObject) -> bytes | None:
        if self._has_default_body:
            has_turns = request.history or request.steps or request.attachments
            is_included = {"prompt": True, "system": request.system, "messages": has_turns, "tools": request.tools}
            body = {name: values[name] for name in is_included if is_included[name]}
        elif self._body_template is None:
            return None
        elif isinstance(self._body_template, str) and "json" not in self._content_type:
            return template.fill_text(self._body_template, values, _get_escape_function(self._content_type)).encode()
        else:
            body = template.fill_structure(self._body_template, values)
        if isinstance(body, dict):
            body |= self.settings.parameters
            if _FORM in self._content_type:
                return urlencode({name: as_text(value) for name, value in body.items()}).encode()
        return msgspec.json.encode(body)

    def _parse_reply(self, response: HttpResponse) -> Reply:
        body, content_type = response.json, response.headers.get("content-type", "").lower()
        reply = find_reply(body, self.settings) if response.status < 300 else None
        has_text = (
            reply is not None and not reply.is_empty and not extract_error({"choices": as_dict(body).get("choices")})
        )
        if response.status >= 300 or (extract_error(body) and not (has_text and self.settings.reply_path)):
            return classify_failure(response, self._connection.excerpt_message, is_model=False)
        if reply is not None:
            return reply
        is_verdict = isinstance(self.settings, JudgeSettings) and "pass" in as_dict(body)
        if self.settings.reply_path or (
            isinstance(body, dict | list) and "text/plain" not in content_type and not is_verdict
        ):
            raise create_missing_reply_error(body, self.settings)
        is_html_page = (
            response.text.lstrip()[:14].lower().startswith(("<!doctype html", "<html")) and "html" in content_type
        )
        if is_html_page or "event-stream" in content_type or ("json" in content_type and body is None):
            raise TargetConfigError(
                f"The response ({self._connection.excerpt_message(content_type)}) contains no reply that can be parsed."
            )
        text = body if isinstance(body, str) and "json" in content_type else response.text
        return Reply(text, find_tool_calls(body, self.settings.tool_calls_path))


def _infer_content_type(settings: TargetSettings) -> str:
    if header := next((value for name, value in settings.headers.items() if name.lower() == "content-type"), ""):
        return header.lower()
    body = settings.body
    if not isinstance(body, str) or re.match(r'\s*(\[|\{\s*")', body):
        return _JSON
    return _FORM if re.match(r"[\w.-]+=", body) else _TEXT


def _parse_body_template(body: Any, content_type: str) -> Any:
    """Parse a JSON `body` into a structure, so that no inserted value can terminate its string."""
    if "multipart" in content_type:
        raise InputError("A multipart body cannot be sent.", "Call the endpoint from a python: target.")
    if not isinstance(body, str) or "json" not in content_type:
        return body
    if (parsed := parse_json(template.quote_placeholders(body))) is None:
        raise InputError("The target's `body` is not valid JSON.", "Correct it, or set a Content-Type header.")
    return parsed


def _get_escape_function(content_type: str) -> Callable[[str], str]:
    if _FORM in content_type:
        return quote_plus
    return html.escape if "xml" in content_type or "html" in content_type else str


def _escape_url_value(text: str) -> str:
    # A bare ".." would name the parent path.
    return quote(text, safe="") if text.strip(".") else "%2E" * len(text)
