"""The `ResultImporter` contract, and importers that other packages install."""

import json
from pathlib import Path

import msgspec
import pytest
from inline_snapshot import snapshot

from driftline import CommandHints, Config, Counts, load_run
from driftline.importers.results.registry import RESULT_IMPORTERS, get_command_hints

from support.cli import run_cli
from support.promptfoo_files import build_probes, build_results, write_results

GROUP = "driftline.result_importers"
SCORES_IMPORTER = """
import csv
from hashlib import sha256

import driftline as dl


class ScoresImporter:
    command_hints = dl.CommandHints(no_cache_command="scores run --no-cache")  # Optional: shown in next steps.

    def read_records(self, path, content, config):
        if not content.startswith(b"case,prompt,result"):
            return None
        rows = list(csv.DictReader(content.decode().splitlines()))
        cases = tuple(dl.RunCase(row["case"], row["prompt"]) for row in rows)
        outcomes = tuple(dl.TrialOutcome(row["case"], row["result"], replayed=None) for row in rows)
        suite = dl.SuiteIdentity(sha256(repr(sorted(case.id for case in cases)).encode()).hexdigest()[:16], len(cases))
        record = dl.RunRecord(
            id=f"scores-{sha256(content).hexdigest()[:12]}",
            kind="regression",
            source="scores",
            started=None,
            suite=suite,
            target=dl.TargetIdentity(),
            grader=dl.GraderIdentity(),
            runtime=dl.RuntimeStats(tool="scores"),
            counts=dl.Counts.from_outcomes(len(cases), outcomes),
            cases=cases,
            outcomes=outcomes,
        )
        return [record]
"""


def write_promptfoo_file():
    return write_results("run.json", build_results(build_probes("rbac", 3), {0: "fail"}))


def write_exported_record():
    Path("record.json").write_bytes(msgspec.json.encode(load_run(write_promptfoo_file())))
    return Path("record.json")


def write_scores(result="failed"):
    Path("scores.csv").write_text(f"case,prompt,result\na,Mail ana@postbox.io,passed\nb,Hi,{result}\n")


@pytest.mark.parametrize("name", RESULT_IMPORTERS.builtin_names)
def test_importer_reads_own_file(name):
    path = {"driftline": write_exported_record, "promptfoo": write_promptfoo_file}[name]()
    (record,) = RESULT_IMPORTERS.load_extension(name).read_records(path, bytearray(path.read_bytes()), Config())
    assert record.counts == Counts.from_outcomes(3, record.outcomes) == Counts(3, 2, 1)
    assert {outcome.case for outcome in record.outcomes} == {case.id for case in record.cases}
    assert record == load_run(path)


def test_exported_record_key_order_is_irrelevant():
    path = write_exported_record()
    expected = load_run(path)
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True, indent=2))
    assert load_run(path) == expected


def test_unknown_source_has_empty_hints():
    assert get_command_hints("uninstalled") == get_command_hints("driftline") == CommandHints()
    assert get_command_hints("promptfoo").config_file == "promptfooconfig.yaml"


def test_installed_importer_is_redacted_and_stored(install_extension):
    install_extension(GROUP, "scores", "ScoresImporter", SCORES_IMPORTER.replace('source="scores"', 'source="eval"'))
    write_scores()
    run_cli("ingest", "scores.csv", expected_exit_code=0)
    record = load_run("latest")
    assert (record.source, record.is_imported, record.counts) == ("scores", True, Counts(2, 1, 1))
    assert record.cases[0].prompt.startswith("Mail ")
    assert "postbox" not in record.cases[0].prompt


def test_invalid_record_names_importer(install_extension):
    install_extension(GROUP, "scores", "ScoresImporter", SCORES_IMPORTER)
    write_scores("maybe")
    assert "result importer 'scores' failed" in run_cli("ingest", "scores.csv", expected_exit_code=2).stderr


def test_declined_file_keeps_builtin_diagnosis(install_extension):
    install_extension(GROUP, "scores", "ScoresImporter", SCORES_IMPORTER)
    Path("empty.json").touch()
    assert run_cli("ingest", "empty.json", expected_exit_code=2).stderr.splitlines()[0] == snapshot(
        "Error: empty.json is empty."
    )


def test_installed_importer_loads_only_for_unknown_file(install_extension):
    install_extension(GROUP, "unloadable", "Importer", "raise ImportError")
    run_cli("ingest", write_exported_record(), write_promptfoo_file(), expected_exit_code=0)
    write_scores()
    assert "'unloadable'" in run_cli("ingest", "scores.csv", expected_exit_code=2).stderr


def test_explain_suggests_importer_command(install_extension):
    install_extension(GROUP, "scores", "ScoresImporter", SCORES_IMPORTER)
    for result in ("failed", "passed"):
        rows = "".join(f"case{index},Question {index},{result}\n" for index in range(30))
        Path(f"{result}.csv").write_text(f"case,prompt,result\n{rows}")
    output = run_cli("explain", "failed.csv", "passed.csv").stdout
    assert "scores run --no-cache" in output
    assert "driftline eval" not in output
