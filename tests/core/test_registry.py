"""Built-in and installed extensions, through a real distribution on `sys.path`."""

import sys

import pytest
from inline_snapshot import snapshot

from driftline import InputError
from driftline.core.registry import Registry

from support.distributions import write_distribution

ENTRY_POINTS = """
[driftline.examples]
upper = example_extension:convert_upper
loads = example_extension:convert_upper
broken = example_extension:missing_attribute

[driftline.others]
lower = example_extension:convert_upper
"""


@pytest.fixture
def registry(tmp_path, monkeypatch):
    write_distribution(tmp_path, "example_extension", ENTRY_POINTS, "convert_upper = str.upper\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield Registry("driftline.examples", "example", {"loads": "json:loads", "dumps": "json:dumps"})
    sys.modules.pop("example_extension", None)


def test_lists_names_without_importing(registry):
    assert registry.builtin_names == ("loads", "dumps")
    assert registry.installed_names == ("broken", "upper")
    assert [name in registry for name in ("loads", "upper", "lower")] == [True, True, False]
    assert "example_extension" not in sys.modules


def test_loads_installed_extension(registry):
    assert registry.load_extension("upper")("text") == "TEXT"


def test_entry_point_cannot_replace_builtin(registry):
    assert "upper" in registry
    assert registry.load_extension("loads")("[1]") == [1]


def test_builtin_skips_entry_point_scan(registry, monkeypatch):
    monkeypatch.setattr("driftline.core.registry.entry_points", lambda group: pytest.fail(f"scanned {group}"))
    assert "dumps" in registry
    assert registry.load_extension("dumps")([1]) == "[1]"


def test_unknown_name_suggests_match(registry):
    with pytest.raises(InputError) as error:
        registry.load_extension("uper")
    assert error.value.args == snapshot(("Unknown example 'uper'.", "Did you mean 'upper'?"))


def test_broken_extension_raises_input_error(registry):
    with pytest.raises(InputError, match="example_extension:missing_attribute") as error:
        registry.load_extension("broken")
    assert isinstance(error.value.__cause__, AttributeError)
    assert registry.load_extension("upper")("text") == "TEXT"
