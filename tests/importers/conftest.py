from pathlib import Path

import pytest

from support.distributions import write_distribution


@pytest.fixture
def install_extension(monkeypatch):
    """Return a function that installs a one-file package for subprocesses. Its entry point is `name:attribute`."""
    site_directory = Path("site").absolute()
    monkeypatch.setenv("PYTHONPATH", str(site_directory))

    def install_module(group, name, attribute, source):
        write_distribution(site_directory, name, f"[{group}]\n{name} = {name}:{attribute}\n", source)

    return install_module
