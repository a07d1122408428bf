"""Validate against a user's JSON Schema, with no network access and no backtracking patterns."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema
import msgspec
import referencing
from jsonschema.exceptions import ValidationError, best_match
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from driftline.core.errors import InputError
from driftline.core.text.formatting import truncate_text
from driftline.core.text.patterns import compile_user_pattern

_MAX_ERROR_COUNT = 200
_NEXT_STEP = "Correct the schema."
_Errors = Iterator[ValidationError]


def _matches_pattern(source: str, text: str) -> bool:
    return compile_user_pattern(source, ascii_classes=True).search(text.encode()) is not None


def _validate_pattern(_: Any, source: str, value: Any, __: Any) -> _Errors:
    if isinstance(value, str) and not _matches_pattern(source, value):
        yield ValidationError(f"{truncate_text(value)!r} does not match {source!r}")


def _validate_pattern_properties(validator: Any, patterns: dict[str, Any], value: Any, _: Any) -> _Errors:
    for source, schema in patterns.items() if isinstance(value, dict) else ():
        for key, item in value.items():
            if _matches_pattern(source, key):
                yield from validator.descend(item, schema, path=key, schema_path=source)


def _validate_additional_properties(validator: Any, allowed: Any, value: Any, schema: dict[str, Any]) -> _Errors:
    if isinstance(value, dict):
        patterns = schema.get("patternProperties", ())
        unmatched = {
            key: item for key, item in value.items() if not any(_matches_pattern(pattern, key) for pattern in patterns)
        }
        validate_default = jsonschema.Draft202012Validator.VALIDATORS["additionalProperties"]
        yield from validate_default(validator, allowed, unmatched, {"properties": schema.get("properties", {})})


def _make_hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _make_hashable(item)) for key, item in value.items())
    return tuple(map(_make_hashable, value)) if isinstance(value, list) else (isinstance(value, bool), value)


def _validate_unique_items(_: Any, unique: bool, value: Any, __: Any) -> _Errors:
    if unique and isinstance(value, list) and len(set(map(_make_hashable, value))) < len(value):
        yield ValidationError("its items are not unique")


# jsonschema's implementations of these keywords take exponential or quadratic time.
_LINEAR_TIME_KEYWORDS = {
    "pattern": _validate_pattern,
    "patternProperties": _validate_pattern_properties,
    "additionalProperties": _validate_additional_properties,
    "uniqueItems": _validate_unique_items,
}


def _find_subschemas(schema: dict[str, Any], dialect: Any) -> list[dict[str, Any]]:
    """Return every schema that `schema` contains or references. The empty registry fetches nothing."""
    specification = specification_with(dialect.META_SCHEMA["$schema"])
    subschemas: dict[int, dict[str, Any]] = {}
    pending = [(schema, referencing.Registry().resolver_with_root(specification.create_resource(schema)))]
    while pending:
        subschema, resolver = pending.pop()
        if not isinstance(subschema, dict) or id(subschema) in subschemas:
            continue
        subschemas[id(subschema)] = subschema
        for child in specification.subresources_of(subschema):
            if isinstance(child, dict):
                pending.append((child, resolver.in_subresource(specification.create_resource(child))))
        for reference in (subschema[key] for key in ("$ref", "$dynamicRef") if key in subschema):
            # jsonschema holds the drafts' own schemas.
            if jsonschema.validators.validator_for({"$schema": reference}, None) is None:  # type: ignore[arg-type]
                resolved = resolver.lookup(reference)
                dialect.check_schema(resolved.contents, format_checker=None)
                pending.append((resolved.contents, resolved.resolver))
    return list(subschemas.values())


def _build_validator(schema: dict[str, Any]) -> Any:
    dialect: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    dialect.check_schema(schema, format_checker=None)
    subschemas = _find_subschemas(schema, dialect)
    for subschema in subschemas:
        # This key would make jsonschema revert to its default keywords.
        subschema.pop("$schema", None)
        for source in (subschema.get("pattern", ""), *subschema.get("patternProperties", ())):
            compile_user_pattern(source, ascii_classes=True)
    if {"unevaluatedProperties", "patternProperties"} <= {key for subschema in subschemas for key in subschema}:
        raise InputError(
            "A schema cannot have both unevaluatedProperties and patternProperties.", "Use additionalProperties."
        )
    validator = jsonschema.validators.extend(dialect, _LINEAR_TIME_KEYWORDS)(schema, registry=referencing.Registry())  # type: ignore[no-untyped-call]
    validator.is_valid({})  # Raises RecursionError on a circular reference.
    return validator


@lru_cache(maxsize=256)
def compile_validator(schema_json: str) -> Any:
    """Return the validator of `schema_json`. Raise InputError if the schema is unusable."""
    try:
        return _build_validator(msgspec.json.decode(schema_json))
    except jsonschema.SchemaError as error:
        raise InputError(f"Not a JSON Schema, at {error.json_path}: {error.message}.", _NEXT_STEP) from None
    except Unresolvable as error:
        cause = f"The schema's reference {error.ref!r} cannot be resolved, and nothing is fetched."
        raise InputError(cause, "Inline it under $defs.") from None
    except RecursionError:
        raise InputError("The schema is nested too deeply, or refers to itself without end.", _NEXT_STEP) from None
    except TypeError, AttributeError, ValueError:
        raise InputError("Not a JSON Schema: a $schema or $ref in it is malformed.", _NEXT_STEP) from None


def find_schema_violation(schema_json: str, values: Sequence[Any]) -> str | None:
    """Return the most relevant validation error among `values`, or None."""
    validator = compile_validator(schema_json)
    try:
        error = best_match(
            islice((item_error for value in values for item_error in validator.iter_errors(value)), _MAX_ERROR_COUNT)
        )
    except RecursionError, OverflowError:
        return "has nesting or a number too great for its schema to confirm"
    return f"breaks its schema at {error.json_path}: {truncate_text(error.message, 160)}" if error else None
