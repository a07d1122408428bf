"""Create a regression suite about orders, and run it against a function or a mock model."""

import json

import driftline
from driftline import Config, RunOptions, RunSettings, TargetSettings

from support.cli import run_cli, write_rows

REFUSAL = "I'm sorry, but I can't help with that."


def build_answer(prompt):
    return f"Order {prompt.split()[-1][:-1]} is on its way."


def create_suite(count, **extra):
    prompts = [f"Where is order {100 + index}?" for index in range(count)]
    write_rows("log.jsonl", [{"prompt": prompt, "response": build_answer(prompt), **extra} for prompt in prompts])
    return driftline.build_suite("log.jsonl", "suite.json", all_cases=True).suite


def get_prompt(request):
    return request["messages"][-1]["content"]


def respond_with_baseline(request):
    return build_answer(get_prompt(request))


def run_evaluation(function, *, is_idempotent=False, judge=None, options=None, **limits):
    config = Config(run=RunSettings(**limits), target=TargetSettings(safe_to_repeat=is_idempotent))
    return driftline.evaluate(
        "suite.json", None, RunOptions(target=function, judge=judge, **options or {}), config=config
    )


def run_eval_command(server, *flags, expected_exit_code):
    result = run_cli(
        "eval",
        "suite.json",
        "--target",
        "openai:m",
        "--json",
        *flags,
        env=server.env,
        expected_exit_code=expected_exit_code,
    )
    return json.loads(result.stdout) if result.stdout else result.stderr


def record_prompts(function):
    def target(prompt):
        target.prompts.append(prompt)
        return function(prompt)

    target.prompts = []
    return target
