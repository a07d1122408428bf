"""Read the retrieved passages in the `context` field of a log row."""

import re

from driftline.core.text.field_paths import decode_json_container
from driftline.core.text.json_values import JsonObject, as_text, get_first_value

CONTEXT_FIELDS = ("context", "contexts", "retrieval_context", "retrieved_contexts")
# Three words in a row, or a run in a script without spaces.
_PROSE = re.compile(r"\w \w+,? \w|[ก-๛ぁ-鿿가-힣]{4}")


def list_passages(fields: JsonObject) -> tuple[str, ...]:
    """Return each text or record that has prose in the context of `fields`. Loggers also put ids there."""
    value = decode_json_container(get_first_value(fields, *CONTEXT_FIELDS))
    texts = map(as_text, value if isinstance(value, list) else [value])
    return tuple(text for text in texts if _PROSE.search(text))
