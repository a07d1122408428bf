import msgspec
import pytest
from inline_snapshot import snapshot

from driftline import InputError
from driftline.core.io.versioned_json import decode_versioned_json


class State(msgspec.Struct):
    version: int
    offset: int


def decode_state(content):
    return decode_versioned_json("state.json", content, State, version=1, next_step="Delete it.")


def test_decodes_supported_version():
    assert decode_state(b'{"version": 1, "offset": 7}') == State(1, 7)


def test_version_is_checked_before_fields():
    with pytest.raises(InputError) as error:
        decode_state(b'{"version": 2, "offset": "new type"}')
    assert error.value.args == snapshot(
        ("state.json has format version 2; this driftline reads version 1.", "Upgrade driftline.")
    )


@pytest.mark.parametrize(
    ("content", "location"),
    [
        (b'{"version": 1,\n"offset": x}', "state.json:2:"),
        (b'{"version": 1}', "state.json:"),
        (b'{"offset": 7}', "state.json:"),
        (b'{"version": 1, "offset": ' + b"[" * 1_000_000, "state.json:"),
    ],
    ids=["syntax", "missing_field", "missing_version", "nesting"],
)
def test_corrupt_file_raises(content, location):
    with pytest.raises(InputError) as error:
        decode_state(content)
    assert error.value.cause.startswith(location)
    assert error.value.next_step == "Delete it."
