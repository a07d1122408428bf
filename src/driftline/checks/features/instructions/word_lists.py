"""The word lists of the instruction rules, from `word_lists.json`."""

from pathlib import Path

import msgspec


class _WordLists(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each string is a list of lowercase words, separated by spaces.

    Each of `number_sequences` counts up from one in one language. `other_numbers` maps a value to its words, and
    `language_names` maps an ISO 639-1 code to its names other than the English one.
    """

    number_sequences: tuple[str, ...]
    other_numbers: dict[int, str]
    language_names: dict[str, str]
    stop_words: str


WORD_LISTS = msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=_WordLists)
