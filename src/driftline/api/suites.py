"""Build, inspect and edit suites."""

from collections.abc import Sequence
from contextlib import nullcontext

import msgspec

from driftline.checks.owners import assign_owners
from driftline.core.config.loader import ensure_config
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.core.io.files import PathLike
from driftline.core.io.output_guard import SUITE_KIND, validate_output_paths
from driftline.core.io.sources import LogSource, list_log_files
from driftline.core.io.suite_file import is_suite_file, load_suite, update_suite
from driftline.core.models.import_stats import Tally
from driftline.core.models.messages import Reply, Request
from driftline.core.models.suite import Case, Requirement, Suite
from driftline.redaction import Redactor, get_redactor
from driftline.suites.builder import Built, build_from_index
from driftline.suites.log_index import build_log_index
from driftline.suites.redaction import format_pseudonym_warning, redact_case, redact_suite
from driftline.suites.unit import apply_default_unit, apply_suite_identity
lazy from driftline.importers.configs.promptfoo.suite import convert_case_file
lazy from driftline.suites.clusters import CaseSummary, Clusters, describe_case, describe_groups
lazy from driftline.suites.editing import add_requirements, create_pinned_case, drop_cases
lazy from driftline.suites.readiness import Readiness, compute_readiness


def resolve_suite(suite: Suite | PathLike, config: Config) -> Suite:
    """Return `suite`, loading it first if it is the path of a suite file or of a promptfoo case file."""
    if isinstance(suite, Suite):
        return suite
    if str(suite).lower().endswith((".yaml", ".yml")):
        return convert_case_file(suite, get_redactor(config.redact))
    return load_suite(suite)


def align_redaction(suite: Suite, config: Config) -> tuple[Suite, Config]:
    """Return `suite` and `config` with redaction enabled in both, or in neither.

    A pseudonym never equals the value that it replaced, so redacted baselines cannot be compared with raw replies.
    """
    if not suite.redacted:
        return redact_suite(suite, get_redactor(config.redact)) if config.redact.enabled else suite, config
    settings = msgspec.structs.replace(config.redact, enabled=True)
    if not suite.redteam:
        # The suite may predate a redaction rule. A live target still receives the values stored in the file.
        originals: dict[str, str] = {}
        suite = redact_suite(suite, get_redactor(settings), originals)
        settings = msgspec.structs.replace(settings, stand_ins=originals | settings.stand_ins)
    return suite, msgspec.structs.replace(config, redact=settings)


def cluster(log: LogSource, *, config: Config | None = None) -> Clusters:
    """Group the observations in `log` by behaviour signature."""
    with build_log_index(log, apply_default_unit(log, ensure_config(config))) as log_index:
        return describe_groups(log_index)


def _inherit_identity(suite: Suite, config: Config, path: PathLike | None) -> Config:
    return apply_suite_identity(suite, config, path) if suite.cases and not suite.redteam else config


def build_suite(
    log: LogSource, out: PathLike | None = None, *, all_cases: bool = False, config: Config | None = None
) -> Built:
    """Select cases from `log`, and import the cases of any suite file among its paths.

    The suite is written to `out`, whose existing cases are kept. `all_cases` selects every distinct request.
    An existing suite keeps its unit and key. The unit of a new one is `task` if `log` holds tool results.
    """
    config, paths = ensure_config(config), list_log_files(log)
    if out is not None:
        validate_output_paths({"--out": out}, paths, kind=SUITE_KIND, is_update=True)
    log_paths = [path for path in paths if not is_suite_file(path)]
    suites_by_path = {path: load_suite(path) for path in paths if path not in log_paths}
    imported_suites = [align_redaction(suite, config)[0] for suite in suites_by_path.values()]
    if out is not None and is_suite_file(out):
        config = _inherit_identity(load_suite(out), config, out)
    for path, imported_suite in suites_by_path.items():
        config = _inherit_identity(imported_suite, config, path)
    config = apply_default_unit(log_paths, config)
    with build_log_index(log_paths, config) if log_paths else nullcontext() as log_index:
        results = []

        def refresh_suite(previous_suite: Suite) -> Suite:
            if previous_suite.redteam or any(suite.redteam for suite in imported_suites):
                raise InputError("A red-team suite takes no cases from logs.", "Keep the two kinds in two files.")
            _inherit_identity(previous_suite, config, out)  # Another process may have written `out` meanwhile.
            if previous_suite.cases and previous_suite.redacted and not config.redact.enabled:
                raise InputError(f"{out} is redacted, and raw rows would not match its cases.", "Drop --no-redact.")
            aligned_suite = align_redaction(previous_suite, config)[0] if previous_suite.cases else previous_suite
            merged_suite = aligned_suite.upsert_cases(
                *(*suite.cases for suite in imported_suites), *aligned_suite.cases
            )
            result = (
                build_from_index(log_index, merged_suite, config, all_cases=all_cases)
                if log_index
                else Built(merged_suite, 0, 0, 0, Tally())
            )
            suite = msgspec.structs.replace(
                result.suite, redacted=config.redact.enabled, unit=config.unit or "call", key=config.key
            )
            if suite.redacted:  # `owner` and `source` are not log fields, so the reader did not redact them.
                suite = redact_suite(suite, get_redactor(config.redact))
            kept_count = len(aligned_suite.cases) - result.dropped
            results.append(Built(suite, len(suite.cases) - kept_count, kept_count, result.dropped, result.log))
            return suite

        if out is None:
            refresh_suite(Suite())
        else:
            update_suite(out, refresh_suite, create=True)
        return results[0]


def list_cases(suite: Suite | PathLike, *, config: Config | None = None) -> list[CaseSummary]:
    """Return a summary of each case in `suite`, in log order."""
    config = ensure_config(config)
    cases = assign_owners(resolve_suite(suite, config).cases, config.owners)
    return [describe_case(case) for case in sorted(cases, key=lambda case: (case.source, case.source_line or 0))]


def summary(suite: Suite | PathLike, *, config: Config | None = None) -> Readiness:
    """Return the readiness score of `suite`, with its components and next steps."""
    config = ensure_config(config)
    loaded_suite = resolve_suite(suite, config)
    if loaded_suite.redteam:
        raise InputError(
            "Readiness applies only to regression suites.", "Use `driftline audit SUITE` for a red-team suite."
        )
    result = compute_readiness(loaded_suite, config)
    return msgspec.structs.replace(
        result, warnings=tuple(filter(None, (*result.warnings, format_pseudonym_warning(loaded_suite.cases))))
    )


def add_case(
    path: PathLike,
    request: Request,
    baseline: Reply | None = None,
    *,
    requirements: Sequence[Requirement] = (),
    owner: str = "",
    note: str = "",
    config: Config | None = None,
) -> Case:
    """Add a pinned case with a `baseline`, `requirements` or both to `path`, creating the file if needed."""
    config, case_ids = ensure_config(config), []

    def insert_case(suite: Suite) -> Suite:
        if suite.redteam:
            raise InputError(f"{path} is a red-team suite.", "Add a probe to the config's `intent` plugin.")
        if not suite.cases:
            unit = config.unit or ("task" if baseline and baseline.steps else suite.unit)
            suite = msgspec.structs.replace(suite, redacted=config.redact.enabled, unit=unit, key=config.key)
        raw_case = Case(
            "", request, (baseline,) if baseline else (), owner=owner, note=note, requirements=tuple(requirements)
        )
        if suite.redacted:
            suite = redact_suite(suite, create_suite_redactor(suite, config))
        redacted_case = redact_case(raw_case, create_suite_redactor(suite, config))
        case = add_requirements(
            create_pinned_case(suite, redacted_case.request, next(iter(redacted_case.baselines), None)),
            redacted_case.requirements,
        )
        if not (case.baselines or case.requirements):
            raise InputError(
                "The case has neither a baseline nor a requirement.", "Pass --response, or a rule such as --include."
            )
        case_ids.append(case.id)
        return suite.upsert_cases(
            msgspec.structs.replace(case, owner=redacted_case.owner or case.owner, note=redacted_case.note or case.note)
        )

    return update_suite(path, insert_case, create=True).get_case(case_ids[0])


def create_suite_redactor(suite: Suite, config: Config) -> Redactor:
    """Return the redactor for text added to `suite`. It is enabled only if `suite.redacted` is true."""
    return get_redactor(msgspec.structs.replace(config.redact, enabled=suite.redacted and config.redact.enabled))


def require(
    path: PathLike,
    case_id: str,
    requirements: Sequence[Requirement],
    *,
    replace: bool = False,
    config: Config | None = None,
) -> Case:
    """Add `requirements` to the case `case_id`. With `replace`, remove its existing requirements first."""

    def update_cases(suite: Suite) -> Suite:
        case = suite.get_case(case_id)
        raw_case = msgspec.structs.replace(case, requirements=tuple(requirements))
        redacted_requirements = redact_case(raw_case, create_suite_redactor(suite, ensure_config(config))).requirements
        return suite.upsert_cases(add_requirements(case, redacted_requirements, replace=replace))

    return update_suite(path, update_cases).get_case(case_id)


def pin(path: PathLike, case_ids: Sequence[str], *, pinned: bool = True) -> Suite:
    """Set `pinned` on `case_ids`. A pinned case survives every refresh, and any suspect on it fails the gate."""

    def update_cases(suite: Suite) -> Suite:
        return suite.upsert_cases(
            *(msgspec.structs.replace(suite.get_case(case_id), pinned=pinned) for case_id in case_ids)
        )

    return update_suite(path, update_cases)


def remove_cases(path: PathLike, case_ids: Sequence[str]) -> Suite:
    """Remove `case_ids` from the suite at `path`, and return the updated suite."""
    return update_suite(path, lambda suite: drop_cases(suite, case_ids))
