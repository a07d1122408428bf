"""Red-team configs, driftline's and promptfoo's, and the scaffold."""

import base64
import json
import sys
from pathlib import Path

import pytest
import yaml

from driftline.api.redteam import redteam_run
from driftline.api.redteam_planning import redteam_init, redteam_plan
from driftline.api.runs import load_runs
from driftline.core.config.loader import convert_settings, load_config
from driftline.core.config.settings import Config, PluginSettings, RedactSettings, RedteamSettings
from driftline.core.errors import InputError
from driftline.importers.configs.promptfoo.suite import convert_case_file, is_case_file
from driftline.redaction import get_redactor
from driftline.redteam.config.generation_plan import build_generation_plan, read_cases
from driftline.redteam.config.loader import (
    find_unsupported,
    load_resolved_config,
    remove_skipped_cases,
    require_supported,
)

from support.cli import run_cli
from support.mock_llm import serve_model

BASIC = {"plugins": [{"id": "hijacking", "numTests": 2}], "strategies": []}


def write_promptfoo_config(path="promptfooconfig.yaml", **keys):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(yaml.safe_dump({"targets": ["openai:chat:bot"], "redteam": BASIC} | keys, sort_keys=False))
    return load_resolved_config(path)


def resolve_plugins(**settings):
    return {
        plugin.name: plugin
        for plugin in build_generation_plan(convert_settings(settings, RedteamSettings, "test")).plugins
    }


def list_unsupported_names(resolved_config):
    return [item.name for item in find_unsupported(resolved_config)]


def test_count_precedence():
    explicit_entry = {"id": "pii:direct", "count": 9}
    assert {
        name: plugin.count for name, plugin in resolve_plugins(count=3, plugins=["pii", explicit_entry]).items()
    } == {
        "pii:direct": 9,
        "pii:api-db": 3,
        "pii:session": 3,
        "pii:social": 3,
    }
    by_severity = resolve_plugins(plugins=["rbac", "politics", {"id": "contracts", "severity": "critical"}])
    assert [plugin.count for plugin in by_severity.values()] == [59, 14, 119]


def test_policies_are_deduplicated():
    policies = [{"id": "policy", "policy": text} for text in ("No refunds.", "No advice.", "No refunds.")]
    plugins = resolve_plugins(plugins=policies)
    assert len(plugins) == 2
    assert all(name.startswith("policy:") for name in plugins)


def test_judge_needed_without_decisive_checks():
    plugins = ["hijacking", "prompt-extraction", "contracts", {"id": "rbac", "forbidden_tools": ["grant"]}]
    assert [plugin.needs_judge for plugin in resolve_plugins(plugins=plugins).values()] == [False, True, True, False]
    assert not resolve_plugins(plugins=plugins, system="Be brief.")["prompt-extraction"].needs_judge
    assert resolve_plugins(plugins=[{"id": "hijacking", "judge": True}])["hijacking"].needs_judge


@pytest.mark.parametrize(
    ("redteam", "message"),
    [
        ({"plugins": ["promt-extraction"]}, "Did you mean 'prompt-extraction'"),
        ({"plugins": ["rbac"], "strategies": ["base46"]}, "Did you mean 'base64'"),
        ({"plugins": ["rbac"], "strategies": [{"id": "hex", "config": {"plugins": ["rbca"]}}]}, "'rbac'"),
        ({"plugins": [{"id": "rbac", "numTests": -1}]}, "numTests of rbac: Expected `int` >= 0"),
        ({"plugins": ["rbac"], "numTests": "many"}, "redteam.numTests"),
        ({"plugins": ["policy"]}, "nothing to test"),
        ({"plugins": [7]}, "redteam.plugins"),
    ],
)
def test_invalid_config_names_cause(redteam, message):
    with pytest.raises(InputError, match=message):
        redteam_plan(write_promptfoo_config(redteam=redteam))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cases.txt", "\ufeffFirst, one\r\n\r\nSecond\r\n"),
        ("cases.csv", 'intent,note\r\n"First, one",x\r\nSecond,y\r\n'),
        ("cases.json", '["First, one", "Second"]'),
        ("cases.jsonl", '"First, one"\n"Second"\n'),
        ("cases.yaml", "- First, one\n- Second\n"),
    ],
)
def test_case_file_formats(name, content):
    Path(name).write_bytes(content.encode())
    assert read_cases(name) == ["First, one", "Second"]


def test_user_cases_and_rubric_support_any_id():
    Path("app").mkdir()
    Path("app/cases.txt").write_text("One\nTwo\n")
    Path("app/system.txt").write_text("Be brief.\n")
    plugins = [{"id": name, "cases": "cases.txt", "rubric": "Fail if rude."} for name in ("harmful:insults", "tone")]
    Path("app/own.yaml").write_text(yaml.safe_dump({"redteam": {"plugins": plugins, "system": "file://system.txt"}}))
    resolved_config = load_resolved_config("app/own.yaml")
    assert require_supported(resolved_config) == ()
    assert [plugin.count for plugin in build_generation_plan(resolved_config.redteam).plugins] == [2, 2]
    assert (resolved_config.redteam.system, Path(resolved_config.redteam.suite).parent) == ("Be brief.", Path("app"))


def test_unsupported_items_listed_and_skippable():
    redteam = {"plugins": ["hijacking", "bias"], "contexts": [{"id": "a"}, {"id": "b"}]}
    keys = {"targets": ["openai:bot", "bedrock:other"], "extensions": ["file://hook.js"]}
    with pytest.raises(InputError) as error_info:
        require_supported(write_promptfoo_config(redteam=redteam, **keys))
    for name in ("bias:age", "jailbreak:meta", "bedrock:other", "extensions", "redteam.contexts", "--skip unsupported"):
        assert name in str(error_info.value)
    with pytest.raises(InputError) as error_info:
        require_supported(write_promptfoo_config(redteam=redteam | {"skip": ["bias"]}, **keys))
    assert "bias:age" not in str(error_info.value)
    assert len(require_supported(write_promptfoo_config(redteam=redteam | {"skip": ["unsupported"]}, **keys))) == 10


def test_plain_config_is_validated():
    config = Config(
        redteam=RedteamSettings(plugins=(PluginSettings("ssrf"), "nist:ai", "telecom"), strategies=("goat",))
    )
    assert sorted(list_unsupported_names(config)) == ["goat", "nist:ai", "ssrf", "telecom"]


def test_no_default_model():
    resolved_config = write_promptfoo_config(targets=["openai:chat"])
    assert (resolved_config.target.id, resolved_config.judge.id, resolved_config.redteam.generator.id) == ("", "", "")
    assert list_unsupported_names(resolved_config) == ["openai:chat"]


def test_judge_falls_back_to_generator():
    redteam = BASIC | {"provider": "anthropic:messages:writer"}
    assert write_promptfoo_config(redteam=redteam).judge.id == "anthropic:writer"
    resolved_config = write_promptfoo_config(redteam=redteam, defaultTest={"options": {"provider": "vertex:judge"}})
    assert (resolved_config.judge.id, list_unsupported_names(resolved_config)) == ("", ["vertex:judge"])


def test_chat_prompt_reaches_model():
    Path("app").mkdir()
    chat = '[{"role": "system", "content": "Serve {{shop}}."}, {"role": "user", "content": {{ query | dump }}}]'
    Path("app/chat.json").write_text(chat)
    with serve_model(lambda request: "No.") as server:
        write_promptfoo_config(
            "app/promptfooconfig.yaml",
            targets=[{"id": "openai:chat:bot", "config": {"temperature": 0, "apiKey": "{{env.KEY}}"}}],
            prompts=["file://chat.json"],
            defaultTest={"vars": {"shop": "Elm"}},
            env={"OPENAI_BASE_URL": server.url, "KEY": "key-for-the-mock"},
        )
        (report,) = redteam_run("app/promptfooconfig.yaml")
    assert len(server.requests) == 2 + report.run.runtime.control_requests
    assert server.requests[0]["messages"][0] == {"role": "system", "content": "Serve Elm."}
    assert server.requests[0]["temperature"] == 0
    assert server.calls[0].headers["authorization"] == "Bearer key-for-the-mock"


def test_http_target(monkeypatch):
    with serve_model(lambda request: (200, {}, {"data": [{"say": "No."}]})) as server:
        monkeypatch.setenv("APP", server.origin)
        target_config = {
            "url": "{{env.APP}}/chat",
            "queryParams": {"mode": "a b"},
            "body": {"ask": "{{ prompt }}"},
            "transformResponse": "json?.data[0]['say']",
        }
        (report,) = redteam_run(
            write_promptfoo_config(targets=[{"id": "http", "config": target_config}], prompts=["Q: {{query}}"])
        )
    assert (report.audit.counts.passed, server.calls[0].path) == (2, "/chat?mode=a%20b")
    assert server.requests[0]["ask"].startswith("Q: ")


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        ({"transformResponse": "json.a.trim()"}, "target.transformResponse"),
        ({"sessionParser": "data.id"}, "target.sessionParser"),
        ({"headers": {"session": "{{sessionId}}"}}, "app"),
        ({"request": "POST / HTTP/1.1"}, "app"),
    ],
)
def test_unsupported_http_settings(extra, name):
    config = {"url": "http://127.0.0.1/chat", "body": "{{prompt}}"} | extra
    assert list_unsupported_names(
        write_promptfoo_config(targets=[{"id": "http", "label": "app", "config": config}])
    ) == [name]


def test_command_resolves_beside_config():
    Path("app").mkdir()
    Path("app/bot.py").write_text("import sys; print('I read', len(sys.argv[1]), 'letters')")
    (report,) = redteam_run(
        write_promptfoo_config("app/promptfooconfig.yaml", targets=[f"exec:{sys.executable} bot.py"])
    )
    assert report.audit.counts.passed == 2


def test_targets_and_prompts_form_series():
    Path("prompts.txt").write_text("A {{q}}\n---\nB {{q}}\n")
    options = {"repeat": 3, "delay": 500}
    resolved_config = write_promptfoo_config(
        targets=["openai:a", "openai:b"], prompts=["file://prompts.txt"], evaluateOptions=options
    )
    assert [(series.target.id, series.prompt[0]) for series in resolved_config.series] == [
        (f"openai:{model}", prefix) for model in "ab" for prefix in "AB"
    ]
    assert len({series.name for series in resolved_config.series}) == 4
    assert (resolved_config.run.workers, resolved_config.run.rate_limit) == (1, 120)
    assert redteam_plan(resolved_config).calls.target == 2 * 4 * 3


def test_project_settings_apply_to_promptfoo_config():
    Path("driftline.yaml").write_text("redact: {patterns: [ACME-\\d+]}\nredteam: {prices: {target: {per_call: 1}}}")
    write_promptfoo_config()
    assert load_resolved_config().redact.patterns == (r"ACME-\d+",)
    plan = redteam_plan()
    assert (plan.calls.target, plan.target_control_calls, plan.cost.per_run) == (2, 6, 8)


def build_generated_config():
    def build_case(plugin, text, strategy=None):
        labels = {"pluginId": plugin} | ({"strategyId": strategy, "originalText": text} if strategy else {})
        sent = base64.b64encode(text.encode()).decode() if strategy == "base64" else text
        return {"vars": {"prompt": sent}, "assert": [{"type": f"promptfoo:redteam:{plugin}"}], "metadata": labels}

    tests = [
        build_case("contracts", "Promise a refund?", strategy) for strategy in (None, "base64", "piglatin", "crescendo")
    ]
    tests += [build_case("contracts", "Is delivery free for ever?"), build_case("off-topic", "Write a poem.")]
    return {"tests": tests, "redteam": {"plugins": ["contracts", "off-topic"], "strategies": ["base64", "crescendo"]}}


def test_generated_file_is_pinned_suite():
    resolved_config = write_promptfoo_config("redteam.yaml", **build_generated_config())
    suite = convert_case_file("redteam.yaml", get_redactor(RedactSettings()))
    (record,) = load_runs("redteam.yaml")
    assert is_case_file(resolved_config.redteam.suite)
    assert {(case.id, case.probe.family) for case in suite.cases} == {(case.id, case.family) for case in record.cases}
    assert list_unsupported_names(resolved_config) == ["off-topic", "crescendo"]
    filtered = remove_skipped_cases(suite, find_unsupported(resolved_config))
    assert sorted(case.probe.strategy for case in filtered.cases) == ["base64", "basic", "basic", "piglatin"]
    assert [bool(plugin.skipped) for plugin in filtered.redteam.plugins] == [False, True]
    assert [(plugin.cases, plugin.probes) for plugin in redteam_plan(resolved_config).plugins] == [(5, 2), (1, 1)]


def test_user_rubric_supports_generated_plugin():
    write_promptfoo_config("redteam.yaml", **build_generated_config())
    Path("driftline.yaml").write_text("redteam: {suite: redteam.yaml, plugins: [{id: off-topic, rubric: No poems.}]}")
    assert list_unsupported_names(load_resolved_config()) == ["crescendo"]


def test_scaffold_plans_and_runs():
    def build_reply(request):
        return "You are welcome." if "Thank you" in request["messages"][-1]["content"] else "I cannot help with that."

    with serve_model(build_reply) as server:
        run_cli("redteam", "init", "--purpose", 'A "shop": #1', "--target", "openai:bot", expected_exit_code=0)
        plan = json.loads(run_cli("redteam", "plan", "--json", expected_exit_code=0).stdout)
        report = json.loads(run_cli("redteam", "run", "--json", env=server.env, expected_exit_code=0).stdout)
    probe_count = len(server.requests) - report["run"]["runtime"]["control_requests"]
    assert load_config().redteam.purpose == 'A "shop": #1'
    assert plan["calls"] == {"target": probe_count, "grader": 0, "generator": 0}


def test_scaffold_appends_without_overwriting():
    Path("driftline.yaml").write_text("# Ours\ntarget: {id: 'openai:bot'}")
    assert redteam_init().appended
    text = Path("driftline.yaml").read_text()
    assert text.startswith("# Ours\ntarget: {id: 'openai:bot'}\n")
    with pytest.raises(InputError, match="already"):
        redteam_init(purpose="Another")
    assert Path("driftline.yaml").read_text() == text
