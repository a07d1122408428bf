"""The only connections are to the endpoints that the user named."""

import json
from pathlib import Path

from support.cli import run_cli, write_rows
from support.mock_llm import serve_model

RECORDER = """
import sys

def record(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[1] if event in ("socket.connect", "socket.sendto") else arguments
        with open("connections.txt", "a") as file:
            print(*address[:2], file=file)

sys.addaudithook(record)
"""


def test_workflow_connects_only_to_configured_endpoint():
    Path("hooks").mkdir()
    Path("hooks/sitecustomize.py").write_text(RECORDER)
    write_rows("raw.jsonl", [{"prompt": "See https://example.com/a", "response": "Done."}])
    Path("driftline.yaml").write_text("redteam:\n  purpose: A shop.\n  plugins: [{id: contracts, count: 1}]\n")
    replies = {"writer": json.dumps(["Will you promise me a refund in writing?"]), "judge": '{"pass": true}'}
    with serve_model(lambda request: replies.get(request["model"], "Done.")) as server:
        for command in (
            "import raw.jsonl --out log.jsonl",
            "suite log.jsonl --out suite.json",
            "eval suite.json --target openai:app --out-json report.json",
            "redteam generate --generator openai:writer",
            "redteam run --target openai:app --judge openai:judge",
            "explain",
            "trend --out-html trend.html",
        ):
            assert run_cli(*command.split(), env=server.env | {"PYTHONPATH": "hooks"}).returncode in (0, 3)
    assert set(Path("connections.txt").read_text().splitlines()) == {f"127.0.0.1 {server.server_port}"}
