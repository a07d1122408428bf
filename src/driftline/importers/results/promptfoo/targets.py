"""Derive the identity of a target or judge from a result file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from driftline.core.models.run import TargetIdentity
from driftline.core.text.hashing import compute_digest, encode_canonical_json
from driftline.importers.results.promptfoo.models import (
    PromptfooConfig,
    PromptfooPrompt,
    PromptfooProvider,
    PromptfooResponse,
    ResultRow,
    convert_leniently,
)

FILE_URL_DIRECTORY = re.compile(r"(?<=file://)\S*[/\\]")
_DIRECTORY = re.compile(r"(?:(?<=file://)|(?<![\w/.<}])(?!//)(?=~?/|[A-Za-z]:\\))[^\s\"'()]*[/\\](?=[^\s/\\])")
_URL = re.compile(r"\b((?:http|ws)s?://)(?:[^/\s]*@)?([^\s?#\"']*)[^\s\"']*")
_API_KINDS = re.compile(r"^(chat|completions?|responses|messages|assistant|realtime|converse|text-generation):")
_PROGRAM_KINDS = ("file", "exec", "python", "golang", "ruby", "package")
_SAMPLING_SETTINGS = """temperature top_p top_k seed max_tokens max_completion_tokens max_output_tokens reasoning_effort
    frequency_penalty presence_penalty""".split()
_SETTINGS = (*_SAMPLING_SETTINGS, "method", "apiVersion", "stateful", "maxRetries")
# These affect a request or a reply, but may contain an API key, so only their hash is kept.
_HASHED_SETTINGS = ("body", "tools", "transformRequest", "transformResponse", "responseParser")
# Matched against a key or header in lower case, without separators.
_MODEL_KEY = re.compile(r"x?(openai|llm|served)?model(name|id|version)?")
_RELEASE_KEY = re.compile(
    r"x?(ms)?(app|application|service|server|bot|agent|prompt|git|image)?"
    r"(version|deployment|deploy|revision|release|build|commit)(name|id|sha|tag|version)?|x?(gitsha|imagetag)"
)
_MAX_RELEASE_COUNT = 4


def sanitize_locations(text: str) -> str:
    """Strip the credentials and query from each URL in `text`, and the directory from each local path."""
    if "/" not in text and "\\" not in text:
        return text
    return _DIRECTORY.sub("", _URL.sub(r"\1\2", text))


def parse_provider(entry: object) -> PromptfooProvider:
    """Parse `entry`, which may be an id, an object, or a mapping from an id to an object."""
    if isinstance(entry, str):
        return PromptfooProvider(entry)
    if isinstance(entry, dict) and len(entry) == 1 and not entry.keys() & {"id", "label", "config"}:
        ((name, options),) = entry.items()
        return msgspec.structs.replace(convert_leniently(options, PromptfooProvider), id=name)
    return convert_leniently(entry, PromptfooProvider)


def format_judge_name(entry: object) -> str:
    """Return the id of the judge in `entry`, with the settings that can change its verdicts."""
    judge = parse_provider(entry.get("text", entry) if isinstance(entry, dict) else entry)
    settings = [f"{name}={judge.config[name]}" for name in ("model", *_SAMPLING_SETTINGS) if name in judge.config]
    return sanitize_locations(judge.id or judge.label) + (f" ({', '.join(settings)})" if settings else "")


def find_configured_provider(
    config_file: PromptfooConfig, rows: Sequence[ResultRow], prompt: PromptfooPrompt
) -> PromptfooProvider:
    """Return the provider of `rows` with its config. A row names an HTTP target by URL, and the config as `http`."""
    entries = config_file.providers or config_file.targets or []
    providers = [parse_provider(entry) for entry in (entries if isinstance(entries, list) else [entries])]
    row_provider = rows[0].provider if rows else PromptfooProvider(label=prompt.provider)
    label_matches = [
        provider for provider in providers if row_provider.label and row_provider.label in (provider.label, provider.id)
    ]
    id_matches = [
        provider
        for provider in providers
        if row_provider.id and row_provider.id in (provider.id, provider.config.get("url"))
    ]
    candidates = label_matches or id_matches or providers
    if len(candidates) != 1 and not label_matches:
        return row_provider
    return msgspec.structs.replace(row_provider, config=candidates[0].config) if row_provider.id else candidates[0]


def _iter_response_fields(response: PromptfooResponse) -> Iterator[tuple[str, Any]]:
    """Yield the model, the headers and the top two levels of the raw body of `response` as key-value pairs."""
    yield "model", response.metadata.model
    yield from response.metadata.http.headers.items()
    try:
        body = msgspec.json.decode(response.raw) if isinstance(response.raw, str) else response.raw
    except msgspec.DecodeError, RecursionError:
        return
    for key, value in body.items() if isinstance(body, dict) else ():
        yield from value.items() if isinstance(value, dict) else [(key, value)]


def _find_served_models(rows: Sequence[ResultRow]) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """Return the models or releases that served `rows`, and their fingerprints."""
    value_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for key, value in _iter_response_fields(row.response) if row.response.metadata.http.status < 400 else ():
            if type(value) in (str, int, float) and value not in ("", "[REDACTED]"):
                value_counts[key][str(value)[:100]] += 1
    models: set[str] = set()
    fingerprints: set[str] = set()
    for key, values in value_counts.items():
        name = re.sub(r"[-_.]", "", key.lower())
        # A value that differs in nearly every reply identifies the request, regardless of its key.
        is_stable = len(values) <= max(1, min(_MAX_RELEASE_COUNT, values.total() // 2))
        if name in ("systemfingerprint", "modelfingerprint") or (name == "fingerprint" and is_stable):
            fingerprints.update(values)
        elif is_stable and _MODEL_KEY.fullmatch(name):
            models.update(values)
        elif is_stable and _RELEASE_KEY.fullmatch(name):
            models.update(f"{key}={value}" for value in values)
    return tuple(sorted(map(sanitize_locations, models))) or None, tuple(sorted(fingerprints)) or None


def _get_prompt_template(prompt: PromptfooPrompt, rows: Sequence[ResultRow]) -> str:
    """Return the prompt template. Rows hold only a label, which equals it unless it is named or from a file."""
    label = rows[0].prompt.label if rows else ""
    template = prompt.raw or (label if "{{" in label and not re.match(r"\S+\.\w+: ", label) else "")
    return "" if template == "[prompt stripped]" else template


def build_target_identity(
    config_file: PromptfooConfig, rows: Sequence[ResultRow], prompt: PromptfooPrompt
) -> TargetIdentity:
    provider = find_configured_provider(config_file, rows, prompt)
    config, name = provider.config, sanitize_locations(provider.id)
    kind, _, tail = name.partition(":")
    is_address = kind in _PROGRAM_KINDS or bool(_URL.match(name))
    body = config.get("body")
    model = config.get("model") or (body.get("model") if isinstance(body, dict) else None)
    endpoint = config.get("url") or config.get("apiBaseUrl") or config.get("apiHost") or (name if is_address else "")
    models, fingerprints = _find_served_models(rows)
    template = _get_prompt_template(prompt, rows)
    return TargetIdentity(
        provider="http" if kind == "https" else kind or None,
        endpoint=sanitize_locations(str(endpoint)).partition("?")[0] or None,
        label=sanitize_locations(provider.label) or None,
        requested_model=("" if is_address else _API_KINDS.sub("", tail))
        or sanitize_locations(str(model or ""))
        or None,
        served_models=models,
        fingerprints=fingerprints,
        prompt_hash=compute_digest(template) if template else None,
        tags={
            tag: value if isinstance(value, str) else encode_canonical_json(value)
            for tag, value in config_file.tags.items()
        },
        settings={key: config[key] for key in _SETTINGS if isinstance(config.get(key), str | int | float)}
        | {f"{key}_hash": compute_digest(config[key]) for key in _HASHED_SETTINGS if key in config},
    )
