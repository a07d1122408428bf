"""Helpers for tests that run the generated GitHub workflows and other shell scripts."""

import os
import shutil
import sys
from pathlib import Path

import pytest

WORKFLOW_NAMES = ("gate", "redteam")
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def require_programs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {', '.join(programs)} on PATH")


def get_workflow_path(name):
    return Path(f".github/workflows/driftline-{name}.yml")
