"""Encode a captured call as a redacted row. The writer thread imports this module, off the application's path."""

import json
from pathlib import Path
from typing import Any

import msgspec

from driftline.core.config.loader import find_config, load_config
from driftline.core.config.settings import Config
from driftline.core.text.json_rows import MAX_ROW_BYTES, TOO_LARGE, decode_row
from driftline.core.text.json_values import as_dict, as_text
from driftline.importers.capture.queue import CapturedCall, CaptureError
from driftline.providers.dialects import InvalidObservationError, build_observation
from driftline.providers.dialects.replies import parse_provider_reply
from driftline.redaction import get_redactor

# A result with one of these is a provider's body, even if it contains no reply.
_BODY_KEYS = ("error", "object", "embedding", "embeddings")


def load_nearest_config(directory: Path) -> Config:
    return load_config(path) if (path := find_config(directory)) else Config()


def encode_call(call: CapturedCall, config: Config, redact: bool) -> bytes:
    # A round trip through JSON removes what a log cannot contain: NaN and lone surrogates.
    request, reply = decode_row(json.dumps([call.request, call.reply], default=str).encode())
    if isinstance(request, dict):
        request = {name: value for name, value in request.items() if value is not None}
    try:
        observation = build_observation(
            request, _join_chunks(reply) if call.is_streamed else _normalize_result(reply), time=call.time
        )
    except InvalidObservationError as error:
        raise CaptureError(str(error)) from None
    if redact:
        observation = get_redactor(config.redact).redact_observation(observation)
    line = msgspec.json.encode(observation)
    if len(line) > MAX_ROW_BYTES:
        raise CaptureError(TOO_LARGE)
    return line + b"\n"


def _join_chunks(chunks: list[Any]) -> Any:
    return "".join(filter(None, chunks)) if all(isinstance(chunk, str | None) for chunk in chunks) else chunks


def _normalize_result(result: Any) -> Any:
    """Return a provider's body unchanged, and any other `result` as text or JSON."""
    is_body = any(map(as_dict(result).get, _BODY_KEYS)) or parse_provider_reply(result) is not None
    return result if is_body else as_text(result)
