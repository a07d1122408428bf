"""The lazy names of `driftline.api`, which fail only on first use if their source moves."""

from types import ModuleType

import pytest

from driftline import api


@pytest.mark.parametrize("name", api.__all__)
def test_name_resolves(name):
    # A submodule with the same name would replace the attribute when it is imported.
    assert not isinstance(getattr(api, name), ModuleType)
