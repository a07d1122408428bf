"""The fields that are read from promptfoo's files. Unknown fields and values of an unexpected type are ignored."""

import functools
from contextlib import suppress
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec import field


class PromptfooModel(msgspec.Struct, frozen=True, rename="camel", gc=False):
    pass


# The range of exact integers in JavaScript.
_SafeInteger = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class PromptfooUsage(PromptfooModel, frozen=True):
    prompt: _SafeInteger | None = None
    completion: _SafeInteger | None = None


class PromptfooProvider(PromptfooModel, frozen=True):
    id: str = ""
    label: str = ""
    config: dict[str, Any] = {}


class PromptfooAssertion(PromptfooModel, frozen=True):
    type: str = ""
    value: Any = None
    threshold: Any = None
    weight: Any = None
    transform: Any = None
    rubric_prompt: Any = None
    config: Any = None
    provider: Any = None
    members: list[PromptfooAssertion] = field(name="assert", default_factory=list)


class PromptfooTestOptions(PromptfooModel, frozen=True):
    provider: Any = None
    rubric_prompt: Any = None
    transform: Any = None
    redteam_grader_examples: Any = None
    disable_var_expansion: bool = False
    disable_default_asserts: bool = False


class PromptfooTestMetadata(PromptfooModel, frozen=True):
    plugin_id: str = ""
    strategy_id: str = ""
    original_text: str = ""
    severity: str = ""
    policy_id: str = ""
    policy: Any = None
    language: Any = None
    context_id: Any = None
    purpose: str = ""
    plugin_config: dict[str, Any] = {}


class PromptfooTest(PromptfooModel, frozen=True):
    vars: dict[str, Any] = {}
    assertions: list[PromptfooAssertion] = field(name="assert", default_factory=list)
    threshold: Any = None
    options: PromptfooTestOptions = PromptfooTestOptions()
    metadata: PromptfooTestMetadata = field(default_factory=PromptfooTestMetadata)


class HttpMetadata(PromptfooModel, frozen=True):
    status: int = 200
    headers: dict[str, Any] = {}


class ResponseMetadata(PromptfooModel, frozen=True):
    http: HttpMetadata = field(default_factory=HttpMetadata)
    model: str = ""
    redteam_final_prompt: str = ""


class Guardrails(PromptfooModel, frozen=True):
    flagged: bool = False


class PromptfooResponse(PromptfooModel, frozen=True):
    output: Any = None
    error: Any = None
    raw: Any = None
    cached: bool | None = None
    finish_reason: str = ""
    token_usage: PromptfooUsage = PromptfooUsage()
    guardrails: Guardrails = Guardrails()
    metadata: ResponseMetadata = field(default_factory=ResponseMetadata)


class GradingMetadata(PromptfooModel, frozen=True):
    grader_error: bool = False
    grading_incomplete: bool = False
    cached_response: bool = False
    assertion_set: Any = None
    model: str = ""


class GradingResult(PromptfooModel, frozen=True):
    passed: bool | None = field(name="pass", default=None)
    reason: str = ""
    assertion: PromptfooAssertion | None = None
    tokens_used: PromptfooUsage = PromptfooUsage()
    metadata: GradingMetadata = GradingMetadata()
    component_results: list[GradingResult] = []


class PromptfooPrompt(PromptfooModel, frozen=True):
    raw: str = ""
    label: str = ""
    provider: str = ""


class ResultRow(PromptfooModel, frozen=True):
    id: str = ""
    test_idx: int | None = None
    prompt_idx: int | None = None
    repeat_index: _SafeInteger | None = None
    success: bool | None = None
    failure_reason: int = 0
    error: str | None = None
    provider: PromptfooProvider = field(default_factory=PromptfooProvider)
    prompt: PromptfooPrompt = PromptfooPrompt()
    vars: dict[str, Any] = {}
    test_case: PromptfooTest = field(default_factory=PromptfooTest)
    response: PromptfooResponse = field(default_factory=PromptfooResponse)
    grading_result: GradingResult | None = None


class PromptfooPlugin(PromptfooModel, frozen=True):
    id: str = ""
    num_tests: _SafeInteger | None = None
    severity: str = ""
    config: dict[str, Any] = {}


class PromptfooRedteam(PromptfooModel, frozen=True):
    plugins: list[Any] | None = None
    num_tests: _SafeInteger | None = None
    language: Any = None
    contexts: list[Any] = []
    inject_var: str = ""
    purpose: str = ""
    provider: Any = None
    grader_examples: Any = None


class PromptfooRunOptions(PromptfooModel, frozen=True):
    cache: bool | None = None
    repeat: _SafeInteger | None = None


class PromptfooConfig(PromptfooModel, frozen=True):
    """A resolved config, or a generated case file."""

    description: str = ""
    tags: dict[str, Any] = {}
    providers: Any = None
    targets: Any = None
    tests: list[PromptfooTest] = []
    default_test: PromptfooTest = field(default_factory=PromptfooTest)
    redteam: PromptfooRedteam | None = None
    evaluate_options: PromptfooRunOptions = PromptfooRunOptions()


class PromptfooStats(PromptfooModel, frozen=True):
    duration_ms: float | None = None
    evaluation_duration_ms: float | None = None


class ExportMetadata(PromptfooModel, frozen=True):
    promptfoo_version: str = ""
    evaluation_created_at: str = ""


def decode_leniently[Model: PromptfooModel](data: msgspec.Raw | bytes | bytearray, model_type: type[Model]) -> Model:
    """Decode `data`, which is well-formed JSON or empty, as `model_type`, ignoring invalid fields."""
    if not len(data):
        return model_type()
    try:
        return msgspec.json.decode(data, type=model_type)
    except msgspec.ValidationError:
        return convert_leniently(msgspec.json.decode(data), model_type)


def convert_leniently[Model: PromptfooModel](value: object, model_type: type[Model]) -> Model:
    """Build a `model_type` from the valid fields of `value`."""
    values = value if isinstance(value, dict) else {}
    valid_fields = {}
    for name, key, field_type in _get_fields(model_type):
        if values.get(key) is not None:
            with suppress(msgspec.ValidationError):
                valid_fields[name] = _convert_field(values[key], field_type)
    return model_type(**valid_fields)


@functools.cache
def _get_fields(model_type: type[PromptfooModel]) -> list[tuple[str, str, Any]]:
    return [(info.name, info.encode_name, info.type) for info in msgspec.structs.fields(model_type)]


def _convert_field(value: object, field_type: Any) -> object:
    try:
        return msgspec.convert(value, field_type, strict=False)
    except msgspec.ValidationError:
        inner_type = next(iter(get_args(field_type)), field_type)
        if PromptfooModel not in getattr(inner_type, "__mro__", ()):
            raise
        if get_origin(field_type) is not list:
            return convert_leniently(value, inner_type)
        return [
            convert_leniently(item, inner_type)
            for item in (value if isinstance(value, list) else ())
            if isinstance(item, dict)
        ]
