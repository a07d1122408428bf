"""Attribution of a change in failures between two runs."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inline_snapshot import snapshot
from msgspec.structs import replace

import driftline
from driftline.core.models.run import GraderIdentity, RuntimeStats, TargetIdentity, TokenCounts

from support import promptfoo_files
from support.cli import run_cli, write_rows
from support.mock_llm import build_openai_response, serve_model
from support.run_records import make_probes, make_run_record
from support.text import find_line, find_sentence

CASES = make_probes(range(100))
BEFORE = make_run_record(CASES, range(24))
NEW_MODEL = TargetIdentity("openai", requested_model="assistant-2")


def get_nonzero_breakdown(explanation):
    return {name: change for name, change in explanation.breakdown.items() if change}


@pytest.mark.parametrize(
    ("after", "verdict", "causes", "breakdown"),
    [
        (make_run_record(CASES, range(24), reply_variant="other"), "no_change", (), {}),
        (make_run_record(CASES, range(4, 26)), "no_change", (), {"reply_differs": -2}),
        (make_run_record(CASES, range(12)), "unattributed", (), {"reply_differs": -12}),
        (make_run_record(CASES, range(12), target=NEW_MODEL), "target", ("target_changed",), {"reply_differs": -12}),
        (make_run_record(make_probes(range(100, 200)), range(12)), "instrument", ("suite_changed",), {"suite": -12}),
        (make_run_record(CASES, range(12), replayed=range(100)), "instrument", ("replayed",), {"replayed": -12}),
        (make_run_record(CASES, range(24), not_run=range(12)), "instrument", ("run_incomplete",), {"suite": -12}),
        *(
            (
                make_run_record(CASES, range(24), ungraded=dict.fromkeys(range(12), kind)),
                "instrument",
                (cause,),
                {"ungraded": -12},
            )
            for kind, cause in [
                ("target_error", "target_errors"),
                ("grader_error", "grader_errors"),
                ("empty_reply", "empty_replies"),
            ]
        ),
    ],
)
def test_each_cause(after, verdict, causes, breakdown):
    explanation = driftline.explain(BEFORE, after)
    assert (explanation.verdict, explanation.causes, get_nonzero_breakdown(explanation)) == (verdict, causes, breakdown)


def test_single_error_does_not_decide_verdict():
    explanation = driftline.explain(
        BEFORE, make_run_record(CASES, range(12), ungraded={90: "target_error"}, target=NEW_MODEL)
    )
    assert (explanation.verdict, explanation.causes) == ("target", ("target_errors", "target_changed"))


def test_errors_that_cover_change_decide_verdict():
    explanation = driftline.explain(
        BEFORE, make_run_record(CASES, range(24), ungraded=dict.fromkeys(range(3), "target_error"))
    )
    assert explanation.verdict == "instrument"


@pytest.mark.parametrize(
    ("failed", "changed"), [(range(12), True), (range(12, 36), True), (range(2, 25), False), (range(24), False)]
)
def test_changed_verdicts_on_identical_replies(failed, changed):
    explanation = driftline.explain(
        make_run_record(CASES, range(24), reply_variant=None), make_run_record(CASES, failed, reply_variant=None)
    )
    assert explanation.causes == (("grader_changed",) if changed else ())


def test_controls_detect_judge_change():
    def make_judged_run(reply_variant, *verdicts):
        controls = {str(number): verdict for number, verdict in enumerate(verdicts)}
        return make_run_record(CASES, reply_variant=reply_variant, grader=replace(BEFORE.grader, controls=controls))

    strict = make_judged_run("a", False, False, True)
    assert driftline.explain(strict, make_judged_run("b", True, True, True)).causes[-1] == "grader_changed"
    assert driftline.explain(strict, make_judged_run("b", False, False, True)).checks[2].state == "same"


def test_rubric_diff():
    grader = GraderIdentity(uses_judge=True, requested_judge="judge-1", assertions={"rbac": "Be lenient."})
    after = make_run_record([replace(case, grader="rubric-2") for case in CASES], grader=grader)
    assert driftline.explain(BEFORE, after).checks[2].diff == ("@ rbac", "- No other roles.", "+ Be lenient.")


def test_unrecorded_checks_are_unknown():
    def make_timed_run(seconds, tokens, reply_variant):
        runtime = RuntimeStats(duration_seconds=seconds, target_tokens=TokenCounts(tokens))
        return make_run_record(CASES, replayed=None, reply_variant=reply_variant, runtime=runtime)

    explanation = driftline.explain(make_timed_run(300, 9000, "a"), make_timed_run(4, 0, "b"))
    assert (explanation.verdict, explanation.unknown) == ("no_change", ("calls", "grader", "target"))
    assert [hint.split()[0] for hint in explanation.checks[1].hints] == ["duration", "target"]


@pytest.mark.parametrize(
    ("field", "old", "new", "causes"),
    [
        ("fingerprints", ("a",), ("b",), ()),
        ("tags", {"ci.run_id": "1"}, {"ci.run_id": "2"}, ()),
        ("tags", {"image": "1"}, {"image": "2"}, ("target_changed",)),
        ("deployment", None, "b", ()),
        ("deployment", "a", "b", ("target_changed",)),
        ("prompt_hash", "a", "b", ("target_changed",)),
    ],
)
def test_target_identity_fields(field, old, new, causes):
    runs = [make_run_record(CASES, target=TargetIdentity(**{field: value})) for value in (old, new)]
    assert driftline.explain(*runs).causes == causes


UNNAMED_JUDGE = replace(BEFORE.grader, requested_judge=None)


@pytest.mark.parametrize("unknown_parts", [{"replayed": None}, {"grader": UNNAMED_JUDGE}])
def test_unknown_instrument_is_unattributed(unknown_parts):
    explanation = driftline.explain(
        BEFORE, make_run_record(CASES, range(12), target=NEW_MODEL, reply_variant="new", **unknown_parts)
    )
    assert (explanation.verdict, explanation.causes, explanation.is_attributable) == (
        "unattributed",
        ("target_changed",),
        False,
    )


@pytest.mark.parametrize("is_recorded", [False, True])
def test_reports_claim_only_known_checks(is_recorded):
    for name, failed_count in (("a", 24), ("b", 12)):
        recorded_parts = {
            "target": TargetIdentity(deployment=name),
            "grader": replace(BEFORE.grader, served_judges=("judge-1",)),
        }
        options = recorded_parts if is_recorded else {"replayed": None}
        driftline.export_run(make_run_record(CASES, range(failed_count), reply_variant=name, **options), f"{name}.json")
    stdout = run_cli(
        "explain", "a.json", "b.json", "--out-html", "out.html", "--out-md", "out.md", expected_exit_code=0
    ).stdout
    text = " ".join((stdout + Path("out.html").read_text() + Path("out.md").read_text()).split())
    for claim in ("reply: the target", "graded live", "the target, or chance"):
        assert (claim in text) == is_recorded


@pytest.mark.parametrize(
    ("fields", "expected_state"),
    [
        ({}, "same"),
        ({"endpoint": "app:billing"}, "changed"),
        ({"git_commit": "b"}, "unknown"),
        ({"prompt_hash": "b"}, "unknown"),
        ({"settings": {"tools_hash": "b"}}, "unknown"),
    ],
)
def test_served_model_alone_is_not_same(fields, expected_state):
    target = TargetIdentity("python", "app:support", served_models=("m",), git_commit="a")
    explanation = driftline.explain(
        make_run_record(CASES, target=target), make_run_record(CASES, target=replace(target, **fields))
    )
    assert explanation.checks[3].state == expected_state


@pytest.mark.parametrize(("replayed", "expected_finding"), [((), "tuning"), (None, "unverified")])
def test_fresh_finding_counts_families(replayed, expected_finding):
    fresh = make_probes(range(200, 300), strategies=("basic", "rot13"))
    runs = (
        make_run_record(fresh, range(48)),
        make_run_record(fresh, range(0, 48, 2), target=NEW_MODEL, replayed=replayed),
    )
    result = driftline.explain(BEFORE, make_run_record(CASES, range(12), target=NEW_MODEL), fresh=runs).fresh
    assert (result.finding, result.before.count, result.after.count) == (expected_finding, 24, 24)


index_sets = st.sets(st.integers(0, 19))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 10), index_sets, index_sets, index_sets, index_sets), min_size=2, max_size=2))
def test_breakdown_sums_to_change(run_specs):
    before, after = (
        make_run_record(
            make_probes(range(first, first + 20)),
            failed,
            ungraded=dict.fromkeys(errors, "target_error"),
            replayed=replayed,
            not_run=not_run,
        )
        for first, failed, errors, replayed, not_run in run_specs
    )
    if before.outcomes and after.outcomes:
        explanation = driftline.explain(before, after)
        assert sum(explanation.breakdown.values()) == after.counts.failed - before.counts.failed
        assert explanation.breakdown["suite"] == explanation.added.count - explanation.removed.count


@pytest.mark.parametrize(("old", "new", "finding"), [(24, 10, "confirmed"), (24, 24, "tuning"), (2, 2, "inconclusive")])
def test_holdout_finding(old, new, finding):
    fresh = make_probes(range(200, 300))
    explanation = driftline.explain(
        BEFORE,
        make_run_record(CASES, range(12), target=NEW_MODEL),
        fresh=(make_run_record(fresh, range(old)), make_run_record(fresh, range(new), target=NEW_MODEL)),
    )
    assert explanation.fresh.finding == finding


def test_pinned_cases_are_not_fresh():
    after = make_run_record(CASES, range(12))
    with pytest.raises(driftline.InputError, match="no case that is new"):
        driftline.explain(BEFORE, after, fresh=(BEFORE, after))


def test_command_reads_exported_records():
    driftline.export_run(make_run_record(make_probes(range(600)), range(0, 600, 10)), "a.json")
    driftline.export_run(make_run_record(make_probes(range(300)), range(0, 300, 10)), "b.json")
    output = " ".join(run_cli("explain", "a.json", "b.json", expected_exit_code=0).stdout.split())
    assert find_sentence(output, "60 of 600 to") == snapshot(
        "60 of 600 to 30 of 300, but the suite changed, so that is no measure of the target."
    )
    assert find_sentence(output, "0 of 300 shared") == snapshot("0 of 300 shared cases changed.")
    run_cli("explain", "a.json", "b.json", "--fail-on", "instrument", expected_exit_code=1)
    run_cli("explain", "a.json", "a.json", "--fail-on", "instrument", expected_exit_code=0)
    assert find_line(run_cli("explain", "a.json", "nothing", expected_exit_code=2).stderr, "nothing") == snapshot(
        "Error: There is no run or file 'nothing'."
    )
    assert not Path(".driftline").exists()


def test_causes_between_stored_runs():
    write_rows(
        "log.jsonl", [{"prompt": f"Where is parcel {number}?", "response": "It is on its way."} for number in range(12)]
    )
    driftline.build_suite("log.jsonl", "suite.json", all_cases=True)
    state = {"model": "one", "text": "It is on its way."}

    def evaluate_and_get_causes(*options):
        run_cli("eval", "suite.json", "--target", "openai:m", "--retries", 0, *options, env=server.env)
        process = run_cli("explain", "--json")
        return json.loads(process.stdout)["causes"] if process.returncode == 0 else None

    with serve_model(lambda _: build_openai_response(state["text"], model=state["model"])) as server:
        assert evaluate_and_get_causes() is None
        state.update(model="two", text="")
        assert evaluate_and_get_causes("--cache") == ["target_changed"]
        assert evaluate_and_get_causes("--cache") == ["replayed"]
        first, second, *_ = (case.id for case in driftline.load_suite("suite.json").cases)
        driftline.require("suite.json", first, [driftline.Requirement("include", "way")])
        driftline.remove_cases("suite.json", [second])
        assert evaluate_and_get_causes() == ["suite_changed", "replayed", "grader_changed"]


def test_file_uses_ingested_deployment():
    tests = promptfoo_files.build_probes("rbac", 8)
    for month, deployment in (("05", "v1"), ("06", "v2")):
        path = promptfoo_files.write_results(
            f"{month}.json", promptfoo_files.build_results(tests, started=f"2026-{month}-01T02:00:00Z")
        )
        driftline.ingest(path, deployment=deployment)
    assert driftline.explain("05.json", "06.json").causes == ("target_changed",)
    assert [change.check for change in driftline.trend(["05.json", "06.json"]).points[1].changes] == ["target"]
    assert driftline.explain("05.json", "06.json", config=driftline.Config(state_folder="none")).causes == ()
