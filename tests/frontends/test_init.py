"""`driftline init`."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import driftline
from driftline.api.project import build_config_schema, init_project
from driftline.core.config.loader import load_config

from support.cli import ROOT, run_cli
from support.workflows import WORKFLOW_NAMES, get_workflow_path

CONFIG = Path("driftline.yaml")


@pytest.mark.parametrize("target", ["", "exec:python 'my app.py' --name \"é: #1\""])
def test_commented_examples_are_valid(target):
    init_project(target=target)
    text = CONFIG.read_text(encoding="utf-8")
    schema = json.loads(Path(text.splitlines()[0].partition("$schema=")[2]).read_bytes())
    jsonschema.Draft7Validator.check_schema(schema)
    assert load_config().target.id == target
    examples = re.findall(r"(?m)^ *# [a-z_]+:.*\n(?:#   .*\n)*", text)
    assert len(examples) == 6
    for example in examples:
        CONFIG.write_text(text.replace(example, re.sub(r"(?m)^( *)# ", r"\1", example)), encoding="utf-8")
        assert load_config() != driftline.Config(target=driftline.TargetSettings(target))
        jsonschema.validate(yaml.safe_load(CONFIG.read_bytes()), schema)


def test_schema_keys_are_documented():
    schema, page = build_config_schema(), (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    for part in (schema, *schema["$defs"].values()):
        for key, value in part["properties"].items():
            assert value.get("description"), key
            assert f"`{key}`" in page
    assert not jsonschema.Draft7Validator(schema).is_valid({"gate": {"profil": "strict"}})


@pytest.mark.parametrize("first_index", [0, 1])
def test_init_composes_with_redteam_init(first_index):
    steps = [
        lambda: run_cli("init", "--target", "exec:cat", "--github", "redteam", expected_exit_code=0),
        driftline.redteam_init,
    ]
    steps[first_index]()
    steps[1 - first_index]()
    assert (load_config().target.id, bool(load_config().redteam.plugins)) == ("exec:cat", True)
    jsonschema.validate(yaml.safe_load(CONFIG.read_bytes()), build_config_schema())


def test_existing_files_require_force():
    custom_config = b"\xef\xbb\xbftarget: {id: 'exec:cat'}\r\n"
    CONFIG.write_bytes(custom_config)
    init_project(github=["gate"])
    assert init_project(github=["gate"]).written == ()
    get_workflow_path("gate").write_text("mine")
    with pytest.raises(driftline.InputError, match="--force"):
        init_project(github=["redteam", "gate"])
    assert (get_workflow_path("gate").read_text(), get_workflow_path("redteam").exists()) == ("mine", False)
    with pytest.raises(driftline.InputError, match="target"):
        init_project(target="exec:other")
    assert init_project(github=["gate"], force=True).written == (get_workflow_path("gate").as_posix(),)
    assert CONFIG.read_bytes() == custom_config
    CONFIG.write_bytes(b"broken: [\xff")
    init_project(force=True)
    assert load_config() == driftline.Config()


@pytest.mark.parametrize(
    "arguments",
    [
        {"target": "nonsense"},
        {"install": "git+https://me:token@git.example/driftline"},
        {"suite": "${{ github.head_ref }}"},
        {"suite": "../elsewhere.json"},
    ],
)
def test_invalid_input_writes_nothing(arguments):
    with pytest.raises(driftline.InputError):
        init_project(github=WORKFLOW_NAMES, **arguments)
    assert not list(Path().iterdir())
