"""driftline: did an LLM application's behaviour change, and can the number be believed?

`__all__` is the public interface. Each name is imported on first use, so `import driftline` loads nothing else.
"""

lazy from driftline.analysis.explain import Explanation
lazy from driftline.analysis.trend import Trend
lazy from driftline.api.analysis import audit, explain
lazy from driftline.api.evaluation import dry_run, evaluate, evaluate_async, record_baseline
lazy from driftline.api.gate import accept, check, diff, mark, regrade
lazy from driftline.api.project import init_project
lazy from driftline.api.redteam import redteam_acknowledge, redteam_generate, redteam_run
lazy from driftline.api.redteam_planning import redteam_init, redteam_plan
lazy from driftline.api.runs import ingest, load_run, load_runs
lazy from driftline.api.suites import add_case, build_suite, cluster, list_cases, pin, remove_cases, require, summary
lazy from driftline.api.trends import trend
lazy from driftline.checks.context import CheckContext
lazy from driftline.checks.protocol import Check
lazy from driftline.core.config.loader import load_config
lazy from driftline.core.config.settings import (
    CheckSettings,
    Config,
    Fields,
    GateSettings,
    JudgeSettings,
    OwnerRule,
    PluginSettings,
    Price,
    RedactSettings,
    RedteamSettings,
    RunSettings,
    StrategySettings,
    TargetSettings,
)
lazy from driftline.core.errors import DriftlineError, InputError
lazy from driftline.core.execution.dask_cluster import on_cluster
lazy from driftline.core.execution.parallel import on_processes
lazy from driftline.core.io.suite_file import load_suite
lazy from driftline.core.models.audit import Audit
lazy from driftline.core.models.findings import Finding, Signal
lazy from driftline.core.models.gate_report import CaseResult, GateReport, Shift
lazy from driftline.core.models.import_stats import Tally
lazy from driftline.core.models.messages import Message, Observation, Reply, Request, Tool, ToolCall
lazy from driftline.core.models.plan import Plan
lazy from driftline.core.models.results import Ingested, Initialized, KeepReason, Recorded
lazy from driftline.core.models.run import (
    Counts,
    GraderIdentity,
    RunCase,
    RunRecord,
    RuntimeStats,
    SuiteIdentity,
    TargetIdentity,
    TrialOutcome,
)
lazy from driftline.core.models.suite import Case, Requirement, Suite
lazy from driftline.core.models.usage import Usage
lazy from driftline.core.version import VERSION as __version__
lazy from driftline.importers.capture.decorator import CaptureCounts, capture
lazy from driftline.importers.logs.formats.base import LogFormat
lazy from driftline.importers.logs.writer import Preview, import_logs, preview
lazy from driftline.importers.results.base import CommandHints, ResultImporter
lazy from driftline.importers.watch.watcher import WatchReport, watch
lazy from driftline.providers.judges import Question, Verdict
lazy from driftline.providers.targets.base import RetryableError, Target, TargetError, TargetResponse
lazy from driftline.redaction import FileScan, redact_file, scan_file
lazy from driftline.redteam.config.scaffold import Scaffold
lazy from driftline.redteam.generation.generator import Generated
lazy from driftline.redteam.strategies import Strategy
lazy from driftline.reporting.formats.base import ReportFormat
lazy from driftline.reporting.renderer import render
lazy from driftline.runner.engine import DryRun
lazy from driftline.runner.graders import QuestionGrader
lazy from driftline.runner.history import Pruned, export_run, list_runs, prune_runs
lazy from driftline.runner.job import RunOptions
lazy from driftline.runner.review import Accepted
lazy from driftline.runner.store import Listed
lazy from driftline.suites.builder import Built
lazy from driftline.suites.clusters import CaseSummary, Clusters
lazy from driftline.suites.readiness import Readiness

__all__ = [
    "Accepted",
    "Audit",
    "Built",
    "CaptureCounts",
    "Case",
    "CaseResult",
    "CaseSummary",
    "Check",
    "CheckContext",
    "CheckSettings",
    "Clusters",
    "CommandHints",
    "Config",
    "Counts",
    "DriftlineError",
    "DryRun",
    "Explanation",
    "Fields",
    "FileScan",
    "Finding",
    "GateReport",
    "GateSettings",
    "Generated",
    "GraderIdentity",
    "Ingested",
    "Initialized",
    "InputError",
    "JudgeSettings",
    "KeepReason",
    "Listed",
    "LogFormat",
    "Message",
    "Observation",
    "OwnerRule",
    "Plan",
    "PluginSettings",
    "Preview",
    "Price",
    "Pruned",
    "Question",
    "QuestionGrader",
    "Readiness",
    "Recorded",
    "RedactSettings",
    "RedteamSettings",
    "Reply",
    "ReportFormat",
    "Request",
    "Requirement",
    "ResultImporter",
    "RetryableError",
    "RunCase",
    "RunOptions",
    "RunRecord",
    "RunSettings",
    "RuntimeStats",
    "Scaffold",
    "Shift",
    "Signal",
    "Strategy",
    "StrategySettings",
    "Suite",
    "SuiteIdentity",
    "Tally",
    "Target",
    "TargetError",
    "TargetIdentity",
    "TargetResponse",
    "TargetSettings",
    "Tool",
    "ToolCall",
    "Trend",
    "TrialOutcome",
    "Usage",
    "Verdict",
    "WatchReport",
    "__version__",
    "accept",
    "add_case",
    "audit",
    "build_suite",
    "capture",
    "check",
    "cluster",
    "diff",
    "dry_run",
    "evaluate",
    "evaluate_async",
    "explain",
    "export_run",
    "import_logs",
    "ingest",
    "init_project",
    "list_cases",
    "list_runs",
    "load_config",
    "load_run",
    "load_runs",
    "load_suite",
    "mark",
    "on_cluster",
    "on_processes",
    "pin",
    "preview",
    "prune_runs",
    "record_baseline",
    "redact_file",
    "redteam_acknowledge",
    "redteam_generate",
    "redteam_init",
    "redteam_plan",
    "redteam_run",
    "regrade",
    "remove_cases",
    "render",
    "require",
    "scan_file",
    "summary",
    "trend",
    "watch",
]
