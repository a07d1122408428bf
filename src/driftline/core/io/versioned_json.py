"""Decode JSON files that state their format version."""

import msgspec

from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, format_json_error


class _VersionHeader(msgspec.Struct):
    version: int


def decode_versioned_json[Decoded](
    path: PathLike,
    content: bytes | bytearray,
    record_type: type[Decoded],
    *,
    version: int,
    next_step: str,
    min_version: int | None = None,
) -> Decoded:
    """Decode `content`, read from `path`, as a `record_type` of format `version`, or of `min_version` to `version`.

    The version is checked first, so that a newer file is not reported as corrupt. `next_step` is the advice in the
    InputError for a file that is.
    """
    try:
        actual_version = msgspec.json.decode(content, type=_VersionHeader).version
        if not (min_version or version) <= actual_version <= version:
            raise InputError(
                f"{path} has format version {actual_version}; this driftline reads version {version}.",
                "Upgrade driftline.",
            )
        return msgspec.json.decode(content, type=record_type)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{format_json_error(path, content, error)}.", next_step) from None
