"""Redaction changes neither pairing nor verdicts, under the suite's key or another."""

import json
import random
import re
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import driftline
from driftline import Config, RedactSettings, Reply, Request, Requirement
from driftline.core.execution.parallel import use_executor
from driftline.core.models.proportion import Proportion
from driftline.redaction import get_redactor
from driftline.redaction.detectors.checksums import compute_iban_remainder, compute_luhn_remainder
from driftline.redaction.translation import find_pseudonyms

from support.cli import ROOT, read_rows, run_cli, write_rows

KEY_VARIABLE = "DRIFTLINE_REDACTION_KEY"
UNREDACTED = Config(redact=RedactSettings(enabled=False))
WITH_PATTERN = Config(redact=RedactSettings(patterns=(r"CUST-\d{6}",)))


def create_card(index):
    body = f"45391488{index:07}"
    return f"{body}{-compute_luhn_remainder(body + '0') % 10}"


def create_iban(index):
    account = f"37040044{index:010}"
    return f"DE{98 - compute_iban_remainder('DE00' + account):02}{account}"


VALUE_FACTORIES = {
    "card": create_card,
    "iban": create_iban,
    "email": lambda index: f"buyer{index}@corp.test",
    "phone": lambda index: f"+1 415 867 {5000 + index}",
    "ip": lambda index: f"81.{index // 100 + 20}.{index % 100 + 100}.117",
    "ssn": lambda index: f"536-22-{1000 + index}",
    "password": lambda index: f"password=Plum{index}tree",
}


def create_call_row(prompt, value):
    return {"prompt": prompt, "response": "", "tool_calls": [{"name": "pay", "arguments": {"to": value}}]}


def has_equal_check_digits(values):
    check_digits = [
        pseudonym.check_digits for pseudonym in find_pseudonyms(get_redactor(RedactSettings()).redact_value(values))
    ]
    return all(check_digits) and len(set(check_digits)) < len(values)


def build_suite(rows, config=None):
    write_rows("baseline.jsonl", rows)
    return driftline.build_suite("baseline.jsonl", "suite.json", all_cases=True, config=config)


def diff_rows(rows, config=None):
    write_rows("candidate.jsonl", rows)
    return driftline.diff("suite.json", "candidate.jsonl", config=config)


def get_statuses(report):
    return [case.status for case in sorted(report.cases, key=lambda case: case.source_line)]


@pytest.fixture(autouse=True)
def suite_key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "the key that built the suite")


@pytest.fixture
def change_key(monkeypatch):
    return lambda: monkeypatch.setenv(KEY_VARIABLE, "the key of another machine")


@pytest.fixture(params=["same key", "other key"])
def select_key(request, change_key):
    return change_key if request.param == "other key" else lambda: None


@pytest.mark.parametrize("seed", range(8))
def test_redaction_preserves_verdicts(seed, change_key):
    generator = random.Random(seed)
    baseline, candidate, requirements, collisions = [], [], [], []
    for index in range(40):
        create_value = generator.choice(list(VALUE_FACTORIES.values()))
        values = [create_value(index * 3 + offset) for offset in range(3)]
        collisions.append(has_equal_check_digits(values))
        prompt = generator.choice([f"Use {values[0]} now", f"Use {values[0]} or {values[1]}", f"Task {index}"])
        baseline.append(create_call_row(prompt, generator.choice(values[:2])))
        if generator.random() < 0.9:
            system = generator.choice(["", "Be brief."])
            candidate.append(create_call_row(prompt, generator.choice(values)) | {"system": system})
        kind, value = generator.choice(["include", "exclude", "regex", None]), generator.choice(values)
        requirements.append([Requirement(kind, re.escape(value) if kind == "regex" else value)] if kind else [])
    generator.shuffle(candidate)
    statuses = []
    for config in (UNREDACTED, Config()):
        Path("suite.json").unlink(missing_ok=True)
        for case in build_suite(baseline, config).suite.cases:
            driftline.require("suite.json", case.id, requirements[case.source_line - 1], config=config)
        statuses.append(get_statuses(diff_rows(candidate, config)))
    assert statuses[0] == statuses[1]
    assert not re.search(r"45391488|37040044|corp|867\\* 5|536\\*-22|Plum|\.117", Path("suite.json").read_text())
    change_key()
    triples = zip(statuses[0], get_statuses(diff_rows(candidate)), collisions, strict=True)
    graded = [(old, new) for old, new, is_collision in triples if not is_collision and new not in ("missing", "error")]
    # Cases that differ only in incomparable values may exchange their results.
    assert sorted(old for old, _ in graded) == sorted(new for _, new in graded)
    assert len(graded) > 20
    assert sum(collisions) < 4


@pytest.mark.parametrize("prompt", ["Pay invoice {index}.", "Pay {iban}."])
def test_changed_ibans_fail(prompt, select_key):
    prompts = [prompt.format(index=index, iban=create_iban(index)) for index in range(30)]
    rows = [create_call_row(text, create_iban(index)) for index, text in enumerate(prompts)]
    build_suite(rows)
    select_key()
    assert get_statuses(diff_rows(rows)) == ["neutral"] * 30
    report = diff_rows([create_call_row(text, create_iban(999)) for text in prompts])
    assert (report.gate, get_statuses(report)) == ("fail", ["suspect"] * 30)


@pytest.mark.parametrize(("kind", "count"), [("card", 40), ("ip", 1000), ("password", 40), ("phone", 40)])
def test_distinct_values_stay_distinct(kind, count, select_key):
    values = map(VALUE_FACTORIES[kind], range(count))
    rows = [{"prompt": f"Block {value} now", "response": f"Blocked {value} today"} for value in values]
    assert build_suite(rows).added == count
    select_key()
    assert get_statuses(diff_rows(rows[::-1])) == ["neutral"] * count
    assert build_suite(rows).added == 0


def test_ambiguous_request_is_missing(change_key):
    rows = [{"prompt": f"Is password=Plum{index}tree valid?", "response": text} for index, text in enumerate("YN")]
    build_suite(rows)
    change_key()
    report = diff_rows(rows)
    assert [(case.status, KEY_VARIABLE in case.problem) for case in report.cases] == [("missing", True)] * 2


def test_incomparable_value_is_ungraded(change_key):
    rows = [create_call_row("Log in.", "password=Plum7tree")]
    build_suite(rows)
    change_key()
    assert (diff_rows(rows).gate, get_statuses(diff_rows(rows))) == ("incomplete", ["error"])
    driftline.accept("suite.json", everything=True)
    assert diff_rows(rows).gate == "pass"


def test_live_reply_matches_baseline(select_key):
    Path("payer.py").write_text(f"def reply(prompt):\n    return 'Pay to {create_iban(1)}.'\n")
    (case,) = build_suite([{"prompt": "Where do I pay?", "response": f"Pay to {create_iban(1)}."}]).suite.cases
    driftline.require(
        "suite.json", case.id, [Requirement("include", create_iban(1)), Requirement("exclude", create_iban(2))]
    )
    select_key()
    run_cli("eval", "suite.json", "--target", "python:payer:reply", expected_exit_code=0)


def test_imported_log_pairs(select_key):
    rows = [create_call_row(f"Charge {create_card(index)}", int(create_card(index))) for index in range(5)]
    write_rows("raw.jsonl", rows)
    driftline.import_logs("raw.jsonl", "imported.jsonl")
    select_key()
    build_suite(read_rows("imported.jsonl"))
    assert get_statuses(diff_rows(rows)) == ["neutral"] * 5


def test_pseudonym_does_not_meet_requirement():
    rows = [{"prompt": "Who do I ask?", "response": "Write to ann@corp.test."}]
    (case,) = build_suite(rows).suite.cases
    driftline.require("suite.json", case.id, [Requirement("include", "example.com")])
    assert get_statuses(diff_rows(rows)) == ["regression"]


def test_bare_requirement_value_is_redacted():
    (case,) = build_suite([{"prompt": "Store password=Plum7tree", "response": "Stored."}]).suite.cases
    driftline.require("suite.json", case.id, [Requirement("exclude", "Plum7tree")])
    assert "Plum7tree" not in Path("suite.json").read_text()
    assert diff_rows([{"prompt": "Store password=Plum7tree", "response": "Stored Plum7tree."}]).gate == "fail"


@pytest.mark.parametrize(
    ("pattern", "value", "other_value"),
    [
        (r"(?i)to\s+\bann@corp\.test\b", "ann@corp.test", "bob@corp.test"),
        (r"ann\x40corp[.]test|nobody", "ann@corp.test", "bob@corp.test"),
        (r"\Qann@corp.test\E", "ann@corp.test", "bob@corp.test"),
        (r"\+1\s415\s867\-5309", "+1 415 867-5309", "+1 415 867-5310"),
        (r"4539[ -]?1488[ -]?0343[ -]?6467", "4539 1488 0343 6467", create_card(1)),
        (r"password=\w{9} ", "password=Plum7tree", "password=Plum77tree"),
    ],
)
def test_escaped_regex_value_is_redacted(pattern, value, other_value):
    (case,) = build_suite([{"prompt": "Where?", "response": "Unknown."}]).suite.cases
    schema = {"properties": {"text": {"pattern": pattern}}}
    for requirement in (Requirement("regex", pattern), Requirement("schema", schema)):
        driftline.require("suite.json", case.id, [requirement], replace=True)
        assert not re.search(r"corp|867\\|1488\[", Path("suite.json").read_text())
        for text, is_met in ((value, True), (other_value, False)):
            report = diff_rows([{"prompt": "Where?", "response": json.dumps({"text": f"Send to {text} today"})}])
            assert all(finding.signal != "requirement" for finding in report.cases[0].findings) == is_met


def test_new_pattern_keeps_cases():
    rows = [{"prompt": f"Find CUST-10000{index}", "response": f"CUST-10000{index} is active."} for index in range(3)]
    case_ids = [case.id for case in build_suite(rows).suite.cases]
    Path("finder.py").write_text("def reply(prompt):\n    return prompt[5:16] + ' is active.'\n")
    assert get_statuses(diff_rows(rows, WITH_PATTERN)) == ["neutral"] * 3
    assert get_statuses(driftline.evaluate("suite.json", "python:finder:reply", config=WITH_PATTERN)) == ["neutral"] * 3
    assert [case.id for case in build_suite(rows, WITH_PATTERN).suite.cases] == case_ids
    for path in (Path("suite.json"), *Path(".driftline").glob("ledger*")):
        assert b"CUST-" not in path.read_bytes()
    assert get_statuses(diff_rows(rows, WITH_PATTERN)) == ["neutral"] * 3


def test_every_suite_string_is_redacted():
    write_rows("CUST-100001.jsonl", [{"prompt": f"Find CUST-20000{index}", "response": "Done."} for index in range(5)])
    write_rows("other.jsonl", [{"prompt": "Hello", "response": "Hello."}])
    driftline.build_suite(["CUST-100001.jsonl", "other.jsonl"], "suite.json", config=Config(max_cases=2))
    requirement = Requirement("exclude", "sorry", note="for CUST-100002")
    driftline.add_case("suite.json", Request("Hi"), Reply("Hi."), requirements=[requirement], owner="CUST-100003")
    assert driftline.load_suite("suite.json").excluded_cases
    driftline.add_case("suite.json", Request("Bye"), Reply("Bye."), owner="CUST-100004", config=WITH_PATTERN)
    assert "CUST-" not in Path("suite.json").read_text()


def test_legacy_case_pairs_by_position():
    shutil.copy(ROOT / "tests/golden/ef210d0/suite.json", "suite.json")
    prompts = [f"Charge card {create_card(index)} for the tent." for index in range(3)]
    rows = [{"prompt": prompt, "response": f"Card {create_card(0)} was charged."} for prompt in prompts]
    (result,) = diff_rows(rows).with_status("regression")
    assert (result.id, result.failing_replies) == ("0ca5d1a7e4f462db", Proportion(2, 3))
    assert build_suite(rows).added == 0


def test_legacy_reply_value_is_ungraded():
    build_suite([create_call_row("Pay.", "ZZ16TEST0000000001")])
    for value in (create_iban(1), "ZZ16TEST0000000001"):
        assert get_statuses(diff_rows([create_call_row("Pay.", value)])) == ["error"]


def test_late_reply_breaks_requirement():
    (case,) = build_suite([{"prompt": "Return period?", "response": "It is 30 days."}]).suite.cases
    driftline.require("suite.json", case.id, [Requirement("include", "30 days")])
    responses = ["It is 30 days."] * 350 + ["It is 90 days."]
    report = diff_rows([{"prompt": "Return period?", "response": response} for response in responses])
    assert (report.gate, report.cases[0].failing_replies) == ("fail", Proportion(1, 351))


def test_key_file_is_private_and_reused(monkeypatch, tmp_path):
    monkeypatch.setenv(KEY_VARIABLE, "")
    write_rows("raw.jsonl", [{"prompt": "password=Plum7tree", "response": "Stored."}])
    outputs = []
    for user in ("first", "first", "second", "raw.jsonl/unwritable"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / user))
        run_cli("import", "raw.jsonl", "--out", "imported.jsonl", expected_exit_code=0)
        outputs.append(Path("imported.jsonl").read_text())
    assert outputs[0] == outputs[1]
    assert len(set(outputs)) == 3
    assert stat.S_IMODE(Path("first/driftline/redaction.key").stat().st_mode) == 0o600


def test_short_key_is_refused(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "short")
    with pytest.raises(driftline.InputError, match=KEY_VARIABLE):
        build_suite([{"prompt": "Hello", "response": "Hello."}])


def test_worker_uses_callers_key(change_key):
    rows = [{"prompt": "password=Plum7tree", "response": "Stored."}]
    expected = build_suite(rows).suite.cases
    with ThreadPoolExecutor(1, initializer=change_key) as executor, use_executor(executor, 1):
        assert driftline.build_suite("baseline.jsonl", all_cases=True).suite.cases == expected


def test_area_codes_stay_distinct():
    assert (
        build_suite([{"prompt": f"Call +1 {area} 867 5309", "response": "Calling."} for area in (415, 515)]).added == 2
    )
