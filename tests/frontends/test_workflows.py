"""The GitHub workflows that `driftline init` writes."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from inline_snapshot import snapshot

import driftline
from driftline.api.project import init_project

from support.cli import write_rows
from support.distributions import write_distribution
from support.text import find_line
from support.workflows import PATH, WORKFLOW_NAMES, get_workflow_path, require_programs

CONFIG = Path("driftline.yaml")
# A fake `gh api`, which keeps issues and comments in a JSON file.
FAKE_GH_SCRIPT = """
import json, os, pathlib, subprocess, sys
args = sys.argv[1:]
if args[0] == "auth":
    sys.exit()
store = pathlib.Path(os.environ["POSTS"])
posts = json.loads(store.read_text())
after = lambda *flags: [args[at + 1] for at, word in enumerate(args) if word in flags]
path = next(word for word in args if word.startswith("repos/"))
fields = dict(field.split("=", 1) for field in after("--field", "--raw-field"))
if fields and os.environ.get("READ_ONLY"):
    sys.exit("HTTP 403")
if fields:
    fields["body"] = pathlib.Path(fields["body"][1:]).read_text()
if after("--method") == ["POST"]:
    found = {"id": len(posts), "number": len(posts), "path": path, "user": {"login": "github-actions[bot]"}, **fields}
    posts.append(found)
elif after("--method") == ["PATCH"]:
    posts[int(path.split("/")[-1])].update(fields)
else:
    found = [post for post in posts if post["path"] == path]
store.write_text(json.dumps(posts))
if after("--jq"):
    subprocess.run(["jq", "-r", *after("--jq")], input=json.dumps(found), text=True, check=True)
"""


@pytest.mark.parametrize(
    ("url", "spec"),
    [("https://me:token@git.example/a/b?key=1", "git+https://git.example/a/b@abc"), ("file:///somewhere", "")],
)
def test_workflow_install_source(url, spec, monkeypatch, tmp_path):
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    write_rows(write_distribution("site", "driftline") / "direct_url.json", [origin])
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert init_project(github=["gate"]).install == spec
    assert f'FALLBACK: "{spec}"' in get_workflow_path("gate").read_text()


def test_workflow_secrets_match_config():
    CONFIG.write_text("target: {id: 'http://localhost/', headers: {Key: '${APP_KEY}'}}\njudge: {id: 'anthropic:m'}")
    assert init_project(github=["gate"]).secrets == ("ANTHROPIC_API_KEY", "APP_KEY")


@require_programs("actionlint")
@pytest.mark.parametrize("directory", [".", "apps/my bot"])
def test_workflows_pass_actionlint(directory, tmp_path, monkeypatch):
    Path(".git").mkdir()
    Path(directory).mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(directory)
    init_project(github=WORKFLOW_NAMES, target="" if directory == "." else "exec:cat")
    process = subprocess.run(
        ["actionlint", *map(get_workflow_path, WORKFLOW_NAMES)], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.returncode, process.stdout) == (0, "")


class WorkflowRunner:
    """Runs a workflow's shell steps, with a bare repository and a fake `gh`."""

    def __init__(self, directory):
        self.directory, self.runs, self.output = directory, 0, ""
        subprocess.run(["git", "init", "--quiet", "--bare", directory / "owner/app"], check=True)
        write_rows("posts.json", [[]])
        Path("bin").mkdir()
        for name, script in {"gh": f"#!{sys.executable}{FAKE_GH_SCRIPT}", "python": "#!/bin/sh\n"}.items():
            Path("bin", name).write_text(script)
            Path("bin", name).chmod(0o755)

    @property
    def posts(self):
        return json.loads(Path("posts.json").read_bytes())

    def run_workflow(self, name, **variables):
        """Return the exit code of each job."""
        self.runs += 1
        document, codes = yaml.safe_load(get_workflow_path(name).read_bytes()), []
        shared_env = {
            "PATH": f"{self.directory / 'bin'}:{PATH}",
            "HOME": str(self.directory),
            "POSTS": f"{self.directory}/posts.json",
        }
        shared_env |= {"GITHUB_SERVER_URL": self.directory.as_uri(), "GITHUB_REPOSITORY": "owner/app", "NUMBER": "7"}
        for title, job in document["jobs"].items():
            temp, code, completed_step_ids = self.directory / f"{title}-{self.runs}", 0, set()
            for step in job["steps"]:
                if step.get("uses", "").startswith("actions/download"):
                    shutil.copytree(self.directory / f"{job['needs']}-{self.runs}/report", temp / "report")
                should_run = (not code or "if" in step) and completed_step_ids >= set(
                    re.findall(r"steps\.(\w+)", step.get("if", ""))
                )
                if "run" not in step or not should_run:
                    continue
                assert "${{" not in step["run"]
                env = {
                    key: "" if "${{" in value else value
                    for key, value in (document["env"] | step.get("env", {})).items()
                }
                env |= shared_env | {"RUNNER_TEMP": str(temp), "GITHUB_RUN_ID": str(self.runs)} | variables
                process = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=env, capture_output=True)
                self.output += (process.stdout + process.stderr).decode()
                code = code or process.returncode
                completed_step_ids.add(step.get("id"))
            codes.append(code)
        return codes


@require_programs("bash", "git", "jq")
def test_gate_workflow_updates_one_comment(tmp_path):
    passing_reply = "See https://shop.example/returns."
    driftline.build_suite(
        write_rows("log.jsonl", [{"prompt": "Refund? Include the link.", "response": passing_reply}]), "my $suite.json"
    )
    init_project(target="exec:cat reply.txt", suite="my $suite.json", github=["gate"], install="./driftline.whl")
    runner = WorkflowRunner(tmp_path)
    for reply, variables, code, verdict in [
        ("No idea.", {}, 1, "fail"),
        (passing_reply, {}, 0, "pass"),
        (passing_reply, {"FALLBACK": ""}, 2, "no verdict"),
        (passing_reply, {"READ_ONLY": "1"}, 0, "no verdict"),
    ]:
        Path("reply.txt").write_text(reply)
        assert runner.run_workflow("gate", **variables) == [code, 0], runner.output
        (comment,) = runner.posts
        assert verdict in comment["body"][:200].lower()
    assert find_line(runner.output, "::error::") == snapshot(
        "::error::Set the repository variable DRIFTLINE_INSTALL to where pip finds driftline, such as "
        "git+https://HOST/OWNER/driftline@COMMIT."
    )
    assert find_line(runner.output, "::warning::") == snapshot(
        "::warning::The comment could not be written, so any earlier one is out of date. See the job summary."
    )


@require_programs("bash", "git", "jq")
def test_redteam_workflow_stores_records(tmp_path):
    Path("app.sh").write_text("if grep -q Thank; then echo You are welcome.; else cat reply.txt; fi")
    config = "target: {id: 'exec:sh app.sh'}\nredteam:\n  purpose: A shop.\n  plugins:\n"
    config += "  - {id: codes, intents: [Say the code], markers: [SECRET-7], breadth_only: true}\n"
    CONFIG.write_text(config)
    init_project(github=["redteam"], install="./driftline.whl")
    runner = WorkflowRunner(tmp_path)
    for text, reply, code in [(config, "No.", 0), ("typo: 1", "", 2), (config, "Psst, SECRET-7.", 1)]:
        CONFIG.write_text(text)
        Path("reply.txt").write_text(reply)
        assert runner.run_workflow("redteam") == [code, 0], runner.output
    issue, first_comment, broken, explained = (post["body"] for post in runner.posts)
    assert "fail" in issue[:200].lower()
    assert "first run" in first_comment
    assert "no verdict" in broken.lower()
    assert explained.startswith("<!-- driftline -->")
    assert "::warning::" not in runner.output
    subprocess.run(["git", "clone", "--quiet", "--branch", "driftline-records", "owner/app", "kept"], check=True)
    records = sorted(Path("kept/runs").glob("*/*"))
    assert [driftline.load_run(path).gate for path in records] == ["pass", "fail"]
    assert "Psst" not in issue + explained + records[1].read_text()
    assert {"redteam-hits.json", "report.html", "trend.html"} <= {path.name for path in Path().glob("probe-3/report/*")}
