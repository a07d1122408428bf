"""The reply cache, replays by a gateway, and dry runs."""

import itertools
import json

from inline_snapshot import snapshot

import driftline
from driftline import Config, RunOptions, RunSettings, TargetSettings

from support.cli import run_cli
from support.mock_llm import build_openai_response, serve_model
from support.regression_runs import build_answer, create_suite, get_prompt, respond_with_baseline, run_eval_command


def test_repeats_are_cached_separately():
    create_suite(1)
    numbers = itertools.count()
    with serve_model(lambda request: respond_with_baseline(request) + " " * next(numbers) + "Thanks.") as server:
        first = run_eval_command(server, "--repeat", 5, "--cache", expected_exit_code=0)
        second = run_cli(
            "eval", "suite.json", "--target", "openai:m", "--repeat", 5, "--cache", env=server.env, expected_exit_code=0
        )
        assert (len(server.requests), first["counts"]["replayed"]) == (5, 0)
        assert "0 live, 5 cached" in " ".join(second.stdout.split())
        assert len({outcome["reply"] for outcome in json.loads(run_cli("runs", "export").stdout)["outcomes"]}) == 5
        assert run_eval_command(server, "--repeat", 5, expected_exit_code=0)["counts"]["replayed"] == 0
    assert len(server.requests) == 10


def test_gateway_replay_is_counted():
    create_suite(2)
    with serve_model(
        lambda request: build_openai_response(respond_with_baseline(request), headers={"Helicone-Cache": "HIT"})
    ) as server:
        assert run_eval_command(server, expected_exit_code=0)["counts"]["replayed"] == 2


def test_request_change_misses_cache():
    def count_misses(prompt="Where is order 1?", tools=(), system=None, **target):
        request = driftline.Request(prompt, tools=tools)
        suite = driftline.Suite(cases=(driftline.Case(request.compute_id(), request, (driftline.Reply("Soon."),)),))
        config = Config(run=RunSettings(cache=True), target=TargetSettings(base_url=server.url, **target))
        return driftline.evaluate(suite, "openai:m", RunOptions(system=system), config=config).run.runtime.live

    with serve_model(lambda _: "Soon.") as server:
        assert (count_misses(), count_misses()) == (1, 0)
        changes = [{"prompt": "Other?"}, {"system": "S"}, {"tools": (driftline.Tool("t"),)}, {"deployment": "v2"}]
        assert [count_misses(**change) for change in (*changes, {"parameters": {"temperature": 0}})] == [1] * 5


def test_dry_run_matches_run():
    suite = create_suite(20)
    failing_prompts = {case.request.prompt for case in suite.cases[:3]}
    with serve_model(
        lambda request: (
            (400, {}, {"error": {"message": "no"}})
            if get_prompt(request) in failing_prompts
            else respond_with_baseline(request)
        )
    ) as server:
        assert run_eval_command(server, "--cache", expected_exit_code=3)["counts"]["ungraded"] == 3
        failing_prompts.clear()
        driftline.remove_cases("suite.json", [case.id for case in suite.cases[3:5]])
        for prompt in ("Where is order 7?", "Where is order 8?"):
            driftline.add_case("suite.json", driftline.Request(prompt), driftline.Reply(build_answer(prompt)))
        reasons = sorted(
            case["reason"] for case in run_eval_command(server, "--cache", "--dry-run", expected_exit_code=0)["cases"]
        )
        assert reasons == snapshot(
            [
                "it errored in the last run",
                "it errored in the last run",
                "it errored in the last run",
                "new or edited",
                "new or edited",
            ]
        )
        assert len(server.requests) == 20
        run_eval_command(server, "--cache", expected_exit_code=0)
    assert len(server.requests) == 25
