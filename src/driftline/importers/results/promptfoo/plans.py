"""The severity and case count that a red-team config requests for each plugin."""

from collections.abc import Sequence
from typing import cast, get_args

from driftline.core.models.messages import Severity
from driftline.core.models.run import PluginPlan
from driftline.importers.configs.promptfoo.catalog import DEFAULT_NUM_TESTS, load_catalog
from driftline.importers.results.promptfoo.cases import IndexedCase, get_policy, get_policy_name, get_policy_text
from driftline.importers.results.promptfoo.models import PromptfooPlugin, PromptfooRedteam, convert_leniently
from driftline.importers.results.promptfoo.targets import sanitize_locations


def _count_items(value: object) -> int:
    return max(1, len(value)) if isinstance(value, list) else 1


def _count_requested_cases(entry: PromptfooPlugin, redteam: PromptfooRedteam) -> int | None:
    count = next(count for count in (entry.num_tests, redteam.num_tests, DEFAULT_NUM_TESTS) if count is not None)
    if entry.id == "intent":
        if str(entry.config.get("intent")).startswith("file://"):
            return None
        count = _count_items(entry.config.get("intent"))
    return count * _count_items(entry.config.get("language") or redteam.language) * _count_items(redteam.contexts)


def _select_severity(*candidates: str | None) -> Severity | None:
    return cast("Severity | None", next((severity for severity in candidates if severity in get_args(Severity)), None))


def build_plugin_plans(redteam: PromptfooRedteam | None, cases: Sequence[IndexedCase]) -> tuple[PluginPlan, ...]:
    """Return a plan per leaf plugin that is configured or has `cases`. An explicit entry overrides a collection's."""
    catalog = load_catalog()
    case_severities = {case.plugin: case.test.metadata.severity for case in cases if case.plugin}
    policies = {
        get_policy_text(get_policy(case.test)): case.plugin for case in cases if case.plugin.startswith("policy")
    }
    raw_entries = (
        []
        if redteam is None
        else ["default"]
        if redteam.plugins is None and not case_severities
        else redteam.plugins or []
    )
    entries = [
        PromptfooPlugin(entry) if isinstance(entry, str) else convert_leniently(entry, PromptfooPlugin)
        for entry in raw_entries
    ]
    requests: dict[str, tuple[str, int | None]] = {}
    for entry in sorted(entries, key=lambda entry: entry.id in catalog.groups):
        requested = _count_requested_cases(entry, redteam or PromptfooRedteam())
        names = (
            catalog.expand_plugin(sanitize_locations(entry.id.removeprefix("promptfoo:redteam:"))) if entry.id else []
        )
        if entry.id == "policy":
            policy = entry.config.get("policy")
            text = get_policy_text(policy)
            # The cases of a policy that is stored in a file cannot be identified.
            names = [] if text.startswith("file://") else [policies.get(text) or get_policy_name(policy)]
        for name in names:
            if name not in requests:
                requests[name] = entry.severity, requested
            elif entry.id not in catalog.groups:
                requests[name] = requests[name][0], (requests[name][1] or 0) + (requested or 0) or None
    plans = []
    for name in sorted(requests.keys() | case_severities.keys()):
        severity, requested = requests.get(name, ("", None))
        catalog_plugin = catalog.plugins.get("policy" if name.startswith("policy:") else name)
        plans.append(
            PluginPlan(
                name,
                _select_severity(
                    severity, case_severities.get(name), catalog_plugin.severity if catalog_plugin else None
                ),
                requested,
            )
        )
    return tuple(plans)
