"""The base class of the targets that call a model's HTTP API."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import ClassVar
from urllib.parse import parse_qsl

import msgspec

from driftline.core.config.settings import TargetSettings
from driftline.core.errors import InputError
from driftline.core.models.messages import Request
from driftline.core.models.run import TargetIdentity
from driftline.core.text.json_values import JsonObject, as_dict, get_first_value
from driftline.providers.targets.base import Target, TargetConfigError, TargetResponse
lazy from driftline.providers.credentials import find_url_credentials
lazy from driftline.providers.dialects.replies import parse_provider_reply
lazy from driftline.providers.error_classification import classify_failure, extract_error
lazy from driftline.providers.response_parsing import build_target_response, join_response_stream
lazy from driftline.providers.targets.template import fill_structure, find_variables, read_variables
lazy from driftline.providers.tool_calls import validate_standard_calls
lazy from driftline.providers.transport import (
    HttpConnection,
    HttpResponse,
    get_public_url,
    split_url,
    validate_http_tokens,
)

TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")


class ModelTarget(Target):
    """Posts JSON to a model API. A subclass supplies the path, the headers and the body.

    The base URL is `settings.base_url`, else the value of `base_url_variable`, else `default_base_url`.
    """

    default_base_url: ClassVar[str]
    base_url_variable: ClassVar[str]
    is_model = True
    setting_names = ("base_url", "api_key_env", "max_tokens_field")

    def __init__(self, settings: TargetSettings) -> None:
        super().__init__(settings)
        self._model = self.address.strip()
        self._header_variables = find_variables(settings.headers, "headers")
        validate_http_tokens(settings.headers, "header name")
        if not re.fullmatch(r"([A-Za-z_]\w*)?", settings.api_key_env):
            raise InputError("`api_key_env` is not a valid variable name.", "Set it to the name, not to the key.")
        environment_url = "" if settings.base_url else os.environ.get(self.base_url_variable, "").strip()
        self._url_variables = {self.base_url_variable} if environment_url else set()
        base_url = settings.base_url or environment_url or self.default_base_url
        self._url = split_url(base_url, self.base_url_variable if environment_url else "base_url")
        self._url = self._url._replace(path=self._build_path(self._url.path.rstrip("/")))
        self._is_official = self._url.hostname == split_url(self.default_base_url, "base_url").hostname
        self._api_version = dict(parse_qsl(self._url.query)).get("api-version")
        self._overrides = {name: value for name, value in settings.parameters.items() if name not in TOKEN_LIMIT_FIELDS}

    @property
    def identity(self) -> TargetIdentity:
        variables = self._header_variables | self._url_variables
        endpoint = get_public_url(self._url)
        identity = self._build_identity(self.prefix, endpoint, variables, **self._get_recorded_settings())
        return msgspec.structs.replace(identity, requested_model=self._model)

    async def open(self) -> None:
        has_key_header = any(name.lower() in ("authorization", "x-api-key") for name in self.settings.headers)
        if self.settings.api_key_env or (self._is_official and not has_key_header):
            read_variables([self._key_variable])
        api_key = os.environ.get(self._key_variable, "").strip()
        variables = read_variables(self._header_variables)
        configured_headers = fill_structure(self.settings.headers, variables)
        headers = {"content-type": "application/json"} | self._build_headers(api_key) | configured_headers
        secrets = [api_key, *variables.values(), *configured_headers.values()]
        self._connection = HttpConnection(self._url, headers, secrets, keep_alive=True)
        self._request_url = self._connection.build_url(self._url._replace(scheme="", netloc="", fragment="").geturl())

    async def close(self) -> None:
        await self._connection.close()

    async def fetch_response(self, request: Request) -> TargetResponse:
        fields = {"model": self._model} | self._build_body(request) | self._overrides
        body = {name: value for name, value in fields.items() if value is not None}
        response = await self._connection.send_request("POST", self._request_url, msgspec.json.encode(body))
        response = join_response_stream(response)
        if response.status >= 300 or extract_error(response.json):
            self._handle_rejected_body(body, response)
            reply = classify_failure(response, self._connection.excerpt_message, is_model=True)
        elif (provider_reply := parse_provider_reply(response.json)) is not None:
            validate_standard_calls(response.json)
            reply = provider_reply
        else:
            defect = "is not JSON" if response.json is None else "contains no message"
            raise TargetConfigError(f"The response (HTTP {response.status}) {defect}.", "Check the base URL.")
        return build_target_response(reply, as_dict(response.json), self.settings, response)

    def _get_key_inputs(self) -> object:
        return get_public_url(self._url), self._api_version

    def _find_credentials(self) -> Iterator[str]:
        return chain(super()._find_credentials(), find_url_credentials(self._url.geturl()))

    def _get_token_limit(self, request: Request) -> object:
        """Return the configured token limit, where null means no limit, or else the one logged in `request`."""
        is_configured = not self.settings.parameters.keys().isdisjoint(TOKEN_LIMIT_FIELDS)
        return get_first_value(self.settings.parameters if is_configured else request.parameters, *TOKEN_LIMIT_FIELDS)

    def _handle_rejected_body(self, body: JsonObject, response: HttpResponse) -> None:
        """Raise UnsupportedParameterError if the next attempt can send a form of `body` that the server accepts."""

    @abstractmethod
    def _build_path(self, base_path: str) -> str: ...

    @abstractmethod
    def _build_headers(self, api_key: str) -> dict[str, str]: ...

    @abstractmethod
    def _build_body(self, request: Request) -> JsonObject: ...

    @abstractmethod
    def _get_recorded_settings(self) -> JsonObject: ...
