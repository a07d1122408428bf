"""Shell completion, through a real bash."""

import os
import subprocess

import pytest

from support.workflows import PATH, require_programs


@require_programs("bash")
@pytest.mark.parametrize(
    ("line", "expected_completions"),
    [
        ("ev", "eval"),
        ("redteam g", "generate"),
        ("eval suite.json --prof", "--profile"),
        ("eval suite.json --profile s", "strict"),
        ("eval suite.json --profile = s", "strict"),
        ("eval suite.json --fail-on sh", "shift"),
        ("eval ''", "FILES"),
        ("redteam run --out-json ''", "FILES"),
        ("explain a.json ''", "FILES"),
        ("suite p", "FILES pin"),
        ("suite --ou", "--out"),
        ("eval suite.json --workers ''", ""),
    ],
)
def test_bash_completion(line, expected_completions):
    script = f"""
        eval "$(_DRIFTLINE_COMPLETE=bash_source driftline)"
        compopt() {{ echo FILES; }}
        COMP_WORDS=(driftline {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _driftline_completion driftline; echo "${{COMPREPLY[@]}}"
    """
    process = subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": PATH}, capture_output=True, text=True)
    assert (process.stdout.split(), process.stderr) == (expected_completions.split(), "")
