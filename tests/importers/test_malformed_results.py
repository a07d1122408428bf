"""Result files that contain invalid values or extra text."""

from pathlib import Path

import pytest

from driftline import explain, load_run
from driftline.core.errors import InputError

from support import promptfoo_files


def test_impossible_token_count_is_ignored():
    document = promptfoo_files.build_results(promptfoo_files.build_probes("rbac", 2), cached=None)
    document["results"]["results"][0]["response"]["tokenUsage"]["completion"] = 10**400
    record = load_run(promptfoo_files.write_results("run.json", document))
    assert (record.runtime.target_tokens.output, explain(record, record).verdict) == (5, "no_change")


def test_text_before_results_names_cause():
    Path("run.json").write_text("```json\n{}\n```\n")
    with pytest.raises(InputError, match="Remove any text around the JSON"):
        load_run("run.json")
