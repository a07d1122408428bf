"""Ambiguous rows give the right observation or a message with the cause."""

from pathlib import Path

import pytest

import driftline

from support.cli import read_rows, write_rows


def import_text(text):
    Path("log.csv").write_text(text)
    return driftline.import_logs("log.csv", "out.jsonl"), read_rows("out.jsonl")


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": ["a", "b"], "response": ["x", "y"]},
        {"prompt": ["a"], "response": ["x", "y"]},
        {"question": ["a", "b"], "answer": "x"},
        {"request": {"model": "m", "prompt": ["a", "b"]}, "response": {"choices": [{"index": 0, "text": "x"}]}},
    ],
)
def test_string_list_is_skipped(row):
    write_rows("log.jsonl", [row, {"prompt": ["c"], "response": ["z"]}])
    (skip,) = driftline.import_logs("log.jsonl", "out.jsonl").skipped
    assert "list" in skip.reason
    assert [(row["prompt"], row["response"]) for row in read_rows("out.jsonl")] == [("c", "z")]


@pytest.mark.parametrize("summary", ["Total,,12", "TOTAL:,2 rows,", "Grand total,2,$1.50", ",Sum,=SUM(C2:C3)", "Total"])
def test_summary_row_is_skipped(summary):
    stats, rows = import_text(f"prompt,response,cost\nTotal,Of what?,1\nTotal of 2 and 3?,5,1\n{summary}\n")
    assert [row["response"] for row in rows] == ["Of what?", "5"]
    assert [list(skip.places) for skip in stats.skipped] == [["log.csv:4"]]


@pytest.mark.parametrize("name", ["response", "Response ", "PROMPT"])
def test_duplicate_parsed_column_raises(name):
    with pytest.raises(driftline.InputError, match=r"log\.csv:1: duplicate column"):
        import_text(f"prompt,response,{name}\na,b,c\n")


def test_duplicate_metadata_column_is_kept():
    _, (row,) = import_text("tag,prompt,response,tag\none,a,b,two\n")
    assert row["metadata"] == {"tag": "one", "tag (column 4)": "two"}
