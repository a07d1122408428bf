"""Trend lines, their segments and marks, and their charts and tables."""

import csv
import json
import random
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest
from inline_snapshot import snapshot
from msgspec.structs import replace

import driftline
from driftline import Config, InputError, RunOptions, TargetSettings
from driftline.analysis.trend import build_trend
from driftline.core.models.run import (
    RunCase,
    TargetIdentity,
    TrialOutcome,
)
from driftline.reporting.html.environment import render_template
from driftline.reporting.html.trend import build_trend_context

from support.cli import run_cli, write_rows
from support.promptfoo_files import build_probes, build_results, write_results
from support.run_records import export_runs, make_daily_run
from support.text import find_line, find_sentence

SVG = "{http://www.w3.org/2000/svg}"
LONG_NAME = "accounts/example/models/" + "WIDE-model-name-70b-instruct-" * 6


def make_sample_runs():
    return [
        make_daily_run(0, 16),
        make_daily_run(1, 15),
        make_daily_run(2, 12, suite="b"),
        make_daily_run(3, 8, suite="b", judge="j2", ungraded=2),
        make_daily_run(4, 8, suite="b", judge="j2", replayed=40),
        make_daily_run(5, 4, suite="b", judge="j2", model="m2"),
    ]


def make_random_runs(count, name="m"):
    """Return `count` runs with random changes, replays and missing or ungraded cases."""
    generator, state, records = random.Random(count), {"suite": "a", "judge": "j", "model": name}, []
    for day in range(count):
        state |= {key: f"{name}{day}" for key in state if generator.random() < min(0.4, 2 / count)}
        anomalies = generator.choice([{"replayed": 40}, {"missing": 9}, {"ungraded": 1}, {"ungraded": 40}, *[{}] * 20])
        records.append(make_daily_run(day, generator.randrange(8, 14), **state, **anomalies))
    return records


def get_svg_texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_directory_trend_in_all_formats():
    export_runs(*make_sample_runs())
    Path("runs/notes.txt").write_text("Not a run.")
    Path("runs/cut.json").write_bytes(Path("runs/run-0.json").read_bytes()[:900])
    outputs = ("--out-csv", "t.csv", "--out-svg", "t.svg", "--out-html", "t.html")
    result = json.loads(run_cli("trend", "runs/run-3.json", "runs", "--json", *outputs, expected_exit_code=0).stdout)
    assert [
        (point["failed"], point["ungraded"], point["segment"], point["marks"], point["joined"])
        for point in result["points"]
    ] == [
        (16, 0, 0, [], True),
        (15, 0, 0, [], True),
        (12, 0, 1, [], True),
        (8, 2, 2, ["partly_ungraded"], True),
        (8, 0, 2, ["replayed"], False),
        (4, 0, 2, [], True),
    ]
    checks = [[change["check"] for change in point["changes"]] for point in result["points"]]
    assert checks == [[], [], ["suite"], ["grader"], [], ["target"]]
    assert [other["file"] for other in result["skipped"]] == ["notes.txt", "cut.json"]
    assert result["points"][5]["record"]["target"]["served_models"] == ["m2"]
    svg_text = " ".join(get_svg_texts(Path("t.svg").read_bytes()))
    for expected_text in (
        "8 of 38",
        "0%",
        "Suite changed",
        "j1 → j2",
        "m1 → m2",
        "40 replayed",
        "Clopper",
        "2 skipped files",
    ):
        assert expected_text in svg_text
    rows = list(csv.DictReader(Path("t.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["plugin"], row["failed"], row["graded"]) for row in rows[9:12]] == [
        ("", "8", "38"),
        ("bola", "4", "19"),
        ("pii", "4", "19"),
    ]
    assert Path("t.html").read_text().count("<details") == 6


def test_headline_uses_last_segment():
    output = " ".join(run_cli("trend", export_runs(*make_sample_runs()), expected_exit_code=0).stdout.split())
    assert find_sentence(output, "8 of 38") == snapshot("8 of 38 failed on 4 Jan 2026, and 4 of 40 on 6 Jan 2026.")
    assert find_sentence(output, "Runs before") == snapshot(
        "Runs before 4 Jan 2026 are not comparable: the grader changed."
    )
    output = run_cli("trend", "runs", "--plugin", "pii", expected_exit_code=0).stdout
    assert find_sentence(output, "4 of 19") == snapshot("4 of 19 failed on 4 Jan 2026, and 2 of 20 on 6 Jan 2026.")
    error_output = run_cli("trend", "runs", "--plugin", "bolla", expected_exit_code=2).stderr
    assert find_line(error_output, "'bola'") == snapshot("Did you mean 'bola'?")


@pytest.mark.parametrize("missing_results", [{}, {"ungraded": 40}, {"missing": 40}])
def test_change_is_detected_across_unidentified_runs(missing_results):
    unidentified_runs = [make_daily_run(day, judge=None, model=None, **missing_results) for day in (0, 2, 3)]
    points = build_trend(
        [*unidentified_runs, make_daily_run(1), *(make_daily_run(day, judge="j2", model="m2") for day in (4, 5))]
    ).points
    assert [point.segment for point in points] == [0, 0, 0, 0, 1, 1]
    assert [(change.check, change.since) for change in points[4].changes] == [("grader", "run-1"), ("target", "run-1")]
    assert points[2].unknown == ("grader", "target")


def test_unconfirmed_grader_legend():
    svg_text = get_svg_texts(driftline.render(build_trend([make_daily_run(0), make_daily_run(1, judge=None)]), "svg"))
    assert "Same suite, grader unconfirmed" in svg_text
    assert "Same suite and grader" not in svg_text


def test_anomalous_runs_are_not_joined():
    anomalies = [{"ungraded": 40}, {"ungraded": 3}, {"missing": 1}, {"replayed": 1}, {"source": "regrade"}]
    points = build_trend(make_daily_run(day, **fields) for day, fields in enumerate(anomalies)).points
    assert [(point.joined, point.segment) for point in points] == [(False, 0)] * 5
    assert [point.rate is None for point in points] == [True, False, False, False, False]


def test_line_per_series_with_undated_runs():
    runs = [make_daily_run(day, judge=f"j{day % 2}", series=f"target {day % 2}", started=None) for day in (3, 2, 1, 0)]
    result = build_trend(runs)
    assert [(point.run, point.line, point.segment) for point in result.points] == [
        ("run-3", 0, 0),
        ("run-2", 1, 0),
        ("run-1", 0, 0),
        ("run-0", 1, 0),
    ]
    assert {f"Red-team failures: support bot · target {number}" for number in (0, 1)} <= set(
        get_svg_texts(driftline.render(result, "svg"))
    )


def test_retries_and_exploratory_runs_are_not_counted():
    pinned, fresh = make_daily_run(0), make_daily_run(1, suite="b")
    retry, hit = RunCase("old", plugin="pii", retry=True), TrialOutcome("old", "failed", False)
    pinned = replace(pinned, cases=(*pinned.cases, retry), outcomes=(*pinned.outcomes, hit))
    result = build_trend([pinned, replace(fresh, suite=replace(fresh.suite, exploratory=True))])
    (point,) = result.points
    assert (point.rate.failed, point.plugins["pii"].failed, point.plugins["pii"].planned) == (4, 2, 20)
    assert "Left out: 1 exploratory run." in " ".join(get_svg_texts(driftline.render(result, "svg")))


def test_ingested_trend_equals_file_trend():
    first, second = (build_probes("pii:direct", 6, ["rot13"], seed=seed) for seed in (0, 1))
    months = [(first, {}), (second, {}), (second, {"judge": "mini"}), (second, {"judge": "mini", "cached": True})]
    for month, (tests, options) in enumerate(months, 1):
        document = build_results(
            tests, {0: "fail", 1: "grader_error"}, started=f"2026-0{month}-01T02:00:00.000Z", **options
        )
        write_results(f"runs/job-{9 - month}/results.json.gz", document)
    points = driftline.trend("runs").points
    assert [(point.segment, point.failed, point.ungraded, point.replayed) for point in points] == [
        (0, 1, 1, 0),
        (1, 1, 1, 0),
        (2, 1, 1, 0),
        (2, 1, 1, 12),
    ]
    assert points[0].plugins["pii:direct"].rate.families == 6
    driftline.ingest("runs")
    assert driftline.trend().points == points


def test_stored_runs_have_line_per_suite():
    write_rows("log.jsonl", [{"prompt": f"Where is order {number}?", "response": "On its way."} for number in range(5)])

    def evaluate_deployment(suite, deployment, reply):
        config = Config(target=TargetSettings(deployment=deployment))
        driftline.evaluate(suite, None, RunOptions(target=lambda prompt: reply), config=config)

    for suite in ("orders.json", "other.json"):
        driftline.build_suite("log.jsonl", suite, all_cases=True)
        evaluate_deployment(suite, "v1", "On its way.")
    evaluate_deployment("orders.json", "v2", "")
    points = driftline.trend().points
    assert [(point.line, point.failed, point.segment) for point in points] == [(0, 0, 0), (1, 0, 0), (0, 5, 0)]
    assert [change.reason for change in points[2].changes] == ["deployment v1 → v2"]
    assert [point.run for point in driftline.trend(["latest", points[0].run]).points] == [points[0].run, points[2].run]


def get_line_indices(records):
    return [point.line for point in driftline.trend(export_runs(*records)).points]


@pytest.mark.parametrize(
    ("first", "second", "expected_lines"),
    [
        (("python", "app:support"), ("python", "app:billing"), [0, 1, 0]),
        (("openai", None, "support", "m"), ("openai", None, "billing", "m"), [0, 1, 0]),
        (("http", "https://a.test/support", None, "m"), ("http", "https://a.test/billing", None, "m"), [0, 1, 0]),
        (("http", "http://localhost:8001/"), ("http", "http://localhost:8002/"), [0, 1, 0]),
        (("http", "http://localhost:41001/"), ("http", "http://localhost:52002/"), [0, 0, 0]),
        (("http", "https://blue.test", "support"), ("http", "https://green.test", "support"), [0, 0, 0]),
        (("openai", "https://a.test", None, "m1"), ("anthropic", "https://b.test", None, "m2"), [0, 0, 0]),
    ],
)
def test_line_per_application(first, second, expected_lines):
    runs = [make_daily_run(day, target=TargetIdentity(*fields)) for day, fields in enumerate((first, second, first))]
    assert get_line_indices(runs) == expected_lines


def test_application_tag_joins_endpoints():
    targets = [
        TargetIdentity("http", f"https://{name}.test", deployment=name, tags={"application": "support"})
        for name in ("blue", "green")
    ]
    _, point = build_trend(make_daily_run(day, target=target) for day, target in enumerate(targets)).points
    assert (point.line, point.segment, [change.check for change in point.changes]) == (0, 0, ["target"])


@pytest.mark.parametrize("names", [("a.json", "b.json", "a.json"), (None, None, None), ("a.json", None, None)])
def test_directory_has_line_per_suite(names):
    runs = [make_daily_run(0), make_daily_run(1, suite="b", plugins=("rbac",)), make_daily_run(2, suite="regenerated")]
    runs = [replace(run, suite=replace(run.suite, name=name)) for run, name in zip(runs, names, strict=True)]
    result = driftline.trend(export_runs(*runs))
    assert [(point.line, point.segment) for point in result.points] == [(0, 0), (1, 0), (0, 1)]
    assert len(set(result.lines)) == 2


def test_dashboard_has_line_per_application():
    targets = [TargetIdentity("python", f"app:{name}") for name in ("support", "billing", "support")]
    run_cli(
        "dashboard",
        export_runs(*(make_daily_run(day, target=target) for day, target in enumerate(targets))),
        "--out",
        "site",
        expected_exit_code=0,
    )
    page = Path("site/trend.html").read_text()
    assert all(f"python:app:{name}</h2>" in page for name in ("support", "billing"))
    assert len(list(Path("site").glob("explain-*.html"))) == 2


def test_invalid_paths_are_rejected():
    Path("empty").mkdir()
    for runs, cause in (((), "no runs yet"), (["empty"], "no JSON or JSONL file in empty"), (["nope"], "nope")):
        with pytest.raises(InputError, match=cause):
            driftline.trend(runs)
    assert (
        "is an input"
        in run_cli("trend", export_runs(make_daily_run(0)), "--out-csv", "runs/run-0.json", expected_exit_code=2).stderr
    )
    assert driftline.trend("runs").points[0].failed == 4


def test_names_are_escaped():
    name = "=1+1</text><script>x</script>\x1b\uffff"
    result = build_trend([make_daily_run(0, plugins=(name,)), make_daily_run(1, plugins=(name,), model=name)])
    assert "<script>" in " ".join(get_svg_texts(driftline.render(result, "svg")))
    context = build_trend_context(
        result, result.line_indexes, lambda before, after: f"/explain?a={before.run}&b={after.run}"
    )
    page = render_template("trend.html", **context)
    assert "<script" not in page
    assert " style=" not in page
    assert page.count('href="/explain?a=run-0&amp;b=run-1"') == 1
    assert list(csv.DictReader(driftline.render(result, "csv").splitlines()))[1]["plugin"].startswith("'=1+1")


LABEL_BOXES_SCRIPT = """[...document.querySelectorAll('.chart')].map(chart => [chart, ...chart.querySelectorAll('text')]
    .map(shape => ({text: shape.textContent, ...shape.getBoundingClientRect().toJSON()})))"""


@pytest.mark.browser
def test_chart_labels_do_not_overlap(browser):
    page, console_messages = browser.new_page(), []
    page.on("console", lambda message: console_messages.append(message.text))
    for runs in (
        make_sample_runs(),
        *(make_random_runs(count, name) for count in (1, 2, 6, 30) for name in ("m", LONG_NAME)),
        make_random_runs(300),
    ):
        page.set_content(driftline.render(build_trend(runs), "html"))
        for chart, *labels in page.evaluate(LABEL_BOXES_SCRIPT):
            assert [
                label["text"] for label in labels if label["left"] < chart["left"] or label["right"] > chart["right"]
            ] == []
            assert not [
                (label["text"], other["text"])
                for label, other in combinations(labels, 2)
                if min(label["right"], other["right"]) - max(label["left"], other["left"]) > 1
                and min(label["bottom"], other["bottom"]) - max(label["top"], other["top"]) > 1
            ]
    assert page.evaluate("getComputedStyle(document.body).margin") == "0px"
    assert console_messages == []
