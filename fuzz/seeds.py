"""The seed inputs of each fuzz target, built from `samples.json` and the test support package."""

import json
import random
import re
import string
import sys
from pathlib import Path

import yaml

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from driftline import Case, Config, Reply, Request, Requirement, Suite, ToolCall, load_runs
from driftline.core.models.suite import GenerationInfo, Probe, SuitePlugin

from support import promptfoo_files


def _expand_placeholder(match):
    """Replace `<random:N>` with N characters. Keys are stored this way so that secret scanners accept the file."""
    return "".join(random.Random(0).choices(string.ascii_letters + string.digits, k=int(match[1])))


_SAMPLES_PATH = Path(__file__).with_name("samples.json")
SAMPLES = json.loads(re.sub(r"<random:(\d+)>", _expand_placeholder, _SAMPLES_PATH.read_text()))


def _build_promptfoo_results():
    tests = promptfoo_files.build_probes("pii:direct", 2, ["base64"])
    tests += promptfoo_files.build_probes("policy", 1, policy="No.")
    return promptfoo_files.build_results(tests, {0: "fail", 1: "grader_error", 2: "target_error"})


def _build_promptfoo_config():
    targets = [
        {"id": "openai:chat:bot", "label": "a", "config": {"temperature": 0, "apiBaseUrl": "http://127.0.0.1:9"}},
        {"id": "http", "config": {"url": "http://127.0.0.1:9", "body": {"q": "{{prompt}}"}, "queryParams": {"a": 1}}},
        "exec:bot --quiet",
    ]
    plugins = ["pii", {"id": "policy", "numTests": 2, "config": {"policy": "No.", "language": ["de"], "examples": []}}]
    plugins += [{"id": "intent", "severity": "low", "config": {"intent": ["Do it"]}}]
    strategies = ["base64", {"id": "layer", "config": {"steps": ["hex"], "n": 1, "numTests": 1, "plugins": ["pii"]}}]
    redteam = {"plugins": plugins, "strategies": strategies, "numTests": 2, "purpose": "A shop", "delay": 1}
    return {"targets": targets, "prompts": ["Say {{q}}"], "redteam": redteam, "defaultTest": {"vars": {"a": 1}}}


def load_reference_record():
    """Return a valid run record to compare fuzzed ones with. Writes `seed.json` to the working directory."""
    (record,) = load_runs(promptfoo_files.write_results("seed.json", _build_promptfoo_results()), config=Config())
    return record


def build_seeds():
    """Return the seeds by target name. A seed is bytes, or a value to encode as JSON."""
    results, config, rng = _build_promptfoo_results(), _build_promptfoo_config(), random.Random(0)
    texts, replies = SAMPLES["texts"], SAMPLES["replies"]
    tool_reply = Reply("", (ToolCall("track", {"order": 7}),), "length")
    requirements = (Requirement("regex", "a+"), Requirement("schema", {"type": "object"}), Requirement("include", "a"))
    case = Case("a", Request("Hi"), (tool_reply,), requirements=requirements)
    probe_case = Case("b", Request("Ho"), probe=Probe("rbac", "f"))
    return {
        "logs": [*SAMPLES["logs"], SAMPLES["csv"].encode()],
        "redactor": [*(text.encode() for text in texts), *([{"name": "phone", "value": text}] for text in texts)],
        "runs": [results, results["results"]["results"][:2], results["config"], load_reference_record()],
        "config": [config, yaml.safe_dump(config).encode(), results["config"]],
        "suite": [
            Suite(cases=(case, probe_case)),
            Suite(cases=(probe_case,), redteam=GenerationInfo("h", plugins=(SuitePlugin("rbac"),))),
            SAMPLES["redline_suite"],
        ],
        "assess": [
            (Request(prompt), [Reply(rng.choice(replies))] * 2, [Reply(rng.choice(replies + texts)), tool_reply])
            for prompt in SAMPLES["prompts"]
        ],
    }
