"""The operations that every front end shares. Front ends import this package and no layer between it and `core`.

Each name is imported on first use, so a command loads only the modules that it calls. A function whose `config`
parameter is None loads the nearest driftline.yaml.
"""

lazy from driftline.analysis.audit import DEFAULT_RATE
lazy from driftline.analysis.control_failures import has_control_failure
lazy from driftline.analysis.trend import TrendPoint
lazy from driftline.api.analysis import audit, audit_series, explain, explain_series, find_previous_run_id
lazy from driftline.api.catalog import CatalogEntry, CatalogSources, NotFoundError, RunCatalog, compute_run_key
lazy from driftline.api.endpoints import TARGET_ID_FORMATS, list_program_paths, override_target, replace_endpoint
lazy from driftline.api.evaluation import dry_run, evaluate, record_baseline
lazy from driftline.api.gate import accept, check, diff, mark, regrade
lazy from driftline.api.prepared_suite import PreparedSuite
lazy from driftline.api.project import init_project
lazy from driftline.api.redaction import RedactionResult, scan_or_redact_files
lazy from driftline.api.redteam import plan_redteam_calls, redteam_acknowledge, redteam_generate, redteam_run
lazy from driftline.api.redteam_planning import redteam_init, redteam_plan
lazy from driftline.api.review import ReviewAction, apply_review_action, explain_read_only, load_review_progress
lazy from driftline.api.runs import ingest, load_run
lazy from driftline.api.suites import (
    add_case,
    build_suite,
    cluster,
    list_cases,
    pin,
    remove_cases,
    require,
    resolve_suite,
    summary,
)
lazy from driftline.api.trends import trend
lazy from driftline.checks.owners import compute_case_signature
lazy from driftline.checks.requirements import find_baseline_violation
lazy from driftline.core.io.suite_file import StaleSuiteError, is_suite_file, load_suite
lazy from driftline.importers.logs.writer import import_logs, preview
lazy from driftline.importers.watch.watcher import WatchReport, watch
lazy from driftline.redaction import list_pseudonym_spellings
lazy from driftline.redteam.config.loader import load_resolved_config
lazy from driftline.redteam.generation.generator import Generated
lazy from driftline.runner.history import build_record_schema, export_run, list_runs, load_stored_run, prune_runs
lazy from driftline.runner.job import RunOptions
lazy from driftline.runner.provenance import get_default_author
lazy from driftline.suites.builder import DEFAULT_MAX_CASES
lazy from driftline.suites.redaction import format_pseudonym_warning

DEFAULT_SUITE_FILE = "driftline-suite.json"

__all__ = [
    "DEFAULT_MAX_CASES",
    "DEFAULT_RATE",
    "DEFAULT_SUITE_FILE",
    "TARGET_ID_FORMATS",
    "CatalogEntry",
    "CatalogSources",
    "Generated",
    "NotFoundError",
    "PreparedSuite",
    "RedactionResult",
    "ReviewAction",
    "RunCatalog",
    "RunOptions",
    "StaleSuiteError",
    "TrendPoint",
    "WatchReport",
    "accept",
    "add_case",
    "apply_review_action",
    "audit",
    "audit_series",
    "build_record_schema",
    "build_suite",
    "check",
    "cluster",
    "compute_case_signature",
    "compute_run_key",
    "diff",
    "dry_run",
    "evaluate",
    "explain",
    "explain_read_only",
    "explain_series",
    "export_run",
    "find_baseline_violation",
    "find_previous_run_id",
    "format_pseudonym_warning",
    "get_default_author",
    "has_control_failure",
    "import_logs",
    "ingest",
    "init_project",
    "is_suite_file",
    "list_cases",
    "list_program_paths",
    "list_pseudonym_spellings",
    "list_runs",
    "load_resolved_config",
    "load_review_progress",
    "load_run",
    "load_stored_run",
    "load_suite",
    "mark",
    "override_target",
    "pin",
    "plan_redteam_calls",
    "preview",
    "prune_runs",
    "record_baseline",
    "redteam_acknowledge",
    "redteam_generate",
    "redteam_init",
    "redteam_plan",
    "redteam_run",
    "regrade",
    "remove_cases",
    "replace_endpoint",
    "require",
    "resolve_suite",
    "scan_or_redact_files",
    "summary",
    "trend",
    "watch",
]
