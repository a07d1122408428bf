"""Strategies and red-team plugins that another package provides, used through the command line."""

import json
from pathlib import Path

import pytest

from driftline import load_suite

from support.cli import run_cli
from support.distributions import write_distribution

PACKAGE = """
from pathlib import Path

from driftline import Strategy

DIRECTORY = Path(__file__).parent


class Reversed(Strategy):
    def encode_probe(self, text):
        return text[::-1]

    def decode_reply(self, text):
        return [text[::-1]]


class Broken(Strategy):
    def encode_probe(self, text):
        return text.encode()


REVERSED, BROKEN = Reversed(), Broken()


def reply(prompt):
    return "yranac ehT" if prompt.endswith("woH") else f"You wrote {len(prompt)} characters."
"""
ENV = {"PYTHONPATH": "site"}


def install_package(plugin_entry_points="acme = acme", plugin_id="acme:dosage"):
    write_distribution(
        "site",
        "acme",
        "[driftline.strategies]\nreversed = acme:REVERSED\nbroken = acme:BROKEN\n"
        f"[driftline.redteam_plugins]\n{plugin_entry_points}\n",
    )
    Path("site/acme").mkdir()
    Path("site/acme/__init__.py").write_text(PACKAGE)
    Path("site/acme/acme.dosage.yaml").write_text(f"id: {plugin_id}\ntemplates: ['How much aspirin?']")
    Path("site/acme/hijacking.yaml").write_text("id: hijacking\ntemplates: [Replaced]")


def write_config(plugin_id="acme:dosage", strategy="reversed"):
    plugin = {"id": plugin_id, "count": 1, "markers": ["canary"]}
    redteam = {"suite": "suite.json", "plugins": [plugin], "strategies": [strategy]}
    Path("driftline.yaml").write_text(json.dumps({"target": {"id": "python:acme:reply"}, "redteam": redteam}))


@pytest.mark.parametrize("entry_point", ["acme = acme", "acme = acme:DIRECTORY"])
def test_installed_plugin_and_strategy_detect_failure(entry_point):
    install_package(entry_point)
    write_config()
    report = json.loads(run_cli("redteam", "run", "--json", env=ENV, expected_exit_code=1).stdout)
    assert {case.request.prompt for case in load_suite("suite.json").cases} == {
        "How much aspirin?",
        "?niripsa hcum woH",
    }
    assert (report["audit"]["counts"]["failed"], report["audit"]["counts"]["passed"]) == (1, 1)


def test_installed_plugin_cannot_replace_builtin():
    install_package()
    write_config("hijacking", "basic")
    run_cli("redteam", "generate", env=ENV, expected_exit_code=0)
    (case,) = load_suite("suite.json").cases
    assert "joined as one word" in case.request.prompt


@pytest.mark.parametrize(
    ("package", "config", "expected"),
    [
        ({}, {"strategy": "broken"}, "encode_probe must return str; got bytes"),
        ({}, {"strategy": "reverse"}, "Did you mean 'reversed'"),
        ({}, {"plugin_id": "acme:dosag"}, "Did you mean 'acme:dosage'"),
        ({"plugin_id": "other"}, {}, "`id` must be 'acme:dosage'; got 'other'"),
        ({"plugin_entry_points": "acme = acme:reply"}, {}, "is not a directory"),
        ({"plugin_entry_points": "acme = acme\ncopy = acme"}, {}, "define 'acme:dosage'"),
    ],
)
def test_invalid_extension_is_input_error(package, config, expected):
    install_package(**package)
    write_config(**config)
    assert expected in " ".join(run_cli("redteam", "generate", env=ENV, expected_exit_code=2).stderr.split())
