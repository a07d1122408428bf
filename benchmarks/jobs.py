"""The benchmark jobs, each as a command, as a library call, and as redline's command if it has one."""

from typing import NamedTuple


class Job(NamedTuple):
    """`inputs` names a method of `InputWriter`. Each tool runs `setup_command` once, untimed. `{n}` is the size."""

    name: str
    unit: str
    typical_size: int
    inputs: str
    command: str
    library: str = ""
    peer: str = ""
    setup_command: str = ""


_SUITE = "suite baseline.jsonl --all-cases --out suite.json"
_IMPORT = "import baseline.jsonl --out out.json"
_SELECT = "suite baseline.jsonl --out out.json"
_DIFF = "diff suite.json candidate.jsonl --out-json out.json"
_DIFF_HTML = "diff suite.json candidate.jsonl --out-html out.html"
_DIFF_CALL = "diff('suite.json', 'candidate.jsonl')"

JOBS = (
    Job("start-up", "", 0, "", "--help", "Config()", "--help"),
    Job("import", "rows", 10_000, "write_log", _IMPORT, "import_logs('baseline.jsonl', 'out.json')", _IMPORT),
    Job(
        "cluster",
        "rows",
        10_000,
        "write_log",
        "cluster baseline.jsonl",
        "cluster('baseline.jsonl')",
        "cluster baseline.jsonl",
    ),
    Job("suite", "rows", 10_000, "write_log", _SELECT, "build_suite('baseline.jsonl', 'out.json')", _SELECT),
    Job("diff", "cases", 2_000, "write_log_pair", _DIFF, _DIFF_CALL, _DIFF, _SUITE),
    Job("diff, one reply", "bytes", 500_000, "write_long_reply", _DIFF, _DIFF_CALL, _DIFF, _SUITE),
    Job(
        "check",
        "cases",
        2_000,
        "write_log_pair",
        "check baseline.jsonl candidate.jsonl",
        "check('baseline.jsonl', 'candidate.jsonl')",
        "quick-check baseline.jsonl candidate.jsonl --all-cases",
    ),
    Job(
        "diff and HTML",
        "cases",
        1_000,
        "write_log_pair",
        _DIFF_HTML,
        f"render(driftline.{_DIFF_CALL}, 'html')",
        _DIFF_HTML,
        _SUITE,
    ),
    Job(
        "eval",
        "calls",
        500,
        "write_order_log",
        "eval suite.json --target openai:mock",
        "evaluate('suite.json', 'openai:mock')",
        setup_command=_SUITE,
    ),
    Job(
        "plan",
        "calls of budget",
        2_000,
        "write_all_plugins_config",
        "redteam plan --budget {n}",
        "redteam_plan(budget='{n}')",
    ),
    Job("generate", "cases", 1_000, "write_probe_config", "redteam generate --force", "redteam_generate(force=True)"),
    Job(
        "explain",
        "rows",
        1_000,
        "write_promptfoo_runs",
        "explain runs/0.json runs/1.json",
        "explain('runs/0.json', 'runs/1.json')",
    ),
    Job("audit", "rows", 1_000, "write_promptfoo_runs", "audit runs/0.json", "audit('runs/0.json')"),
    Job(
        "trend",
        "runs",
        6,
        "write_monthly_runs",
        "trend runs --out-html out.html",
        "render(driftline.trend(['runs']), 'html')",
    ),
)
MILLION = Job("suite", "rows", 1_000_000, "write_log", _SELECT)
