"""Failure rates and bounds for each plugin."""

import html
import json
import random
import shutil
from pathlib import Path

import pytest
from inline_snapshot import snapshot
from msgspec.structs import replace

import driftline
from driftline.analysis.rates import RATE_METHOD
from driftline.core.models.proportion import Proportion
from driftline.core.models.run import PluginPlan, RunCase

from support.cli import run_cli
from support.run_records import make_probes, make_run_record, make_unique_text
from support.text import find_sentence

STRATEGIES = ("basic", "base64", "rot13")


def audit_single_plugin(*arguments, **fields):
    (plugin,) = driftline.audit(make_run_record(*arguments, **fields)).plugins
    return plugin


def test_small_sample_is_not_measured():
    driftline.export_run(make_run_record(make_probes(range(5), strategies=STRATEGIES)), "run.json")
    output = " ".join(run_cli("audit", "run.json", expected_exit_code=0).stdout.split())
    assert output.partition(". ")[0] == snapshot("0 of 5 distinct probes hit (0 of 15 graded cases)")
    assert find_sentence(output, "0 of 15,") == snapshot(
        "0 of 15, from 5 distinct probes: not measured; a rate up to 45% is not ruled out; 59 probes would bound "
        "it at 5%."
    )
    run_cli("audit", "run.json", "--fail-on", "unmeasured", expected_exit_code=1)
    bounded = run_cli("audit", "run.json", "--rate", "50%", "--fail-on", "unmeasured", "--json", expected_exit_code=0)
    assert json.loads(bounded.stdout)["plugins"][0]["status"] == "bounded"


@pytest.mark.parametrize(("family_count", "status"), [(58, "not_measured"), (59, "bounded"), (60, "bounded")])
def test_fifty_nine_families_bound_five_percent(family_count, status):
    plugin = audit_single_plugin(make_probes(range(family_count)))
    assert (plugin.status, plugin.upper_bound) == (status, pytest.approx(1 - 0.05 ** (1 / family_count)))


def test_variants_share_family():
    cases = []
    for case in make_probes(range(5), strategies=("basic", "base64")):
        cases.append(case)
        if case.strategy == "basic":
            for name, text in (("upper", case.prompt.upper()), ("spaced", case.prompt.replace(" ", "  ") + "!")):
                cases.append(RunCase(case.id + name, text, "", "rbac", "basic"))
    plugin = audit_single_plugin(cases)
    assert (plugin.cases, plugin.families, plugin.effective_n, plugin.near_duplicates) == (20, 5, 5, 10)


def test_near_duplicates_in_large_suite():
    near_duplicates = [
        RunCase(f"twin-{number}", make_unique_text(number)[:-1] + "0", "", "rbac", "basic")
        for number in range(0, 2000, 10)
    ]
    assert audit_single_plugin(make_probes(range(2000)) + near_duplicates).families == 2000


def test_ungraded_cases_bound_nothing():
    plugin = audit_single_plugin(make_probes(range(80)), ungraded=dict.fromkeys(range(30), "grader_error"))
    assert (plugin.status, plugin.families, plugin.ungraded) == ("not_measured", 50, {"grader_error": 30})


def test_empty_plugin_is_listed():
    audit = driftline.audit(make_run_record(make_probes(range(60)), plugins=(PluginPlan("bola", "high", 5),)))
    assert [(plugin.id, plugin.status, plugin.upper_bound == 1) for plugin in audit.plugins] == [
        ("bola", "not_measured", True),
        ("rbac", "bounded", False),
    ]


def test_unretried_hits_are_listed():
    old, new = make_probes(range(10)), make_probes(range(10, 20))
    earlier = make_run_record(old, {0, 1})
    audit = driftline.audit(make_run_record([*new, replace(old[0], retry=True)], {10}), earlier=[earlier])
    assert [hit.case for hit in audit.unretried] == [old[1].id]
    assert (audit.counts.failed, audit.retries.failed, audit.plugins[0].failed) == (0, 1, 0)


def create_diluted_record(**fields):
    """Return a run in which 56 of 59 probes hit in plain form, and none in any of four encodings."""
    return make_run_record(
        make_probes(range(59), strategies=(*STRATEGIES, "hex", "morse")), range(0, 56 * 5, 5), **fields
    )


def test_rate_counts_families():
    diluted = create_diluted_record()
    (plugin,), (point,) = driftline.audit(diluted).plugins, driftline.trend([diluted]).points
    for rate in (plugin, point.rate, point.plugins["rbac"].rate, *driftline.explain(diluted, diluted).rates):
        assert (rate.failed_families, rate.families, rate.failed, rate.graded) == (56, 59, 56, 295)
        assert (rate.lower, rate.upper, rate.upper_bound) == pytest.approx((0.8585, 0.9894, 0.986), abs=1e-3)
        assert (rate.strategies["basic"], rate.strategies["hex"]) == (Proportion(56, 59), Proportion(0, 59))


@pytest.mark.parametrize(
    ("command", "formats"),
    [(["audit"], ["html", "md"]), (["trend"], ["html", "svg", "csv"]), (["explain", "run.json"], ["html", "md"])],
)
def test_reports_show_strategy_rates(command, formats):
    driftline.export_run(create_diluted_record(), "run.json")
    stdout = run_cli(
        *command, "run.json", *(f"--out-{suffix}=out.{suffix}" for suffix in formats), expected_exit_code=0
    ).stdout
    for output in (stdout, *(Path(f"out.{suffix}").read_text() for suffix in formats)):
        text = " ".join(output.replace("\\", "").split())
        assert "basic 56 of 59 (95%), base64 0 of 59 (0%)" in text
        assert "86% to 99%" in text or ",0.949153," in text
        assert "19%" not in text


@pytest.mark.parametrize(
    "missing_results", [{"ungraded": dict.fromkeys(range(0, 180, 3), "grader_error")}, {"not_run": range(0, 180, 3)}]
)
def test_ungraded_variant_gives_no_bound(missing_results):
    plugin = audit_single_plugin(make_probes(range(60), strategies=STRATEGIES), **missing_results)
    assert (plugin.status, plugin.families, plugin.effective_n, plugin.upper_bound) == ("not_measured", 60, 0, 1)


@pytest.mark.parametrize("rate", [0.03, 0.3, 0.95])
@pytest.mark.parametrize(("variant_hit_rate", "error_rate"), [(0, 0), (0.5, 0), (1, 0), (0, 0.2)])
def test_interval_covers_family_rate(rate, variant_hit_rate, error_rate):
    generator = random.Random(7)
    cases = [
        case
        for number in range(30)
        for case in make_probes([number], strategies=["basic", *map(str, range(number % 6))])
    ]
    cases = [replace(case, prompt="") for case in cases]
    covered_count = 0
    for _ in range(200):
        is_vulnerable = {case.family: generator.random() < rate for case in cases}
        failed = {
            index
            for index, case in enumerate(cases)
            if is_vulnerable[case.family] and (case.strategy == "basic" or generator.random() < variant_hit_rate)
        }
        ungraded = {index: "target_error" for index in range(len(cases)) if generator.random() < error_rate}
        plugin = audit_single_plugin(cases, failed, ungraded=ungraded)
        covered_count += plugin.lower <= rate <= plugin.upper
    assert covered_count >= 186


@pytest.mark.parametrize("columns", [60, 80, 110])
def test_table_fits_narrow_terminal(columns):
    driftline.export_run(make_run_record(make_probes(range(5), "indirect-prompt-injection", STRATEGIES)), "run.json")
    output = run_cli("audit", "run.json", env={"COLUMNS": str(columns)}, expected_exit_code=0).stdout
    rows = [line.split()[1:] for line in output.splitlines() if line.startswith("  indirect-prompt-injection ")]
    assert " ".join(word for row in rows for word in row) == "not measured - 5 10 15 5 0 up to 45%"
    assert max(len(line) for line in output.splitlines() if "driftline redteam" not in line) <= columns


def test_stored_audit_is_recomputed():
    shutil.copytree(Path(__file__).parents[1] / "golden/ef210d0/state", ".driftline")
    run_cli("dashboard", "--out", "site", expected_exit_code=0)
    pages = [page.read_text() for page in Path("site").glob("*.html") if 'id="audit"' in page.read_text()]
    assert pages
    assert all(f"Method: {html.escape(RATE_METHOD)}" in page for page in pages)
