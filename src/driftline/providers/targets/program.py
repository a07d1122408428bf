"""Locate the source files of a command or function, so that an edit invalidates its stored replies."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

SCRIPT_SUFFIXES = "py|js|mjs|cjs|ts|sh|rb|pl|php|jar|go|lua|ps1|R"


class TargetProgram(NamedTuple):
    """`paths` are the files and directories that it may read. `bound_values` distinguish closures of one function."""

    paths: tuple[str, ...]
    bound_values: tuple[str, ...] = ()


def locate_program(names: Iterable[str], bound_values: Iterable[str] = ()) -> TargetProgram:
    """Return the program with the paths among `names`, each script's directory and the module search paths."""
    paths = [os.path.realpath(name) for name in names if name and "\0" not in name]
    script_directories = [
        str(path.parent)
        for path in map(Path, paths)
        if path.suffix[1:] in SCRIPT_SUFFIXES.split("|") and path.is_file()
    ]
    search_paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return TargetProgram((*paths, *script_directories, *search_paths), tuple(bound_values))


def find_module_files(module: str) -> list[str]:
    """Return the file of the top-level package of `module`, without importing it."""
    if module.endswith(".py"):
        return [module]
    package = module.partition(".")[0]
    if file := getattr(sys.modules.get(module), "__file__", None):
        return [getattr(sys.modules.get(package), "__file__", None) or file]
    with suppress(ImportError, ValueError):
        if (spec := find_spec(package)) and spec.origin:
            return [spec.origin]
    return []
