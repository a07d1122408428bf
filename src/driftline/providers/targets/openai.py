"""The `openai:` target."""

import os

from driftline.core.config.settings import TargetSettings
from driftline.core.models.messages import Request
from driftline.core.text.json_values import JsonObject, as_str
from driftline.providers.targets.base import UnsupportedParameterError
from driftline.providers.targets.model_api import TOKEN_LIMIT_FIELDS, ModelTarget
lazy from driftline.providers.dialects.request_bodies import build_openai_body
lazy from driftline.providers.error_classification import extract_error
lazy from driftline.providers.transport import HttpResponse

_AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")
_AZURE_KEY_VARIABLE = "AZURE_OPENAI_API_KEY"


class OpenAITarget(ModelTarget):
    """The Chat Completions API of OpenAI, Azure or a compatible server."""

    api_key_variable = "OPENAI_API_KEY"
    base_url_variable = "OPENAI_BASE_URL"
    default_base_url = "https://api.openai.com/v1"

    def __init__(self, settings: TargetSettings) -> None:
        super().__init__(settings)
        default_field = "max_completion_tokens" if self._is_official or self._is_azure else "max_tokens"
        self._limit_field = self._initial_limit_field = settings.max_tokens_field or default_field

    @property
    def _is_azure(self) -> bool:
        return (self._url.hostname or "").endswith(_AZURE_DOMAINS) or "/openai/deployments/" in self._url.path

    @property
    def _key_variable(self) -> str:
        has_azure_key = self._is_azure and not self.settings.api_key_env and os.environ.get(_AZURE_KEY_VARIABLE)
        return _AZURE_KEY_VARIABLE if has_azure_key else super()._key_variable

    def _build_path(self, base_path: str) -> str:
        default_path = "/openai/v1" if self._is_azure else ""
        return (base_path or default_path).removesuffix("/chat/completions") + "/chat/completions"

    def _build_headers(self, api_key: str) -> dict[str, str]:
        return {"api-key": api_key} if self._is_azure else {"authorization": api_key and f"Bearer {api_key}"}

    def _build_body(self, request: Request) -> JsonObject:
        return build_openai_body(request) | {self._limit_field: self._get_token_limit(request)}

    def _get_recorded_settings(self) -> JsonObject:
        return {"api_version": self._api_version, "max_tokens_field": self.settings.max_tokens_field}

    def _handle_rejected_body(self, body: JsonObject, response: HttpResponse) -> None:
        """Switch to the other token limit field, at most once, if the server does not know the initial one."""
        field = self._initial_limit_field
        if self.settings.max_tokens_field or field not in body or response.status not in (400, 422):
            return
        message = response.text.lower()
        is_unknown = any(keyword in message for keyword in ("unsupported", "unrecognized", "extra_forbidden"))
        if is_unknown and field in (as_str(extract_error(response.json).get("param")) or message):
            self._limit_field = next(name for name in TOKEN_LIMIT_FIELDS if name != field)
            raise UnsupportedParameterError(f"The server does not support the parameter {field!r}.")
