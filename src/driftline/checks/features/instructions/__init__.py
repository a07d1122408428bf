"""Format instructions in a request ("at most 150 words", "no commas"), each able to check a reply."""

from driftline.checks.features.instructions.reader import read_instructions
from driftline.checks.features.instructions.rule import Instruction

__all__ = ["Instruction", "read_instructions"]
