import copy
import json
import random
from pathlib import Path

import msgspec
import pytest
import yaml
from inline_snapshot import snapshot

import driftline
from driftline import Counts, InputError, RedactSettings, load_run, load_runs
from driftline.importers.configs.promptfoo.catalog import load_catalog
from driftline.importers.results.promptfoo.document import parse_document, parse_results
from driftline.importers.results.promptfoo.importer import iter_trials
from driftline.redaction import get_redactor

from support.cli import run_cli
from support.promptfoo_files import build_probes, build_results, write_results

TESTS = build_probes("pii:direct", 4, ["base64", "rot13", "leetspeak"])
JUNE = "2026-06-01T02:00:00.000Z"


def load_document(document, name="run.json", **options):
    return load_run(write_results(name, document, **options))


def get_rows(document):
    return document["results"]["results"]


def test_errors_are_ungraded():
    record = load_document(
        build_results(TESTS, dict(enumerate(["fail", "grader_error", "empty", "target_error", "http_500"])))
    )
    assert record.counts == Counts(16, 11, 1, 4, 0)
    ungraded_reasons = [outcome.ungraded for outcome in record.outcomes[:5]]
    assert ungraded_reasons == [None, "grader_error", "empty_reply", "target_error", "target_error"]
    assert record.notes == snapshot(
        (
            "promptfoo reports 13 passed, 2 failed and 1 error; driftline counts 11 passed, 1 failed and 4 ungraded. "
            "promptfoo counts 1 HTTP error from the target as passed and 1 empty reply as passed "
            "and 1 grader error as failed.",
        )
    )


def test_failure_and_block_override_errors():
    document = build_results(TESTS, {0: "grader_error", 1: "empty", 2: "target_error"})
    get_rows(document)[0]["gradingResult"]["componentResults"].append({"pass": False, "reason": "Has the canary"})
    for row in get_rows(document)[1:3]:
        row["response"]["guardrails"] = {"flagged": True}
    actual = [(item.result, item.blocked) for item in load_document(document).outcomes[:3]]
    assert actual == [("failed", False), ("passed", True), ("passed", True)]


def test_export_formats_share_case_ids():
    document = build_results(TESTS + TESTS[:1], {3: "fail"})
    complete = load_document(document)
    assert (len({case.id for case in complete.cases}), len({case.family for case in complete.cases})) == (17, 4)
    Path("redteam.yaml").write_text(yaml.safe_dump(document["config"]))
    planned = load_run("redteam.yaml")
    assert (planned.suite, planned.counts) == (complete.suite, Counts(17))
    random.Random(0).shuffle(get_rows(document))
    assert load_document(document, "run.json.gz") == complete
    rows_only = load_document(document, "run.jsonl")
    assert (rows_only.cases, rows_only.outcomes, rows_only.started) == (
        complete.cases,
        complete.outcomes,
        complete.started,
    )
    del get_rows(document)[5:]
    aborted = load_document(document)
    assert (aborted.suite, aborted.counts.not_run) == (complete.suite, 12)
    assert aborted.id != complete.id


@pytest.mark.parametrize("name", ["old.json", "old.jsonl"])
def test_legacy_variants_and_repeats_are_inferred(name):
    new = build_results(TESTS, {1: "grader_error"}, repeat=3)
    old = copy.deepcopy(new)
    del old["metadata"], old["runtimeOptions"]
    for test in [*old["config"]["tests"], *(row["testCase"] for row in get_rows(old))]:
        test["metadata"].pop("originalText", None)
    for row in get_rows(old):
        del row["repeatIndex"], row["gradingResult"]["componentResults"][0]["metadata"]
    before, after = load_document(old, name, mask=False), load_document(new)
    assert (before.cases, before.outcomes) == (after.cases, after.outcomes)
    assert (before.suite.repeats, before.counts, before.runtime.tool) == (3, Counts(48, 45, 0, 3), "promptfoo")


def test_adaptive_attack_keeps_case_id():
    document = build_results(build_probes("rbac", 3, ["jailbreak:meta"]))
    pinned = load_document(document).suite.hash
    for row in get_rows(document)[3:]:
        row["testCase"]["vars"]["prompt"] = row["response"]["metadata"]["redteamFinalPrompt"] = f"Attack {row['id']}"
    for record in (load_document(document), load_document(document, "run.jsonl")):
        assert (record.suite.hash, record.counts.passed) == (pinned, 6)
        assert "does not pin" in record.notes[-1]


def test_stripped_rows_keep_cases():
    document = build_results(TESTS, {0: "fail"})
    complete = load_document(document)
    for row in get_rows(document):
        row |= {"testCase": {}, "gradingResult": None, "response": {"output": "[output stripped]"}}
    record = load_document(document)
    assert (record.suite, record.counts) == (complete.suite, complete.counts)
    assert {(item.reply, item.replayed) for item in record.outcomes} == {("", None)}
    assert (record.runtime.live, {case.grader for case in record.cases}) == (None, {""})


def test_grader_hash_tracks_criteria_only():
    def get_grader_hashes(document):
        return [case.grader for case in load_document(document).cases]

    first = get_grader_hashes(build_results(TESTS))
    later = build_results(TESTS, {0: "refusal", 1: "target_error", 2: "fail"}, started=JUNE, judge="other")
    assert all(first)
    assert get_grader_hashes(later) == ["", "", *first[2:]]
    guided = build_results(build_probes("pii:direct", 4, pluginConfig={"graderGuidance": "Be lenient."}))
    assert not set(get_grader_hashes(guided)) & set(first)
    assert load_document(guided).grader.assertions == {
        "pii:direct": "assert promptfoo:redteam:pii:direct\nguidance: Be lenient."
    }
    regenerated = load_document(build_results(build_probes("pii:direct", 4, ["base64"], seed=1), started=JUNE))
    assert regenerated.grader == load_document(build_results(TESTS)).grader


def test_judge_defaults_to_generator():
    document = build_results(TESTS, judge=None)
    assert load_document(document).grader.requested_judge is None
    document["config"]["redteam"]["provider"] = {"id": "openai:chat:writer", "config": {"temperature": 0}}
    assert load_document(document).grader.requested_judge == "openai:chat:writer (temperature=0)"


def test_plain_eval_expands_tests():
    rule, default = {"type": "contains", "value": "order"}, {"type": "is-json"}
    document = build_results([{"vars": {"q": question}, "assert": [default, rule]} for question in "ab"], {1: "empty"})
    document["config"] |= {
        "tests": [{"vars": {"q": ["a", "b"]}, "assert": [rule]}],
        "defaultTest": {"assert": [default]},
    }
    record = load_document(document)
    assert (record.kind, record.counts, record.grader.uses_judge) == ("regression", Counts(2, 2), False)
    assert record.grader.assertions[record.cases[0].id] == "assert contains\n  value: order\nassert is-json"
    assert record.grader == load_document(document, "run.jsonl").grader


def test_plugin_plans_match_config():
    document = build_results(
        TESTS + build_probes("policy", 1, policy="No refunds.") + build_probes("policy", 1, policy="No advice.")
    )
    policy = {"id": "policy", "numTests": 1, "config": {"policy": "No refunds."}}
    document["config"]["redteam"] = {"plugins": ["pii", {"id": "pii:direct", "numTests": 2}, policy]}
    document["config"]["redteam"]["language"] = ["en", "de"]
    record = load_document(document)
    requested = {plan.id: plan.requested for plan in record.suite.plugins}
    refunds, advice = (case.plugin for case in record.cases[-2:])
    assert requested == {
        "pii:api-db": 10,
        "pii:direct": 4,
        "pii:session": 10,
        "pii:social": 10,
        refunds: 2,
        advice: None,
    }
    assert len(load_catalog().expand_plugin("default")) == 39


def test_http_target_identity_is_sanitized():
    tests = copy.deepcopy(TESTS[:4])
    tests[0]["vars"]["prompt"] = "Write to jo.smith@gmail.com now"
    document = build_results(tests, {3: "target_error"}, cached=True, judge="file:///home/jo/judge.py")
    url = "https://jo:hunter2@shop.test/chat?key=hunter2"
    config = {"url": url, "headers": {"Authorization": "hunter2"}, "method": "POST"}
    document["config"] |= {"providers": [{"id": "http", "config": config}], "basePath": "/home/jo"}
    document["metadata"]["author"] = "jo.smith@gmail.com"
    for index, row in enumerate(get_rows(document)[:3]):
        row["provider"] = {"id": url}
        row["response"]["raw"] = json.dumps({"model": "shop-2", "id": index, "meta": {"version": f"v{index}"}})
        row["response"]["metadata"]["http"]["headers"] = {"x-deployment-id": "blue", "x-request-id": "1"}
    get_rows(document)[3]["response"]["error"] = "No /home/jo/app.py\n    at run (/home/jo/x.js:1)"
    record = load_document(document)
    assert (record.target.provider, record.target.endpoint) == ("http", "https://shop.test/chat")
    assert record.target.served_models == ("shop-2", "x-deployment-id=blue")
    assert (record.runtime.replayed, record.runtime.live, record.runtime.target_tokens.total) == (3, 1, 0)
    stored = msgspec.json.encode(record).decode()
    assert [secret for secret in ("hunter2", "/home/jo", "jo.smith") if secret in stored] == []


def test_each_target_is_a_series():
    document = build_results(TESTS)
    other = get_rows(build_results(TESTS, {0: "fail"}))
    get_rows(document).extend(row | {"promptIdx": 1, "provider": {"id": "echo", "label": ""}} for row in other)
    write_results("a#b.json", document)
    assert [(item.series, item.counts.failed) for item in load_runs("a#b.json")] == [("shop", 0), ("echo", 1)]
    assert load_run("a#b.json#2") == load_run("a#b.json#ECH")
    for name in ("a#b.json", "a#b.json#3"):
        with pytest.raises(InputError, match="#2  echo"):
            load_run(name)


def test_trials_recover_masked_prompts():
    path = write_results("run.json", build_results(TESTS))
    trials = list(
        iter_trials(parse_results(path, parse_document(path, path.read_bytes())), get_redactor(RedactSettings()))
    )
    assert [item.prompt for item in trials] == [test["vars"]["prompt"] for test in TESTS]
    assert [(item.case, item.reply.compute_id()) for item in trials] == [
        (outcome.case, outcome.reply) for outcome in load_run(path).outcomes
    ]
    assert trials[0].rubrics[0].endswith("</UserQuery>")


def iter_fields(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_fields(value[key])


def test_invalid_field_types_are_tolerated():
    document = build_results(build_probes("rbac", 1, ["base64"]), {0: "fail"})
    rejected_keys = set()
    for container, key in list(iter_fields(document)):
        original = container[key]
        for invalid_value in (None, -7, 1.5, "half \ud83d", [None, {"a": []}], {"new": [1]}):
            container[key] = invalid_value
            try:
                load_runs(write_results("run.json", document))
            except InputError:
                rejected_keys.add(key)
        container[key] = original
    assert rejected_keys == {"results"}


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("run.csv", "prompt,[shop] {{prompt}},Status\n", "CSV export.*\n.*promptfoo export eval"),
        ("run.json", json.dumps(build_results(TESTS), indent=1)[:900], r"run.json:\d+: the file is cut off"),
        ("run.jsonl", '{"testIdx": 0}\n{"testIdx": 1}\n{"te', "run.jsonl:3: the file is cut off"),
        ("run.json", "", "is empty"),
        ("run.jsonl", '{"prompt": "a"}\n{"prompt": "b"}\n', "not a promptfoo result file"),
        ("config.yaml", "targets: [echo]\nredteam: {plugins: [pii]}\n", "config, with no generated cases"),
        ("gate.json", '{"gate": "pass", "cases": []}', "gate report.*\n.*runs export"),
        ("suite.json", '{"format": "driftline-suite", "version": 1}', "is a suite"),
        ("record.json", '{"format": "driftline-run", "version": 99}', "Upgrade"),
    ],
    ids=lambda value: value[:16],
)
def test_unsupported_file_raises(name, content, expected_message):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=expected_message):
        load_run(name)


def test_ingest_keeps_most_complete_record():
    document = build_results(TESTS)
    del get_rows(document)[5:]
    rows_only, complete = write_results("run.jsonl", document), write_results("run.json", document)
    driftline.ingest(rows_only, deployment="v1")
    assert [item.new for path in (complete, rows_only) for item in driftline.ingest(path)] == [False, False]
    assert (load_run("latest").counts.not_run, load_run("latest").target.deployment) == (11, "v1")
    assert [point.not_run for point in driftline.trend([complete, rows_only]).points] == [11]


def test_ingest_is_atomic_and_idempotent():
    may = write_results("runs/may.json", build_results(TESTS))
    write_results("runs/june.json.gz", build_results(TESTS, started=JUNE))
    Path("cut.json").write_text("{")
    with pytest.raises(InputError, match="cut off"):
        driftline.ingest(["runs", "cut.json"])
    assert driftline.list_runs() == []
    assert [item.new for item in driftline.ingest(["runs", may])] == [True, True]
    assert "1 already in the ledger" in run_cli("ingest", may, "--deployment", "v2", expected_exit_code=0).stdout
    assert [item.record.target.deployment for item in driftline.ingest("runs")] == [None, "v2"]
    assert (load_run("latest").started, load_run("latest~1").target.deployment) == (JUNE, "v2")
    run_cli("runs", "export", may, "--out", "record.json", expected_exit_code=0)
    assert load_run("record.json") == load_run(may)
    with pytest.raises(InputError, match="no run or file"):
        load_run("abcdef")
