"""Base classes of the immutable records."""

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Base class of immutable records. JSON omits the fields that have their default value."""


class Result(msgspec.Struct, frozen=True, gc=False):
    """Base class of records that scripts read. JSON always includes every field."""
