"""Identify a result file, and extract promptfoo's rows and config from it."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from driftline.core.config.loader import read_yaml
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, format_json_error
from driftline.importers.results.promptfoo.models import (
    ExportMetadata,
    PromptfooConfig,
    PromptfooModel,
    PromptfooPrompt,
    PromptfooRunOptions,
    PromptfooStats,
    ResultRow,
    convert_leniently,
    decode_leniently,
)

EXPORT_HINT = "Pass promptfoo's JSON results: `promptfoo export eval latest -o results.json` writes them."
# JavaScript writes a lone surrogate as an escape that is not valid Unicode.
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
_CSV_HEADER = re.compile(rb"[^\n]*[,;\t]\"?(\[[^\n]*\] |Status[,;\t\"])")


class _ResultsSection(PromptfooModel, frozen=True):
    timestamp: Any = None
    prompts: Any = None
    stats: Raw = Raw()
    results: list[Raw] | None = None


class ResultDocument(PromptfooModel, frozen=True):
    """The top level of a JSON file that was passed as a run. Its `Raw` fields are views of the file's bytes."""

    gate: Any = None
    eval_id: Any = None
    results: _ResultsSection | list[Raw] | None = None
    config: Raw = Raw()
    metadata: Raw = Raw()
    runtime_options: Raw = Raw()
    test_case: Raw = Raw()


class PromptfooResults(PromptfooModel, frozen=True):
    """One promptfoo run. A case file has no `rows`, and a JSONL file has only `rows`."""

    rows: list[ResultRow]
    config: PromptfooConfig
    eval_id: str = ""
    timestamp: str = ""
    version: str = ""
    prompts: tuple[PromptfooPrompt, ...] = ()
    stats: PromptfooStats = PromptfooStats()
    options: PromptfooRunOptions = PromptfooRunOptions()
    rows_only: bool = False


def parse_document(path: PathLike, content: bytes | bytearray) -> ResultDocument:
    """Parse the top level of `content`. Raise `InputError` with a diagnosis if it is not JSON, JSONL or YAML."""
    head = bytes(content[:4096]).lstrip()
    if not head:
        raise InputError(f"{path} is empty.", EXPORT_HINT)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{path} is UTF-16 text.", "Save it as UTF-8.")
    if re.search(r"\.[ct]sv(\.gz)?$", str(path).lower()) or (head[:1] != b"{" and _CSV_HEADER.match(head)):
        raise InputError(
            f"{path} is a CSV export, which has no cache flags, judge, rubrics or base probes.", EXPORT_HINT
        )
    if head[:1] not in b"{[":
        return _parse_yaml(path)
    try:
        try:
            return _parse_json(content)
        except msgspec.DecodeError:
            return _parse_json(_ESCAPE.sub(lambda match: match[1] or rb"\ufffd", content))
    except msgspec.ValidationError:
        raise _build_unrecognized_error(path) from None
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        if "truncated" in str(error):
            line = content.count(b"\n") + 1
            raise InputError(
                f"{path}:{line}: the file is cut off; the rest of the run is missing.", EXPORT_HINT
            ) from None
        raise InputError(f"{format_json_error(path, content, error)}.", EXPORT_HINT) from None


def _parse_json(content: bytes | bytearray) -> ResultDocument:
    try:
        document: ResultDocument | list[Raw] = msgspec.json.decode(content, type=ResultDocument | list[Raw])
    except msgspec.DecodeError as error:
        if "trailing characters" not in str(error):
            raise
        document = msgspec.json.Decoder(Raw).decode_lines(content)
    if isinstance(document, list):
        return ResultDocument(results=document)
    if len(document.test_case):
        return ResultDocument(results=[Raw(content)])
    return document if document.results is not None else msgspec.structs.replace(document, config=Raw(content))


def _parse_yaml(path: PathLike) -> ResultDocument:
    if not re.search(r"\.ya?ml(\.gz)?$", str(path).lower()):
        raise InputError(
            f"{path} is not a promptfoo result file: it does not start with {{ or [, as JSON does.",
            f"Remove any text around the JSON. {EXPORT_HINT}",
        )
    try:
        return _parse_json(msgspec.json.encode(read_yaml(path)))
    except TypeError, msgspec.MsgspecError:
        raise _build_unrecognized_error(path) from None


def _build_unrecognized_error(path: PathLike) -> InputError:
    return InputError(f"{path} is not a promptfoo result file, a generated case file or a run record.", EXPORT_HINT)


def parse_results(path: PathLike, document: ResultDocument) -> PromptfooResults:
    if document.gate is not None:
        raise InputError(
            f"{path} is a gate report, which does not record the suite, target or grader.",
            "Pass the run's id, or its record from `driftline runs export RUN --out FILE`.",
        )
    try:
        return _parse_case_file(path, document) if document.results is None else _parse_result_file(path, document)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged or not UTF-8: {error}.", EXPORT_HINT) from None


def _parse_result_file(path: PathLike, document: ResultDocument) -> PromptfooResults:
    body = (
        document.results if isinstance(document.results, _ResultsSection) else _ResultsSection(results=document.results)
    )
    items = (decode_leniently(item, ResultRow) for item in body.results or ())
    rows = [row for row in items if row.success is not None or row.test_idx is not None]
    config, export = (
        decode_leniently(document.config, PromptfooConfig),
        decode_leniently(document.metadata, ExportMetadata),
    )
    if body.results is None or (body.results and not rows):
        raise _build_unrecognized_error(path)
    if not rows and not config.tests:
        raise InputError(f"{path} holds no results and no cases.", EXPORT_HINT)
    return PromptfooResults(
        rows,
        config,
        str(document.eval_id or ""),
        str(body.timestamp or export.evaluation_created_at),
        export.promptfoo_version,
        tuple(convert_leniently(prompt, PromptfooPrompt) for prompt in body.prompts)
        if isinstance(body.prompts, list)
        else (),
        decode_leniently(body.stats, PromptfooStats),
        decode_leniently(document.runtime_options, PromptfooRunOptions),
        rows_only=not len(document.config),
    )


def _parse_case_file(path: PathLike, document: ResultDocument) -> PromptfooResults:
    config = decode_leniently(document.config, PromptfooConfig)
    if any(test.metadata.plugin_id for test in config.tests):
        return PromptfooResults([], config)
    if config.redteam is not None:
        raise InputError(
            f"{path} is a promptfoo config, with no generated cases and no results.",
            f"{EXPORT_HINT} `audit` also takes the redteam.yaml that `promptfoo redteam generate` writes.",
        )
    if config.providers or config.targets:
        raise InputError(f"{path} is a promptfoo config, with no results.", EXPORT_HINT)
    raise _build_unrecognized_error(path)
