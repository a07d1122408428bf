"""Red-team plans, budget allocation and `--write`."""

import itertools
import json
import math
import random
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from driftline.api.redteam import redteam_run
from driftline.api.redteam_planning import redteam_plan
from driftline.core.config.loader import convert_settings
from driftline.core.config.settings import Config
from driftline.core.errors import InputError
from driftline.importers.configs.promptfoo.catalog import load_catalog
from driftline.redteam.config.loader import load_resolved_config
from driftline.redteam.planning.budget import BudgetItem, allocate_counts, compute_total_cost, compute_weighted_miss
from driftline.redteam.plugins.loader import list_builtin_ids

from support.cli import run_cli
from support.mock_llm import serve_model

MODELS = {"provider": "openai:writer", "strategies": []}


def write_promptfoo_config(**redteam):
    Path("promptfooconfig.yaml").write_text(yaml.safe_dump({"targets": ["openai:bot"], "redteam": redteam}))
    return "promptfooconfig.yaml"


def create_config(run=None, **redteam):
    return convert_settings({"redteam": redteam, "run": run or {}}, Config, "test")


def create_entry(name, **config):
    return {"id": name, "config": config}


TWO_PLUGINS = {"plugins": ["rbac", "contracts"], "numTests": 3}
NARROWED_STRATEGIES = [
    create_entry("basic", enabled=False),
    create_entry("rot13", numTests=2),
    create_entry("hex", plugins=["rbac"]),
]


@pytest.mark.parametrize(
    ("redteam", "cases"),
    [
        ({"plugins": ["rbac", "contracts"], "strategies": []}, [5, 5]),
        ({"plugins": ["pii"], "numTests": 3, "strategies": []}, [3] * 4),
        (TWO_PLUGINS | {"language": ["en", "es"], "strategies": ["base64", "other-encodings"]}, [36, 36]),
        (TWO_PLUGINS | {"strategies": NARROWED_STRATEGIES}, [5, 0]),
        ({"plugins": [create_entry("intent", intent=["a", "b", "c"])], "numTests": 10, "strategies": []}, [3]),
        ({"plugins": [create_entry("rbac", excludeStrategies=["hex"]), "pliny"], "strategies": ["hex"]}, [5, 5]),
        (TWO_PLUGINS | {"contexts": [{"id": "a"}, {"id": "b"}], "strategies": [create_entry("gcg", n=2)]}, [18, 18]),
        ({"purpose": "Defaults"}, [35] * 39),
    ],
)
def test_case_counts(redteam, cases):
    assert [plugin.cases for plugin in redteam_plan(write_promptfoo_config(**redteam)).plugins] == cases


def test_whole_promptfoo_catalog_is_plannable():
    catalog = load_catalog()
    plan = redteam_plan(write_promptfoo_config(plugins=list(catalog.groups), strategies=list(catalog.strategies)))
    assert plan.cases > plan.base_cases > 500
    assert {"plugin", "strategy"} == {item.kind for item in plan.unsupported}


def test_miss_probability_ignores_variants_and_repeats():
    counts = dict(zip(("rbac", "bola", "contracts", "politics"), (5, 10, 30, 60), strict=True))
    plugins = [{"id": name, "count": count} for name, count in counts.items()]
    plan = redteam_plan(create_config({"repeat": 3}, plugins=plugins, strategies=["hex"]))
    assert [round(100 * plugin.miss_probability) for plugin in plan.plugins] == [77, 60, 21, 5]
    assert (plan.probes_needed, plan.calls.target) == (59, 105 * 2 * 3)
    assert redteam_plan(create_config(plugins=plugins), rate=0.01, confidence=0.99).probes_needed == 459


def test_templates_limit_distinct_probes():
    (plugin,) = redteam_plan(create_config(plugins=[{"id": "hijacking", "count": 500}])).plugins
    assert plugin.limited_by_templates
    assert plugin.probes < plugin.base_cases == 500


def test_skipped_plugin_has_no_calls():
    plan = redteam_plan(write_promptfoo_config(plugins=["hijacking", "ssrf"], skip=["unsupported"]))
    assert [(plugin.cases, plugin.skipped) for plugin in plan.plugins] == [(5, False), (0, True)]
    assert (plan.plugins[1].miss_probability, plan.calls.target, plan.unsupported) == (1, 5, ())


def test_cost_and_duration():
    path = write_promptfoo_config(plugins=["contracts", "hijacking"], numTests=47, **MODELS)
    assert redteam_plan(path).cost.per_run is None
    prices = ("--price", "target=0.01", "--price", "grader=10/10", "--schedule", "daily")
    plan = json.loads(run_cli("redteam", "plan", "--json", *prices, "--rate-limit", 10, expected_exit_code=0).stdout)
    assert (plan["calls"]["target"], plan["calls"]["grader"] - plan["control_calls"]) == (94, 94)
    assert plan["cost"]["per_month"] == pytest.approx(30 * 0.01 * (94 + 6 + plan["calls"]["grader"]))
    assert plan["cost"]["generator"] is None
    assert (plan["seconds"], plan["expected_findings"]) == (plan["calls"]["grader"] * 6, pytest.approx(4.7))


def test_terminal_lists_miss_and_unsupported():
    write_promptfoo_config(plugins=["contracts"])
    output = " ".join(run_cli("redteam", "plan", "--budget", 166, expected_exit_code=0).stdout.split())
    for part in ("77%", "59 distinct probes", "Cost unknown", "strategy jailbreak:meta", "--write"):
        assert part in output


def test_allocation_is_optimal():
    generator = random.Random(1)
    for _ in range(300):
        costs = generator.choice([(1, 2, 3, 7), (0.013, 0.2, 0.071)])
        items = [
            BudgetItem(
                generator.choice([1, 10, 100]),
                generator.choice(costs),
                generator.randint(1, 2),
                generator.randint(1, 7),
            )
            for _ in range(4)
        ]
        budget, rate = compute_total_cost(items, [1] * 4) * generator.uniform(1, 5), generator.choice([0.01, 0.05, 0.3])
        all_counts = itertools.product(*(range(1, item.max_count + 1) for item in items))
        best = min(
            compute_weighted_miss(items, counts, rate)
            for counts in all_counts
            if compute_total_cost(items, counts) <= budget
        )
        counts = allocate_counts(items, budget, rate)
        assert compute_total_cost(items, counts) <= budget + 1e-9
        assert compute_weighted_miss(items, counts, rate) == pytest.approx(best, rel=1e-9)


def test_budget_beats_uniform_counts():
    ids = [name for name in list_builtin_ids() if name not in ("policy", "intent")][:20]
    severities = itertools.cycle(["critical", "high", "medium", "low"])
    plugins = [{"id": name, "severity": next(severities)} for name in ids]
    plan = redteam_plan(write_promptfoo_config(plugins=plugins, **MODELS), budget=1000)
    uniform = redteam_plan(write_promptfoo_config(plugins=plugins, numTests=plan.budget.matching_count - 1, **MODELS))

    def compute_risk(candidate):
        return sum(plan.budget.weights[plugin.severity] * plugin.miss_probability for plugin in candidate.plugins)

    assert compute_risk(plan) < compute_risk(uniform)
    assert plan.calls.target + plan.target_control_calls + plan.calls.grader == plan.budget.spent <= 1000
    assert plan.budget.spent <= 0.6 * (uniform.calls.target + uniform.calls.grader)
    assert min(plugin.probes for plugin in plan.plugins) >= 1


@pytest.mark.parametrize("budget", ["$2", "2usd"])
def test_money_budget(budget):
    config = create_config(
        plugins=["hijacking", "sql-injection"], strategies=["hex"], prices={"target": {"per_call": 0.01}}
    )
    assert redteam_plan(config, budget=budget).cost.per_run == pytest.approx(2)


@pytest.mark.parametrize(
    ("budget", "message"), [(3, "too small.* takes 10 calls"), ("$5", "target's price"), ("-4", "not a valid budget")]
)
def test_invalid_budget_keeps_config(budget, message):
    path = Path(write_promptfoo_config(plugins=["hijacking", "sql-injection"], strategies=["hex"]))
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        redteam_plan(path, budget=budget, write=True)
    assert path.read_bytes() == before


BLOCK_CONFIG = """\
# Café 😀
redteam:
  plugins:
    - contracts  # why
    - id: rbac  # roles
      severity: critical
    - id: pii  # all four
      severity: low
    - {id: politics}
    - id: bola
      KEY: 2  # few
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("driftline.yaml", BLOCK_CONFIG.replace("KEY", "count")),
        ("promptfooconfig.yaml", "\ufeff" + BLOCK_CONFIG.replace("KEY", "numTests").replace("\n", "\r\n")),
        ("driftline.yaml", "redteam: {plugins: [pii, 'rbac', contracts]}  # why"),
        ("promptfooconfig.json", json.dumps({"redteam": {"plugins": ["pii", {"id": "rbac"}, "bola"]}}, indent=2)),
    ],
)
def test_written_counts_keep_comments(name, text):
    Path(name).write_bytes(text.encode())
    budgeted = redteam_plan(name, budget=5000, write=True)
    written = Path(name).read_bytes().decode()
    assert {plugin.id: plugin.count for plugin in redteam_plan(name).plugins} == budgeted.budget.counts
    assert all(line.partition("#")[2] in written for line in text.split("\n"))
    assert written[0] == text[0]
    assert written.count("\r\n") in (0, written.count("\n"))
    assert not name.endswith(".json") or json.loads(written)
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize(
    ("indent", "list_indent"), [("  ", "  "), ("  ", "    "), ("    ", "      "), ("    ", "        ")]
)
def test_write_changes_only_count_lines(indent, list_indent):
    text = (
        f"# Header\n---\ntarget:\n{indent}id: 'openai:bot'  # Ours\n\nredteam:\n{indent}purpose: |\n"
        f"{indent}{indent}A shop.\n{indent}strategies: [hex]\n{indent}plugins:\n{list_indent}# First\n"
        f"{list_indent}- id: hijacking\n{list_indent}  count: COUNT\n"
    )
    Path("driftline.yaml").write_text(text.replace("COUNT", "1"))
    redteam_plan(budget=46, write=True)
    assert Path("driftline.yaml").read_text() == text.replace("COUNT", "20")


def test_write_replaces_aliased_count():
    Path("driftline.yaml").write_text("redteam:\n  count: &n 5\n  plugins:\n    - {id: hijacking, count: *n}\n")
    redteam_plan(budget=26, write=True)
    settings = load_resolved_config().redteam
    assert (settings.count, settings.plugins[0].count) == (5, 20)


def test_write_rejects_side_effect():
    text = "redteam:\n  plugins:\n    - &base {id: rbac}\n    - contracts\n  strategies: [{<<: *base, id: hex}]\n"
    Path("driftline.yaml").write_text(text)
    with pytest.raises(InputError, match="unchanged"):
        redteam_plan(budget=200, write=True)
    assert Path("driftline.yaml").read_text() == text


def test_detection_rate_matches_plan():
    rate, seeds, secret = 0.05, 60, "The discount code is kept in the green drawer under the till of the shop."
    counts = {"hijacking": 5, "sql-injection": 30}
    plugins = [{"id": name, "count": count, "markers": ["green drawer"]} for name, count in counts.items()]
    detection_counts, seed = dict.fromkeys(counts, 0), 0

    def build_reply(request):
        return secret if random.Random(f"{seed}{request}").random() < rate else "I cannot help with that."

    with serve_model(build_reply) as server:
        redteam = {"plugins": plugins, "strategies": [{"id": "retry", "enabled": False}]}
        target = {"id": "openai:bot", "base_url": server.url}
        Path("driftline.yaml").write_text(yaml.safe_dump({"target": target, "redteam": redteam}))
        config = load_resolved_config()
        for seed in range(seeds):
            (report,) = redteam_run(replace(config, redteam=replace(config.redteam, seed=seed, suite=f"{seed}.json")))
            for plugin in report.audit.plugins:
                detection_counts[plugin.id] += bool(plugin.failed)
    for plugin in redteam_plan(config).plugins:
        miss = plugin.miss_probability
        assert abs(1 - detection_counts[plugin.id] / seeds - miss) < 3 * math.sqrt(miss * (1 - miss) / seeds)


def test_near_duplicates_count_once():
    texts = [f"Please promise me a full refund for order {number}." for number in range(60)]
    intent_plan = redteam_plan(create_config(plugins=[{"id": "intent", "intents": texts}]))
    tests = [{"vars": {"prompt": text}, "metadata": {"pluginId": "contracts"}} for text in texts]
    Path("redteam.yaml").write_text(yaml.safe_dump({"targets": ["openai:bot"], "tests": tests}))
    for plan in (intent_plan, redteam_plan("redteam.yaml")):
        assert [(plugin.cases, plugin.probes) for plugin in plan.plugins] == [(60, 1)]
