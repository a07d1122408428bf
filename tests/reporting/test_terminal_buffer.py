"""Cell widths in terminal output."""

import pytest
from wcwidth import wcswidth

from driftline.reporting.terminal.buffer import TerminalBuffer


def test_table_aligns_wide_and_combining_characters():
    buffer = TerminalBuffer()
    buffer.add_table((), [["cafe\u0301", "a"], ["日本", "b"], ["cafe", "c"]], indent=0)
    assert str(buffer).splitlines() == ["cafe\u0301  a", "日本  b", "cafe  c"]


@pytest.mark.parametrize(
    ("character", "expected_count"), [("a", 109), ("é", 109), ("e\u0301", 109), ("日", 54), ("👩\u200d💻", 54)]
)
def test_line_is_clipped_by_cells(character, expected_count):
    buffer = TerminalBuffer()
    buffer.add_line(character * 200)
    assert str(buffer) == character * expected_count + "…"


def test_paragraph_is_wrapped_by_cells():
    buffer, text = TerminalBuffer(), "長い返事です。" * 30
    buffer.add_paragraph(text, label="注: ")
    lines = str(buffer).splitlines()
    assert max(map(wcswidth, lines)) <= buffer.width
    assert "".join(line.removeprefix("    ") for line in lines) == f"注: {text}"
