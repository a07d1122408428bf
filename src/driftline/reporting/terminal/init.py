"""The files that `init` wrote, and the remaining setup steps, in a terminal."""

import shlex
from collections.abc import Iterator

from driftline.core.config.loader import CONFIG_FILE, SCHEMA_LINE
from driftline.core.models.results import Initialized
from driftline.reporting.terminal.buffer import TerminalBuffer
from driftline.reporting.terminal.run import write_footer
from driftline.reporting.views.run import NextStep


def render_init_result(result: Initialized) -> TerminalBuffer:
    buffer = TerminalBuffer()
    buffer.add_paragraphs((f"Wrote {path}." for path in result.written), "bold")
    buffer.add_paragraphs((f"Kept {path} as it is." for path in result.kept), "dim")
    write_footer(buffer, (), list(_list_next_steps(result)))
    return buffer


def _list_next_steps(result: Initialized) -> Iterator[NextStep]:
    suite = shlex.quote(result.suite)
    if not result.has_schema_line:
        yield NextStep(f"For help in an editor, put this line at the top of {CONFIG_FILE}:", SCHEMA_LINE)
    if not result.has_target:
        yield NextStep(f"Name your application as target.id in {CONFIG_FILE}.")
    if result.workflows != ("redteam",):
        if not result.has_suite:
            yield NextStep("Build a suite from a log, and commit it.", f"driftline suite LOG --out {suite}")
        yield NextStep("Gate on it.", f"driftline eval {suite}")
    if "redteam" in result.workflows:
        if not result.has_plugins:
            yield NextStep("Choose what to probe for.", "driftline redteam init")
        yield NextStep("Commit a pinned red-team suite. If there is none yet:", "driftline redteam generate")
    if result.workflows and not result.install:
        yield NextStep(
            "Say where the workflows get driftline. It is not on PyPI, so they fail until you do.",
            "gh variable set DRIFTLINE_INSTALL --body git+https://HOST/OWNER/driftline@COMMIT",
        )
    if result.secrets:
        yield NextStep(f"The workflows read these repository secrets: {', '.join(result.secrets)}.")
