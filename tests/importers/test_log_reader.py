"""Containers, malformed rows and field paths."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inline_snapshot import snapshot

import driftline

from support.cli import read_rows, run_cli, write_rows

ROWS = [
    {"prompt": "Where is my tent?", "response": 'It ships today; see "orders",\nplease.'},
    {"prompt": "¿Y mi hornillo? 🔥", "response": "Mañana."},
]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
CSV = 'prompt,response\nWhere is my tent?,"It ships today; see ""orders"",\nplease."\n¿Y mi hornillo? 🔥,Mañana.\n'
CONTAINERS = {
    "jsonl": JSONL.encode(),
    "bom and crlf": b"\xef\xbb\xbf" + JSONL.replace("\n", "\r\n\r\n").encode(),
    "gzip": gzip.compress(JSONL.encode()),
    "array": json.dumps(ROWS).encode(),
    "indented array, trailing comma": json.dumps(ROWS, indent=2).replace("}\n]", "},\n]").encode(),
    "indented objects": "\n".join(json.dumps(row, indent=1) for row in ROWS).encode(),
    "wrapped": json.dumps({"total": 2, "rows": ROWS}, indent=2).encode(),
    "capital keys": JSONL.replace('"prompt"', '"Prompt"').replace('"response"', '"RESPONSE"').encode(),
    "csv": CSV.encode(),
    "csv with a title": ("Support log, March\n\n" + CSV + ",\n").replace("\n", "\r\n").encode(),
    "semicolons": CSV.replace("prompt,response", "Question; Answer").replace("?,", "?;").replace("🔥,", "🔥;").encode(),
    "tsv": CSV.replace("prompt,", "prompt\t").replace("?,", "?\t").replace("🔥,", "🔥\t").encode(),
}


def import_content(content, **fields):
    Path("log").write_bytes(content if isinstance(content, bytes) else content.encode())
    stats = driftline.import_logs("log", "out.jsonl", config=driftline.Config(fields=driftline.Fields(**fields)))
    return read_rows(Path("out.jsonl")), stats


def get_skip_locations(stats):
    return {skip.reason: skip.places for skip in stats.skipped}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_yield_same_rows(container):
    rows, stats = import_content(CONTAINERS[container])
    assert rows == [row | {"tool_calls": []} for row in ROWS]
    assert not stats.skipped


def test_stdin_and_directory_sources():
    Path("logs/day").mkdir(parents=True)
    Path("logs/day/a.csv").write_text(CSV)
    process = run_cli("import", "logs", "-", "--out", "out.jsonl", stdin=JSONL)
    assert "4 observations" in process.stdout


def test_malformed_rows_are_located():
    lines = [
        b'{"prompt": "a", "response": "half \\ud83d", "score": NaN}',
        b'{"prompt": "cut',
        b'{"prompt": null, "response": "x"}',
        b'{"prompt": "b", "response": null}',
        b'{"prompt": "caf\xe9", "response": "x"}',
        b'{"prompt": "c", "response": "x", "deep": ' + b"[" * 5000 + b"]" * 5000 + b"}",
        b'{"prompt": "d", "response": "x", "deep": ' + b"[" * 150 + b"]" * 150 + b"}",
        b'{"prompt_tokens": 3, "response_time": 4}',
    ]
    rows, stats = import_content(b"\n".join(lines))
    assert [row["response"] for row in rows] == ["half \ufffd"]
    assert get_skip_locations(stats) == snapshot(
        {
            "not valid JSON": ["log:2"],
            "no prompt": ["log:3"],
            "the response is null": ["log:4"],
            "not UTF-8 (save the file as UTF-8)": ["log:5"],
            "nested more than 100 levels deep": ["log:6", "log:7"],
            "unknown shape": ["log:8"],
        }
    )


def test_csv_nulls_and_open_quote_are_counted():
    rows, stats = import_content(b'prompt,response\na,x\nNULL,x\nb,\\N\nc,"open\nd,x\ne,x\n')
    assert [row["prompt"] for row in rows] == ["a"]
    assert [*get_skip_locations(stats).values()] == [["log:3"], ["log:4"], ["log:5"], ["log:6", "log:7"]]


def test_dash_output_is_rejected():
    write_rows(Path("new.jsonl"), ROWS)
    run_cli("import", "new.jsonl", "--out", "-", expected_exit_code=2)
    assert not Path("-").exists()


def test_malformed_array_element_is_skipped():
    text = json.dumps([*ROWS, *ROWS], indent=2).replace('"Where', "Where", 1)
    rows, stats = import_content(text[:-30])
    assert len(rows) == 2
    assert get_skip_locations(stats) == snapshot({"not valid JSON": ["log:2"], "cut-off JSON": ["log:14"]})


@pytest.mark.slow
def test_large_log_preserves_order():
    rows = [{"prompt": f"Question {number}", "response": "word " * 200} for number in range(8000)]
    for content in ("\n".join(map(json.dumps, rows)) + "\n{", json.dumps(rows, indent=0)[:-1] + ",\n{"):
        Path("log").write_text(content)
        process = run_cli("import", "log", "--out", "out.jsonl", "--processes", 2)
        assert [row["prompt"] for row in read_rows(Path("out.jsonl"))] == [row["prompt"] for row in rows]
        assert f"log:{content.count(chr(10)) + 1}" in process.stdout


def test_nested_field_paths():
    chat = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]
    row = {"call": json.dumps({"turns": chat}), "result": [{"text": "first"}, {"text": {"ok": True}}], "team": "a"}
    (observation,), _ = import_content(json.dumps(row), prompt="call.turns", response="result[-1].text")
    assert observation == {
        "prompt": "Hi",
        "response": '{"ok":true}',
        "tool_calls": [],
        "system": "Be kind.",
        "metadata": {"team": "a"},
    }


def test_import_is_idempotent():
    call = {"name": "track", "arguments": {"order": 7}, "id": "c1"}
    row = {
        "prompt": "And now?",
        "response": "",
        "tool_calls": [call],
        "system": "Be kind.",
        "history": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}],
        "steps": [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "content": "late", "tool_call_id": "c1"},
        ],
        "tools": [{"name": "track", "parameters": {"type": "object"}}],
        "parameters": {"temperature": 0.2},
        "finish_reason": "tool_calls",
        "model": "m",
        "metadata": {"team": "a"},
    }
    assert import_content(json.dumps(row))[0] == [row]


def test_unknown_shape_suggests_preview():
    write_rows(Path("log"), [{"user_prompt": "Write to ana@postbox.io", "reply": {"text": "Done"}}])
    Path("out.jsonl").write_text("earlier")
    assert "--preview" in run_cli("import", "log", "--out", "out.jsonl", expected_exit_code=2).stderr
    assert Path("out.jsonl").read_text() == "earlier"
    output = run_cli("import", "log", "--preview").stdout
    assert "reply.text" in output
    assert "postbox" not in output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (JSONL.encode("utf-16"), "UTF-16"),
        (b"PAR1....", "Parquet"),
        (gzip.compress(JSONL.encode())[:-12], "Cannot unpack"),
        (gzip.compress(b"\n" * (40 << 20)), "500 times"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_raises(content, cause):
    with pytest.raises(driftline.InputError, match=cause):
        import_content(content)


@pytest.mark.slow
def test_oversized_row_is_skipped():
    rows, stats = import_content(JSONL + '{"prompt": "' + "x" * (66 << 20) + '"}\n' + JSONL)
    assert len(rows) == 4
    assert get_skip_locations(stats) == snapshot({"larger than 64 MB": ["log:3"]})


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([*'{}[]",:\n\\ \t;', "prompt", "response", '"prompt"', "é", "1", JSONL, CSV]), max_size=25)
)
def test_arbitrary_text_imports_or_raises(tmp_path_factory, parts):
    directory = tmp_path_factory.mktemp("any")
    (directory / "log").write_text("".join(parts))
    try:
        count = driftline.import_logs(directory / "log", directory / "out").observations
    except driftline.InputError:
        assert not (directory / "out").exists()
    else:
        assert count == len(read_rows(directory / "out")) > 0
