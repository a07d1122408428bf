"""Convert promptfoo's providers to target settings."""

import re
import shlex
from typing import Any, Literal
from urllib.parse import quote

from driftline.core.config.settings import TargetSettings, Unsupported
from driftline.core.text.hashing import encode_canonical_json
from driftline.importers.configs.promptfoo.context import FILE_PREFIX, ConversionContext, UnsupportedConfigError
from driftline.importers.results.promptfoo.cases import stringify_value
from driftline.importers.results.promptfoo.targets import sanitize_locations
from driftline.providers.targets.registry import get_target_class
lazy from driftline.providers.targets.template import find_placeholders

ProviderRole = Literal["target", "judge", "generator"]

_MODEL = re.compile(r"(openai)(?::chat)?(?::(.*))?|(anthropic)(?::messages)?(?::(.*))?")
_OTHER_APIS = re.compile(r"(completion|responses|assistant|realtime|embeddings?|image|moderation|agents|codex)(:|$)")
_PARAMETERS = """temperature top_p top_k seed stop stop_sequences max_tokens max_completion_tokens reasoning_effort
    frequency_penalty presence_penalty response_format tools tool_choice thinking verbosity service_tier user
    metadata""".split()
# These affect only promptfoo's display, cost figures and retries.
_IGNORED_KEYS = ("cost", "inputCost", "outputCost", "showThinking", "tokenEstimation", "maxRetries", "apiKeyRequired")
_JSON_PATH = re.compile(r"json((?:\??\.[A-Za-z_]\w*|(?:\?\.)?\[(?:\d+|'\w+'|\"\w+\")\])*);?")
_ORIGIN = re.compile(r"(?:[^/]*//)?[^/?]*")


def convert_provider(entry: Any, role: ProviderRole, context: ConversionContext) -> tuple[str, TargetSettings | None]:
    """Return the name of the provider in `entry`, and its settings, or None if it is unsupported."""
    fields = {"id": entry} if isinstance(entry, str) else context.load_mapping(entry, role)
    if len(fields) == 1 and not fields.keys() & {"id", "label", "config"}:
        ((name, options),) = fields.items()
        fields = context.load_mapping(options, role) | {"id": name}
    provider, config = (
        stringify_value(fields.pop("id", "")),
        context.load_mapping(fields.pop("config", None), f"{role}.config"),
    )
    name = stringify_value(fields.pop("label", "")) or sanitize_locations(provider).partition(" ")[0] or role
    try:
        settings = _convert_provider_settings(provider, config, role, context)
    except UnsupportedConfigError as error:
        context.unsupported.append(Unsupported(role, name, str(error)))
        return name, None
    context.report_unused_keys(fields | config, f"{role}.", _IGNORED_KEYS)
    return name, context.convert_value(settings, TargetSettings, f"{role} {name}")


def _convert_provider_settings(
    provider: str, config: dict[str, Any], role: ProviderRole, context: ConversionContext
) -> dict[str, Any]:
    if provider in ("http", "https") or provider.startswith(("http://", "https://", "{{")):
        return _convert_endpoint(provider, config, role, context)
    if provider.startswith("exec:") and role != "judge":
        return _convert_command(provider, context)
    if (match := _MODEL.fullmatch(provider)) and not _OTHER_APIS.match(match[2] or match[4] or ""):
        return _convert_model(match[1] or match[3], match[2] or match[4] or "", config, context)
    kinds = "openai:chat, anthropic:messages, http" + (" and exec" if role != "judge" else "")
    raise UnsupportedConfigError(f"of promptfoo's providers, driftline calls only {kinds}")


def _convert_model(provider: str, model: str, config: dict[str, Any], context: ConversionContext) -> dict[str, Any]:
    configured_model = stringify_value(config.pop("model", ""))
    if not (model := context.expand_env(model or configured_model)):
        raise UnsupportedConfigError("it names no model, and driftline assumes none")
    prefix, is_openai = provider.upper(), provider == "openai"
    host = stringify_value(config.pop("apiHost", "")) or context.get_env(f"{prefix}_API_HOST")
    url = stringify_value(config.pop("apiBaseUrl", "")) or (host and f"https://{host}/v1")
    url = url or context.get_env(f"{prefix}_API_BASE_URL") or context.env.get(f"{prefix}_BASE_URL", "")
    headers = _convert_headers(config, context)
    key_variable = stringify_value(config.pop("apiKeyEnvar", ""))
    if key := context.fill_template(stringify_value(config.pop("apiKey", ""))) or context.env.get(
        key_variable or get_target_class(provider).api_key_variable
    ):
        headers |= {"authorization": f"Bearer {key}"} if is_openai else {"x-api-key": key}
    if organization := config.pop("organization", ""):
        headers["openai-organization"] = context.fill_template(stringify_value(organization))
    parameters = {name: context.load_value(config.pop(name)) for name in _PARAMETERS if name in config}
    if any(stringify_value(value).startswith(FILE_PREFIX) for value in parameters.values()):
        raise UnsupportedConfigError("a program supplies one of its parameters")
    for name in ("passthrough", "extra_body"):
        parameters |= context.load_mapping(config.pop(name, None), name)
    return {
        "id": f"{provider}:{model}",
        "base_url": context.expand_env(url),
        "api_key_env": "" if key else key_variable,
        "headers": headers,
        "parameters": parameters,
    }


def _convert_headers(config: dict[str, Any], context: ConversionContext) -> dict[str, str]:
    fields = context.load_mapping(config.pop("headers", None), "headers")
    return {name: context.fill_template(stringify_value(value)) for name, value in fields.items()}


def _convert_command(provider: str, context: ConversionContext) -> dict[str, Any]:
    """Convert an `exec:` provider. File arguments are resolved in the config's directory, where promptfoo runs it."""
    try:
        arguments = shlex.split(context.expand_env(provider.removeprefix("exec:")))
    except ValueError as error:
        raise UnsupportedConfigError(f"its command cannot be read: {error}") from None
    for index, argument in enumerate(arguments):
        if (index or "/" in argument) and len(argument) < 255 and context.resolve_path(argument).is_file():
            arguments[index] = str(context.resolve_path(argument).absolute()) if context.path.parent.parts else argument
    return {"id": f"exec:{shlex.join(arguments)}", "input": "argument"}


def _convert_endpoint(
    provider: str, config: dict[str, Any], role: ProviderRole, context: ConversionContext
) -> dict[str, Any]:
    if config.get("request") or config.get("multipart"):
        raise UnsupportedConfigError("a raw or multipart request cannot be sent; give its url, headers and body")
    url = context.fill_template(stringify_value(config.pop("url", "")) or provider)
    url = _ORIGIN.sub(lambda origin: context.expand_env(origin[0]), url, count=1)
    if "://" not in url:
        raise UnsupportedConfigError("it has no url")
    query = context.fill_template(context.load_mapping(config.pop("queryParams", None), "queryParams"))
    for name, value in query.items():
        parts = re.split(r"(\{\{.*?\}\})", stringify_value(value))
        encoded = "".join(part if index % 2 else quote(part, safe="") for index, part in enumerate(parts))
        url += f"{'&' if '?' in url else '?'}{quote(name, safe='')}={encoded}"
    body, headers = (
        context.fill_template(context.load_value(config.pop("body", None))),
        _convert_headers(config, context),
    )
    names = set(find_placeholders([url, body, headers]))
    if unknown_names := sorted(name for name in names if not re.fullmatch(r"prompt|env\.\w+", name)):
        raise UnsupportedConfigError(f"driftline cannot fill {{{{{unknown_names[0]}}}}}")
    if "{%" in encode_canonical_json([url, body, headers]):
        raise UnsupportedConfigError("its request uses Nunjucks tags")
    if "prompt" not in names:
        raise UnsupportedConfigError("its request has no {{prompt}}")
    method = config.pop("method", None) or ("GET" if body is None else "POST")
    return {
        "id": url,
        "method": method,
        "headers": headers,
        "body": body,
        "reply_path": _convert_reply_path(config, role, context),
    }


def _convert_reply_path(config: dict[str, Any], role: ProviderRole, context: ConversionContext) -> str:
    legacy_transform = config.pop("responseParser", None)
    transform = stringify_value(config.pop("transformResponse", None) or legacy_transform).strip()
    if match := _JSON_PATH.fullmatch(transform):
        return re.sub(r"\[['\"](\w+)['\"]\]", r".\1", match[1].replace("?.[", "[").replace("?", "")).lstrip(".")
    if transform not in ("", "text"):
        context.report_unsupported(
            f"{role}.transformResponse", "it is JavaScript; only a path such as json.reply can be followed"
        )
    return ""
