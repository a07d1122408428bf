"""Select the part of a report that a snapshot holds."""

import re


def find_line(text, keyword):
    """Return the first line of `text` that contains `keyword`, with each run of whitespace as one space."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    line = next((line for line in lines if keyword in line), None)
    assert line is not None, f"No line contains {keyword!r}:\n{text}"
    return line


def find_sentence(text, prefix):
    """Return `text` from the first `prefix` to the end of that sentence, regardless of line wrapping."""
    match = re.search(rf"{re.escape(prefix)}.*?\.(?= |$)", " ".join(text.split()))
    assert match, f"No sentence contains {prefix!r}:\n{text}"
    return match[0]
