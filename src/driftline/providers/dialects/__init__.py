"""Parse and build the request and reply formats of providers and frameworks."""

from driftline.core.text.json_values import InvalidObservationError, decode_embedded_json, parse_timestamp
from driftline.providers.dialects.observation import build_observation
from driftline.providers.dialects.replies import parse_reply
from driftline.providers.dialects.requests import parse_request

__all__ = [
    "InvalidObservationError",
    "build_observation",
    "decode_embedded_json",
    "parse_reply",
    "parse_request",
    "parse_timestamp",
]
