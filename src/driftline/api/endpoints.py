"""Apply an id from the caller to the configured settings of a target, judge or generator."""

from msgspec.structs import replace

from driftline.core.config.settings import Config, TargetSettings
from driftline.core.errors import InputError
from driftline.providers.targets.registry import create_target, describe_id_formats, get_target_class
lazy from driftline.core.config.loader import ensure_config
lazy from driftline.providers.credentials import find_header_credentials
lazy from driftline.providers.targets.base import ANY_PATH
lazy from driftline.providers.transport import split_url
lazy from driftline.runner.job import RunOptions

TARGET_ID_FORMATS = describe_id_formats()
_DEFAULT_PORTS = frozendict(http=80, https=443)
_DEFAULTS = TargetSettings()
# A target reads these only if its class lists them in `setting_names`. The other settings apply to every target.
_SPECIFIC_SETTINGS = ("base_url", "api_key_env", "max_tokens_field", "method", "body", "reply_path", "input")


def list_program_paths(settings: TargetSettings) -> tuple[str, ...]:
    """Return the source paths of a command or function, which are inputs that driftline does not open itself."""
    is_program = settings.id and get_target_class(settings.id).is_program
    program = create_target(settings).get_program() if is_program else None
    return program.paths if program else ()


def override_target(config: Config | None, target: str | None) -> Config:
    """Return `config`, by default the project's, with the target id `target` applied by `replace_endpoint`."""
    config = ensure_config(config)
    return replace(config, target=replace_endpoint(config.target, target))


def resolve_target_settings(settings: TargetSettings, options: RunOptions, *, is_red_team: bool) -> TargetSettings:
    """Return the settings for one run. The function `options.target` inherits none from a configured `id`."""
    if options.target is not None and settings.id:
        settings = _DEFAULTS
    if not is_red_team or settings.tool_calls_path:
        return settings
    return replace(settings, tool_calls_path=ANY_PATH)


def replace_endpoint[Settings: TargetSettings](settings: Settings, endpoint_id: str | None) -> Settings:
    """Return `settings` for `endpoint_id`, without the values that were written for another endpoint.

    Fields that a subclass adds, such as a judge's `rubric`, describe the task and are always kept.
    """
    if not endpoint_id or endpoint_id == settings.id:
        return settings
    reset_names = _get_foreign_settings(settings, endpoint_id)
    return replace(settings, **{name: getattr(_DEFAULTS, name) for name in reset_names} | {"id": endpoint_id})


def _get_foreign_settings(settings: TargetSettings, endpoint_id: str) -> tuple[str, ...]:
    """Return the names of the settings that do not apply to `endpoint_id`."""
    prefix, configured_prefix = endpoint_id.partition(":")[0], settings.id.partition(":")[0]
    target_class = get_target_class(endpoint_id)
    if not settings.id:
        if all(
            name in target_class.setting_names or getattr(settings, name) == getattr(_DEFAULTS, name)
            for name in _SPECIFIC_SETTINGS
        ):
            _reject_ambiguous_credentials(settings, prefix)
            return ()
    elif prefix == configured_prefix and target_class.is_model:
        if "/openai/deployments/" in settings.base_url:
            raise InputError(
                "`base_url` names an Azure deployment, which would answer in place of the requested model.",
                "Use https://NAME.openai.azure.com/openai/v1 as `base_url`, or a config for the other deployment.",
            )
        return ()
    elif (
        prefix == configured_prefix
        and prefix in _DEFAULT_PORTS
        and _get_origin(settings.id) == _get_origin(endpoint_id)
    ):
        return ("safe_to_repeat", "deployment", "tags")
    return TargetSettings.__struct_fields__


def _get_origin(url: str) -> tuple[str | None, int]:
    parts = split_url(url, "The endpoint's id")
    return parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]


def _reject_ambiguous_credentials(settings: TargetSettings, prefix: str) -> None:
    """Raise InputError if settings without an `id` could send a credential to a host that it was not issued for."""
    next_step = f"Add `id: {prefix}:MODEL` to those settings if they are for this provider, or their own `id` if not."
    if get_target_class(prefix).is_model and not settings.base_url and any(find_header_credentials(settings.headers)):
        raise InputError("The configured `headers` hold a credential, and no `id` or `base_url` owns it.", next_step)
    if prefix == "anthropic" and settings.base_url and not settings.api_key_env:
        path = split_url(settings.base_url, "base_url").path.rstrip("/")
        if path.endswith(("/v1", "/chat/completions")) or "/openai" in path:
            raise InputError("The configured `base_url` has no `id`, and has an OpenAI-compatible path.", next_step)
