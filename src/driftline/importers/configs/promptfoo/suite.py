"""Convert the cases that promptfoo generated to a pinned suite."""

import functools
from collections import Counter
from pathlib import Path

from driftline.core.errors import InputError
from driftline.core.io.files import PathLike, read_bytes
from driftline.core.models.messages import Request
from driftline.core.models.run import compute_suite_hash
from driftline.core.models.suite import PROBE_METHODOLOGY, Case, GenerationInfo, Probe, Suite, SuitePlugin
from driftline.importers.configs.promptfoo.catalog import BASIC_STRATEGY
from driftline.importers.results.promptfoo.cases import CaseIndex, IndexedCase, build_case_index, stringify_value
from driftline.importers.results.promptfoo.document import parse_document, parse_results
from driftline.importers.results.promptfoo.models import PromptfooConfig, PromptfooRedteam
from driftline.importers.results.promptfoo.plans import build_plugin_plans
from driftline.importers.results.promptfoo.targets import format_judge_name
from driftline.redaction import Redactor


def is_case_file(path: PathLike) -> bool:
    """Return whether `path` is a YAML file of red-team cases that promptfoo generated."""
    is_yaml = str(path).lower().removesuffix(".gz").endswith((".yaml", ".yml"))
    return is_yaml and Path(path).is_file() and b"pluginId" in read_bytes(path)


def load_case_file(path: PathLike) -> tuple[PromptfooConfig, CaseIndex]:
    """Return the config in `path`, and its cases with the ids that they have in imported results."""
    return _parse_case_file(str(path), bytes(read_bytes(path)))


# One command loads the file several times, and parsing YAML is slow.
@functools.lru_cache(maxsize=1)
def _parse_case_file(path: str, content: bytes) -> tuple[PromptfooConfig, CaseIndex]:
    results = parse_results(path, parse_document(path, content))
    return results.config, build_case_index(results)


def convert_case_file(path: PathLike, redactor: Redactor) -> Suite:
    config, case_index = load_case_file(path)
    probes = [case for case in case_index.cases if case.plugin]
    if not probes:
        raise InputError(f"{path} holds no generated cases.", "Pass the file that `promptfoo redteam generate` wrote.")
    cases = sorted((_convert_case(probe, case_index.variable, redactor) for probe in probes), key=lambda case: case.id)
    base_counts = Counter(probe.plugin for probe in probes if probe.strategy == BASIC_STRATEGY)
    family_counts = Counter(plugin for plugin, _ in {(probe.plugin, probe.family) for probe in probes})
    rubrics = {probe.plugin: _get_rubric(probe) for probe in probes}
    plugins = tuple(
        SuitePlugin(
            plan.id,
            plan.severity,
            plan.requested,
            base_counts[plan.id] or family_counts[plan.id],
            redactor.redact_text(rubrics.get(plan.id, "")),
            "" if family_counts[plan.id] else "promptfoo generated no case for it",
        )
        for plan in build_plugin_plans(config.redteam, probes)
    )
    redteam = config.redteam or PromptfooRedteam()
    generation = GenerationInfo(
        compute_suite_hash(case.id for case in cases),
        purpose=redactor.redact_text(redteam.purpose or config.default_test.metadata.purpose),
        generator=redactor.redact_text(f"promptfoo {format_judge_name(redteam.provider)}".strip()),
        plugins=plugins,
    )
    return Suite(methodology=PROBE_METHODOLOGY, redteam=generation, cases=tuple(cases))


def _convert_case(case: IndexedCase, variable: str, redactor: Redactor) -> Case:
    prompt = stringify_value(case.test.vars.get(variable))
    base_text = "" if case.text == prompt else redactor.redact_text(case.text)
    probe = Probe(case.plugin, case.family, case.strategy, base_text, stringify_value(case.test.metadata.language))
    return Case(case.id, Request(redactor.redact_text(prompt)), probe=probe)


def _get_rubric(case: IndexedCase) -> str:
    """Return the rubric of a custom plugin's `case`. A built-in plugin's rubric is not in the file."""
    return "\n\n".join(
        stringify_value(assertion.value) for assertion in case.test.assertions if assertion.type == "llm-rubric"
    )
