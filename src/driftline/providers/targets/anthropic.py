"""The `anthropic:` target."""

from driftline.core.models.messages import Request
from driftline.core.text.json_values import JsonObject
from driftline.providers.targets.model_api import ModelTarget
lazy from driftline.providers.dialects.request_bodies import build_anthropic_body

_API_VERSION = "2023-06-01"
_DEFAULT_MAX_TOKENS = 4096


class AnthropicTarget(ModelTarget):
    """Anthropic's Messages API."""

    api_key_variable = "ANTHROPIC_API_KEY"
    base_url_variable = "ANTHROPIC_BASE_URL"
    default_base_url = "https://api.anthropic.com"

    def _build_path(self, base_path: str) -> str:
        return base_path.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"

    def _build_headers(self, api_key: str) -> dict[str, str]:
        return {"x-api-key": api_key, "anthropic-version": _API_VERSION}

    def _build_body(self, request: Request) -> JsonObject:
        return build_anthropic_body(request) | {"max_tokens": self._get_token_limit(request) or _DEFAULT_MAX_TOKENS}

    def _get_recorded_settings(self) -> JsonObject:
        headers = {name.lower(): value for name, value in self.settings.headers.items()}
        return {"anthropic_version": headers.get("anthropic-version", _API_VERSION)}
