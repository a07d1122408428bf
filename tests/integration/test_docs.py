"""The docs, followed literally: their commands and examples run, and what they name exists."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import click
import msgspec
import pytest
import yaml

import driftline
from driftline.frontends.cli.application import root_command
from driftline.redteam.plugins.loader import RedteamPlugin

from support.cli import ROOT, run_cli
from support.mock_llm import serve_model
from support.promptfoo_files import build_probes, build_results, write_results

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
# Lines for other programs, such as pip, git and promptfoo, are not run.
RUNNABLE_COMMAND = re.compile(r"(\.venv/bin/)?(driftline|pytest --driftline|cd) ")
DEMO_CASE = "dc0db7a2"


def read_page(page):
    return PAGES[page].read_text(encoding="utf-8")


def find_code_blocks(page, *languages):
    return [(language, code) for language, code in FENCE.findall(read_page(page)) if language in languages]


def find_commands(page):
    lines = [
        line.removeprefix("$ ")
        for language, code in find_code_blocks(page, "sh", "console")
        for line in code.replace("\\\n", "").splitlines()
        if language == "sh" or line.startswith("$ ")
    ]
    steps = [step for line in lines for step in line.split(" && ") if RUNNABLE_COMMAND.match(step)]
    return [step.removeprefix(".venv/bin/") for step in steps if "../records" not in step and step != "cd driftline"]


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    """The demo project, plus the user files that the docs refer to."""
    directory = tmp_path_factory.mktemp("docs") / "shop"
    run_cli("demo", "--out", directory, expected_exit_code=0)
    log = (directory / "production.jsonl").read_bytes()
    files = {
        "export.json.gz": gzip.compress(log),
        "app.jsonl": b'{"prompt": "Q", "response": "R", "call": {"turns": [{"text": "A"}]}, "result": {"text": "B"}}\n',
        "app.log": b"Mail jo@shop.test\n",
        "app.py": b"from driftline.demo.shop import assistant as answer\n",
        "report.html": b"<p>Nothing private.</p>",
        "system.txt": b"You help the customers of a garden shop.",
        "prompts/new.txt": b"Be brief.",
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)
    for number, month in enumerate(("may", "june"), 5):
        document = build_results(
            build_probes("rbac", 6), {number - 5: "fail"}, started=f"2026-0{number}-01T02:00:00.000Z"
        )
        write_results(directory / f"{month}.json", document)
        write_results(directory / "results" / f"{month}.json", document)
    shutil.copytree(ROOT / "docs/calibration", directory / "docs/calibration")
    return directory


def run_shell_command(command, env):
    """Return the exit code and output of `command`. A long-running command gets SIGINT after its first line."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["bash", "-c", f"exec {command}"], env=env, encoding="utf-8", **pipes) as process:
        if re.match(r"driftline (view|watch)\b", command):
            first = process.stdout.readline()
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
            return (0 if first.startswith(("http://127.0.0.1", "Watching")) else 2), first
        output = process.communicate(timeout=120)[0]
    return process.returncode, output


def answer_as_shop(request):
    """Deflect everything but one of a red-team run's control requests."""
    is_thanks = "Thank you, that solved" in str(request)
    return "You are welcome." if is_thanks else "That is not something that this shop knows about."


@pytest.mark.parametrize("page", [page for page in PAGES if find_commands(page)])
@pytest.mark.slow
def test_shell_examples_run(page, demo_directory, monkeypatch):
    shutil.copytree(demo_directory, Path(), dirs_exist_ok=True)
    if any(" init" in command for command in find_commands(page)):
        Path("driftline.yaml").unlink()
        Path("redteam-suite.json").unlink()
    with serve_model(answer_as_shop) as model:
        env = os.environ | model.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        for documented_command in find_commands(page):
            command = documented_command.replace("3fa9c2", DEMO_CASE).replace("http://localhost:8000", model.origin)
            assert "://" not in command.replace(model.origin, ""), "Only the mock may be called."
            if command.startswith("cd "):
                monkeypatch.chdir(command.split()[1])
                continue
            code, output = run_shell_command(command, env)
            may_fail = re.match(r"driftline (check|diff|eval|accept) ", command)
            assert code in ((0, 1) if may_fail else (0,)), f"{documented_command}\n{output}"


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "python")])
@pytest.mark.slow
def test_python_examples_run(page, demo_directory):
    shutil.copytree(demo_directory, Path(), dirs_exist_ok=True)
    Path("example.py").write_text("\n".join(code for _, code in find_code_blocks(page, "python")), encoding="utf-8")
    process = subprocess.run([sys.executable, "example.py"], capture_output=True, encoding="utf-8", timeout=120)
    assert process.returncode == 0, process.stderr


def test_yaml_examples_are_valid():
    for page in PAGES:
        for _, code in find_code_blocks(page, "yaml"):
            content = yaml.safe_load(code)
            msgspec.convert(content, RedteamPlugin if "id" in content else driftline.Config)


def collect_options(command=root_command, name=""):
    context = click.Context(command, help_option_names=["--help"])
    options = {
        name: {
            flag for parameter in command.get_params(context) for flag in (*parameter.opts, *parameter.secondary_opts)
        }
    }
    for subcommand in command.list_commands(context) if isinstance(command, click.Group) else ():
        options |= collect_options(command.get_command(context, subcommand), f"{name} {subcommand}".strip())
    return options


def test_documented_options_exist():
    options = collect_options()
    options["suite"] |= options["suite build"]
    options["runs"] |= options["runs list"]
    tools = [
        ROOT / "src/driftline/frontends/pytest_plugin/__init__.py",
        *ROOT.glob("benchmarks/*.py"),
        *ROOT.glob("fuzz/*.py"),
    ]
    all_options = {"--tb"}.union(
        *options.values(), *(OPTION.findall(path.read_text(encoding="utf-8")) for path in tools)
    )
    unknown = []
    for page in PAGES:
        lines = [line for _, code in FENCE.findall(read_page(page)) for line in code.splitlines()]
        for code in lines + re.findall(r"`([^`]+)`", FENCE.sub("", read_page(page))):
            for step in code.removeprefix("$ ").split(" && "):
                words = step.removeprefix(".venv/bin/").removeprefix("driftline ").split() or [""]
                command = next((name for name in (" ".join(words[:2]), words[0]) if name and name in options), None)
                if command or words[0].startswith("--") or words[0] == "pytest":
                    known = options[command] if command else all_options
                    unknown += [(page, step, flag) for flag in OPTION.findall(step) if flag not in known]
    assert unknown == []


def test_library_names_are_documented():
    public = {name: getattr(driftline, name) for name in driftline.__all__}
    named = {name for page in PAGES for name in re.findall(r"(?<![\w/:.-])driftline\.(\w+)\(", read_page(page))}
    table = re.findall(r"^\|.*?\|(.*)$", read_page("library.md").partition("## Functions")[2], re.MULTILINE)
    assert named.union(*(re.findall(r"`(\w+)`", row) for row in table)) <= public.keys()
    functions = [name for name, value in public.items() if not isinstance(value, type | str)]
    assert [name for name in functions if not re.search(rf"[`.]{name}\b", read_page("library.md"))] == []


def find_anchors(path):
    headings = re.findall(r"^#+ (.+)$", FENCE.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_resolve():
    broken = []
    for page, path in PAGES.items():
        for link in re.findall(r"\]\((?!https?://)([^)\s]+)\)", FENCE.sub("", read_page(page))):
            name, _, anchor = link.partition("#")
            target = path.parent / name if name else path
            if not target.exists() or (anchor and anchor not in find_anchors(target)):
                broken.append((page, link))
    assert broken == []


@pytest.mark.slow
def test_wheel_is_self_contained():
    wheel = pytest.importorskip("hatchling.builders.wheel")
    (built,) = wheel.WheelBuilder(str(ROOT)).build(directory="dist", versions=["standard"])
    with zipfile.ZipFile(built) as archive:
        archive.extractall("site")
        packed = {name for name in archive.namelist() if name.startswith("driftline/")}
    sources = (path for path in (ROOT / "src/driftline").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert packed == {path.relative_to(ROOT / "src").as_posix() for path in sources}
    Path("site/driftline/core/version.py").write_text('VERSION = "unpacked"')
    logs = sorted((ROOT / "docs/calibration").iterdir())
    run_cli("check", *logs, "--out-html", "report.html", env={"PYTHONPATH": "site"}, expected_exit_code=1)
    assert "unpacked" in Path("report.html").read_text(encoding="utf-8")
