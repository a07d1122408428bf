"""A suite's cases as pytest tests.

pytest imports this module in every project that has driftline installed, so it only declares the options.
"""

import argparse

import pytest


class _StoreOnce(argparse.Action):
    """Stores a value, and rejects a second, different one. argparse would silently keep the last."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object, name: str | None = None
    ) -> None:
        if getattr(namespace, self.dest, None) not in (None, values):
            raise argparse.ArgumentError(self, "takes one value, and was given several. Run once for each value.")
        setattr(namespace, self.dest, values)


def pytest_addoption(parser: pytest.Parser) -> None:
    add_option = parser.getgroup("driftline", "driftline suites as tests").addoption
    add_option("--driftline", action="append", default=[], metavar="SUITE", help="Run this suite's cases. Repeatable.")
    add_option(
        "--driftline-target",
        action=_StoreOnce,
        metavar="TARGET",
        help="What to call, in place of the configured target.",
    )
    add_option(
        "--driftline-replies",
        action=_StoreOnce,
        metavar="LOG",
        help="Gate on the replies in this log, and call no target.",
    )
    add_option("--driftline-config", action=_StoreOnce, metavar="FILE", help="Settings. Default: driftline.yaml.")
    add_option("--driftline-profile", action=_StoreOnce, metavar="NAME", help="What blocks: default, strict or review.")
    parser.addini("driftline_suites", "Suites whose cases are collected as tests.", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.driftline or config.getini("driftline_suites"):
        # pytest reads every attribute of a plugin module, which would resolve a module-level lazy import.
        from driftline.frontends.pytest_plugin.hooks import SuiteHooks

        config.addinivalue_line("markers", "driftline: a case of a driftline suite, or its run-level gate")
        config.pluginmanager.register(SuiteHooks(config), "driftline-hooks")
        return
    for name in ("target", "replies", "config", "profile"):
        if config.getoption(f"driftline_{name}"):
            raise pytest.UsageError(f"--driftline-{name} needs a suite. Give --driftline SUITE.")
