"""The fuzz targets. Each takes bytes, and may write files to the working directory."""

import csv
import gzip
import io
import json
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from seeds import load_reference_record

import driftline
from driftline import Case, Config, DriftlineError, Reply, Request
from driftline.checks.assessment import Candidate, assess_cases
from driftline.checks.pipeline import CheckPipeline
from driftline.redaction import get_redactor

CONFIG = Config()
get_reference_record = cache(load_reference_record)


def write_file(path, data):
    Path(path).write_bytes(data)
    return path


def fuzz_logs(data):
    """Import `data` as it is and, if it is a JSON array of rows, also as JSONL, gzip, CSV or TSV."""
    logs, container = [data], len(data) % 4
    with suppress(ValueError, TypeError, AttributeError, RecursionError, csv.Error):
        rows, table = json.loads(data), io.StringIO()
        lines = "\n".join(map(json.dumps, rows)).encode()
        writer = csv.DictWriter(table, list({key: 0 for row in rows for key in row}), delimiter=",\t"[container % 2])
        writer.writeheader()
        writer.writerows(
            {key: value if isinstance(value, str) else json.dumps(value) for key, value in row.items()} for row in rows
        )
        logs.append((lines, gzip.compress(lines))[container] if container < 2 else table.getvalue().encode())
    for log in logs:
        with suppress(DriftlineError):
            driftline.preview(write_file("log", log), config=CONFIG)
            driftline.import_logs("log", "once", config=CONFIG)
            _assert_import_is_idempotent()


def _read_exchanges(path):
    return [(row["prompt"], row["response"]) for row in map(json.loads, Path(path).read_bytes().splitlines())]


def _assert_import_is_idempotent():
    write_file("twice", b"")
    with suppress(DriftlineError):
        driftline.import_logs("once", "twice", config=CONFIG)
    assert _read_exchanges("twice") == _read_exchanges("once"), "a second import changed a prompt or a reply"


def fuzz_redactor(data):
    redactor, text = get_redactor(CONFIG.redact), data.decode(errors="replace")
    values = [text]
    with suppress(ValueError, RecursionError):
        value = msgspec.json.decode(text)
        values += [value, *(value if isinstance(value, list) else ())]
    for value in values:
        redacted = redactor.redact_value(value)
        assert redactor.redact_value(redacted) == redacted, "a second pass changed the value"
        assert redactor.create_scope().redact_value(value) == redacted, "the prefilter missed a match"
    if len(values) > 1 and isinstance(values[1], list | dict):
        json.loads(redactor.redact_text(text))


def fuzz_runs(data):
    reference = get_reference_record()
    for record in driftline.load_runs(write_file("run.json", data), config=CONFIG):
        msgspec.json.decode(msgspec.json.encode(record), type=type(record))
        driftline.audit(record, earlier=[reference], config=CONFIG)
        for pair in ((reference, record), (record, reference), (record, record)):
            msgspec.json.encode(driftline.explain(*pair, config=CONFIG))
        driftline.trend([reference, record], config=CONFIG)


def fuzz_config(data):
    if b"///" not in data and b".." not in data:  # Keeps `file://` references inside the working directory.
        driftline.redteam_plan(write_file("promptfooconfig.yaml", data))


def fuzz_suite(data):
    suite = driftline.load_suite(write_file("suite.json", data))
    driftline.list_cases(suite, config=CONFIG)
    driftline.summary(suite, config=CONFIG)
    assess_cases([(case, [Candidate(Reply("Hello"))]) for case in suite.cases], CheckPipeline(suite.cases))
    driftline.audit("suite.json", config=CONFIG)


def fuzz_assessment(data):
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        request, baselines, replies = msgspec.json.decode(data, type=tuple[Request, tuple[Reply, ...], list[Reply]])
        case = Case("a", request, baselines)
        assess_cases([(case, [*map(Candidate, replies or [Reply()])])], CheckPipeline([case]))


TARGETS = frozendict(
    logs=fuzz_logs,
    redactor=fuzz_redactor,
    runs=fuzz_runs,
    config=fuzz_config,
    suite=fuzz_suite,
    assess=fuzz_assessment,
)
