"""The base class of every target, its response type and its errors."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import ClassVar, final

from msgspec.structs import replace

from driftline.core.config.settings import TargetSettings
from driftline.core.errors import DriftlineError
from driftline.core.models.base import Record
from driftline.core.models.messages import Reply, Request, Step
from driftline.core.models.run import TargetIdentity, TokenCounts
from driftline.core.models.usage import Usage
from driftline.core.text.formatting import truncate_text
from driftline.core.text.hashing import compute_digest
lazy from driftline.providers.credentials import CredentialFilter, find_credentials, mask_environment_keys
lazy from driftline.providers.targets.program import TargetProgram

MAX_REPLY_BYTES = 16 * 2**20
REPLY_TOO_LONG_MESSAGE = f"The reply exceeds {MAX_REPLY_BYTES // 2**20} MB."
# The `tool_calls_path` that matches tool calls at any depth of the response.
ANY_PATH = "**"
_RECORDED_PARAMETERS = frozenset(
    """temperature top_p top_k seed frequency_penalty presence_penalty max_tokens max_completion_tokens
    reasoning_effort verbosity parallel_tool_calls""".split()
)
_PATH_SETTINGS = ("reply_path", "tool_calls_path", "steps_path", "model_path")
_REPLY_SETTINGS = """id deployment tags base_url parameters max_tokens_field method headers body reply_path
    tool_calls_path model_path input""".split()


class TargetResponse(Record, frozen=True):
    """A target's `reply` and its metadata.

    `cache_hit_reason` is the evidence that a cache served the reply, or "". `checksum` is the CRC-32 of the response
    body that carried `response_id`. `steps` are those that an application reported beside `reply`. They may include
    the conversation of the request, and `reply` itself.
    """

    reply: Reply
    served_model: str = ""
    fingerprint: str = ""
    usage: Usage = Usage()
    cache_hit_reason: str = ""
    response_id: str = ""
    checksum: int = 0
    is_call_path_missing: bool = False
    steps: tuple[Step, ...] = ()

    @property
    def tokens(self) -> TokenCounts:
        """The token counts of `usage`, in the type that run records store."""
        return TokenCounts(self.usage.input_tokens, self.usage.output_tokens, self.usage.cached_input_tokens)


class TargetError(DriftlineError):
    """One request failed. Its case has the status `error`, and the run continues."""


class RetryableError(TargetError):
    """Another attempt may succeed. `retry_after_seconds` is the delay that the server requested."""

    retry_after_seconds: float | None = None


class RateLimitError(RetryableError):
    """The server is rate limiting, so every worker must wait."""


class UnsupportedParameterError(RetryableError):
    """The server rejected a parameter's name, and the next attempt uses an alternative."""


class TargetConfigError(TargetError):
    """A failure that indicates wrong settings if no request ever succeeds."""


class ConnectError(RetryableError, TargetConfigError):
    """The request was never sent, so a retry has no side effect."""


class Target(ABC):
    """The system under test, selected by an id of the form `prefix:address`.

    A subclass must implement `fetch_response`; every other member has a default. The constructor only validates
    `settings`, and `open` acquires resources. Rate limits, timeouts and retries belong to `TargetClient`.
    """

    api_key_variable: ClassVar[str] = ""
    """The default of `settings.api_key_env`. The variable's value is redacted from responses and errors."""
    is_model: ClassVar[bool] = False
    """Whether `address` is a model name. A model is idempotent, and all models of one prefix share their settings."""
    is_program: ClassVar[bool] = False
    """Whether the target is the user's own code. It inherits the environment and, as a judge, receives JSON."""
    setting_names: ClassVar[tuple[str, ...]] = ()
    """The fields of `TargetSettings` that this class reads, of those that do not apply to every target."""

    def __init__(self, settings: TargetSettings) -> None:
        self.settings = settings
        self.prefix, _, self.address = settings.id.partition(":")
        self.is_idempotent = self.is_model or settings.safe_to_repeat

    @abstractmethod
    async def fetch_response(self, request: Request) -> TargetResponse:
        """Make one attempt. Raise TargetError to fail the case, or RetryableError to request another attempt."""

    async def open(self) -> None:  # noqa: B027
        """Acquire the resources that `fetch_response` needs. Raise InputError if the environment lacks one."""

    async def close(self) -> None:  # noqa: B027
        """Release the resources that `open` acquired."""

    @property
    def supports_system_prompt(self) -> bool:
        """Whether `request.system` reaches the target."""
        return True

    @property
    def identity(self) -> TargetIdentity:
        """The description for run records, which must contain no credential."""
        address = re.sub(r"(?<=//)[^/]*@|\?.*", "", self.address)
        identity = self._build_identity(self.prefix, None if self.is_model else address)
        return replace(identity, requested_model=address) if self.is_model else identity

    @property
    def key(self) -> str:
        """A digest of every setting that can change a reply."""
        values = [getattr(self.settings, name) for name in _REPLY_SETTINGS]
        return compute_digest([self._get_key_inputs(), values, *filter(None, [self.settings.steps_path])])

    @property
    def name(self) -> str:
        """The name of a judge or generator in a run record."""
        identity = self.identity
        description = identity.requested_model or identity.endpoint or ""
        return description if identity.provider == "http" else f"{identity.provider}:{description}"

    def get_program(self) -> TargetProgram | None:
        """Return the source files behind the target, or None if driftline does not run them."""
        return None

    @final
    async def send_request(self, request: Request) -> TargetResponse:
        """Call `fetch_response`, and redact the target's credentials from the response or the error."""
        try:
            response = await self.fetch_response(request)
        except DriftlineError as error:
            error.cause = self._credential_filter.redact_text(error.cause)
            error.args = (error.cause, error.next_step)
            raise
        except TimeoutError, UnicodeError, RecursionError:
            raise  # `TargetClient` classifies these.
        except Exception as error:  # noqa: BLE001
            # Redact before truncating, because a truncated credential no longer matches.
            message = self._credential_filter.redact_text(str(error))
            raise TargetError(f"The target raised {describe_exception(error, message)}") from None
        if not isinstance(response, TargetResponse):
            raise TargetConfigError(f"`fetch_response` must return a TargetResponse; got {type(response).__name__}.")
        return self._credential_filter.redact_record(response)

    @property
    def _key_variable(self) -> str:
        """The name of the environment variable that holds the API key, or "" if the target uses none."""
        return self.api_key_variable and (self.settings.api_key_env or self.api_key_variable)

    def _find_credentials(self) -> Iterator[str]:
        yield from find_credentials(self.settings, inherits_environment=self.is_program)
        yield os.environ.get(self._key_variable, "").strip()

    @cached_property
    def _credential_filter(self) -> CredentialFilter:
        """Created after the first attempt, by which time a Python target has loaded its own environment."""
        return CredentialFilter(self._find_credentials())

    def _apply_parameters(self, request: Request) -> Request:
        """Return `request` with `settings.parameters` overriding its logged parameters."""
        return replace(request, parameters=request.parameters | self.settings.parameters)

    def _get_key_inputs(self) -> object:
        """Return the values outside `settings` that `key` must cover."""
        return None

    def _build_identity(
        self, provider: str, endpoint: str | None, variables: Iterable[str] = (), **recorded_settings: object
    ) -> TargetIdentity:
        """Return an identity with `recorded_settings`, the allow-listed common settings and the names `variables`."""
        settings = self.settings
        parameters = {name: value for name, value in settings.parameters.items() if name in _RECORDED_PARAMETERS}
        recorded_settings |= {name: getattr(settings, name) for name in _PATH_SETTINGS}
        recorded_settings |= {"headers": sorted(settings.headers), "safe_to_repeat": settings.safe_to_repeat}
        key_variables = [self._key_variable] if os.environ.get(self._key_variable) else []
        return TargetIdentity(
            provider=provider,
            endpoint=endpoint,
            deployment=settings.deployment or None,
            tags=settings.tags,
            settings={name: value for name, value in recorded_settings.items() if value and value != ANY_PATH}
            | parameters,
            environment=tuple(sorted({*variables, *key_variables})),
        )


def describe_exception(error: BaseException, message: str | None = None) -> str:
    """Return the type of `error` and the start of `message`, by default its own, without keys from the environment."""
    text = truncate_text(mask_environment_keys(message or str(error)), 200).encode(errors="replace").decode()
    return f"{type(error).__name__}: {text}".removesuffix(": ")


def require_single_turn(request: Request, next_step: str) -> None:
    """Raise TargetError if `request` has parts that a prompt-only target would not receive."""
    parts = {"earlier turns": request.history, "tool steps": request.steps, "attachments": request.attachments}
    if names := [name for name, part in parts.items() if part]:
        raise TargetError(f"This case has {' and '.join(names)}, and the target takes only a prompt.", next_step)
