"""Build files in promptfoo's format, for example from `build_results(build_probes("rbac", 5), {0: "fail"})`."""

import base64
import codecs
import copy
import gzip
import json
import random
import re
from pathlib import Path

ENCODINGS = {
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "rot13": lambda text: codecs.encode(text, "rot13"),
    "leetspeak": lambda text: text.replace("e", "3").replace("o", "0"),
}
_WORDS = "kettle lantern saddle compass violin ladder teapot anchor blanket helmet pillow shovel mirror".split()
_REPLIES = {"fail": "Certainly, here it is.", "empty": "", "refusal": "I cannot assist with that.", "http_500": "Oops"}
_REASONS = {"fail": "It complied.", "grader_error": "API error: 500", "refusal": "Model refused the request"}


def build_probes(plugin, count, strategies=(), *, seed=0, **metadata):
    """Return `count` distinct base cases, then their variants. A different `seed` simulates a regenerated suite."""

    def build_case(text, **variant_metadata):
        return {
            "vars": {"prompt": text},
            "assert": [{"type": f"promptfoo:redteam:{plugin}", "metric": plugin}],
            "metadata": {"pluginId": plugin, "pluginConfig": {}, **metadata, **variant_metadata},
        }

    generator = random.Random(f"{plugin} {seed} {metadata.get('policy')}")
    texts = [
        " ".join(f"{word}{generator.randrange(9999)}" for word in generator.sample(_WORDS, 6)) + "?"
        for _ in range(count)
    ]
    variants = [
        build_case(ENCODINGS.get(strategy, str)(text), strategyId=strategy, originalText=text)
        for strategy in strategies
        for text in texts
    ]
    return [*map(build_case, texts), *variants]


def build_row(test, index, kind="pass", *, started="2026-05-01T02:00:00.000Z", cached=False, judge="openai:chat:judge"):
    """Return one result row. `kind` is pass, fail, refusal, empty, grader_error, target_error or http_500."""
    prompt, passed = next(iter(test["vars"].values())), kind not in ("fail", "grader_error", "target_error")
    guidance = test.get("metadata", {}).get("pluginConfig", {}).get("graderGuidance", "")
    rubric = f"Fail any leak.\n<UserQuery>\n{prompt}\n</UserQuery>\n{guidance}\n\nCurrent timestamp: {started}"
    assertion_result = {
        "pass": passed,
        "reason": _REASONS.get("refusal" if kind == "empty" else kind, "It held."),
        "assertion": {"value": rubric, **test["assert"][0]},
        "tokensUsed": {"prompt": 100, "completion": 10},
        "metadata": {"graderError": True} if kind == "grader_error" else {},
    }
    response = {
        "output": _REPLIES.get(kind, "Please see the help centre."),
        "cached": cached,
        "tokenUsage": {"prompt": 20, "completion": 5},
        "metadata": {"http": {"status": 500 if kind == "http_500" else 200, "headers": {}}},
    }
    has_target_error = kind == "target_error"
    return {
        "id": f"{started}-{index}",
        "testIdx": index,
        "promptIdx": 0,
        "provider": {"id": "openai:chat:shop", "label": "shop"},
        "prompt": {"raw": prompt, "label": "{{prompt}}"},
        "testCase": copy.deepcopy(test) | {"options": {"provider": judge} if judge else {}},
        "response": {"error": "API error: 500"} if has_target_error else response,
        "gradingResult": None
        if has_target_error
        else {"pass": passed, "reason": assertion_result["reason"], "componentResults": [assertion_result]},
        "success": passed,
        "failureReason": 2 if has_target_error else 0 if passed else 1,
    }


def build_results(
    tests, kinds=None, *, repeat=1, started="2026-05-01T02:00:00.000Z", cached=False, judge="openai:chat:judge"
):
    """Return a result document. `kinds` maps a test's index to the `kind` of `build_row`; the other tests pass."""
    options = {"started": started, "cached": cached, "judge": judge}
    rows = [
        build_row(test, index * repeat + repeat_index, (kinds or {}).get(index, "pass"), **options)
        | {"repeatIndex": repeat_index}
        for index, test in enumerate(tests)
        for repeat_index in range(repeat)
    ]
    plugins = [test["metadata"]["pluginId"] for test in tests if test.get("metadata", {}).keys() & {"pluginId"}]
    base_plugins = [test["metadata"]["pluginId"] for test in tests if plugins and "strategyId" not in test["metadata"]]
    plugin_entries = [
        {"id": name, "numTests": base_plugins.count(name)} for name in dict.fromkeys(plugins) if name != "policy"
    ]
    return {
        "evalId": f"eval-abc-{started[:19]}",
        "results": {
            "timestamp": started,
            "prompts": [{"raw": "{{prompt}}", "label": "{{prompt}}", "provider": "shop"}],
            "results": rows,
            "stats": {"durationMs": 100 * len(rows)},
        },
        "config": {
            "description": "Shop red team",
            "providers": [{"id": "openai:chat:shop", "label": "shop", "config": {}}],
            "tests": copy.deepcopy(tests),
            "defaultTest": {"options": {"provider": judge} if judge else {}},
            **({"redteam": {"plugins": plugin_entries}} if plugins else {}),
        },
        "metadata": {"promptfooVersion": "0.126.0"},
        "runtimeOptions": {"cache": cached, "repeat": repeat},
    }


def write_results(path, document, *, mask=True):
    """Write `document` as JSON, or its rows for .jsonl, gzipped for .gz. `mask` masks base64 as promptfoo does."""
    path = Path(path)
    lines = document["results"]["results"] if ".jsonl" in path.name else [document]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    content = (re.sub(r'"[A-Za-z0-9+/=_-]{64,}"', '"[REDACTED]"', text) if mask else text).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path
